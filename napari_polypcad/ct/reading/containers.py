"""The files in folders and zips, and what kind each is."""

import itertools
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import walk

MAX_FILES = 100_000
MAX_UNPACKED_BYTES = 20 * 2**30
NIFTI_SUFFIXES = (".nii", ".nii.gz")
VOLUME_SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")
DICOM_MARK_END = 132
"""A DICOM file starts with 128 free bytes and then the letters DICM."""
_FILES_TO_SNIFF = 200

Opener = Callable[[str], IO[bytes]]
"""Opens a file of a folder or zip by its relative name."""


def check_count(files: int) -> None:
    if files > MAX_FILES:
        raise InputError(f"There are more files here than the limit of {MAX_FILES:,} for one folder or zip.")


def open_zip(path: Path) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError("The zip is damaged or cut short.") from error
    members = archive.infolist()
    try:
        check_count(len(members))
        if any(member.flag_bits & 1 for member in members):
            raise InputError("The zip is locked with a password; unpack it first.")
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise InputError(f"The zip unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB.")
    except InputError:
        archive.close()
        raise
    return archive


def _without_waiting(path: str, flags: int) -> int:
    """Opening a named pipe among the files would otherwise block for ever."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _open_in(folder: Path, name: str) -> IO[bytes]:
    return open(f"{folder}/{name}", "rb", opener=_without_waiting)


@contextmanager
def opened(container: Path) -> Iterator[Opener]:
    """A way to open the files of a folder or zip."""
    if container.is_dir():
        yield partial(_open_in, container)
    else:
        with open_zip(container) as archive:
            yield archive.open


def starts_like_dicom(start: bytes) -> bool:
    """Whether the bytes hold the DICOM mark, or begin with a data element as files without a preamble do."""
    begins_with_element = start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00"
    return start[128:DICOM_MARK_END] == b"DICM" or begins_with_element


def is_dicom(file: Path) -> bool:
    with file.open("rb") as stream:
        return starts_like_dicom(stream.read(DICOM_MARK_END))


def is_volume(name: str) -> bool:
    return name.lower().endswith(VOLUME_SUFFIXES)


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def looks_like_scan(path: Path) -> bool:
    """A quick test, for deciding whether a dropped path is meant for this plugin."""
    if path.is_dir():
        files = (Path(parent, name) for parent, _, names in walk(path) for name in names)
        return any(map(looks_like_scan, itertools.islice(files, _FILES_TO_SNIFF)))
    with suppress(OSError):
        return path.is_file() and (is_volume(path.name) or is_zip(path.name) or is_dicom(path))
    return False
