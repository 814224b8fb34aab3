"""The review store's SQLite file. It lies in the data folder, because scans are often on read-only media.

Each half describes its own tables as a `Schema`. Every call connects anew, so any thread or process may make it.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from napari_polypcad.errors import InputError
from napari_polypcad.storage.home import data_folder, made_data_folder

FORMAT_VERSION = 2
"""The file's `user_version`. From 2 on, the table `schemas` says how many steps of each `Schema` have been taken."""
_FILE_NAME = "reviews.sqlite"
_WAIT_FOR_OTHER_WINDOW_S = 10

Step = str | Callable[[sqlite3.Connection], None]
"""One SQL statement, or a function that runs several. It must not commit, so it cannot use `executescript`."""


@dataclass(frozen=True)
class Schema:
    """A set of tables, as the steps that build them. Released steps never change; a migration is a step added."""

    name: str
    steps: tuple[Step, ...]


def _steps_taken(connection: sqlite3.Connection, schema: Schema) -> int:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    taken = 0
    if version == FORMAT_VERSION:
        row = connection.execute("SELECT steps FROM schemas WHERE name = ?", (schema.name,)).fetchone()
        taken = row["steps"] if row else 0
    if version > FORMAT_VERSION or taken > len(schema.steps):
        raise InputError("The review store is from a newer napari-polypcad; upgrade to open it.")
    return taken


def _migrate(connection: sqlite3.Connection, schema: Schema) -> None:
    """Take the steps that are missing, within the caller's transaction: a kill leaves the store as it was."""
    missing = schema.steps[_steps_taken(connection, schema) :]
    if not missing:
        return
    for step in missing:
        if isinstance(step, str):
            connection.execute(step)
        else:
            step(connection)
    connection.execute("CREATE TABLE IF NOT EXISTS schemas (name TEXT PRIMARY KEY, steps INTEGER NOT NULL)")
    connection.execute("INSERT OR REPLACE INTO schemas VALUES (?, ?)", (schema.name, len(schema.steps)))
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _connect(path: Path | str) -> closing[sqlite3.Connection]:
    connection = sqlite3.connect(path, timeout=_WAIT_FOR_OTHER_WINDOW_S, isolation_level=None)
    connection.row_factory = sqlite3.Row
    return closing(connection)


@contextmanager
def _naming_the_store() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        raise InputError(f"The review store {data_folder() / _FILE_NAME} cannot be used: {error}.") from error


@contextmanager
def transaction(schema: Schema) -> Iterator[sqlite3.Connection]:
    """A connection whose changes are on disk when the block ends, or are not made at all. No writer comes between."""
    with _naming_the_store(), _connect(made_data_folder() / _FILE_NAME) as connection:
        # Deleting the journal is what commits. Only EXTRA syncs that, and only fullfsync empties a Mac's disk cache.
        connection.execute("PRAGMA synchronous = EXTRA")
        connection.execute("PRAGMA fullfsync = ON")
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            _migrate(connection, schema)
            yield connection


@contextmanager
def snapshot(schema: Schema) -> Iterator[sqlite3.Connection]:
    """A connection for reading one state of the store. It writes nothing, so the data folder may be read-only.

    A store that is absent or older is brought up to date in memory; the first `transaction` does so on disk.
    """
    path = data_folder() / _FILE_NAME
    with _naming_the_store(), _connect(path if path.exists() else ":memory:") as stored:
        stored.execute("BEGIN")
        if _steps_taken(stored, schema) == len(schema.steps):
            yield stored
            return
        with _connect(":memory:") as copy:
            stored.backup(copy)
            stored.rollback()
            _migrate(copy, schema)
            yield copy
