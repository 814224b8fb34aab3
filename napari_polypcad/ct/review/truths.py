"""Stored verdicts as the truth for training and evaluation: the consensus, or else what all readers agree on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from napari_polypcad.ct.learning.recipes import Truth
from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.consensus import agreed_view
from napari_polypcad.ct.review.marks import CONSENSUS, Verdict
from napari_polypcad.ct.review.membership import find_again
from napari_polypcad.ct.review.opening import searched
from napari_polypcad.ct.review.position import Position, ScanData
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.ct.review.study import Study
from napari_polypcad.ct.scan import Scan
from napari_polypcad.ct.truth import KnownLesion
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent


def judged_studies() -> list[tuple[str, Study]]:
    """Each study that has a verdict, after its patient. Scans that a reader joined are one patient."""
    studies = [study for records in store.all_studies() if (study := Study(tuple(records), CONSENSUS)).readers]
    names = [[record.patient or record.key for record in study.records] for study in studies]
    patients = DisjointSet(name for own in names for name in own)
    for first, *others in names:
        for other in others:
            patients.merge(first, other)
    return [(min(patients.subset(own[0])), study) for own, study in zip(names, studies, strict=True)]


def _known(row: MarkRow) -> KnownLesion:
    return KnownLesion(row.mark.centre_lps_mm, row.size_mm, "mass" if row.kind == "mass" else row.mark.shape)


def _truth(position: Position, source: ScanSource, patient: str) -> Truth:
    """What is listed and neither confirmed nor dismissed may be a polyp, so it counts neither way."""
    listed = [row for row in position.rows if row.is_listed]
    polyps = [_known(row) for row in listed if row.mark.verdict == Verdict.POLYP]
    undecided = [_known(row) for row in listed if row.mark.verdict in (Verdict.NONE, Verdict.UNSURE)]
    return Truth(source, tuple(polyps), tuple(undecided), patient)


def _readable(sources: Sequence[ScanSource], progress: Progress) -> Iterator[tuple[Scan, ScanSource]]:
    for source in sources:
        with suppress(InputError):  # what cannot be read now has no review that could be matched with it
            yield source.read(progress), source


def _where_opened(records: Sequence[store.ScanRecord], progress: Progress) -> Iterator[tuple[Scan, ScanSource]]:
    for record in records:
        if (found := find_again(record, progress)) is None:
            raise InputError(
                f"The reviewed scan {record.name} is not where it was opened; name the folders that hold the scans now."
            )
        yield found


def reviewed_truths(sources: Sequence[ScanSource], progress: Progress = silent) -> list[Truth]:
    """What the readers found in each scan that has a verdict.

    Parameters
    ----------
    sources : sequence of ScanSource
        The scans to look among. With none, they are read from where they were last opened.
    progress : callable
        Takes a stage's name and the share of it that is done.

    Returns
    -------
    list of Truth
        Marks that are unreviewed, unsure or disputed are in `unsure`.
    """
    judged = {
        record.key: (record, patient, study)
        for patient, study in judged_studies()
        for record in study.records
        if record.readers
    }
    records = [record for record, _, _ in judged.values()]
    truths = []
    for scan, source in _readable(sources, progress) if sources else _where_opened(records, progress):
        if scan.key in judged:
            record, patient, study = judged.pop(scan.key)
            # The search says which marks were flagged and never reviewed.
            data = {scan.key: searched(record, ScanData(scan, source), progress=progress)}
            truths.append(_truth(agreed_view(replace(study, data=data)).position(scan.key), source, patient))
    return truths
