"""Judging marks by key and by mouse."""

import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from napari.utils.shortcuts import default_shortcuts
from qtpy.QtGui import QKeySequence
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QAbstractSpinBox, QAction, QApplication, QComboBox, QMessageBox, QTabBar

from napari_polypcad.ct import pipeline
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.settings import OperatingPoint
from napari_polypcad.errors import InputError
from napari_polypcad.widgets.ct.keys import KEYS
from napari_polypcad.widgets.ct.reader import Loaded
from tests.scans import gaps_mm, small_colon
from tests.studies import bare_wall, nifti, scan_in
from tests.widgets.desk import Desk

NONE, POLYP, FALSE, UNSURE = Verdict
pytestmark = pytest.mark.slow


@pytest.fixture
def window(qtbot, tmp_path):
    return Desk(qtbot, nifti(tmp_path))


@pytest.fixture
def napari_window(new_window, tmp_path):
    opened = new_window()
    opened.open(nifti(tmp_path), find=False)
    return opened


def stored_marks(window):
    window.settle()
    return list(store.load(window.session.active.key).marks.get("tester", {}).values())


def type_text(window, text):
    for letter in text:
        QTest.keyClick(QApplication.activePopupWidget() or QApplication.focusWidget() or window.frame, letter)


def test_a_whole_review_by_keyboard_comes_back_from_another_folder(napari_window, tmp_path, monkeypatch):
    window = napari_window
    session, review = window.session, window.widget.review
    planted = [polyp.centre_lps_mm for polyp in small_colon()[1]]
    assert gaps_mm(planted, [row.centre_lps_mm for row in session.selection.listed]).max() < 3
    assert review.gallery.progress.text() == "0 of 3 reviewed"
    window.press("G", "F2", "U", "N")
    assert (window.verdicts(), session.current) == ([POLYP, FALSE, UNSURE], None)
    assert "false positive, stool" in window.rows()[1]
    window.press(",", ",")
    assert (window.verdicts(), session.current.rank) == ([POLYP, NONE, NONE], 2)
    window.press(".", "J", "N", "K", "K", "K", "0")
    type_text(window, "gnu, joking.")
    window.press("Return", "J")
    assert (session.current.rank, review.gallery.progress.text()) == (2, "3 of 3 reviewed")

    (tmp_path / "elsewhere").mkdir()
    monkeypatch.setattr(pipeline.Pipeline, "run", None)
    window.open(shutil.move(tmp_path / "supine.nii", tmp_path / "elsewhere" / "renamed.nii"), find=False)
    assert (window.verdicts(), review.comment.text()) == ([POLYP, FALSE, FALSE], "gnu, joking.")

    taken = {QKeySequence(str(key)).toString() for keys in default_shortcuts.values() for key in keys}
    taken |= {key.toString() for action in window.frame.findChildren(QAction) for key in action.shortcuts()}
    assert not taken & {QKeySequence(key).toString() for key in KEYS.values()}
    controls = [each for kind in (QAbstractButton, QComboBox, QAbstractSpinBox) for each in review.findChildren(kind)]
    assert [each for each in controls if not each.toolTip() and not isinstance(each.parent(), QTabBar)] == []


def test_a_comment_stays_with_its_mark_when_another_scan_arrives(napari_window, tmp_path):
    window = napari_window
    first = window.session.active.key
    window.press("0")
    type_text(window, "no")
    window.session.selection.step(1)
    window.viewer.add_image(*(data := Loaded(scan_in("prone"), "prone").layer_data())[:1], **data[1])
    window.settle()
    type_text(window, "th")
    assert window.widget.review.comment.text() == "noth"
    window.open(nifti(tmp_path / "other", seed=1), find=False)
    type_text(window, "ing")
    window.press("Return", ",")
    assert all(mark.verdict == NONE for mark in stored_marks(window))
    (mark,) = store.load(first).marks["tester"].values()
    assert (mark.comment[:4], mark.verdict) == ("noth", NONE)


def test_details_sorting_and_an_added_polyp(window):
    session, gallery, details = window.session, window.widget.review.gallery, window.widget.review.details
    session.verdicts.measure(np.zeros(3), np.array([6.0, 8, 0]))
    for name, index in (("shape", 3), ("segment", 6), ("confidence", 4)):
        details.choices[name].activated.emit(index)
    (mark,) = stored_marks(window)
    assert (mark.shape, mark.segment, mark.confidence) == ("flat", "cecum", 4)
    assert "10.0 mm (your caliper)" in window.rows()[0]
    assert "(detector's)" in window.rows()[1]

    gallery.scores.setCurrentText("Any score")
    gallery.sort.setCurrentText("By size")
    sizes = [row.size_mm for row in session.selection.listed]
    assert (len(sizes) > 3, sizes) == (True, sorted(sizes, reverse=True))
    gallery.sizes.setCurrentText("≥ 6 mm")
    assert [row.size_mm for row in session.selection.listed] == [size for size in sizes if size >= 5.45]

    session.verdicts.add_polyp(bare_wall(session.position))
    gallery.verdicts.setCurrentText("Unsure")
    assert session.selection.listed == [session.current]
    assert "not measured" in window.rows()[0]
    window.press(KEYS["delete"])
    assert (session.selection.listed, session.current) == ([], None)
    window.press(",")
    assert (session.current.mark.added, session.current.mark.verdict) == (True, POLYP)


class Fidget:
    """A reader who does anything in any order, and knows which mark they last saw chosen."""

    def __init__(self, window, seed):
        self.window, self.session, self.random = window, window.session, random.Random(seed)
        self.gallery = window.widget.review.gallery
        self.judged = 0

    def words(self):
        marks = [
            (key, mark)
            for key, record in self.session.ledger.records.items()
            for mark in record.marks.get("tester", {}).values()
        ]
        return {(key, mark.id): (mark.verdict, mark.reason) for key, mark in marks if mark.verdict != NONE}

    def judge(self):
        key, verdict = self.random.choice(
            [("G", (POLYP, "")), ("N", (FALSE, "")), ("U", (UNSURE, "")), ("F2", (FALSE, "stool"))]
        )
        chosen, expected = self.session.current, self.words()
        if chosen:
            assert self.gallery.list.currentRow() == self.session.selection.listed.index(chosen)
            assert np.linalg.norm(self.window.widget.focus.crosshair - chosen.centre_lps_mm) < chosen.extent_mm
            expected[chosen.key] = verdict
            self.judged += 1
        self.window.press(key)
        assert self.words() == expected

    def move(self):
        self.window.press(self.random.choice(["J", "K", "9"]))

    def take_back(self):
        self.window.press(self.random.choice([",", ",", "."]))

    def leaving_the_choice_alone(self, action):
        chosen, before = self.session.current, self.words()
        action()
        assert self.words() == before
        if now := self.session.current:
            assert chosen is not None
            assert np.linalg.norm(now.centre_lps_mm - chosen.centre_lps_mm) < chosen.extent_mm / 2 + 1

    def filter(self):
        box = self.random.choice([self.gallery.sort, self.gallery.scores, self.gallery.sizes, self.gallery.verdicts])
        index = self.random.choice([0, self.random.randrange(box.count())])
        self.leaving_the_choice_alone(lambda: box.setCurrentIndex(index))

    def tune(self):
        settings = replace(
            self.session.settings, operating_point=OperatingPoint(0.5, self.random.choice([0, 0, 9, 30]))
        )
        self.leaving_the_choice_alone(lambda: self.session.searches.set_operating_point(settings))

    def search_again(self):
        smoothing = replace(self.session.settings.smoothing, iterations=self.random.choice([5, 15, 30]))
        self.session.searches.detect(replace(self.session.settings, smoothing=smoothing))
        self.leaving_the_choice_alone(self.window.settle)

    def type_somewhere(self):
        field = self.random.choice([self.window.widget.review.comment, self.gallery.verdicts])

        def typing():
            field.setFocus()
            type_text(self.window, "nothing, ugh")
            self.window.press("Return")
            self.gallery.list.setFocus()

        self.leaving_the_choice_alone(typing)

    def step(self):
        if not self.window.frame.isActiveWindow():
            self.window.activate()  # with no window manager, the keyboard can be slow to come back from a list's popup
        weights = {self.judge: 30, self.move: 25, self.take_back: 12, self.filter: 15, self.tune: 10}
        weights |= {self.type_somewhere: 5, self.search_again: 1}
        self.random.choices(list(weights), list(weights.values()))[0]()


def test_a_key_acts_only_on_the_mark_that_the_reader_sees_chosen(qtbot, tmp_path):
    window = Desk(qtbot, nifti(tmp_path), nifti(tmp_path, "prone"))
    window.session.declare_one_patient()
    reader = Fidget(window, seed=12)
    for _ in range(300):
        reader.step()
    assert reader.judged > 30
    window.settle()
    assert all(store.load(key).marks == record.marks for key, record in window.session.ledger.records.items())


def test_retraining_switches_only_when_the_reader_agrees(window, tmp_path):
    window.press("G", "G", "N")
    window.open(nifti(tmp_path / "other", seed=1))
    window.press("G", "N")
    window.settle()
    models, shipped = window.widget.models, window.session.searches.model.fingerprint
    for answer in (QMessageBox.StandardButton.No, QMessageBox.StandardButton.Yes):
        assert window.session.active.found.model_fingerprint == shipped
        models.retrain.click()
        window.settle()
        assert "Old model" in models.question.text()
        models.question.button(answer).click()
        window.settle()
    assert window.session.active.found.model_fingerprint != shipped
    assert {POLYP, FALSE} <= set(window.verdicts())
    models.shipped.click()
    window.settle()
    assert window.session.active.found.model_fingerprint == shipped


def test_another_windows_verdicts_show_and_a_locked_store_holds_nothing_up(window, data_home, monkeypatch):
    session, connect, threads = window.session, sqlite3.connect, set()

    def watched(*arguments, **options):
        threads.add(threading.current_thread())
        return connect(*arguments, **options)

    store.save([store.MarkEdit(session.active.key, "tester", session.selection.listed[2].mark, {"verdict": UNSURE})])
    monkeypatch.setattr(sqlite3, "connect", watched)
    with closing(connect(data_home / "reviews.sqlite", timeout=60)) as other_window:
        other_window.execute("BEGIN EXCLUSIVE")
        window.press("G", "N")
        assert window.verdicts()[:2] == [POLYP, FALSE]
    window.settle()
    assert window.verdicts() == [POLYP, FALSE, UNSURE]
    assert threads
    assert threading.main_thread() not in threads


def test_what_a_full_disk_refuses_is_kept_and_saved_later(window, monkeypatch, tmp_path):
    def refuse(changes):
        raise InputError("The disk is full.")

    review = window.widget.review
    with monkeypatch.context() as full:
        full.setattr(store, "save", refuse)
        window.press("0")
        type_text(window, "kept")
        window.press("Return", "G")
        window.settle()
        assert review.unsaved.isVisible()
        assert "NOT SAVED. The disk is full." in review.unsaved.text()
        assert ["NOT SAVED" in words for words in window.rows()] == [True, False, False]
        review.export_unsaved(tmp_path / "rescued.json")
        window.settle()
        assert '"comment": "kept"' in (tmp_path / "rescued.json").read_text("utf-8")
    window.qtbot.waitUntil(lambda: not review.unsaved.isVisible(), timeout=60_000)
    assert [(mark.comment, mark.verdict) for mark in stored_marks(window)] == [("kept", POLYP)]


@pytest.mark.skipif(sys.platform == "win32", reason="uses SIGKILL")
def test_a_verdict_survives_killing_the_process(tmp_path):
    script = """
import os, signal, sys, time
from pathlib import Path
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QWidget
from napari_polypcad.ct.reading import read_scan
from napari_polypcad.widgets.ct.reader import Loaded
from napari_polypcad.widgets.ct.state.open_scan import bring_in
from napari_polypcad.widgets.ct.state.session import Session
application, owner = QApplication([]), QWidget()
session = Session(owner)
session.set_scans([], bring_in([Loaded(read_scan(sys.argv[1]), "scan")], [], lambda *_: None))
session.verdicts.judge("polyp")
while session.busy:
    QTest.qWait(10)
os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script, nifti(tmp_path)], timeout=400).returncode == -signal.SIGKILL
    ((record,),) = store.all_studies()
    assert [mark.verdict for mark in record.marks["tester"].values()] == [POLYP]


def test_past_reviews_list_export_import_and_open(window, tmp_path):
    window.press("G")
    window.open(nifti(tmp_path / "other", seed=1))
    dialog = window.widget.scan_bar.show_past_reviews()
    for step in (lambda: None, lambda: dialog.export(tmp_path / "r.json"), lambda: dialog.take_in(tmp_path / "r.json")):
        step()
        window.qtbot.waitUntil(lambda: not dialog.worker.busy, timeout=60_000)
    assert dialog.status.text() == "0 mark(s) taken in."
    item = dialog.list.topLevelItem(1)
    assert (item.text(1), item.text(3), item.text(4)) == ("supine", "tester", "1")
    item.setSelected(True)
    with window.qtbot.waitSignal(dialog.accepted, timeout=60_000):
        dialog.list.itemDoubleClicked.emit(item, 0)
    window.settle()
    assert window.verdicts() == [POLYP, NONE, NONE]
