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
from napari_polypcad.endoscopy.pictures import PICTURE_SUFFIXES, as_rgb, picture_pages, read_picture
from napari_polypcad.endoscopy.sources.dicom import dicom_clip, read_dicom_frame, read_header, shows_endoscopy
from napari_polypcad.endoscopy.sources.matching import MASK_ENDING
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.files import walk

MAX_FILES = 200_000
MASK_FOLDER = re.compile(r"(.*[ _-])?(masks?|gt|ground[ _-]?truth)", re.IGNORECASE)

_DICOM_SUFFIXES = (".dcm", ".dicom")
_VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
_GLANCE_FOLDERS, _GLANCE_FILES = 200, 20
_SNIFFED_BYTES = 512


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
        return read_dicom_frame(self.path) if _is_dicom(self.path) else read_picture(self.path, self.page)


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


def _is_typescript(path: Path) -> bool:
    """Its files end as transport streams do, and the viewers on patients' discs bring some along."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
        return path.suffix.lower() in (".ts", ".mts") and bool(start) and start.isascii() and b"\0" not in start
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
        yield [path for path in paths if not MASK_ENDING.search(path.stem) and not path.is_fifo()]


def _sources_in(path: Path) -> list[Source]:
    """Empty for a file of another kind. A damaged one is listed, so that reading it says what is wrong."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        return [] if _is_typescript(path) else [Video(path)]
    try:
        if suffix in (".tif", ".tiff") and len(pages := picture_pages(path)) > 1:
            return [Still(path, page) for page in pages]
        if _is_dicom(path):
            header = read_header(path)
            return [dicom_clip(path, header) or Still(path)] if shows_endoscopy(header) else []
    except InputError:
        return [Still(path)]
    return [Still(path)] if suffix in PICTURE_SUFFIXES else []


def _files_in(folder: Path, progress: Progress) -> list[Path]:
    files: list[Path] = []
    for found in _walk(folder):
        progress("Listing files", 0)
        files += found
        if len(files) > MAX_FILES:
            raise InputError(f"{folder.name} holds more than the limit of {MAX_FILES:,} files.")
    return files


def _by_content(path: Path) -> Source:
    """A file that the user named, with an unusual extension. What is neither picture nor video is refused."""
    if _is_dicom(path):
        raise InputError(f"{path.name} is a DICOM file, but no endoscopy picture.")
    with suppress(InputError):
        picture_pages(path)
        return Still(path)
    with suppress(InputError):
        if len((video := Video(path)).seconds):
            return video
    raise InputError(f"{path.name} is damaged, or is no picture, video or DICOM file.")


def find_sources(paths: Sequence[str | Path], progress: Progress = silent) -> list[Source]:
    """Find frames and clips, without reading their pixels.

    Parameters
    ----------
    paths : sequence of str or Path
        Pictures, videos, DICOM files, and folders, which are searched to any depth.
    progress : callable, optional
        Called with a stage's name and the fraction of it that is done.

    Returns
    -------
    list of Still or Clip
        In the order given, and within a folder in natural order. A `Still` has `read()`, and a `Clip` `frames()`.
    """
    sources: list[Source] = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"There is no file or folder {path.name}.")
        files, found = _files_in(path, progress) if path.is_dir() else [path], []
        for done, file in enumerate(files):
            progress("Listing frames", done / len(files))
            found += _sources_in(file)
        if path.is_dir() and not found:
            raise InputError(f"{path.name} holds no picture, video or endoscopy DICOM file.")
        sources += found or [_by_content(path)]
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
