"""Smooth the lumen's level sets by a curvature motion that spares polyps (Fiori et al., section II-B)."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from napari_polypcad.ct.geometry.curvature import arctan, derivatives, principal_curvatures, shape_index
from napari_polypcad.parallel.compiled import in_threads, inlined, kernel
from napari_polypcad.progress import Progress, silent

TIME_STEP = 0.055
"""Fifteen of these erase a sphere of 1 mm radius (the paper's appendix A)."""
# In single precision, which doubles what a vector instruction holds.
_G_STEEPNESS, _G_MIDDLE = np.array([10, -0.75], np.float32)  # of the paper's g(SI)
_SOFT_ROOT_PER_MM = np.float32(0.06)  # below this curvature the fourth root turns linear, or flat wall would chatter
_MAX_CURVATURE_PER_MM: Any = np.float32(2)  # the most that a 1 mm grid can show
_ZERO, _HALF, _ONE, _PI = np.array([0, 0.5, 1, np.pi], np.float32)
_BAND_FROM, _BAND_TO = np.float32(0.3), np.float32(0.9)  # the iso-levels that the settings allow
_BLOCK = 256


class Motion(StrEnum):
    POLYP = "polyp-preserving"
    """g(SI)·κ_min^(1/4), the paper's."""
    MIN_CURVATURE = "minimal curvature"
    AFFINE = "affine"
    MEAN_CURVATURE = "mean curvature"
    NONE = "none"


_POLYP, _MIN_CURVATURE, _AFFINE = range(3)


@dataclass(frozen=True)
class SmoothingSettings:
    """How the wall is smoothed before its shape is measured. The defaults are the paper's."""

    motion: Motion = Motion.POLYP
    iterations: int = 15


@kernel
def _band(start: int, stop: int, field: np.ndarray) -> np.ndarray:
    """Flat indices of the voxels on the wall's slope."""
    found, is_on_slope = [], np.empty(field.shape[2], np.bool_)
    for k in range(max(start, 1), min(stop, len(field) - 1)):
        for j in range(1, field.shape[1] - 1):
            row, p, q, r, s = field[k, j], field[k, j - 1], field[k, j + 1], field[k - 1, j], field[k + 1, j]
            # Marking comes first and apart, so that it runs on vector instructions.
            for i in range(len(row) - 2):
                around = row[i], row[i + 1], row[i + 2], p[i + 1], q[i + 1], r[i + 1], s[i + 1]
                is_above = is_below = False
                for value in around:
                    is_above |= value > _BAND_FROM
                    is_below |= value < _BAND_TO
                is_on_slope[i] = is_above & is_below
            for i in range(len(row) - 2):
                if is_on_slope[i]:
                    found.append((k * field.shape[1] + j) * len(row) + i + 1)
    return np.array(found, np.int64)


@inlined
def _soft_fourth_root(curvature: float) -> float:
    eighth = np.sqrt(np.sqrt(np.sqrt(curvature * curvature + _SOFT_ROOT_PER_MM * _SOFT_ROOT_PER_MM)))
    return curvature / (eighth * eighth * eighth)


@inlined
def _speed(motion: int, k_max: float, k_min: float) -> float:
    k_max = min(max(k_max, -_MAX_CURVATURE_PER_MM), _MAX_CURVATURE_PER_MM)
    k_min = min(max(k_min, -_MAX_CURVATURE_PER_MM), _MAX_CURVATURE_PER_MM)
    # "Minimal" is by magnitude: the signed minimum would shrink the whole tube and fill a polyp's neck.
    least = k_min if abs(k_min) < abs(k_max) else k_max
    if motion == _POLYP:
        # The paper prints SI − 0.75, which would freeze the wall and not the polyp.
        g = arctan(_G_STEEPNESS * (shape_index(k_max, k_min) - _G_MIDDLE)) / _PI + _HALF
        return g * _soft_fourth_root(least)
    if motion == _MIN_CURVATURE:
        return least
    if motion == _AFFINE:
        return np.copysign(np.sqrt(np.sqrt(max(k_max * k_min, _ZERO))), least)
    return (k_max + k_min) * _HALF


@kernel
def _advance(start: int, stop: int, field: np.ndarray, band: np.ndarray, motion: int, moved: np.ndarray) -> None:
    """Derivatives are gathered a block at a time, so that the arithmetic runs on vector instructions."""
    u, z, y = field.ravel(), field.shape[1] * field.shape[2], field.shape[2]
    d = np.zeros((10, _BLOCK), np.float32)
    result = np.empty(_BLOCK, np.float32)
    for first in range(start, stop, _BLOCK):
        places = band[first : min(first + _BLOCK, stop)]
        for n in range(len(places)):
            d[0, n], d[1, n], d[2, n], d[3, n], d[4, n], d[5, n], d[6, n], d[7, n], d[8, n] = derivatives(
                u, places[n], z, y
            )
            d[9, n] = u[places[n]]
        for n in range(_BLOCK):
            k_max, k_min, slope = principal_curvatures(
                (d[0, n], d[1, n], d[2, n], d[3, n], d[4, n], d[5, n], d[6, n], d[7, n], d[8, n])
            )
            result[n] = min(max(d[9, n] + np.float32(TIME_STEP) * _speed(motion, k_max, k_min) * slope, _ZERO), _ONE)
        for n in range(len(places)):
            moved[first + n] = result[n]


@kernel
def _store(start: int, stop: int, flat: np.ndarray, band: np.ndarray, moved: np.ndarray) -> None:
    for n in range(start, stop):
        flat[band[n]] = moved[n]


def smooth(
    field: np.ndarray, settings: SmoothingSettings = SmoothingSettings(), progress: Progress = silent
) -> np.ndarray:
    """Evolve ∂u/∂t = β·|∇u| on a narrow band around the wall (Fiori et al., section II-B).

    Parameters
    ----------
    field : (Z, Y, X) ndarray of float32
        1 in the lumen and 0 in tissue, on a 1 mm grid. It is not changed.
    settings : SmoothingSettings
        The motion gives β.
    progress : callable, optional

    Returns
    -------
    smoothed : (Z, Y, X) ndarray of float32
    """
    if settings.motion == Motion.NONE or settings.iterations == 0:
        return field
    original, field = field, np.empty(field.shape, np.float32)
    in_threads(lambda start, stop: np.copyto(field[start:stop], original[start:stop]), len(field))
    band = np.concatenate(in_threads(_band, len(field), field))
    moved = np.empty(len(band), np.float32)
    for done in range(settings.iterations):
        progress("Smoothing", done / settings.iterations)
        in_threads(_advance, len(band), field, band, list(Motion).index(settings.motion), moved)
        in_threads(_store, len(band), field.ravel(), band, moved)
    return field
