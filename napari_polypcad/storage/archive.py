"""Versioned files: JSON, or plain arrays with a JSON header in an `.npz`. Never pickle."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import isal_zlib

from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import replacing

SHIPPED_MODELS = Path(__file__).parents[1] / "models"
_DAMAGE: Any = (OSError, EOFError, LookupError, TypeError, ValueError, zipfile.BadZipFile, isal_zlib.error)


def pack_archive(stream: IO[bytes], kind: str, version: int, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write an `.npz` that `numpy.load` reads, with the header as the bytes of one more array."""
    text = json.dumps({"format": kind, "version": version, **header})
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in {"header": np.frombuffer(text.encode(), np.uint8), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                # The same format, ten times as fast as zlib on a colon. zipfile has no public way to choose.
                member._compressor = isal_zlib.compressobj(1, wbits=-zlib.MAX_WBITS)  # type: ignore[attr-defined]
                np.save(member, array, allow_pickle=False)


def write_archive(path: Path, kind: str, version: int, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    with replacing(path) as scratch, scratch.open("wb") as stream:
        pack_archive(stream, kind, version, header, arrays)


def check_format(name: str, header: dict[str, Any], kind: str, version: int) -> None:
    if header["format"] != kind:
        raise InputError(f"{name} is a {header['format']} file, not a {kind} file.")
    if header["version"] > version:
        raise InputError(f"{name} is from a newer napari-polypcad (format {header['version']}); upgrade to open it.")


@contextmanager
def naming_damage(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a missing or damaged file raises into one sentence for the user."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path.name}.") from error
    except _DAMAGE as error:
        raise InputError(f"{path.name} is damaged or is no {kind} file.") from error


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """In one read: `np.load` takes hundreds, and after each waits its turn with a busy window."""
    with archive.open(member) as stream:
        if member.compress_type == zipfile.ZIP_DEFLATED:
            stream._decompressor = isal_zlib.decompressobj(-zlib.MAX_WBITS)  # type: ignore[attr-defined]
        return np.lib.format.read_array(io.BytesIO(stream.read()), allow_pickle=False)


@contextmanager
def reading_archive(path: Path, kind: str, version: int) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """Yield the header and arrays. A key that the caller finds missing is reported as damage too."""
    with naming_damage(path, kind):
        with zipfile.ZipFile(path) as stored:
            arrays = {member.filename.removesuffix(".npy"): _unpack(stored, member) for member in stored.infolist()}
        header = json.loads(arrays.pop("header").tobytes())
        check_format(path.name, header, kind, version)
        yield header, arrays


def write_json(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps({"format": kind, "version": version, **content}, indent=1), "utf-8")


@contextmanager
def reading_json(path: Path, kind: str, version: int) -> Iterator[dict[str, Any]]:
    with naming_damage(path, kind):
        content = json.loads(path.read_bytes())
        check_format(path.name, content, kind, version)
        yield content
