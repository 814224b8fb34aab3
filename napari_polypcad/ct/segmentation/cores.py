"""Cores: what is left of gas and fluid after erosion on a 2 mm grid. That parts organs which merely touch."""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.segmentation.contents import FLUID, PART_FLUID
from napari_polypcad.ct.segmentation.volume import flat_steps
from napari_polypcad.parallel.compiled import in_threads, kernel

CELL_MM = 2
CELL_ML = CELL_MM**3 / 1000
_MIN_CORE_CELLS = 60
"""Half a millilitre."""
_MAX_DEPTH_CELLS = 7
"""No rule tells wider lumens apart."""


@dataclass(frozen=True, eq=False)
class Core:
    cells_mm: np.ndarray
    """(n, 3) indices of the working volume: the first voxel of each cell."""
    depth_mm: np.ndarray
    """(n,) distance to the wall, which is some 2 mm less than the lumen's radius."""
    ends_mm: np.ndarray
    """(2, 3): the two cells that are the longest walk apart."""


@kernel
def _solid_cells(start: int, stop: int, contents: np.ndarray, solid: np.ndarray) -> None:
    for k in range(start, stop):
        for j in range(solid.shape[1]):
            p, q = contents[2 * k, 2 * j], contents[2 * k, 2 * j + 1]
            r, s = contents[2 * k + 1, 2 * j], contents[2 * k + 1, 2 * j + 1]
            for i in range(solid.shape[2]):
                if PART_FLUID <= p[2 * i] <= FLUID:
                    a, b = 2 * i, 2 * i + 1
                    solid[k, j, i] = min(p[b], q[a], q[b], r[a], r[b], s[a], s[b]) >= PART_FLUID


@kernel
def _squared_depth(solid: np.ndarray, cells: np.ndarray, steps: np.ndarray, max_cells: int) -> np.ndarray:
    """A separable distance transform that, unlike scipy's, costs nothing where there is tissue."""
    squared = np.zeros(len(solid), np.int16)
    squared[cells] = max_cells**2
    nearest = np.empty(len(cells), np.int16)
    for step in steps[::2]:
        for n, at in enumerate(cells):
            best, reach = np.int64(squared[at]), 1
            while reach * reach < best:
                best = min(best, reach * reach + min(squared[at - reach * step], squared[at + reach * step]))
                reach += 1
            nearest[n] = best
        squared[cells] = nearest
    return squared


def squared_depth(solid: np.ndarray, max_cells: int) -> np.ndarray:
    """Each cell's squared distance to one that is not solid, exact up to `max_cells`. The border must not be solid."""
    return _squared_depth(solid.ravel(), np.flatnonzero(solid), flat_steps(solid), max_cells).reshape(solid.shape)


@kernel
def _walk(states: np.ndarray, first: int, steps: np.ndarray) -> np.ndarray:
    """The connected cells in the same state as `first`, nearest first. Their states rise by one."""
    state = states[first]
    states[first] += 1
    queue = [first]
    for at in queue:
        for step in steps:
            if states[at + step] == state:
                states[at + step] += 1
                queue.append(at + step)
    return np.array(queue)


@kernel
def components(mask: np.ndarray, steps: np.ndarray, min_cells: int) -> list[np.ndarray]:
    """The connected parts of a flat uint8 `mask`, which is overwritten. Each lists its cells from end to end."""
    found = []
    for at in range(len(mask)):
        if mask[at] == 1:
            cells = _walk(mask, at, steps)
            if len(cells) >= min_cells:
                found.append(_walk(mask, cells[-1], steps))
    return found


def solid_cells(contents: np.ndarray) -> np.ndarray:
    """Whether each cell of CELL_MM is all gas and fluid."""
    solid = np.zeros([size // CELL_MM for size in contents.shape], bool)
    in_threads(_solid_cells, len(solid), contents, solid)
    return solid


def find_cores(contents: np.ndarray) -> list[Core]:
    """The cores of a volume of contents, largest first."""
    solid = solid_cells(contents)
    squared = squared_depth(solid, _MAX_DEPTH_CELLS).ravel()
    parts = components((squared > 1).view(np.uint8), flat_steps(solid), _MIN_CORE_CELLS)
    cores = []
    for cells in sorted(parts, key=len, reverse=True):
        cells_mm = np.column_stack(np.unravel_index(cells, solid.shape)) * CELL_MM
        cores.append(Core(cells_mm, CELL_MM * np.sqrt(squared[cells]), cells_mm[[0, -1]]))
    return cores
