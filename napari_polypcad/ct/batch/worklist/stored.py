"""The listed studies in the review store: DICOM by its examination, wherever it has moved, and the rest by path."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from napari_polypcad.ct.batch.worklist.listing import ListedStudy, ScanPlace, place_of
from napari_polypcad.ct.learning.annotations import read_annotations
from napari_polypcad.ct.reporting.analysis.accuracy import TruePolyps
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.opening import stored_studies
from napari_polypcad.ct.review.store import ScanRecord
from napari_polypcad.ct.review.study import Study
from napari_polypcad.progress import Progress, silent

Records = Sequence[ScanRecord]
"""Those of one stored study."""


def _is_of_another_examination(record: ScanRecord, listed: ListedStudy) -> bool:
    """A path such as a CD drive's holds one patient after another."""
    source = listed.sources[0]
    return bool(source.series and record.examination and not record.examination.startswith(source.study_key))


def matched(listed: Sequence[ListedStudy], stored: Iterable[Records]) -> dict[ListedStudy, list[Records]]:
    """For each listed study that is stored, the stored ones that it stands for.

    That is one, or one for each position while nobody has said that volume files belong together. `stored` comes
    last opened first, since a path may have held another scan before.
    """
    by_key = {each.key: each for each in listed}
    by_place = {place: each for each in listed for place in each.places}
    found: dict[ListedStudy, list[Records]] = {}
    for records in stored:
        for record in records:
            each = by_place.pop((record.path, record.name), None)
            if each is None or _is_of_another_examination(record, each):
                each = by_key.get(record.examination or "")
            if each and records not in found.setdefault(each, []):
                found[each].append(records)
    return found


def stored_among(listed: Sequence[ListedStudy] | None, progress: Progress = silent) -> Iterator[Study]:
    """The stored studies that are listed, one at a time; with None, all of them."""
    outlines: Sequence[Records] = store.outlines()
    if listed is not None:
        # Two listed studies, such as a folder and its conversion, may be one stored study.
        outlines = list({own[0].key: own for parts in matched(listed, outlines).values() for own in parts}.values())
    # With no reader named, a study that several have read would come with a consensus filled in.
    for done, study in enumerate(stored_studies(store.current_reader(), outlines)):
        progress(f"{done} of {len(outlines)} studies", done / len(outlines))
        yield study


def true_polyps(table: Path, listed: Sequence[ListedStudy] | None) -> TruePolyps:
    """Read a table of true polyps, as for training, and find its scans in the store."""
    keys: dict[ScanPlace, str] = {}
    for record in (record for records in store.outlines() for record in records):
        keys.setdefault((record.path, record.name), record.key)
        keys.setdefault((record.examination or record.path, record.name), record.key)
    known = {}
    for truth in read_annotations(table, [source for each in listed or () for source in each.sources]):
        source = truth.source
        if key := keys.get(place_of(source)) or keys.get((source.study_key, source.description)):
            known[key] = truth.polyps
    return known
