import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference outputs. CI sets POLYPCAD_REQUIRE_SHARED, so that it never skips."""
    folder = Path(os.environ.get("POLYPCAD_SHARED") or Path(__file__).parents[2] / "shared")
    if not folder.is_dir():
        (pytest.fail if os.environ.get("POLYPCAD_REQUIRE_SHARED") else pytest.skip)("the real data is not here")
    return folder


@pytest.fixture(autouse=True)
def data_home(tmp_path, monkeypatch):
    """No test may touch the user's own reviews."""
    monkeypatch.setenv("POLYPCAD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("POLYPCAD_READER", "tester")
    return tmp_path / "home"


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A copy of what release 0.1.0 stored, with its data folder in use. The folder's README says what is there."""
    folder = shutil.copytree(Path(__file__).parent / "fixtures" / "release-0.1.0", tmp_path / "released")
    with closing(sqlite3.connect(folder / "home" / "reviews.sqlite")) as store, store:
        store.execute("UPDATE scans SET path = replace(path, '/studies', ?)", (folder.as_posix(),))
        store.execute("UPDATE facts SET value = replace(value, '/studies', ?)", (folder.as_posix(),))
    monkeypatch.setenv("POLYPCAD_HOME", str(folder / "home"))
    monkeypatch.setenv("POLYPCAD_READER", "first reader")
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "widgets":
            # Two windows on one screen would take the keyboard from each other, so one process runs them all.
            item.add_marker(pytest.mark.xdist_group("screen"))
        if "shared" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
