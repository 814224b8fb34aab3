"""Whether a header's spacing and orientation can be believed, and what the user states in their place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_polypcad.ct.scan import Scan, Triple, box_of, triple
from napari_polypcad.errors import InputError

MAX_EXTENT_MM = 2500.0
MAX_BODY_LITRES = 500.0
"""Of the box around the body, on which detection's memory depends. A whole tall adult's is about 350."""
_WIDEST_BODY_MM = 900.0  # the widest bore of a scanner
_FINEST_MM = 0.2  # with a length under `_SHORTEST_MM`, finer voxels mean that the numbers are no millimetres
_SHORTEST_MM = 100.0
_COARSEST_MM = 5.0  # along two of the three axes
_STATED_RANGE_MM = (0.1, 20.0)
_SAME_WITHIN = 0.01  # a typed spacing is rounded
_FLATTEST = 0.1  # of the volume of a voxel with right angles
_TISSUE_HU = -400
_TOWARDS = {"L": (1, 0, 0), "R": (-1, 0, 0), "P": (0, 1, 0), "A": (0, -1, 0), "S": (0, 0, 1), "I": (0, 0, -1)}
NO_ORIENTATION = "The file does not say which side of the patient is which"


class UnknownSpacing(InputError):
    """The header's voxel spacing is absent or cannot be right. The scan can be read once the user states it."""

    def __init__(self, sentence: str, suggested_mm: Triple | None = None) -> None:
        super().__init__(sentence)
        self.suggested_mm = suggested_mm
        """The likeliest spacing along the file's axes, if there is one."""


def unknown_spacing(cause: str, suggested_mm: Triple | None = None) -> UnknownSpacing:
    return UnknownSpacing(f"{cause}, so no size can be measured until the spacing is stated.", suggested_mm)


def described(spacing_mm: Sequence[float] | np.ndarray) -> str:
    return " × ".join(f"{value:.4g}" for value in spacing_mm) + " mm"


@dataclass(frozen=True)
class Stated:
    """What the user says about a scan's geometry; see `ScanSource.stating`."""

    spacing_mm: Triple | None = None
    orientation: str | None = None

    def __bool__(self) -> bool:
        return bool(self.spacing_mm or self.orientation)

    @classmethod
    def checked(cls, spacing_mm: Sequence[float] | None, orientation: str | None) -> "Stated":
        spacing = None if spacing_mm is None else np.ravel(spacing_mm).astype(float)
        low, high = _STATED_RANGE_MM
        if spacing is not None and (len(spacing) not in (1, 3) or not ((spacing >= low) & (spacing <= high)).all()):
            raise InputError(f"The spacing must be one or three numbers from {low:g} to {high:g} mm.")
        letters = (orientation or "").strip().upper()
        if letters and (len(letters) != 3 or not all(set(letters) & set(axis) for axis in ("LR", "PA", "SI"))):
            raise InputError("The orientation must be three letters: L or R, P or A, and S or I, such as LPS.")
        return cls(None if spacing is None else triple(np.broadcast_to(spacing, 3)), letters or None)


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a header puts a volume, and what is doubtful about that."""

    steps_lps_mm: np.ndarray
    """(3, 3): row `a` is one step along array axis `a`. The file's own axes are in the reverse order."""
    origin_lps_mm: np.ndarray
    spacing_doubt: UnknownSpacing | None = None
    orientation_doubt: str = ""
    """The first half of a sentence; empty if there is no doubt."""
    notes: tuple[str, ...] = ()
    may_be_default: bool = True
    """False if 1 mm and an origin at 0 are to be believed."""

    @property
    def spacing_mm(self) -> Triple:
        """Along the file's axes."""
        return triple(np.linalg.norm(self.steps_lps_mm, axis=1)[::-1])

    @property
    def is_possible(self) -> bool:
        is_finite = np.isfinite(self.steps_lps_mm).all() and np.isfinite(self.origin_lps_mm).all()
        return bool(is_finite and abs(np.linalg.det(self.steps_lps_mm)) > _FLATTEST * np.prod(self.spacing_mm))

    def is_default(self, shape: Sequence[int]) -> bool:
        """Whether this is what programs write for a bare array: pixels of 1 mm, with a corner at 0."""
        if not self.is_possible or np.count_nonzero(self.steps_lps_mm.round(6)) != 3:
            return False
        if np.count_nonzero(np.isclose(self.spacing_mm, 1, rtol=0, atol=1e-6)[:2]) < 2:
            return False
        zero_at = np.linalg.solve(self.steps_lps_mm.T, -self.origin_lps_mm)
        last = np.array(shape) - 1
        return bool((np.isclose(zero_at, 0) | np.isclose(zero_at, last)).all())


def _implausible(placement: Placement, shape: Sequence[int]) -> UnknownSpacing | None:
    spacing = np.array(placement.spacing_mm)
    length_mm, typical_mm = (spacing * shape[::-1]).max(), np.median(spacing)
    if typical_mm < _FINEST_MM and length_mm < _SHORTEST_MM:
        mm_per_unit = 10 if typical_mm > _FINEST_MM / 20 else 1000
        unit = "centimetres" if mm_per_unit == 10 else "metres"
        cause = f"The header's voxels of {described(spacing)} are too small for a patient and may be in {unit}"
        return unknown_spacing(cause, triple((spacing * mm_per_unit).round(6)))
    if typical_mm > _COARSEST_MM:
        return unknown_spacing(
            f"The header's voxels of {described(spacing)} are above the limit of {_COARSEST_MM:g} mm"
        )
    if length_mm > MAX_EXTENT_MM:
        return unknown_spacing(f"By its header the volume is {length_mm:.0f} mm long, too long for a patient")
    return None


def _with_spacing(placement: Placement, spacing_mm: Triple) -> Placement:
    factors = np.divide(spacing_mm, placement.spacing_mm)
    # If all is wrong by one factor, the unit was wrong, and the origin is in that unit too.
    is_other_unit = np.allclose(factors, factors[0], rtol=_SAME_WITHIN)
    return replace(
        placement,
        steps_lps_mm=placement.steps_lps_mm * factors[::-1, None],
        origin_lps_mm=placement.origin_lps_mm * (factors[0] if is_other_unit else 1),
        spacing_doubt=None,
        notes=(*placement.notes, f"Sizes rest on a spacing of {described(spacing_mm)} that the user stated."),
    )


def _with_orientation(placement: Placement, letters: str) -> Placement:
    steps = np.array([_TOWARDS[letter] for letter in letters]) * np.array(placement.spacing_mm)[:, None]
    notes = (*placement.notes, f"Sides rest on the orientation {letters} that the user stated.")
    return replace(placement, steps_lps_mm=steps[::-1], orientation_doubt="", notes=notes)


def settled(placement: Placement, shape: Sequence[int], stated: Stated) -> Placement:
    """The placement to read a volume of `shape` with. Raises `UnknownSpacing` if sizes would rest on a guess."""
    if not placement.is_possible:
        doubt = unknown_spacing("The header's voxel spacing or orientation is missing or impossible")
        placement = Placement(np.eye(3)[::-1], np.zeros(3), doubt, NO_ORIENTATION)
    elif placement.spacing_doubt is None and placement.may_be_default and placement.is_default(shape):
        doubt = unknown_spacing("The header holds only the default spacing of 1 mm, as when a bare array is saved")
        placement = replace(placement, spacing_doubt=doubt, orientation_doubt=NO_ORIENTATION)
    if stated.spacing_mm:
        placement = _with_spacing(placement, stated.spacing_mm)
    if stated.orientation:
        placement = _with_orientation(placement, stated.orientation)
    if question := placement.spacing_doubt or _implausible(placement, shape):
        raise question
    return placement


def without_sides(scan: Scan, cause: str) -> Scan:
    note = f"{cause}: left and right may be swapped, and no segment is named until the orientation is stated."
    return replace(scan, is_oriented=False, notes=(*scan.notes, note))


def check_body(scan: Scan) -> Scan:
    """Refuse a scan in which the body is larger than any patient's, before detection allocates for it."""
    stride = 4
    is_tissue = scan.hu[::stride, ::stride, ::stride] > _TISSUE_HU
    voxels = [side.stop - side.start for side in box_of(is_tissue)]
    length_mm, depth_mm, width_mm = np.multiply(voxels, scan.grid.spacing_mm) * stride
    if max(depth_mm, width_mm) > _WIDEST_BODY_MM:
        raise unknown_spacing(f"At this spacing the body is {max(depth_mm, width_mm):.0f} mm wide, more than a scanner")
    if (litres := length_mm * depth_mm * width_mm / 1e6) > MAX_BODY_LITRES:
        raise InputError(f"The body's box holds {litres:.0f} litres, above the limit of {MAX_BODY_LITRES:.0f}.")
    return scan
