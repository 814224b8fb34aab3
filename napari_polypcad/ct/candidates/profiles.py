"""Each bump as a small polar picture: the wall's slope, and what lies beneath it, out to twice its radius.

Distances run along the wall and are in units of the bump's radius, so a flat polyp draped over a bend looks like
one on a plane, and a large polyp like a small one.
"""

import numpy as np

from napari_polypcad.ct.candidates.outline import SPOKES, STEPS, Outlines, diameters, heights, spoke_directions, walk
from napari_polypcad.ct.geometry.sampling import sample
from napari_polypcad.parallel.compiled import in_threads, kernel

PROFILES = "profiles"
"""The name of the column, beside the features, that holds them."""
STATIONS = 11
CHANNELS = 4
"""Slope; its change; and the CT value 2.2 and 4 mm beneath the wall, where a flat polyp shows as a thickening."""
_DEPTHS_MM = (2.2, 4.0)
_STRIDE = STEPS // STATIONS


@kernel
def _profiles(
    start: int,
    stop: int,
    field: np.ndarray,
    level: float,
    hu: np.ndarray,
    tops: np.ndarray,
    axes: np.ndarray,
    steps: np.ndarray,
    profiles: np.ndarray,
) -> None:
    path, outs = np.empty((4, STEPS)), np.empty((SPOKES, 3))
    for n in range(start, stop):
        top, axis = tops[n], axes[n]
        spoke_directions(axis, outs)
        for s in range(SPOKES):
            out, before = outs[s], 0.0
            walk(field, level, top, axis, out, steps[n], path)
            for station in range(STATIONS):
                slope = 0.0
                for m in range(station * _STRIDE, (station + 1) * _STRIDE):
                    slope += path[2, m] / _STRIDE
                profiles[n, s, station, 0] = np.tanh(slope / 1.5) * 2
                profiles[n, s, station, 1] = np.tanh(3 * (slope - before)) * 1.5
                before, m = slope, station * _STRIDE + _STRIDE // 2
                for channel, depth in enumerate(_DEPTHS_MM):
                    r, d = path[0, m] - depth * np.sin(slope), path[1, m] + depth * np.cos(slope)
                    value = sample(
                        hu,
                        top[0] + r * out[0] - d * axis[0],
                        top[1] + r * out[1] - d * axis[1],
                        top[2] + r * out[2] - d * axis[2],
                    )
                    profiles[n, s, station, 2 + channel] = np.arcsinh(value / 120) * 0.7


def wall_profiles(outlines: Outlines, field: np.ndarray, level: float, hu: np.ndarray) -> np.ndarray:
    """(bumps, SPOKES, STATIONS, CHANNELS), with values of about unit size."""
    to_rim_mm = np.hypot(diameters(outlines)[0] / 2, heights(outlines))
    profiles = np.empty((len(to_rim_mm), SPOKES, STATIONS, CHANNELS), np.float32)
    in_threads(
        _profiles, len(profiles), field, level, hu, outlines.tops, outlines.axes, (2 * to_rim_mm + 2) / STEPS, profiles
    )
    return profiles.astype(np.float16)
