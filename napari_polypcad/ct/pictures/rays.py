"""The kernels that draw the wall from inside.

Rays are first cast through every fourth pixel. Where the four corners of such a block hit the wall close together,
the block is interpolated, since the 1 mm grid holds no finer detail. Elsewhere, at edges and far away, each pixel
gets its own ray, which starts just short of the nearest wall that the neighbouring blocks met.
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
def _between(grid: np.ndarray, j: int, i: int, down: float, right: float) -> float:
    top, bottom = grid[j, i] + (grid[j, i + 1] - grid[j, i]) * right, grid[j + 1, i] * (1 - right)
    return top + (bottom + grid[j + 1, i + 1] * right - top) * down


@inlined
def _spread(grid: np.ndarray, j: int, i: int) -> float:
    a, b, c, d = grid[j, i], grid[j, i + 1], grid[j + 1, i], grid[j + 1, i + 1]
    return max(a, b, c, d) - min(a, b, c, d)


@kernel
def _fill_blocks(
    start: int,
    stop: int,
    field: np.ndarray,
    level: float,
    eye: np.ndarray,
    steps: np.ndarray,
    corners: np.ndarray,
    depth: np.ndarray,
    light: np.ndarray,
) -> None:
    """`corners` holds, for each block's corner: depth, facing, the least depth near by, and the mean depth near by."""
    reaches, facings, nearest, surroundings = corners[0], corners[1], corners[2], corners[3]
    block_angle = _BLOCK * np.sqrt((steps[1] ** 2).sum())
    for j in range(start, stop):
        for i in range(corners.shape[2] - 1):
            is_smooth = (
                _spread(reaches, j, i) + block_angle * reaches[j, i] < _SMOOTH_WITHIN_MM
                and _spread(facings, j, i) < _SMOOTH_WITHIN_FACING
            )
            head_start = max(min(nearest[j, i], nearest[j + 1, i + 1], _FAR_MM) - _HEAD_START_MM, 0.0)
            for row in range(_BLOCK * j, min(_BLOCK * (j + 1), depth.shape[0])):
                for column in range(_BLOCK * i, min(_BLOCK * (i + 1), depth.shape[1])):
                    down, right = row / _BLOCK - j, column / _BLOCK - i
                    if is_smooth:
                        reach, facing = _between(reaches, j, i, down, right), _between(facings, j, i, down, right)
                    else:
                        dz, dy, dx = _ray(steps, row, column)
                        reach, facing = _trace(field, level, eye, dz, dy, dx, head_start)
                    behind = 1 - _between(surroundings, j, i, down, right) / (reach + 1e-3)
                    shadow = 1 - _SHADOW_DEPTH * min(max(behind, -0.05), 0.4)
                    lit = facing * shadow / (1 + (reach / _HALF_LIGHT_AT_MM) ** 2)
                    depth[row, column], light[row, column] = reach, min(255 * lit, 255.0)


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
    corners = np.empty((4, (height - 1) // _BLOCK + 2, (width - 1) // _BLOCK + 2), np.float32)
    in_threads(_cast_corners, corners.shape[1], field, level, eye, steps, corners)
    ndimage.minimum_filter(corners[0], 3, output=corners[2])
    # The mean of the inverse depth favours what is near, so a far opening casts no glow on the wall around it.
    nearness = 1 / np.clip(corners[0], 1, _FAR_MM)
    corners[3] = 1 / ndimage.gaussian_filter(nearness, _SHADOW_SHARE * min(nearness.shape), truncate=2.5)
    depth, light = np.empty((height, width), np.float32), np.empty((height, width), np.uint8)
    in_threads(_fill_blocks, corners.shape[1] - 1, field, level, eye, steps, corners, depth, light)
    return depth, _soften_edges(depth, light)


@kernel
def tint(
    start: int,
    stop: int,
    cover: np.ndarray,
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
    """Colours the wall where the volume `cover`, from 0 to 255, is over half; more strongly along the border."""
    for row in range(start, stop):
        for column in range(depth.shape[1]):
            dz, dy, dx = _ray(steps, row, column)
            reach = depth[row, column] / cell_mm
            z, y, x = eye[0] + reach * dz, eye[1] + reach * dy, eye[2] + reach * dx
            if 0 <= z < cover.shape[0] - 1 and 0 <= y < cover.shape[1] - 1 and 0 <= x < cover.shape[2] - 1:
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
