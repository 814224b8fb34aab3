"""The scans' images as our DICOM objects refer to them: tidied, and with nothing more than is needed."""

import copy
import re
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from pydicom.valuerep import DA, TM

from napari_polypcad.ct.reading.dicom.headers import number_of, numbers_of, text_of
from napari_polypcad.ct.reporting.model import Finding, Report
from napari_polypcad.ct.review.position import Position
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.decoding import silence_pydicom
from napari_polypcad.storage.files import replacing

SOFTWARE, SOFTWARE_VERSION = "napari-polypcad", version("napari-polypcad")
_UIDS = ("SOPInstanceUID", "SOPClassUID", "SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")
_LONGEST_TEXT = {"PatientID": 64, "StudyID": 16, "AccessionNumber": 16}
"""By DICOM PS3.5 table 6.2-1, as are the rules for names, dates and times below."""
_LONGEST_NAME, _NAME_PARTS, _NAME_SPELLINGS = 64, 5, 3
_SAME_EXTENT_MM = 8.0  # resampling moves a scan's edge by up to a thick slice


def can_refer_to(position: Position) -> bool:
    headers = position.scan.headers if position.scan else ()
    return bool(headers) and all(header.get(keyword) for header in headers for keyword in _UIDS)


def referable_positions(report: Report) -> list[Position]:
    """Those whose DICOM files are in reach; at least one."""
    silence_pydicom()
    positions = [position for position in report.study.positions if can_refer_to(position)]
    if not positions:
        raise InputError(
            "DICOM output needs DICOM input whose study, series, image and frame-of-reference UIDs are present."
        )
    return positions


def plain_text(text: str) -> str:
    """Without the control characters that DICOM forbids, and the bytes of a file name that is not UTF-8."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f\ud800-\udfff]", " ", text).replace("\n", "\r\n")


def _one_line(text: str, longest: int) -> str:
    words = re.sub(r"[\\\r\n]+", " ", plain_text(text)).strip()
    # Validators count bytes.
    return words.encode()[:longest].decode(errors="ignore")


def person_name(name: str) -> str:
    """Any text as a valid name. One with no parts gets the `^` that says so."""
    spellings = []
    for spelling in name.split("=")[:_NAME_SPELLINGS]:
        parts = _one_line(spelling, _LONGEST_NAME - 1).split("^")
        spellings.append("^".join(parts[:_NAME_PARTS]))
    tidy = "=".join(spellings)
    return tidy if "^" in tidy or not tidy else f"{tidy}^"


def _valid_or_empty(kind: type[DA | TM], value: str) -> str:
    """Old files write `2024.03.05` and `10:15:00`; anonymisers write `00000000`."""
    try:
        return str(kind(value) or "")
    except ValueError:
        return ""


def _patient_and_study(header: pydicom.Dataset) -> dict[str, str]:
    text = partial(text_of, header)
    sex = text("PatientSex").upper()
    return {
        "PatientName": person_name(text("PatientName")),
        "ReferringPhysicianName": person_name(text("ReferringPhysicianName")),
        "PatientSex": {"MALE": "M", "FEMALE": "F"}.get(sex, sex if sex in ("M", "F", "O") else ""),
        "PatientBirthDate": _valid_or_empty(DA, re.sub(r"[-./]", "", text("PatientBirthDate"))),
        "StudyDate": _valid_or_empty(DA, re.sub(r"[-./]", "", text("StudyDate"))),
        "StudyTime": _valid_or_empty(TM, text("StudyTime").replace(":", "")),
        **{keyword: _one_line(text(keyword), longest) for keyword, longest in _LONGEST_TEXT.items()},
    }


def images_of(position: Position, *, anonymous: bool) -> list[pydicom.Dataset]:
    """A stand-in for each of the position's files. An anonymous one still holds the UIDs."""
    assert position.scan is not None
    details = _patient_and_study(position.scan.headers[0])
    images = []
    for header in position.scan.headers:
        image = pydicom.Dataset()
        for keyword in _UIDS:
            image.add(copy.copy(header[keyword]))
        for keyword, value in details.items():
            setattr(image, keyword, "" if anonymous else value)
        images.append(image)
    return images


def frame_corners(header: pydicom.Dataset) -> np.ndarray:
    """(frames, 3) patient coordinates of the first pixel of each frame."""
    frames = range(int(number_of(header, "NumberOfFrames", 1)))
    return np.array([numbers_of(header, "ImagePositionPatient", frame) for frame in frames])


def pixel_steps(header: pydicom.Dataset) -> np.ndarray:
    """(2, 3): in patient coordinates, from a pixel to the one beneath it, and to the one on its right."""
    along_row, down_column = np.reshape(numbers_of(header, "ImageOrientationPatient"), (2, 3))
    return np.array([down_column, along_row]) * np.reshape(numbers_of(header, "PixelSpacing"), (2, 1))


def is_placed_by_headers(position: Position) -> bool:
    """False if the geometry was absent or overruled. Our coordinates would then mislead a program that trusts it."""
    if not (position.scan and can_refer_to(position)):
        return False
    scan, first = position.scan, position.scan.headers[0]
    try:
        corners = np.vstack([frame_corners(header) for header in scan.headers])
        edges = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * (first.Rows - 1, first.Columns - 1) @ pixel_steps(first)
        points = (corners[:, None] + edges).reshape(-1, 3)
    except ValueError:
        return False
    extent = scan.grid.to_lps(np.array([(1, 1, 1), scan.hu.shape]) - 1)
    return np.allclose([points.min(axis=0), points.max(axis=0)], extent, atol=_SAME_EXTENT_MM)


def image_at(position: Position, lps_mm: np.ndarray) -> tuple[str, str, list[int] | None]:
    """The class, UID and frame number (if it has several) of the image whose plane is nearest to a point."""
    assert position.scan is not None
    headers = position.scan.headers
    normal = np.cross(*pixel_steps(headers[0]))
    gaps = [np.abs((frame_corners(header) - lps_mm) @ normal) for header in headers]
    nearest = int(np.argmin([each.min() for each in gaps]))
    frames = [int(gaps[nearest].argmin()) + 1] if len(gaps[nearest]) > 1 else None
    return headers[nearest].SOPClassUID, headers[nearest].SOPInstanceUID, frames


def tracking_uid(finding: Finding) -> str:
    """The same for a lesion in every object that is written, so that a viewer can link them."""
    return pydicom.uid.generate_uid(entropy_srcs=[repr(finding.lesion.key)])


def new_series(number: int, description: str) -> dict[str, Any]:
    """The arguments that all of highdicom's objects take."""
    return {
        "series_instance_uid": hd.UID(),
        "series_number": number,
        "series_description": f"{description} (research use)",
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": SOFTWARE,
        "manufacturer_model_name": SOFTWARE,
        "software_versions": SOFTWARE_VERSION,
        "specific_character_set": "ISO_IR 192",
    }


def save(path: Path, dataset: pydicom.Dataset) -> None:
    with replacing(path) as scratch:
        dataset.save_as(scratch)
