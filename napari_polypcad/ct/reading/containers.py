"""The files in folders and zips."""

import itertools
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import walk

MAX_FILES = 100_000
MAX_UNPACKED_BYTES = 20 * 2**30
File = Path | zipfile.Path


@contextmanager
def opened(container: Path) -> Iterator[File]:
    # pydicom's warnings quote tag values, which may be patient details.
    with warnings.catch_warnings(action="ignore"):
        if container.is_dir():
            yield container
            return
        try:
            archive = zipfile.ZipFile(container)
        except zipfile.BadZipFile as error:
            raise InputError("The zip is damaged or cut short.") from error
        with archive:
            if any(entry.flag_bits & 1 for entry in archive.infolist()):
                raise InputError("The zip is locked with a password; unpack it first.")
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"The zip unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB.")
            yield zipfile.Path(archive)


def files_under(folder: Path) -> Iterator[Path]:
    return (path for parent, _, names in walk(folder) for name in names if (path := Path(parent, name)).is_file())


def file_names(root: File, *, nested: bool) -> list[str]:
    if isinstance(root, zipfile.Path):
        names = [entry.filename for entry in root.root.infolist() if not entry.is_dir()]
    else:
        files = files_under(root) if nested else filter(Path.is_file, root.iterdir())
        names = [str(path.relative_to(root)) for path in itertools.islice(files, MAX_FILES + 1)]
    if len(names) > MAX_FILES:
        raise InputError(f"There are more files here than the limit of {MAX_FILES:,} for one folder or zip.")
    return sorted(names)


def is_dicom(file: File) -> bool:
    """Whether the file has the DICOM mark, or starts with a data element as files without a preamble do."""
    with file.open("rb") as stream:
        start = stream.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")
