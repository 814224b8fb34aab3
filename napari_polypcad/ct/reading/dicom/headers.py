"""What a DICOM header says, whether the file is classic or enhanced multi-frame."""

import re
from datetime import date
from typing import Any

import pydicom
from pydicom import uid
from pydicom.multival import MultiValue
from pydicom.valuerep import PersonName

from napari_polypcad.ct.reading.dicom.contents import Kind, Stack, normal_of
from napari_polypcad.ct.reading.names import one_way, position_named, words_of
from napari_polypcad.ct.scan import Details, Position

_POSITION_BY_CODE: dict[str, Position] = {"S": "supine", "P": "prone", "DL": "left decubitus", "DR": "right decubitus"}
"""What follows HF (head first) or FF (feet first) in PatientPosition."""
_GROUP_OF = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "SpacingBetweenSlices": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "FrameAcquisitionNumber": "FrameContentSequence",
}
"""The functional group in which an enhanced file keeps each value."""
_PER_FRAME_GROUPS, _SHARED_GROUPS = 0x52009230, 0x52009229

# Words in ImageType (DICOM PS3.3 C.8.2.1.1.1 and C.8.16.1), and those that makers add to it or to the description.
_PROJECTION = re.compile(r"\b(m?mip|min ?ip|max ?ip|maximum|minimum|max intensity|projection|vrt|volume render\w*)\b")
_MATERIAL_MAP = re.compile(r"\b(vnc|vue|virtual (non|un)\w*|mat (removed|specific)|iodine (map|density|no water))\b")
_REFORMAT = re.compile(r"\b(reformat\w*|mpr)\b")
_AXIAL_COSINE = 0.8  # a gantry tilts by 30° at most
_ALWAYS_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_USUALLY_LOSSY = (uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K)


def text_of(header: pydicom.Dataset, keyword: str) -> str:
    return str(header.get(keyword) or "").strip()


def is_enhanced(header: pydicom.Dataset) -> bool:
    tags = header.keys()
    return _PER_FRAME_GROUPS in tags or _SHARED_GROUPS in tags


def _holder_of(header: pydicom.Dataset, keyword: str, frame: int) -> pydicom.Dataset:
    if is_enhanced(header) and (group := _GROUP_OF.get(keyword)):
        for tag, index in ((_PER_FRAME_GROUPS, frame), (_SHARED_GROUPS, 0)):
            if tag in header and index < len(header[tag].value) and header[tag][index].get(group):
                return header[tag][index][group][0]
    return header


def parsed_numbers(value: Any) -> tuple[float, ...]:
    """The numbers in an element's text or value; none if it is no number. Some converters write decimal commas."""
    if isinstance(value, bytes):
        value = value.strip(b"\0 ").replace(b",", b".").split(b"\\")
    try:
        return tuple(map(float, value if isinstance(value, list | MultiValue) else [value]))
    except (TypeError, ValueError):
        return ()


def numbers_of(header: pydicom.Dataset, keyword: str, frame: int = 0) -> tuple[float, ...]:
    """A decimal or integer string's numbers, parsed from the file's bytes, which is many times quicker than pydicom."""
    element = _holder_of(header, keyword, frame).get_item(keyword)
    return () if element is None else parsed_numbers(element.value)


def number_of(header: pydicom.Dataset, keyword: str, default: float, frame: int = 0) -> float:
    return (*numbers_of(header, keyword, frame), default)[0]


def frame_acquisition_of(header: pydicom.Dataset, frame: int) -> float:
    return float(_holder_of(header, "FrameAcquisitionNumber", frame).get("FrameAcquisitionNumber") or 0)


def patient_key_of(header: pydicom.Dataset) -> str:
    details = [str(header.get(keyword, "")) for keyword in ("PatientID", "PatientName", "PatientBirthDate")]
    return one_way(*details) if any(details) else ""


def tagged_position_of(header: pydicom.Dataset) -> Position | None:
    return _POSITION_BY_CODE.get(text_of(header, "PatientPosition")[2:])


def _kind_of(header: pydicom.Dataset, cosines: tuple[float, ...]) -> Kind:
    technique = text_of(header, "VolumeBasedCalculationTechnique")
    image_type = words_of(f"{text_of(header, 'ImageType')} {technique}")
    described = words_of(f"{text_of(header, 'SeriesDescription')} {text_of(header, 'DerivationDescription')}")
    is_original = "original" in image_type
    if _PROJECTION.search(image_type) or (_PROJECTION.search(described) and not is_original):
        return Kind.PROJECTION
    if _MATERIAL_MAP.search(f"{image_type} {described}"):
        return Kind.MATERIAL_MAP
    is_axial = abs(normal_of(cosines)[2]) > _AXIAL_COSINE
    if not is_axial or _REFORMAT.search(image_type) or _PROJECTION.search(described):
        return Kind.REFORMAT
    return Kind.DERIVED if "derived" in image_type else Kind.ORIGINAL


def stack_of(header: pydicom.Dataset) -> Stack:
    cosines, spacing_mm = numbers_of(header, "ImageOrientationPatient"), numbers_of(header, "PixelSpacing")
    cosines = cosines if len(cosines) == 6 and any(cosines) else ()
    patient_key, study_uid = patient_key_of(header), text_of(header, "StudyInstanceUID")
    number, described = text_of(header, "SeriesNumber"), text_of(header, "SeriesDescription")
    return Stack(
        patient_key=patient_key,
        study_key=one_way(patient_key, study_uid) if study_uid else "",
        uid=text_of(header, "SeriesInstanceUID"),
        number=number,
        description=" ".join(filter(None, [f"series {number or '?'}", described, text_of(header, "PatientPosition")])),
        # The description comes first: operators turn the patient over and leave the scanner's setting as it was.
        position=position_named(described) or tagged_position_of(header),
        kind=int(_kind_of(header, cosines)),
        shape=(int(header.Rows), int(header.Columns)),
        cosines=cosines,
        spacing_mm=spacing_mm if len(spacing_mm) == 2 and min(spacing_mm) > 0 else (),
        thickness_mm=number_of(header, "SliceThickness", 0.0),
    )


def is_lossy(header: pydicom.Dataset) -> bool:
    """Whether the values were ever compressed with loss; the flag stays when a file is unpacked again."""
    flag, syntax = text_of(header, "LossyImageCompression"), header.file_meta.get("TransferSyntaxUID")
    return flag == "01" or syntax in _ALWAYS_LOSSY or (syntax in _USUALLY_LOSSY and flag != "00")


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
