"""A cube of the scan around each judged candidate, with a table of labels, for training elsewhere."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.reporting.analysis.lesion_table import lesions_to_export
from napari_polypcad.ct.reporting.analysis.summary import reason_of
from napari_polypcad.ct.reporting.geometry import write_nifti
from napari_polypcad.ct.review.consensus import Comparison
from napari_polypcad.ct.review.lesions import Sighting
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.membership import find_again
from napari_polypcad.ct.review.study import Study
from napari_polypcad.ct.scan import UNSEEN, Grid, Scan, triple
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.tables import write_table

LABELS = "labels.csv"
COLUMNS = (
    "file", "label", "reason", "polyp_votes", "false_votes", "unsure_votes", "patient", "study", "lesion", "scan",
    "position", "x_mm", "y_mm", "z_mm", "size_mm", "segment", "score", "added",
)  # fmt: skip


@dataclass(frozen=True)
class Cube:
    """The default is 48 mm across, which holds the largest polyp and the wall around it."""

    voxels: int = 64
    spacing_mm: float = 0.75


def crop(scan: Scan, centre_lps_mm: np.ndarray, cube: Cube) -> tuple[np.ndarray, Grid]:
    """(z, y, x) int16 HU around a point, interpolated linearly, and where they lie. Beyond the scan is `UNSEEN`."""
    grid = Grid(triple([cube.spacing_mm] * 3), triple(centre_lps_mm - cube.spacing_mm * (cube.voxels - 1) / 2))
    steps, corner = np.divide(grid.spacing_mm, scan.grid.spacing_mm), scan.grid.to_index(grid.origin_lps_mm)
    return ndimage.affine_transform(scan.hu, steps, corner, (cube.voxels,) * 3, order=1, cval=UNSEEN), grid


def _labels(study: Study, number: int, comparison: Comparison, sighting: Sighting) -> dict[str, object]:
    votes, position = Counter(comparison.verdicts.values()), sighting.position
    reasons = Counter(reason for lesion in comparison.by_reader.values() if (reason := reason_of(lesion)))
    return {
        "label": comparison.agreed or "disputed",
        "reason": reasons.most_common(1)[0][0] if reasons and comparison.agreed == Verdict.FALSE else "",
        "polyp_votes": votes[Verdict.POLYP],
        "false_votes": votes[Verdict.FALSE],
        "unsure_votes": votes[Verdict.UNSURE],
        "patient": study.positions[0].patient,
        "study": study.key,
        "lesion": number,
        "scan": position.key,
        "position": position.posture,
        **dict(zip(("x_mm", "y_mm", "z_mm"), sighting.row.centre_lps_mm.round(2).tolist(), strict=True)),
        "size_mm": comparison.size_mm and round(comparison.size_mm, 1),
        "segment": comparison.segment,
        "score": sighting.mark.score and round(sighting.mark.score, 4),
        "added": int(sighting.mark.added),
    }


def _judged_by_scan(study: Study) -> dict[str, list[tuple[Sighting, dict[str, object]]]]:
    judged: dict[str, list[tuple[Sighting, dict[str, object]]]] = {}
    for number, comparison in enumerate(lesions_to_export(study), 1):
        for sighting in comparison.sightings:
            # A reader may confirm a polyp and dismiss what was taken for it in the other position.
            is_dismissed_here = sighting.mark.verdict == Verdict.FALSE and comparison.agreed == Verdict.POLYP
            if sighting.row.is_judged and not is_dismissed_here:
                labels = _labels(study, number, comparison, sighting)
                judged.setdefault(sighting.position.key, []).append((sighting, labels))
    return judged


def write_crops(
    folder: Path, studies: Iterable[Study], cube: Cube, progress: Progress = silent
) -> tuple[int, list[str]]:
    """Write a NIfTI file for each judged place of each scan, and `LABELS`. One scan is in memory at a time.

    Returns
    -------
    written : int
        The number of crops.
    out_of_reach : list of str
        The paths of scans that are no longer where they were last opened.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder.name} is not an empty folder; choose a new name.")
    written, out_of_reach = 0, []

    def rows() -> Iterator[list[object]]:
        nonlocal written
        for study in studies:
            for key, judged in _judged_by_scan(study).items():
                if (found := find_again(study.position(key).record, progress)) is None:
                    out_of_reach.append(study.position(key).path)
                    continue
                for number, (sighting, labels) in enumerate(judged, 1):
                    labels["file"] = name = f"{key}-{number}.nii.gz"
                    write_nifti(folder / name, *crop(found[0], sighting.row.centre_lps_mm, cube))
                    written += 1
                    yield [labels[column] for column in COLUMNS]

    write_table(folder / LABELS, COLUMNS, rows())
    return written, out_of_reach
