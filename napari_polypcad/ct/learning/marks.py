"""Match a model's marks with the known polyps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.learning.cases import HIT_MARGIN_MM, Case, distances_to, is_on
from napari_polypcad.ct.model.ranking import merge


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
    decoy_logits: np.ndarray
    """For each decoy, that of the best mark on it. Those marks are other marks too."""


def match_marks(case: Case, logits: np.ndarray, size_factors: np.ndarray) -> Marks:
    rows, centres, sizes = merge(case.centres_lps_mm, case.sizes_mm * size_factors, logits)
    distances, true_sizes = distances_to(case.polyps, centres)
    found, measured = np.full(len(case.polyps), -np.inf), np.full(len(case.polyps), np.nan)
    is_other = np.ones(len(rows), bool)
    for mark, polyp in np.argwhere(distances < true_sizes / 2 + HIT_MARGIN_MM):
        if is_other[mark] and found[polyp] == -np.inf:
            found[polyp], measured[polyp], is_other[mark] = logits[rows[mark]], sizes[mark], False
    is_other &= ~is_on(case.ignored, centres)
    others, places = logits[rows[is_other]], centres[is_other]
    on_decoys = np.array([others[is_on([decoy], places)].max(initial=-np.inf) for decoy in case.decoys])
    return Marks(case, found, measured, others, places, on_decoys)


def counted(outcomes: Sequence[Marks]) -> list[Marks]:
    """The most lifelike kind at hand, never a mixture: real polyps, planted ones in real scans, or rendered scans."""
    real = [marks for marks in outcomes if not marks.case.simulated]
    return real or [marks for marks in outcomes if marks.case.scan_share > 0] or list(outcomes)


def scan_count(outcomes: Sequence[Marks]) -> float:
    return sum(marks.case.scan_share for marks in outcomes) or len(outcomes)


def logit_at(outcomes: Sequence[Marks], marks_a_scan: float) -> float:
    """The lowest threshold that leaves at most `marks_a_scan` other marks a scan."""
    others = np.sort(np.concatenate([marks.other_logits for marks in outcomes]))[::-1]
    allowed = int(marks_a_scan * scan_count(outcomes))
    return float(others[min(allowed, len(others) - 1)]) + 1e-9 if len(others) else 0.0


def other_marks_a_scan(outcomes: Sequence[Marks], threshold: float) -> float:
    return sum(int(np.sum(marks.other_logits >= threshold)) for marks in outcomes) / scan_count(outcomes)


def sensitivity(outcomes: Sequence[Marks], threshold: float, min_size_mm: float) -> float | None:
    """The share of polyps of `min_size_mm` or more that are marked at `threshold`; None if there are none."""
    found = [
        logit >= threshold
        for marks in outcomes
        for polyp, logit in zip(marks.case.polyps, marks.polyp_logits, strict=True)
        if polyp.size_mm >= min_size_mm
    ]
    return float(np.mean(found)) if found else None
