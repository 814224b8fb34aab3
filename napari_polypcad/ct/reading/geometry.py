"""Turn stored values and their geometry into a scan in the package's convention."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from napari_polypcad.ct.reading.spacing import Placement, without_sides
from napari_polypcad.ct.scan import UNSEEN, Grid, Scan, triple
from napari_polypcad.errors import InputError, NoColonScan

MAX_VOXELS = 2_000_000_000
MIN_SLICES = 8
SAME_SLICE_MM = 0.02
THICK_SLICE_MM = 3.0
"""With thicker slices a polyp of 9 mm, which must be reported, lies in too few of them."""
NOT_IMAGED = "Not imaged, so not searched"
_SLICES_A_POLYP = 3  # a bump needs a slice on each flank and one on its top
_PADDING_BELOW_HU = -1450  # scanners pad with -1500 or less; noise in air stays above
_PADDING_ABOVE_HU = 31000  # the same padding read as unsigned; metal on an extended scale stays below
_HIGHEST_HU = 30000
_STRAIGHT_WITHIN_VOXELS = 0.25
_MOST_GROWTH = 30  # of the voxels, on straightening; a cube turned in any way needs under 6


def to_hu(stored: np.ndarray, slope: float = 1.0, intercept: float = 0.0) -> np.ndarray:
    """Rescale stored values to int16 HU, with padding and NaN marked unseen."""
    is_whole = stored.dtype.kind in "iu" and float(slope).is_integer() and float(intercept).is_integer() and slope > 0
    if is_whole and stored.size and abs(intercept) < _HIGHEST_HU and slope < _HIGHEST_HU:
        lowest, highest = (int(value) * slope + intercept for value in (stored.min(), stored.max()))
        if np.iinfo(np.int16).min <= lowest and highest <= _HIGHEST_HU:  # then int16 serves, several times quicker
            hu = stored.astype(np.int16)
            hu *= np.int16(slope)
            hu += np.int16(intercept)
            if lowest <= _PADDING_BELOW_HU:
                np.putmask(hu, hu <= _PADDING_BELOW_HU, UNSEEN)
            return hu
    values = stored.astype(np.float32) * np.float32(slope) + np.float32(intercept)
    is_seen = (values > _PADDING_BELOW_HU) & (values < _PADDING_ABOVE_HU)
    return np.where(is_seen, np.rint(np.minimum(values, _HIGHEST_HU)), UNSEEN).astype(np.int16)


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse, before any pixel is read, what is no volume or would not fit in memory."""
    described = "×".join(map(str, shape))
    if len(shape) != 3 or min(shape) < MIN_SLICES:
        raise NoColonScan(f"The image is {described}, but a CT volume has three axes of {MIN_SLICES} or more voxels.")
    if np.prod(shape, dtype=float) > MAX_VOXELS:
        raise InputError(f"The volume is {described}, above the limit of {MAX_VOXELS:,} voxels.")


def coarse_slices_note(slices_mm: float, how: str) -> str:
    return f"Slices are {slices_mm:.1f} mm {how}: polyps under {_SLICES_A_POLYP * slices_mm:.0f} mm may be missed."


def placed(hu: np.ndarray, placement: Placement) -> Scan:
    """As `straighten`, with the placement's notes and doubts."""
    scan = straighten(hu, placement.steps_lps_mm, placement.origin_lps_mm)
    scan = replace(scan, notes=(*placement.notes, *scan.notes))
    return without_sides(scan, placement.orientation_doubt) if placement.orientation_doubt else scan


def from_slabs(
    slabs: Iterable[np.ndarray], shape: tuple[int, ...], placement: Placement, slope: float = 1, intercept: float = 0
) -> Scan:
    """As `placed`, from stored values a few planes at a time, converted and flipped on their way into the volume."""
    hu, steps = np.empty(shape, np.int16), placement.steps_lps_mm
    backwards = steps[range(3), np.abs(steps).argmax(axis=1)] < 0
    as_stored, done = np.flip(hu, tuple(np.flatnonzero(backwards).tolist())), 0
    for slab in slabs:
        as_stored[done : done + len(slab)] = to_hu(slab, slope, intercept)
        done += len(slab)
    if done != len(hu):
        raise EOFError
    corner = placement.origin_lps_mm + (backwards * (np.array(shape) - 1)) @ steps
    forwards = np.where(backwards[:, None], -steps, steps)
    return placed(hu, replace(placement, steps_lps_mm=forwards, origin_lps_mm=corner))


def _resampled(hu: np.ndarray, steps: np.ndarray, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values on a grid along the axes that holds the whole oblique volume, and that grid's origin."""
    from napari_polypcad.ct.geometry.sampling import resample_affine  # numba is slow to import

    spacing = np.diag(steps)
    corners = origin + np.array(list(itertools.product(*[(0, size - 1) for size in hu.shape]))) @ steps
    low = corners.min(axis=0)
    shape = tuple((np.ptp(corners, axis=0) / spacing).astype(int) + 1)
    check_size(shape)
    if np.prod(shape, dtype=float) > max(_MOST_GROWTH * hu.size, MAX_VOXELS / 20):
        raise InputError("The volume is too oblique to be straightened within the limit on memory.")
    to_stored = np.linalg.inv(steps.T)
    return resample_affine(hu, to_stored * spacing, to_stored @ (low - origin), shape), low


def straighten(hu: np.ndarray, steps_lps_mm: np.ndarray, origin_lps_mm: np.ndarray) -> Scan:
    """Orient a volume along the patient's axes. Row `a` of `steps_lps_mm` is one step along array axis `a`.

    Flips and quarter turns are exact. Oblique and tilted volumes are resampled.
    """
    steps = steps_lps_mm[:, ::-1]
    order = list(max(itertools.permutations(range(3)), key=lambda axes: np.abs(steps[list(axes), range(3)]).prod()))
    hu, steps, origin = hu.transpose(order), steps[order], origin_lps_mm[::-1].astype(float)
    for axis in np.flatnonzero(np.diag(steps) < 0).tolist():
        origin += steps[axis] * (hu.shape[axis] - 1)
        steps[axis] *= -1
        hu = np.flip(hu, axis)

    spacing = np.diag(steps)
    drift = np.abs(steps - np.diag(spacing)).T @ hu.shape
    if (drift > _STRAIGHT_WITHIN_VOXELS * spacing).any():
        hu, origin = _resampled(hu, steps, origin)
    notes = (coarse_slices_note(spacing.max(), "apart"),) if spacing.max() > THICK_SLICE_MM else ()
    return Scan(np.ascontiguousarray(hu), Grid(triple(spacing), triple(origin[::-1])), notes)
