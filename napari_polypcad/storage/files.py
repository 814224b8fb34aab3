"""Finding files, and writing them so that a crash or a full disk leaves the old content in place."""

import itertools
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_polypcad.errors import InputError
from napari_polypcad.storage.home import data_folder, made_data_folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to; on success it becomes `path` in one step."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        if path.is_relative_to(data_folder()):
            made_data_folder()
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path.name} could not be written: {error.strerror}.") from error


def unused(path: Path) -> Path:
    """`path`, or else `name-2`, `name-3` and so on: a default name must not overwrite earlier work."""
    names = itertools.chain([path], (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2)))
    return next(name for name in names if not name.exists())


def walk(folder: Path, onerror: Callable[[OSError], None] | None = None) -> Iterator[tuple[str, list[str], list[str]]]:
    """`os.walk` through linked folders too, each once: cohorts are often put together from links."""
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=onerror, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
        else:
            visited.add(real)
            yield parent, folders, names
