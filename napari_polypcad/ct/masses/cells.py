"""What the mass network sees: the scan around the colon in cells of 3 mm, which also average its noise."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from napari_polypcad.ct.scan import Grid, Scan, triple
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen
from napari_polypcad.parallel.compiled import kernel

Shares = TypeVar("Shares", bound=Any)

CELL_MM = 3
LUMEN, TISSUE, DENSITY = range(3)
"""The planes: the shares of a cell that are searched lumen and tissue, and the tissue's share times its density."""
HU_A_DENSITY = 100
BLOCK_CELLS = 8
"""The network halves its input three times, so each side is a multiple of this."""
_GAS_HU, _TISSUE_HU = -700, -200
"""A voxel between the two is partly tissue."""
_DENSEST_HU = 300
_WALL_SHARE = 0.1
"""A cell is at the wall if it holds this much of both lumen and other things."""
_MARGIN_MM = 30
"""Around the lumen's own crop, for a tumour beyond which there is no gas."""


@dataclass(frozen=True, eq=False)
class Cells:
    planes: np.ndarray
    """float32, (3, z, y, x)."""
    grid: Grid


def is_at_wall(lumen_share: Shares) -> Shares:
    """For an array, or a tensor in training."""
    return (lumen_share > _WALL_SHARE) & (lumen_share < 1 - _WALL_SHARE)


@kernel
def _add_up(
    hu: np.ndarray,
    slices: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    field: np.ndarray,
    corner: np.ndarray,
    planes: np.ndarray,
) -> None:
    """Each cell takes 27 points, 1 mm apart. The first lies at the index `corner` of the lumen's field."""
    sums = np.empty((3, len(columns)), np.float32)
    first, last = max(-corner[2], 0), min(field.shape[2] - corner[2], len(columns))
    for k in range(planes.shape[1]):
        for j in range(planes.shape[2]):
            sums[:] = 0
            for c in range(CELL_MM * k, CELL_MM * (k + 1)):
                for b in range(CELL_MM * j, CELL_MM * (j + 1)):
                    line, z, y = hu[slices[c], rows[b]], c + corner[0], b + corner[1]
                    in_crop = 0 <= z < field.shape[0] and 0 <= y < field.shape[1]
                    for a in range(len(columns)):
                        if in_crop and first <= a < last and field[z, y, a + corner[2]] > HALF_HEIGHT:
                            sums[LUMEN, a] += 1
                        else:
                            value = line[columns[a]]
                            tissue = min(max((value - _GAS_HU) / (_TISSUE_HU - _GAS_HU), 0), 1)
                            sums[TISSUE, a] += tissue
                            sums[DENSITY, a] += tissue * min(max(value, _TISSUE_HU), _DENSEST_HU) / HU_A_DENSITY
            for plane in range(3):
                for a in range(len(columns)):
                    planes[plane, k, j, a // CELL_MM] += sums[plane, a] / CELL_MM**3


def cells_of(scan: Scan, lumen: Lumen) -> Cells:
    """Beyond the scan's edges, its last voxels repeat."""
    scan_corners = np.outer([0, 1], np.subtract(scan.hu.shape, 1))
    scan_first, scan_last = lumen.grid.to_index(scan.grid.to_lps(scan_corners))
    low = np.maximum(scan_first, -_MARGIN_MM)
    high = np.minimum(scan_last, np.add(lumen.field.shape, _MARGIN_MM))
    shape = BLOCK_CELLS * np.ceil((high - low + 1) / (CELL_MM * BLOCK_CELLS)).astype(int)
    corner = np.rint((low + high - CELL_MM * shape) / 2).astype(np.int64)
    starts = scan.grid.to_index(lumen.grid.to_lps(corner))
    nearest = [
        np.clip(np.rint(start + np.arange(CELL_MM * count) / step), 0, size - 1).astype(np.int64)
        for start, count, step, size in zip(starts, shape, scan.grid.spacing_mm, scan.hu.shape, strict=True)
    ]
    planes = np.zeros((3, *shape), np.float32)
    _add_up(np.ascontiguousarray(scan.hu), nearest[0], nearest[1], nearest[2], lumen.field, corner, planes)
    return Cells(planes, Grid(triple([CELL_MM] * 3), triple(lumen.grid.to_lps(corner + (CELL_MM - 1) / 2))))
