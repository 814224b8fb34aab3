"""What release 0.1.0 stored opens whole, with each state under the reader who made it."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from napari_polypcad.ct.reading import read_scan
from napari_polypcad.ct.review import presets, retraining, store
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.store import version_1
from napari_polypcad.ct.review.store.exchange import import_reviews
from napari_polypcad.ct.review.store.tables import SCHEMA
from tests.studies import dicom, opened, row

NONE, POLYP, FALSE, UNSURE = Verdict
OVERWRITTEN = "at_21.08_3.54_-34.54_11.68"
"""The mark that the first reader confirmed, measured and commented on, and that the second dismissed."""


def expected_scans(released):
    return json.loads((released / "expected.json").read_text("utf-8"))["scans"]


def check_marks(released, *, from_table=False):
    for scan in expected_scans(released).values():
        marks = store.load(scan["key"]).marks
        for old in scan["marks"]:
            if from_table and old["verdict"] == NONE:
                continue
            new = marks[old["reader"]][old["id"]].model_dump(mode="json")
            names = ["centre_lps_mm", "verdict", "reason", "shape", "added", "time"]
            names += [] if from_table else ["not_partners"]
            names += [] if old["id"] == OVERWRITTEN else ["caliper_mm", "comment"]
            assert {name: new[name] for name in names} == {name: old[name] for name in names}
            assert new["partners"] == ([old["partner"]] if old["partner"] else [])
            assert new["size_mm"] == (None if old["added"] else old["size_mm"])


def test_the_store_opens_whole(released):
    check_marks(released)
    study, scans = opened(released / "supine.nii.gz"), expected_scans(released)
    supine, prone = study.positions
    facts = scans["supine.nii.gz"]["facts"]
    assert (prone.key, study.fact("category")) == (scans["prone.nii.gz"]["key"], facts["category"])
    assert (supine.settings.operating_point.min_score, len(supine.borders_mm)) == (0.4, 5)
    sizes = [lesion.size_mm for lesion in study.lesions if lesion.verdict == POLYP]
    assert sorted(sizes, key=lambda size: size or 0) == [None, 7, 8, 11.5]
    check_marks(released)
    assert retraining.chosen_model_name().endswith("ct-33b0f3a72ae8.npz")
    assert presets.load_preset(*presets.preset_names()).smoothing.iterations == 20

    shutil.rmtree(released / "home" / "detections")
    assert opened(released / "prone.nii.gz", search=False).positions[1].settings.smoothing.iterations == 20


def test_a_verdict_that_was_overwritten_returns_to_its_reader(released):
    def words():
        marks = store.load(expected_scans(released)["supine.nii.gz"]["key"]).marks
        return [
            (own[OVERWRITTEN].verdict, own[OVERWRITTEN].caliper_mm, own[OVERWRITTEN].comment)
            for _, own in sorted(marks.items())
        ]

    assert words() == [(POLYP, 8, "first look"), (FALSE, None, "")]
    assert [import_reviews(released / name) for name in ("reviews.json", "reviews.csv")] == [0, 0]
    assert words() == [(POLYP, 8, "first look"), (FALSE, None, "")]


def test_borders_that_were_moved_after_the_category_are_known_to_be_later(released):
    key = expected_scans(released)["supine.nii.gz"]["key"]
    with closing(sqlite3.connect(released / "home" / "reviews.sqlite")) as connection, connection:
        connection.execute("INSERT OR REPLACE INTO facts SELECT * FROM facts WHERE name = 'borders_lps_mm'")
    facts = store.load(key).facts
    assert facts[store.SHARED]["borders_lps_mm"].time == facts["first reader"]["category"].time
    assert facts[store.SHARED]["operating_point"].time == ""


def test_agreeing_and_undoing_are_credited_to_the_right_reader():
    steps = [("Ada", {"verdict": "polyp", "caliper_mm": 7}), ("Ben", {}), ("Ben", {"caliper_mm": 9})]
    steps += [("Ben", {"caliper_mm": 7}), ("Cy", {"comment": "looked"})]
    state, states = {"id": "m", "centre_lps_mm": (0, 0, 0), "size_mm": 6.0}, []
    for reader, fields in steps:
        states.append(version_1.upgraded_mark(state := state | fields | {"reader": reader}))
    last = {mark.reader: (mark.verdict, mark.caliper_mm, mark.comment) for mark in version_1.attributed(states)}
    assert last == {"Ada": (POLYP, 7, ""), "Ben": (POLYP, None, ""), "Cy": (NONE, None, "looked")}


@pytest.mark.parametrize("name", ["reviews.json", "reviews.csv"])
def test_an_export_comes_into_an_empty_store(released, tmp_path, monkeypatch, name):
    monkeypatch.setenv("POLYPCAD_HOME", str(tmp_path / "empty"))
    import_reviews(released / name)
    check_marks(released, from_table=name.endswith("csv"))
    assert sorted(map(len, store.all_studies())) == [1, 2]


def test_a_lone_reader_finds_their_work_under_the_name_that_they_typed(released, monkeypatch):
    with closing(sqlite3.connect(released / "home" / "reviews.sqlite")) as connection, connection:
        connection.execute("UPDATE mark_states SET state = replace(state, 'second reader', 'first reader')")
    monkeypatch.delenv("POLYPCAD_READER")
    assert store.current_reader() == "first reader"


@pytest.mark.parametrize("is_in_reach", [True, False])
def test_a_dicom_study_is_joined_though_its_examination_was_not_stored(tmp_path, data_home, is_in_reach):
    paths = [dicom(tmp_path, "prone"), dicom(tmp_path)]
    before = opened(*paths)
    (data_home / "reviews.sqlite").unlink()
    state = row(before, 1, "prone").mark.model_dump(mode="json") | {"verdict": "polyp", "reader": "tester"}
    with closing(sqlite3.connect(data_home / "reviews.sqlite")) as connection, connection:
        for step in SCHEMA.steps[:4]:
            connection.execute(step)
        for day, each in enumerate(before.positions, 1):
            scan = each.key, each.name, each.path, each.patient, f"2026-01-0{day}T00:00:00+00:00"
            connection.execute("INSERT INTO scans VALUES (?, ?, ?, ?, ?)", scan)
        mark = read_scan(paths[0]).key, state["id"], json.dumps(state)
        connection.execute("INSERT INTO mark_states (scan, mark, state) VALUES (?, ?, ?)", mark)
    if not is_in_reach:
        shutil.rmtree(paths[0])
    for _ in range(2):
        assert [lesion.verdict for lesion in opened(paths[1]).lesions].count(POLYP) == 1


@pytest.mark.parametrize("is_replaced", [False, True])
def test_reviews_follow_a_file_that_is_now_read_with_other_values(released, is_replaced):
    path, key = released / "supine.nii.gz", expected_scans(released)["supine.nii.gz"]["key"]
    with closing(sqlite3.connect(released / "home" / "reviews.sqlite")) as connection, connection:
        for table, column in (("scans", "key"), ("mark_states", "scan"), ("facts", "scan"), ("facts", "value")):
            connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (key, "0" * 32))
    os.utime(path, (0, 2**32 if is_replaced else 0))
    for _ in range(2):
        study = opened(path, search=False)
        polyps = [lesion for lesion in study.lesions if lesion.verdict == POLYP]
        assert (len(study.positions), len(polyps)) == ((1, 0) if is_replaced else (2, 4))
    if not is_replaced:
        check_marks(released)
        assert sorted(map(len, store.all_studies())) == [1, 2]


_KILLED_AT_EACH_STATEMENT = """
import itertools, os, shutil, signal, sqlite3, sys
from napari_polypcad.ct.review import store
connect, (home, copies) = sqlite3.connect, sys.argv[1:]
for limit in itertools.count(1, 7):
    os.environ["POLYPCAD_HOME"] = f"{copies}/{limit}"
    shutil.copytree(home, f"{copies}/{limit}", ignore=shutil.ignore_patterns("*.npz"))
    if os.fork() == 0:
        count = itertools.count()
        def dying(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.execute("PRAGMA cache_size = 1")  # so that half-done work reaches the file
            connection.set_trace_callback(lambda _: next(count) == limit and os.kill(os.getpid(), signal.SIGKILL))
            return connection
        sqlite3.connect = dying
        store.set_preference("migrated", True)
        os._exit(0)
    if os.wait()[1] == 0:
        break
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_migration_that_is_killed_at_any_point_loses_nothing(released, tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, "-c", _KILLED_AT_EACH_STATEMENT, released / "home", tmp_path / "killed"], check=True
    )
    whole = list(store.all_studies())
    copies = list((tmp_path / "killed").iterdir())
    assert len(copies) > 5
    assert any((copy / "reviews.sqlite-journal").exists() for copy in copies)
    for copy in copies:
        monkeypatch.setenv("POLYPCAD_HOME", str(copy))
        store.set_preference("opened again", True)
        assert [[record.marks for record in records] for records in store.all_studies()] == [
            [record.marks for record in records] for records in whole
        ]
        assert store.load(whole[0][0].key).facts == whole[0][0].facts
