"""Match places along the colon between two positions of one patient."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.parallel.compiled import kernel

_STEP_MM = 4
_STRETCH_COST = 0.5
"""Against a mismatch of 1, which is a shift of _SHIFT_LPS_MM or a turn of 60°."""
_SHIFT_LPS_MM = (50, 100, 50)
"""Turning over moves the colon from front to back about twice as far as in other directions."""
_SMOOTHING_MM, _PATH_SMOOTHING_STEPS = 10, 4


@dataclass(frozen=True, eq=False)
class Link:
    """Distances from the rectum that correspond, both rising."""

    own_mm: np.ndarray
    other_mm: np.ndarray

    def __call__(self, distance_mm: float) -> float:
        return float(np.interp(distance_mm, self.own_mm, self.other_mm))


def _course(centreline: Centreline) -> np.ndarray:
    """What turning over changes least: height, side, heading and width along the colon."""
    points = centreline.points_lps_mm
    place = (points - (points.min(axis=0) + points.max(axis=0)) / 2) / _SHIFT_LPS_MM
    heading = np.gradient(ndimage.gaussian_filter1d(points, _SMOOTHING_MM, axis=0, mode="nearest"), axis=0)
    width = ndimage.gaussian_filter1d(centreline.radius_mm.astype(float), _SMOOTHING_MM)
    return np.column_stack([place, heading, width / (np.median(width) + 1)])[::_STEP_MM]


@kernel
def _warp(mismatch: np.ndarray) -> np.ndarray:
    """Dynamic time warping, with a price on every step that only one side takes."""
    rows, columns = mismatch.shape
    total = np.full((rows + 1, columns + 1), np.inf)
    total[0, 0] = 0
    for i in range(rows):
        for j in range(columns):
            one_sided = min(total[i, j + 1], total[i + 1, j]) + _STRETCH_COST + mismatch[i, j]
            total[i + 1, j + 1] = min(total[i, j] + 2 * mismatch[i, j], one_sided)
    path = [(rows - 1, columns - 1)]
    while path[-1] != (0, 0):
        i, j = path[-1]
        if total[i, j] + mismatch[i, j] <= min(total[i, j + 1], total[i + 1, j]) + _STRETCH_COST:
            path.append((i - 1, j - 1))
        else:
            path.append((i - 1, j) if total[i, j + 1] < total[i + 1, j] else (i, j - 1))
    return np.array(path[::-1])


def link_centrelines(own: Centreline, other: Centreline) -> Link:
    """Match the stations of two positions by dynamic time warping on place, heading and width."""
    mismatch = np.linalg.norm(_course(own)[:, None] - _course(other), axis=2)
    path = _STEP_MM * _warp(mismatch).astype(float)
    path[1:-1] = ndimage.gaussian_filter1d(path, _PATH_SMOOTHING_STEPS, axis=0, mode="nearest")[1:-1]
    return Link(*path.T)
