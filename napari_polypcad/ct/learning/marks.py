"""Match a model's marks with the known polyps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.learning.cases import HIT_MARGIN_MM, Case, distances_to
from napari_polypcad.ct.ranking import merge


@dataclass(frozen=True, eq=False)
class Marks:
    """The outcome on one case. A second mark on a polyp is an other mark."""

    case: Case
    polyp_logits: np.ndarray
    """For each polyp; −inf if it became no candidate."""
    polyp_sizes_mm: np.ndarray
    """As measured; NaN if it became no candidate."""
    other_logits: np.ndarray
    other_centres_lps_mm: np.ndarray


def match_marks(case: Case, logits: np.ndarray) -> Marks:
    rows, centres, sizes = merge(case.centres_lps_mm, case.sizes_mm, logits)
    distances, true_sizes = distances_to(case.polyps, centres)
    found, measured = np.full(len(case.polyps), -np.inf), np.full(len(case.polyps), np.nan)
    is_other = np.ones(len(rows), bool)
    for mark, polyp in np.argwhere(distances < true_sizes / 2 + HIT_MARGIN_MM):
        if is_other[mark] and found[polyp] == -np.inf:
            found[polyp], measured[polyp], is_other[mark] = logits[rows[mark]], sizes[mark], False
    return Marks(case, found, measured, logits[rows[is_other]], centres[is_other])


def logit_at(outcomes: Sequence[Marks], marks_a_scan: float) -> float:
    """The lowest threshold that leaves at most `marks_a_scan` other marks a scan."""
    counted = [marks for marks in outcomes if marks.case.scan_share > 0] or outcomes
    scans = sum(marks.case.scan_share for marks in counted) or len(counted)
    others = np.sort(np.concatenate([marks.other_logits for marks in counted]))[::-1]
    allowed = int(marks_a_scan * scans)
    return float(others[min(allowed, len(others) - 1)]) + 1e-9 if len(others) else 0.0


def other_marks_a_scan(outcomes: Sequence[Marks], threshold: float) -> float:
    counted = [marks for marks in outcomes if marks.case.scan_share > 0] or outcomes
    scans = sum(marks.case.scan_share for marks in counted) or len(counted)
    return sum(int(np.sum(marks.other_logits >= threshold)) for marks in counted) / scans


def sensitivity(outcomes: Sequence[Marks], threshold: float, min_size_mm: float) -> float:
    """The share of polyps of `min_size_mm` or more that are marked at `threshold`; NaN if there are none."""
    found = [
        logit >= threshold
        for marks in outcomes
        for polyp, logit in zip(marks.case.polyps, marks.polyp_logits, strict=True)
        if polyp.size_mm >= min_size_mm
    ]
    return float(np.mean(found)) if found else float("nan")
