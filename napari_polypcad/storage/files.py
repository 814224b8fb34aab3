"""Finding files, and writing them so that a crash or a full disk leaves the old content in place."""

import itertools
import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_polypcad.errors import InputError
from napari_polypcad.storage.home import data_folder, made_data_folder

_SCRATCH_LETTERS = 40


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to; on success it becomes `path` in one step."""
    # It keeps the ending, by which libraries choose a format, and stays within the longest name that a disk allows.
    scratch = path.parent / f".{uuid.uuid4().hex[:8]}-{path.name[-_SCRATCH_LETTERS:]}"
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
        raise InputError(f"{path.name} could not be written: {error.strerror or type(error).__name__}.") from error


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would replace one of the inputs."""
    try:
        if path.is_dir():
            raise InputError(f"{path.name or path} is a folder; name a file to write.")
        if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
            raise InputError(f"{path.name} is one of the inputs; name another file to write.")
        if path.exists():
            path.open("r+b").close()  # it may be read-only, or locked by a spreadsheet
        tempfile.TemporaryFile(dir=next(folder for folder in path.absolute().parents if folder.exists())).close()
    except OSError as error:
        raise InputError(f"{path.name} cannot be written: {error.strerror}.") from error


def unused(path: Path) -> Path:
    """`path`, or else `name-2`, `name-3` and so on: a default name must not overwrite earlier work."""
    names = itertools.chain([path], (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2)))
    return next(name for name in names if not name.exists())


def walk(folder: Path, onerror: Callable[[OSError], None] | None = None) -> Iterator[tuple[str, list[str], list[str]]]:
    """`os.walk` through linked folders too, each once: cohorts are often put together from links."""
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=onerror, followlinks=True):
        status = Path(parent).stat()
        # Some network drives number no folders. Resolving a path is right everywhere, but much slower.
        if (real := (status.st_dev, status.st_ino) if status.st_ino else Path(parent).resolve()) in visited:
            folders.clear()
        else:
            visited.add(real)
            yield parent, folders, names
