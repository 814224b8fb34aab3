"""The scans in whole trees of studies."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from napari_polypcad.ct.reading.containers import files_under
from napari_polypcad.ct.reading.series import find_series
from napari_polypcad.ct.reading.sources import ScanSource, find_scans, is_volume
from napari_polypcad.errors import InputError, NoColonScan
from napari_polypcad.progress import Progress, silent

_FILES_A_STUDY = 20_000
"""A folder with more is searched a subfolder at a time. Up to this, one series may be spread over subfolders."""


def _attempt(path: Path, progress: Progress, *, nested: bool = True) -> Iterator[ScanSource | InputError]:
    try:
        yield from (
            find_scans(path, progress)
            if nested
            else (ScanSource(path, s) for s in find_series(path, progress, nested=False))
        )
    except InputError as error:
        yield type(error)(f"{path}: {error}")


def _in_folder(folder: Path, progress: Progress) -> Iterator[ScanSource | InputError]:
    files = sorted(itertools.islice(files_under(folder), _FILES_A_STUDY + 1))
    is_study = len(files) <= _FILES_A_STUDY
    yield from _attempt(folder, progress, nested=is_study)
    for path in files if is_study else sorted(folder.iterdir()):
        if path.is_dir():
            yield from _in_folder(path, progress)
        elif (is_volume(path) or path.suffix.lower() == ".zip") and not path.name.startswith("."):
            yield from _attempt(path, progress)


def search(paths: Iterable[Path], progress: Progress = silent) -> tuple[list[ScanSource], list[InputError]]:
    """Each scan at or beneath the paths once, and what could not be read. Stray files in a folder are no error."""
    sources: list[ScanSource] = []
    errors: list[InputError] = []
    for path in paths:
        if any(source.holds(path) for source in sources):
            continue
        found = list(_in_folder(path, progress) if path.is_dir() else _attempt(path, progress))
        sources += [each for each in found if isinstance(each, ScanSource)]
        failures = [each for each in found if isinstance(each, InputError)]
        serious = [error for error in failures if not isinstance(error, NoColonScan)]
        errors += serious if serious or len(failures) < len(found) else failures[:1]
    return sources, errors


def find_all_scans(paths: Iterable[Path], progress: Progress = silent) -> list[ScanSource]:
    """As `search`, but anything that cannot be read is an error."""
    sources, errors = search(paths, progress)
    if errors:
        raise errors[0]
    return sources
