"""The review store's SQLite file, in the user's data folder: scans are often on read-only media."""

import getpass
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import platformdirs

from napari_polypcad.errors import InputError

FORMAT_VERSION = 1
_WAIT_FOR_OTHER_WINDOW_S = 10


def data_folder() -> Path:
    return Path(os.environ.get("POLYPCAD_HOME") or platformdirs.user_data_path("napari-polypcad", appauthor=False))


def default_reader() -> str:
    return os.environ.get("POLYPCAD_READER") or getpass.getuser()


def now() -> str:
    """UTC, in a form that sorts as text."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


@contextmanager
def transaction(schema: str) -> Iterator[sqlite3.Connection]:
    """A connection whose changes are on disk when the block ends, or are not made at all.

    `schema` holds the caller's `CREATE ... IF NOT EXISTS` statements. Each call connects anew, so any thread or
    process may call it.
    """
    path = data_folder() / "reviews.sqlite"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=_WAIT_FOR_OTHER_WINDOW_S)) as connection:
            connection.row_factory = sqlite3.Row
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InputError(
                    f"The review store is from a newer napari-polypcad (format {version}); upgrade to open it."
                )
            if version == 0:
                connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            connection.executescript(schema)
            with connection:
                yield connection
    except (OSError, sqlite3.DatabaseError) as error:
        raise InputError(f"The review store {path} cannot be used: {error}.") from error
