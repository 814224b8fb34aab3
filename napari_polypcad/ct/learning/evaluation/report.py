"""The evaluation as a report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_polypcad.ct.learning.cases import HIT_MARGIN_MM
from napari_polypcad.ct.learning.evaluation.figures import WELL_SIZED, each_polyp, flagged_sizes, headlines
from napari_polypcad.ct.learning.evaluation.gallery import gallery_blocks
from napari_polypcad.ct.learning.evaluation.measuring import Measured, froc, resamples_patients
from napari_polypcad.ct.learning.evaluation.plots import froc_blocks, size_plot
from napari_polypcad.ct.learning.marks import Selection, from_size
from napari_polypcad.ct.learning.recipes import CaseRecipe
from napari_polypcad.ct.learning.training import FALSE_POSITIVES_PER_SCAN
from napari_polypcad.documents.pages import Block, Heading, Table
from napari_polypcad.progress import Progress, silent

_SIZES = {
    "3 to 6 mm": (3, 6),
    "6 to 10 mm": (6, 10),
    "10 mm or more": (10, np.inf),
    "3 mm or more": (3, np.inf),
    "6 mm or more": (6, np.inf),
}


def _of(attribute: str, value: str) -> Selection:
    return lambda polyp: from_size(6)(polyp) and getattr(polyp, attribute) == value


def _shown(value: float | None, form: str, otherwise: str) -> str:
    return otherwise if value is None else form.format(value)


def _percent(share: float | None) -> str:
    return _shown(share, "{:.1%}", "no polyps")


def _method(measured: Measured, figures: dict[str, Any]) -> list[Block]:
    if measured.finished_model:
        how = (
            f"The finished model '{measured.finished_model}' was tested at its own operating point. The figures mean "
            "something only if it was trained on none of these patients."
        )
    else:
        how = (
            "Each was scored by a model trained without its patient. The default operating point is the one threshold "
            f"that leaves {FALSE_POSITIVES_PER_SCAN:g} false positives per scan over all cases, real and simulated."
        )
    drawn = "patients"
    if not resamples_patients(measured.matched):
        drawn = "cases, so they leave out how much other patients would differ"
    blocks: list[Block] = [
        f"{figures['polyps']} {measured.polyps} in {len(measured.matched)} cases of {figures['patients']} patients. "
        + how,
        f"A mark hits a polyp within its radius plus {HIT_MARGIN_MM:g} mm. Every other mark is a false positive, a "
        f"second one on a polyp too. Intervals are 95%, from a bootstrap of {drawn}.",
    ]
    if measured.is_simulated:
        blocks.append(
            "These are figures of a simulation and say little about clinical sensitivity. Marks on planted decoys are "
            "false positives, and so are marks on real polyps that no table or verdict names. Carpets, and second "
            "marks on lesions of 30 mm or more, are counted apart."
        )
    return blocks


def _summary(figures: dict[str, Any]) -> list[tuple[str, str]]:
    large = figures["from_10_mm_not_flat"]
    rows = [
        ("6 mm or more, among the candidates", _percent(figures["candidates_from_6_mm"])),
        ("6 mm or more, flagged", _percent(figures["from_6_mm"])),
        ("10 mm or more and not flat, flagged", f"{large['flagged']} of {large['of']}"),
        ("False positives per scan", f"{figures['other_marks_a_scan']:.2f}"),
        ("Mean size error", _shown(figures["mean_size_error_mm"], "{:.2f} mm", "none flagged")),
    ]
    counted = {"flagged": "flagged", "one_mark": "with one mark", "well_sized": f"sized within {WELL_SIZED:.0%}"}
    for lesions in ("masses", "carpets"):
        if (own := figures[lesions])["of"]:
            rows += [
                (f"{lesions.capitalize()} {words}", f"{own[key]} of {own['of']}") for key, words in counted.items()
            ]
    return rows + [
        (f"Decoys flagged: {kind}", f"{own['flagged']} of {own['of']}") for kind, own in figures["decoys"].items()
    ]


def _rank_table(measured: Measured, recipes: Sequence[CaseRecipe]) -> Table:
    rows = [
        (
            polyp["scan"],
            ", ".join(f"{value:.0f}" for value in polyp["centre_lps_mm"]),
            _shown(polyp["size_mm"], "{:.1f}", "not measured"),
            _shown(polyp["measured_mm"], "{:.1f}", ""),
            _shown(polyp["rank"], "{}", "no candidate"),
            _shown(polyp["score"], "{:.2f}", ""),
            "yes" if polyp["flagged"] else "NO",
        )
        for polyp in each_polyp(measured, recipes)
    ]
    return Table(("Scan", "Place (LPS, mm)", "Given size (mm)", "Measured (mm)", "Rank", "Score", "Flagged"), rows)


def evaluation_blocks(measured: Measured, recipes: Sequence[CaseRecipe], progress: Progress = silent) -> list[Block]:
    """The part of the report on one kind of polyp."""
    matched, figures, polyps = measured.matched, headlines(measured), measured.polyps
    conditions = [
        (name, _percent(each["from_6_mm"]), f"{each['other_marks_a_scan']:.2f}")
        for name, each in figures["conditions"].items()
    ]
    blocks: list[Block] = [
        Heading(f"{polyps.capitalize()} at the default operating point"),
        *_method(measured, figures),
        Table((polyps.capitalize(), ""), _summary(figures)),
        Table(("Condition", "6 mm or more, flagged", "False positives per scan"), conditions),
    ]
    if not measured.is_simulated:
        blocks += [Heading("Each real polyp"), _rank_table(measured, recipes)]
    by_size = {name: froc(matched, from_size(*span)) for name, span in _SIZES.items()}
    blocks += [Heading(f"FROC ({polyps})"), *froc_blocks("By size", by_size, polyps)]
    for title, attribute in (("From 6 mm, by shape", "kind"), ("From 6 mm, in air or fluid", "medium")):
        values = sorted({getattr(polyp, attribute) for marks in matched for polyp in marks.case.polyps} - {""})
        blocks += froc_blocks(title, {value: froc(matched, _of(attribute, value)) for value in values}, polyps)
    blocks += [Heading(f"Size ({polyps})"), size_plot(*flagged_sizes(measured), polyps)]
    return blocks + gallery_blocks(measured, recipes, progress)
