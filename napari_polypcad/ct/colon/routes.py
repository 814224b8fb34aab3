"""Walks through a grid of cells. Unlike scikit-image's, these release the GIL and cost nothing in tissue."""

import heapq
from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.segmentation.volume import flat_steps
from napari_polypcad.parallel.compiled import inlined, kernel


@dataclass(frozen=True, eq=False)
class Tree:
    """The cheapest routes from one cell: the cells reached, each after its parent."""

    cells: np.ndarray
    """(n, 3) indices."""
    parents: np.ndarray
    """Rows; the first cell is its own parent."""

    def rows_to(self, row: int) -> np.ndarray:
        """The rows of the route to a row, from the first on."""
        rows = [row]
        while rows[-1]:
            rows.append(int(self.parents[rows[-1]]))
        return np.array(rows[::-1])

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each cell, the sum of a value over the cells of its route."""
        return _accumulate(self.parents, values.astype(float))


@kernel
def _accumulate(parents: np.ndarray, values: np.ndarray) -> np.ndarray:
    for row in range(1, len(parents)):
        values[row] += values[parents[row]]
    return values


@kernel
def _dijkstra(cost: np.ndarray, source: int, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A cell costs the same from every side, so its first offer is its best, and `cost` is cleared to say so."""
    cells, parents = [source], [0]
    heap = [(0.0, 0)]
    cost[source] = 0
    while heap:
        total, row = heapq.heappop(heap)
        for step in steps:
            near = cells[row] + step
            if cost[near] > 0:
                heapq.heappush(heap, (total + cost[near], len(cells)))
                cells.append(near)
                parents.append(row)
                cost[near] = 0
    return np.array(cells), np.array(parents)


def cheapest_routes(cost: np.ndarray, source: np.ndarray) -> Tree:
    """From the cell `source` to all that it reaches by their faces. A cost of 0 blocks a cell."""
    padded = np.pad(cost.astype(np.float32, copy=False), 1)
    steps = flat_steps(padded)
    cells, parents = _dijkstra(padded.ravel(), int((source + 1) @ steps[::2]), steps)
    return Tree(np.column_stack(np.unravel_index(cells, padded.shape)) - 1, parents)


@inlined
def _squared_gap(points: np.ndarray, station: int, k: int, j: int, i: int) -> float:
    return (points[station, 0] - k) ** 2 + (points[station, 1] - j) ** 2 + (points[station, 2] - i) ** 2


@kernel
def nearest_stations(is_open: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each open cell, the row of the (n, 3) line `points` that is nearest by way of open cells; else -1.

    A cell takes its neighbour's station, and slides it along the line for as long as that brings it nearer.
    """
    depth, height, width = is_open.shape
    stations = np.full(is_open.shape, -1, np.int16)
    queue = [(0, 0, 0, 0)][:0]
    for station in range(len(points)):
        queue.append((round(points[station, 0]), round(points[station, 1]), round(points[station, 2]), station))
    while queue:
        onward = queue[:0]
        for c, b, a, offered in queue:
            for dk, dj, di in ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)):
                k, j, i = c + dk, b + dj, a + di
                if 0 <= k < depth and 0 <= j < height and 0 <= i < width and is_open[k, j, i] and stations[k, j, i] < 0:
                    best, gap = offered, _squared_gap(points, offered, k, j, i)
                    for way in (1, -1):
                        while 0 <= best + way < len(points) and _squared_gap(points, best + way, k, j, i) < gap:
                            best += way
                            gap = _squared_gap(points, best, k, j, i)
                    stations[k, j, i] = best
                    onward.append((k, j, i, best))
        queue = onward
    return stations
