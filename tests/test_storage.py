"""The data folder, the store's migrations, and the crash log."""

import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from napari_polypcad.errors import InputError
from napari_polypcad.storage.archive import reading_archive, write_archive, write_json
from napari_polypcad.storage.crashes import record_crash
from napari_polypcad.storage.database import Schema, snapshot, transaction
from napari_polypcad.storage.reader_name import current_reader, remember_reader

FIRST = Schema("notes", ("CREATE TABLE notes (text TEXT)",))
SECOND = Schema("notes", (*FIRST.steps, "ALTER TABLE notes ADD COLUMN reader TEXT DEFAULT 'someone'"))
SYNCHRONOUS_EXTRA = 3


def write_note():
    with transaction(FIRST) as store:
        store.execute("INSERT INTO notes VALUES ('kept')")


def notes(schema):
    with snapshot(schema) as store:
        return [tuple(row) for row in store.execute("SELECT * FROM notes")]


def test_reading_writes_nothing_even_where_the_store_is_absent_or_older(data_home):
    assert notes(FIRST) == []
    assert not data_home.exists()
    write_note()
    before = (data_home / "reviews.sqlite").read_bytes()
    assert notes(SECOND) == [("kept", "someone")]
    assert (data_home / "reviews.sqlite").read_bytes() == before


def test_a_migration_that_fails_half_way_changes_nothing():
    write_note()
    broken = Schema("notes", (*SECOND.steps, "DELETE FROM notes", "NOT SQL"))
    with pytest.raises(InputError, match="cannot be used"), transaction(broken):
        pass
    assert notes(FIRST) == [("kept",)]


def test_a_newer_store_is_refused_and_left_alone(data_home):
    write_note()
    with transaction(SECOND):
        pass
    with pytest.raises(InputError, match="newer"):
        write_note()
    assert notes(SECOND) == [("kept", "someone")]
    with closing(sqlite3.connect(data_home / "reviews.sqlite")) as store:
        store.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer"):
        notes(SECOND)


def test_a_commit_is_synced_through_to_the_disk():
    with transaction(FIRST) as store:
        assert store.execute("PRAGMA synchronous").fetchone()[0] == SYNCHRONOUS_EXTRA
        assert store.execute("PRAGMA fullfsync").fetchone()[0] == 1


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
@pytest.mark.parametrize("first_write", ["store", "file", "crash"])
def test_the_data_folder_is_private_whatever_makes_it(data_home, first_write):
    if first_write == "store":
        write_note()
    elif first_write == "file":
        write_json(data_home / "records" / "one.json", "record", 1, {})
    else:
        record_crash(ValueError())
    assert stat.S_IMODE(data_home.stat().st_mode) == 0o700


def test_a_crash_is_logged_by_place_and_not_by_value(data_home):
    def parse_birth_date(text):
        try:
            return int(text)
        except ValueError as error:
            raise KeyError(text) from error

    with pytest.raises(KeyError) as caught:
        parse_birth_date("Müller 1950")
    sentence = record_crash(caught.value)
    log = (data_home / "crashes.log").read_text("utf-8")
    assert str(data_home / "crashes.log") in sentence
    assert all(word in log for word in ("parse_birth_date", "ValueError", "KeyError"))
    assert "Müller" not in log + sentence
    assert os.sep not in log


@pytest.mark.slow
def test_running_a_network_leaves_no_telemetry_behind(tmp_path):
    script = """
from napari_polypcad.endoscopy.analysis import analyse_frame
from napari_polypcad.endoscopy.sources.generated import generate_frame
assert analyse_frame(generate_frame()[0]).polyps
"""
    home = tmp_path / "user"
    home.mkdir()
    # A bare environment, so that only the plugin itself can switch it off.
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "SYSTEMROOT") if name in os.environ}
    subprocess.run([sys.executable, "-c", script], env={**kept, "HOME": str(home)}, check=True)
    assert [path for path in home.rglob("*") if "onnx" in str(path.relative_to(home)).lower()] == []


def test_an_archive_is_compressed_and_reads_back(tmp_path):
    arrays = {"field": np.arange(100_000) % 7, "nothing": np.zeros((0, 3))}
    write_archive(path := tmp_path / "a.npz", "sample", 1, {"name": "größer"}, arrays)
    assert path.stat().st_size < arrays["field"].nbytes / 10
    with reading_archive(path, "sample", 1) as (header, stored):
        assert header["name"] == "größer"
        np.testing.assert_equal(stored, arrays)


def test_the_readers_name_is_remembered_unless_the_environment_gives_one(monkeypatch):
    remember_reader("Zoë")
    assert current_reader() == "tester"
    monkeypatch.delenv("POLYPCAD_READER")
    assert current_reader() == "Zoë"
