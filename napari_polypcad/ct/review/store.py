"""CT reviews in the review store. Marks are only ever appended, so every earlier state stays on record."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from napari_polypcad.ct.review.marks import Mark
from napari_polypcad.errors import InputError
from napari_polypcad.storage.database import Schema, snapshot, transaction
from napari_polypcad.storage.home import now

_SCHEMA = Schema(
    "ct",
    (
        """CREATE TABLE IF NOT EXISTS scans (
    key TEXT PRIMARY KEY, name TEXT NOT NULL, path TEXT NOT NULL, patient TEXT NOT NULL, opened TEXT NOT NULL)""",
        """CREATE TABLE IF NOT EXISTS mark_states (
    number INTEGER PRIMARY KEY, scan TEXT NOT NULL, mark TEXT NOT NULL, state TEXT NOT NULL)""",
        """CREATE INDEX IF NOT EXISTS mark_states_by_scan ON mark_states (scan)""",
        """CREATE TABLE IF NOT EXISTS facts (
    scan TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (scan, name))""",
    ),
)
EVERY_SCAN = ""
"""The key of facts that belong to no scan, such as the chosen model."""


@dataclass(frozen=True)
class StoredReview:
    key: str
    name: str
    path: str
    patient: str
    opened: str
    marks: list[Mark]
    facts: dict[str, Any]


def _marks(connection: sqlite3.Connection, key: str) -> dict[str, Mark]:
    rows = connection.execute("SELECT mark, state FROM mark_states WHERE scan = ? ORDER BY number", (key,))
    try:
        return {mark_id: Mark.model_validate_json(state) for mark_id, state in dict(map(tuple, rows)).items()}
    except ValidationError:
        raise InputError("The review store holds a damaged verdict for this scan.") from None


def _facts(connection: sqlite3.Connection, key: str) -> dict[str, Any]:
    rows = connection.execute("SELECT name, value FROM facts WHERE scan = ?", (key,))
    return {name: json.loads(value) for name, value in rows}


def _append(connection: sqlite3.Connection, key: str, marks: Sequence[Mark]) -> None:
    rows = [(key, mark.id, mark.model_dump_json()) for mark in marks]
    connection.executemany("INSERT INTO mark_states (scan, mark, state) VALUES (?, ?, ?)", rows)


def note_scan(key: str, name: str, path: str, patient: str) -> None:
    with transaction(_SCHEMA) as connection:
        connection.execute("INSERT OR REPLACE INTO scans VALUES (?, ?, ?, ?, ?)", (key, name, path, patient, now()))


def load(key: str) -> tuple[dict[str, Mark], dict[str, Any]]:
    """A scan's marks by id, and its facts."""
    with snapshot(_SCHEMA) as connection:
        return _marks(connection, key), _facts(connection, key)


def change_marks(changes: Sequence[tuple[str, Callable[[dict[str, Mark]], Mark]]]) -> None:
    """For each scan key, save what its function makes of the present marks: all or none, with no writer between."""
    with transaction(_SCHEMA) as connection:
        for key, change in changes:
            _append(connection, key, [change(_marks(connection, key))])


def set_fact(key: str, name: str, value: Any) -> None:
    with transaction(_SCHEMA) as connection:
        connection.execute("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", (key, name, json.dumps(value)))


def past_reviews() -> list[StoredReview]:
    """Latest first."""
    with snapshot(_SCHEMA) as connection:
        scans = connection.execute("SELECT * FROM scans ORDER BY opened DESC").fetchall()
        return [
            StoredReview(
                **scan, marks=list(_marks(connection, scan["key"]).values()), facts=_facts(connection, scan["key"])
            )
            for scan in scans
        ]


def merge_reviews(reviews: Sequence[StoredReview]) -> int:
    """Take in reviews from elsewhere. Of two states of a mark the later wins. Returns the number of marks taken."""
    taken = 0
    with transaction(_SCHEMA) as connection:
        for review in reviews:
            scan = (review.key, review.name, review.path, review.patient, review.opened)
            connection.execute("INSERT OR IGNORE INTO scans VALUES (?, ?, ?, ?, ?)", scan)
            facts = [(review.key, name, json.dumps(value)) for name, value in review.facts.items()]
            connection.executemany("INSERT OR IGNORE INTO facts VALUES (?, ?, ?)", facts)
            own = _marks(connection, review.key)
            later = [mark for mark in review.marks if mark.id not in own or mark.time > own[mark.id].time]
            _append(connection, review.key, later)
            taken += len(later)
    return taken


def patients_of(reviews: Sequence[StoredReview]) -> dict[str, str]:
    """The patient of each scan key. Scans that a reader paired are one patient, whatever their files say."""
    patients = {review.key: review.patient or review.key for review in reviews}
    for review in reviews:
        if (partner := patients.get(review.facts.get("partner", ""))) is not None:
            own = patients[review.key]
            patients = {key: own if patient == partner else patient for key, patient in patients.items()}
    return patients
