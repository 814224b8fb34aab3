"""Rays from inside the lumen to its wall."""

import numpy as np

from napari_polypcad.ct.geometry.sampling import sample
from napari_polypcad.parallel.compiled import in_threads, kernel

_FAR_MM = 250.0


def unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


@kernel
def distance_to_wall(
    field: np.ndarray, level: float, z: float, y: float, x: float, dz: float, dy: float, dx: float
) -> float:
    """How far a ray from inside the lumen travels before the field falls to `level`; inf if it leaves the array."""
    before, travelled = sample(field, z, y, x), 0.0
    while travelled < _FAR_MM:
        step = 1.0 if before > 0.97 else 0.5
        k, j, i = z + (travelled + step) * dz, y + (travelled + step) * dy, x + (travelled + step) * dx
        if not (0 <= k < field.shape[0] - 1 and 0 <= j < field.shape[1] - 1 and 0 <= i < field.shape[2] - 1):
            break
        value = (
            1.0 if field[np.uint64(k + 0.5), np.uint64(j + 0.5), np.uint64(i + 0.5)] > 0.99 else sample(field, k, j, i)
        )
        if value < level:
            near, far = travelled, travelled + step
            for _ in range(3):
                middle = (near + far) / 2
                halfway = sample(field, z + middle * dz, y + middle * dy, x + middle * dx)
                if halfway < level:
                    far, value = middle, halfway
                else:
                    near, before = middle, halfway
            return near + (far - near) * min(max((before - level) / (before - value + 1e-9), 0.0), 1.0)
        before, travelled = value, travelled + step
    return np.inf


@kernel
def normal_at(field: np.ndarray, z: float, y: float, x: float) -> tuple[float, float, float]:
    """The unit vector from the wall into the lumen."""
    gz = sample(field, z + 0.8, y, x) - sample(field, z - 0.8, y, x)
    gy = sample(field, z, y + 0.8, x) - sample(field, z, y - 0.8, x)
    gx = sample(field, z, y, x + 0.8) - sample(field, z, y, x - 0.8)
    length = np.sqrt(gz * gz + gy * gy + gx * gx) + 1e-9
    return gz / length, gy / length, gx / length


@kernel
def _cast(
    start: int,
    stop: int,
    field: np.ndarray,
    level: float,
    eyes: np.ndarray,
    rays: np.ndarray,
    depth: np.ndarray,
    normals: np.ndarray,
) -> None:
    for n in range(start, stop):
        eye = n if len(eyes) > 1 else 0
        z, y, x = eyes[eye, 0], eyes[eye, 1], eyes[eye, 2]
        dz, dy, dx = np.float64(rays[n, 0]), np.float64(rays[n, 1]), np.float64(rays[n, 2])
        depth[n] = reach = distance_to_wall(field, level, z, y, x, dz, dy, dx)
        if reach < np.inf:
            normals[n, 0], normals[n, 1], normals[n, 2] = normal_at(
                field, z + reach * dz, y + reach * dy, x + reach * dx
            )


def cast(field: np.ndarray, level: float, eyes: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Depth (inf where nothing is hit) and wall normal along (..., 3) rays, from one eye or one for each."""
    flat = np.ascontiguousarray(rays, np.float32).reshape(-1, 3)
    depth, normals = np.empty(len(flat), np.float32), np.zeros_like(flat)
    in_threads(_cast, len(flat), field, level, np.ascontiguousarray(eyes, float).reshape(-1, 3), flat, depth, normals)
    return depth.reshape(rays.shape[:-1]), normals.reshape(rays.shape)
