"""Find plaques: pieces of wall that are thicker than the rest.

A carpet lesion hardly bulges, and the folds that it covers cut every walk short. But a distended colon's wall is
thinner than a voxel, so where fat lies behind it, 2 or 3 mm of soft tissue more stand out. The thresholds were chosen
on planted carpets and flat polyps.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csgraph

from napari_polypcad.ct.candidates.outline import wall_normals
from napari_polypcad.ct.geometry.directions import sphere_directions
from napari_polypcad.ct.geometry.mesh import Graph, extract_mesh, vertex_graph
from napari_polypcad.ct.geometry.sampling import sample_rays
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen
from napari_polypcad.parallel.compiled import kernel

PLAQUE_FEATURES = ("plaque_thickness", "plaque_on_fat", "plaque_thin_border", "plaque_fill", "plaque_log_size")
_CELL_MM = 2
_ACROSS_WALL_MM = np.array([-1.5, -0.5, 0.5, 1.5])
_IN_WALL_MM, _BEHIND_WALL_MM = (2.0, 3.0, 4.0, 5.0), (6.5, 8.0)  # nearer than 2 mm, gas and tagging blur in
_FAT_HU, _SOFT_HU = -90, 40
_FAT_BELOW_HU, _GAS_BELOW_HU, _TAGGED_ABOVE_HU = -40, -250, 200
_SMOOTHINGS = 4  # a blur of about 3 mm along the wall
_MIN_ON_FAT = 0.1  # the share of the wall nearby whose thickness is known
_EXCESSES_MM = (1.3, 2.1, 2.9)  # over the scan's median; the higher ones split plaques that the first joins
_AREAS_MM2 = (25, 5000)


@dataclass(frozen=True, eq=False)
class Plaques:
    """One row a plaque; positions are indices into the lumen's arrays."""

    tops: np.ndarray
    """The point on the wall that is nearest to the centre."""
    centres: np.ndarray
    long_axes: np.ndarray
    sizes_mm: np.ndarray
    features: np.ndarray
    """(n, PLAQUE_FEATURES)."""


@kernel
def _smoothed_along_wall(values: np.ndarray, starts: np.ndarray, others: np.ndarray) -> np.ndarray:
    for _ in range(_SMOOTHINGS):
        before, values = values, np.empty_like(values)
        for vertex in range(len(values)):
            total = before[vertex]
            for n in range(starts[vertex], starts[vertex + 1]):
                total += before[others[n, 0]]
            values[vertex] = total / (1 + starts[vertex + 1] - starts[vertex])
    return values


def _wall_thickness(lumen: Lumen, graph: Graph, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mm of soft tissue beneath each point, and the share of the wall around it that has fat behind it."""
    inwards = -wall_normals(lumen.field, points)
    # The coarse mesh is up to half a voxel off, which the field's sum across the wall measures.
    offsets = sample_rays(lumen.field, points, inwards[:, None], _ACROSS_WALL_MM)[:, 0].sum(axis=1) - 2
    depths = np.array(_IN_WALL_MM + _BEHIND_WALL_MM)
    hu = sample_rays(lumen.hu, points + inwards * offsets[:, None], inwards[:, None], depths)[:, 0].T.copy()
    within, behind = np.split(hu, [len(_IN_WALL_MM)])
    soft_mm = np.clip((within - _FAT_HU) / (_SOFT_HU - _FAT_HU), -0.3, 1.2).sum(axis=0)
    is_tissue = (hu.min(axis=0) > _GAS_BELOW_HU) & (hu[1:].max(axis=0) < _TAGGED_ABOVE_HU)
    on_fat = (is_tissue & (behind.min(axis=0) < _FAT_BELOW_HU)).astype(np.float32)
    total_mm, on_fat = (_smoothed_along_wall(each, graph.starts, graph.others) for each in (soft_mm * on_fat, on_fat))
    return total_mm / (on_fat + 0.01), on_fat


def _connected_pieces(edges: np.ndarray, inside: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The vertices of each connected piece of `inside`, and the vertices just outside it. `edges` is (2, n)."""
    first, second = edges[:, inside[edges[0]]]
    joins = inside[second]
    links = coo_array((np.ones(joins.sum(), bool), (first[joins], second[joins])), shape=(len(inside),) * 2)
    labels = csgraph.connected_components(links, directed=False)[1]
    members, rim = np.flatnonzero(inside), np.flatnonzero(~joins)
    names = np.unique(labels[members])

    def grouped(vertices: np.ndarray, own_labels: np.ndarray) -> list[np.ndarray]:
        order = np.argsort(own_labels, kind="stable")
        return np.split(vertices[order], np.searchsorted(own_labels[order], names))[1:]

    return grouped(members, labels[members]), grouped(second[rim], labels[first[rim]])


def find_plaques(lumen: Lumen) -> Plaques:
    """Measure the wall's thickness all over the colon, and outline where it stands out.

    Parameters
    ----------
    lumen : Lumen

    Returns
    -------
    plaques : Plaques
        Most are where an organ touches the colon; the model tells those from lesions.
    """
    coarse = (slice(None, None, _CELL_MM),) * 3
    mesh = extract_mesh(lumen.field[coarse], lumen.seen[coarse], HALF_HEIGHT)
    graph, points = vertex_graph(mesh), mesh.vertices.astype(float) * _CELL_MM
    thickness_mm, on_fat = _wall_thickness(lumen, graph, points)
    is_known = on_fat > _MIN_ON_FAT
    excess_mm = thickness_mm - (np.median(thickness_mm[is_known]) if is_known.any() else 0)
    edges = np.array([mesh.faces.ravel(), mesh.faces[:, [1, 2, 0]].ravel()])
    directions, rows = sphere_directions(60), []
    for least_mm in _EXCESSES_MM:
        for own, border in zip(*_connected_pieces(edges, is_known & (excess_mm > least_mm)), strict=True):
            area_mm2 = graph.areas[own].sum() * _CELL_MM**2
            if not (_AREAS_MM2[0] < area_mm2 < _AREAS_MM2[1] and len(border)):
                continue
            centre, spans = points[own].mean(axis=0), np.ptp(points[own] @ directions.T, axis=0)
            top, size_mm = points[own[((points[own] - centre) ** 2).sum(axis=1).argmin()]], spans.max() + _CELL_MM
            fill = area_mm2 / (np.pi * size_mm**2 / 4)
            features = excess_mm[own].mean(), on_fat[own].mean(), on_fat[border].mean(), fill, np.log(size_mm)
            rows.append([*top, *centre, *directions[spans.argmax()], size_mm, *features])
    tops, centres, long_axes, rest = np.split(np.reshape(rows, (-1, 10 + len(PLAQUE_FEATURES))), [3, 6, 9], axis=1)
    return Plaques(tops, centres, long_axes, rest[:, 0], rest[:, 1:])
