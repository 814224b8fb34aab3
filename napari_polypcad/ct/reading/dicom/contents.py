"""What listing learns about DICOM files. None of it names a patient, so it can be remembered."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from napari_polypcad.ct.scan import Position

IMAGE = np.dtype(
    [
        ("position_lps_mm", "f8", 3),  # NaN if the file has none
        ("frame", "i4"),  # counted from 0 within its file
        ("acquisition", "f8"),  # AcquisitionNumber
        ("instance", "f8"),  # InstanceNumber
        ("time", "f8"),  # AcquisitionTime, as HHMMSS
        ("checksum", "u4"),  # equal for copies of one slice
    ]
)
"""One row for each slice: a classic file, or a frame of an enhanced one."""


class Kind(IntEnum):
    """How far a series is from what the scanner measured. Lower is better."""

    ORIGINAL = 0
    DERIVED = 1
    """Axial slices that were processed, or only anonymised or compressed."""
    REFORMAT = 2
    MATERIAL_MAP = 3
    """From dual energy, such as virtual non-contrast, which removes the tagging of fluid and stool."""
    PROJECTION = 4
    """Such as a maximum intensity projection (MIP). It has no thin wall to search."""


@dataclass(frozen=True)
class Stack:
    """What the slices of one series share."""

    patient_key: str
    study_key: str
    uid: str
    number: str
    description: str
    position: Position | None
    kind: int
    """A `Kind`."""
    shape: tuple[int, int]
    cosines: tuple[float, ...]
    """ImageOrientationPatient; empty if the file has none."""
    spacing_mm: tuple[float, ...]
    """PixelSpacing; empty if the file has none."""
    thickness_mm: float
    """0 if the file has none."""

    @property
    def normal(self) -> np.ndarray:
        return normal_of(self.cosines)


def normal_of(cosines: tuple[float, ...]) -> np.ndarray:
    """The direction in which slices are stacked; towards the head if the orientation is not given."""
    ax, ay, az, bx, by, bz = cosines or (1, 0, 0, 0, 1, 0)
    return np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], float)


def has_positions(positions_lps_mm: np.ndarray) -> bool:
    """Whether most of these (n, 3) slice positions are given, and not as the zeros that converters fill in."""
    is_given = np.isfinite(positions_lps_mm).all(axis=1)
    return bool(is_given.mean() > 0.5 and positions_lps_mm[is_given].any())


@dataclass(frozen=True, eq=False)
class Part:
    """The slices of one stack that lie in one folder."""

    stack: Stack
    folder: str
    """Relative to the folder or zip that was listed, and ending in a slash unless it is empty."""
    names: list[str]
    """The file of each row of `images`."""
    images: np.ndarray


@dataclass(eq=False)
class Contents:
    """Some files, sorted by what they are. Names are relative to the folder or zip that was listed."""

    parts: list[Part] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    stubs: list[str] = field(default_factory=list)
    """Files too short to tell what they were."""
    modalities: list[str] = field(default_factory=list)
    """Of the sound DICOM files that are no CT."""

    def add(self, other: "Contents", prefix: str = "") -> None:
        """Take in the contents of the subfolder `prefix`."""
        self.parts += [Part(part.stack, prefix + part.folder, part.names, part.images) for part in other.parts]
        self.damaged += [prefix + name for name in other.damaged]
        self.stubs += [prefix + name for name in other.stubs]
        self.modalities += other.modalities
