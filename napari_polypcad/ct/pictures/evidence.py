"""Why a candidate was flagged: its shape-index histograms, and its features against those of typical polyps."""

import numpy as np

from napari_polypcad.ct.candidates.bumps import PAPER_FEATURES
from napari_polypcad.ct.model.ranking import Candidate
from napari_polypcad.ct.model.scoring import Model
from napari_polypcad.ct.pictures.drawing import PATCH_RGB, RING_RGB, Canvas

_ROW, _HISTOGRAM_HEIGHT = 16, 120
_GREY, _TYPICAL_RGB, _UNUSUAL_RGB = (200, 200, 205), (120, 255, 140), (255, 110, 90)


def _draw_histograms(canvas: Canvas, histograms: np.ndarray, width: int) -> None:
    floor, bar = _HISTOGRAM_HEIGHT - 20, (width - 16) / histograms.shape[1]
    for side, (shares, colour, name) in enumerate(
        zip(histograms, (PATCH_RGB, RING_RGB), ("patch", "ring"), strict=True)
    ):
        for n, share in enumerate(shares / histograms.max()):
            left = 8 + (n + side / 2) * bar
            canvas.rectangle((left, floor - share * (floor - 22), left + bar / 2 - 1, floor), colour)
        canvas.write(width - 80 + 45 * side, 3, name, colour=colour)
    canvas.write(8, 3, "Area by shape index", colour=_GREY)
    for share, words, anchor in (
        (0, "cap", "la"),
        (0.25, "fold", "ma"),
        (0.5, "saddle", "ma"),
        (0.75, "wall", "ma"),
        (1, "pit", "ra"),
    ):
        canvas.write(8 + share * (width - 16), floor + 2, words, anchor, _GREY, 11)


def draw_evidence(candidate: Candidate, model: Model, width: int) -> np.ndarray:
    """Bars span the middle 50% and 90% of the model's training polyps; the dot is this candidate."""
    names = [
        name
        for name in dict.fromkeys([*PAPER_FEATURES, *model.features])
        if name in model.features and name in candidate.features
    ]
    canvas = Canvas.blank(width, _HISTOGRAM_HEIGHT + _ROW * (len(names) + 2))
    _draw_histograms(canvas, candidate.histograms, width)
    canvas.write(
        8, _HISTOGRAM_HEIGHT + 4, "Dot: this one. Bars: 50% and 90% of training polyps.", colour=_GREY, size=11
    )
    left, span = 0.5 * width, 0.5 * width - 10
    for n, name in enumerate(names):
        y = _HISTOGRAM_HEIGHT + _ROW * (n + 2)
        column = model.features.index(name)
        low, high = model.scaling[:2, column]
        *typical, own = left + span * np.clip(
            (np.append(model.quantiles[:, column], candidate.features[name]) - low) / (high - low + 1e-9), 0, 1
        )
        canvas.write(8, y, name.replace("_", " "), "lm", _GREY, 11)
        canvas.rectangle((typical[0], y - 1, typical[4], y + 1), (105, 105, 115))
        canvas.rectangle((typical[1], y - 4, typical[3], y + 4), (105, 105, 115))
        canvas.circle((own, y), 3, _TYPICAL_RGB if typical[0] - 0.5 <= own <= typical[4] + 0.5 else _UNUSUAL_RGB)
    return canvas.pixels()
