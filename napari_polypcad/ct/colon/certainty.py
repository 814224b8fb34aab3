"""Decide where along a centreline the distance from the anus and the segment are known."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.colon.segments import RECTUM_MM, follow_course, known_segments
from napari_polypcad.ct.colon.tracing import Trace
from napari_polypcad.ct.segmentation.lumen import Lumen

_ANUS_OFF_MM = 25
"""How far the anus may lie from the midline, and above the lowest point of the colon."""
_NEAR_CUT_MM = 5
_HIDES_A_BEND_MM = 15
"""A longer unimaged stretch can hide enough of a loop to make the distances beyond it wrong."""
_SKIPPED_ML, _FIRST_SKIPPED_ML = 8, 0.8
"""The middle of a short loop of colon holds the first. The skip is placed where the second has branched off."""
_STRAY_MM2, _STRAY_ALONG_MM = 160, 60
"""So much wall out of the line's reach, within such a stretch, is a narrow loop that it cuts short."""
_VALVE_WITHIN_MM = 150
"""What branches off this near to the far end is ileum."""


@dataclass(frozen=True, eq=False)
class Known:
    borders_mm: tuple[float, ...]
    distances: np.ndarray
    """Whether each station's is known."""
    segments: np.ndarray
    doubts: tuple[str, ...]


def _starts_at_anus(points_lps_mm: np.ndarray, lumen: Lumen) -> bool:
    """Whether a part of a colon starts at its lowest point, in the midline, and rises along the sacrum."""
    left, back, up = (points_lps_mm[:RECTUM_MM] - lumen.middle_lps_mm).T
    is_lowest = points_lps_mm[0, 2] < points_lps_mm[:, 2].min() + _ANUS_OFF_MM
    return bool(abs(left[0]) < _ANUS_OFF_MM and back.max() > 0 and up[-1] > up[0] and is_lowest)


def _near_cut(lumen: Lumen, points_lps_mm: np.ndarray, radius_mm: np.ndarray) -> np.ndarray:
    """Whether slices are missing just above or below the lumen at each station."""
    k, j, i = np.rint(lumen.grid.to_index(points_lps_mm)).astype(int).T[..., None]
    offsets = np.rint((radius_mm[:, None] + _NEAR_CUT_MM) * np.linspace(-1, 1, 9)).astype(int)
    return ~lumen.seen[np.clip(k + offsets, 0, len(lumen.seen) - 1), j, i].all(axis=1)


def _first_skip(skipped_ml: np.ndarray) -> int | None:
    """The first station from which a loop of colon may branch off."""
    so_far_ml = np.cumsum(skipped_ml[:-_VALVE_WITHIN_MM])
    return int(np.argmax(so_far_ml > _FIRST_SKIPPED_ML)) if so_far_ml.max(initial=0) > _SKIPPED_ML else None


def _first_short_cut(stray_mm2: np.ndarray) -> int | None:
    """The first station from which a narrow loop may branch off. The rectum and the cecum have wide pouches."""
    between_mm2 = stray_mm2[RECTUM_MM:-_VALVE_WITHIN_MM]
    so_far_mm2 = np.concatenate([np.zeros(_STRAY_ALONG_MM), np.cumsum(between_mm2)])
    is_loop = so_far_mm2[_STRAY_ALONG_MM:] - so_far_mm2[:-_STRAY_ALONG_MM] > _STRAY_MM2
    return RECTUM_MM + int(is_loop.argmax()) - _STRAY_ALONG_MM // 2 if is_loop.any() else None


def what_is_known(
    lumen: Lumen,
    trace: Trace,
    points_lps_mm: np.ndarray,
    radius_mm: np.ndarray,
    imaged: np.ndarray,
    skipped_ml: np.ndarray,
    stray_mm2: np.ndarray,
) -> Known:
    """The arrays, and those of `trace`, have a row for each station.

    `skipped_ml` is wide lumen that branches off, and `stray_mm2` is wall that lies too far away for the colon's width.
    """
    course = follow_course(points_lps_mm)
    if not (lumen.is_colonography and lumen.is_oriented):
        # Another note says why.
        return Known(course.borders_mm, np.zeros_like(imaged), np.zeros_like(imaged), ())

    has_anus = not trace.starts_cut and (course.is_usual or _starts_at_anus(points_lps_mm, lumen))
    past_long_cut = np.logical_or.accumulate(ndimage.binary_opening(~imaged, np.ones(_HIDES_A_BEND_MM)))
    distances, is_placed, doubts = trace.is_measured & has_anus & ~past_long_cut, trace.is_placed.copy(), course.doubts
    if (skip := _first_skip(skipped_ml)) is not None:
        doubts += ("The centreline passes by a wide part of the lumen, so it may skip a loop.",)
        distances[skip:] = is_placed[skip:] = False
    if (short_cut := _first_short_cut(stray_mm2)) is not None:
        distances[short_cut:] = False
    if not doubts and not distances.all():
        doubts = ("Part of the colon's course is not known, so some marks have no distance or segment.",)
    left_mm = points_lps_mm[:, 0] - lumen.middle_lps_mm[0]
    near_cut = ~imaged | _near_cut(lumen, points_lps_mm, radius_mm)
    return Known(course.borders_mm, distances, known_segments(course, left_mm, distances, is_placed, near_cut), doubts)
