"""Follow the wall outwards from a point, in half-planes through an axis. Each such walk is a spoke."""

import numpy as np

from napari_polypcad.ct.geometry.sampling import sample
from napari_polypcad.parallel.compiled import inlined, kernel

SPOKES = 16
STEPS = 44
OUT, DOWN, SLOPE = range(3)
"""A path holds, for each step and spoke, the distance from the axis and below the top (mm), and the slope (radians)."""
_TURN = 0.2  # radians; the heading is turned by this until it crosses the wall
_MAX_TURNS = 14  # nearly half a circle in one step


@kernel
def spoke_directions(axis: np.ndarray, outs: np.ndarray) -> None:
    """Fill the (SPOKES, 3) `outs` with unit vectors evenly around `axis`."""
    z, y, x = (0.0, axis[2], -axis[1]) if abs(axis[0]) < 0.9 else (axis[1], -axis[0], 0.0)
    length = np.sqrt(z * z + y * y + x * x)
    for s in range(SPOKES):
        a, b = np.cos(2 * np.pi * s / SPOKES) / length, np.sin(2 * np.pi * s / SPOKES) / length
        outs[s, 0] = a * z + b * (axis[1] * x - axis[2] * y)
        outs[s, 1] = a * y + b * (axis[2] * z - axis[0] * x)
        outs[s, 2] = a * x + b * (axis[0] * y - axis[1] * z)


@inlined
def sample_on_spoke(
    volume: np.ndarray, top: np.ndarray, axis: np.ndarray, outs: np.ndarray, s: int, out_mm: float, down_mm: float
) -> float:
    return sample(
        volume,
        top[0] + out_mm * outs[s, 0] - down_mm * axis[0],
        top[1] + out_mm * outs[s, 1] - down_mm * axis[1],
        top[2] + out_mm * outs[s, 2] - down_mm * axis[2],
    )


@inlined
def _turned(cosine: float, sine: float, turn: float) -> tuple[float, float]:
    """Turns are small, so a series does for their sine and cosine."""
    along, across = 1 - turn * turn * (0.5 - turn * turn / 24), turn * (1 - turn * turn / 6)
    return cosine * along - sine * across, sine * along + cosine * across


@kernel
def walk(
    field: np.ndarray, level: float, top: np.ndarray, axis: np.ndarray, outs: np.ndarray, step: float, path: np.ndarray
) -> None:
    """Follow the level set from `top` along every spoke, and fill the (3, STEPS, SPOKES) `path`.

    The spokes take their steps in turn: each sample waits for the last on its spoke, but not for the other spokes'.
    """
    state = np.zeros((7, SPOKES))
    out, down, slope, cosine, sine, turn, before = state[0], state[1], state[2], state[3], state[4], state[5], state[6]
    cosine[:] = 1
    turning = np.empty(SPOKES, np.uint64)
    for n in range(STEPS):
        for s in range(SPOKES):
            ahead = out[s] + step * cosine[s], down[s] + step * sine[s]
            before[s] = sample_on_spoke(field, top, axis, outs, s, *ahead) - level
        for s in range(SPOKES):
            turn[s], turning[s] = _TURN if before[s] > 0 else -_TURN, s
            cosine[s], sine[s] = _turned(cosine[s], sine[s], turn[s])
            slope[s] += turn[s]
        count = SPOKES
        for _ in range(_MAX_TURNS - 1):
            left = 0
            for place in range(count):
                s = turning[place]
                ahead = out[s] + step * cosine[s], down[s] + step * sine[s]
                value = sample_on_spoke(field, top, axis, outs, s, *ahead) - level
                is_across = (value > 0) != (before[s] > 0)
                back = value / (before[s] - value)
                angle = turn[s] * (back if is_across else 1.0)
                cosine[s], sine[s] = _turned(cosine[s], sine[s], angle)
                slope[s] += angle
                before[s], turning[left] = value, s
                left += not is_across
            count = left
            if count == 0:
                break
        for s in range(SPOKES):
            out[s] += step * cosine[s]
            down[s] += step * sine[s]
            path[OUT, n, s], path[DOWN, n, s], path[SLOPE, n, s] = out[s], down[s], slope[s]
