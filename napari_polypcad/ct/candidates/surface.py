"""The colon's wall as a mesh, with its shape at several scales."""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.geometry.curvature import shape_at
from napari_polypcad.ct.geometry.mesh import Graph, extract_mesh, vertex_graph
from napari_polypcad.progress import Progress, silent


@dataclass(frozen=True)
class SurfaceSettings:
    """Where the wall is drawn, and at which scales its shape is measured."""

    iso_level: float = 0.7
    """The value of the lumen's field that counts as the wall (the paper's)."""
    scales_mm: tuple[float, ...] = (1.0, 2.0, 3.5)
    """Gaussian scales of curvature: small polyps show at the first, lobulated masses as one piece at the last."""


@dataclass(frozen=True, eq=False)
class Surface:
    graph: Graph
    iso_level: float
    scales_mm: tuple[float, ...]
    shape_index: np.ndarray
    """(scales, vertices)."""
    curvedness: np.ndarray
    """(scales, vertices), in 1/mm."""


def extract_surface(
    field: np.ndarray, seen: np.ndarray, settings: SurfaceSettings, progress: Progress = silent
) -> Surface:
    """Mesh the wall, and measure its shape at each vertex.

    Parameters
    ----------
    field : (Z, Y, X) ndarray of float32
        The smoothed lumen, on a 1 mm grid.
    seen : (Z, Y, X) ndarray of bool
        What was imaged.
    settings : SurfaceSettings
    progress : callable, optional

    Returns
    -------
    surface : Surface
        With vertices as array indices.
    """
    progress("Meshing", 0.0)
    graph = vertex_graph(extract_mesh(field, seen, settings.iso_level))
    shapes = []
    for done, scale_mm in enumerate(settings.scales_mm):
        progress("Meshing", 0.3 + 0.7 * done / len(settings.scales_mm))
        shapes.append(shape_at(field, graph.vertices, scale_mm))
    shape_index, curvedness = (np.array(values) for values in zip(*shapes, strict=True))
    return Surface(graph, settings.iso_level, settings.scales_mm, shape_index, curvedness)
