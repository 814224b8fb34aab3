"""The container of models and cached results: plain arrays and one JSON header in an `.npz`. Never pickle."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from napari_polypcad.errors import InputError
from napari_polypcad.files import replacing

SHIPPED_MODELS = Path(__file__).parent / "models"


def write_archive(path: Path, kind: str, version: int, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    with replacing(path) as scratch, scratch.open("wb") as stream:
        text = json.dumps({"format": kind, "version": version, **header})
        np.savez_compressed(stream, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def check_format(name: str, header: dict[str, Any], kind: str, version: int) -> None:
    if header["format"] != kind:
        raise InputError(f"{name} is a {header['format']} file, not a {kind} file.")
    if header["version"] > version:
        raise InputError(f"{name} is from a newer napari-polypcad (format {header['version']}); upgrade to open it.")


@contextmanager
def reading_archive(path: Path, kind: str, version: int) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """Yield the header and arrays. A key that the caller finds missing is reported as damage too."""
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
            arrays = dict(stored)
        header = json.loads(arrays.pop("header").tobytes())
        check_format(path.name, header, kind, version)
        yield header, arrays
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path.name}.") from error
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path.name} is damaged or is no {kind} file.") from error
