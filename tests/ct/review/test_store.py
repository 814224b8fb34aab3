import json
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from napari_polypcad.ct.model.scoring import load_model
from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.review import presets, retraining, store
from napari_polypcad.ct.review.detections import load_detection, save_detection
from napari_polypcad.ct.review.entries import entries_of
from napari_polypcad.ct.review.exchange import export_reviews, import_reviews
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.scan_review import Edit, History, ScanReview
from napari_polypcad.ct.scan import Grid, Scan
from napari_polypcad.ct.settings import DEFAULTS
from napari_polypcad.ct.smoothing import Motion, SmoothingSettings
from napari_polypcad.errors import InputError
from tests.scans import small_colon

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")


def say(reading, n, history=None, **fields):
    (history or History()).apply(Edit(reading, reading.entries[n], fields))


def said(reading):
    return {m.id: (m.verdict, m.comment, m.caliper_mm) for m in reading.marks.values() if not m.is_blank}


def test_a_verdict_comes_back_with_reader_and_time(open_reading):
    say(open_reading(), 1, verdict=Verdict.FALSE, reason="stool")
    mark = open_reading().entries[1].mark
    assert (mark.verdict, mark.reason, mark.reader) == (Verdict.FALSE, "stool", "tester")
    assert mark.time.endswith("+00:00")


def test_scans_that_differ_in_one_voxel_or_in_place_share_no_review(open_reading):
    say(first := open_reading(), 0, verdict=Verdict.POLYP)
    hu = first.scan.hu.copy()
    assert ScanReview(Scan(hu, first.scan.grid)).marks
    hu[57, 3, 5] += 1
    assert not ScanReview(Scan(hu, first.scan.grid)).marks
    assert not ScanReview(Scan(first.scan.hu, Grid((1.0, 1.0, 1.0), (0.0, 0.0, 0.0)))).marks


def test_verdicts_survive_tuning_and_another_model(open_reading):
    reading = open_reading()
    for n, verdict in enumerate((Verdict.POLYP, Verdict.FALSE, Verdict.UNSURE)):
        say(reading, n, verdict=verdict)
    before = {entry.mark.id: entry for entry in reading.entries[:3]}
    tuned = replace(DEFAULTS, smoothing=SmoothingSettings(Motion.MEAN_CURVATURE, 25))
    reading.show(detect(reading.scan, tuned, load_model("paper")))
    for mark_id, old in before.items():
        new = reading.entry(mark_id)
        assert new.is_listed
        assert np.linalg.norm(new.centre_lps_mm - old.centre_lps_mm) < 4
        assert (new.size_mm, new.mark.verdict) == (old.size_mm, old.mark.verdict)
    reading.show(replace(reading.detection, candidates=[]))
    assert {entry.mark.id for entry in reading.entries} == set(before)


def test_a_dismissal_does_not_spread_to_a_larger_lesion_at_its_place(open_reading):
    say(reading := open_reading(), 0, verdict=Verdict.FALSE)
    larger = replace(reading.detection.candidates[0], size_mm=3 * reading.entries[0].size_mm)
    entries = entries_of(replace(reading.detection, candidates=[larger]), reading.marks)
    assert [entry.mark.verdict for entry in entries] == [Verdict.NONE, Verdict.FALSE]


def test_two_windows_lose_nothing_of_each_other(open_reading):
    one, other = open_reading(), open_reading()

    def work(reading, **fields):
        entries, history = reading.entries[:8], History()
        for entry in entries:
            history.apply(Edit(reading, entry, fields))

    with ThreadPoolExecutor(2) as pool:
        for future in (pool.submit(work, one, verdict=Verdict.POLYP), pool.submit(work, other, comment="seen")):
            future.result()
    assert set(said(open_reading()).values()) == {(Verdict.POLYP, "seen", None)}


texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12).map(str.strip)
edits = st.tuples(
    st.integers(0, 2),
    st.one_of(
        st.fixed_dictionaries({"verdict": st.sampled_from(Verdict)}),
        st.fixed_dictionaries(
            {"comment": texts | st.sampled_from(["=1+1", "'=x", "-", 'a;b\n"c"', "'; DROP TABLE scans"])}
        ),
        st.fixed_dictionaries({"caliper_mm": st.floats(1, 60)}),
    ),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(edits, min_size=1, max_size=6), st.sampled_from(["json", "csv"]))
def test_undo_redo_and_exchange_give_back_every_state(open_reading, tmp_path_factory, monkeypatch, steps, suffix):
    monkeypatch.setenv("POLYPCAD_HOME", str(tmp_path_factory.mktemp("home")))
    reading, history, states = open_reading(), History(), [{}]
    for n, fields in steps:
        say(reading, n, history, **fields)
        states.append(said(reading))
    for move, expected in ((history.undo, states[-2::-1]), (history.redo, states[1:])):
        for state in expected:
            move()
            assert said(open_reading()) == state
    export_reviews(path := tmp_path_factory.mktemp("out") / f"r.{suffix}", store.past_reviews())
    assert import_reviews(path) == 0
    monkeypatch.setenv("POLYPCAD_HOME", str(tmp_path_factory.mktemp("home")))
    import_reviews(path)
    assert said(open_reading()) == states[-1]


def test_an_old_export_does_not_undo_later_verdicts_but_an_edited_table_does(open_reading, tmp_path):
    say(reading := open_reading(), 0, verdict=Verdict.UNSURE, comment="=HYPERLINK(1)")
    export_reviews(tmp_path / "old.csv", store.past_reviews())
    assert '"\'=HYPERLINK(1)"' in (tmp_path / "old.csv").read_text("utf-8")
    say(reading, 0, verdict=Verdict.POLYP)
    assert import_reviews(tmp_path / "old.csv") == 0
    export_reviews(table := tmp_path / "new.csv", store.past_reviews())
    table.write_text(table.read_text("utf-8").replace('"polyp"', '"False Positive"'), "utf-8")
    assert import_reviews(table) == 1
    mark = open_reading().entries[0].mark
    assert mark.verdict == Verdict.FALSE
    assert mark.features


_JUDGE = """
import os, resource, signal, sys
from napari_polypcad.errors import InputError
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.marks import Mark
def add(comment):
    store.change_marks([("scan", lambda _: Mark(centre_lps_mm=(0, 0, 0), size_mm=5, comment=comment))])
add("first")
"""


@linux_only
def test_a_kill_in_the_middle_of_a_write_loses_nothing_saved_before():
    script = (
        _JUDGE
        + """
big = lambda _: Mark(centre_lps_mm=(0, 0, 0), size_mm=5, comment="x" * 5_000_000)
store.change_marks([("scan", big), ("scan", lambda _: os.kill(os.getpid(), signal.SIGKILL))])
"""
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert [mark.comment for mark in store.load("scan")[0].values()] == ["first"]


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
    assert [mark.comment for mark in store.load("scan")[0].values()] == ["first"]
    assert [(path.name, path.read_text()) for path in tmp_path.glob("*.json")] == [("old.json", "old")]


@pytest.mark.parametrize("fault", ["newer", "damaged"])
def test_a_newer_or_damaged_store_is_refused_and_left_alone(open_reading, data_home, fault):
    say(open_reading(), 0, verdict=Verdict.POLYP)
    path = data_home / "reviews.sqlite"
    if fault == "newer":
        sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    else:
        path.write_bytes(b"not a database" * 99)
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"newer|cannot be used"):
        open_reading()
    assert path.read_bytes() == before


def test_presets_come_back_under_any_name_and_bad_ones_are_left_alone(data_home):
    tuned = replace(DEFAULTS, smoothing=SmoothingSettings(Motion.AFFINE, 7))
    for name in ("../up", "низкая доза 50%"):
        presets.save_preset(name, tuned)
        assert name in presets.preset_names()
        assert presets.load_preset(name) == tuned
    presets.save_preset("p", tuned)
    path = data_home / "presets" / "preset-p.json"
    good = path.read_text()
    for content in (
        json.dumps(json.loads(good) | {"version": 2}),
        good[:50],
        good.replace('"iterations": 7', '"iterations": -1'),
    ):
        path.write_text(content)
        with pytest.raises(InputError):
            presets.save_preset("p", DEFAULTS)
        assert path.read_text() == content


def test_a_detection_comes_back_from_disk(open_reading, tmp_path):
    detection = open_reading().detection
    for each in (replace(detection, candidates=[]), detection):
        save_detection(tmp_path / "d.npz", each)
        loaded = load_detection(tmp_path / "d.npz")
        assert [(c.centre_lps_mm, c.score, c.features) for c in loaded.candidates] == [
            (c.centre_lps_mm, c.score, c.features) for c in each.candidates
        ]
    np.testing.assert_allclose(loaded.candidates[-1].ring_lps_mm, detection.candidates[-1].ring_lps_mm, atol=1e-4)
    np.testing.assert_allclose(loaded.wall.field, detection.wall.field, atol=0.002)
    assert (loaded.settings, loaded.wall.grid, loaded.notes) == (
        detection.settings,
        detection.wall.grid,
        detection.notes,
    )


def test_retraining_learns_verdicts_and_leaves_patients_out(open_reading):
    say(first := open_reading(0), 0, verdict=Verdict.POLYP)
    with pytest.raises(InputError, match="two patients"):
        retraining.retrain()
    second = open_reading(1)
    say(second, 0, verdict=Verdict.POLYP)
    say(second, 5, verdict=Verdict.POLYP)
    say(first, 2, verdict=Verdict.FALSE)
    result = retraining.retrain()
    assert (result.patients, result.polyps, result.false_positives, result.flagged_before) == (2, 3, 1, (2, 1))
    model = retraining.choose_model(retraining.keep_model(result.model))
    assert load_model(retraining.chosen_model_name()).fingerprint == model.fingerprint

    def logit(model, entry):
        return model.logits({name: np.array([value]) for name, value in entry.candidate.features.items()})[0]

    assert logit(model, second.entries[5]) > logit(load_model(), second.entries[5]) + 1
    assert logit(model, first.entries[2]) < logit(load_model(), first.entries[2]) - 1
    # Left out, the patient's own verdict on that faint candidate cannot have helped.
    assert result.flagged_after[0] == 2
    unseen = detect(small_colon(2)[0], model=model)
    assert all(map(unseen.is_flagged, unseen.candidates[:3]))
