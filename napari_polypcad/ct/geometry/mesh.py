"""Triangle meshes of a level set."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from skimage.measure import marching_cubes

from napari_polypcad.parallel.compiled import in_threads, kernel

_CUBE_KINDS = 256
_MAX_TRIANGLES_A_CUBE = 5


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray
    """(n, 3) float32 array indices, unless the maker says otherwise."""
    faces: np.ndarray
    """(m, 3) int32."""


class Graph(NamedTuple):
    """A mesh as kernels walk it: `others[starts[v]:starts[v + 1]]` holds the other two corners of each face at `v`."""

    vertices: np.ndarray
    areas: np.ndarray
    """A third of the area of the faces at each vertex."""
    starts: np.ndarray
    others: np.ndarray


@cache
def _triangle_table() -> tuple[np.ndarray, np.ndarray]:
    """scikit-image's triangles for each kind of cube, read from a row of all kinds.

    Bit 4x + 2z + y of a kind says whether that corner lies above the level. Returns each kind's number of triangles,
    and for each of their corners the cube's edge that it lies on: its first end (z, y, x), and its axis.
    """
    bits = np.unpackbits(np.arange(_CUBE_KINDS, dtype=np.uint8), bitorder="little")
    row = np.moveaxis(bits.reshape(2 * _CUBE_KINDS, 2, 2), 0, -1).astype(np.float32)
    points, faces, _, _ = marching_cubes(row, 0.5, method="lorensen")
    triangles = points[faces]
    cubes = triangles[..., 2].mean(axis=1).astype(int)
    counts = np.bincount(cubes, minlength=2 * _CUBE_KINDS)[::2].copy()
    edges = np.zeros((_CUBE_KINDS, _MAX_TRIANGLES_A_CUBE, 3, 4), np.int64)
    for kind in range(_CUBE_KINDS):
        own = triangles[cubes == 2 * kind] - [0, 0, 2 * kind]
        edges[kind, : len(own), :, :3] = np.floor(own)
        edges[kind, : len(own), :, 3] = (own % 1).argmax(axis=-1)
    return counts, edges


@kernel
def _crossed_cubes(start: int, stop: int, field: np.ndarray, seen: np.ndarray, level: float) -> np.ndarray:
    """(n, 4): the first corner and the kind of each imaged cube that the level crosses, in the array's order."""
    sides, threshold = np.empty(field.shape[2], np.uint8), np.float32(level)
    found = []
    for k in range(start, stop):
        for j in range(field.shape[1] - 1):
            p, q, r, s = field[k, j], field[k, j + 1], field[k + 1, j], field[k + 1, j + 1]
            for i in range(len(sides)):
                sides[i] = (
                    (p[i] > threshold) | (q[i] > threshold) << 1 | (r[i] > threshold) << 2 | (s[i] > threshold) << 3
                )
            for i in range(len(sides) - 1):
                kind = sides[i] | sides[i + 1] << 4
                if 0 < kind < _CUBE_KINDS - 1 and seen[k, j, i] and seen[k + 1, j + 1, i + 1]:
                    found.append((k, j, i, kind))
    cubes = np.empty((len(found), 4), np.int32)
    for n, cube in enumerate(found):
        cubes[n, 0], cubes[n, 1], cubes[n, 2], cubes[n, 3] = cube
    return cubes


@kernel
def _triangulate(
    field: np.ndarray, level: float, cubes: np.ndarray, counts: np.ndarray, edges: np.ndarray, faces: np.ndarray
) -> np.ndarray:
    """Fill `faces`, and return the vertices."""
    vertices = np.empty((faces.size, 3), np.float32)
    # Cubes come plane by plane, so two planes of edges are enough to share vertices between neighbours.
    vertex_on = np.zeros((2, field.shape[1], field.shape[2], 3), np.int32)
    plane_of = np.full(vertex_on.shape, -1, np.int32)
    vertex_count = face_count = 0
    for n in range(len(cubes)):
        kind = cubes[n, 3]
        for triangle in range(counts[kind]):
            for corner in range(3):
                k = cubes[n, 0] + edges[kind, triangle, corner, 0]
                j = cubes[n, 1] + edges[kind, triangle, corner, 1]
                i = cubes[n, 2] + edges[kind, triangle, corner, 2]
                axis = edges[kind, triangle, corner, 3]
                if plane_of[k % 2, j, i, axis] != k:
                    plane_of[k % 2, j, i, axis], vertex_on[k % 2, j, i, axis] = k, vertex_count
                    first, second = field[k, j, i], field[k + (axis == 0), j + (axis == 1), i + (axis == 2)]
                    vertices[vertex_count, 0], vertices[vertex_count, 1], vertices[vertex_count, 2] = k, j, i
                    vertices[vertex_count, axis] += (level - first) / (second - first)
                    vertex_count += 1
                faces[face_count, corner] = vertex_on[k % 2, j, i, axis]
            face_count += 1
    return vertices[:vertex_count].copy()


def extract_mesh(field: np.ndarray, seen: np.ndarray, level: float) -> Mesh:
    """Marching cubes (Lorensen and Cline 1987). scikit-image's own takes several times as long, and holds the GIL.

    Parameters
    ----------
    field : (Z, Y, X) ndarray of float32
    seen : (Z, Y, X) ndarray of bool
        The mesh stays open where this ends.
    level : float

    Returns
    -------
    mesh : Mesh
        With vertices as fractional array indices.
    """
    field, seen = np.ascontiguousarray(field), np.ascontiguousarray(seen)
    counts, edges = _triangle_table()
    cubes = np.concatenate(in_threads(_crossed_cubes, len(field) - 1, field, seen, level))
    faces = np.empty((counts[cubes[:, 3]].sum(), 3), np.int32)
    return Mesh(_triangulate(field, level, cubes, counts, edges, faces), faces)


@kernel
def _faces_by_vertex(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts = np.zeros(len(vertices) + 1, np.int64)
    for corner in faces.ravel():
        starts[corner + 1] += 1
    for vertex in range(len(vertices)):
        starts[vertex + 1] += starts[vertex]
    filled = starts[:-1].copy()
    others = np.empty((faces.size, 2), np.int32)
    areas = np.zeros(len(vertices), np.float32)
    for n in range(len(faces)):
        a, b, c = faces[n, 0], faces[n, 1], faces[n, 2]
        ab = ac = product = 0.0
        for axis in range(3):
            p, q = vertices[b, axis] - vertices[a, axis], vertices[c, axis] - vertices[a, axis]
            ab, ac, product = ab + p * p, ac + q * q, product + p * q
        third = np.sqrt(max(ab * ac - product * product, 0.0)) / 6
        for own, following, preceding in ((a, b, c), (b, c, a), (c, a, b)):
            others[filled[own], 0], others[filled[own], 1] = following, preceding
            filled[own] += 1
            areas[own] += third
    return areas, starts, others


def vertex_graph(mesh: Mesh) -> Graph:
    return Graph(mesh.vertices, *_faces_by_vertex(mesh.vertices, mesh.faces))
