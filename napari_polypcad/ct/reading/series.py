"""Sort the files of a folder or zip into CT series."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydicom
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, LegacyConvertedEnhancedCTImageStorage

from napari_polypcad.ct.reading.containers import File, file_names, is_dicom, opened
from napari_polypcad.ct.reading.geometry import MIN_SLICES
from napari_polypcad.ct.reading.headers import of_frame, patient_key_of, plane_of
from napari_polypcad.errors import InputError, NoColonScan
from napari_polypcad.progress import Progress

_CT_IMAGES = (CTImageStorage, EnhancedCTImageStorage, LegacyConvertedEnhancedCTImageStorage)
_PREAMBLE_BYTES = 132


@dataclass(frozen=True)
class Series:
    """The files of one stack of parallel CT images."""

    description: str
    uid: str
    files: tuple[str, ...]
    """Names relative to the folder or zip."""
    frames: int
    unreadable: int
    """Damaged files that may have belonged to it."""


@dataclass(frozen=True)
class _Image:
    name: str
    stack: tuple[Any, ...]
    """Equal for the images of one series."""
    description: str
    uid: str
    frames: int
    position: tuple[float, ...]
    acquisition: str


def _identify(file: File, name: str) -> _Image | str:
    """A CT image, or else the modality of another sound file. A damaged file raises."""
    with file.open("rb") as stream:
        header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
        has_pixels = bool(stream.read(1))
    modality, kind = (
        str(header.get("Modality") or ""),
        header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID"),
    )
    may_be_slice = kind is None or any(known.startswith(kind) for known in _CT_IMAGES)
    if modality != "CT" and (len(modality) > 1 or not may_be_slice):
        return modality
    has_geometry = of_frame(header, 0, "PlaneOrientationSequence", "ImageOrientationPatient") is not None
    if {"LOCALIZER", "SCREEN SAVE"} & set(header.get("ImageType") or ()) or not (may_be_slice or has_geometry):
        return ""
    if not (has_pixels or header.file_meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian):
        raise ValueError("cut short")
    directions, spacing = plane_of(header)
    uid, number, position = (
        str(header.get("SeriesInstanceUID") or ""),
        header.get("SeriesNumber"),
        header.get("PatientPosition", ""),
    )
    geometry = (header.Rows, header.Columns, *directions.round(2).flat, *spacing.round(2))
    return _Image(
        name=name,
        stack=(patient_key_of(header), uid or (Path(name).parent, number), position, *geometry),
        description=" ".join(
            str(word) for word in (f"series {number or '?'}", header.get("SeriesDescription"), position) if word
        ),
        uid=uid,
        frames=int(header.get("NumberOfFrames") or 1),
        position=tuple(of_frame(header, 0, "PlanePositionSequence", "ImagePositionPatient")),
        acquisition=str(header.get("AcquisitionNumber") or ""),
    )


def _passes(images: list[_Image]) -> dict[str, list[_Image]]:
    """Some scanners put two passes over the patient in one series; others number each slab of one pass."""
    by_acquisition = defaultdict(list)
    for image in images:
        by_acquisition[f" pass {image.acquisition}"].append(image)
    is_repeated = len({image.position for image in images}) < 0.75 * len(images)
    return by_acquisition if is_repeated and len(by_acquisition) > 1 else {"": images}


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _series(images: list[_Image], suffix: str, damaged: list[str], stubs: list[str], folders: set[Path]) -> Series:
    """A damaged file counts against the series beside it, or against all if there is none. So do empty namesakes."""
    own, patterns = {Path(image.name).parent for image in images}, {_pattern(image.name) for image in images}
    lost = sum(Path(name).parent in own or Path(name).parent not in folders for name in damaged)
    lost += sum(
        _pattern(name) in patterns or (Path(name).parent in own and name.lower().endswith(".dcm")) for name in stubs
    )
    names, first = tuple(image.name for image in images), images[0]
    return Series(first.description + suffix, first.uid, names, sum(image.frames for image in images), lost)


def find_series(container: Path, progress: Progress, *, nested: bool = True) -> list[Series]:
    """The CT stacks in a folder or zip. Scouts, reports and stray files are passed over."""
    stacks = defaultdict(list)
    other_modalities, damaged, stubs = set(), [], []
    with opened(container) as root:
        names = file_names(root, nested=nested)
        for done, name in enumerate(names):
            progress("Listing files", done / len(names))
            try:
                if not is_dicom(root / name):
                    with (root / name).open("rb") as stream:
                        stubs += [name] if len(stream.read(_PREAMBLE_BYTES)) < _PREAMBLE_BYTES else []
                elif isinstance(image := _identify(root / name, name), str):
                    other_modalities.add(image)
                else:
                    stacks[image.stack].append(image)
            except Exception:  # pydicom raises many kinds on a damaged file; the reader is told of it
                damaged.append(name)

    folders = {Path(image.name).parent for images in stacks.values() for image in images}
    every = [
        _series(own, suffix, damaged, stubs, folders)
        for images in stacks.values()
        for suffix, own in _passes(images).items()
    ]
    if found := [series for series in every if series.frames >= MIN_SLICES]:
        return found
    if damaged:
        raise InputError("The DICOM files here are damaged, or lack their position, orientation or pixel spacing.")
    if every:
        raise NoColonScan(
            f"The longest CT series here has {max(s.frames for s in every)} slice(s), too few to hold a colon."
        )
    if other_modalities - {""}:
        raise NoColonScan(f"The DICOM files here are {', '.join(sorted(other_modalities - {''}))}, not CT.")
    raise NoColonScan("There is no CT scan here: expected DICOM, NIfTI, NRRD or MHA.")
