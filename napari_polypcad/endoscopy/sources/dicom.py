"""Endoscopy as DICOM: single pictures, multi-frame files, and MPEG video in a DICOM wrapper."""

import io
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
import pydicom
from pydicom import encaps, pixels
from pydicom.uid import MPEGTransferSyntaxes

from napari_polypcad.endoscopy.clips import MAX_FRAMES, USUAL_RATE, Clip, Video
from napari_polypcad.endoscopy.pictures import as_rgb, check_size, to_bytes
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.decoding import encoded_frames, is_compressed, silence_pydicom

_PHOTOGRAPHS = ("ES", "XC")
_UNSPECIFIED = ("", "OT", "SC", "GM")
_PIXEL_DATA_HEADER_BYTES = 12


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    silence_pydicom()
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # pydicom raises many kinds on a damaged file
        raise InputError(f"{path.name} is damaged or is no DICOM picture.") from error


def read_header(path: Path) -> pydicom.Dataset:
    with _reading(path):
        header = pydicom.dcmread(path, stop_before_pixels=True)
        for keyword in ("Modality", "PhotometricInterpretation", "Rows", "Columns", "NumberOfFrames"):
            header.get(keyword)  # values are parsed on first use
        return header


def shows_endoscopy(header: pydicom.Dataset) -> bool:
    """Recorders also export as secondary capture, with no telling modality; those count if they are in colour."""
    modality, coloured = header.get("Modality") or "", "MONOCHROME" not in str(header.get("PhotometricInterpretation"))
    return "Rows" in header and (modality in _PHOTOGRAPHS or (modality in _UNSPECIFIED and coloured))


def _rgb(stored: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return as_rgb(pixels.apply_color_lut(stored, header))
    shown = to_bytes(stored, header.BitsStored if header.BitsStored < 16 else None)
    return as_rgb(255 - shown if header.PhotometricInterpretation == "MONOCHROME1" else shown)


def _seek_pixel_data(file: BinaryIO) -> None:
    """To the start of the element's value, in a file with compressed pixels."""
    pydicom.dcmread(file, stop_before_pixels=True)
    file.seek(_PIXEL_DATA_HEADER_BYTES, io.SEEK_CUR)


def _stored_frames(path: Path, header: pydicom.Dataset, wanted: range) -> Iterator[np.ndarray | None]:
    """The wanted frames as stored, with None for one that cannot be decoded."""
    if is_compressed(header):
        with path.open("rb") as file:
            _seek_pixel_data(file)
            yield from (frame.decode() for frame in encoded_frames(header, file, wanted))
    else:
        is_deflated = header.file_meta.TransferSyntaxUID.is_deflated  # such a file cannot be read in parts
        yield from pixels.iter_pixels(pydicom.dcmread(path) if is_deflated else path, indices=wanted)


def read_dicom_frame(path: Path) -> np.ndarray:
    header = read_header(path)
    with _reading(path):
        check_size(path.name, header.Rows, header.Columns)
        (stored,) = _stored_frames(path, header, range(1))
        if stored is None:
            raise InputError(f"{path.name} is damaged: its picture cannot be decoded.")
        return _rgb(stored, header)


@dataclass(frozen=True)
class DicomFrames(Clip):
    @cached_property
    def seconds(self) -> np.ndarray:
        header = read_header(self.path)
        with _reading(self.path):
            check_size(self.path.name, header.Rows, header.Columns)
            if (count := int(header.NumberOfFrames)) > MAX_FRAMES:
                raise InputError(f"{self.path.name} has more than the limit of {MAX_FRAMES:,} frames.")
            if np.size(header.get("FrameTimeVector")) == count:
                return np.cumsum(np.array(header.FrameTimeVector, float)) / 1000
            step_ms = header.get("FrameTime") or 1000 / (header.get("CineRate") or USUAL_RATE)
            return np.arange(count) * float(step_ms) / 1000

    def frames(self, start: int = 0, every: int = 1) -> Iterator[tuple[int, np.ndarray]]:
        header, wanted = read_header(self.path), range(start, len(self.seconds), every)
        is_any_read = False
        try:
            with _reading(self.path):
                for index, stored in zip(wanted, _stored_frames(self.path, header, wanted), strict=False):
                    if stored is not None:
                        is_any_read = True
                        yield index, _rgb(stored, header)
        except InputError:
            if start == 0 and not is_any_read:  # otherwise the file is cut short, and the rest are missing
                raise


class _Fragments(io.RawIOBase):
    """The fragments of encapsulated pixel data, read in place as one stream."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._position = file, 0
        _seek_pixel_data(file)
        encaps.parse_basic_offsets(file)
        self._starts, self._edges = [], [0]
        for item in encaps.parse_fragments(file)[1]:
            file.seek(item + 4)
            self._edges.append(self._edges[-1] + int.from_bytes(file.read(4), "little"))
            self._starts.append(file.tell())

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._edges[-1])[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        fragment = bisect_right(self._edges, self._position) - 1
        if not 0 <= fragment < len(self._starts):
            return b""
        self._file.seek(self._starts[fragment] + self._position - self._edges[fragment])
        left = self._edges[fragment + 1] - self._position
        data = self._file.read(left if size < 0 else min(size, left))
        self._position += len(data)
        return data


@dataclass(frozen=True)
class DicomVideo(Video):
    def _payload(self, file: BinaryIO) -> BinaryIO:
        with _reading(self.path):
            return cast(BinaryIO, _Fragments(file))


def dicom_clip(path: Path, header: pydicom.Dataset) -> Clip | None:
    """None for a single picture."""
    if header.file_meta.get("TransferSyntaxUID") in MPEGTransferSyntaxes:
        return DicomVideo(path)
    with _reading(path):
        return DicomFrames(path) if int(header.get("NumberOfFrames") or 1) > 1 else None
