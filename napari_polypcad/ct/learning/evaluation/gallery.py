"""Pictures of the worst misses and false positives. Their scans are made again from the recipes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from napari_polypcad.ct.colon.wall import preview_wall
from napari_polypcad.ct.learning.evaluation.measuring import Measured
from napari_polypcad.ct.learning.marks import Marks
from napari_polypcad.ct.learning.recipes import CaseMaker, CaseRecipe
from napari_polypcad.ct.pictures.inside import lesion_picture
from napari_polypcad.ct.pictures.slices import SliceView, draw_slice
from napari_polypcad.ct.pipeline import Pipeline
from napari_polypcad.ct.settings import DEFAULTS
from napari_polypcad.documents.pages import Block, Heading, Picture
from napari_polypcad.progress import Progress

_PICTURES, _SIDE_PX = 12, 150
_MAX_CASES = 6  # each takes as long to make again as a detection
_SAME_PLACE_MM = 5
_FRAMED_MM = 9.0  # around a false positive


@dataclass(frozen=True, eq=False)
class _Error:
    recipe: CaseRecipe
    centre_lps_mm: np.ndarray
    size_mm: float
    words: str
    badness: float


def _misses(marks: Marks, recipe: CaseRecipe, threshold: float) -> list[_Error]:
    errors = []
    for polyp, logit in zip(marks.case.polyps, marks.polyp_logits - threshold, strict=True):
        if logit < 0:
            size = f"{polyp.size_mm:.0f} mm" if polyp.size_mm else "unmeasured"
            score = f"score {expit(logit):.2f}" if logit > -np.inf else "no candidate"
            words = ", ".join(filter(None, [f"{size} {polyp.kind}", polyp.medium, marks.case.condition, score]))
            badness = polyp.extent_mm / {"flat": 2, "carpet": 4}.get(polyp.kind, 1)
            errors.append(_Error(recipe, np.array(polyp.centre_lps_mm), polyp.extent_mm, words, badness))
    return errors


def _false_positives(marks: Marks, recipe: CaseRecipe, threshold: float) -> list[_Error]:
    return [
        _Error(recipe, centre, _FRAMED_MM, f"score {expit(logit):.2f}, {marks.case.condition}", logit)
        for centre, logit in zip(marks.false_centres_lps_mm, marks.false_logits - threshold, strict=True)
        if logit >= 0
    ]


def _worst(errors: list[_Error]) -> list[_Error]:
    """One picture a place, though a scan's false positive comes back in every round."""
    chosen: list[_Error] = []
    for error in sorted(errors, key=lambda error: -error.badness):
        places = [other.centre_lps_mm for other in chosen if other.recipe.truth == error.recipe.truth]
        is_repeat = any(np.linalg.norm(place - error.centre_lps_mm) < _SAME_PLACE_MM for place in places)
        case_count = len({other.recipe.signature for other in [*chosen, error]})
        if not is_repeat and case_count <= _MAX_CASES:
            chosen.append(error)
    return chosen[:_PICTURES]


def _picture(pipeline: Pipeline, error: _Error) -> Picture:
    centre = error.centre_lps_mm
    wall = preview_wall(pipeline.lumen(), centre, DEFAULTS.smoothing, DEFAULTS.surface.iso_level)
    inside = lesion_picture(wall, centre, wall.way_out(centre), error.size_mm, _SIDE_PX)
    view = SliceView("Axial", centre, _SIDE_PX, _SIDE_PX, max(50, 2.5 * error.size_mm))
    axial = draw_slice(pipeline.scan, view, crosshair_lps_mm=centre)
    place = ", ".join(f"{value:.0f}" for value in centre)
    caption = f"{error.words}; {error.recipe.truth.source.description} at ({place})"
    return Picture.of_pixels(np.hstack([inside, axial]), caption)


def gallery_blocks(measured: Measured, recipes: Sequence[CaseRecipe], progress: Progress) -> list[Block]:
    by_signature = {recipe.signature: recipe for recipe in recipes}
    misses, false_positives = [], []
    for marks in measured.matched:
        misses += _misses(marks, by_signature[marks.case.recipe], measured.threshold)
        false_positives += _false_positives(marks, by_signature[marks.case.recipe], measured.threshold)
    sections = {
        f"The largest misses ({measured.polyps})": _worst(misses),
        f"The highest false positives (among {measured.polyps})": _worst(false_positives),
    }
    wanted = [error for errors in sections.values() for error in errors]
    pictures: dict[_Error, Block] = {}
    maker = None
    for error in sorted(wanted, key=lambda error: recipes.index(error.recipe)):
        progress("Drawing misses and false positives", len(pictures) / len(wanted))
        if maker is None or maker.truth != error.recipe.truth:
            maker = CaseMaker(error.recipe.truth, error.recipe.seed)
        pictures[error] = _picture(maker.make(error.recipe.round).pipeline, error)
    blocks: list[Block] = []
    for title, errors in sections.items():
        blocks += [Heading(title), *([pictures[error] for error in errors] or ["None."])]
    return blocks
