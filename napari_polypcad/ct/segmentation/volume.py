"""The working volume: the part of a scan that holds the body, on an isotropic grid."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.geometry.sampling import regrid
from napari_polypcad.ct.scan import Direction, Grid, Scan, box_of, corner_of, triple
from napari_polypcad.errors import NoColonScan

VOXEL_MM = 1.0
"""Every later stage works on this grid, so a length in voxels is a length in mm."""
MARGIN = 10
"""Unseen voxels on every side, so that kernels can look this far from any seen voxel."""
HULL_STEP = 3
_BODY_HU = -400


@dataclass(frozen=True, eq=False)
class Volume:
    hu: np.ndarray
    grid: Grid
    hull: np.ndarray
    """Whether `hu[::HULL_STEP, ::HULL_STEP, ::HULL_STEP]` lies within the body's outline."""
    tagged_gravity: Direction | None


def _body(coarse_hu: np.ndarray) -> np.ndarray:
    """Thick tissue, which leaves out the table, clothes and tubes."""
    tissue = ndimage.minimum_filter(coarse_hu > _BODY_HU, (1, 3, 3))
    labels, count = ndimage.label(tissue)
    if count == 0:
        raise NoColonScan("No body was found in the scan, so it holds no colon.")
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    # A gap in the slices cuts the body into parts that lie in different slices.
    largest_in_slice = [sizes[plane].max() for plane in labels]
    return ndimage.maximum_filter(sizes[labels] > 0.2 * np.array(largest_in_slice)[:, None, None], (1, 3, 3))


def _hull(body: np.ndarray) -> np.ndarray:
    """What has body in all four quadrants of its slice. Unlike filled holes, it survives a cut field of view."""
    hull = np.ones_like(body)
    for y, x in itertools.product((1, -1), repeat=2):
        hull[:, ::y, ::x] &= np.maximum.accumulate(np.maximum.accumulate(body[:, ::y, ::x], 1), 2)
    return hull


def working_volume(scan: Scan) -> Volume:
    spacing = np.array(scan.grid.spacing_mm)
    stride = np.maximum(np.rint(4 / spacing), 1).astype(int)
    box = box_of(_body(scan.hu[:: stride[0], :: stride[1], :: stride[2]]), margin=1)
    first = corner_of(box) * stride
    last = np.minimum([side.stop for side in box] * stride, np.array(scan.hu.shape) - 1)
    positions = [np.arange(a, b + 1e-6, VOXEL_MM / step) for a, b, step in zip(first, last, spacing, strict=True)]
    hu = regrid(scan.hu, positions, margin=MARGIN)
    grid = Grid(triple([VOXEL_MM] * 3), triple(scan.grid.to_lps(first) - MARGIN * VOXEL_MM))
    body = _body(hu[::HULL_STEP, ::HULL_STEP, ::HULL_STEP])
    return Volume(hu, grid, _hull(body), scan.tagged_gravity)


def flat_step(array: np.ndarray, direction: Direction) -> int:
    """The offset in `array.ravel()` of one step in `direction`."""
    return int(np.dot(direction, array.strides)) // array.itemsize
