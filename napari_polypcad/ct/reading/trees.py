"""Find the scans at a path, be it one file or a whole tree of studies."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from napari_polypcad.ct.reading.containers import check_count, is_dicom, is_volume, is_zip
from napari_polypcad.ct.reading.dicom.contents import Contents
from napari_polypcad.ct.reading.dicom.series import Series, all_series, damaged_folders, originals, why_no_scan
from napari_polypcad.ct.reading.geometry import MIN_SLICES
from napari_polypcad.ct.reading.listing import FILES_A_BATCH, Batch, list_batches
from napari_polypcad.ct.reading.names import one_way
from napari_polypcad.ct.reading.sources import ScanSource
from napari_polypcad.ct.scan import Scan
from napari_polypcad.errors import InputError, NoColonScan
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.files import walk

_NEVER_DICOM = (".json", ".txt", ".csv", ".md", ".bval", ".bvec", ".raw", ".zraw", ".gz")
"""These lie beside volume files. Passing them by name spares a folder of NIfTI the import of pydicom."""

Failure = tuple[Path, InputError]


@dataclass(eq=False)
class _Plan:
    """What has to be listed for one folder or file."""

    root: Path
    batches: list[tuple[str, Batch]] = field(default_factory=list)
    """Each with its folder's name relative to `root`."""
    zips: list[Path] = field(default_factory=list)
    volumes: list[Path] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    named_slices: list[Path] = field(default_factory=list)
    """If there are any, only their series are wanted."""

    def add_folder(self, folder: Path, names: list[str]) -> None:
        try:
            check_count(len(names))
        except InputError as error:
            self.failures.append((folder, error))
            return
        others = []
        for name in sorted(names):
            if is_volume(name) or is_zip(name):
                if not name.startswith(".") and not self.named_slices:
                    (self.zips if is_zip(name) else self.volumes).append(folder / name)
            elif not name.endswith(_NEVER_DICOM):
                others.append(name)
        prefix = "" if folder == self.root else folder.relative_to(self.root).as_posix() + "/"
        for first in range(0, len(others), FILES_A_BATCH):
            self.batches.append((prefix, Batch(folder, tuple(others[first : first + FILES_A_BATCH]))))

    def add_tree(self, progress: Progress) -> None:
        def refused(error: OSError) -> None:
            # Every drive has folders of the system's that users may not enter.
            kind = InputError if Path(error.filename) == self.root else NoColonScan
            self.failures.append((Path(error.filename), kind(f"The folder cannot be read: {error.strerror}.")))

        for parent, folders, names in walk(self.root, refused):
            progress("Listing folders", 0.0)
            folders.sort()
            self.add_folder(Path(parent), names)


def _plans(paths: Iterable[Path], progress: Progress) -> Iterator[_Plan]:
    beside_slices: dict[Path, _Plan] = {}
    for path in paths:
        plan = _Plan(path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path)
        try:
            if plan.root.is_dir():
                plan.add_tree(progress)
            elif not path.is_file():
                raise InputError("There is no such file or folder.")
            elif is_volume(path.name) or is_zip(path.name):
                (plan.zips if is_zip(path.name) else plan.volumes).append(path)
            elif not is_dicom(path):
                raise NoColonScan("This is no CT scan: expected DICOM (file, folder or zip), NIfTI, NRRD or MHA.")
            elif path.parent in beside_slices:
                beside_slices[path.parent].named_slices.append(path)
                continue
            else:
                plan = beside_slices[path.parent] = _Plan(path.parent, named_slices=[path])
                plan.add_folder(path.parent, next(walk(path.parent))[2])
        except InputError as error:
            plan.failures.append((path, error))
        except OSError as error:
            plan.failures.append((path, InputError(f"The path cannot be read: {error.strerror}.")))
        yield plan


def _named_series(every: list[Series], named: list[Path]) -> list[Series]:
    """In the order named. A slice named with its whole folder, as by `folder/*`, finds what the folder would."""
    rank = {path.name: number for number, path in enumerate(named)}
    own = [series for series in every if not rank.keys().isdisjoint(series.files)]
    return sorted(own, key=lambda series: min(rank.get(name, len(rank)) for name in series.files))


def _series_in(container: Path, contents: Contents, named: list[Path]) -> tuple[list[ScanSource], list[Failure]]:
    every = all_series(contents)
    if named and not (every := _named_series(every, named)):
        is_damaged = named[0].name in contents.damaged
        cause = "is damaged or cannot be read" if is_damaged else "is no slice of a CT volume"
        return [], [(named[0], InputError(f"This DICOM file {cause}."))]
    sources = [ScanSource(container, series) for series in originals([s for s in every if s.frames >= MIN_SLICES])]
    if not sources:
        return [], [(named[0] if named else container, why_no_scan(every, contents))]
    lost = [] if named else damaged_folders(contents)
    return sources, [(container / folder, why_no_scan([], contents)) for folder in lost]


def _carry_out(plan: _Plan, listed: dict[Batch, Contents | InputError]) -> tuple[list[ScanSource], list[Failure]]:
    """The scans of a plan, DICOM first. What is merely something else is a failure only if there is no scan."""
    sources: list[ScanSource] = []
    failures = list(plan.failures)
    containers = {plan.root: Contents()} if plan.root.is_dir() else {}
    for prefix, batch in (*plan.batches, *(("", Batch(path)) for path in plan.zips)):
        if isinstance(contents := listed[batch], InputError):
            failures.append((batch.container, contents))
        else:
            containers.setdefault(plan.root if batch.names else batch.container, Contents()).add(contents, prefix)
    for container, contents in containers.items():
        own_sources, own_failures = _series_in(container, contents, plan.named_slices)
        sources += own_sources
        failures += own_failures
    sources += map(ScanSource, plan.volumes)
    serious = [(path, error) for path, error in failures if not isinstance(error, NoColonScan)]
    return sources, serious if serious or sources else failures[:1]


def _search(paths: Sequence[Path], progress: Progress, remember: bool) -> tuple[list[ScanSource], list[Failure]]:
    plans = list(_plans(paths, progress))
    batches = [batch for plan in plans for _, batch in plan.batches]
    batches += [Batch(path) for plan in plans for path in plan.zips]
    memory = one_way(*sorted(str(path.absolute()) for path in paths)) if remember else ""
    listed = list_batches(batches, progress, memory)
    sources: dict[object, ScanSource] = {}
    failures = []
    for plan in plans:
        own_sources, own_failures = _carry_out(plan, listed)
        for source in own_sources:
            series = source.series
            first_file = os.path.abspath(source.path / series.files[0] if series else source.path)  # noqa: PTH100
            sources.setdefault((first_file, series and series.chosen_frames), source)
        failures += own_failures
    return list(sources.values()), failures


def search(
    paths: Iterable[Path], progress: Progress = silent, *, remember: bool = False
) -> tuple[list[ScanSource], list[InputError]]:
    """Each scan at or beneath the paths once, and what could not be read. No pixels are read.

    Stray files in a folder are no error. With `remember`, the listing is kept in the data folder, so that the next
    search of the same paths opens only the files of folders that have changed.
    """
    sources, failures = _search(list(paths), progress, remember)
    return sources, [type(error)(f"{path}: {error}") for path, error in failures]


def find_all_scans(paths: Iterable[Path], progress: Progress = silent) -> list[ScanSource]:
    """As `search`, but anything that cannot be read is an error."""
    sources, errors = search(paths, progress)
    if errors:
        raise errors[0]
    return sources


def find_scans(path: str | Path, progress: Progress = silent) -> list[ScanSource]:
    """Find the scans at one path, without reading their pixels.

    Parameters
    ----------
    path : str or Path
        A NIfTI, NRRD or MHA file; or DICOM as a folder, a zip, a DICOMDIR, or one slice that stands for its series.
    progress : callable, optional
        Called with a stage's name and the fraction of it that is done.

    Returns
    -------
    list of ScanSource
        At least one. Projections, and derived series whose original is there, are left out. So are the volume
        files and zips in a folder that holds DICOM series itself.

    Raises
    ------
    InputError
        If there is no scan.
    """
    sources, failures = _search([Path(path)], progress, remember=False)
    if not sources:
        raise failures[0][1]
    return [source for source in sources if source.path == Path(path)] or sources


def read_scan(
    path: str | Path,
    progress: Progress = silent,
    *,
    spacing_mm: Sequence[float] | None = None,
    orientation: str | None = None,
) -> Scan:
    """Read the one scan at a path. Use `find_scans` where there may be several.

    Parameters
    ----------
    path, progress
        As for `find_scans`.
    spacing_mm, orientation : optional
        To use in place of the file's own; see `ScanSource.stating`.

    Returns
    -------
    Scan
        With `hu` as (z, y, x) int16, its `grid` in the patient, and `notes` for the reader.

    Raises
    ------
    UnknownSpacing
        If the file's spacing is absent or cannot be right, and none was stated.
    InputError
        If the path holds no scan, or several.
    """
    sources = find_scans(path, progress)
    if len(sources) > 1:
        raise InputError(f"There are {len(sources)} CT series here; choose one by naming one of its files.")
    return sources[0].stating(spacing_mm, orientation).read(progress)
