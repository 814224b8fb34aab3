"""Outline a lesion by walking down from its top in every direction.

A patch covers only a polyp's cap. Here the wall is followed in half-planes through the lesion's axis, to where it
stops getting steeper. That gives the centre and size, and tells a polyp (every walk descends and levels off) from
a fold (two of them never do).
"""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.geometry.raycast import normal_at
from napari_polypcad.ct.geometry.sampling import sample
from napari_polypcad.parallel.compiled import in_threads, kernel

SPOKES = 16
RADIUS, DROP, RISE, FALL, CLOSED, ROUGHNESS, SKIRT = range(7)
"""What a walk yields: the rim's distance from the axis and depth below the top (mm); how far the slope steepened up
to it and eased after it (radians); whether there was a rim; the slope's jitter; and the slope well past the rim."""
STEPS = 44
_TURN = 0.2
_RECENTRINGS = 4


@dataclass(frozen=True, eq=False)
class Outlines:
    """One row a lesion; positions are array indices."""

    tops: np.ndarray
    axes: np.ndarray
    """Unit vectors out of the wall."""
    spokes: np.ndarray
    """(n, SPOKES, 7)."""

    def take(self, rows: np.ndarray) -> "Outlines":
        return Outlines(self.tops[rows], self.axes[rows], self.spokes[rows])


@kernel
def walk(
    field: np.ndarray, level: float, top: np.ndarray, axis: np.ndarray, out: np.ndarray, step: float, path: np.ndarray
) -> None:
    """Follow the level set in the half-plane of `axis` and `out`; fill `path` with radius, drop and slope."""
    radius = drop = slope = sine = 0.0
    cosine = 1.0
    for n in range(STEPS):
        before = turn = 0.0
        for _ in range(14):
            r, d = radius + step * cosine, drop + step * sine
            value = (
                sample(
                    field,
                    top[0] + r * out[0] - d * axis[0],
                    top[1] + r * out[1] - d * axis[1],
                    top[2] + r * out[2] - d * axis[2],
                )
                - level
            )
            is_across = turn != 0 and (value > 0) != (before > 0)
            if is_across:
                turn *= -value / (value - before)
            elif turn == 0:
                turn = _TURN if value > 0 else -_TURN
            # Turns are small, so a series does for sine and cosine, which took most of the time.
            along, across = 1 - turn * turn * (0.5 - turn * turn / 24), turn * (1 - turn * turn / 6)
            cosine, sine, slope = cosine * along - sine * across, sine * along + cosine * across, slope + turn
            if is_across:
                break
            before = value
        radius, drop = radius + step * cosine, drop + step * sine
        path[0, n], path[1, n], path[2, n] = radius, drop, slope


@kernel
def _find_rim(path: np.ndarray, taps: np.ndarray, after: int, spoke: np.ndarray) -> None:
    slope, reach = path[3], len(taps) // 2
    for n in range(STEPS):
        slope[n] = 0
        for t in range(len(taps)):
            m = n + t - reach
            slope[n] += taps[t] * (path[2, min(m, STEPS - 1)] if m >= 0 else -path[2, min(-m - 1, STEPS - 1)])
    lowest = rise = 0.0
    peak, closed = 0, False
    for n in range(STEPS):
        lowest = min(lowest, slope[n])
        if slope[n] - lowest > rise:
            rise, peak = slope[n] - lowest, n
        if (rise > 0.12 and slope[peak] - slope[n] > max(0.1, 0.2 * rise)) or slope[n] > 2.6:
            closed = True
            break
        if slope[n] < -1.0:  # up the far wall
            break
    last = min(peak + after, STEPS - 1)
    fall = slope[peak] - slope[peak : last + 1].min()
    # Blur rounds the corner where a polyp meets the wall; it lies a little past the steepest point.
    rim = float(peak)
    for n in range(peak + 1, last + 1):
        if slope[n] < slope[peak] - 0.25 * fall:
            rim = n - (slope[peak] - 0.25 * fall - slope[n]) / (slope[n - 1] - slope[n])
            break
    for n in range(1, peak + 1):
        if slope[n] > np.pi / 2:  # overhanging: the widest point counts
            rim, closed = float(n), True
            break
    whole = min(int(rim), STEPS - 2)
    spoke[RADIUS] = path[0, whole] + (rim - whole) * (path[0, whole + 1] - path[0, whole])
    spoke[DROP] = path[1, whole] + (rim - whole) * (path[1, whole + 1] - path[1, whole])
    spoke[RISE], spoke[FALL], spoke[CLOSED], spoke[SKIRT] = rise, fall, closed, slope[min(last + after, STEPS - 1)]
    spoke[ROUGHNESS] = 0
    for n in range(peak + 1):
        spoke[ROUGHNESS] += abs(path[2, n] - slope[n]) / (peak + 1)


@kernel
def _to_surface(field: np.ndarray, level: float, point: np.ndarray, axis: np.ndarray, reach: float) -> bool:
    """Move `point` along the axis onto the level set, if that is within reach."""
    before = sample(field, point[0], point[1], point[2]) - level
    step = -0.25 if before > 0 else 0.25
    for n in range(1, int(reach * 4)):
        value = (
            sample(field, point[0] + n * step * axis[0], point[1] + n * step * axis[1], point[2] + n * step * axis[2])
            - level
        )
        if (value > 0) != (before > 0):
            for c in range(3):
                point[c] += (n - value / (value - before)) * step * axis[c]
            return True
        before = value
    return False


@kernel
def spoke_directions(axis: np.ndarray, outs: np.ndarray) -> None:
    z, y, x = (0.0, axis[2], -axis[1]) if abs(axis[0]) < 0.9 else (axis[1], -axis[0], 0.0)
    length = np.sqrt(z * z + y * y + x * x)
    for s in range(SPOKES):
        a, b = np.cos(2 * np.pi * s / SPOKES) / length, np.sin(2 * np.pi * s / SPOKES) / length
        outs[s, 0] = a * z + b * (axis[1] * x - axis[2] * y)
        outs[s, 1] = a * y + b * (axis[2] * z - axis[0] * x)
        outs[s, 2] = a * x + b * (axis[0] * y - axis[1] * z)


@kernel
def _recentre(
    field: np.ndarray, level: float, spokes: np.ndarray, outs: np.ndarray, top: np.ndarray, axis: np.ndarray
) -> None:
    """Move the top over the middle of the rim, and stand the axis upright on it."""
    typical = np.median(spokes[:, RADIUS])
    centre, tilted = np.zeros(3), axis.copy()
    for s in range(SPOKES // 2):
        one, other = spokes[s], spokes[s + SPOKES // 2]
        if one[CLOSED] and other[CLOSED]:
            shift = min(max(one[RADIUS] - other[RADIUS], -2 * typical), 2 * typical) / 2
            tilt = min(max((one[DROP] - other[DROP]) / (one[RADIUS] + other[RADIUS] + 1e-6), -0.7), 0.7)
            for c in range(3):
                centre[c] += shift * outs[s, c] * 4 / SPOKES
                tilted[c] += tilt * outs[s, c] * 3 / SPOKES
    length = np.sqrt(tilted[0] ** 2 + tilted[1] ** 2 + tilted[2] ** 2)
    for c in range(3):
        tilted[c] /= length
        centre[c] += top[c] - 0.5 * axis[c]
    if _to_surface(field, level, centre, tilted, 2 + typical):
        for c in range(3):
            top[c], axis[c] = centre[c], tilted[c]


@kernel
def _trace(
    start: int,
    stop: int,
    field: np.ndarray,
    level: float,
    scales: np.ndarray,
    recentrings: int,
    tops: np.ndarray,
    axes: np.ndarray,
    spokes: np.ndarray,
) -> None:
    path, outs = np.empty((4, STEPS)), np.empty((SPOKES, 3))
    for n in range(start, stop):
        top, axis = tops[n], axes[n]
        step = 0.25 + 0.2 * scales[n]
        sigma = (0.1 + 0.4 * scales[n]) / step
        taps = np.exp(-0.5 * (np.arange(-4, 5) / sigma) ** 2)
        taps /= taps.sum()
        _to_surface(field, level, top, axis, 2.0)
        for remaining in range(recentrings, -1, -1):
            spoke_directions(axis, outs)
            for s in range(SPOKES):
                walk(field, level, top, axis, outs[s], step, path)
                _find_rim(path, taps, 7, spokes[n, s])
            # Most seeds lie on plain folds, and are given up at once.
            if (
                remaining == 0
                or np.sum((spokes[n, :, CLOSED] > 0) & (spokes[n, :, RISE] > 0.13)) < 7 + _RECENTRINGS - remaining
            ):
                break
            _recentre(field, level, spokes[n], outs, top, axis)


@kernel
def wall_normals(field: np.ndarray, points: np.ndarray) -> np.ndarray:
    normals = np.empty_like(points)
    for n in range(len(points)):
        z, y, x = normal_at(field, points[n, 0], points[n, 1], points[n, 2])
        normals[n, 0], normals[n, 1], normals[n, 2] = (z, y, x) if z * z + y * y + x * x > 0.5 else (1.0, 0.0, 0.0)
    return normals


def trace_outlines(field: np.ndarray, level: float, points: np.ndarray, scales_mm: np.ndarray) -> Outlines:
    """Outline the bumps at (n, 3) points of the level set. A larger scale walks further and ignores lobules."""
    tops = np.array(points, float)
    outlines = Outlines(tops, wall_normals(field, tops), np.zeros((len(tops), SPOKES, 7)))
    in_threads(_trace, len(tops), field, level, scales_mm, _RECENTRINGS, tops, outlines.axes, outlines.spokes)
    return outlines


def retrace(outlines: Outlines, field: np.ndarray, level: float, scales_mm: np.ndarray) -> Outlines:
    """The same lesions, along the same axes, in another field."""
    again = Outlines(outlines.tops.copy(), outlines.axes, np.zeros_like(outlines.spokes))
    in_threads(_trace, len(again.tops), field, level, scales_mm, 0, again.tops, again.axes, again.spokes)
    return again


def _ellipses(outlines: Outlines) -> tuple[np.ndarray, np.ndarray]:
    """Each rim's mean radius, and the second harmonic of its radii, which a few stray spokes cannot stretch."""
    radii, closed = outlines.spokes[..., RADIUS], outlines.spokes[..., CLOSED] > 0
    typical = np.maximum(np.median(radii, axis=1, keepdims=True), 0.5)
    radii = np.where(closed & (radii < 1.8 * typical), np.clip(radii, 0.6 * typical, 1.45 * typical), typical)
    return radii.mean(axis=1), 2 * (radii * np.exp(4j * np.pi * np.arange(SPOKES) / SPOKES)).mean(axis=1)


def diameters(outlines: Outlines) -> tuple[np.ndarray, np.ndarray]:
    """The long and short diameter of an ellipse through each rim."""
    radius, oval = _ellipses(outlines)
    return 2 * (radius + np.abs(oval)), 2 * (radius - np.abs(oval))


def long_axes(outlines: Outlines) -> np.ndarray:
    """(n, 3) unit vectors along the long diameters."""
    outs = np.empty((len(outlines.axes), SPOKES, 3))
    for axis, own in zip(outlines.axes, outs, strict=True):
        spoke_directions(axis, own)
    turn = np.angle(_ellipses(outlines)[1])[:, None] / 2
    return np.cos(turn) * outs[:, 0] + np.sin(turn) * outs[:, SPOKES // 4]


def heights(outlines: Outlines) -> np.ndarray:
    return np.maximum(np.median(outlines.spokes[..., DROP], axis=1), 0.0)
