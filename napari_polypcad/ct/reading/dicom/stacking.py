"""Stack slices into an evenly spaced volume."""

import numpy as np
from numpy.typing import ArrayLike

from napari_polypcad.ct.reading.geometry import (
    NOT_IMAGED,
    SAME_SLICE_MM,
    THICK_SLICE_MM,
    check_size,
    coarse_slices_note,
)
from napari_polypcad.ct.scan import UNSEEN
from napari_polypcad.errors import InputError

MAX_BRIDGE_MM = 5.01
"""Slices up to this far apart are interpolated between."""
_THICKEST_MM = 10.01  # of any scanner's slices
_MISSING_STEPS = 1.5  # a gap of more steps than this lacks a slice
_SAME_GAP = 0.2  # positions rounded to 0.1 mm vary a step of 0.625 mm by this much
_SAME_THICK_GAP = 0.05
_ON_SLICE_STEPS = 0.05  # a plane this near a slice takes it unblended
_MOST_CONFLICTS = 0.1  # of the positions; more than this is a second scan
_MOST_PLANES_A_SLICE = 20  # so that a few small files cannot ask for a vast volume
_COMB_RATIO, _COMB_HU = 1.5, 10.0  # in one pass the ratio is 1 at most, when noise dominates
_TWO_SCANS = "put each scan in its own folder"


def difference_hu(one: np.ndarray, other: np.ndarray) -> float:
    """The mean difference between two slices, from a sample of their pixels."""
    return float(np.abs(one[::4, ::4].astype(np.float32) - other[::4, ::4]).mean())


def _ordered(slices: list[np.ndarray], heights: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The indices of the slices from the lowest up, one for each position; and notes for the reader."""
    order = np.argsort(heights, kind="stable")
    is_repeat = np.diff(heights[order], prepend=-np.inf) < SAME_SLICE_MM
    conflicts = sum(not np.array_equal(slices[order[n]], slices[order[n - 1]]) for n in np.flatnonzero(is_repeat))
    order = order[~is_repeat]
    if conflicts > _MOST_CONFLICTS * len(order):
        raise InputError(f"The series holds different images at one position; {_TWO_SCANS}.")
    return order, [f"{conflicts} position(s) hold two different slices; the first was used."] if conflicts else []


def _check_not_interleaved(slices: list[np.ndarray]) -> None:
    """In one pass a slice is more like the next than like the one after. Where two passes alternate it is not."""
    firsts = np.linspace(0, len(slices) - 3, 9).astype(int)
    to_next, to_second = ([difference_hu(slices[n], slices[n + step]) for n in firsts] for step in (1, 2))
    if np.median(to_next) > _COMB_RATIO * np.median(to_second) + _COMB_HU:
        raise InputError(f"The slices of two scans alternate in this series; {_TWO_SCANS}.")


def _are_contiguous(gaps: np.ndarray, thicknesses_mm: np.ndarray) -> np.ndarray:
    """For each gap, whether thick slices fill it: by their stated thickness, or as the steady step of a stretch."""
    touch = gaps <= (1 + _SAME_THICK_GAP) * np.maximum(thicknesses_mm[:-1], thicknesses_mm[1:])
    is_like_next = np.abs(np.diff(gaps)) < _SAME_THICK_GAP * gaps[1:]
    is_steady = np.append(is_like_next, False) | np.insert(is_like_next, 0, False)
    return (touch | (is_steady & (thicknesses_mm[1:] == 0))) & (gaps <= _THICKEST_MM) & (gaps > THICK_SLICE_MM)


def _filled(slices: list[np.ndarray], heights: np.ndarray, is_bridged: np.ndarray, count: int) -> np.ndarray:
    gaps, step = np.diff(heights), heights[-1] / (count - 1)
    volume = np.empty((count, *slices[0].shape), np.int16)
    for plane in range(count):
        n = min(int(np.searchsorted(heights, plane * step, side="right")) - 1, len(gaps) - 1)
        below, above, past = slices[n], slices[n + 1], plane * step - heights[n]
        if min(past, gaps[n] - past) < (_ON_SLICE_STEPS if is_bridged[n] else 0.5) * step:
            volume[plane] = below if past < gaps[n] / 2 else above
        elif is_bridged[n]:
            blend = np.rint(below + (above.astype(np.float32) - below) * (past / gaps[n]))
            volume[plane] = np.where(np.minimum(below, above) > UNSEEN, blend, UNSEEN)
        else:
            volume[plane] = UNSEEN
    return volume


def stack_slices(
    slices: list[np.ndarray], positions_lps_mm: np.ndarray, normal: np.ndarray, thicknesses_mm: ArrayLike = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
    """Order parallel slices and space them evenly: short gaps are bridged and long ones left unseen.

    Parameters
    ----------
    slices : list of (rows, columns) int16 arrays
    positions_lps_mm : (n, 3) array
        Of each slice's first pixel.
    normal : (3,) array
        The unit vector across the slices.
    thicknesses_mm : float or (n,) array
        0 where it is not known.

    Returns
    -------
    volume, origin_lps_mm, step_lps_mm, notes
        The (planes, rows, columns) values, the first plane's position, the step to the next, and notes for the reader.
    """
    order, notes = _ordered(slices, positions_lps_mm @ normal)
    check_size((len(order), *slices[0].shape))
    slices, positions = [slices[n] for n in order], positions_lps_mm[order]
    thicknesses = np.broadcast_to(thicknesses_mm, len(positions_lps_mm))[order]
    _check_not_interleaved(slices)

    heights = (positions - positions[0]) @ normal
    gaps = np.diff(heights)
    finest = np.quantile(gaps, 0.1, method="lower")
    count = round(heights[-1] / gaps[np.abs(gaps - finest) < _SAME_GAP * finest].mean()) + 1
    if count > _MOST_PLANES_A_SLICE * len(slices):
        raise InputError(f"The series has only {len(slices)} of about {count} slices, or their positions are damaged.")
    check_size((count, *slices[0].shape))
    step = heights[-1] / (count - 1)
    is_contiguous = _are_contiguous(gaps, thicknesses)
    is_bridged = is_contiguous | (gaps <= max(MAX_BRIDGE_MM, _MISSING_STEPS * float(np.median(gaps))))

    is_long = gaps > _MISSING_STEPS * step
    if (lacking := is_long & is_bridged & ~is_contiguous).any():
        missing = int(np.rint(gaps[lacking] / step - 1).sum())
        notes.append(f"{missing} missing slice(s) were interpolated, across at most {gaps[lacking].max():.1f} mm.")
    if (coarse := is_long & is_contiguous).any():
        notes.append(coarse_slices_note(gaps[coarse].max(), f"apart over {gaps[coarse].sum():.0f} mm of the scan"))
    elif thicknesses.max() > THICK_SLICE_MM >= step:
        notes.append(coarse_slices_note(thicknesses.max(), "thick"))
    axis = int(np.abs(normal).argmax())
    for n in np.flatnonzero(~is_bridged).tolist():
        low, high = sorted(positions[n : n + 2, axis])
        notes.append(f"{NOT_IMAGED}: {gaps[n]:.0f} mm from {'xyz'[axis]} = {low:.0f} to {high:.0f} mm.")
    return (
        _filled(slices, heights, is_bridged, count),
        positions[0],
        (positions[-1] - positions[0]) / (count - 1),
        notes,
    )
