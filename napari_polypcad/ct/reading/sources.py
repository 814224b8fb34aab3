"""Which scans a path holds, whatever their format."""

import glob
import hashlib
import itertools
import os
import re
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from napari_polypcad.ct.reading.containers import files_under, is_dicom
from napari_polypcad.ct.reading.dicom import read_series
from napari_polypcad.ct.reading.headers import position_named
from napari_polypcad.ct.reading.series import Series, find_series
from napari_polypcad.ct.reading.values import as_hounsfield
from napari_polypcad.ct.reading.volumes import VOLUME_SUFFIXES, read_volume
from napari_polypcad.ct.scan import Scan
from napari_polypcad.errors import InputError, NoColonScan
from napari_polypcad.progress import Progress, silent

_FILES_TO_SNIFF = 200


@dataclass(frozen=True)
class ScanSource:
    """One scan that can be read: a volume file, or a series in a folder or zip."""

    path: Path
    series: Series | None = None

    @property
    def description(self) -> str:
        return f"{self.series.description}, {self.series.frames} slices" if self.series else self.path.name

    @cached_property
    def location(self) -> Path:
        """The file, or the innermost folder that holds the whole series: `path` may be a tree of many patients."""
        if self.series and self.path.is_dir():
            return self.path / os.path.commonpath([Path(name).parent for name in self.series.files])
        return self.path

    def holds(self, file: Path) -> bool:
        return bool(
            self.series and file.is_relative_to(self.path) and str(file.relative_to(self.path)) in self.series.files
        )

    @property
    def label(self) -> str:
        return f"{self.location} ({self.series.description})" if self.series else str(self.path)

    def signature(self, *more: object) -> str:
        """Changes with the files, this program's version and `more`. Unlike a scan's key, it needs no reading."""
        files = [self.path / name for name in self.series.files] if self.series and self.path.is_dir() else [self.path]
        if self.path.suffix.lower() in (".mhd", ".nhdr"):  # their pixels lie in another file
            files += sorted(self.path.parent.glob(f"{glob.escape(self.path.stem)}.*"))
        stats = [
            (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            for stat in (file.stat() for file in files if file.exists())
        ]
        state = version("napari-polypcad"), self.path.resolve(), self.series, stats, more
        return hashlib.sha256(repr(state).encode()).hexdigest()[:32]

    def read(self, progress: Progress = silent) -> Scan:
        progress("Reading", 0.0)
        if self.series:
            return as_hounsfield(read_series(self.path, self.series, progress))
        return replace(as_hounsfield(read_volume(self.path)), position=position_named(self.path.name))


def is_volume(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(VOLUME_SUFFIXES)


def looks_like_scan(path: Path) -> bool:
    """A quick test, for deciding whether a dropped path is meant for this plugin."""
    if path.is_dir():
        return any(map(looks_like_scan, itertools.islice(files_under(path), _FILES_TO_SNIFF)))
    return path.is_file() and (is_volume(path) or path.suffix.lower() == ".zip" or is_dicom(path))


def find_scans(path: str | Path, progress: Progress = silent) -> list[ScanSource]:
    """All scans at `path`, at least one. A single DICOM slice stands for its series."""
    path = Path(path)
    if not path.exists():
        raise InputError("There is no such file or folder.")
    try:
        if is_volume(path):
            return [ScanSource(path)]
        if path.is_dir() or path.suffix.lower() == ".zip":
            return [ScanSource(path, series) for series in find_series(path, progress)]
        if not is_dicom(path):
            raise NoColonScan("This is no CT scan: expected DICOM (file, folder or zip), NIfTI, NRRD or MHA.")
        if path.name.upper() == "DICOMDIR":
            return find_scans(path.parent, progress)
        beside = find_series(path.parent, progress, nested=False)
    except OSError as error:
        raise InputError(f"The path cannot be read: {error.strerror}.") from error
    if sources := [source for series in beside if (source := ScanSource(path.parent, series)).holds(path)]:
        return sources
    raise InputError("This DICOM file is no slice of a CT volume.")


def read_scan(path: str | Path, progress: Progress = silent) -> Scan:
    """Read the one scan at `path`. Use `find_scans` where there may be several."""
    sources = find_scans(path, progress)
    if len(sources) > 1:
        raise InputError(f"There are {len(sources)} CT series here; choose one by naming one of its files.")
    return sources[0].read(progress)


def patient_of(source: ScanSource, scan: Scan) -> str:
    """From the DICOM header, or else the path without the word for the position: `a_supine` and `a_prone` are one."""
    path = re.sub(
        r"supine|prone|decubitus|\.nii(\.gz)?$|\.[a-z]+$", "", str(source.location.resolve()), flags=re.IGNORECASE
    )
    return scan.patient_key or hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
