"""Interpolation and blurring of volumes. These replace scipy.ndimage where it took most of a run's time."""

import numpy as np

from napari_polypcad.ct.scan import UNSEEN, Scan, Triple
from napari_polypcad.parallel.compiled import in_threads, inlined, kernel


@inlined
def sample(volume: np.ndarray, z: float, y: float, x: float) -> float:
    """Trilinear interpolation; a point outside takes the nearest value."""
    z = min(max(z, 0.0), volume.shape[0] - 1.001)
    y = min(max(y, 0.0), volume.shape[1] - 1.001)
    x = min(max(x, 0.0), volume.shape[2] - 1.001)
    # Unsigned indices spare numba the test for negative ones.
    k, j, i, one = np.uint64(z), np.uint64(y), np.uint64(x), np.uint64(1)
    wz, wy, wx = z - float(k), y - float(j), x - float(i)
    near_top = volume[k, j, i] * (1 - wx) + volume[k, j, i + one] * wx
    near_bottom = volume[k, j + one, i] * (1 - wx) + volume[k, j + one, i + one] * wx
    far_top = volume[k + one, j, i] * (1 - wx) + volume[k + one, j, i + one] * wx
    far_bottom = volume[k + one, j + one, i] * (1 - wx) + volume[k + one, j + one, i + one] * wx
    return (near_top * (1 - wy) + near_bottom * wy) * (1 - wz) + (far_top * (1 - wy) + far_bottom * wy) * wz


@kernel
def _sample_points(start: int, stop: int, volume: np.ndarray, points: np.ndarray, values: np.ndarray) -> None:
    for n in range(start, stop):
        values[n] = sample(volume, np.float64(points[n, 0]), np.float64(points[n, 1]), np.float64(points[n, 2]))


def sample_points(volume: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Trilinear values at (..., 3) indices."""
    flat = np.ascontiguousarray(points, np.float32).reshape(-1, 3)
    values = np.empty(len(flat), np.float32)
    _sample_points(0, len(flat), volume, flat, values)
    return values.reshape(points.shape[:-1])


@kernel
def _sample_rays(
    start: int,
    stop: int,
    volume: np.ndarray,
    origins: np.ndarray,
    vectors: np.ndarray,
    stations: np.ndarray,
    values: np.ndarray,
) -> None:
    for n in range(start, stop):
        for ray in range(vectors.shape[1]):
            z, y, x = vectors[n, ray, 0], vectors[n, ray, 1], vectors[n, ray, 2]
            for m, far in enumerate(stations):
                values[n, ray, m] = sample(
                    volume, origins[n, 0] + far * z, origins[n, 1] + far * y, origins[n, 2] + far * x
                )


def sample_rays(volume: np.ndarray, origins: np.ndarray, vectors: np.ndarray, stations: np.ndarray) -> np.ndarray:
    """(n, rays, stations) values at `origin + station * vector`, for (n, 3) origins and (n, rays, 3) vectors."""
    values = np.empty((*vectors.shape[:2], len(stations)), np.float32)
    places = [np.ascontiguousarray(array, float) for array in (origins, vectors, stations)]
    in_threads(_sample_rays, len(values), volume, *places, values)
    return values


@kernel
def lower_to_squared_distances(squared: np.ndarray, points_mm: np.ndarray, spacing_mm: Triple, reach_mm: float) -> None:
    """Lower each voxel of `squared` to its squared distance from the nearest point, if that is within reach.

    The (n, 3) points are measured from the first voxel, in array order.
    """
    dz, dy, dx = spacing_mm
    for n in range(len(points_mm)):
        z, y, x = points_mm[n, 0], points_mm[n, 1], points_mm[n, 2]
        first, stop = max(int((x - reach_mm) / dx), 0), max(int((x + reach_mm) / dx) + 1, 0)
        for k in range(max(int((z - reach_mm) / dz), 0), min(int((z + reach_mm) / dz) + 1, squared.shape[0])):
            for j in range(max(int((y - reach_mm) / dy), 0), min(int((y + reach_mm) / dy) + 1, squared.shape[1])):
                plane = (k * dz - z) ** 2 + (j * dy - y) ** 2
                if plane < reach_mm**2:
                    row = squared[k, j, first:stop]
                    for i in range(len(row)):
                        row[i] = min(row[i], plane + ((first + i) * dx - x) ** 2)


@kernel
def _resample(start: int, stop: int, hu: np.ndarray, matrix: np.ndarray, offset: np.ndarray, out: np.ndarray) -> None:
    depth, height, width = hu.shape
    for k in range(start, stop):
        for j in range(out.shape[1]):
            for i in range(out.shape[2]):
                z = matrix[0, 0] * k + matrix[0, 1] * j + matrix[0, 2] * i + offset[0]
                y = matrix[1, 0] * k + matrix[1, 1] * j + matrix[1, 2] * i + offset[1]
                x = matrix[2, 0] * k + matrix[2, 1] * j + matrix[2, 2] * i + offset[2]
                out[k, j, i] = UNSEEN
                if -0.01 < z < depth - 0.99 and -0.01 < y < height - 0.99 and -0.01 < x < width - 0.99:
                    c, b, a = min(int(z), depth - 2), min(int(y), height - 2), min(int(x), width - 2)
                    near = min(hu[c, b, a], hu[c, b, a + 1], hu[c, b + 1, a], hu[c, b + 1, a + 1])
                    far = min(hu[c + 1, b, a], hu[c + 1, b, a + 1], hu[c + 1, b + 1, a], hu[c + 1, b + 1, a + 1])
                    if min(near, far) > UNSEEN:
                        out[k, j, i] = np.rint(sample(hu, z, y, x))


def resample_affine(hu: np.ndarray, matrix: np.ndarray, offset: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`out[i] = hu[matrix @ i + offset]`, linearly; unseen wherever an unseen voxel would take part."""
    out = np.empty(shape, np.int16)
    in_threads(_resample, shape[0], np.ascontiguousarray(hu), np.ascontiguousarray(matrix), offset, out)
    return out


@kernel
def _regrid(
    start: int, stop: int, hu: np.ndarray, zs: np.ndarray, ys: np.ndarray, xs: np.ndarray, out: np.ndarray, margin: int
) -> None:
    row = np.empty(hu.shape[2], np.float32)
    columns = np.minimum(xs.astype(np.int64), hu.shape[2] - 2)
    shares = (xs - columns).astype(np.float32)
    for k in range(start, stop):
        c = min(int(zs[k]), hu.shape[0] - 2)
        wz = np.float32(zs[k] - c)
        for j in range(len(ys)):
            b = min(int(ys[j]), hu.shape[1] - 2)
            wy = np.float32(ys[j] - b)
            p, q, r, s = hu[c, b], hu[c, b + 1], hu[c + 1, b], hu[c + 1, b + 1]
            for i in range(len(row)):
                near = np.float32(p[i]) + np.float32(q[i] - p[i]) * wy
                far = np.float32(r[i]) + np.float32(s[i] - r[i]) * wy
                row[i] = near + (far - near) * wz if min(p[i], q[i], r[i], s[i]) > UNSEEN else np.float32(np.nan)
            target = out[k + margin, j + margin, margin:]
            for i in range(len(xs)):
                value = row[columns[i]] + (row[columns[i] + 1] - row[columns[i]]) * shares[i]
                target[i] = UNSEEN if np.isnan(value) else np.int16(np.rint(value))


def regrid(hu: np.ndarray, positions: list[np.ndarray], *, margin: int = 0) -> np.ndarray:
    """Sample `hu` linearly at the given indices along each axis, inside a frame of `margin` unseen voxels."""
    out = np.full([len(line) + 2 * margin for line in positions], UNSEEN, np.int16)
    in_threads(_regrid, len(positions[0]), np.ascontiguousarray(hu), *positions, out, margin)
    return out


@kernel
def _filled_rows(start: int, stop: int, volume: np.ndarray, filled: np.ndarray) -> None:
    for k in range(start, stop):
        for j in range(volume.shape[1]):
            row, count = volume[k, j], 0
            for i in range(len(row)):
                count += row[i] != 0
            filled[k, j] = count > 0


@kernel
def _blur(
    start: int, stop: int, volume: np.ndarray, filled: np.ndarray, taps: np.ndarray, step: int, out: np.ndarray
) -> None:
    depth, height, width = volume.shape
    reach = len(taps) // 2
    plane = np.empty((height, width), np.float32)
    padded = np.empty(width + 2 * reach, np.float32)
    line = np.empty(width, np.float32)
    row = padded[reach : reach + width]
    is_blank = np.empty(height, np.bool_)
    for k in range(start, stop):
        for j in range(height):
            target = plane[j]
            target[:] = 0
            is_blank[j] = True
            for t in range(len(taps)):
                c = min(max(k * step + t - reach, 0), depth - 1)
                if filled[c, j]:
                    source, tap, is_blank[j] = volume[c, j], taps[t], False
                    for i in range(width):
                        target[i] += tap * source[i]
        for j in range(out.shape[1]):
            if is_blank[max(j * step - reach, 0) : j * step + reach + 1].all():
                continue
            row[:] = 0
            for t in range(len(taps)):
                above, tap = plane[min(max(j * step + t - reach, 0), height - 1)], taps[t]
                for i in range(width):
                    row[i] += tap * above[i]
            padded[:reach] = row[0]
            padded[reach + width :] = row[-1]
            line[:] = 0
            for t in range(len(taps)):
                shifted, tap = padded[t:], taps[t]
                for i in range(width):
                    line[i] += tap * shifted[i]
            result = out[k, j]
            for i in range(len(result)):
                result[i] = line[i * step]


def blur(volume: np.ndarray, sigma: float, *, step: int = 1) -> np.ndarray:
    """Gaussian blur by `sigma` voxels, as float32, keeping every `step`-th voxel. Edges are repeated."""
    reach = max(1, round(3 * sigma))
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    out = np.zeros([-(-size // step) for size in volume.shape], np.float32)
    # Rows of zeros, which are much of a lumen's field, are skipped.
    volume, filled = np.ascontiguousarray(volume), np.empty(volume.shape[:2], bool)
    in_threads(_filled_rows, len(volume), volume, filled)
    in_threads(_blur, len(out), volume, filled, (taps / taps.sum()).astype(np.float32), step, out)
    return out


def attenuation_hu(scan: Scan, centre_lps_mm: np.ndarray, size_mm: float) -> tuple[float, float]:
    """The median HU in a lesion's core, and in the tissue around it."""
    offsets = (np.argwhere(np.ones((17, 17, 17))) - 8) * size_mm / 8
    radii = np.linalg.norm(offsets, axis=1) / size_mm
    values = sample_points(scan.hu, scan.grid.to_index(centre_lps_mm + offsets))
    around = values[(radii > 0.65) & (radii <= 1) & (np.abs(values) < 200)]
    return float(np.median(values[radii < 0.22])), float(np.median(around)) if len(around) else np.nan
