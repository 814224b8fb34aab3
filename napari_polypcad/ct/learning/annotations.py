"""A user's table of real polyps."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from napari_polypcad.ct.learning.recipes import Truth
from napari_polypcad.ct.reading import ScanSource, find_all_scans
from napari_polypcad.ct.scan import triple
from napari_polypcad.ct.truth import KnownLesion
from napari_polypcad.errors import InputError
from napari_polypcad.storage.tables import number, read_table

_PLACE = ("x_mm", "y_mm", "z_mm")


def _names(source: ScanSource) -> set[str]:
    """What a table may call a scan: its path, or that of its DICOM folder, or any tail of either, or its UID."""
    paths = [source.path.resolve(), source.location.resolve()]
    tails = {Path(*path.parts[first:]).as_posix() for path in paths for first in range(len(path.parts))}
    stems = {tail.removesuffix(".gz").rpartition(".")[0] for tail in tails if source.path.is_file()}
    return {name.lower() for name in (*tails, *stems, source.series.uid if source.series else "") if name}


def _polyp(row: dict[str, str]) -> KnownLesion:
    size_mm = number(row, "size_mm") if row["size_mm"] else None
    if size_mm is not None and size_mm <= 0:
        raise InputError(f"A polyp of {row['scan']} has the size {row['size_mm']}; sizes are in mm and above 0.")
    return KnownLesion(triple([number(row, name) for name in _PLACE]), size_mm, row.get("shape", "").lower())


def _truth(scan: ScanSource, rows: list[dict[str, str]]) -> Truth:
    polyps = tuple(_polyp(row) for row in rows if any(row[name] for name in (*_PLACE, "size_mm")))
    return Truth(scan, polyps, patient=next((row["patient"] for row in rows if row.get("patient")), ""))


def read_annotations(table: Path, sources: Sequence[ScanSource]) -> list[Truth]:
    """A scan with no row, or a row with no position, has no polyps. With no `sources`, the table's paths are read."""
    by_name = defaultdict(list)
    for row in read_table(table, ("scan", *_PLACE, "size_mm")):
        by_name[row["scan"].replace("\\", "/").removeprefix("./").rstrip("/")].append(row)
    if "" in by_name:
        raise InputError(f"A row of {table.name} names no scan.")
    scans = list(sources) or find_all_scans([table.parent / name for name in by_name])
    known = [_names(scan) for scan in scans]
    rows_of: dict[int, list[dict[str, str]]] = defaultdict(list)
    for name, rows in by_name.items():
        beside = (table.parent / name).resolve().as_posix().lower()
        matches = [n for n, own in enumerate(known) if beside in own]
        matches = matches or [n for n, own in enumerate(known) if name.lower() in own]
        if len(matches) != 1:
            raise InputError(
                f"{table.name} names the scan {name}, which fits {len(matches)} of the series found instead of one."
            )
        rows_of[matches[0]] += rows
    return [_truth(scan, rows_of[n]) for n, scan in enumerate(scans)]
