"""The evaluation's main figures, as numbers and as a report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_polypcad.ct.learning.cases import HIT_MARGIN_MM
from napari_polypcad.ct.learning.evaluation.gallery import gallery_blocks
from napari_polypcad.ct.learning.evaluation.measuring import (
    Measured,
    Selection,
    froc,
    from_size,
    polyp_logits,
    resamples_patients,
)
from napari_polypcad.ct.learning.evaluation.plots import TABLE_RATES, froc_blocks, size_plot
from napari_polypcad.ct.learning.marks import logit_at, other_marks_a_scan, sensitivity
from napari_polypcad.ct.learning.recipes import CaseRecipe
from napari_polypcad.ct.learning.training import MARKS_A_SCAN
from napari_polypcad.documents.pages import Block, Heading, Table
from napari_polypcad.progress import Progress, silent

_SIZES = {
    "3 to 6 mm": (3, 6),
    "6 to 10 mm": (6, 10),
    "10 mm or more": (10, np.inf),
    "3 mm or more": (3, np.inf),
    "6 mm or more": (6, np.inf),
}


def _sizes(measured: Measured) -> tuple[np.ndarray, np.ndarray]:
    """True and measured, of the flagged polyps."""
    pairs = [
        (polyp.size_mm, size_mm)
        for marks in measured.outcomes
        for polyp, logit, size_mm in zip(marks.case.polyps, marks.polyp_logits, marks.polyp_sizes_mm, strict=True)
        if logit >= measured.threshold
    ]
    true_mm, measured_mm = np.reshape(pairs, (-1, 2)).T
    return true_mm, measured_mm


def _of(attribute: str, value: str) -> Selection:
    return lambda polyp: polyp.size_mm >= 6 and getattr(polyp, attribute) == value


def headlines(measured: Measured) -> dict[str, Any]:
    outcomes, threshold = measured.outcomes, measured.threshold
    large = np.concatenate([polyp_logits(marks, lambda p: p.size_mm >= 10 and p.kind != "flat") for marks in outcomes])
    decoys = [
        (decoy.kind, logit >= threshold)
        for m in outcomes
        for decoy, logit in zip(m.case.decoys, m.decoy_logits, strict=True)
    ]
    by_condition = {
        name: [m for m in outcomes if m.case.condition == name]
        for name in dict.fromkeys(m.case.condition for m in outcomes)
    }
    errors = np.abs(np.subtract(*_sizes(measured)))
    return {
        "measured_on": measured.polyps,
        "patients": len({marks.case.patient for marks in outcomes}),
        "polyps": sum(len(marks.case.polyps) for marks in outcomes),
        "candidates_from_6_mm": sensitivity(outcomes, -1e9, 6),
        "from_6_mm_by_marks_a_scan": {rate: sensitivity(outcomes, logit_at(outcomes, rate), 6) for rate in TABLE_RATES},
        "from_3_mm_by_marks_a_scan": {rate: sensitivity(outcomes, logit_at(outcomes, rate), 3) for rate in TABLE_RATES},
        "from_6_mm": sensitivity(outcomes, threshold, 6),
        "other_marks_a_scan": other_marks_a_scan(outcomes, threshold),
        "from_10_mm_not_flat": {"flagged": int(np.sum(large >= threshold)), "of": len(large)},
        "mean_size_error_mm": float(errors.mean()) if len(errors) else None,
        "decoys": {
            kind: {
                "flagged": int(sum(hit for own, hit in decoys if own == kind)),
                "of": sum(own == kind for own, _ in decoys),
            }
            for kind in dict(decoys)
        },
        "conditions": {
            name: {
                "from_6_mm": sensitivity(own, threshold, 6),
                "other_marks_a_scan": other_marks_a_scan(own, threshold),
            }
            for name, own in by_condition.items()
        },
    }


def _percent(share: float | None) -> str:
    return "no polyps" if share is None else f"{share:.1%}"


def _method(measured: Measured, figures: dict[str, Any]) -> list[Block]:
    how = (
        f"The finished model '{measured.finished_model}' was tested at its own operating point. The figures mean "
        "something only if it was trained on none of these patients."
        if measured.finished_model
        else "Each was scored by a model trained without their patient. The default operating point is the one "
        f"threshold that leaves {MARKS_A_SCAN:g} other marks a scan over all of them."
    )
    drawn = (
        "patients"
        if resamples_patients(measured.outcomes)
        else "cases, so they leave out how much other patients would differ"
    )
    blocks: list[Block] = [
        f"{figures['polyps']} {measured.polyps} in {len(measured.outcomes)} cases of {figures['patients']} patients. "
        + how,
        f"A mark hits a polyp within its radius plus {HIT_MARGIN_MM:g} mm. Every other mark counts as false, a second "
        f"one on a polyp too. Intervals are 95%, from a bootstrap of {drawn}.",
    ]
    if measured.outcomes[0].case.simulated:
        blocks.append(
            "These are figures of a simulation and say little about clinical sensitivity. Marks on planted decoys "
            "count as false, and so do marks on any real polyps that the scans hold."
        )
    return blocks


def evaluation_blocks(
    measured: Measured, recipes: Sequence[CaseRecipe], lost: Sequence[str], progress: Progress = silent
) -> list[Block]:
    outcomes, figures, polyps = measured.outcomes, headlines(measured), measured.polyps
    large, error = figures["from_10_mm_not_flat"], figures["mean_size_error_mm"]
    blocks = _method(measured, figures)
    if lost:
        blocks += [Heading("Left out of every figure"), *lost]
    summary = [
        ("6 mm or more, among the candidates", _percent(figures["candidates_from_6_mm"])),
        ("6 mm or more, flagged", _percent(figures["from_6_mm"])),
        ("10 mm or more and not flat, flagged", f"{large['flagged']} of {large['of']}"),
        ("Other marks a scan", f"{figures['other_marks_a_scan']:.2f}"),
        ("Mean size error", "none flagged" if error is None else f"{error:.2f} mm"),
        *(
            (f"Decoys flagged: {kind}", f"{each['flagged']} of {each['of']}")
            for kind, each in figures["decoys"].items()
        ),
    ]
    conditions = [
        (name, _percent(each["from_6_mm"]), f"{each['other_marks_a_scan']:.2f}")
        for name, each in figures["conditions"].items()
    ]
    blocks += [
        Heading("At the default operating point"),
        Table((polyps.capitalize(), ""), summary),
        Table(("Condition", "6 mm or more, flagged", "Other marks a scan"), conditions),
        Heading("FROC"),
        *froc_blocks("By size", {name: froc(outcomes, from_size(*span)) for name, span in _SIZES.items()}, polyps),
    ]
    for title, attribute in (("From 6 mm, by shape", "kind"), ("From 6 mm, in air or fluid", "medium")):
        values = sorted({getattr(polyp, attribute) for marks in outcomes for polyp in marks.case.polyps} - {""})
        blocks += froc_blocks(title, {value: froc(outcomes, _of(attribute, value)) for value in values}, polyps)
    return [
        *blocks,
        Heading("Size"),
        size_plot(*_sizes(measured), polyps),
        *gallery_blocks(measured, recipes, progress),
    ]
