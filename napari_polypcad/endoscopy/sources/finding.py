"""Finding the frames and clips among the files and folders that a user names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.misc import is_dicom

from napari_polypcad.endoscopy.clips import VIDEO_SUFFIXES, Clip, Video
from napari_polypcad.endoscopy.pictures import PICTURE_SUFFIXES, as_rgb, page_count, read_picture
from napari_polypcad.endoscopy.sources.dicom import dicom_clip, read_dicom_frame, read_header, shows_endoscopy
from napari_polypcad.endoscopy.sources.masks import MASK_ENDING
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.files import walk

MAX_FILES = 200_000
MASK_FOLDER = re.compile(r"(.*[ _-])?(masks?|gt|ground[ _-]?truth)", re.IGNORECASE)

_DICOM_SUFFIXES = (".dcm", ".dicom")
_VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
_GLANCE_FOLDERS, _GLANCE_FILES = 200, 20


@dataclass(frozen=True)
class Still:
    path: Path
    page: int | None = None
    """Of a TIFF with several."""

    @property
    def name(self) -> str:
        return str(self.path) if self.page is None else f"{self.path}#{self.page}"

    def read(self) -> np.ndarray:
        """(rows, columns, 3) uint8."""
        return read_dicom_frame(self.path) if _is_dicom(self.path) else read_picture(self.path, self.page or 0)


@dataclass(frozen=True)
class ArrayFrame(Still):
    """A frame of an array, perhaps a lazy one. `path` only names it."""

    stack: Any = field(default=None, compare=False, repr=False)
    place: tuple[int, ...] = ()

    def read(self) -> np.ndarray:
        return as_rgb(np.array(self.stack[self.place]))


Source = Still | Clip


def _is_dicom(path: Path) -> bool:
    if path.suffix.lower() in (*PICTURE_SUFFIXES, *VIDEO_SUFFIXES):
        return False
    with suppress(OSError):
        return path.suffix.lower() in _DICOM_SUFFIXES or (path.is_file() and is_dicom(path))
    return False


def _natural(name: str) -> list[tuple[int, str]]:
    """Sorts frame2 before frame10."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name.casefold())]


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"The folder {Path(error.filename).name} cannot be read: {error.strerror}.")


def _walk(folder: Path) -> Iterator[list[Path]]:
    """The files of each folder in order, without masks and hidden files."""
    for parent, folders, files in walk(folder, _refuse_folder):
        folders[:] = sorted(
            (name for name in folders if name[0] != "." and not MASK_FOLDER.fullmatch(name)), key=_natural
        )
        paths = (Path(parent, name) for name in sorted(files, key=_natural) if name[0] != ".")
        yield [path for path in paths if not MASK_ENDING.search(path.stem)]


def _sources_in(path: Path) -> list[Source]:
    """Empty for a file of another kind. A damaged one is listed, so that reading it says what is wrong."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        return [Video(path)]
    try:
        if suffix in (".tif", ".tiff") and (pages := page_count(path)) > 1:
            return [Still(path, page) for page in range(pages)]
        if _is_dicom(path):
            header = read_header(path)
            return [dicom_clip(path, header) or Still(path)] if shows_endoscopy(header) else []
    except InputError:
        return [Still(path)]
    return [Still(path)] if suffix in PICTURE_SUFFIXES else []


def find_sources(paths: Sequence[Path], progress: Progress = silent) -> list[Source]:
    """The frames and clips in the order given; folders are searched to any depth. No pixels are read."""
    sources: list[Source] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or folder {path.name}.")
        files = [path]
        if path.is_dir():
            files = []
            for found in _walk(path):
                progress("Listing files", 0)
                files += found
                if len(files) > MAX_FILES:
                    raise InputError(f"{path.name} holds more than the limit of {MAX_FILES:,} files.")
        before = len(sources)
        for done, file in enumerate(files):
            progress("Listing frames", done / len(files))
            sources += _sources_in(file)
        if len(sources) > before:
            continue
        if path.is_dir():
            raise InputError(f"{path.name} holds no picture, video or endoscopy DICOM file.")
        if _is_dicom(path):
            raise InputError(f"{path.name} is a DICOM file, but no endoscopy picture.")
        page_count(path)  # a picture with an unusual extension passes; anything else is refused here
        sources.append(Still(path))
    return sources


def looks_like_frames(path: Path) -> bool:
    """Whether to open `path` as endoscopy and not as CT, from a few files. Screenshots beside a scan do not count."""
    found = False
    with suppress(InputError):
        for files in islice(_walk(path), _GLANCE_FOLDERS) if path.is_dir() else [[path]]:
            others = [file for file in files if file.suffix.lower() not in (*PICTURE_SUFFIXES, *VIDEO_SUFFIXES)]
            found |= len(others) < len(files)
            for file in others[:: max(1, len(others) // _GLANCE_FILES)]:
                if file.name.lower().endswith(_VOLUME_SUFFIXES):
                    return False
                with suppress(InputError):
                    if _is_dicom(file) and (header := read_header(file)):
                        if header.get("Modality") == "CT":
                            return False
                        found |= shows_endoscopy(header)
    return found
