"""Which scans a path holds, whatever their format."""

import hashlib
import itertools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_polypcad.ct.reading import dicom
from napari_polypcad.ct.reading.volumes import VOLUME_SUFFIXES, read_volume, undo_offset
from napari_polypcad.ct.scan import UNSEEN, Scan
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent

_FILES_TO_SNIFF = 200


@dataclass(frozen=True)
class ScanSource:
    """One scan that can be read: a volume file, or a series in a folder or zip."""

    path: Path
    series: dicom.Series | None = None

    @property
    def description(self) -> str:
        return f"{self.series.description}, {self.series.frames} slices" if self.series else self.path.name

    def read(self, progress: Progress = silent) -> Scan:
        progress("Reading", 0.0)
        scan = undo_offset(
            dicom.read_series(self.path, self.series, progress) if self.series else read_volume(self.path)
        )
        values = scan.hu[::4, ::4, ::4]
        has_gas, has_tissue = ((values > UNSEEN) & (values < -700)).any(), np.mean(np.abs(values) < 200) > 0.01
        if not (has_gas and has_tissue):
            raise InputError("This is no CT in Hounsfield units: it lacks air near −1000 or soft tissue near 0.")
        return scan


def _is_volume(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(VOLUME_SUFFIXES)


def looks_like_scan(path: Path) -> bool:
    """A quick test, for deciding whether a dropped path is meant for this plugin."""
    if path.is_dir():
        files = (file for file in path.rglob("*") if file.is_file())
        return any(map(dicom.is_dicom, itertools.islice(files, _FILES_TO_SNIFF)))
    return path.is_file() and (_is_volume(path) or path.suffix.lower() == ".zip" or dicom.is_dicom(path))


def find_scans(path: str | Path, progress: Progress = silent) -> list[ScanSource]:
    """All scans at `path`, at least one. A single DICOM slice stands for its series."""
    path = Path(path)
    if not path.exists():
        raise InputError("There is no such file or folder.")
    try:
        if _is_volume(path):
            return [ScanSource(path)]
        if path.is_dir() or path.suffix.lower() == ".zip":
            return [ScanSource(path, series) for series in dicom.find_series(path, progress)]
        if not dicom.is_dicom(path):
            raise InputError("This is no CT scan: expected DICOM (file, folder or zip), NIfTI, NRRD or MHA.")
        if path.name.upper() == "DICOMDIR":
            return find_scans(path.parent, progress)
        beside = dicom.find_series(path.parent, progress, nested=False)
    except OSError as error:
        raise InputError(f"The path cannot be read: {error.strerror}.") from error
    if sources := [ScanSource(path.parent, series) for series in beside if path.name in series.files]:
        return sources
    raise InputError("This DICOM file is no slice of a CT volume.")


def find_all_scans(paths: Iterable[Path], progress: Progress = silent) -> list[ScanSource]:
    """Each scan once, though many of its slices be named."""
    sources: list[ScanSource] = []
    for path in paths:
        if not any(s.series and s.path == path.parent and path.name in s.series.files for s in sources):
            sources += [source for source in find_scans(path, progress) if source not in sources]
    return sources


def read_scan(path: str | Path, progress: Progress = silent) -> Scan:
    """Read the one scan at `path`. Use `find_scans` where there may be several."""
    sources = find_scans(path, progress)
    if len(sources) > 1:
        raise InputError(f"There are {len(sources)} CT series here; choose one by naming one of its files.")
    return sources[0].read(progress)


def patient_of(source: ScanSource, scan: Scan) -> str:
    """From the DICOM header, or else the path without the word for the position: `a_supine` and `a_prone` are one."""
    path = re.sub(
        r"supine|prone|decubitus|\.nii(\.gz)?$|\.[a-z]+$", "", str(source.path.resolve()), flags=re.IGNORECASE
    )
    return scan.patient_key or hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
