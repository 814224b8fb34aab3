"""What a DICOM header says, whether the file is classic or enhanced multi-frame."""

import hashlib
import re
from datetime import date
from typing import Any

import numpy as np
import pydicom
from pydicom.valuerep import PersonName

from napari_polypcad.ct.scan import Details, Position

_POSITION_BY_CODE: dict[str, Position] = {"S": "supine", "P": "prone", "DL": "left decubitus", "DR": "right decubitus"}
"""What follows HF (head first) or FF (feet first) in PatientPosition."""
_POSITION_WORDS: dict[Position, str] = {
    "supine": r"supin[eo]|r(ü|ue|u)ckenlage|d[eé]cubitus dorsal",
    "prone": r"pron[eo]|bauchlage|procubitus|d[eé]cubitus ventral",
    "left decubitus": r"(left|lt|l)( ?lat(eral)?)? ?decub(itus)?|decub(itus)? ?(left|lt)|lld",
    "right decubitus": r"(right|rt|r)( ?lat(eral)?)? ?decub(itus)?|decub(itus)? ?(right|rt)|rld",
}


def of_frame(header: pydicom.Dataset, frame: int, group: str, keyword: str, default: Any = None) -> Any:
    """A value that enhanced multi-frame files keep in a functional group, and classic files at the top."""
    for sequence, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        if header.get(sequence) and header[sequence][index].get(group):
            header = header[sequence][index][group][0]
            break
    value = header.get(keyword)
    return default if value in (None, "") else value


def text_of(header: pydicom.Dataset, keyword: str) -> str:
    return str(header.get(keyword) or "").strip()


def plane_of(header: pydicom.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors down a column and along a row, and the pixel spacing in those directions."""
    cosines = np.array(of_frame(header, 0, "PlaneOrientationSequence", "ImageOrientationPatient"), float)
    spacing = np.array(of_frame(header, 0, "PixelMeasuresSequence", "PixelSpacing"), float)
    return cosines.reshape(2, 3)[::-1], spacing.reshape(2)


def one_way(*texts: str) -> str:
    """A short hash, which can be stored where the texts must not be."""
    return hashlib.sha256("\n".join(texts).encode(errors="surrogateescape")).hexdigest()[:16]


def patient_key_of(header: pydicom.Dataset) -> str:
    details = [str(header.get(keyword, "")) for keyword in ("PatientID", "PatientName", "PatientBirthDate")]
    return one_way(*details) if any(details) else ""


def study_key_of(header: pydicom.Dataset) -> str:
    uid = text_of(header, "StudyInstanceUID")
    return one_way(patient_key_of(header), uid) if uid else ""


def position_named(text: str) -> Position | None:
    """The position that a description or file name gives, if it gives exactly one."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    words = " ".join(re.findall(r"[^\W\d_]+", spaced.lower()))
    named = [position for position, pattern in _POSITION_WORDS.items() if re.search(rf"\b({pattern})\b", words)]
    return named[0] if len(named) == 1 else None


def tagged_position_of(header: pydicom.Dataset) -> Position | None:
    return _POSITION_BY_CODE.get(text_of(header, "PatientPosition")[2:])


def position_of(header: pydicom.Dataset) -> Position | None:
    """The description comes first: operators turn the patient over and leave the scanner's setting as it was."""
    return position_named(text_of(header, "SeriesDescription")) or tagged_position_of(header)


def _date_of(header: pydicom.Dataset, keyword: str) -> date | None:
    try:
        return date.fromisoformat(re.sub(r"\D", "", text_of(header, keyword)))
    except ValueError:  # anonymisers write 00000000
        return None


def details_of(header: pydicom.Dataset) -> Details:
    name = PersonName(text_of(header, "PatientName").strip("="))
    given = f"{name.given_name} {name.middle_name}".strip()
    sex = text_of(header, "PatientSex").upper()
    return Details(
        patient_name=", ".join(filter(None, [name.family_name, given])),
        patient_id=text_of(header, "PatientID"),
        birth_date=_date_of(header, "PatientBirthDate"),
        sex=sex if sex in ("M", "F", "O") else "",
        study_date=_date_of(header, "StudyDate"),
        study_uid=text_of(header, "StudyInstanceUID"),
    )
