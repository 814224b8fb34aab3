"""Opening a study, its two positions, and its several readers, in a window."""

import shutil

import nibabel
import numpy as np
import pytest

from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.marks import CONSENSUS, Verdict
from napari_polypcad.widgets.ct.keys import KEYS
from tests.scans import axial_slices, save_slices
from tests.studies import bare_wall, dicom, nifti, opened, say, scan_in
from tests.widgets.desk import Desk

NONE, POLYP, FALSE, UNSURE = Verdict
pytestmark = pytest.mark.slow


def polyps(session):
    return [lesion for lesion in session.study.lesions if lesion.verdict == POLYP]


def test_a_pair_is_asked_about_on_confirming_and_the_study_reopens_whole(qtbot, tmp_path):
    supine, prone = nifti(tmp_path), nifti(tmp_path, "prone")
    window = Desk(qtbot)
    window.open(supine, prone)
    widget, session, box = window.widget, window.session, window.widget.review.pair_box
    assert (session.partner, box.isVisible(), widget.review.readers_row.isVisible()) == (None, False, False)
    session.declare_one_patient()
    window.press("G", "K", "9")
    assert (session.position.posture, session.current.rank) == ("prone", 1)
    window.press("G")
    window.settle()
    assert (session.current.rank, len(polyps(session))) == (2, 2)
    assert box.words.text().startswith("Still open: same lesion?")
    assert {(each.position.posture, each.row.rank) for each in (box.pair.first, box.pair.second)} == {
        ("supine", 1),
        ("prone", 1),
    }
    window.press(KEYS["same"])
    assert (len(polyps(session)), session.study.undecided_pairs) == (1, [])

    window.press("G", "K")
    widget.review.details.fill_menu()
    partners = widget.review.details.menu.actions()[0].menu().actions()
    next(action for action in partners if action.text().startswith("supine #3")).trigger()
    assert [len(lesion.sightings) for lesion in polyps(session)] == [2, 2]
    assert box.words.text().startswith("One lesion")

    window.open(supine)
    assert ([scan.name for scan in session.scans], session.active.name) == (["supine.nii", "prone.nii"], "supine.nii")
    prone.unlink()
    window.open(supine)
    assert (len(session.scans), len(polyps(session))) == (1, 2)
    assert any("stored findings count" in note for note in session.notes)


def test_the_originals_are_opened_and_a_copy_or_a_cohort_is_told_apart(qtbot, tmp_path):
    folder = tmp_path / "cohort" / "study"
    dicom(folder, "prone"), dicom(folder)
    tags = {"SeriesInstanceUID": "1.2.3.9", "ImageType": ["DERIVED", "SECONDARY", "MIP"], "SeriesDescription": "MIP"}
    save_slices(folder / "mip", axial_slices(scan_in("supine", 1), **tags))
    window = Desk(qtbot)
    window.open(folder)
    assert [scan.scan.position for scan in window.session.scans] == ["supine", "prone"]
    assert window.session.partner is not None

    window.open(path := nifti(tmp_path, seed=1), shutil.copy(path, tmp_path / "copy.nii"))
    assert len(window.session.scans) == 1
    shutil.copy(path, tmp_path / "cohort")
    with window.qtbot.waitSignal(window.widget.scan_bar.worklist_wanted, timeout=60_000):
        window.widget.open_paths([tmp_path / "cohort"])
    window.settle()


def test_an_unknown_spacing_is_asked_for_once(qtbot, tmp_path):
    nibabel.save(nibabel.Nifti1Image(scan_in("supine").hu.T, np.eye(4)), path := tmp_path / "bare.nii")
    window = Desk(qtbot)
    window.open(path)
    dialog = window.widget.scan_bar.spacing_dialog
    dialog.accept()
    assert (dialog.error.isVisible(), window.session.active) == (True, None)
    for box, value in zip(dialog.spacings, (0.8, 0.8, 1.25), strict=True):
        box.setValue(value)
    dialog.orientation.setText("lps")
    dialog.accept()
    window.settle()
    assert window.session.active.scan.grid.spacing_mm == pytest.approx((1.25, 0.8, 0.8))
    window.open(path)
    assert window.widget.scan_bar.spacing_dialog is dialog
    assert window.session.active.scan.is_oriented


def test_a_second_reader_searches_unaided_then_compares_and_settles(qtbot, tmp_path):
    first = say(say(opened(path := nifti(tmp_path), reader="Ada"), 1, POLYP), 2, FALSE)
    store.set_preference("second reader", True)
    window = Desk(qtbot)
    session, review, ever_listed = window.session, window.widget.review, []
    session.rows_changed.connect(lambda: ever_listed.extend(session.selection.listed))
    window.open(path)
    dialog = review.show_readers()
    session.readers.show_others(True)
    review.gallery.scores.setCurrentText("Any score")
    assert (ever_listed, window.rows(), dialog.comparisons) == ([], [], [])
    review.gallery.scores.setCurrentText("Flagged")
    session.verdicts.add_polyp(bare_wall(session.position))
    session.readers.show_others(False)

    review.end_search.click()
    assert window.verdicts() == [NONE, NONE, NONE, POLYP]
    assert not any("Ada" in words for words in window.rows())
    window.activate()
    window.press("G", "G", "N")
    dialog.others.click()
    assert "Ada: false positive" in window.rows()[1]
    assert [list(each.verdicts.values()) for each in dialog.comparisons] == [[FALSE, POLYP], [NONE, POLYP]]
    dialog.table.setCurrentItem(dialog.table.topLevelItem(0))
    assert session.current.rank == 2
    dialog.settle_buttons[POLYP].click()
    assert dialog.status.text() == "2 disagreement(s), 1 without a consensus."

    dialog.name.textActivated.emit("Ada")
    assert (window.verdicts(), dialog.comparisons) == ([POLYP, FALSE, NONE], [])
    dialog.others.click()
    dialog.table.setCurrentItem(dialog.table.topLevelItem(1))
    assert (session.current.mark.added, session.current.is_judged) == (True, False)
    window.settle()
    marks = store.load(session.active.key).marks
    assert marks["Ada"] == first.positions[0].marks_of("Ada")
    assert [(mark.verdict, mark.settled_by) for mark in marks[CONSENSUS].values()] == [(POLYP, "tester")]
    assert [mark.added for mark in marks["tester"].values() if mark.unaided_verdict] == [True]


def test_reading_time_and_coverage_are_kept_for_the_reader(qtbot, tmp_path):
    window = Desk(qtbot)
    window.open(path := nifti(tmp_path))
    session = window.session
    session.verdicts.keep_coverage(session.active, 0.75, b"seen")

    def has_time():
        session.readers.save_time()
        return bool(session.ledger.records[session.active.key].value("tester", "seconds"))

    window.qtbot.waitUntil(has_time, timeout=60_000)
    window.settle()
    window.open(path)
    assert (session.position.coverage, session.verdicts.coverage_of(session.active)) == (0.75, b"seen")
    assert session.study.reading_seconds > 0
    session.readers.set_name("Ada")
    assert (session.position.coverage, session.study.reading_seconds) == (None, None)
