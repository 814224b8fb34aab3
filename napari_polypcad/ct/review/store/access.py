"""Reading and writing the store. Each call may wait for the disk, so none belongs on the GUI thread."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from napari_polypcad.ct.review.store.records import (
    SAME_STUDY,
    SHARED,
    SUCCESSOR,
    Change,
    Fact,
    ScanRecord,
    Statement,
    study_groups,
)
from napari_polypcad.ct.review.store.tables import NO_SCAN, SCHEMA, described, read_record, storable, write_changes
from napari_polypcad.errors import InputError
from napari_polypcad.storage import reader_name
from napari_polypcad.storage.database import snapshot, transaction

_STUDIES_A_READ = 50
"""The store is let go of between batches, so that a long export does not keep a window from saving."""


@contextmanager
def _snapshot() -> Iterator[sqlite3.Connection]:
    """A snapshot. An old store that had to be converted in memory is then converted on disk, if it can be written."""
    with snapshot(SCHEMA) as connection:
        yield connection
        is_in_memory = not connection.execute("PRAGMA database_list").fetchone()["file"]
        is_old = is_in_memory and connection.execute("SELECT 1 FROM scans").fetchone()
    if is_old:
        with suppress(InputError), transaction(SCHEMA):
            pass


def save(changes: Sequence[Change]) -> None:
    """Make all of the changes or none, with no other writer between. They are on disk when this returns."""
    if changes:
        with transaction(SCHEMA) as connection:
            write_changes(connection, changes)


def load(key: str) -> ScanRecord:
    """All that is stored of the scan with this key; an empty record if nothing is."""
    with _snapshot() as connection:
        return read_record(connection, key)


def load_studies(keys: Iterable[str], examinations: Iterable[str | None] = ()) -> dict[str, ScanRecord]:
    """By key: the records of these scans and examinations, and of every scan in a study with one of them."""
    records: dict[str, ScanRecord] = {}
    with _snapshot() as connection:

        def scans_of(examination: str | None) -> list[str]:
            query = "SELECT key FROM scans WHERE examination = ? AND examination != ''"
            return [key for (key,) in connection.execute(query, (examination,))]

        waiting = [*keys, *(key for examination in examinations for key in scans_of(examination))]
        while waiting:
            if (key := waiting.pop()) not in records:
                records[key] = read_record(connection, key)
                waiting += [*records[key].linked_keys, *scans_of(records[key].examination)]
    return records


def scans_of_patient(patient: str) -> list[ScanRecord]:
    """Those with this patient hash whose examination is not known."""
    with _snapshot() as connection:
        query = "SELECT key FROM scans WHERE patient = ? AND coalesce(examination, '') = ''"
        return [read_record(connection, key) for (key,) in connection.execute(query, (patient,)).fetchall()]


def predecessors(new: ScanRecord) -> list[ScanRecord]:
    """What release 0.1.0 stored under other keys for the same path and series."""
    with _snapshot() as connection:
        query = "SELECT key FROM scans WHERE path = ? AND name = ? AND key != ? AND acquisition = ''"
        keys = connection.execute(query, (storable(new.path), storable(new.name), new.key)).fetchall()
        return [record for (key,) in keys if not (record := read_record(connection, key)).value(SHARED, SUCCESSOR)]


def outlines() -> list[list[ScanRecord]]:
    """Each stored study's records, the last opened first, with no marks and no facts but their links. It is quick."""
    with _snapshot() as connection:
        scans = connection.execute("SELECT key, name, path, patient, examination FROM scans ORDER BY opened DESC")
        by_key = {row["key"]: described(row) for row in scans}
        query = "SELECT scan, name, value FROM statements WHERE name GLOB ? OR name = ?"
        links = connection.execute(query, (SAME_STUDY + "*", SUCCESSOR))
        for key, name, value in links:
            if key in by_key:
                by_key[key] = by_key[key].with_fact(SHARED, name, Fact(json.loads(value)))
    return [[by_key[key] for key in keys] for keys in study_groups(by_key.values())]


def change_stamps() -> dict[str, str]:
    """For each scan's key, a text that changes whenever its marks or facts do."""
    query = """SELECT key, printf('%s %d %d', opened, (SELECT max(number) FROM marks WHERE scan = key),
        (SELECT max(rowid) FROM statements WHERE scan = key)) FROM scans"""
    with _snapshot() as connection:
        return dict(map(tuple, connection.execute(query)))


def all_studies(among: Sequence[Sequence[ScanRecord]] | None = None) -> Iterator[list[ScanRecord]]:
    """The whole records of these `outlines`, or of all. Only a few are in memory at a time."""
    groups = outlines() if among is None else among
    for start in range(0, len(groups), _STUDIES_A_READ):
        with _snapshot() as connection:
            part = groups[start : start + _STUDIES_A_READ]
            batch = [[read_record(connection, record.key) for record in group] for group in part]
        yield from batch


def preferences() -> dict[str, Any]:
    """What was last chosen in this data folder, such as the model."""
    return {name: fact.value for name, fact in load(NO_SCAN).facts.get(SHARED, {}).items()}


def set_preference(name: str, value: Any) -> None:
    save([Statement(NO_SCAN, SHARED, name, value)])


def current_reader() -> str:
    """Until a name is chosen, the only reader of a store of release 0.1.0 goes on under the one that they typed."""
    return reader_name.current_reader(otherwise=preferences().get("reader"))


def save_coverage(key: str, reader: str, seen: bytes) -> None:
    """Keep which parts of a scan's wall the reader's fly-through has shown."""
    with transaction(SCHEMA) as connection:
        connection.execute("INSERT OR REPLACE INTO coverage VALUES (?, ?, ?)", (key, reader, seen))


def load_coverage(key: str) -> dict[str, bytes]:
    """By reader."""
    with _snapshot() as connection:
        return dict(map(tuple, connection.execute("SELECT reader, seen FROM coverage WHERE scan = ?", (key,))))
