"""Match a model's marks with the known polyps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.learning.cases import Case, hits, is_on
from napari_polypcad.ct.model.ranking import MASS_FROM_MM, merge
from napari_polypcad.ct.truth import KnownLesion

Selection = Callable[[KnownLesion], bool]
ANY_CANDIDATE = -1e9
"""A threshold that every candidate reaches."""


@dataclass(frozen=True, eq=False)
class Marks:
    """The marks on one case, matched with its truth.

    A second mark on a polyp is a false positive. Those on a planted mass or carpet are counted apart, since a case
    holds several such lesions and a patient hardly ever one.
    """

    case: Case
    polyp_logits: np.ndarray
    """For each polyp; −inf if it became no candidate."""
    polyp_sizes_mm: np.ndarray
    """As measured; NaN if it became no candidate."""
    polyp_ranks: np.ndarray
    """From 1, among all candidates of the scan; 0 if it became none."""
    second_logits: np.ndarray
    """For each polyp, that of the next best mark on it."""
    false_logits: np.ndarray
    false_centres_lps_mm: np.ndarray
    decoy_logits: np.ndarray
    """For each decoy, that of the best mark on it. Those marks are false positives too."""
    real_logits: np.ndarray
    """The same for each real polyp among planted ones. Those marks are not false."""


def _best_logits(is_hit: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return np.where(is_hit, logits[:, None], -np.inf).max(axis=0, initial=-np.inf)


def match_marks(case: Case, logits: np.ndarray, size_factors: np.ndarray) -> Marks:
    """Merge the rows of a case into marks, as detection does, and give each polyp its best one."""
    rows, centres, sizes = merge(case.centres_lps_mm, case.sizes_mm * size_factors, logits)
    logits, on_polyps = logits[rows], hits(case.polyps, centres)
    ranks, is_spare = np.zeros(len(case.polyps), int), np.ones(len(rows), bool)
    for mark, polyp in np.argwhere(on_polyps):
        if is_spare[mark] and not ranks[polyp]:
            ranks[polyp], is_spare[mark] = mark + 1, False
    masses = [polyp for polyp in case.polyps if case.simulated and polyp.extent_mm >= MASS_FROM_MM]
    is_false = is_spare & ~is_on([*case.ignored, *case.real_polyps, *masses], centres)
    return Marks(
        case=case,
        polyp_logits=np.append(-np.inf, logits)[ranks],
        polyp_sizes_mm=np.append(np.nan, sizes)[ranks],
        polyp_ranks=ranks,
        second_logits=_best_logits(on_polyps[is_spare], logits[is_spare]),
        false_logits=logits[is_false],
        false_centres_lps_mm=centres[is_false],
        decoy_logits=_best_logits(hits(case.decoys, centres[is_false]), logits[is_false]),
        real_logits=_best_logits(hits(case.real_polyps, centres), logits),
    )


def in_real_scans(matched: Sequence[Marks]) -> list[Marks]:
    """Scans rendered from masks count only where there is nothing else."""
    return [marks for marks in matched if marks.case.scan_share > 0] or list(matched)


def by_kind(matched: Sequence[Marks]) -> dict[str, list[Marks]]:
    """Under "real" and "simulated", in that order, if there are any: the two are never pooled."""
    kinds = {
        "real": [marks for marks in matched if not marks.case.simulated],
        "simulated": [marks for marks in matched if marks.case.simulated],
    }
    return {kind: own for kind, own in kinds.items() if own}


def scan_count(matched: Sequence[Marks]) -> float:
    return sum(marks.case.scan_share for marks in matched) or len(matched)


def logit_at(matched: Sequence[Marks], false_positives_per_scan: float) -> float:
    """The lowest threshold that leaves at most so many."""
    false = np.sort(np.concatenate([marks.false_logits for marks in matched]))[::-1]
    allowed = int(false_positives_per_scan * scan_count(matched))
    return float(false[min(allowed, len(false) - 1)]) + 1e-9 if len(false) else 0.0


def false_positives_per_scan(matched: Sequence[Marks], threshold: float) -> float:
    return sum(int(np.sum(marks.false_logits >= threshold)) for marks in matched) / scan_count(matched)


def from_size(low_mm: float, high_mm: float = np.inf) -> Selection:
    """Carpets are counted apart. A polyp that was not measured belongs only to the class that starts at 0."""
    return lambda polyp: polyp.kind != "carpet" and low_mm <= (polyp.size_mm or 0) < high_mm


def selected(marks: Marks, selection: Selection) -> np.ndarray:
    """Whether each polyp of the case is among the selection."""
    return np.array([selection(polyp) for polyp in marks.case.polyps], bool)


def sensitivity(matched: Sequence[Marks], threshold: float, min_size_mm: float) -> float | None:
    """The share of polyps of `min_size_mm` or more that are marked at `threshold`; None if there are none."""
    logits = np.concatenate([marks.polyp_logits[selected(marks, from_size(min_size_mm))] for marks in matched])
    return float(np.mean(logits >= threshold)) if len(logits) else None
