"""A CT scan, and the one coordinate convention.

Arrays are (z, y, x), with z towards the head, y towards the back and x towards the patient's left. A name ending
in `_lps_mm` is a DICOM patient coordinate, ordered (x, y, z). Every other triple is ordered like the array.
"""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

UNSEEN = -2048
"""The value of a voxel that was not imaged: a gap, padding, or a corner left by straightening an oblique scan."""

Triple = tuple[float, float, float]
Direction = tuple[int, int, int]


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


@dataclass(frozen=True, eq=False)
class Scan:
    """Hounsfield units as int16, on a grid along the patient's axes."""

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

    @cached_property
    def key(self) -> str:
        """The scan's identity, from its values and geometry: UIDs may be empty or reused, and paths change."""
        geometry = np.round([*self.hu.shape, *self.grid.spacing_mm, *self.grid.origin_lps_mm], 3) + 0.0
        digest = hashlib.sha256(geometry.astype("<f8").tobytes())
        digest.update(np.ascontiguousarray(self.hu, "<i2").data)
        return digest.hexdigest()[:32]

    def slice_number(self, lps_mm: ArrayLike) -> int:
        """The DICOM instance number, or else the axial slice counted from the feet, starting at 1."""
        if self.slice_numbers:
            z = np.asarray(lps_mm)[2]
            return min(self.slice_numbers, key=lambda pair: abs(pair[0] - z))[1]
        return int(np.clip(round(self.grid.to_index(lps_mm)[0]), 0, len(self.hu) - 1)) + 1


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
