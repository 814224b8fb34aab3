"""The six segments, estimated from the course of the centreline."""

from collections.abc import Sequence

import numpy as np

SEGMENTS = ("rectum", "sigmoid", "descending", "transverse", "ascending", "cecum")
_RECTUM_MM, _CECUM_MM = 150, 60
_WHOLE_LENGTH_MM, _WHOLE_SPAN_MM = 750, 140


def segment_at(borders_mm: Sequence[float], distance_mm: float) -> str:
    return SEGMENTS[int(np.searchsorted(borders_mm, distance_mm, side="right"))]


def estimate_borders(points_lps_mm: np.ndarray) -> tuple[tuple[float, ...], list[str]]:
    """The five borders in mm from the rectum, for points 1 mm apart, and the reasons to doubt them."""
    x, _, z = points_lps_mm.T
    count = len(x)
    if count < _WHOLE_LENGTH_MM or min(np.ptp(x), np.ptp(z)) < _WHOLE_SPAN_MM:
        doubt = "Only part of a colon was traced. It is taken to start at the rectum; check segments and distances."
        return (float(min(_RECTUM_MM, count)), *[float(count)] * 4), [doubt]

    doubts = []
    if x[-count // 8 :].mean() > x[: count // 2].mean():
        doubts.append(
            "The colon ends on the patient's left. The file may have left and right swapped, or the centreline "
            "stops short; check the sides."
        )
        x = -x

    def peak(values: np.ndarray, start: float, stop: float) -> int:
        return int(start) + int(values[int(start) : max(int(stop), int(start) + 1)].argmax())

    splenic = peak(z + 0.4 * x, 0.25 * count, 0.75 * count)
    hepatic = peak(z - 0.6 * x, splenic + 100, count - 1.5 * _CECUM_MM)
    descending = peak(x - 0.8 * z, max(_RECTUM_MM + 20, splenic - 520), splenic - 80)
    if min(z[splenic], z[hepatic]) < z[0] + 0.5 * np.ptp(z) or x[splenic] - x[hepatic] < 60 or z[-1] > z[hepatic] - 30:
        doubts.append("The centreline does not run as a colon usually does, so segments and distances are unsure.")
    borders = np.maximum.accumulate([_RECTUM_MM, descending, splenic, hepatic, count - _CECUM_MM])
    return tuple(borders.astype(float).tolist()), doubts
