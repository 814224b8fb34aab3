"""One frame, from pixels to classes."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_polypcad.endoscopy.classifier import FrameModel, Prediction, load_model
from napari_polypcad.endoscopy.networks import OnnxNetwork, shipped_outliner
from napari_polypcad.endoscopy.outlining.outlines import find_outlines
from napari_polypcad.endoscopy.outlining.quality import Flaw, find_flaw
from napari_polypcad.endoscopy.outlining.refining import is_box, refine_outline
from napari_polypcad.endoscopy.pictures import as_rgb
from napari_polypcad.endoscopy.sources.masks import MAX_POLYPS, read_mask, split_polyps
from napari_polypcad.endoscopy.view.crop import cut_crop
from napari_polypcad.endoscopy.view.field import View, bounding_box, find_view
from napari_polypcad.errors import InputError

Box = tuple[int, int, int, int]
"""row0, column0, row1, column1 in the frame; the ends are exclusive."""

SMALLEST_POLYP_PX = 30
NO_POLYP = "No polyp was found. That does not prove that there is none."


@dataclass(frozen=True)
class Models:
    classifier: FrameModel = field(default_factory=load_model)
    outliner: OnnxNetwork = field(default_factory=shipped_outliner)


@dataclass(frozen=True)
class Polyp:
    number: int
    """Its value in the analysis's `outlines`."""
    box: Box
    outline: str
    """Where its outline is from: 'automatic', 'given', 'refined' or 'corrected'."""
    prediction: Prediction | None
    """None where no class can be given; the notes say why."""
    confidence: float | None = None
    """Of an automatic outline: how sure the network is that this is a polyp, from 0.8 to 1. Not calibrated."""


@dataclass(frozen=True, eq=False)
class Analysis:
    view: View
    flaw: Flaw | None
    outlines: np.ndarray
    """uint8 of the frame's size: 0, or a polyp's number."""
    polyps: tuple[Polyp, ...]
    notes: tuple[str, ...]


def _searched(view: View, flaw: Flaw | None, models: Models, thorough: bool) -> Analysis:
    found = [] if flaw in (Flaw.FOREIGN, Flaw.TINY) else find_outlines(view, models.outliner, thorough=thorough)
    numbers = np.zeros(view.frame_shape, np.uint8)
    for number, outline in enumerate(found[:MAX_POLYPS], 1):
        numbers[view.to_frame(outline.mask) & (numbers == 0)] = number
    analysis = judge(view, flaw, numbers, "automatic", models.classifier)
    polyps = (replace(polyp, confidence=found[polyp.number - 1].confidence) for polyp in analysis.polyps)
    return replace(analysis, polyps=tuple(polyps))


def refined(view: View, rough: np.ndarray) -> np.ndarray:
    """`refine_outline` for a mask of the frame. One that cannot be refined stays as it is."""
    in_view = view.from_frame(rough)
    if np.count_nonzero(in_view) < SMALLEST_POLYP_PX:
        return rough
    tight = view.to_frame(refine_outline(view, in_view)) & rough
    return tight if tight.any() else rough


def given_outlines(view: View, mask: np.ndarray, *, refine: bool = False) -> tuple[np.ndarray, set[int]]:
    """Numbered outlines, and which of them were refined. Boxes always are."""
    numbers, changed = split_polyps(mask), set()
    for number in range(1, int(numbers.max()) + 1):
        if is_box(rough := numbers == number) or refine:
            numbers[rough & ~refined(view, rough)] = 0
            changed.add(number)
    return numbers, changed


def judge(view: View, flaw: Flaw | None, outlines: np.ndarray, origin: str, classifier: FrameModel | None) -> Analysis:
    """Classify each numbered outline. With no `classifier` they are only listed."""
    polyps, notes = [], [f"The frame {flaw.value}, so it gets no class."] if flaw else []
    for number, place in enumerate(ndimage.find_objects(outlines), 1):
        if place is None:
            continue
        own = outlines == number
        mask, prediction = view.from_frame(own) & view.inside, None
        if flaw is None and np.count_nonzero(mask) >= SMALLEST_POLYP_PX:
            prediction = classifier.predict(cut_crop(view, mask)) if classifier else None
        elif flaw is None:
            notes.append(f"Outline {number} is too small or outside the field of view, so it gets no class.")
        polyps.append(Polyp(number, bounding_box(own), origin, prediction))
    if not polyps and flaw is not Flaw.FOREIGN:
        notes.append(NO_POLYP if origin == "automatic" else "No polyp is outlined.")
    return Analysis(view, flaw, outlines, tuple(polyps), tuple(notes))


def analyse_frame(
    frame: np.ndarray,
    mask: np.ndarray | Path | None = None,
    *,
    models: Models | None = None,
    refine: bool = False,
    thorough: bool = True,
) -> Analysis:
    """Outline and classify the polyps of one frame.

    `frame` is (rows, columns, 3) RGB. `mask`, an array of the frame's size or a file, is non-zero on polyps; without
    it they are found automatically. With `refine` its outlines are taken as rough.
    For `thorough`, see `find_outlines`.
    """
    models = models or Models()
    view = find_view(as_rgb(frame))
    flaw = find_flaw(view)
    if mask is None:
        return _searched(view, flaw, models, thorough)
    if isinstance(mask, Path):
        mask = read_mask(mask, view.frame_shape)
    if mask.shape != view.frame_shape:
        raise InputError(f"The mask has the shape {mask.shape} and the frame {view.frame_shape}.")
    outlines, changed = given_outlines(view, mask, refine=refine)
    analysis = judge(view, flaw, outlines, "given", models.classifier)
    polyps = (replace(polyp, outline="refined") if polyp.number in changed else polyp for polyp in analysis.polyps)
    return replace(analysis, polyps=tuple(polyps))
