"""Turn stored values and their geometry into a scan in the package's convention."""

import itertools
from collections.abc import Iterable

import numpy as np

from napari_polypcad.ct.geometry.sampling import resample_affine
from napari_polypcad.ct.scan import UNSEEN, Grid, Scan, triple
from napari_polypcad.errors import InputError, NoColonScan

MAX_VOXELS = 2_000_000_000
MAX_EXTENT_MM = 2500.0
MIN_SLICES = 8
MAX_BRIDGE_MM = 5.01
"""Slices up to this far apart are interpolated between."""
THICK_SLICE_MM = 3.0
_PADDING_BELOW_HU = -1450  # scanners pad with -1500 or less; noise in air stays above
_PADDING_ABOVE_HU = 31000  # the same padding read as unsigned; metal on an extended scale stays below
_STRAIGHT_WITHIN_VOXELS = 0.25
_SAME_SLICE_MM = 0.02


def to_hu(stored: np.ndarray, slope: float = 1.0, intercept: float = 0.0) -> np.ndarray:
    """Rescale one slice to int16 HU, with padding and NaN marked unseen."""
    values = stored.astype(np.float32) * np.float32(slope) + np.float32(intercept)
    return np.where(
        (values > _PADDING_BELOW_HU) & (values < _PADDING_ABOVE_HU), np.rint(np.minimum(values, 30000)), UNSEEN
    ).astype(np.int16)


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse, before any pixel is read, what is no volume or would not fit in memory."""
    described = "×".join(map(str, shape))
    if len(shape) != 3 or min(shape) < MIN_SLICES:
        raise NoColonScan(f"The image is {described}, but a CT volume has three axes of {MIN_SLICES} or more voxels.")
    if np.prod(shape, dtype=float) > MAX_VOXELS:
        raise InputError(f"The volume is {described}, above the limit of {MAX_VOXELS:,} voxels.")


def from_planes(
    planes: Iterable[np.ndarray],
    shape: tuple[int, ...],
    steps_lps_mm: np.ndarray,
    origin_lps_mm: np.ndarray,
    slope: float = 1.0,
    intercept: float = 0.0,
) -> Scan:
    """As `straighten`, from stored values a plane at a time, converted and flipped on their way into the volume."""
    hu = np.empty(shape, np.int16)
    backwards = steps_lps_mm[range(3), np.abs(steps_lps_mm).argmax(axis=1)] < 0
    table = None
    for target, stored in zip(np.flip(hu, tuple(np.flatnonzero(backwards).tolist())), planes, strict=True):
        kind, width = stored.dtype.kind, stored.dtype.itemsize
        if table is None and kind != "f" and width <= 2:  # looking values up is several times quicker
            table = to_hu(np.arange(256**width).astype(f"{kind}{width}"), slope, intercept)
        target[:] = to_hu(stored, slope, intercept) if table is None else table.take(stored, mode="wrap")
    corner = origin_lps_mm + (backwards * (np.array(shape) - 1)) @ steps_lps_mm
    return straighten(hu, np.where(backwards[:, None], -steps_lps_mm, steps_lps_mm), corner)


def straighten(hu: np.ndarray, steps_lps_mm: np.ndarray, origin_lps_mm: np.ndarray) -> Scan:
    """Orient a volume along the patient's axes. Row `a` of `steps_lps_mm` is one step along array axis `a`.

    Flips and quarter turns are exact. Oblique and tilted volumes are resampled.
    """
    lengths = np.linalg.norm(steps_lps_mm, axis=1)
    if not np.isfinite([*lengths, *origin_lps_mm]).all() or abs(np.linalg.det(steps_lps_mm)) <= 0.1 * lengths.prod():
        raise InputError("The header's voxel spacing or orientation is missing or impossible.")
    if (extent := (lengths * hu.shape).max()) > MAX_EXTENT_MM:
        raise InputError(f"By its header the volume is {extent:.0f} mm long, too long for a patient.")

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
        corners = origin + np.array(list(itertools.product(*[(0, size - 1) for size in hu.shape]))) @ steps
        low = corners.min(axis=0)
        shape = tuple((np.ptp(corners, axis=0) / spacing).astype(int) + 1)
        check_size(shape)
        to_stored = np.linalg.inv(steps.T)
        hu, origin = resample_affine(hu, to_stored * spacing, to_stored @ (low - origin), shape), low

    notes = []
    if spacing.max() > THICK_SLICE_MM:
        notes.append(f"Slices are {spacing.max():.1f} mm apart: polyps under {3 * spacing.max():.0f} mm may be missed.")
    return Scan(np.ascontiguousarray(hu), Grid(triple(spacing), triple(origin[::-1])), tuple(notes))


def stack_slices(
    slices: list[np.ndarray], positions_lps_mm: np.ndarray, normal: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
    """Order parallel slices and space them evenly: short gaps are bridged and long ones left unseen.

    Returns the volume, its first slice's position, the step between slices, and notes for the reader.
    """
    order = np.argsort(positions_lps_mm @ normal, kind="stable")
    repeated = np.diff(positions_lps_mm[order] @ normal, prepend=-np.inf) < _SAME_SLICE_MM
    for n in np.flatnonzero(repeated).tolist():
        if not np.array_equal(slices[order[n]], slices[order[n - 1]]):
            raise InputError("The series holds different images at one position; put each scan in its own folder.")
    order = order[~repeated]
    check_size((len(order), *slices[0].shape))
    positions = positions_lps_mm[order]
    heights = (positions - positions[0]) @ normal

    gaps = np.diff(heights)
    finest = np.quantile(gaps, 0.1, method="lower")
    count = round(heights[-1] / gaps[np.abs(gaps - finest) < 0.2 * finest].mean()) + 1
    check_size((count, *slices[0].shape))
    step = heights[-1] / (count - 1)
    bridge = max(MAX_BRIDGE_MM, 1.5 * float(np.median(gaps)))

    volume = np.full((count, *slices[0].shape), UNSEEN, np.int16)
    for k in range(count):
        n = min(int(np.searchsorted(heights, k * step, side="right")) - 1, len(gaps) - 1)
        below, above = slices[order[n]], slices[order[n + 1]]
        past = k * step - heights[n]
        if min(past, gaps[n] - past) < (0.05 if gaps[n] <= bridge else 0.5) * step:
            volume[k] = below if past < gaps[n] / 2 else above
        elif gaps[n] <= bridge:
            blend = np.rint(below + (above.astype(np.float32) - below) * (past / gaps[n]))
            volume[k] = np.where(np.minimum(below, above) > UNSEEN, blend, UNSEEN)

    notes = []
    if (bridged := (gaps > 1.5 * step) & (gaps <= bridge)).any():
        missing = int(np.rint(gaps[bridged] / step - 1).sum())
        notes.append(f"{missing} missing slice(s) were interpolated, across at most {gaps[bridged].max():.1f} mm.")
    axis = int(np.abs(normal).argmax())
    for n in np.flatnonzero(gaps > bridge).tolist():
        low, high = sorted(positions[n : n + 2, axis])
        notes.append(f"Not imaged, so not searched: {gaps[n]:.0f} mm from {'xyz'[axis]} = {low:.0f} to {high:.0f} mm.")
    return volume, positions[0], (positions[-1] - positions[0]) / (count - 1), notes
