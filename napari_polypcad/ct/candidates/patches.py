"""Adaptive-scale patches, their rings, and the paper's six geometric features (Fiori et al., section III-A)."""

import heapq
from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.geometry.mesh import Graph
from napari_polypcad.parallel.compiled import kernel

GEOMETRIC_FEATURES = ("l1_distance", "kl_divergence", "mean_shape_index", "log_area", "growth_rate", "shape_factor")
LEVEL_COUNT = 7
HISTOGRAM_BINS = 16
_KL_FLOOR = 0.005  # added to every bin, since the two histograms often share none
# L1 is near its ceiling at most levels, so KL has a say, and a near tie goes to the larger patch.
_KL_WEIGHT, _TIE = 0.1, 0.05
_MAX_GROWTH, _MAX_SHAPE_FACTOR = 5.0, 3.0  # only patches of a few vertices reach these


@dataclass(frozen=True, eq=False)
class Patch:
    vertex_ids: np.ndarray
    ring_ids: np.ndarray
    histograms: np.ndarray
    """(2, HISTOGRAM_BINS): the shares of the patch's and the ring's area by shape index, from −1 to 1."""
    features: np.ndarray


@kernel
def _distance(vertices: np.ndarray, a: int | np.int64, b: int) -> float:
    z, y, x = vertices[a, 0] - vertices[b, 0], vertices[a, 1] - vertices[b, 1], vertices[a, 2] - vertices[b, 2]
    return np.float64(np.sqrt(z * z + y * y + x * x))


@kernel
def _histogram(ids: np.ndarray, shape_index: np.ndarray, areas: np.ndarray) -> np.ndarray:
    counts, total = np.zeros(HISTOGRAM_BINS), 1e-12
    for vertex in ids:
        counts[min(max(int((shape_index[vertex] + 1) / 2 * HISTOGRAM_BINS), 0), HISTOGRAM_BINS - 1)] += areas[vertex]
        total += areas[vertex]
    for n in range(HISTOGRAM_BINS):
        counts[n] /= total
    return counts


@kernel
def histogram_distances(p: np.ndarray, q: np.ndarray) -> tuple[float, float]:
    """The L1 distance and the symmetric Kullback-Leibler divergence."""
    l1 = kl = 0.0
    for n in range(len(p)):
        l1 += abs(p[n] - q[n])
        kl += (p[n] - q[n]) * np.log((p[n] + _KL_FLOOR) / (q[n] + _KL_FLOOR))
    return l1, kl / (1 + len(p) * _KL_FLOOR)


@kernel
def _ring(
    patch: np.ndarray,
    taken: np.ndarray,
    vertices: np.ndarray,
    areas: np.ndarray,
    starts: np.ndarray,
    others: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Dilate the patch, marked in `taken`, geodesically until the area has doubled. Also returns its perimeter."""
    heap = [(0.0, np.int64(0)) for _ in range(0)]
    missing = perimeter = 0.0
    for vertex in patch:
        missing += areas[vertex]
        for n in range(starts[vertex], starts[vertex + 1]):
            a, b = others[n, 0], others[n, 1]
            if not taken[a]:
                heapq.heappush(heap, (_distance(vertices, vertex, a), np.int64(a)))
                # The border runs through the midpoints of the edges that leave the patch.
                perimeter += (_distance(vertices, vertex, b) if taken[b] else _distance(vertices, a, b)) / 2
    ring = []
    while heap and missing > 0:
        reach, vertex = heapq.heappop(heap)
        if not taken[vertex]:
            taken[vertex] = True
            ring.append(vertex)
            missing -= areas[vertex]
            for near in others[starts[vertex] : starts[vertex + 1], 0]:
                if not taken[near]:
                    heapq.heappush(heap, (reach + _distance(vertices, vertex, near), np.int64(near)))
    for vertex in ring:
        taken[vertex] = False
    return np.array(ring, np.int64), perimeter


@kernel
def _best_patch(
    seed: int,
    levels: np.ndarray,
    reach_mm: float,
    shape_index: np.ndarray,
    taken: np.ndarray,
    vertices: np.ndarray,
    areas: np.ndarray,
    starts: np.ndarray,
    others: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    members = [seed]
    taken[seed] = True
    best_patch = best_ring = np.empty(0, np.int64)
    histograms, features = np.zeros((2, HISTOGRAM_BINS)), np.zeros(6)
    best, previous_area = -1.0, 0.0
    for level in levels:
        if level <= shape_index[seed] and level < levels[-1]:
            continue
        for vertex in members:
            for near in others[starts[vertex] : starts[vertex + 1], 0]:
                if not taken[near] and shape_index[near] < level and _distance(vertices, seed, near) < reach_mm:
                    taken[near] = True
                    members.append(np.int64(near))  # type: ignore[arg-type]
        patch = np.array(members)
        area = weighted_index = 0.0
        for vertex in patch:
            area += areas[vertex] + 1e-9
            weighted_index += areas[vertex] * shape_index[vertex]
        if area == previous_area:
            continue
        ring, perimeter = _ring(patch, taken, vertices, areas, starts, others)
        inner, outer = _histogram(patch, shape_index, areas), _histogram(ring, shape_index, areas)
        l1, kl = histogram_distances(inner, outer)
        contrast = l1 + _KL_WEIGHT * kl
        if contrast >= best - _TIE:
            best, best_patch, best_ring = max(best, contrast), patch, ring
            for n in range(HISTOGRAM_BINS):
                histograms[0, n], histograms[1, n] = inner[n], outer[n]
            features[0], features[1], features[2], features[3] = l1, kl, weighted_index / area, np.log(area)
            features[4] = min(area / previous_area, _MAX_GROWTH) if previous_area else 1.0
            features[5] = min(4 * np.pi * area / (perimeter * perimeter + 1e-9), _MAX_SHAPE_FACTOR)
        previous_area = area
    for vertex in members:
        taken[vertex] = False
    return best_patch, best_ring, histograms, features


def adaptive_patch(
    seed: int,
    levels: np.ndarray,
    reach_mm: float,
    shape_index: np.ndarray,
    graph: Graph,
    taken: np.ndarray,
) -> Patch:
    """The level set around `seed` that differs most from its ring (Fiori et al., section III-A).

    Parameters
    ----------
    seed : int
        A vertex.
    levels : (L,) ndarray
        Rising shape indices; a patch is the connected wall below one of them.
    reach_mm : float
        Stops a patch from running along a fold.
    shape_index : (V,) ndarray
    graph : Graph
    taken : (V,) ndarray of bool
        Scratch space, all False before and after.

    Returns
    -------
    patch : Patch
    """
    return Patch(*_best_patch(seed, levels, reach_mm, shape_index, taken, *graph))
