"""What a DICOM header says, whether the file is classic or enhanced multi-frame."""

import hashlib
from typing import Any

import numpy as np
import pydicom


def of_frame(header: pydicom.Dataset, frame: int, group: str, keyword: str, default: Any = None) -> Any:
    """A value that enhanced multi-frame files keep in a functional group, and classic files at the top."""
    for sequence, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        if header.get(sequence) and header[sequence][index].get(group):
            header = header[sequence][index][group][0]
            break
    value = header.get(keyword)
    return default if value in (None, "") else value


def plane_of(header: pydicom.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors down a column and along a row, and the pixel spacing in those directions."""
    cosines = np.array(of_frame(header, 0, "PlaneOrientationSequence", "ImageOrientationPatient"), float)
    spacing = np.array(of_frame(header, 0, "PixelMeasuresSequence", "PixelSpacing"), float)
    return cosines.reshape(2, 3)[::-1], spacing.reshape(2)


def patient_key_of(header: pydicom.Dataset) -> str:
    details = [str(header.get(keyword, "")) for keyword in ("PatientID", "PatientName", "PatientBirthDate")]
    return hashlib.sha256("\n".join(details).encode()).hexdigest()[:16] if any(details) else ""
