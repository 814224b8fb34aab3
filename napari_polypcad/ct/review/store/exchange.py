"""Export and import of reviews. JSON holds everything; CSV holds the marks, a row for each reader's."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from napari_polypcad.ct.review.marks import CONSENSUS, Mark, Verdict
from napari_polypcad.ct.review.rows import place_id
from napari_polypcad.ct.review.store import version_1
from napari_polypcad.ct.review.store.access import current_reader, load
from napari_polypcad.ct.review.store.records import SAME_STUDY, SHARED, ScanRecord, applied, linking
from napari_polypcad.ct.review.store.tables import SCHEMA, read_record, write_difference
from napari_polypcad.errors import InputError
from napari_polypcad.storage.archive import reading_json
from napari_polypcad.storage.database import transaction
from napari_polypcad.storage.files import replacing
from napari_polypcad.storage.home import now
from napari_polypcad.storage.tables import number, read_table, write_table

FORMAT, FORMAT_VERSION = "polypcad reviews", 2
_RECORD = TypeAdapter(ScanRecord)
_SCAN_KEY = re.compile("[0-9a-f]{32}")
_PLACE, _AXIS = ("x_mm", "y_mm", "z_mm"), ("axis_x", "axis_y", "axis_z")
_HEADER = (
    "scan", *_PLACE, "size_mm", "caliper_mm", "verdict", "reason", "shape", "comment", "reader", "time", "id",
    "partner", "added", *_AXIS, "scan_key", "patient", "format_version", "segment", "confidence", "unaided_verdict",
    "not_partner", "settled_by", "position", "examination", "same_study_as",
)  # fmt: skip
_EDITABLE = ("verdict", "reason", "shape", "comment", "caliper_mm", "segment", "confidence")
"""A change to one of these in a spreadsheet counts as the reader's later word."""


def _table_rows(records: Iterable[ScanRecord]) -> Iterator[list[object]]:
    for record in records:
        for mark in (mark for marks in record.marks.values() for mark in marks.values() if not mark.is_blank):
            cells = {
                **dict(mark),
                **dict(zip((*_PLACE, *_AXIS), (*mark.centre_lps_mm, *mark.axis_lps), strict=True)),
                "verdict": str(mark.verdict),
                "added": "yes" if mark.added else "no",
                "partner": " ".join(mark.partners),
                "not_partner": " ".join(mark.not_partners),
                "scan": record.name,
                "scan_key": record.key,
                "patient": record.patient,
                "position": record.posture,
                "examination": record.examination,
                "same_study_as": " ".join(record.linked_keys),
                "format_version": FORMAT_VERSION,
            }
            yield ["" if cells[name] is None else cells[name] for name in _HEADER]


def export_reviews(path: Path, records: Iterable[ScanRecord]) -> None:
    """Write every reader's work on these scans, one scan at a time.

    Parameters
    ----------
    path : Path
        CSV if the name ends so, and else JSON.
    records : iterable of ScanRecord
        Their folders are left out, since those often carry the patient's name.
    """
    if path.suffix.lower() == ".csv":
        write_table(path, _HEADER, _table_rows(records))
        return
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as stream:
        stream.write(f'{{"format": "{FORMAT}", "version": {FORMAT_VERSION}, "reviews": [')
        for count, record in enumerate(records):
            portable = _RECORD.dump_python(replace(record, path=""))
            stream.write((",\n" if count else "\n") + json.dumps(portable))
        stream.write("\n]}\n")


def _fields_of(row: dict[str, str]) -> dict[str, Any]:
    """A mark's fields, for the columns that the table has."""
    fields: dict[str, Any] = {"centre_lps_mm": [number(row, name) for name in _PLACE]}
    if row.get("axis_x"):
        fields["axis_lps"] = [number(row, name) for name in _AXIS]
    for name, cell in row.items():
        if name in ("size_mm", "caliper_mm", "confidence"):
            fields[name] = number(row, name) if cell else None
        elif name in ("reason", "comment", "time", "settled_by"):
            fields[name] = cell
        elif name in ("verdict", "shape", "segment", "unaided_verdict"):
            fields[name] = cell.lower() or Mark.model_fields[name].default
        elif name in ("partner", "not_partner"):
            fields[f"{name}s"] = cell.split()
        elif name == "added":
            fields[name] = cell.lower() == "yes"
    return fields


def _mark_of(row: dict[str, str], stored: ScanRecord, importer: str) -> Mark:
    """What the table lacks is kept from the same reader's stored mark."""
    fields, reader = _fields_of(row), row.get("reader") or importer
    mark_id = row.get("id") or place_id(fields["centre_lps_mm"], fields["size_mm"])
    old = stored.marks.get(reader, {}).get(mark_id)
    mark = Mark.model_validate({**(dict(old) if old else {}), **fields, "id": mark_id, "reader": reader})
    if row.get("format_version") != str(FORMAT_VERSION):
        mark = version_1.own_part(version_1.without_placeholder(mark), stored)
    if old and mark.caliper_mm != old.caliper_mm:
        mark = mark.changed(caliper_line_lps_mm=None)
    is_edited = old and mark.time == old.time and any(getattr(mark, name) != getattr(old, name) for name in _EDITABLE)
    return mark.changed(time=now()) if is_edited or not mark.time else mark


def _read_table(path: Path, as_reader: str | None) -> list[ScanRecord]:
    rows_by_scan = defaultdict(list)
    for row in read_table(path, ("scan_key", *_PLACE, "size_mm", "verdict")):
        if not _SCAN_KEY.fullmatch(row["scan_key"]):
            if row["verdict"].lower() in tuple(Verdict):
                raise InputError(f"A verdict in {path.name} has '{row['scan_key']}' where a scan's key is needed.")
            continue  # a total or a remark
        if row.get("format_version") and number(row, "format_version") > FORMAT_VERSION:
            raise InputError(f"{path.name} is from a newer napari-polypcad; upgrade to open it.")
        rows_by_scan[row["scan_key"]].append(row)
    records, importer = {}, as_reader or current_reader()
    links = []
    for key, rows in rows_by_scan.items():
        first = defaultdict(str, rows[0])
        # Under another name, the rows have nothing to do with the stored marks of the reader whom they name.
        stored = ScanRecord(key) if as_reader else load(key)
        record = ScanRecord(key, first["scan"], "", first["patient"], now(), first["examination"] or None)
        for row in rows:
            try:
                record = record.with_mark(_mark_of(row, stored, importer))
            except ValidationError as error:
                column, fault = error.errors()[0]["loc"][0], error.errors()[0]["msg"].lower()
                raise InputError(f"The column {column} of {path.name} is wrong: {fault}.") from None
        records[key] = replace(record, posture=first["position"] or None)
        links += [change for other in first["same_study_as"].split() for change in linking(key, other)]
    return list(applied(records, [*links, *version_1.implied_links(records.values())]).values())


def _read_json(path: Path) -> list[ScanRecord]:
    with reading_json(path, FORMAT, FORMAT_VERSION) as content:
        if content["version"] == 1:
            return version_1.upgraded_export(content["reviews"])
        return [_RECORD.validate_python(review) for review in content["reviews"]]


def _renamed(records: list[ScanRecord], name: str) -> list[ScanRecord]:
    readers = {reader for record in records for reader in (*record.marks, *record.readers)} - {CONSENSUS}
    if len(readers) != 1:
        raise InputError(f"Only one reader's work can be given another name, but the file holds {len(readers)}.")
    (old,) = readers
    renamed = []
    for record in records:
        marks = {mark.id: mark.changed(reader=name) for mark in record.marks.get(old, {}).values()}
        facts = {SHARED: record.facts.get(SHARED, {}), name: record.facts.get(old, {})}
        renamed.append(replace(record, marks={name: marks}, facts=facts))
    return renamed


def _merged(own: ScanRecord, theirs: ScanRecord) -> tuple[ScanRecord, int]:
    """Also the number of marks that were taken."""
    merged = own
    if not own.opened:
        merged = replace(theirs, path="", marks=own.marks, facts=own.facts)
    elif theirs.examination and not own.examination:
        merged = replace(own, examination=theirs.examination)
    taken = 0
    for mark in (mark for marks in theirs.marks.values() for mark in marks.values()):
        known = own.marks.get(mark.reader, {}).get(mark.id)
        if known is None or mark.time > known.time:
            merged, taken = merged.with_mark(mark), taken + 1
    for reader, facts in theirs.facts.items():
        for name, fact in facts.items():
            stated = own.facts.get(reader, {}).get(name)
            if reader != SHARED:
                is_wanted = stated is None or fact.time > stated.time
            else:
                # Settings and borders from elsewhere would change what the readers here have seen.
                is_wanted = stated is None and (name.startswith(SAME_STUDY) or not own.readers)
            if is_wanted:
                merged = merged.with_fact(reader, name, fact)
    return merged, taken


def import_reviews(path: Path, *, as_reader: str | None = None) -> int:
    """Take in an export: all of it, or nothing.

    Nobody's work replaces another's. Of two states of one reader's mark, the later holds.

    Parameters
    ----------
    path : Path
        CSV if the name ends so, and else JSON. Exports of release 0.1.0 are read too.
    as_reader : str, optional
        The name under which to store the file's only reader, in place of the one that it gives.

    Returns
    -------
    int
        The number of marks that were new, or later than the stored ones.
    """
    records = _read_table(path, as_reader) if path.suffix.lower() == ".csv" else _read_json(path)
    if as_reader:
        records = _renamed(records, as_reader)
    taken = 0
    with transaction(SCHEMA) as connection:
        for theirs in records:
            own = read_record(connection, theirs.key)
            merged, count = _merged(own, theirs)
            write_difference(connection, own, merged)
            taken += count
    return taken
