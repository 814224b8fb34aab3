"""Why a candidate was marked: what a radiologist would look for, set against the polyps that the model learnt from."""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.model.ranking import Candidate
from napari_polypcad.ct.model.scoring import Model
from napari_polypcad.ct.pictures.drawing import PATCH_RGB, RING_RGB, Canvas

SIGNS = {
    "mean_shape_index": ("Top", "dome", "ridge"),
    "roundness": ("Outline", "elongated", "round"),
    "log_height": ("Height", "flat", "tall"),
    "closed_share": ("Border", "runs on as a fold", "closed all round"),
    "rim_scatter": ("Rim", "regular", "irregular"),
    "roughness": ("Surface", "smooth", "rough"),
    "exit_share": ("Base", "broad", "narrow"),
    "core_hu": ("Core", "gas or fat", "tagged"),
    "core_spread_hu": ("Content", "uniform", "mottled"),
    "brightest_tagging": ("Contrast in it", "none", "dense"),
    "fluid_share": ("Lies in", "gas", "fluid"),
    "l1_distance": ("Shape", "like the wall", "stands out"),
    "mean_hu_difference": ("Against wall", "darker", "brighter"),
}
"""For the features that can be checked by eye: what each is about, and what its low and high values mean."""
_ATTENUATIONS = (
    (-150, "gas within, as in stool"),
    (-20, "fat, as in a lipoma or the ileocecal valve"),
    (150, "soft tissue"),
    (np.inf, "tagged, as stool is; but contrast may also coat a polyp"),
)
"""Up to which HU a core is called what."""
_ROW, _HISTOGRAM_HEIGHT, _LABEL_WIDTH = 31, 112, 96
_GREY, _DIM, _BAR_RGB = (215, 215, 220), (160, 160, 168), (95, 98, 110)
_TYPICAL_RGB, _UNUSUAL_RGB = (120, 255, 140), (255, 110, 90)


@dataclass(frozen=True, eq=False)
class Sign:
    """One feature of a candidate. Its values are scaled to the range from 0 to 1."""

    name: str
    low_words: str
    high_words: str
    value: float
    polyps: np.ndarray
    """The 5th, 25th, 50th, 75th and 95th percentiles of the training polyps."""

    @property
    def is_typical(self) -> bool:
        return bool(self.polyps[0] - 0.005 <= self.value <= self.polyps[-1] + 0.005)

    @property
    def words(self) -> str:
        return f"{self.name.lower()}: {self.low_words if self.value < self.polyps[2] else self.high_words}"


def attenuation_in_words(core_hu: float) -> str:
    return next(words for highest, words in _ATTENUATIONS if core_hu <= highest)


def signs_of(candidate: Candidate, model: Model, *, every_feature: bool = False) -> list[Sign]:
    """The signs that the model reads; with `every_feature`, all its inputs under their own names."""
    named = {name: (name.replace("_", " "), "", "") for name in model.features} if every_feature else SIGNS
    signs = []
    for feature, words in named.items():
        if feature in model.features and feature in candidate.features:
            column = model.features.index(feature)
            low, high = model.scaling[:2, column]
            values = np.append(model.quantiles[:, column], candidate.features[feature])
            scaled = np.clip((values - low) / (high - low + 1e-9), 0, 1)
            signs.append(Sign(*words, float(scaled[-1]), scaled[:-1]))
    return signs


def _draw_histograms(canvas: Canvas, histograms: np.ndarray, width: int, top: int) -> None:
    floor, bar = top + _HISTOGRAM_HEIGHT - 20, (width - 16) / histograms.shape[1]
    canvas.write(8, top + 3, "Shape of the surface", colour=_GREY)
    for side, (colour, name) in enumerate(((PATCH_RGB, "patch"), (RING_RGB, "ring"))):
        for n, share in enumerate(histograms[side] / histograms.max()):
            left = 8 + (n + side / 2) * bar
            canvas.rectangle((left, floor - share * (_HISTOGRAM_HEIGHT - 42), left + bar / 2 - 1, floor), colour)
        canvas.write(width - 80 + 45 * side, top + 3, name, colour=colour)
    for n, words in enumerate(("dome", "fold", "saddle", "wall", "pit")):
        canvas.write(8 + n / 4 * (width - 16), floor + 2, words, "lmmmr"[n] + "a", _DIM, 11)


def _draw_sign(canvas: Canvas, sign: Sign, left: float, right: float, y: float) -> None:
    least, low, _, high, most = left + (right - left) * sign.polyps
    canvas.write(8, y, sign.name, "lm", _GREY)
    canvas.write(left, y + 6, sign.low_words, "la", _DIM, 11)
    canvas.write(right, y + 6, sign.high_words, "ra", _DIM, 11)
    canvas.line((left, y, right, y), (50, 52, 60))
    canvas.rectangle((least, y - 1, most, y + 1), _BAR_RGB)
    canvas.rectangle((low, y - 4, high, y + 4), _BAR_RGB)
    canvas.circle((left + (right - left) * sign.value, y), 4, _TYPICAL_RGB if sign.is_typical else _UNUSUAL_RGB)


def draw_evidence(signs: list[Sign], histograms: np.ndarray, width: int) -> np.ndarray:
    """A row for each sign, whose bars span 50% and 90% of the training polyps; then the shape-index histograms."""
    left = _LABEL_WIDTH if all(sign.low_words for sign in signs) else width / 2
    top = 8 + _ROW * len(signs)
    canvas = Canvas.blank(width, top + _HISTOGRAM_HEIGHT * bool(histograms.any()))
    for n, sign in enumerate(signs):
        _draw_sign(canvas, sign, left, width - 10, 14 + _ROW * n)
    if histograms.any():
        _draw_histograms(canvas, histograms, width, top)
    return canvas.pixels()
