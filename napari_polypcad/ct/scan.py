"""A CT scan, and the one coordinate convention.

Arrays are (z, y, x), with z towards the head, y towards the back and x towards the patient's left. A name ending
in `_lps_mm` is a DICOM patient coordinate, ordered (x, y, z). Every other triple is ordered like the array.
"""

import base64
import hashlib
import json
import zlib
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

UNSEEN = -2048
"""The value of a voxel that was not imaged: a gap, padding, or a corner left by straightening an oblique scan."""

Triple = tuple[float, float, float]
Direction = tuple[int, int, int]
Position = Literal["supine", "prone", "left decubitus", "right decubitus"]
"""How the patient lay: on the back, the front, the left side or the right side."""

_SKETCH_STEP_MM = 8.0  # a colon of 2 litres covers about 4,000 points
_SKETCH_GAS_HU = -500  # halfway between gas and tissue, where blurring does not move the wall
_NOT_IMAGED, _NO_GAS, _GAS = range(3)
_SAME_GAS_DICE = 0.85  # a reformat with 3 mm slices gives over 0.9, and supine against prone under 0.5
_FEWEST_GAS_POINTS = 20


def triple(values: ArrayLike) -> Triple:
    first, second, third = np.asarray(values, float).tolist()
    return first, second, third


@dataclass(frozen=True)
class Grid:
    """Where the voxels of an array lie in the patient."""

    spacing_mm: Triple
    origin_lps_mm: Triple

    @property
    def origin_mm(self) -> Triple:
        """The origin in array order, as napari takes it."""
        return self.origin_lps_mm[::-1]

    @property
    def voxel_ml(self) -> float:
        return float(np.prod(self.spacing_mm)) / 1000

    def to_lps(self, index: ArrayLike) -> np.ndarray:
        """Patient coordinates of (..., 3) array indices, which may be fractional."""
        return (np.asarray(index, float) * self.spacing_mm)[..., ::-1] + self.origin_lps_mm

    def to_index(self, lps_mm: ArrayLike) -> np.ndarray:
        """Fractional array indices of (..., 3) patient coordinates."""
        return (np.asarray(lps_mm, float) - self.origin_lps_mm)[..., ::-1] / self.spacing_mm

    def shifted(self, index: ArrayLike) -> "Grid":
        """The grid of a crop that starts at `index`."""
        return Grid(self.spacing_mm, triple(self.to_lps(index)))


@dataclass(frozen=True)
class Details:
    """Who was scanned and when, for display only: it is never stored or logged. What the files lack is empty."""

    patient_name: str = ""
    """As "Family, Given"."""
    patient_id: str = ""
    birth_date: date | None = None
    sex: str = ""
    """M, F or O."""
    study_date: date | None = None
    study_uid: str = ""


@dataclass(frozen=True, eq=False)
class Scan:
    """A CT volume. `hu` is (z, y, x) int16 in Hounsfield units, on a `grid` along the patient's axes."""

    hu: np.ndarray
    grid: Grid
    notes: tuple[str, ...] = ()
    """What the reader must know, such as missing slices."""
    tagged_gravity: Direction | None = None
    """Down, according to the file's patient position. Fluid levels overrule it."""
    patient_key: str = ""
    """A one-way hash that is equal for scans of one patient; empty if the file does not say who that is."""
    headers: tuple[Any, ...] = field(default=(), repr=False)
    """The DICOM datasets without their pixels. They hold patient details and serve the report alone."""
    slice_numbers: tuple[tuple[float, int], ...] = field(default=(), repr=False)
    """Each axial DICOM slice's z in mm, and the number that other viewers show for it."""
    position: Position | None = None
    """According to the series' description, its header or the file's name."""
    details: Details = field(default=Details(), repr=False)
    study_key: str = ""
    """A one-way hash that is equal for scans of one examination; empty if the file does not say."""
    is_oriented: bool = True
    """False if the file does not say which side of the patient is which, so that no side or segment can be named."""
    clipped_at_hu: int | None = None
    """The value at which brighter voxels were cut off, if the scan was saved through a display window."""

    @cached_property
    def key(self) -> str:
        """The scan's identity, from its values and geometry: UIDs may be empty or reused, and paths change."""
        geometry = np.round([*self.hu.shape, *self.grid.spacing_mm, *self.grid.origin_lps_mm], 3) + 0.0
        digest = hashlib.sha256(geometry.astype("<f8").tobytes())
        digest.update(np.ascontiguousarray(self.hu, "<i2").data)
        return digest.hexdigest()[:32]

    @cached_property
    def acquisition(self) -> str:
        """A few kilobytes of text for `same_acquisition`: the position, and a coarse map of the gas in the body."""
        origin, spacing = np.array(self.grid.origin_mm), np.array(self.grid.spacing_mm)
        first = np.ceil(origin / _SKETCH_STEP_MM).astype(int)
        last = np.floor((origin + spacing * (np.array(self.hu.shape) - 1)) / _SKETCH_STEP_MM).astype(int)
        lattice_mm = [np.arange(first[axis], last[axis] + 1) * _SKETCH_STEP_MM for axis in range(3)]
        indices = [np.rint((lattice_mm[axis] - origin[axis]) / spacing[axis]).astype(int) for axis in range(3)]
        hu = self.hu[np.ix_(*indices)]
        is_tissue = hu > _SKETCH_GAS_HU
        # Air outside the body is alike in every scan, so gas counts only with tissue to its left and right.
        has_tissue_before = np.logical_or.accumulate(is_tissue, axis=2)
        has_tissue_after = np.logical_or.accumulate(is_tissue[..., ::-1], axis=2)[..., ::-1]
        is_gas = ~is_tissue & has_tissue_before & has_tissue_after
        kinds = np.select([hu == UNSEEN, is_gas], [_NOT_IMAGED, _GAS], _NO_GAS).astype(np.uint8)
        packed = base64.b64encode(zlib.compress(kinds.tobytes())).decode()
        return json.dumps({"position": self.position, "first": first.tolist(), "shape": kinds.shape, "kinds": packed})

    def slice_number(self, lps_mm: ArrayLike) -> int:
        """The DICOM instance number, or else the axial slice counted from the feet, starting at 1."""
        if self.slice_numbers:
            z = np.asarray(lps_mm)[2]
            return min(self.slice_numbers, key=lambda pair: abs(pair[0] - z))[1]
        return int(np.clip(round(self.grid.to_index(lps_mm)[0]), 0, len(self.hu) - 1)) + 1


def _sketch_between(sketch: dict[str, Any], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    kinds = np.frombuffer(zlib.decompress(base64.b64decode(sketch["kinds"])), np.uint8).reshape(sketch["shape"])
    return kinds[tuple(map(slice, low - sketch["first"], high - sketch["first"]))]


def same_acquisition(one: str, other: str) -> bool:
    """Whether two values of `Scan.acquisition` come from one pass through the scanner.

    A copy, a conversion, another slice thickness and a reformat all show gas in the same places. In another
    position or at another time the gas has moved.
    """
    if one == other:
        return True
    sketches = [json.loads(one), json.loads(other)]
    if len({sketch["position"] for sketch in sketches} - {None}) > 1:
        return False
    low = np.max([sketch["first"] for sketch in sketches], axis=0)
    high = np.min([np.add(sketch["first"], sketch["shape"]) for sketch in sketches], axis=0)
    if (high <= low).any():
        return False
    kinds = np.stack([_sketch_between(sketch, low, high) for sketch in sketches])
    is_gas = (kinds == _GAS) & (kinds != _NOT_IMAGED).all(axis=0)
    shared = np.count_nonzero(is_gas.all(axis=0))
    return bool(shared >= _FEWEST_GAS_POINTS and 2 * shared / np.count_nonzero(is_gas) >= _SAME_GAS_DICE)


def box_around(centre: ArrayLike, reach: ArrayLike, shape: tuple[int, ...]) -> tuple[slice, ...]:
    """The part of an array of `shape` within `reach` voxels of the index `centre`."""
    low = np.clip(np.floor(np.asarray(centre) - np.asarray(reach)), 0, shape).astype(int)
    high = np.clip(np.ceil(np.asarray(centre) + np.asarray(reach)) + 1, 0, shape).astype(int)
    return tuple(slice(start, stop) for start, stop in zip(low.tolist(), high.tolist(), strict=True))


def box_of(mask: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """The bounding box of a 3D mask that is not empty, widened by `margin` voxels."""
    plane = np.asarray(mask.any(axis=0))
    spans = [np.flatnonzero(line) for line in (mask.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0))]
    return tuple(
        slice(max(int(span[0]) - margin, 0), min(int(span[-1]) + 1 + margin, size))
        for span, size in zip(spans, mask.shape, strict=True)
    )


def corner_of(box: tuple[slice, ...]) -> np.ndarray:
    return np.array([side.start for side in box])
