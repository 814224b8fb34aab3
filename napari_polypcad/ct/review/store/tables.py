"""The SQLite tables, their migrations, and records as their rows."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from napari_polypcad.ct.review.marks import Mark
from napari_polypcad.ct.review.store import version_1
from napari_polypcad.ct.review.store.records import SHARED, Change, Fact, ScanRecord, Statement
from napari_polypcad.errors import InputError
from napari_polypcad.storage.database import Schema

NO_SCAN = ""
"""The key of facts that belong to no scan, such as the chosen model."""
_DESCRIPTION = ("key", "name", "path", "patient", "opened", "examination", "posture", "acquisition")
_LATEST_STATES = """SELECT state FROM marks WHERE number IN
    (SELECT max(number) FROM marks WHERE scan = ? GROUP BY reader, mark) ORDER BY mark"""


def storable(value: str | None) -> str | bytes | None:
    """A file name need not be UTF-8, as SQLite's text must. Such a name is kept as its bytes."""
    return value if value is None or value.isprintable() else os.fsencode(value)


def described(row: sqlite3.Row) -> ScanRecord:
    """A record without marks and facts, from a row of `scans`."""
    values = {name: os.fsdecode(value) if isinstance(value, bytes) else value for name, value in dict(row).items()}
    return ScanRecord(**values)  # type: ignore[arg-type]


def read_record(connection: sqlite3.Connection, key: str) -> ScanRecord:
    """An empty one if the scan is not in the store."""
    row = connection.execute("SELECT * FROM scans WHERE key = ?", (key,)).fetchone()
    marks: dict[str, dict[str, Mark]] = {}
    facts: dict[str, dict[str, Fact]] = {}
    try:
        for (state,) in connection.execute(_LATEST_STATES, (key,)):
            mark = Mark.model_validate_json(state)
            marks.setdefault(mark.reader, {})[mark.id] = mark
        for each in connection.execute("SELECT * FROM statements WHERE scan = ?", (key,)):
            facts.setdefault(each["reader"], {})[each["name"]] = Fact(json.loads(each["value"]), each["time"])
    except ValueError:
        raise InputError("The review store holds a damaged verdict for this scan.") from None
    return replace(described(row) if row else ScanRecord(key), marks=marks, facts=facts)


def _append_mark(connection: sqlite3.Connection, key: str, mark: Mark) -> None:
    row = key, mark.reader, mark.id, mark.model_dump_json()
    connection.execute("INSERT INTO marks (scan, reader, mark, state) VALUES (?, ?, ?, ?)", row)


def write_difference(connection: sqlite3.Connection, old: ScanRecord, new: ScanRecord) -> None:
    """Marks are only ever appended, so every earlier state stays on record."""
    description = [getattr(new, name) for name in _DESCRIPTION]
    if description != [getattr(old, name) for name in _DESCRIPTION]:
        connection.execute(
            "INSERT OR REPLACE INTO scans VALUES (?, ?, ?, ?, ?, ?, ?, ?)", [*map(storable, description)]
        )
    for reader, marks in new.marks.items():
        for mark in marks.values():
            if mark != old.marks.get(reader, {}).get(mark.id):
                _append_mark(connection, new.key, mark)
    for reader, facts in new.facts.items():
        for name, fact in facts.items():
            if fact != old.facts.get(reader, {}).get(name):
                row = new.key, reader, name, json.dumps(fact.value), fact.time
                connection.execute("INSERT OR REPLACE INTO statements VALUES (?, ?, ?, ?, ?)", row)


def write_changes(connection: sqlite3.Connection, changes: Iterable[Change]) -> None:
    records: dict[str, ScanRecord] = {}
    for change in changes:
        old = records.get(change.scan_key) or read_record(connection, change.scan_key)
        records[change.scan_key] = change.applied_to(old)
        write_difference(connection, old, records[change.scan_key])


def _give_each_reader_their_own(connection: sqlite3.Connection) -> None:
    """Fill `marks` and `statements` from the tables of version 1, which are left as they are."""
    readers = set()
    for (key,) in connection.execute("SELECT scan FROM mark_states UNION SELECT scan FROM facts").fetchall():
        histories = defaultdict(list)
        for row in connection.execute("SELECT * FROM mark_states WHERE scan = ? ORDER BY number", (key,)).fetchall():
            try:
                histories[row["mark"]].append(version_1.upgraded_mark(json.loads(row["state"])))
            except ValueError:
                # Carried over as it is, so that this scan is refused as before, and no other.
                damaged = key, SHARED, row["mark"], row["state"]
                connection.execute("INSERT INTO marks (scan, reader, mark, state) VALUES (?, ?, ?, ?)", damaged)
        for history in histories.values():
            for mark in version_1.attributed(history):
                _append_mark(connection, key, mark)
                readers.add(mark.reader)
        facts = connection.execute("SELECT name, value FROM facts WHERE scan = ? ORDER BY rowid", (key,)).fetchall()
        _write_statements(connection, version_1.upgraded_facts(key, {name: json.loads(value) for name, value in facts}))
    _write_statements(connection, version_1.implied_links(_sound_records(connection)))
    if len(readers) == 1:
        _write_statements(connection, [Statement(NO_SCAN, SHARED, "reader", readers.pop())])


def _write_statements(connection: sqlite3.Connection, statements: Iterable[Change]) -> None:
    for statement in statements:
        empty = ScanRecord(statement.scan_key)
        write_difference(connection, empty, statement.applied_to(empty))


def _sound_records(connection: sqlite3.Connection) -> Iterator[ScanRecord]:
    for (key,) in connection.execute("SELECT key FROM scans").fetchall():
        with suppress(InputError):
            yield read_record(connection, key)


SCHEMA = Schema(
    "ct",
    (
        """CREATE TABLE IF NOT EXISTS scans (
    key TEXT PRIMARY KEY, name TEXT NOT NULL, path TEXT NOT NULL, patient TEXT NOT NULL, opened TEXT NOT NULL)""",
        """CREATE TABLE IF NOT EXISTS mark_states (
    number INTEGER PRIMARY KEY, scan TEXT NOT NULL, mark TEXT NOT NULL, state TEXT NOT NULL)""",
        "CREATE INDEX IF NOT EXISTS mark_states_by_scan ON mark_states (scan)",
        """CREATE TABLE IF NOT EXISTS facts (
    scan TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (scan, name))""",
        # Version 2.
        "ALTER TABLE scans ADD COLUMN examination TEXT",
        "ALTER TABLE scans ADD COLUMN posture TEXT",
        "ALTER TABLE scans ADD COLUMN acquisition TEXT NOT NULL DEFAULT ''",
        "CREATE INDEX scans_by_examination ON scans (examination)",
        "CREATE INDEX scans_by_patient ON scans (patient)",
        """CREATE TABLE marks (
    number INTEGER PRIMARY KEY, scan TEXT NOT NULL, reader TEXT NOT NULL, mark TEXT NOT NULL, state TEXT NOT NULL)""",
        "CREATE INDEX marks_by_scan ON marks (scan, reader, mark)",
        """CREATE TABLE statements (
    scan TEXT NOT NULL, reader TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, time TEXT NOT NULL,
    PRIMARY KEY (scan, reader, name))""",
        """CREATE TABLE coverage (
    scan TEXT NOT NULL, reader TEXT NOT NULL, seen BLOB NOT NULL, PRIMARY KEY (scan, reader))""",
        _give_each_reader_their_own,
        "CREATE INDEX scans_by_path ON scans (path)",
    ),
)
