"""Where on the wall to start looking. The thresholds were chosen so that almost no planted polyp lacks a seed."""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.candidates.surface import Surface
from napari_polypcad.parallel.compiled import kernel

_MIN_CURVEDNESS_PER_MM = 0.015  # flatter wall has no shape to speak of
_MIN_CAP_MM2 = 1.5
_MIN_RIM_BEND = 0.05  # curvedness times scale
_RIM_SCALE_SHARE, _FINEST_SCALE_MM = 0.55, 1.0  # the low edge of a flat polyp is lost at a coarse scale
_BROAD_CAP_MM2, _BROAD_SCALE_MM = 120.0, 7.0  # walks at this scale are 72 mm long, enough for a lump of 90 mm


@dataclass(frozen=True, eq=False)
class Seeds:
    vertex_ids: np.ndarray
    scale_ids: np.ndarray
    """Which of the surface's scales describes each seed's shape."""
    scales_mm: np.ndarray
    """The scale at which to outline it."""

    def take(self, rows: np.ndarray) -> "Seeds":
        return Seeds(self.vertex_ids[rows], self.scale_ids[rows], self.scales_mm[rows])

    @classmethod
    def joined(cls, groups: list[tuple[np.ndarray, int, float]]) -> "Seeds":
        """From groups of vertices, each with the index of a scale and the scale at which to outline them."""
        vertex_ids, scale_ids, scales_mm = zip(*groups, strict=True)
        counts = [len(own) for own in vertex_ids]
        return cls(np.concatenate(vertex_ids), np.repeat(scale_ids, counts), np.repeat(scales_mm, counts).astype(float))


@kernel
def _caps(
    free: np.ndarray, vertices: np.ndarray, areas: np.ndarray, starts: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The most central vertex and the area of each connected set of `free` vertices, which are used up."""
    seeds, seed_areas = [], []
    for first in range(len(free)):
        if not free[first]:
            continue
        free[first] = False
        members = [first]
        area = z = y = x = 0.0
        for vertex in members:
            own = areas[vertex]
            area += own
            z, y, x = z + own * vertices[vertex, 0], y + own * vertices[vertex, 1], x + own * vertices[vertex, 2]
            for near in others[starts[vertex] : starts[vertex + 1], 0]:
                if free[near]:
                    free[near] = False
                    members.append(np.int64(near))  # type: ignore[arg-type]
        if area >= _MIN_CAP_MM2:
            central, least = first, np.inf
            for vertex in members:
                dz, dy, dx = (
                    vertices[vertex, 0] - z / area,
                    vertices[vertex, 1] - y / area,
                    vertices[vertex, 2] - x / area,
                )
                if dz * dz + dy * dy + dx * dx < least:
                    central, least = vertex, dz * dz + dy * dy + dx * dx
            seeds.append(central)
            seed_areas.append(area)
    return np.array(seeds, np.int64), np.array(seed_areas, np.float64)


@kernel
def _are_lowest(ids: np.ndarray, shape_index: np.ndarray, starts: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether no vertex within two edges has a lower shape index."""
    are_lowest = np.ones(len(ids), np.bool_)
    for row, vertex in enumerate(ids):
        for near in others[starts[vertex] : starts[vertex + 1], 0]:
            for n in range(starts[near], starts[near + 1]):
                are_lowest[row] &= shape_index[vertex] <= min(shape_index[near], shape_index[others[n, 0]])
            if not are_lowest[row]:
                break
    return are_lowest


def shape_seeds(surface: Surface, cap_below: float, rim_below: float) -> list[tuple[np.ndarray, int, float]]:
    """Groups for `Seeds.joined`: the caps, and the shape index's fainter minima, which is all a flat polyp has."""
    graph, groups = surface.graph, []
    for n, scale_mm in enumerate(surface.scales_mm):
        index, curvedness = surface.shape_index[n], surface.curvedness[n]
        caps, areas_mm2 = _caps((index < cap_below) & (curvedness > _MIN_CURVEDNESS_PER_MM), *graph)
        rims = np.flatnonzero((index >= cap_below) & (index < rim_below) & (curvedness > _MIN_RIM_BEND / scale_mm))
        rims = rims[_are_lowest(rims, index, graph.starts, graph.others)]
        groups += [(caps, n, scale_mm), (rims, n, max(_FINEST_SCALE_MM, _RIM_SCALE_SHARE * scale_mm))]
        if scale_mm == max(surface.scales_mm):
            groups.append((caps[areas_mm2 > _BROAD_CAP_MM2], n, _BROAD_SCALE_MM))
    return groups


def nearest_vertices(vertices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For a few points close to a mesh whose vertices come plane by plane, as `extract_mesh` gives them."""
    planes = np.maximum.accumulate(vertices[:, 0])
    spans = np.searchsorted(planes, (points[:, :1] + [-1.5, 2.5]).astype(np.float32))
    nearest = np.empty(len(points), np.int64)
    for row, (first, stop) in enumerate(spans):
        first = min(first, len(vertices) - 1)
        offsets = vertices[first : stop + 1] - points[row].astype(np.float32)
        nearest[row] = first + np.einsum("ij,ij->i", offsets, offsets).argmin()
    return nearest
