"""Automatic outlines."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit

from napari_polypcad.endoscopy.networks import OnnxNetwork, shipped_outliner
from napari_polypcad.endoscopy.view.field import VIEW_SIDE_PX, View, resize

NETWORK_SIDE_PX = 336
_CLOSER_SIDE_PX = 470
_LEAN = 1.5  # added to the logits, since the network draws small polyps too small
_LEAST_CONFIDENCE = 0.8
_STRIDE = 32
_SMALLEST_PX = 120  # of the view; the smallest polyp in the training frames has 190


@dataclass(frozen=True, eq=False)
class Outline:
    mask: np.ndarray
    """Boolean, of the view."""
    confidence: float
    """The network's mean output inside the outline, from 0.8 to 1."""


def mean_colour(rgb: np.ndarray, inside: np.ndarray) -> np.ndarray:
    return np.maximum(rgb[::4, ::4][inside[::4, ::4]].mean(axis=0), 8)


def balanced(rgb: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """The network's input: each channel relative to its mean, which cancels exposure and white balance."""
    return rgb * (2.5 / colour).astype(np.float32) - np.float32(2.5)


def polyp_logits(view: View, network: OnnxNetwork, *, thorough: bool) -> np.ndarray:
    colour = mean_colour(view.rgb, view.inside)

    def look(side_px: int, turn: int) -> np.ndarray:
        shape = tuple(_STRIDE * round(side * side_px / VIEW_SIDE_PX / _STRIDE) for side in view.inside.shape)
        logits = network(balanced(resize(view.rgb, shape), colour)[::turn, ::turn])[0][0, ::turn, ::turn]
        return resize(logits, view.inside.shape)

    first = look(NETWORK_SIDE_PX, 1)
    return _LEAN + ((first + look(_CLOSER_SIDE_PX, -1)) / 2 if thorough else first)


def find_outlines(view: View, network: OnnxNetwork | None = None, *, thorough: bool = True) -> list[Outline]:
    """A view's polyps, the surest first. `thorough` adds a closer look for small ones, and takes thrice as long."""
    logits = polyp_logits(view, network or shipped_outliner(), thorough=thorough)
    parts, _ = ndimage.label((logits > 0) & view.inside)
    outlines = []
    for number, place in enumerate(ndimage.find_objects(parts), 1):
        own = ndimage.binary_fill_holes(parts[place] == number)
        confidence = float(expit(logits[place][own]).mean())
        if own.sum() >= _SMALLEST_PX and confidence >= _LEAST_CONFIDENCE:
            mask = np.zeros(parts.shape, bool)
            mask[place] = own
            outlines.append(Outline(mask, confidence))
    return sorted(outlines, key=lambda outline: -outline.confidence)
