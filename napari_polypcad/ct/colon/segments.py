"""The six segments, estimated from the course of the centreline.

The lengths are those of textbook anatomy. The leans were set on the four whole colons at hand; the manual
compares the result with the landmarks of the Edinburgh Gut Cell Atlas.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

SEGMENTS = ("rectum", "sigmoid", "descending", "transverse", "ascending", "cecum")
RECTUM_MM, _CECUM_MM = 150, 60
_SIGMOID_ENDS_MM, _LEFT_FLANK_MM = (300, 600), 60
"""The sigmoid never ends nearer to the anus than the first. Up to the second, it has not ended while it keeps this
near to the midline."""
_WHOLE_LENGTH_MM, _WHOLE_SPAN_MM = 750, 140
"""The least that a whole colon measures along its course, and from side to side and top to bottom."""

_FLEXURE_LEAN = 0.4
"""A flexure is the highest point, where a millimetre towards its side counts as this much height."""
_SPLENIC_WITHIN = (0.2, 0.8)
"""Shares of the whole length."""
_DESCENDING_LEAN = 0.8
"""The descending colon starts farthest to the left, where a millimetre lower counts as this much farther."""
_DESCENDING_MM = (80, 520)
_SHORTEST_SIGMOID_MM, _SHORTEST_TRANSVERSE_MM, _SHORTEST_ASCENDING_MM = 20, 100, 30

_LAST_SHARE = 1 / 8
"""This much of a colon, at its far end, lies to the right of its first half."""
_FLEXURE_HEIGHT_SHARE, _FLEXURES_APART_MM, _CECUM_BELOW_FLEXURE_MM = 0.5, 60, 30
"""In a usual colon both flexures are in the upper half, the splenic is to the left, and the cecum hangs down."""
_WHOLE_ASCENDING_MM = 130
"""From the hepatic flexure. What ends sooner may end at an obstruction, and not at the cecum."""
_FLEXURE_DOUBT_MM = 30
_PAST_MIDLINE_MM = 30
"""The descending and ascending colon stray no farther to the other side."""


@dataclass(frozen=True, eq=False)
class Course:
    borders_mm: tuple[float, ...]
    """Where each segment after the rectum begins."""
    is_usual: bool
    """Whether it runs as a whole colon does, so that the borders can be trusted."""
    doubts: tuple[str, ...]
    """For the reader."""


def segment_at(borders_mm: Sequence[float], distance_mm: float) -> str:
    return SEGMENTS[int(np.searchsorted(borders_mm, distance_mm, side="right"))]


def _peak(values: np.ndarray, start: float, stop: float) -> int:
    """Where `values` is greatest between two stations."""
    first = min(int(start), len(values) - 1)
    return first + int(values[first : max(int(stop), first + 1)].argmax())


def follow_course(points_lps_mm: np.ndarray) -> Course:
    """Find the borders of the segments on a centreline of (n, 3) points, 1 mm apart from the rectum on."""
    left, _, up = points_lps_mm.T
    count = len(left)
    if count < _WHOLE_LENGTH_MM or min(np.ptp(left), np.ptp(up)) < _WHOLE_SPAN_MM:
        doubt = "Only part of a colon was traced, so segments and distances are given only near the rectum, if at all."
        return Course((float(min(RECTUM_MM, count)), *[float(count)] * 4), False, (doubt,))

    doubts = []
    if left[-int(_LAST_SHARE * count) :].mean() > left[: count // 2].mean():
        doubts.append(
            "The colon ends on the patient's left. The file may have left and right swapped, or the centreline "
            "stops short; check the sides."
        )
        left = -left

    earliest, latest = np.multiply(_SPLENIC_WITHIN, count)
    splenic = _peak(up + _FLEXURE_LEAN * left, earliest, latest)
    is_on_the_right = left < (left[splenic] + left[splenic:].min()) / 2
    earliest, latest = splenic + _SHORTEST_TRANSVERSE_MM, count - _CECUM_MM - _SHORTEST_ASCENDING_MM
    hepatic = _peak(np.where(is_on_the_right, up - _FLEXURE_LEAN * left, -np.inf), earliest, latest)
    shortest, longest = _DESCENDING_MM
    earliest = max(RECTUM_MM + _SHORTEST_SIGMOID_MM, splenic - longest)
    descending = _peak(left - _DESCENDING_LEAN * up, earliest, splenic - shortest)

    are_high = min(up[splenic], up[hepatic]) >= up[0] + _FLEXURE_HEIGHT_SHARE * np.ptp(up)
    are_apart = left[splenic] - left[hepatic] >= _FLEXURES_APART_MM
    hangs_down = up[-1] <= up[hepatic] - _CECUM_BELOW_FLEXURE_MM
    if not (are_high and are_apart and hangs_down):
        doubts.append("The centreline does not run as a colon usually does, so most segments are not named.")
    borders = np.maximum.accumulate([RECTUM_MM, descending, splenic, hepatic, count - _CECUM_MM])
    return Course(tuple(borders.astype(float).tolist()), not doubts, tuple(doubts))


def known_segments(
    course: Course, left_mm: np.ndarray, distance_known: np.ndarray, is_placed: np.ndarray, near_cut: np.ndarray
) -> np.ndarray:
    """Whether the segment of each station is known.

    Parameters
    ----------
    course : Course
    left_mm : (n,) ndarray
        How far to the patient's left of the midline each station lies.
    distance_known, is_placed : (n,) bool ndarray
        Whether its distance from the anus is known, and its place in the order of the pieces.
    near_cut : (n,) bool ndarray
        Whether it lies in or right beside what was not imaged.
    """
    stations = np.arange(len(left_mm))
    _, descending, splenic, hepatic, cecum = course.borders_mm
    soonest, latest = _SIGMOID_ENDS_MM
    is_central = np.maximum.accumulate(np.abs(left_mm)) < _LEFT_FLANK_MM
    by_distance = distance_known & (stations < np.minimum(np.where(is_central, latest, soonest), descending))
    if not course.is_usual:
        return by_distance
    known = is_placed.copy()
    if not distance_known[RECTUM_MM]:
        # Some of the way is missing, so the rectum ends sooner than its length says.
        known[:RECTUM_MM] = False
    if near_cut[-1] or len(stations) - hepatic < _WHOLE_ASCENDING_MM:
        known[int(cecum) :] = False
    # A flexure that was cut off could be anywhere along the cut.
    runs, _ = ndimage.label(near_cut)
    in_doubt = near_cut & np.isin(runs, runs[[int(splenic), int(hepatic)]])
    known &= ~ndimage.maximum_filter1d(in_doubt, 2 * _FLEXURE_DOUBT_MM)
    known[(descending <= stations) & (stations < splenic) & (left_mm < -_PAST_MIDLINE_MM)] = False
    known[(hepatic <= stations) & (stations < cecum) & (left_mm > _PAST_MIDLINE_MM)] = False
    return known | by_distance
