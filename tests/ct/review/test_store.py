"""The review store, its exports, and presets."""

import csv
import json
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from napari_polypcad.ct.review import presets, store
from napari_polypcad.ct.review.marks import Mark, Verdict
from napari_polypcad.ct.review.membership import describe
from napari_polypcad.ct.review.store.exchange import export_reviews, import_reviews
from napari_polypcad.ct.scan import Grid, Scan
from napari_polypcad.ct.settings import DEFAULTS
from napari_polypcad.ct.smoothing import Motion, SmoothingSettings
from napari_polypcad.errors import InputError
from tests.commands import run
from tests.studies import nifti, opened, row, say, scan_in

NONE, POLYP, FALSE, UNSURE = Verdict
KEY = "0123456789abcdef" * 2
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")


def edit(number=0, reader="tester", **fields):
    return store.MarkEdit(KEY, reader, Mark(id=f"m{number}", centre_lps_mm=(20 * number, 0, 0), size_mm=7), fields)


def said():
    marks = [mark for own in store.load(KEY).marks.values() for mark in own.values() if not mark.is_blank]
    return {(mark.reader, mark.id): (mark.verdict, mark.comment, mark.caliper_mm) for mark in marks}


def exported(path):
    export_reviews(path, [store.load(KEY)])
    return path


def edited_table(path, change):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(change(rows))
    return path


def test_a_verdict_comes_back_with_reader_time_and_model(tmp_path):
    before = row(say(opened(path := nifti(tmp_path)), 2, FALSE, reason="stool"), 2)
    mark = row(opened(path), 2).mark
    assert (mark.verdict, mark.reason, mark.reader) == (FALSE, "stool", "tester")
    assert (mark.score, bool(mark.model), mark.time[-6:]) == (before.score, True, "+00:00")


def test_scans_that_differ_in_one_voxel_or_in_place_have_different_keys():
    scan = scan_in("supine")
    hu = scan.hu.copy()
    assert describe(Scan(hu.copy(), scan.grid), None).key == scan.key
    hu[57, 3, 5] += 1
    assert scan.key not in (Scan(hu, scan.grid).key, Scan(scan.hu, Grid((1.0, 1.0, 1.0), (0.0, 0.0, 0.0))).key)


def test_two_windows_lose_nothing_of_each_other():
    def work(fields):
        for number in range(8):
            store.save([edit(number, **fields)])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, [{"verdict": POLYP}, {"comment": "seen"}]))
    assert list(said().values()) == [(POLYP, "seen", None)] * 8


texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12).map(str.strip)
awkward = st.sampled_from(["=1+1", "'=x", "-", 'a;b\n"c"', "'; DROP TABLE scans"])
edits = st.builds(
    lambda number, reader, fields: edit(number, reader, **fields),
    st.integers(0, 2),
    st.sampled_from(["Ada", "=Ben", "名" * 300]),
    st.one_of(
        st.fixed_dictionaries({"verdict": st.sampled_from(Verdict)}),
        st.fixed_dictionaries({"comment": texts | awkward}),
        st.fixed_dictionaries({"caliper_mm": st.floats(1, 60)}),
    ),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(edits, min_size=1, max_size=6), st.sampled_from(["json", "csv"]))
def test_exchange_and_reversed_edits_give_back_every_state(tmp_path_factory, monkeypatch, steps, suffix):
    monkeypatch.setenv("POLYPCAD_HOME", str(tmp_path_factory.mktemp("home")))
    history = []
    for step in steps:
        history.append((step.reverse(store.load(KEY)), said()))
        store.save([step])
    last, path = said(), exported(tmp_path_factory.mktemp("out") / f"r.{suffix}")
    assert import_reviews(path) == 0
    for reverse, state in reversed(history):
        store.save([reverse])
        assert said() == state
    monkeypatch.setenv("POLYPCAD_HOME", str(tmp_path_factory.mktemp("home")))
    import_reviews(path)
    assert said() == last


def test_an_old_export_does_not_undo_later_verdicts_in_any_time_zone(tmp_path):
    store.save([edit(verdict=UNSURE, comment="=HYPERLINK(1)")])
    table, document = exported(tmp_path / "old.csv"), exported(tmp_path / "old.json")
    assert '"\'=HYPERLINK(1)"' in table.read_text("utf-8")
    time = store.load(KEY).marks["tester"]["m0"].time
    eastern = datetime.fromisoformat(time).astimezone(timezone(timedelta(hours=2))).isoformat()
    store.save([edit(verdict=POLYP)])
    for path in (table, document):
        path.write_text(path.read_text("utf-8").replace(time, eastern), "utf-8")
        assert import_reviews(path) == 0
    assert said()["tester", "m0"][0] == POLYP


def test_an_edit_in_a_spreadsheet_counts_as_later_and_a_total_is_no_mark(tmp_path):
    store.save([edit(verdict=POLYP, features={"a": 1.0})])
    total = {"scan": "Total", "x_mm": 0, "y_mm": 0, "z_mm": 0, "size_mm": 7}
    table = edited_table(exported(tmp_path / "r.csv"), lambda rows: [rows[0] | {"verdict": "False Positive"}, total])
    assert import_reviews(table) == 1
    (mark,) = store.load(KEY).marks["tester"].values()
    assert (mark.verdict, mark.features) == (FALSE, {"a": 1.0})
    assert [[record.key for record in records] for records in store.all_studies()] == [[KEY]]


@pytest.mark.parametrize("cell", [{"verdict": "maybe"}, {"time": "last week"}, {"scan_key": "1.23E+31"}])
def test_a_table_with_a_wrong_cell_changes_nothing(tmp_path, cell):
    store.save([edit(0, verdict=POLYP), edit(1, verdict=POLYP)])
    table = edited_table(exported(tmp_path / "r.csv"), lambda rows: [rows[0] | {"verdict": "unsure"}, rows[1] | cell])
    with pytest.raises(InputError, match=r"r\.csv"):
        import_reviews(table)
    assert {verdict for verdict, _, _ in said().values()} == {POLYP}


def test_an_import_brings_no_settings_to_a_scan_that_was_read_here(tmp_path, monkeypatch):
    store.save([edit(reader="Ada", verdict=POLYP), store.Statement(KEY, store.SHARED, "borders_lps_mm", [[0, 0, 0]])])
    path = exported(tmp_path / "r.json")
    monkeypatch.setenv("POLYPCAD_HOME", str(tmp_path / "elsewhere"))
    store.save([edit(verdict=FALSE)])
    import_reviews(path)
    assert store.load(KEY).value(store.SHARED, "borders_lps_mm") is None
    assert {key[0]: words[0] for key, words in said().items()} == {"Ada": POLYP, "tester": FALSE}


def test_the_commands_bring_in_a_namesakes_work_under_another_name(tmp_path, monkeypatch):
    store.save([store.Opening(store.ScanRecord(KEY, opened="2026-01-01T00:00:00+00:00")), edit(verdict=POLYP)])
    assert run("export", "reviews", "-o", path := tmp_path / "r.json").exit_code == 0
    monkeypatch.setenv("POLYPCAD_HOME", str(tmp_path / "elsewhere"))
    store.save([edit(verdict=FALSE)])
    assert "1 marks taken in" in run("import", path, "--as", "Ada").stdout
    assert {key[0]: words[0] for key, words in said().items()} == {"Ada": POLYP, "tester": FALSE}
    assert run("import", exported(path), "--as", "Ben").exit_code == 2


_JUDGE = """
import os, resource, signal, sys
from napari_polypcad.errors import InputError
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.marks import Mark
def edit(comment):
    return store.MarkEdit("scan", "me", Mark(centre_lps_mm=(0, 0, 0)), {"comment": comment})
def add(comment):
    store.save([edit(comment)])
add("first")
"""


@pytest.mark.slow
@linux_only
def test_a_kill_in_the_middle_of_a_write_loses_nothing_saved_before():
    script = (
        _JUDGE
        + """
class Kill:
    scan_key = "scan"
    def applied_to(self, record):
        os.kill(os.getpid(), signal.SIGKILL)
store.save([edit("x" * 5_000_000), Kill()])
"""
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert [mark.comment for mark in store.load("scan").marks["me"].values()] == ["first"]


@pytest.mark.slow
@linux_only
def test_a_full_disk_is_reported_and_loses_nothing_saved_before(tmp_path):
    (tmp_path / "old.json").write_text("old")
    script = (
        _JUDGE
        + """
from pathlib import Path
from napari_polypcad.storage.archive import write_json
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
for write in (add, lambda text: write_json(Path(sys.argv[1]), "kind", 1, {"text": text})):
    try:
        write("x" * 500_000)
    except InputError as error:
        print(error)
"""
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "old.json"], capture_output=True, text=True, check=True
    )
    assert "cannot be used" in done.stdout
    assert "could not be written" in done.stdout
    assert [mark.comment for mark in store.load("scan").marks["me"].values()] == ["first"]
    assert [(path.name, path.read_text()) for path in tmp_path.glob("*.json")] == [("old.json", "old")]


@pytest.mark.parametrize("fault", ["newer", "damaged"])
def test_a_newer_or_damaged_store_is_refused_and_left_alone(tmp_path, data_home, fault):
    say(opened(scan := nifti(tmp_path)), 1, POLYP)
    path = data_home / "reviews.sqlite"
    if fault == "newer":
        sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    else:
        path.write_bytes(b"not a database" * 99)
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"newer|cannot be used"):
        opened(scan)
    assert path.read_bytes() == before


def test_presets_come_back_under_any_name_and_bad_ones_are_left_alone(data_home):
    tuned = replace(DEFAULTS, smoothing=SmoothingSettings(Motion.AFFINE, 7))
    for name in ("../up", "низкая доза 50%", "очень длинное имя " * 40):
        presets.save_preset(name, tuned)
        assert name in presets.preset_names()
        assert presets.load_preset(name) == tuned
    presets.save_preset("p", tuned)
    path = data_home / "presets" / "preset-p.json"
    good = path.read_text()
    for content in (
        json.dumps(json.loads(good) | {"version": 99}),
        good[:50],
        good.replace('"iterations": 7', '"iterations": -1'),
    ):
        path.write_text(content)
        with pytest.raises(InputError):
            presets.save_preset("p", DEFAULTS)
        assert path.read_text() == content
