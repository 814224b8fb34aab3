"""Principal curvatures of a field's level sets, taken from the volume and not from a mesh.

The field is high in the lumen. Curvature is positive where tissue bulges into it, so a polyp has shape index −1,
a fold −0.5, the tube's wall +0.5 and a pit +1.
"""

from typing import Any

import numpy as np

from napari_polypcad.ct.geometry.sampling import blur
from napari_polypcad.parallel.compiled import in_threads, inlined, kernel

# Single-precision constants keep single-precision arithmetic so, which doubles what a vector instruction holds.
_ZERO, _QUARTER, _HALF, _ONE, _TWO, _RIGHT_ANGLE = np.array([0, 0.25, 0.5, 1, 2, np.pi / 2], np.float32)
_TINY: Any = np.float32(1e-12)
_A1, _A3, _A5, _A7, _A9 = np.array([0.999866, -0.3302995, 0.180141, -0.085133, 0.0208351], np.float32)
_HALF_GRID_FROM_MM = 1.75  # a blur this wide leaves nothing that every second voxel would miss


@inlined
def derivatives(u: np.ndarray, at: int, z: int, y: int) -> tuple[float, ...]:
    """Central differences in a flattened volume whose strides are (z, y, 1): gradient, then Hessian."""
    # Unsigned indices spare numba the test for negative ones.
    c, k, j, i = np.uint64(at), np.uint64(z), np.uint64(y), np.uint64(1)
    half, quarter, twice = _HALF, _QUARTER, u[c] + u[c]
    return (
        (u[c + k] - u[c - k]) * half,
        (u[c + j] - u[c - j]) * half,
        (u[c + i] - u[c - i]) * half,
        u[c + k] + u[c - k] - twice,
        u[c + j] + u[c - j] - twice,
        u[c + i] + u[c - i] - twice,
        (u[c + k + j] - u[c + k - j] - u[c - k + j] + u[c - k - j]) * quarter,
        (u[c + k + i] - u[c + k - i] - u[c - k + i] + u[c - k - i]) * quarter,
        (u[c + j + i] - u[c + j - i] - u[c - j + i] + u[c - j - i]) * quarter,
    )


@inlined
def arctan(value: float) -> float:
    """Within 1e-5 (Abramowitz and Stegun 4.4.47). Unlike the C library's, it can be vectorised."""
    size = abs(value)
    x = min(size, _ONE) / max(size, _ONE)
    s = x * x
    angle = x * (_A1 + s * (_A3 + s * (_A5 + s * (_A7 + s * _A9))))
    return np.copysign(angle if size <= _ONE else _RIGHT_ANGLE - angle, value)


@inlined
def principal_curvatures(d: tuple[float, ...]) -> tuple[float, float, float]:
    """κ_max, κ_min (signed) and |∇u| from `derivatives`."""
    z, y, x, zz, yy, xx, zy, zx, yx = d
    squared = z * z + y * y + x * x + _TINY
    slope = np.sqrt(squared)
    along = z * z * zz + y * y * yy + x * x * xx + _TWO * (z * y * zy + z * x * zx + y * x * yx)
    mean = (zz + yy + xx - along / squared) / (_TWO * slope)
    gaussian = (
        z * z * (yy * xx - yx * yx) + y * y * (zz * xx - zx * zx) + x * x * (zz * yy - zy * zy)
        + _TWO * (z * y * (zx * yx - zy * xx) + z * x * (zy * yx - zx * yy) + y * x * (zy * zx - yx * zz))
    ) / (squared * squared)  # fmt: skip
    spread = np.sqrt(max(mean * mean - gaussian, _ZERO))
    return mean + spread, mean - spread, slope


@inlined
def shape_index(k_max: float, k_min: float) -> float:
    """Koenderink and van Doorn (1992)."""
    return -arctan((k_max + k_min) / (k_max - k_min + _TINY)) / _RIGHT_ANGLE


@kernel
def _at_points(
    start: int, stop: int, volume: np.ndarray, points: np.ndarray, step: int, index: np.ndarray, curvedness: np.ndarray
) -> None:
    u, z, y = volume.ravel(), volume.shape[1] * volume.shape[2], volume.shape[2]
    d = np.empty(9)
    for n in range(start, stop):
        pz = min(max(points[n, 0] / step, 1.0), volume.shape[0] - 2.001)
        py = min(max(points[n, 1] / step, 1.0), volume.shape[1] - 2.001)
        px = min(max(points[n, 2] / step, 1.0), volume.shape[2] - 2.001)
        d[:] = 0
        for k in range(int(pz), int(pz) + 2):
            for j in range(int(py), int(py) + 2):
                for i in range(int(px), int(px) + 2):
                    weight = (1 - abs(pz - k)) * (1 - abs(py - j)) * (1 - abs(px - i))
                    if weight > 1e-4:
                        corner = derivatives(u, k * z + j * y + i, z, y)
                        for term in range(9):
                            d[term] += weight * corner[term]
        k_max, k_min, _ = principal_curvatures((d[0], d[1], d[2], d[3], d[4], d[5], d[6], d[7], d[8]))
        index[n] = shape_index(k_max, k_min)
        curvedness[n] = np.sqrt((k_max * k_max + k_min * k_min) / 2) / step


def shape_at(field: np.ndarray, points: np.ndarray, scale_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """The shape of a field's level sets at some points.

    Parameters
    ----------
    field : (Z, Y, X) ndarray of float32
        High in the lumen, on a 1 mm grid.
    points : (N, 3) ndarray
        Array indices.
    scale_mm : float
        The standard deviation of the Gaussian by which the field is blurred first.

    Returns
    -------
    shape_index : (N,) ndarray of float32
        From −1 on a polyp to +1 in a pit.
    curvedness : (N,) ndarray of float32
        The root mean square of the principal curvatures, in 1/mm.
    """
    step = 2 if scale_mm >= _HALF_GRID_FROM_MM else 1
    index, curvedness = np.empty((2, len(points)), np.float32)
    in_threads(_at_points, len(points), blur(field, scale_mm, step=step), points, step, index, curvedness)
    return index, curvedness
