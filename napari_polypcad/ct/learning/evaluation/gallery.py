"""Pictures of the worst misses and false marks. Their scans are made again from the recipes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from napari_polypcad.ct.colon.wall import preview_wall
from napari_polypcad.ct.learning.evaluation.measuring import Measured
from napari_polypcad.ct.learning.recipes import CaseMaker, CaseRecipe
from napari_polypcad.ct.pictures.camera import camera_on
from napari_polypcad.ct.pictures.inside import look, paint
from napari_polypcad.ct.pictures.slices import SliceView, draw_slice
from napari_polypcad.ct.pipeline import Pipeline
from napari_polypcad.ct.settings import DEFAULTS
from napari_polypcad.documents.pages import Block, Heading, Picture
from napari_polypcad.progress import Progress

_PICTURES, _MAX_CASES, _SIDE = 12, 6, 150


@dataclass(frozen=True, eq=False)
class _Error:
    recipe: CaseRecipe
    centre_lps_mm: np.ndarray
    size_mm: float
    words: str
    gravity: float


def _worst(errors: list[_Error]) -> list[_Error]:
    """One picture a place, though a scan's false mark comes back in every round."""
    chosen: list[_Error] = []
    for error in sorted(errors, key=lambda error: -error.gravity):
        is_repeat = any(
            e.recipe.truth == error.recipe.truth and np.linalg.norm(e.centre_lps_mm - error.centre_lps_mm) < 5
            for e in chosen
        )
        if (
            not is_repeat
            and len({e.recipe.signature for e in [*chosen, error]}) <= _MAX_CASES
            and len(chosen) < _PICTURES
        ):
            chosen.append(error)
    return chosen


def _picture(pipeline: Pipeline, error: _Error) -> Picture:
    centre = error.centre_lps_mm
    wall = preview_wall(pipeline.lumen(), centre, DEFAULTS.smoothing, DEFAULTS.surface.iso_level)
    camera = camera_on(wall, centre, wall.way_out(centre), error.size_mm)
    inside = paint(look(wall, camera, _SIDE, _SIDE)) if camera else np.zeros((_SIDE, _SIDE, 3), np.uint8)
    axial = draw_slice(
        pipeline.scan, SliceView("Axial", centre, _SIDE, _SIDE, max(50, 2.5 * error.size_mm)), crosshair_lps_mm=centre
    )
    place = ", ".join(f"{value:.0f}" for value in centre)
    return Picture.of_pixels(
        np.hstack([inside, axial]), f"{error.words}; {error.recipe.truth.source.description} at ({place})"
    )


def gallery_blocks(measured: Measured, recipes: Sequence[CaseRecipe], progress: Progress) -> list[Block]:
    by_signature = {recipe.signature: recipe for recipe in recipes}
    misses, false_marks = [], []
    for marks in measured.outcomes:
        recipe, condition = by_signature[marks.case.recipe], marks.case.condition
        for polyp, logit in zip(marks.case.polyps, marks.polyp_logits - measured.threshold, strict=True):
            if logit < 0:
                score = f"score {expit(logit):.2f}" if logit > -np.inf else "no candidate"
                words = ", ".join(
                    filter(None, [f"{polyp.size_mm:.0f} mm {polyp.kind}", polyp.medium, condition, score])
                )
                misses.append(
                    _Error(
                        recipe,
                        np.array(polyp.centre_lps_mm),
                        polyp.size_mm,
                        words,
                        polyp.size_mm * (1 if polyp.kind == "flat" else 2),
                    )
                )
        for centre, logit in zip(marks.other_centres_lps_mm, marks.other_logits - measured.threshold, strict=True):
            if logit >= 0:
                false_marks.append(_Error(recipe, centre, 9, f"score {expit(logit):.2f}, {condition}", logit))
    sections = {
        f"The largest misses ({measured.polyps})": _worst(misses),
        "The highest other marks": _worst(false_marks),
    }
    wanted = [error for errors in sections.values() for error in errors]
    pictures: dict[_Error, Block] = {}
    maker = None
    for error in sorted(wanted, key=lambda error: recipes.index(error.recipe)):
        progress("Drawing misses and false marks", len(pictures) / len(wanted))
        if maker is None or maker.truth != error.recipe.truth:
            maker = CaseMaker(error.recipe.truth, error.recipe.seed)
        pictures[error] = _picture(maker.make(error.recipe.round).pipeline, error)
    blocks: list[Block] = []
    for title, errors in sections.items():
        blocks += [Heading(title), *([pictures[error] for error in errors] or ["None."])]
    return blocks
