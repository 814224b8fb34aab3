"""Outline a lesion by walking down from its top in every direction.

A patch covers only a polyp's cap. Here the wall is followed along each spoke to where it stops getting steeper. That
gives the centre and size, and tells a polyp (every walk descends and levels off) from a fold (two of them never do).

The thresholds were chosen on planted polyps, so that nearly all of 6 mm or more get an outline.
"""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.candidates.walking import DOWN, OUT, SLOPE, SPOKES, STEPS, spoke_directions, walk
from napari_polypcad.ct.geometry.raycast import normal_at
from napari_polypcad.ct.geometry.sampling import sample
from napari_polypcad.parallel.compiled import in_threads, kernel

RADIUS, DROP, RISE, FALL, CLOSED, ROUGHNESS, SKIRT, FOOT = range(8)
"""What a walk yields: the rim's distance from the axis and depth below the top (mm); how far the slope steepened up
to it and eased after it (radians); whether there was a rim; the slope's jitter; the slope well past the rim; and the
distance from the axis at which the descent has all but ended, which on a gentle edge lies well outside the rim."""

_MIN_RISE = 0.12  # radians; less is the wall's noise
_MIN_EASING, _MIN_EASING_SHARE = 0.1, 0.2  # by which the slope must ease after its peak: radians, and of the rise
_UNDER_A_HEAD, _UP_THE_FAR_WALL = 2.6, -1.0  # slopes, in radians, at which a walk has left the lesion
_STEPS_PAST_PEAK = 7
_RIM_SHARE, _FOOT_SHARE = 0.25, 0.8  # of the fall; blur puts the corner at the wall a little past the steepest point
_RECENTRINGS = 4
_FIRST_GOOD_SPOKES, _GOOD_RISE = 7, 0.13  # an outline needs this many spokes with a rim, and one more each round
_MAX_TILT = 0.7
_STEP_MM, _STEP_BY_SCALE = 0.25, 0.2
_SMOOTHING_MM, _SMOOTHING_BY_SCALE, _SMOOTHING_REACH = 0.1, 0.4, 4
_STRAY_RADII, _TRUSTED_RADII = 1.8, (0.6, 1.45)  # in units of a rim's median radius


@dataclass(frozen=True, eq=False)
class Outlines:
    """One row a lesion; positions are array indices."""

    tops: np.ndarray
    axes: np.ndarray
    """Unit vectors out of the wall."""
    spokes: np.ndarray
    """(n, SPOKES, 8): RADIUS to FOOT."""

    def take(self, rows: np.ndarray) -> "Outlines":
        return Outlines(self.tops[rows], self.axes[rows], self.spokes[rows])


@kernel
def _smooth_slopes(slopes: np.ndarray, taps: np.ndarray, smoothed: np.ndarray) -> None:
    """Before the top, a spoke is taken to mirror itself."""
    smoothed[:] = 0
    for n in range(STEPS):
        for t in range(len(taps)):
            m = n + t - _SMOOTHING_REACH
            source, tap = (min(m, STEPS - 1), taps[t]) if m >= 0 else (-m - 1, -taps[t])
            for s in range(SPOKES):
                smoothed[n, s] += tap * slopes[source, s]


@kernel
def _where_eased(slope: np.ndarray, peak: int, last: int, eased: float) -> float:
    """The fractional step after `peak` at which the slope has fallen to `eased`."""
    for n in range(peak + 1, last + 1):
        if slope[n] < eased:
            return n - (eased - slope[n]) / (slope[n - 1] - slope[n])
    return float(peak)


@kernel
def _at_step(values: np.ndarray, step: float) -> float:
    whole = min(int(step), STEPS - 2)
    return values[whole] + (step - whole) * (values[whole + 1] - values[whole])


@kernel
def _find_rim(path: np.ndarray, slope: np.ndarray, spoke: np.ndarray) -> None:
    """Fill `spoke` from one spoke's (3, STEPS) `path` and its smoothed `slope`."""
    lowest = rise = 0.0
    peak, closed = 0, False
    for n in range(STEPS):
        lowest = min(lowest, slope[n])
        if slope[n] - lowest > rise:
            rise, peak = slope[n] - lowest, n
        has_eased = rise > _MIN_RISE and slope[peak] - slope[n] > max(_MIN_EASING, _MIN_EASING_SHARE * rise)
        closed = has_eased or slope[n] > _UNDER_A_HEAD
        if closed or slope[n] < _UP_THE_FAR_WALL:
            break
    last, fall = min(peak + _STEPS_PAST_PEAK, STEPS - 1), 0.0
    for n in range(peak, last + 1):
        fall = max(fall, slope[peak] - slope[n])
    rim = _where_eased(slope, peak, last, slope[peak] - _RIM_SHARE * fall)
    foot = _where_eased(slope, peak, last, slope[peak] - _FOOT_SHARE * min(fall, rise))
    for n in range(1, peak + 1):
        if slope[n] > np.pi / 2:  # overhanging: the widest point counts
            rim, foot, closed = float(n), float(n), True
            break
    spoke[RADIUS], spoke[DROP], spoke[FOOT] = (
        _at_step(path[OUT], rim),
        _at_step(path[DOWN], rim),
        _at_step(path[OUT], foot),
    )
    spoke[RISE], spoke[FALL], spoke[CLOSED] = rise, fall, closed
    spoke[SKIRT] = slope[min(last + _STEPS_PAST_PEAK, STEPS - 1)]
    jitter = 0.0
    for n in range(peak + 1):
        jitter += abs(path[SLOPE, n] - slope[n])
    spoke[ROUGHNESS] = jitter / (peak + 1)


@kernel
def _to_surface(field: np.ndarray, level: float, point: np.ndarray, axis: np.ndarray, reach: float) -> bool:
    """Move `point` along the axis onto the level set, if that is within reach."""
    before = sample(field, point[0], point[1], point[2]) - level
    step = -0.25 if before > 0 else 0.25
    for n in range(1, int(reach * 4)):
        along = n * step
        value = (
            sample(field, point[0] + along * axis[0], point[1] + along * axis[1], point[2] + along * axis[2]) - level
        )
        if (value > 0) != (before > 0):
            for c in range(3):
                point[c] += (n - value / (value - before)) * step * axis[c]
            return True
        before = value
    return False


@kernel
def _median_radius(spokes: np.ndarray) -> float:
    """By counting: compiling numba's own median takes seconds."""
    total = 0.0
    for s in range(SPOKES):
        own, rank = spokes[s, RADIUS], 0
        for other in range(SPOKES):
            rank += spokes[other, RADIUS] < own or (spokes[other, RADIUS] == own and other < s)
        if SPOKES // 2 - 1 <= rank <= SPOKES // 2:
            total += own
    return total / 2


@kernel
def _recentre(
    field: np.ndarray, level: float, spokes: np.ndarray, outs: np.ndarray, top: np.ndarray, axis: np.ndarray
) -> None:
    """Move the top over the middle of the rim, and stand the axis upright on it."""
    typical = _median_radius(spokes)
    centre, tilted = np.zeros(3), axis.copy()
    for s in range(SPOKES // 2):
        one, other = spokes[s], spokes[s + SPOKES // 2]
        if one[CLOSED] and other[CLOSED]:
            shift = min(max(one[RADIUS] - other[RADIUS], -2 * typical), 2 * typical) / 2
            tilt = min(max((one[DROP] - other[DROP]) / (one[RADIUS] + other[RADIUS] + 1e-6), -_MAX_TILT), _MAX_TILT)
            for c in range(3):
                # Over all pairs of spokes, a weight of 4 / SPOKES gives the whole shift; the tilt is damped.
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
    steps_mm: np.ndarray,
    taps: np.ndarray,
    stays: np.ndarray,
    tops: np.ndarray,
    axes: np.ndarray,
    spokes: np.ndarray,
) -> None:
    path, slopes, outs = np.empty((3, STEPS, SPOKES)), np.empty((STEPS, SPOKES)), np.empty((SPOKES, 3))
    for n in range(start, stop):
        top, axis = tops[n], axes[n]
        _to_surface(field, level, top, axis, 2.0)
        for done in range(_RECENTRINGS + 1):
            spoke_directions(axis, outs)
            walk(field, level, top, axis, outs, steps_mm[n], path)
            _smooth_slopes(path[SLOPE], taps[n], slopes)
            good_spokes = 0
            for s in range(SPOKES):
                _find_rim(path[:, :, s], slopes[:, s], spokes[n, s])
                good_spokes += spokes[n, s, CLOSED] > 0 and spokes[n, s, RISE] > _GOOD_RISE
            # Most seeds lie on plain folds, and are given up at once.
            if stays[n] or done == _RECENTRINGS or good_spokes < _FIRST_GOOD_SPOKES + done:
                break
            _recentre(field, level, spokes[n], outs, top, axis)


@kernel
def wall_normals(field: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Unit vectors into the lumen at (n, 3) indices."""
    normals = np.empty_like(points)
    for n in range(len(points)):
        z, y, x = normal_at(field, points[n, 0], points[n, 1], points[n, 2])
        normals[n, 0], normals[n, 1], normals[n, 2] = (z, y, x) if z * z + y * y + x * x > 0.5 else (1.0, 0.0, 0.0)
    return normals


def _traced(
    field: np.ndarray, level: float, tops: np.ndarray, axes: np.ndarray, scales_mm: np.ndarray, stays: np.ndarray
) -> Outlines:
    outlines = Outlines(tops.copy(), axes.copy(), np.zeros((len(tops), SPOKES, FOOT + 1)))
    steps_mm = _STEP_MM + _STEP_BY_SCALE * scales_mm
    sigmas = (_SMOOTHING_MM + _SMOOTHING_BY_SCALE * scales_mm) / steps_mm
    taps = np.exp(-0.5 * (np.arange(-_SMOOTHING_REACH, _SMOOTHING_REACH + 1) / sigmas[:, None]) ** 2)
    taps /= taps.sum(axis=1, keepdims=True)
    in_threads(_trace, len(tops), field, level, steps_mm, taps, stays, outlines.tops, outlines.axes, outlines.spokes)
    return outlines


def trace_outlines(
    field: np.ndarray, level: float, points: np.ndarray, scales_mm: np.ndarray, stays: np.ndarray
) -> Outlines:
    """Outline what bulges at each point of the wall.

    Parameters
    ----------
    field : (Z, Y, X) ndarray of float32
        High in the lumen, on a 1 mm grid.
    level : float
        The field's value on the wall.
    points : (N, 3) ndarray
        Array indices on the wall.
    scales_mm : (N,) ndarray
        A larger scale walks further and ignores lobules.
    stays : (N,) ndarray of bool
        Where this is False, the top moves to the middle of its rim.

    Returns
    -------
    outlines : Outlines
    """
    tops = np.array(points, float)
    return _traced(field, level, tops, wall_normals(field, tops), scales_mm, stays)


def retrace(outlines: Outlines, field: np.ndarray, level: float, scales_mm: np.ndarray) -> Outlines:
    """The same lesions, along the same axes, in another field."""
    return _traced(field, level, outlines.tops, outlines.axes, scales_mm, np.ones(len(scales_mm), bool))


def _ellipses(outlines: Outlines, edge: int) -> tuple[np.ndarray, np.ndarray]:
    """Each edge's mean radius, and the second harmonic of its radii, which a few stray spokes cannot stretch."""
    radii, closed = outlines.spokes[..., edge], outlines.spokes[..., CLOSED] > 0
    typical = np.maximum(np.median(radii, axis=1, keepdims=True), 0.5)
    trusted = np.clip(radii, _TRUSTED_RADII[0] * typical, _TRUSTED_RADII[1] * typical)
    radii = np.where(closed & (radii < _STRAY_RADII * typical), trusted, typical)
    return radii.mean(axis=1), 2 * (radii * np.exp(4j * np.pi * np.arange(SPOKES) / SPOKES)).mean(axis=1)


def diameters(outlines: Outlines, edge: int = RADIUS) -> tuple[np.ndarray, np.ndarray]:
    """The long and short diameter (mm) of an ellipse through each rim, or through each FOOT."""
    radius, oval = _ellipses(outlines, edge)
    return 2 * (radius + np.abs(oval)), 2 * (radius - np.abs(oval))


def long_axes(outlines: Outlines) -> np.ndarray:
    """(n, 3) unit vectors along the long diameters."""
    outs = np.empty((len(outlines.axes), SPOKES, 3))
    for axis, own in zip(outlines.axes, outs, strict=True):
        spoke_directions(axis, own)
    turn = np.angle(_ellipses(outlines, RADIUS)[1])[:, None] / 2
    return np.cos(turn) * outs[:, 0] + np.sin(turn) * outs[:, SPOKES // 4]


def heights(outlines: Outlines) -> np.ndarray:
    """Of each top above its rim, in mm."""
    return np.maximum(np.median(outlines.spokes[..., DROP], axis=1), 0.0)
