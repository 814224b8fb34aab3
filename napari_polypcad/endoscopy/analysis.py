"""One frame, from pixels to classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_polypcad.endoscopy.classifier import FrameModel, Prediction, load_model
from napari_polypcad.endoscopy.networks import Outliner, shipped_outliner
from napari_polypcad.endoscopy.outlining.outlines import DEFAULT_SENSITIVITY, SURE_CONFIDENCE, Outline, find_outlines
from napari_polypcad.endoscopy.outlining.quality import Flaw, find_flaw
from napari_polypcad.endoscopy.outlining.refining import is_box, refine_outline
from napari_polypcad.endoscopy.pictures import as_rgb
from napari_polypcad.endoscopy.sources.masks import MAX_POLYPS, read_mask, split_polyps
from napari_polypcad.endoscopy.view.crop import cut_crop, measurable_mask
from napari_polypcad.endoscopy.view.field import View, bounding_box, find_view
from napari_polypcad.errors import InputError

Box = tuple[int, int, int, int]
"""row0, column0, row1, column1 in the frame; the ends are exclusive."""

NO_POLYP = "No polyp was found. That does not prove that there is none."


@dataclass(frozen=True)
class Models:
    """What frames and clips are analysed with; by default the shipped models."""

    classifier: FrameModel = field(default_factory=load_model)
    outliner: Outliner = field(default_factory=shipped_outliner)
    sensitivity: float = DEFAULT_SENSITIVITY
    """From 0 to 1. More lists fainter marks."""

    @property
    def name(self) -> str:
        """Tells models apart by their content, as in "default 1a2b3c4d, outlines 5e6f7a8b"."""
        digests = dict.fromkeys((self.outliner.careful.digest, self.outliner.quick.digest))
        return f"{self.classifier.name}, outlines {'+'.join(digests)}"

    def outlines(self, view: View, *, thorough: bool = True) -> list[Outline]:
        """A view's polyps, by the careful network or else the quick one."""
        network = self.outliner.careful if thorough else self.outliner.quick
        return find_outlines(view, network, sensitivity=self.sensitivity, thorough=thorough)


@dataclass(frozen=True)
class Polyp:
    """An outline in one frame, and its class."""

    number: int
    """Its value in the analysis's `outlines`."""
    box: Box
    outline: str
    """Where its outline is from: 'automatic', 'given', 'refined' or 'corrected'."""
    prediction: Prediction | None
    """None where no class can be given; the notes say why."""
    confidence: float | None = None
    """Of an automatic outline: the probability that it is a polyp."""

    @property
    def doubtful(self) -> bool:
        """Whether this is an automatic mark that may well be no polyp. It then has no class."""
        return self.confidence is not None and self.confidence < SURE_CONFIDENCE


@dataclass(frozen=True, eq=False)
class Analysis:
    view: View
    flaw: Flaw | None
    outlines: np.ndarray
    """uint8 of the frame's size: 0, or a polyp's number."""
    polyps: tuple[Polyp, ...]
    notes: tuple[str, ...]


def _searched(view: View, flaw: Flaw | None, models: Models, thorough: bool) -> Analysis:
    found = [] if flaw in (Flaw.FOREIGN, Flaw.TINY) else models.outlines(view, thorough=thorough)
    numbers, confidences = np.zeros(view.frame_shape, np.uint8), {}
    for number, outline in enumerate(found[:MAX_POLYPS], 1):
        numbers[view.to_frame(outline.mask) & (numbers == 0)] = number
        confidences[number] = outline.confidence
    return judge(view, flaw, numbers, "automatic", models.classifier, confidences)


def refined(view: View, rough: np.ndarray) -> np.ndarray:
    """`refine_outline` for a mask of the frame. One that cannot be refined stays as it is."""
    if measurable_mask(view, rough) is None:
        return rough
    tight = view.to_frame(refine_outline(view, view.from_frame(rough))) & rough
    return tight if tight.any() else rough


def given_outlines(view: View, mask: np.ndarray, *, refine: bool = False) -> tuple[np.ndarray, set[int]]:
    """Numbered outlines, and which of them were refined. Boxes always are."""
    numbers, changed = split_polyps(mask), set()
    for number in range(1, int(numbers.max()) + 1):
        if is_box(rough := numbers == number) or refine:
            numbers[rough & ~refined(view, rough)] = 0
            changed.add(number)
    return numbers, changed


def judge(
    view: View,
    flaw: Flaw | None,
    outlines: np.ndarray,
    origin: str,
    classifier: FrameModel | None,
    confidences: Mapping[int, float] | None = None,
) -> Analysis:
    """Classify each numbered outline. With no `classifier` they are only listed.

    `confidences` holds those of the automatic outlines, by number; a doubtful one gets no class.
    """
    polyps, notes = [], [f"The frame {flaw.value}, so it gets no class."] if flaw else []
    for number, place in enumerate(ndimage.find_objects(outlines), 1):
        if place is None:
            continue
        own = outlines == number
        polyp = Polyp(number, bounding_box(own), origin, None, (confidences or {}).get(number))
        mask = measurable_mask(view, own)
        if polyp.doubtful:
            notes.append(f"Mark {number} is doubtful: it may be no polyp, and gets no class.")
        elif flaw is None and mask is None:
            notes.append(f"Outline {number} is too small or outside the field of view, so it gets no class.")
        elif flaw is None and mask is not None and classifier:
            polyp = replace(polyp, prediction=classifier.predict(cut_crop(view, mask)))
        polyps.append(polyp)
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

    Parameters
    ----------
    frame : (rows, columns, 3) ndarray
        RGB, as the recorder saved it, with any text and borders.
    mask : (rows, columns) ndarray or Path, optional
        Non-zero on polyps. Without it they are found automatically.
    models : Models, optional
        By default the shipped ones.
    refine : bool
        Take the mask's outlines as rough, and tighten them. Rectangles always are.
    thorough : bool
        Outline with the careful network. Without it, the quick one of the video search is used.

    Returns
    -------
    analysis : Analysis
        Boxes and outlines are in the frame's pixels. The notes say why a polyp has no class.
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
