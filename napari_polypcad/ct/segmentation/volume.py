"""The working volume: the part of a scan that holds the body, on an isotropic grid."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.geometry.sampling import regrid
from napari_polypcad.ct.scan import UNSEEN, Direction, Grid, Scan, Triple, box_of, corner_of, triple
from napari_polypcad.errors import NoColonScan
from napari_polypcad.parallel.compiled import kernel

VOXEL_MM = 1.0
"""Every later stage works on this grid, so a length in voxels is a length in mm."""
MARGIN = 10
"""Unseen voxels on every side, so that kernels can look this far from any seen voxel."""
_BODY_HU = -400
"""Between air and fat, and above the foam of a table."""
_BODY_STEP_MM = 4
"""The body is outlined on a grid this coarse. What is thinner than three steps is not body."""
_MIN_PART_SHARE = 0.2
"""A part of a slice this large, against the largest, is body too: a second thigh, but no arm or bag."""
_USUAL_FLUID_HU = 500


@dataclass(frozen=True, eq=False)
class Volume:
    hu: np.ndarray
    grid: Grid
    spans: np.ndarray
    """(z, y, 2): where each row enters the body's outline, and where it has left it."""
    tagged_gravity: Direction | None
    is_oriented: bool

    @property
    def length_mm(self) -> float:
        """Of the slices that were imaged, along the middle of the volume."""
        _, height, width = self.hu.shape
        return VOXEL_MM * np.count_nonzero(self.hu[:, height // 2, width // 2] > UNSEEN)

    @property
    def middle_lps_mm(self) -> Triple:
        """The centre of what lies within the body's outline."""
        widths = np.ptp(self.spans, axis=2)
        indices = *np.indices(widths.shape), self.spans.mean(axis=2) - 0.5
        return triple(self.grid.to_lps([np.average(index, weights=widths) for index in indices]))

    def body_sample(self, step: int) -> np.ndarray:
        """The HU of every `step`-th voxel within the body's outline."""
        spans, columns = self.spans[::step, ::step], np.arange(0, self.hu.shape[2], step)
        return self.hu[::step, ::step, ::step][(spans[..., :1] <= columns) & (columns < spans[..., 1:])]


def _in_plane(mask: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """Combine each cell with its eight neighbours in the slice: `logical_and` erodes, `logical_or` dilates."""
    padded = np.pad(mask, ((0, 0), (1, 1), (1, 1)), mode="edge")
    rows = combine(combine(padded[:, :-2], padded[:, 2:]), padded[:, 1:-1])
    return combine(combine(rows[:, :, :-2], rows[:, :, 2:]), rows[:, :, 1:-1])


def _across_cuts(coarse_hu: np.ndarray) -> np.ndarray:
    """Unseen cells get the value below or above them. In a tilted scan they hide a part of a slice's outline."""
    filled = coarse_hu.copy()
    for slices in (filled, filled[::-1]):
        for before, plane in itertools.pairwise(slices):
            np.copyto(plane, before, where=plane == UNSEEN)
    return filled


def _body(coarse_hu: np.ndarray) -> np.ndarray:
    """Thick tissue, which leaves out the table, clothes and tubes."""
    labels, count = ndimage.label(_in_plane(coarse_hu > _BODY_HU, np.logical_and))
    if count == 0:
        raise NoColonScan("No body was found in the scan, so it holds no colon.")
    sizes = np.bincount(labels.ravel()).astype(np.float32)
    sizes[0] = 0
    size_of_part = sizes[labels]
    # Blank slices cut the body into parts that lie in different slices.
    largest_in_slice = size_of_part.max(axis=(1, 2), keepdims=True)
    return _in_plane(size_of_part > _MIN_PART_SHARE * largest_in_slice, np.logical_or)


@kernel
def _outline(body: np.ndarray) -> np.ndarray:
    """The span, in each row, of what has body in all four quadrants of its slice.

    Unlike filled holes, this survives a field of view that cuts the body.
    """
    depth, height, width = body.shape
    spans = np.zeros((depth, height, 2), np.int64)
    spans[:, :, 1] = width
    for k in range(depth):
        for rows in (range(0, height, 1), range(height - 1, -1, -1)):
            start, stop = width, 0
            for j in rows:
                for i in range(width):
                    if body[k, j, i]:
                        start, stop = min(start, i), max(stop, i + 1)
                spans[k, j, 0], spans[k, j, 1] = max(spans[k, j, 0], start), min(spans[k, j, 1], stop)
    return spans


def _unclipped(scan: Scan) -> np.ndarray:
    """Saturated voxels get a usual value of tagged fluid. Otherwise a polyp that fluid brightens would be fluid."""
    if scan.clipped_at_hu is None or scan.clipped_at_hu >= _USUAL_FLUID_HU:
        return scan.hu
    saturated = scan.hu >= scan.clipped_at_hu
    # At the edge of a pool they are only just saturated. Raising those would move the wall.
    share = ndimage.uniform_filter(saturated.view(np.uint8) * np.uint8(255), 3)[saturated] / np.float32(255)
    hu = scan.hu.copy()
    hu[saturated] = scan.clipped_at_hu + (_USUAL_FLUID_HU - scan.clipped_at_hu) * np.clip(2 * share - 1, 0, 1)
    return hu


def working_volume(scan: Scan) -> Volume:
    """Crop a scan to the body and resample it to VOXEL_MM, inside a frame of MARGIN unseen voxels.

    Raises
    ------
    NoColonScan
        If the scan shows no body.
    """
    spacing = np.array(scan.grid.spacing_mm)
    stride = np.maximum(np.rint(_BODY_STEP_MM / spacing), 1).astype(int)
    body = _body(_across_cuts(scan.hu[:: stride[0], :: stride[1], :: stride[2]]))
    box = box_of(body, margin=1)
    first = corner_of(box) * stride
    last = np.minimum([side.stop for side in box] * stride, np.array(scan.hu.shape) - 1)
    positions = [np.arange(a, b + 1e-6, VOXEL_MM / step) for a, b, step in zip(first, last, spacing, strict=True)]
    hu = regrid(_unclipped(scan), positions, margin=MARGIN)
    grid = Grid(triple([VOXEL_MM] * 3), triple(scan.grid.to_lps(first) - MARGIN * VOXEL_MM))

    slices, rows = (np.minimum(np.rint(positions[n] / stride[n]).astype(int), body.shape[n] - 1) for n in (0, 1))
    columns = (_outline(body)[slices][:, rows] - 0.5) * stride[2]
    spans = np.searchsorted(positions[2], columns) + MARGIN
    spans[..., 1] = np.maximum(spans[..., 0], spans[..., 1])
    spans = np.pad(spans, ((MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)))
    return Volume(hu, grid, spans, scan.tagged_gravity, scan.is_oriented)


def flat_step(array: np.ndarray, direction: Direction) -> int:
    """The offset in `array.ravel()` of one step in `direction`."""
    return int(np.dot(direction, array.strides)) // array.itemsize


def flat_steps(array: np.ndarray) -> np.ndarray:
    """The offsets in `array.ravel()` of a voxel's six neighbours: up and down z, then y, then x."""
    return np.outer(np.array(array.strides) // array.itemsize, [1, -1]).ravel()
