"""Compressed DICOM frames, decoded in other processes: one flipped bit can make a decoder abort its process."""

import atexit
import itertools
import logging
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom import encaps, pixels, uid

from napari_polypcad.errors import InputError
from napari_polypcad.parallel.cores import thread_limits
from napari_polypcad.parallel.workers import Workers

_DECODE_WITHIN_S = 120.0  # a frame takes milliseconds; this only ends a decoder that damage sent into a loop
_decoders = Workers(thread_limits(1), quiet=True)
atexit.register(_decoders.close)
_filtering = threading.Lock()


def silence_pydicom() -> None:
    """pydicom's warnings and log lines quote tag values, which may be patient details.

    `warnings.catch_warnings` is not safe among threads, so the filter stays. Call this before each reading all the
    same, since other code may have reset the filters.
    """
    logging.getLogger("pydicom").disabled = True
    with _filtering:
        first = warnings.filters[0] if warnings.filters else None
        if first is None or getattr(first[3], "pattern", "") != "pydicom":
            warnings.filterwarnings("ignore", module="pydicom")


@dataclass(frozen=True)
class EncodedFrame:
    data: bytes
    syntax: uid.UID
    options: dict[str, Any]
    """What the header says about the pixels."""

    def decode(self) -> np.ndarray | None:
        """The stored values, (rows, columns) or (rows, columns, 3) RGB; None if the frame is damaged."""
        try:
            return _decoders.call(_decode_here, self, within_s=_DECODE_WITHIN_S)
        except MemoryError:
            raise
        except Exception:  # each decoder has its own kinds, and a crash is `WorkerDied`
            return None


def _decode_here(frame: EncodedFrame) -> np.ndarray:
    if frame.syntax == uid.JPEGExtended12Bit and frame.options["bits_stored"] > 8:
        import imagecodecs  # of pydicom's own decoders, only one under the GPL reads these

        return imagecodecs.jpeg8_decode(frame.data).reshape(frame.options["rows"], frame.options["columns"])
    return pixels.get_decoder(frame.syntax).as_array(encaps.encapsulate([frame.data]), **frame.options)[0]


def is_compressed(header: pydicom.Dataset) -> bool:
    syntax = header.file_meta.get("TransferSyntaxUID")
    return bool(syntax) and syntax not in uid.UncompressedTransferSyntaxes


def encoded_frames(
    header: pydicom.Dataset, pixel_data: bytes | BinaryIO, wanted: range | None = None
) -> Iterator[EncodedFrame]:
    """The frames of a compressed file. `pixel_data` is that element's value, or a file positioned at its start."""
    syntax = header.file_meta.TransferSyntaxUID
    try:
        pixels.get_decoder(syntax)
    except NotImplementedError:
        raise InputError(f"The compression {syntax.name} cannot be read; export the images uncompressed.") from None
    options = pixels.as_pixel_options(header)
    count, offsets = int(options["number_of_frames"]), options.pop("extended_offsets", None)
    options["number_of_frames"] = 1
    layout: Any = {"number_of_frames": count, "extended_offsets": offsets}
    if wanted is None or wanted == range(count):  # one pass, since a file without an offset table is searched
        frames = itertools.islice(encaps.generate_frames(pixel_data, **layout), count)
        yield from (EncodedFrame(data, syntax, options) for data in frames)
    else:
        yield from (EncodedFrame(encaps.get_frame(pixel_data, index, **layout), syntax, options) for index in wanted)
