"""The kernels that draw the wall from inside.

Rays are first cast through every fourth pixel, and the picture is then doubled twice. A new pixel whose neighbours hit
the wall close together is interpolated, since the 1 mm grid holds no finer detail. Elsewhere, at edges and far away, it
gets its own ray, which starts just short of the nearest wall that the first rays around it met.
"""

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.geometry.sampling import sample
from napari_polypcad.parallel.compiled import in_threads, inlined, kernel

_BLOCK = 4
_FAR_MM = 250.0
_OPEN = 0.995  # a voxel this open has no wall within a step of 1 mm
_STEEPEST_A_MM = 0.45  # of the smoothed field: a step of (value − level) / this cannot pass through a crest
_SHORTEST_STEP_MM = 0.2
_NORMAL_REACH_MM = 1.0
_SMOOTH_WITHIN_MM, _SMOOTH_WITHIN_FACING = 2.0, 0.08
_HEAD_START_MM = 2.5
_GRAZING = 0.16  # the squared light on wall seen edge-on; darker, a crest thinner than a pixel breaks into dashes
_HALF_LIGHT_AT_MM = 90.0
_EDGE_FROM_MM = 1.5
_SHADOW_SHARE, _SHADOW_DEPTH = 0.018, 1.2
"""Wall that lies behind its surroundings is darkened (Luft et al. 2006, unsharp masking of the depth buffer)."""


@inlined
def _ray(steps: np.ndarray, row: int, column: int) -> tuple[float, float, float]:
    dz = steps[0, 0] + column * steps[1, 0] + row * steps[2, 0]
    dy = steps[0, 1] + column * steps[1, 1] + row * steps[2, 1]
    dx = steps[0, 2] + column * steps[1, 2] + row * steps[2, 2]
    scale = 1 / np.sqrt(dz * dz + dy * dy + dx * dx)
    return dz * scale, dy * scale, dx * scale


@inlined
def _gradient(field: np.ndarray, z: float, y: float, x: float) -> tuple[float, float, float]:
    reach = _NORMAL_REACH_MM
    gz = sample(field, z + reach, y, x) - sample(field, z - reach, y, x)
    gy = sample(field, z, y + reach, x) - sample(field, z, y - reach, x)
    gx = sample(field, z, y, x + reach) - sample(field, z, y, x - reach)
    scale = 1 / (np.sqrt(gz * gz + gy * gy + gx * gx) + 1e-9)
    return gz * scale, gy * scale, gx * scale


@inlined
def _crossing(
    field: np.ndarray, level: float, z: float, y: float, x: float, dz: float, dy: float, dx: float, step: float
) -> float:
    """How far back, as a negative number, a ray that has stepped into the wall at (z, y, x) met it."""
    far, beyond = 0.0, sample(field, z, y, x)
    near, before = -step, sample(field, z - step * dz, y - step * dy, x - step * dx)
    if before < level:  # the voxel there was open, but the point itself was not
        far, beyond, near = near, before, near - 1
        before = max(sample(field, z + near * dz, y + near * dy, x + near * dx), level)
    at = far - (far - near) * (level - beyond) / (before - beyond + 1e-9)
    found = sample(field, z + at * dz, y + at * dy, x + at * dx)
    if found < level:
        return at - (at - near) * (level - found) / (before - found + 1e-9)
    return far - (far - at) * (level - beyond) / (found - beyond + 1e-9)


@inlined
def _trace(
    field: np.ndarray, level: float, eye: np.ndarray, dz: float, dy: float, dx: float, travelled: float
) -> tuple[float, float]:
    """How far the wall is, and how squarely it faces the eye, from 0 to 1. The search begins at `travelled`."""
    step = _SHORTEST_STEP_MM
    while travelled < _FAR_MM:
        z, y, x = eye[0] + travelled * dz, eye[1] + travelled * dy, eye[2] + travelled * dx
        if not (0 <= z < field.shape[0] - 1 and 0 <= y < field.shape[1] - 1 and 0 <= x < field.shape[2] - 1):
            break
        if field[np.uint32(z + 0.5), np.uint32(y + 0.5), np.uint32(x + 0.5)] > _OPEN:
            step = 1.0
            travelled += step
            continue
        value = sample(field, z, y, x)
        if value < level:
            back = _crossing(field, level, z, y, x, dz, dy, dx, step)
            nz, ny, nx = _gradient(field, z + back * dz, y + back * dy, x + back * dx)
            facing = nz * dz + ny * dy + nx * dx
            return max(travelled + back, 0.0), np.sqrt(_GRAZING + (1 - _GRAZING) * facing * facing)
        step = max((value - level) / _STEEPEST_A_MM, _SHORTEST_STEP_MM)
        travelled += step
    return np.inf, 0.0


@kernel
def _cast_corners(
    start: int, stop: int, field: np.ndarray, level: float, eye: np.ndarray, steps: np.ndarray, corners: np.ndarray
) -> None:
    for j in range(start, stop):
        for i in range(corners.shape[2]):
            dz, dy, dx = _ray(steps, _BLOCK * j, _BLOCK * i)
            corners[0, j, i], corners[1, j, i] = _trace(field, level, eye, dz, dy, dx, 0.0)


@inlined
def _mean_and_spread(grid: np.ndarray, above: int, below: int, left: int, right: int) -> tuple[float, float]:
    # Unsigned indices spare numba the test for negative ones.
    j, k, i, m = np.uint32(above), np.uint32(below), np.uint32(left), np.uint32(right)
    a, b, c, d = grid[j, i], grid[j, m], grid[k, i], grid[k, m]
    return 0.25 * (a + b + c + d), max(a, b, c, d) - min(a, b, c, d)


@kernel
def _double(
    start: int,
    stop: int,
    field: np.ndarray,
    level: float,
    eye: np.ndarray,
    steps: np.ndarray,
    head_starts: np.ndarray,
    stride: int,
    coarse: np.ndarray,
    fine: np.ndarray,
) -> None:
    """Fill `fine`, which has the depth and facing of every `stride`th pixel, from `coarse`, with half as many."""
    gap_angle = 2 * stride * np.sqrt((steps[1] ** 2).sum())
    for row in range(start, stop):
        above, below = row // 2, (row + 1) // 2
        for column in range(fine.shape[2]):
            left, right = column // 2, (column + 1) // 2
            reach, reach_spread = _mean_and_spread(coarse[0], above, below, left, right)
            facing, facing_spread = _mean_and_spread(coarse[1], above, below, left, right)
            is_known = above == below and left == right
            is_smooth = reach_spread + gap_angle * reach < _SMOOTH_WITHIN_MM and facing_spread < _SMOOTH_WITHIN_FACING
            if not (is_known or is_smooth):
                dz, dy, dx = _ray(steps, stride * row, stride * column)
                head_start = head_starts[stride * row // _BLOCK, stride * column // _BLOCK]
                reach, facing = _trace(field, level, eye, dz, dy, dx, np.float64(head_start))
            fine[0, row, column], fine[1, row, column] = reach, facing


@kernel
def _light(start: int, stop: int, hits: np.ndarray, surroundings: np.ndarray, light: np.ndarray) -> None:
    """From each pixel's depth and facing, and the mean depth around every `_BLOCK`th."""
    around = np.empty(_BLOCK * (surroundings.shape[1] - 1), np.float32)
    for row in range(start, stop):
        j, down = row // _BLOCK, row % _BLOCK / _BLOCK
        for i in range(surroundings.shape[1] - 1):
            left = surroundings[j, i] * (1 - down) + surroundings[j + 1, i] * down
            right = surroundings[j, i + 1] * (1 - down) + surroundings[j + 1, i + 1] * down
            for step in range(_BLOCK):
                around[_BLOCK * i + step] = left + (right - left) * step / _BLOCK
        reaches, facings, lights = hits[0, row], hits[1, row], light[row]
        for column in range(len(lights)):
            behind = 1 - around[column] / (reaches[column] + 1e-3)
            shadow = 1 - _SHADOW_DEPTH * min(max(behind, -0.05), 0.4)
            lit = facings[column] * shadow / (1 + (reaches[column] / _HALF_LIGHT_AT_MM) ** 2)
            lights[column] = min(255 * lit, 255.0)


@kernel
def _soften_edges(depth: np.ndarray, light: np.ndarray) -> np.ndarray:
    """Averages the light where the depth jumps, which takes the stairs out of a fold's crest."""
    softened = light.copy()
    for row in range(1, depth.shape[0] - 1):
        for column in range(1, depth.shape[1] - 1):
            across = abs(depth[row, column + 1] - depth[row, column - 1])
            if across + abs(depth[row + 1, column] - depth[row - 1, column]) > _EDGE_FROM_MM:
                total = 0
                for j in range(-1, 2):
                    for i in range(-1, 2):
                        total += (2 - abs(j)) * (2 - abs(i)) * light[row + j, column + i]
                softened[row, column] = total // 16
    return softened


def render(
    field: np.ndarray, level: float, eye: np.ndarray, steps: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """The depth in mm and the light, as uint8, of each pixel. `eye` and `steps` (`Camera.steps`) are in array order."""
    hits = np.empty((2, (height - 1) // _BLOCK + 2, (width - 1) // _BLOCK + 2), np.float32)
    in_threads(_cast_corners, hits.shape[1], field, level, eye, steps, hits)
    # A block's own four corners, and those of the blocks around it.
    nearest = ndimage.minimum_filter(hits[0], 4, origin=-1)
    head_starts = np.clip(nearest, _HEAD_START_MM, _FAR_MM) - _HEAD_START_MM
    # The mean of the inverse depth favours what is near, so a far opening casts no glow on the wall around it.
    nearness = 1 / np.clip(hits[0], 1, _FAR_MM)
    surroundings = 1 / ndimage.gaussian_filter(nearness, _SHADOW_SHARE * min(nearness.shape), truncate=2.5)
    for stride in (_BLOCK // 2, 1):
        coarse, hits = hits, np.empty((2, 2 * hits.shape[1] - 1, 2 * hits.shape[2] - 1), np.float32)
        in_threads(_double, hits.shape[1], field, level, eye, steps, head_starts, stride, coarse, hits)
    depth, light = hits[0, :height, :width].copy(), np.empty((height, width), np.uint8)
    in_threads(_light, height, hits, surroundings, light)
    return depth, _soften_edges(depth, light)


@kernel
def tint(
    start: int,
    stop: int,
    cover: np.ndarray,
    reached: np.ndarray,
    eye: np.ndarray,
    steps: np.ndarray,
    cell_mm: float,
    depth: np.ndarray,
    light: np.ndarray,
    colour: np.ndarray,
    strength: float,
    border: float,
    rgb: np.ndarray,
) -> None:
    """Colours the wall where the volume `cover`, from 0 to 255, is over half; more strongly along the border.

    It can be so only in the cells that are `reached`.
    """
    for row in range(start, stop):
        for column in range(depth.shape[1]):
            dz, dy, dx = _ray(steps, row, column)
            reach = depth[row, column] / cell_mm
            z, y, x = eye[0] + reach * dz, eye[1] + reach * dy, eye[2] + reach * dx
            is_within = 0 <= z < cover.shape[0] - 1 and 0 <= y < cover.shape[1] - 1 and 0 <= x < cover.shape[2] - 1
            if is_within and reached[np.uint32(z), np.uint32(y), np.uint32(x)]:
                excess = sample(cover, z, y, x) / 255 - 0.5
                if excess > 0:
                    share = min(excess / 0.03, 1.0) * max(strength, border - 4 * excess)
                    for channel in range(3):
                        lit = colour[channel] * (0.25 + 0.75 * light[row, column] / 255)
                        rgb[row, column, channel] += share * (lit - rgb[row, column, channel])


@kernel
def hu_beneath(
    start: int,
    stop: int,
    field: np.ndarray,
    hits: np.ndarray,
    hu: np.ndarray,
    to_scan: np.ndarray,
    depths_mm: np.ndarray,
    values: np.ndarray,
) -> None:
    """The mean HU at `depths_mm` beneath each of the wall's points `hits`. `to_scan` holds a scale and an offset."""
    for n in range(start, stop):
        z, y, x = hits[n, 0], hits[n, 1], hits[n, 2]
        nz, ny, nx = _gradient(field, z, y, x)
        total = 0.0
        for mm in depths_mm:
            k = (z - mm * nz) * to_scan[0, 0] + to_scan[1, 0]
            j = (y - mm * ny) * to_scan[0, 1] + to_scan[1, 1]
            total += sample(hu, k, j, (x - mm * nx) * to_scan[0, 2] + to_scan[1, 2])
        values[n] = total / len(depths_mm)
