"""List DICOM files: which are CT slices, of which stack, and where."""

import io
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.filereader import data_element_generator
from pydicom.tag import Tag

from napari_polypcad.ct.reading.containers import DICOM_MARK_END, opened, starts_like_dicom
from napari_polypcad.ct.reading.dicom.contents import IMAGE, Contents, Part, Stack
from napari_polypcad.ct.reading.dicom.headers import (
    details_of,
    frame_acquisition_of,
    is_enhanced,
    number_of,
    numbers_of,
    parsed_numbers,
    stack_of,
    text_of,
)
from napari_polypcad.ct.scan import Details
from napari_polypcad.parallel.decoding import silence_pydicom

_CT_IMAGES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
_NO_SLICES = {"LOCALIZER", "SCREEN SAVE"}
_STACK_KEYWORDS = """
    SpecificCharacterSet ImageType SOPClassUID Modality SeriesDescription DerivationDescription PatientName PatientID
    PatientBirthDate SliceThickness PatientPosition StudyInstanceUID SeriesInstanceUID SeriesNumber
    ImageOrientationPatient Rows Columns PixelSpacing"""
"""All that `_identify` looks at in a classic file. Files that agree in these bytes need no second parsing."""
_STACK_TAGS = [int(Tag(keyword)) for keyword in _STACK_KEYWORDS.split()]
_SOP_UID, _POSITION, _FRAMES = (int(Tag(name)) for name in ("SOPInstanceUID", "ImagePositionPatient", "NumberOfFrames"))
_ORDER_TAGS = [int(Tag(name)) for name in ("AcquisitionNumber", "InstanceNumber", "AcquisitionTime")]
_META_GROUP, _PIXEL_GROUP, _SYNTAX = 0x0002, 0x7FE0, int(Tag("TransferSyntaxUID"))
_NOWHERE = (np.nan,) * 3
_CHECKED_BYTES = 4096

Values = dict[int, Any]
"""The unparsed value of each element, by its tag."""


def _identify(header: pydicom.Dataset) -> Stack | str:
    """The stack of a CT slice, or else the modality of another sound file."""
    modality = text_of(header, "Modality")
    sop_class = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    may_be_slice = sop_class is None or any(known.startswith(sop_class) for known in _CT_IMAGES)  # even if cut short
    if modality != "CT" and (len(modality) > 1 or not may_be_slice):
        return modality
    has_geometry = bool(numbers_of(header, "ImageOrientationPatient"))
    if _NO_SLICES & set(header.get("ImageType") or ()) or not (may_be_slice or has_geometry):
        return ""
    return stack_of(header)


def _checksum(stream: IO[bytes], pixels: bytes, sop_uid: Any) -> int:
    """Of the file's UID and some pixels from its middle. Skipping ahead in a zip is slow, so there its first serve."""
    if isinstance(stream, io.BufferedReader):
        stream.seek((stream.tell() - len(pixels) + stream.seek(0, io.SEEK_END)) // 2)
        pixels = stream.read(_CHECKED_BYTES)
    return zlib.crc32(str(sop_uid).encode() + pixels)


def _values_of(elements: Iterable[Any]) -> Values:
    return {int(element.tag): element.value for element in elements}


def _skimmed(stream: Any) -> Values:
    """The header of a usual classic file, up to its pixels, in a third of the time of `dcmread`. Else nothing."""
    with suppress(Exception):  # `dcmread` will say what is wrong
        meta = _values_of(data_element_generator(stream, False, True, lambda tag, *_: tag >> 16 != _META_GROUP))
        is_implicit = meta[_SYNTAX].rstrip(b"\0") == uid.ImplicitVRLittleEndian.encode()
        values = _values_of(
            data_element_generator(stream, is_implicit, True, lambda tag, *_: tag >> 16 == _PIXEL_GROUP)
        )
        if _POSITION in values and _FRAMES not in values:
            return values
    return {}


def _row(values: Values, stream: IO[bytes], *, may_end: bool = False) -> tuple[Any, ...]:
    """A classic file's row of `IMAGE`. The stream is at the pixels."""
    if not (pixels := stream.read(_CHECKED_BYTES)) and not may_end:
        raise EOFError
    position = parsed_numbers(values.get(_POSITION))
    order = [(*parsed_numbers(values.get(tag)), 0)[0] for tag in _ORDER_TAGS]
    return position if len(position) == 3 else _NOWHERE, 0, *order, _checksum(stream, pixels, values.get(_SOP_UID))


def _frame_rows(header: pydicom.Dataset, row: tuple[Any, ...]) -> list[Any]:
    count = int(number_of(header, "NumberOfFrames", 1))
    if count != len(header.get("PerFrameFunctionalGroupsSequence") or ()):
        raise ValueError("frames without a position")
    _, _, acquisition, instance, time, checksum = row
    positions = [numbers_of(header, "ImagePositionPatient", frame) or _NOWHERE for frame in range(count)]
    acquisitions = [frame_acquisition_of(header, frame) or acquisition for frame in range(count)]
    return [(positions[n], n, acquisitions[n], instance, time, checksum ^ n) for n in range(count)]


def _list_file(stream: IO[bytes], known: dict[tuple[Any, ...], Stack]) -> tuple[Stack | str, list[Any]]:
    """What the file is, and a row of `IMAGE` for each slice in it. A damaged file raises."""
    values = _skimmed(stream)
    shared = tuple(map(values.get, _STACK_TAGS))
    if shared in known:
        return known[shared], [_row(values, stream)]
    stream.seek(0)
    header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    own_values = _values_of(header.values())
    if isinstance(stack := _identify(header), str):
        return stack, []
    is_deflated = header.file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
    row = _row(own_values, stream, may_end=is_deflated)
    if is_enhanced(header):
        return stack, _frame_rows(header, row)
    if values:
        known[shared] = stack
    return stack, [row]


def list_files(container: Path, names: Sequence[str]) -> Contents:
    """Sort the named files of a folder or zip by their headers. Files that are no DICOM are passed over."""
    silence_pydicom()
    contents = Contents()
    known: dict[tuple[Any, ...], Stack] = {}
    slices: dict[tuple[Stack, str], list[tuple[str, Any]]] = defaultdict(list)
    with opened(container) as open_file:
        for name in names:
            try:
                with open_file(name) as stream:
                    start = stream.read(DICOM_MARK_END) or b""
                    if not starts_like_dicom(start):
                        contents.stubs += [name] if len(start) < DICOM_MARK_END else []
                        continue
                    stack, rows = _list_file(stream, known)
            except FileNotFoundError:  # a link that leads nowhere, which matters only if it is named like the slices
                contents.stubs.append(name)
                continue
            except Exception:  # pydicom raises many kinds on a damaged file; the reader is told of it
                contents.damaged.append(name)
                continue
            if isinstance(stack, Stack):
                folder, slash, own_name = name.rpartition("/")
                slices[stack, folder + slash] += [(own_name, row) for row in rows]
            elif stack and stack not in contents.modalities:
                contents.modalities.append(stack)
    for (stack, folder), own in slices.items():
        contents.parts.append(Part(stack, folder, [name for name, _ in own], np.array([row for _, row in own], IMAGE)))
    return contents


def read_details(container: Path, name: str) -> Details:
    """From one file's header; empty if it cannot be read any more."""
    silence_pydicom()
    try:
        with opened(container) as open_file, open_file(name) as stream:
            return details_of(pydicom.dcmread(stream, stop_before_pixels=True, force=True))
    except Exception:  # as in `list_files`
        return Details()
