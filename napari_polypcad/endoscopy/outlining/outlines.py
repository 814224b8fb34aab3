"""Automatic outlines, each with the probability that it is a polyp."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from napari_polypcad.endoscopy.view.field import VIEW_SIDE_PX, View, resize
from napari_polypcad.networks.running import OnnxNetwork

DEFAULT_SENSITIVITY = 0.5
LEAST_CONFIDENCE = 0.5
"""At the default sensitivity, an outline is listed if it is more likely a polyp than not."""
SURE_CONFIDENCE = 0.75
"""An outline below this is doubtful, and gets no class."""
BALANCED_RANGE = 2.5
"""In a network's input, the picture's mean colour is 0, and black lies this far below."""

_SENSITIVITY_SPAN = 5.0  # in log-odds of the least confidence: 0.92 at sensitivity 0, and 0.08 at 1
_BELOW_PEAK = 1.5  # a faint outline is drawn at least this far, in logits, below the least peak that counts
_SMALLEST_PX = 120  # of the view; the smallest polyp in the NeoPolyp frames has 190
_DARKEST_COLOUR = 8
_REMEMBERED_VIEWS = 32  # so that trying another sensitivity on a frame does not run the network again

# How the networks of format version 1 are run. Their confidence is their mean output, and is not calibrated.
_V1_SIDES_PX, _V1_STRIDE, _V1_LEAN, _V1_LEAST_CONFIDENCE = (336, 470), 32, 1.5, 0.8


@dataclass(frozen=True, eq=False)
class Outline:
    mask: np.ndarray
    """Boolean, of the view."""
    confidence: float
    """The probability that this is a polyp."""


def mean_colour(rgb: np.ndarray, inside: np.ndarray) -> np.ndarray:
    return np.maximum(rgb[::4, ::4][inside[::4, ::4]].mean(axis=0), _DARKEST_COLOUR)


def balanced(rgb: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """The network's input: each channel relative to its mean, which cancels exposure and white balance."""
    return rgb * (BALANCED_RANGE / colour).astype(np.float32) - np.float32(BALANCED_RANGE)


def _version_1_logits(view: View, network: OnnxNetwork, thorough: bool) -> np.ndarray:
    colour = mean_colour(view.rgb, view.inside)

    def look(side_px: int, turn: int) -> np.ndarray:
        shape = tuple(_V1_STRIDE * round(side * side_px / VIEW_SIDE_PX / _V1_STRIDE) for side in view.inside.shape)
        logits = network(balanced(resize(view.rgb, shape), colour)[::turn, ::turn])[0][0, ::turn, ::turn]
        return resize(logits, view.inside.shape)

    first = look(_V1_SIDES_PX[0], 1)
    return _V1_LEAN + ((first + look(_V1_SIDES_PX[1], -1)) / 2 if thorough else first)


@lru_cache(maxsize=_REMEMBERED_VIEWS)
def _coarse_logits(network: OnnxNetwork, square: bytes, colour: tuple[float, ...]) -> np.ndarray:
    rgb = np.frombuffer(square, np.uint8).reshape(network.card["side_px"], -1, 3)
    return network(balanced(rgb, np.array(colour)))[0][0]


def polyp_logits(view: View, network: OnnxNetwork, *, thorough: bool = True) -> np.ndarray:
    """The log-odds that each pixel of the view is polyp. `thorough` gives a version 1 network a second, closer pass."""
    if network.version == 1:
        return _version_1_logits(view, network, thorough)
    side = network.card["side_px"]
    square, colour = resize(view.rgb, (side, side)), mean_colour(view.rgb, view.inside)
    return resize(_coarse_logits(network, square.tobytes(), tuple(colour)), view.inside.shape)


def patches(above: np.ndarray) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
    """Each connected part of a boolean map that could be a polyp: its place, and its mask there with holes filled."""
    parts, _ = ndimage.label(above)
    for number, place in enumerate(ndimage.find_objects(parts), 1):
        around, _ = ndimage.label(np.pad(parts[place] != number, 1, constant_values=True))
        own = (around != 1)[1:-1, 1:-1]
        if np.count_nonzero(own) >= _SMALLEST_PX:
            yield place, own


def outlines_of(
    logits: np.ndarray, inside: np.ndarray, network: OnnxNetwork, sensitivity: float = DEFAULT_SENSITIVITY
) -> list[Outline]:
    """The outlines in what `polyp_logits` gave for `network`, the surest first."""
    leniency = _SENSITIVITY_SPAN * (sensitivity - DEFAULT_SENSITIVITY)
    if network.version == 1:
        least, level = expit(logit(_V1_LEAST_CONFIDENCE) - leniency), 0.0
    else:
        slope, midpoint = network.card["calibration"]
        least = expit(logit(LEAST_CONFIDENCE) - leniency)
        level = min(0.0, midpoint + logit(least) / slope - _BELOW_PEAK)
    outlines = []
    for place, own in patches((logits > level) & inside):
        values = logits[place][own]
        confidence = expit(values).mean() if network.version == 1 else expit(slope * (values.max() - midpoint))
        if confidence >= least:
            mask = np.zeros(inside.shape, bool)
            mask[place] = own
            outlines.append(Outline(mask, float(confidence)))
    return sorted(outlines, key=lambda outline: -outline.confidence)


def find_outlines(
    view: View, network: OnnxNetwork, *, sensitivity: float = DEFAULT_SENSITIVITY, thorough: bool = True
) -> list[Outline]:
    """Outline a view's polyps.

    Parameters
    ----------
    view : View
    network : OnnxNetwork
        One of an `Outliner`'s.
    sensitivity : float
        From 0 to 1. More lists fainter marks; it does not change their confidence.
    thorough : bool
        See `polyp_logits`.

    Returns
    -------
    outlines : list of Outline
        The surest first.
    """
    return outlines_of(polyp_logits(view, network, thorough=thorough), view.inside, network, sensitivity)
