"""Each candidate as a small polar picture: the wall's slope, and what lies beneath it, out to twice its radius.

Distances run along the wall and are in units of the candidate's radius, so a flat polyp draped over a bend looks like
one on a plane, and a large polyp like a small one.
"""

import numpy as np

from napari_polypcad.ct.candidates.outline import Outlines
from napari_polypcad.ct.candidates.walking import (
    DOWN,
    OUT,
    SLOPE,
    SPOKES,
    STEPS,
    sample_on_spoke,
    spoke_directions,
    walk,
)
from napari_polypcad.parallel.compiled import in_threads, kernel

PROFILES = "profiles"
"""The name of the column, beside the features, that holds them."""
STATIONS = 11
_DEPTHS_MM = (2.2, 4.0, 1.1, 3.1, 6.0, -2.5)
"""Beneath the wall a flat polyp shows as a thickening and a coat as a bright line; above it lies gas or fluid."""
CHANNELS = 2 + len(_DEPTHS_MM)
"""The slope, its change, and the CT value at each depth. A network reads the first so many, so new ones go last."""
_STRIDE = STEPS // STATIONS
_LOWEST_HU = -1024
_SQUASHED_HU = (0.7 * np.arcsinh(np.arange(_LOWEST_HU, 3072) / 120)).astype(np.float32)
"""Keeps fat apart from soft tissue, and gas and tagging within reach of them."""


@kernel
def _profiles(
    start: int,
    stop: int,
    field: np.ndarray,
    level: float,
    hu: np.ndarray,
    tops: np.ndarray,
    axes: np.ndarray,
    steps_mm: np.ndarray,
    squashed_hu: np.ndarray,
    profiles: np.ndarray,
) -> None:
    path, outs = np.empty((3, STEPS, SPOKES)), np.empty((SPOKES, 3))
    for n in range(start, stop):
        top, axis = tops[n], axes[n]
        spoke_directions(axis, outs)
        walk(field, level, top, axis, outs, steps_mm[n], path)
        for s in range(SPOKES):
            before = 0.0
            for station in range(STATIONS):
                slope, middle = 0.0, station * _STRIDE + _STRIDE // 2
                for m in range(station * _STRIDE, (station + 1) * _STRIDE):
                    slope += path[SLOPE, m, s] / _STRIDE
                profiles[n, s, station, 0], profiles[n, s, station, 1] = slope, slope - before
                before, sine, cosine = slope, np.sin(np.float32(slope)), np.cos(np.float32(slope))
                for channel in range(len(_DEPTHS_MM)):
                    depth = _DEPTHS_MM[channel]
                    place = path[OUT, middle, s] - depth * sine, path[DOWN, middle, s] + depth * cosine
                    value = sample_on_spoke(hu, top, axis, outs, s, *place) - _LOWEST_HU + 0.5
                    profiles[n, s, station, 2 + channel] = squashed_hu[min(max(int(value), 0), len(squashed_hu) - 1)]


def wall_profiles(
    outlines: Outlines, to_rim_mm: np.ndarray, field: np.ndarray, level: float, hu: np.ndarray
) -> np.ndarray:
    """Sample the wall around each top.

    Parameters
    ----------
    outlines : Outlines
    to_rim_mm : (N,) ndarray
        How far each rim lies from its top.
    field, hu : (Z, Y, X) ndarray
        The smoothed lumen and the CT values, on a 1 mm grid.
    level : float
        The field's value on the wall.

    Returns
    -------
    profiles : (N, SPOKES, STATIONS, CHANNELS) ndarray of float32
        With values of about unit size.
    """
    profiles = np.empty((len(to_rim_mm), SPOKES, STATIONS, CHANNELS), np.float32)
    steps_mm = (2 * to_rim_mm + 2) / STEPS
    in_threads(
        _profiles, len(profiles), field, level, hu, outlines.tops, outlines.axes, steps_mm, _SQUASHED_HU, profiles
    )
    profiles[..., 0] = 2 * np.tanh(profiles[..., 0] / 1.5)
    profiles[..., 1] = 1.5 * np.tanh(3 * profiles[..., 1])
    return profiles
