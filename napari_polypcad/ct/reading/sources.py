"""A scan that has been found and not yet read, whatever its format."""

import glob
import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import get_args

from napari_polypcad.ct.reading.dicom.contents import Kind
from napari_polypcad.ct.reading.dicom.series import Series
from napari_polypcad.ct.reading.geometry import THICK_SLICE_MM
from napari_polypcad.ct.reading.names import one_way, position_named
from napari_polypcad.ct.reading.spacing import Stated, UnknownSpacing, check_body
from napari_polypcad.ct.reading.values import as_hounsfield
from napari_polypcad.ct.reading.volumes import read_volume
from napari_polypcad.ct.scan import Details, Position, Scan
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.archive import reading_json, write_json
from napari_polypcad.storage.home import data_folder

FORMAT, FORMAT_VERSION = "polypcad stated spacing", 1
_POSITION_OR_SUFFIX = re.compile(r"supine|prone|decubitus|\.nii(\.gz)?$|\.[a-z]+$", re.IGNORECASE)
_ANY_SPACING = Stated((1.0, 1.0, 1.0))
_SIMILAR_LENGTH = 0.8  # the two positions, and their reconstructions, cover about the same


@dataclass(frozen=True)
class ScanSource:
    """One scan that can be read: a volume file, or a series in a folder or zip."""

    path: Path
    """As the user gave it."""
    series: Series | None = None
    stated: Stated = field(default_factory=Stated)
    working_folder: Path = field(default_factory=Path.cwd, compare=False, repr=False)
    """What a relative `path` starts from. A cluster's workers run in another."""

    @property
    def description(self) -> str:
        return f"{self.series.description}, {self.series.frames} slices" if self.series else self.path.name

    @cached_property
    def _absolute(self) -> Path:
        return self.working_folder / self.path

    @cached_property
    def _is_folder(self) -> bool:
        return self.series is not None and self._absolute.is_dir()

    @cached_property
    def location(self) -> Path:
        """The file, or the innermost folder that holds the whole series: `path` may be a tree of many patients."""
        return self.path / self.series.folder if self.series and self._is_folder else self.path

    @property
    def label(self) -> str:
        return f"{self.location} ({self.series.description})" if self.series else str(self.path)

    @cached_property
    def position(self) -> Position | None:
        if self.series:
            return self.series.stack.position
        return position_named(self.path.name) or position_named(self._absolute.parent.name)

    @cached_property
    def _path_key(self) -> str:
        """Equal for `a_supine.nii` and `a_prone.nii`."""
        return one_way(_POSITION_OR_SUFFIX.sub("", str((self.working_folder / self.location).resolve())))

    @property
    def study_key(self) -> str:
        """Equal for the series of one examination: from the header, or else the path without the position."""
        if self.series is None:
            return self._path_key
        return self.series.stack.study_key or one_way(self.series.stack.patient_key, self._path_key)

    def details(self) -> Details:
        """Who was scanned and when, from one file's header."""
        if self.series is None:
            return Details()
        from napari_polypcad.ct.reading.dicom.images import read_details

        return read_details(self._absolute, self.series.files[0])

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.series.files if self.series else ())

    def holds(self, file: Path) -> bool:
        """Whether `file` is one of the series' slices."""
        return file.is_relative_to(self.path) and file.relative_to(self.path).as_posix() in self._names

    def files(self) -> list[Path]:
        """All that the scan is read from."""
        if self.series and self._is_folder:
            return [self._absolute / name for name in self.series.files]
        if self.path.suffix.lower() in (".mhd", ".nhdr"):  # their pixels lie in another file
            return sorted(self._absolute.parent.glob(f"{glob.escape(self.path.stem)}.*"))
        return [self._absolute]

    def signature(self, *more: object) -> str:
        """Changes with the files, this program's version and `more`. Unlike a scan's key, it needs no reading."""
        statuses = [file.stat() for file in self.files() if file.exists()]
        changes = [(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses]
        series = self.series and (self.series.description, self.series.unreadable)
        place = (self.working_folder / self.location).resolve()
        state = version("napari-polypcad"), place, series, self._known(), changes, more
        return hashlib.sha256(repr(state).encode()).hexdigest()[:32]

    def stating(self, spacing_mm: Sequence[float] | None = None, orientation: str | None = None) -> "ScanSource":
        """This source, with what the user knows in place of what its header says.

        Parameters
        ----------
        spacing_mm : sequence of float, optional
            Along the file's own axes: along a row, down a column, and between slices. One number stands for all.
        orientation : str, optional
            Towards which side of the patient each of those axes runs, as three of the letters L or R (left, right),
            P or A (posterior, anterior) and S or I (superior, inferior). Axial DICOM from the feet up is "LPS".
        """
        return replace(self, stated=Stated.checked(spacing_mm, orientation))

    @property
    def _stated_path(self) -> Path:
        file = self._absolute / self.series.files[0] if self.series and self._is_folder else self._absolute
        status = file.stat()
        name = one_way(str(file.resolve()), self.description, f"{status.st_size} {status.st_mtime_ns}")
        return data_folder() / "spacings" / f"{name}.json"

    def remember_stated(self) -> None:
        """Keep what was stated in the data folder. It is used from now on, until the file is changed or moved."""
        with suppress(OSError, InputError):  # then the user is asked again
            write_json(self._stated_path, FORMAT, FORMAT_VERSION, asdict(self._known()))

    def is_doubtful(self) -> bool:
        """Whether the file's own header leaves its spacing or orientation open. This reads the scan."""
        try:
            return not check_body(self._read(Stated(), silent)).is_oriented
        except InputError as error:
            return isinstance(error, UnknownSpacing)

    def _remembered(self) -> Stated:
        with suppress(OSError, InputError), reading_json(self._stated_path, FORMAT, FORMAT_VERSION) as content:
            return Stated.checked(content["spacing_mm"], content["orientation"])
        return Stated()

    def _known(self) -> Stated:
        """What is stated now, and for the rest what was stated before."""
        before = self._remembered()
        return Stated(self.stated.spacing_mm or before.spacing_mm, self.stated.orientation or before.orientation)

    def _read(self, stated: Stated, progress: Progress) -> Scan:
        if self.series:
            from napari_polypcad.ct.reading.dicom.slices import read_series  # pydicom is slow to import

            return as_hounsfield(read_series(self._absolute, self.series, stated, progress))
        return replace(as_hounsfield(read_volume(self._absolute, stated)), position=self.position)

    def read(self, progress: Progress = silent) -> Scan:
        """Read the pixels. Raises `UnknownSpacing` if the spacing must be stated, and `InputError` otherwise."""
        progress("Reading", 0.0)
        stated = self._known()
        try:
            scan = self._read(stated, progress)
        except UnknownSpacing:
            if stated.spacing_mm is None:
                self._read(_ANY_SPACING, progress)  # what is no CT at all is refused as that, with no question asked
            raise
        return check_body(scan)


def patient_of(source: ScanSource, scan: Scan) -> str:
    """From the DICOM header, or else the path without the word for the position: `a_supine` and `a_prone` are one."""
    return scan.patient_key or source._path_key


def group_studies(sources: Iterable[ScanSource]) -> list[list[ScanSource]]:
    """The sources by examination, in the order given."""
    studies = defaultdict(list)
    for source in sources:
        studies[source.study_key].append(source)
    return list(studies.values())


def _length_mm(series: Series) -> float:
    low, high = series.z_range_mm
    return high - low


def _ranked(sources: list[ScanSource]) -> list[ScanSource]:
    """The best first: what the scanner wrote, covering the most, in the thinnest slices. Volume files come last."""
    longest_mm = max((_length_mm(source.series) for source in sources if source.series), default=0.0)

    def demerits(source: ScanSource) -> tuple[float, ...]:
        if (series := source.series) is None:
            return (math.inf,)
        is_remade = series.stack.kind >= Kind.REFORMAT
        is_short = _length_mm(series) < _SIMILAR_LENGTH * longest_mm
        return is_remade, is_short, series.step_mm > THICK_SLICE_MM, series.stack.kind, series.step_mm

    return sorted(sources, key=demerits)


def _is_second_scan(source: ScanSource, first: ScanSource) -> bool:
    if source.series is None or first.series is None or source.series.stack.kind >= Kind.REFORMAT:
        return False
    is_as_long = _length_mm(source.series) >= _SIMILAR_LENGTH * _length_mm(first.series)
    return is_as_long and source.series.is_other_pass_than(first.series)


def one_per_position(sources: Sequence[ScanSource]) -> list[ScanSource]:
    """The best series of each position in one study, supine first, and then those whose position is not known.

    If all claim one position, a second pass over the patient is taken too: the scanner's setting is often not changed
    when the patient turns over.
    """
    by_position = defaultdict(list)
    for source in sources:
        by_position[source.position].append(source)
    ranked = [_ranked(by_position[position]) for position in get_args(Position) if position in by_position]
    if len(ranked) == len(by_position) == 1:
        first, *others = ranked[0]
        return [first, *[source for source in others if _is_second_scan(source, first)][:1]]
    return [own[0] for own in ranked] + by_position[None]
