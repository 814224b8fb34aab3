"""Cheapest routes through a grid of cells. Unlike scikit-image's, this one releases the GIL and skips tissue."""

import heapq
from dataclasses import dataclass

import numpy as np

from napari_polypcad.parallel.compiled import kernel


@dataclass(frozen=True, eq=False)
class Tree:
    """The cells reached, each after its parent."""

    cells: np.ndarray
    """(n, 3) indices."""
    parents: np.ndarray
    """Rows; a source is its own parent."""

    def route_to(self, row: int) -> np.ndarray:
        rows = [row]
        while self.parents[rows[-1]] != rows[-1]:
            rows.append(int(self.parents[rows[-1]]))
        return self.cells[rows[::-1]]

    def totals(self, per_cell_length: np.ndarray) -> np.ndarray:
        """For each cell, the integral of a value along the route to it."""
        steps = np.linalg.norm(self.cells - self.cells[self.parents], axis=1)
        return _accumulate(self.parents, steps * per_cell_length)

    def inherited(self, of_sources: np.ndarray) -> np.ndarray:
        """For each cell, the value that the volume `of_sources` has at the source of its route."""
        own = np.where(self.parents == np.arange(len(self.parents)), of_sources[tuple(self.cells.T)], 0.0)
        return _accumulate(self.parents, own)


@kernel
def _accumulate(parents: np.ndarray, values: np.ndarray) -> np.ndarray:
    for row in range(len(parents)):
        if parents[row] != row:
            values[row] += values[parents[row]]
    return values


@kernel
def _dijkstra(
    cost: np.ndarray, sources: np.ndarray, offsets: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    best = np.full(len(cost), np.inf)
    best[sources] = 0
    heap = [(0.0, source, np.int64(-1)) for source in sources]
    heapq.heapify(heap)
    cells, parents = np.empty(len(cost), np.int64), np.empty(len(cost), np.int64)
    count = 0
    while heap:
        total, at, parent = heapq.heappop(heap)
        if total > best[at]:
            continue
        best[at] = -1.0
        cells[count], parents[count] = at, count if parent < 0 else parent
        for n in range(len(offsets)):
            near = at + offsets[n]
            if cost[near] > 0 and total + lengths[n] * cost[near] < best[near]:
                best[near] = total + lengths[n] * cost[near]
                heapq.heappush(heap, (best[near], near, np.int64(count)))
        count += 1
    return cells[:count].copy(), parents[:count].copy()


def cheapest_routes(cost: np.ndarray, sources: np.ndarray, *, diagonal: bool = True) -> Tree:
    """From (n, 3) `sources` to all that they reach. A cost of 0 blocks a cell."""
    padded = np.pad(cost.astype(np.float32), 1)
    moves = np.argwhere(np.ones((3, 3, 3))) - 1
    lengths = np.linalg.norm(moves, axis=1)
    allowed = lengths > 0 if diagonal else lengths == 1
    offsets = moves[allowed] @ (np.array(padded.strides) // padded.itemsize)
    flat = np.unique(np.ravel_multi_index(tuple((np.reshape(sources, (-1, 3)) + 1).T), padded.shape))
    cells, parents = _dijkstra(padded.ravel(), flat, offsets, lengths[allowed])
    return Tree(np.transpose(np.unravel_index(cells, padded.shape)) - 1, parents)
