"""Triangle meshes of a level set."""

from dataclasses import dataclass

import numpy as np
from skimage.measure import marching_cubes

from napari_polypcad.parallel.compiled import kernel

_SLAB = 24  # scikit-image holds the GIL, so it gets little at a time, and only where there is wall


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray
    """(n, 3) float32 array indices, unless the maker says otherwise."""
    faces: np.ndarray
    """(m, 3) int32."""


@kernel
def _crossed_cubes(field: np.ndarray, seen: np.ndarray, level: float) -> np.ndarray:
    """The imaged cubes that the level crosses, each marked at its far corner as scikit-image expects."""
    crossed = np.zeros(field.shape, np.bool_)
    above = np.empty(field.shape[2], np.uint8)
    for k in range(1, field.shape[0]):
        for j in range(1, field.shape[1]):
            p, q, r, s = field[k, j], field[k, j - 1], field[k - 1, j], field[k - 1, j - 1]
            for i in range(len(above)):
                above[i] = (
                    np.uint8(p[i] > level) + np.uint8(q[i] > level) + np.uint8(r[i] > level) + np.uint8(s[i] > level)
                )
            for i in range(1, len(above)):
                if 0 < above[i - 1] + above[i] < 8:
                    crossed[k, j, i] = seen[k, j, i] and seen[k - 1, j - 1, i - 1]
    return crossed


def extract_mesh(field: np.ndarray, seen: np.ndarray, level: float) -> Mesh:
    """Marching cubes. The mesh stays open where `seen` ends."""
    vertices, faces = [np.empty((0, 3), np.float32)], [np.empty((0, 3), np.int32)]
    count = 0
    seam: dict[tuple[float, float], int] = {}
    for first in range(0, len(field) - 1, _SLAB):
        slab = slice(first, first + _SLAB + 1)
        crossed = _crossed_cubes(field[slab], seen[slab], level)
        if not crossed.any():
            seam = {}
            continue
        points, triangles, _, _ = marching_cubes(field[slab], level, mask=crossed)
        ids = np.full(len(points), -1, np.int32)
        shared = np.flatnonzero(points[:, 0] == 0)
        ids[shared] = [seam.get((y, x), -1) for y, x in points[shared, 1:].tolist()]
        fresh = ids < 0
        ids[fresh] = count + np.arange(fresh.sum())
        count += int(fresh.sum())
        last = points[:, 0] == _SLAB
        seam = {(y, x): n for (y, x), n in zip(points[last, 1:].tolist(), ids[last].tolist(), strict=True)}
        vertices.append(points[fresh] + np.array([first, 0, 0], np.float32))
        faces.append(ids[triangles])
    return Mesh(np.concatenate(vertices), np.concatenate(faces))


@kernel
def vertex_graph(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each vertex's area, and its faces: `others[starts[v]:starts[v + 1]]` holds their other two corners."""
    starts = np.zeros(len(vertices) + 1, np.int64)
    for corner in faces.ravel():
        starts[corner + 1] += 1
    starts = np.cumsum(starts)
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
