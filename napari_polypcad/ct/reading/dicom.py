"""DICOM series in folders and zips. Slices are placed by position alone, never by number or SliceLocation."""

import hashlib
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import iter_pixels

from napari_polypcad.ct.reading.geometry import (
    MIN_SLICES,
    THICK_SLICE_MM,
    check_size,
    stack_slices,
    straighten,
    to_hu,
)
from napari_polypcad.ct.scan import UNSEEN, Direction, Scan
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress

MAX_FILES = 100_000
MAX_UNPACKED_BYTES = 20 * 2**30
_GRAVITY_BY_POSITION: dict[str, Direction] = {"S": (0, 1, 0), "P": (0, -1, 0), "DL": (0, 0, 1), "DR": (0, 0, -1)}

File = Path | zipfile.Path


@dataclass
class Series:
    """The files of one stack of parallel CT images."""

    description: str
    files: list[str] = field(default_factory=list)
    """Names relative to the folder or zip."""
    frames: int = 0
    unreadable: int = 0
    """Files beside these that start as DICOM but have no usable header."""


@contextmanager
def _opened(container: Path) -> Iterator[File]:
    # pydicom's warnings quote tag values, which may be patient details.
    with warnings.catch_warnings(action="ignore"):
        if container.is_dir():
            yield container
            return
        try:
            archive = zipfile.ZipFile(container)
        except zipfile.BadZipFile as error:
            raise InputError("The zip is damaged or cut short.") from error
        with archive:
            if any(entry.flag_bits & 1 for entry in archive.infolist()):
                raise InputError("The zip is locked with a password; unpack it first.")
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"The zip unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB.")
            yield zipfile.Path(archive)


def _file_names(root: File, *, nested: bool) -> list[str]:
    if isinstance(root, zipfile.Path):
        names = [entry.filename for entry in root.root.infolist() if not entry.is_dir()]
    else:
        names = [str(path.relative_to(root)) for path in root.glob("**/*" if nested else "*") if path.is_file()]
    if len(names) > MAX_FILES:
        raise InputError(f"There are {len(names):,} files here, above the limit of {MAX_FILES:,}.")
    return sorted(names)


def is_dicom(file: File) -> bool:
    """Whether the file has the DICOM mark, or starts with a data element as files without a preamble do."""
    with file.open("rb") as stream:
        start = stream.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def _of_frame(header: pydicom.Dataset, frame: int, group: str, keyword: str, default: Any = None) -> Any:
    """A value that enhanced multi-frame files keep in a functional group, and classic files at the top."""
    for sequence, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        if header.get(sequence) and header[sequence][index].get(group):
            header = header[sequence][index][group][0]
            break
    value = header.get(keyword)
    return default if value in (None, "") else value


def _plane(header: pydicom.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors down a column and along a row, and the pixel spacing in those directions."""
    cosines = np.array(_of_frame(header, 0, "PlaneOrientationSequence", "ImageOrientationPatient"), float)
    spacing = np.array(_of_frame(header, 0, "PixelMeasuresSequence", "PixelSpacing"), float)
    return cosines.reshape(2, 3)[::-1], spacing.reshape(2)


def _patient_key(header: pydicom.Dataset) -> str:
    details = [str(header.get(keyword, "")) for keyword in ("PatientID", "PatientName", "PatientBirthDate")]
    return hashlib.sha256("\n".join(details).encode()).hexdigest()[:16] if any(details) else ""


def find_series(container: Path, progress: Progress, *, nested: bool = True) -> list[Series]:
    """The CT stacks in a folder or zip. Scouts, reports and stray files are passed over."""
    stacks: dict[tuple[Any, ...], Series] = {}
    other_modalities, unreadable = set(), 0
    with _opened(container) as root:
        names = _file_names(root, nested=nested)
        for done, name in enumerate(names):
            progress("Listing files", done / len(names))
            try:
                if not is_dicom(root / name):
                    continue
                with (root / name).open("rb") as stream:
                    header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
                if header.get("Modality") != "CT":
                    other_modalities.add(str(header.get("Modality") or ""))
                    continue
                if {"LOCALIZER", "SCREEN SAVE"} & set(header.get("ImageType") or ()):
                    continue
                directions, spacing = _plane(header)
                uid = header.get("SeriesInstanceUID") or (Path(name).parent, header.get("SeriesNumber"))
                position = header.get("PatientPosition", "")
                geometry = (header.Rows, header.Columns, *directions.round(2).flat, *spacing.round(2))
                key = (_patient_key(header), uid, position, *geometry)
                frames = int(header.get("NumberOfFrames") or 1)
            except Exception:  # pydicom raises many kinds on a damaged file; the reader is told of it
                unreadable += 1
                continue
            words = (f"series {header.get('SeriesNumber') or '?'}", header.get("SeriesDescription"), position)
            series = stacks.setdefault(key, Series(" ".join(str(word) for word in words if word)))
            series.files.append(name)
            series.frames += frames

    if found := [replace(series, unreadable=unreadable) for series in stacks.values() if series.frames >= MIN_SLICES]:
        return found
    if stacks:
        longest = max(series.frames for series in stacks.values())
        raise InputError(f"The longest CT series here has {longest} slice(s), too few to hold a colon.")
    if unreadable:
        raise InputError("The DICOM files here are damaged, or lack their orientation and pixel spacing.")
    if other_modalities - {""}:
        raise InputError(f"The DICOM files here are {', '.join(sorted(other_modalities - {''}))}, not CT.")
    raise InputError("There is no CT scan here: expected DICOM, NIfTI, NRRD or MHA.")


def _frames(header: pydicom.Dataset) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each frame's HU and position."""
    if "TransferSyntaxUID" not in header.file_meta:
        header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    frames = []
    for n, stored in enumerate(iter_pixels(header)):
        slope = float(_of_frame(header, n, "PixelValueTransformationSequence", "RescaleSlope", 1))
        intercept = float(_of_frame(header, n, "PixelValueTransformationSequence", "RescaleIntercept", 0))
        hu = to_hu(stored, slope, intercept)
        # A padding value in the range of real air would punch holes in the lumen.
        if (
            isinstance(padding := header.get("PixelPaddingValue"), int)
            and not -1100 < padding * slope + intercept < 3071
        ):
            hu[stored == padding] = UNSEEN
        position = np.array(_of_frame(header, n, "PlanePositionSequence", "ImagePositionPatient"), float)
        frames.append((hu, position.reshape(3)))
    return frames


def read_series(container: Path, series: Series, progress: Progress) -> Scan:
    """Read one series. A slice that cannot be decoded becomes a gap, and is reported."""
    frames: list[tuple[np.ndarray, np.ndarray]] = []
    headers: list[pydicom.Dataset] = []
    numbers: list[Any] = []
    unreadable = series.unreadable
    with _opened(container) as root:
        for done, name in enumerate(series.files):
            progress("Reading", done / len(series.files))
            try:
                with (root / name).open("rb") as stream:
                    dataset = pydicom.dcmread(stream, force=True)
                check_size((series.frames, dataset.Rows, dataset.Columns))
                own = _frames(dataset)
                numbers += range(1, len(own) + 1) if len(own) > 1 else [dataset.get("InstanceNumber")]
                frames += own
                del dataset.PixelData
                headers.append(dataset)
            except InputError:
                raise
            except Exception:  # as in find_series
                unreadable += 1
        if not frames:
            raise InputError("No slice of the series could be decoded and placed: the files are damaged or incomplete.")
        header = headers[0]
        directions, spacing = _plane(header)
        thickness = float(_of_frame(header, 0, "PixelMeasuresSequence", "SliceThickness", 0))
        gravity = _GRAVITY_BY_POSITION.get(str(header.get("PatientPosition", ""))[2:])
        patient_key = _patient_key(header)

    positions = np.array([position for _, position in frames])
    volume, origin, step, notes = stack_slices([hu for hu, _ in frames], positions, np.cross(*directions))
    frames.clear()
    scan = straighten(volume, np.vstack([step, directions * spacing[:, None]]), origin)
    if unreadable:
        notes.append(f"{unreadable} DICOM file(s) could not be read; any slices in them are missing.")
    if thickness > THICK_SLICE_MM >= max(scan.grid.spacing_mm):
        notes.append(f"Slices are {thickness:.1f} mm thick: polyps under {3 * thickness:.0f} mm may be missed.")
    is_numbered = None not in numbers and len(set(numbers)) > len(numbers) / 2 and abs(directions[:, 2]).max() < 1e-3
    slice_numbers = tuple(zip(positions[:, 2].tolist(), map(int, numbers), strict=True)) if is_numbered else ()
    return Scan(scan.hu, scan.grid, (*notes, *scan.notes), gravity, patient_key, tuple(headers), slice_numbers)
