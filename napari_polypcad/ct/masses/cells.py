"""The scan around the colon on a coarse grid, which also averages its noise."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.geometry.sampling import regrid
from napari_polypcad.ct.scan import Grid, Scan, triple
from napari_polypcad.ct.segmentation.cores import CELL_MM
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen
from napari_polypcad.parallel.compiled import kernel

SOFT_HU = (-15, 170)
"""Tumour measures 20 to 60 HU, and up to 120 after intravenous contrast. Fat measures about -100."""
RIM_CELL_MM2 = 4.6
"""The wall's area for each cell of the rim, over all slopes."""
_AXIS_SMOOTHING_MM = 12
_BEYOND_MM, _LEAD_MM = 90, 50


@dataclass(frozen=True, eq=False)
class Cells:
    hu: np.ndarray
    is_open: np.ndarray
    grid: Grid
    rim: np.ndarray
    """(n, 3) cells of the lumen next to the wall, along the route of the centreline."""
    rim_station: np.ndarray
    ahead: np.ndarray
    """(m, 3): the direction of the smoothed centreline at each station."""

    def core_count(self, places: np.ndarray, share: float) -> int:
        """How many of (n, 3) cells have more than `share` of soft tissue in the cube of 27 around them."""
        steps = np.array(self.hu.strides) // self.hu.itemsize
        hu = self.hu.ravel().take(
            (places @ steps)[:, None] + (np.argwhere(np.ones((3, 3, 3))) - 1) @ steps, mode="clip"
        )
        return int(np.sum(((hu > SOFT_HU[0]) & (hu < SOFT_HU[1])).mean(axis=1) > share))


@kernel
def _cell_means(hu: np.ndarray) -> np.ndarray:
    means = np.empty((hu.shape[0] // CELL_MM, hu.shape[1] // CELL_MM, hu.shape[2] // CELL_MM), np.int16)
    sums = np.empty(hu.shape[2], np.int32)
    for k in range(means.shape[0]):
        for j in range(means.shape[1]):
            p, q, r, s = hu[2 * k, 2 * j], hu[2 * k, 2 * j + 1], hu[2 * k + 1, 2 * j], hu[2 * k + 1, 2 * j + 1]
            for i in range(len(sums)):
                sums[i] = p[i] + q[i] + r[i] + s[i]
            target = means[k, j]
            for i in range(len(target)):
                target[i] = (sums[2 * i] + sums[2 * i + 1]) >> 3
    return means


def _cells(hu: np.ndarray, is_open: np.ndarray, fine: Grid, centreline: Centreline, wanted: np.ndarray) -> Cells:
    grid = Grid(triple([CELL_MM] * 3), triple(fine.to_lps([(CELL_MM - 1) / 2] * 3)))
    rim = np.rint(grid.to_index(centreline.rim_lps_mm[wanted])).astype(np.int64, order="C")
    inside = ((rim > 0) & (rim < np.array(hu.shape) - 1)).all(axis=1)
    points = grid.to_index(centreline.points_lps_mm)
    axis = ndimage.gaussian_filter1d(points, _AXIS_SMOOTHING_MM, axis=0, mode="nearest")
    ahead = np.gradient(axis, axis=0)
    ahead /= np.linalg.norm(ahead, axis=1, keepdims=True) + 1e-9
    return Cells(hu, is_open, grid, rim[inside], centreline.rim_station[wanted][inside], ahead)


def cells_of(lumen: Lumen, centreline: Centreline) -> Cells:
    """Of the whole colon. Whatever lies between two parts of the lumen is within its crop."""
    hu = _cell_means(lumen.hu)
    is_open = lumen.field[tuple(slice(0, CELL_MM * size, CELL_MM) for size in hu.shape)] > HALF_HEIGHT
    return _cells(hu, is_open, lumen.grid, centreline, centreline.rim_on_route)


def cells_beyond(scan: Scan, lumen: Lumen, centreline: Centreline, station: int) -> Cells:
    """Around a station where the lumen ends, from the scan itself, with only the rim that leads up to it."""
    middle = CELL_MM * np.rint(lumen.grid.to_index(centreline.points_lps_mm[station]) / CELL_MM).astype(int)
    corner, size = middle - _BEYOND_MM, 2 * _BEYOND_MM
    fine = lumen.grid.shifted(corner)
    positions = [
        np.clip(first + np.arange(size) / step, 0, count - 1)
        for first, step, count in zip(
            scan.grid.to_index(fine.origin_lps_mm), scan.grid.spacing_mm, scan.hu.shape, strict=True
        )
    ]
    lines = [
        np.clip(np.arange(first, first + size, CELL_MM), 0, count - 1)
        for first, count in zip(corner, lumen.field.shape, strict=True)
    ]
    is_open = lumen.field[np.ix_(*lines)] > HALF_HEIGHT
    leads_up = (station - _LEAD_MM < centreline.rim_station) & (centreline.rim_station <= station + _LEAD_MM / 4)
    return _cells(
        _cell_means(regrid(scan.hu, positions)), is_open, fine, centreline, leads_up & centreline.rim_on_route
    )
