"""Read a DICOM series. Slices are placed by position alone, never by number or SliceLocation."""

from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import iter_pixels

from napari_polypcad.ct.reading.containers import opened
from napari_polypcad.ct.reading.geometry import THICK_SLICE_MM, check_size, stack_slices, straighten, to_hu
from napari_polypcad.ct.reading.headers import details_of, of_frame, patient_key_of, plane_of, position_of, study_key_of
from napari_polypcad.ct.reading.series import Series
from napari_polypcad.ct.scan import UNSEEN, Direction, Scan
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress

_GRAVITY_BY_POSITION: dict[str, Direction] = {"S": (0, 1, 0), "P": (0, -1, 0), "DL": (0, 0, 1), "DR": (0, 0, -1)}


def _frames(header: pydicom.Dataset) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each frame's HU and position."""
    if "TransferSyntaxUID" not in header.file_meta:
        header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    frames = []
    for n, stored in enumerate(iter_pixels(header)):
        slope = float(of_frame(header, n, "PixelValueTransformationSequence", "RescaleSlope", 1))
        intercept = float(of_frame(header, n, "PixelValueTransformationSequence", "RescaleIntercept", 0))
        hu = to_hu(stored, slope, intercept)
        # A padding value in the range of real air would punch holes in the lumen.
        if (
            isinstance(padding := header.get("PixelPaddingValue"), int)
            and not -1100 < padding * slope + intercept < 3071
        ):
            hu[stored == padding] = UNSEEN
        position = np.array(of_frame(header, n, "PlanePositionSequence", "ImagePositionPatient"), float)
        frames.append((hu, position.reshape(3)))
    return frames


def read_series(container: Path, series: Series, progress: Progress) -> Scan:
    """Read one series. A slice that cannot be decoded becomes a gap, and is reported."""
    frames: list[tuple[np.ndarray, np.ndarray]] = []
    headers: list[pydicom.Dataset] = []
    numbers: list[Any] = []
    unreadable = series.unreadable
    with opened(container) as root:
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
            except (InputError, MemoryError):
                raise
            except Exception:  # as in find_series
                unreadable += 1
        if not frames:
            raise InputError("No slice of the series could be decoded and placed: the files are damaged or incomplete.")
        header = headers[0]
        directions, spacing = plane_of(header)
        thickness = float(of_frame(header, 0, "PixelMeasuresSequence", "SliceThickness", 0))
        gravity = _GRAVITY_BY_POSITION.get(str(header.get("PatientPosition", ""))[2:])
        patient_key = patient_key_of(header)
        about = position_of(header), details_of(header), study_key_of(header)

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
    return Scan(scan.hu, scan.grid, (*notes, *scan.notes), gravity, patient_key, tuple(headers), slice_numbers, *about)
