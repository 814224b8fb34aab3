"""The evaluation's main figures, as the JSON object that `polypcad evaluate ct` prints."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from napari_polypcad.ct.learning.evaluation.measuring import Measured
from napari_polypcad.ct.learning.marks import (
    ANY_CANDIDATE,
    Selection,
    false_positives_per_scan,
    from_size,
    logit_at,
    selected,
    sensitivity,
)
from napari_polypcad.ct.learning.recipes import CaseRecipe
from napari_polypcad.ct.truth import KnownLesion

TABLE_RATES = (1, 1.5, 3, 4)
"""False positives per scan."""
WELL_SIZED = 0.25
"""The error allowed in the size of a mass or carpet, as a share of it."""
_ANY_SIZE = from_size(0)


def _of_polyps(measured: Measured, attribute: str, selection: Selection) -> np.ndarray:
    return np.concatenate([getattr(marks, attribute)[selected(marks, selection)] for marks in measured.matched])


def flagged_sizes(measured: Measured, selection: Selection = _ANY_SIZE) -> tuple[np.ndarray, np.ndarray]:
    """The true and the measured size of each flagged polyp whose size is known."""
    true_mm = np.array([p.size_mm for marks in measured.matched for p in marks.case.polyps if selection(p)], float)
    is_counted = (_of_polyps(measured, "polyp_logits", selection) >= measured.threshold) & ~np.isnan(true_mm)
    return true_mm[is_counted], _of_polyps(measured, "polyp_sizes_mm", selection)[is_counted]


def _large_lesions(measured: Measured, kind: str) -> dict[str, int]:
    def is_own(polyp: KnownLesion) -> bool:
        return polyp.kind == kind

    first, second = (
        _of_polyps(measured, name, is_own) >= measured.threshold for name in ("polyp_logits", "second_logits")
    )
    true_mm, measured_mm = flagged_sizes(measured, is_own)
    return {
        "of": len(first),
        "flagged": int(first.sum()),
        "one_mark": int(np.sum(first & ~second)),
        "well_sized": int(np.sum(np.abs(measured_mm / true_mm - 1) <= WELL_SIZED)),
    }


def _decoys(measured: Measured) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = {}
    for marks in measured.matched:
        for decoy, logit in zip(marks.case.decoys, marks.decoy_logits, strict=True):
            own = counts.setdefault(decoy.kind, {"flagged": 0, "of": 0})
            own["flagged"] += int(logit >= measured.threshold)
            own["of"] += 1
    return counts


def _conditions(measured: Measured) -> dict[str, dict[str, float | None]]:
    figures = {}
    for name in dict.fromkeys(marks.case.condition for marks in measured.matched):
        own = [marks for marks in measured.matched if marks.case.condition == name]
        figures[name] = {
            "from_6_mm": sensitivity(own, measured.threshold, 6),
            "other_marks_a_scan": false_positives_per_scan(own, measured.threshold),
        }
    return figures


def each_polyp(measured: Measured, recipes: Sequence[CaseRecipe]) -> list[dict[str, Any]]:
    """Where each polyp ranks among the candidates of its scan."""
    scans = {recipe.signature: recipe.truth.source.description for recipe in recipes}
    return [
        {
            "scan": scans[marks.case.recipe],
            "centre_lps_mm": polyp.centre_lps_mm,
            "size_mm": polyp.size_mm,
            "rank": int(rank) or None,
            "score": float(expit(logit - measured.threshold)) if rank else None,
            "flagged": bool(logit >= measured.threshold),
            "measured_mm": float(size_mm) if rank else None,
        }
        for marks in measured.matched
        for polyp, rank, logit, size_mm in zip(
            marks.case.polyps, marks.polyp_ranks, marks.polyp_logits, marks.polyp_sizes_mm, strict=True
        )
    ]


def headlines(measured: Measured) -> dict[str, Any]:
    """The figures of one kind of polyp. In the keys, an "other mark" is a false positive."""
    matched, threshold = measured.matched, measured.threshold
    large = _of_polyps(measured, "polyp_logits", lambda polyp: from_size(10)(polyp) and polyp.kind != "flat")
    errors = np.abs(np.subtract(*flagged_sizes(measured)))
    thresholds = {rate: logit_at(matched, rate) for rate in TABLE_RATES}
    return {
        "measured_on": measured.polyps,
        "patients": len({marks.case.patient for marks in matched}),
        "polyps": sum(len(marks.case.polyps) for marks in matched),
        "candidates_from_6_mm": sensitivity(matched, ANY_CANDIDATE, 6),
        "from_6_mm_by_marks_a_scan": {rate: sensitivity(matched, logit, 6) for rate, logit in thresholds.items()},
        "from_3_mm_by_marks_a_scan": {rate: sensitivity(matched, logit, 3) for rate, logit in thresholds.items()},
        "from_6_mm": sensitivity(matched, threshold, 6),
        "other_marks_a_scan": false_positives_per_scan(matched, threshold),
        "from_10_mm_not_flat": {"flagged": int(np.sum(large >= threshold)), "of": len(large)},
        "mean_size_error_mm": float(errors.mean()) if len(errors) else None,
        "masses": _large_lesions(measured, "mass"),
        "carpets": _large_lesions(measured, "carpet"),
        "decoys": _decoys(measured),
        "conditions": _conditions(measured),
    }


def all_figures(kinds: Sequence[Measured], recipes: Sequence[CaseRecipe]) -> dict[str, Any]:
    """The first kind's headlines; if those are of real polyps, each one's rank, and the simulated headlines apart."""
    first, *simulated = kinds
    figures = headlines(first)
    if not first.is_simulated:
        figures["each_polyp"] = each_polyp(first, recipes)
    if simulated:
        figures["simulated"] = headlines(simulated[0])
    return figures
