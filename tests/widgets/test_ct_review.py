import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from napari.utils.shortcuts import default_shortcuts
from qtpy.QtGui import QKeySequence
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QAbstractSpinBox, QAction, QComboBox, QMessageBox, QTabBar

from napari_polypcad.ct import pipeline
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.scan import Grid
from napari_polypcad.widgets.ct.keys import KEYS
from tests.scans import gaps_mm, save_nifti, small_colon

NONE, POLYP, FALSE, UNSURE = Verdict


def test_a_whole_review_by_keyboard_comes_back_from_another_folder(window, scan_file, tmp_path, monkeypatch):
    assert (
        gaps_mm([p.centre_lps_mm for p in small_colon()[1]], [e.centre_lps_mm for e in window.session.order()]).max()
        < 3
    )
    assert window.widget.review.gallery.progress.text() == "0 of 3 reviewed"
    window.widget.review.gallery.list.setFocus()
    window.press("G", "F2", "U")
    assert window.verdicts() == [POLYP, FALSE, UNSURE]
    assert "false positive, stool" in window.rows()[1]
    window.press(",", ",")
    assert (window.verdicts(), window.session.current.rank) == ([POLYP, NONE, NONE], 2)
    window.press(".", "J", "N", "K", "K", "0")
    QTest.keyClicks(window.widget.review.comment, "gnu, joking.")
    window.press("Return", "J")
    assert window.session.current.rank == 2
    assert window.widget.review.gallery.progress.text() == "3 of 3 reviewed"

    (tmp_path / "elsewhere").mkdir()
    monkeypatch.setattr(pipeline.Pipeline, "run", None)
    window.open(shutil.move(scan_file, tmp_path / "elsewhere" / "renamed.nii"), find=False)
    assert window.verdicts() == [POLYP, FALSE, FALSE]
    assert window.widget.review.comment.text() == "gnu, joking."


def test_a_comment_stays_with_the_candidate_that_it_was_typed_for(window):
    window.press("0")
    QTest.keyClicks(window.widget.review.comment, "first")
    window.widget.review.gallery.list.setCurrentRow(2)
    assert [entry.mark.comment for entry in window.session.order()] == ["first", "", ""]


def test_keys_are_free_in_napari_and_controls_have_tooltips(window):
    taken = {QKeySequence(str(key)).toString() for keys in default_shortcuts.values() for key in keys}
    taken |= {key.toString() for action in window.frame.findChildren(QAction) for key in action.shortcuts()}
    assert not taken & {QKeySequence(key).toString() for key in KEYS.values()}
    parts = (window.widget, window.widget.views)
    controls = [
        c for part in parts for kind in (QAbstractButton, QComboBox, QAbstractSpinBox) for c in part.findChildren(kind)
    ]
    assert [c for c in controls if not c.toolTip() and not isinstance(c.parent(), QTabBar)] == []
    assert (window.frame.width(), window.frame.height()) == (1366, 768)


def test_the_caliper_and_adding_a_missed_polyp(window):
    pane, entry = window.widget.views.slices["Coronal"], window.session.current
    window.widget.views.tools["caliper"].click()
    window.drag(pane, *pane.view.to_pixel(entry.centre_lps_mm + np.array([[-4, 0, -3], [4, 0, 3]])))
    assert window.session.current.size_mm == pytest.approx(10, abs=0.6)

    rim = window.session.active.found.centreline.rim_lps_mm.astype(float)
    place = rim[gaps_mm(rim, [e.centre_lps_mm for e in window.session.active.entries]).argmax()]
    window.widget.focus.go_to(place)
    window.widget.views.tools["add"].click()
    window.click(pane, pane.view.to_pixel(place))
    added = window.session.current
    assert (added.mark.added, added.mark.verdict) == (True, POLYP)
    assert np.linalg.norm(added.centre_lps_mm - place) < 1
    window.widget.review.gallery.verdicts.setCurrentText("Unsure")
    assert window.session.order() == [added]
    window.press(",")
    assert window.session.order() == []


def test_sorting_and_the_evidence(window):
    gallery = window.widget.review.gallery
    gallery.scores.setCurrentText("Any score")
    gallery.sort.setCurrentText("By size")
    sizes = [entry.size_mm for entry in window.session.order()]
    assert len(sizes) > 3
    assert sizes == sorted(sizes, reverse=True)
    gallery.sizes.setCurrentText("≥ 6 mm")
    assert [entry.size_mm for entry in window.session.order()] == [size for size in sizes if size >= 5.45]
    window.widget.tabs.setCurrentWidget(window.widget.why)
    assert "HU inside" in window.widget.why.words.text()
    assert window.widget.why.picture.pixmap().height() > 300


def test_tuning_is_live_keeps_verdicts_and_says_what_changed(window):
    tuning, session = window.widget.tuning, window.session
    window.press("G")
    tuning.controls.min_size_mm.value = 30
    assert not session.worker.busy
    assert window.verdicts() == [POLYP]
    assert "Went: #1" in tuning.status.text()
    tuning.controls.min_size_mm.value = 0
    assert sum("NEW" in row for row in window.rows()) == 3

    shown = []
    session.scan_changed.connect(lambda: shown.append(session.settings.smoothing.iterations))
    tuning.controls.iterations.value = 190
    window.qtbot.waitUntil(lambda: window.widget.focus.preview is not None, timeout=60_000)
    window.qtbot.waitUntil(lambda: session.worker.busy or bool(shown))
    del shown[:]
    tuning.controls.iterations.value = 30
    window.settle()
    assert shown == [30]
    assert "segment" not in session.active.found.seconds
    assert window.verdicts().count(POLYP) == 1
    assert "iterations" in window.widget.notices.notes.toPlainText()

    tuning.save_preset("mine")
    tuning.reset.click()
    window.settle()
    assert "iterations" not in window.widget.notices.notes.toPlainText()
    tuning.load_preset("mine")
    window.qtbot.waitUntil(lambda: session.worker.busy)
    session.worker.cancel()
    window.settle()
    assert tuning.controls.iterations.value == session.settings.smoothing.iterations == 15


def test_retraining_switches_only_when_the_reader_agrees(window, tmp_path):
    window.press("G", "G", "N")
    window.open(save_nifti(tmp_path / "other.nii", small_colon(1)[0]))
    window.press("G", "N")
    models, shipped = window.widget.tuning.models, window.session.model.fingerprint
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


def test_two_windows_on_one_study_see_each_others_verdicts(window, new_window, scan_file):
    second = new_window()
    second.open(scan_file, find=False)
    second.press("G")
    window.activate()
    window.press("J", "N")
    for each in (window, second):
        window.qtbot.waitUntil(lambda each=each: each.verdicts() == [POLYP, FALSE, NONE])


@pytest.mark.skipif(sys.platform == "win32", reason="uses SIGKILL")
def test_a_verdict_survives_killing_the_process(scan_file):
    script = """
import os, signal, sys, time
from pathlib import Path
from qtpy.QtTest import QTest
from napari_polypcad.widgets.launch import open_viewer
viewer = open_viewer([Path(sys.argv[1])])
(widget,) = viewer.window.dock_widgets.values()
for step in (widget.window().activateWindow, widget.find_button.click):
    step()
    QTest.qWait(100)
    while widget.busy:
        QTest.qWait(20)
        time.sleep(0.01)
QTest.keyClick(widget, "g")
os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script, scan_file], timeout=400).returncode == -signal.SIGKILL
    (review,) = store.past_reviews()
    assert [mark.verdict for mark in review.marks] == [POLYP]


def test_a_verdict_that_cannot_be_saved_is_not_shown_as_given(window, data_home):
    (data_home / "reviews.sqlite").write_bytes(b"damaged" * 100)
    window.press("G")
    assert (window.verdicts()[0], window.session.current.rank) == (NONE, 1)
    assert "NOT SAVED" in window.widget.notices.error.text()


def test_past_reviews_list_export_import_and_open(window, tmp_path):
    window.press("G")
    window.open(save_nifti(tmp_path / "other.nii", small_colon(1)[0]), find=False)
    dialog = window.widget.scan_bar.show_past_reviews()
    for step in (lambda: None, lambda: dialog.export(tmp_path / "r.json"), lambda: dialog.take_in(tmp_path / "r.json")):
        step()
        window.qtbot.waitUntil(lambda: not dialog.worker.busy)
    assert dialog.status.text() == "0 mark(s) taken in."
    item = dialog.list.topLevelItem(1)
    assert (item.text(0), item.text(2)) == ("supine.nii", "1")
    item.setSelected(True)
    dialog.list.itemDoubleClicked.emit(item, 0)
    window.settle()
    assert window.verdicts() == [POLYP, NONE, NONE]


def test_a_whole_read_of_a_pair(new_window, scan_file, tmp_path):
    prone = replace(small_colon()[0], grid=Grid((1.02, 0.98, 1.0), (0.0, 50.0, 400.0)))
    window = new_window()
    window.open(scan_file, save_nifti(tmp_path / "prone.nii", prone))
    widget, session = window.widget, window.session
    assert session.partner is None
    assert not widget.review.pair_row.isVisible()
    widget.notices.pair.click()
    first = session.current
    widget.review.join.click()
    window.press("G", "K", "9")
    assert session.active.name == "prone.nii"
    assert session.current.mark.partner == first.mark.id
    window.settle()
    assert [layer.name for layer in widget.layers.ct_layers() if layer.visible] == ["prone.nii"]
    assert gaps_mm(window.viewer.layers["Marks"].data[:, ::-1], [e.centre_lps_mm for e in session.order()]).max() < 1e-6
    window.press("G")
    widget.tabs.setCurrentWidget(widget.report)
    assert widget.report.list.count() == 1
    widget.report.confirm.click()
    widget.report.save(tmp_path / "report.html")
    window.settle()
    assert "Confirmed by tester" in (tmp_path / "report.html").read_text("utf-8")
