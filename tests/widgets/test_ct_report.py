import pypdf
import pytest
from qtpy.QtCore import Qt

from napari_polypcad.ct.reporting.conclusions import IMPRESSION
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.opening import stored_studies, stored_study
from napari_polypcad.widgets.ct.keys import KEYS
from napari_polypcad.widgets.ct.worklist.table import COLUMNS
from tests.reported import save_position, scan_in
from tests.scans import axial_slices, save_slices

pytestmark = pytest.mark.slow
PATIENCE_MS = 300_000


def show_report(window):
    tabs, panel = window.widget.tabs, window.widget.report
    tabs.setCurrentIndex(next(n for n in range(tabs.count()) if tabs.tabText(n) == "Report"))
    window.qtbot.waitUntil(panel.isVisible)
    return panel


def test_the_tab_leads_from_verdicts_to_a_confirmed_and_saved_report(new_window, tmp_path):
    window = new_window()
    window.open(save_position(tmp_path, "supine", [8, 12]), find=False)
    session, panel = window.session, show_report(window)
    session.verdicts.judge(Verdict.POLYP)
    assert (panel.category.currentIndex(), panel.confirm.isEnabled()) == (-1, False)
    assert "decide on 1 unreviewed" in panel.advice.text()
    session.verdicts.judge(Verdict.FALSE)
    panel.confirm.click()
    assert panel.headline.text().startswith("C-RADS C2a")

    panel.list.clicked.emit(panel.list.model().index(0, 0))
    panel.images_menu.aboutToShow.emit()
    next(action for action in panel.images_menu.actions() if action.text() == "Remove 3: coronal").trigger()
    assert [image.plane for image in session.current.mark.key_images] == ["Inside", "Axial", "Sagittal"]
    panel.outside.setCurrentIndex(3)
    panel.outside_text.setFocus()
    window.qtbot.keyClicks(panel.outside_text, "a cyst, punctured")
    panel.save(tmp_path / "r.pdf")
    window.settle()
    text = " ".join(page.extract_text() for page in pypdf.PdfReader(tmp_path / "r.pdf").pages)
    assert all(words in text for words in ("C-RADS C2a", "E3: work-up", "a cyst, punctured", "Supine, sagittal"))
    assert "coronal" not in text

    session.verdicts.edit(segment="cecum")
    assert "NOT CONFIRMED" in panel.headline.text()
    assert "C2a was confirmed" in panel.advice.text()


@pytest.fixture
def studies(tmp_path):
    """Abel's is cached, and the two others are not searched."""
    folder = tmp_path / "studies"
    save_position(folder / "1", "supine", [8], PatientName="Abel^A")
    for number, name in ((2, "Baker^B"), (3, "Chen^C")):
        scan = scan_in("supine")
        tags = {"PatientName": name, "StudyInstanceUID": f"1.2.{number}", "SeriesInstanceUID": f"1.2.{number}.1"}
        save_slices(folder / str(number), axial_slices(type(scan)(scan.hu + number, scan.grid), **tags))
    return folder


def column(worklist, name):
    shown = worklist.shown
    return [shown.index(row, COLUMNS.index(name)).data() for row in range(shown.rowCount())]


def test_a_folder_of_studies_is_worked_through_with_one_key(new_window, studies):
    window = new_window()
    bar, session, qtbot = window.widget.worklist, window.session, window.qtbot
    worklist = bar.worklist
    assert not bar.isVisible()
    window.open(studies, find=False)
    assert (session.active, bar.list_window.isVisible()) == (None, True)
    assert column(worklist, "Patient") == ["Abel, A", "Baker, B", "Chen, C"]
    qtbot.waitUntil(lambda: column(worklist, "Searched") == ["yes"] * 3, timeout=PATIENCE_MS)
    assert column(worklist, "Marks")[0] == 1

    bar.list_window.view.setCurrentIndex(worklist.shown.index(0, 0))
    bar.list_window.open_button.click()
    window.settle()
    window.activate()
    abel = session.active.key
    session.verdicts.judge(Verdict.POLYP)
    panel = show_report(window)
    panel.confirm.click()
    panel.impression.setPlainText("typed for Abel")
    bar.list_window.filter.setText("chen")
    window.press(KEYS["next study"])
    window.settle()
    assert [scan.scan.details.patient_name for scan in session.scans] == ["Chen, C"]
    assert session.current.rank == 1
    assert (stored_study(abel).fact(IMPRESSION), panel.impression.toPlainText()) == ("typed for Abel", "")
    assert [study.fact(IMPRESSION) for study in stored_studies()].count(None) == 2

    bar.list_window.filter.clear()
    assert (column(worklist, "Read by"), column(worklist, "Category")) == (["tester", "", ""], ["C2a", "", ""])
    assert bar.count.text() == "1 of 3 read"
    assert not worklist.shown.index(0, 0).data(Qt.ItemDataRole.FontRole)
    session.readers.set_second_reader(True)
    assert column(worklist, "Marks") == [1, None, None]
    bar.open_next_unread()
    window.settle()
    assert session.active.scan.details.patient_name == "Baker, B"

    bar.show_summary()
    window.settle()
    assert bar.summary_window is None
    session.readers.end_own_search()
    bar.show_summary()
    qtbot.waitUntil(lambda: bool(bar.summary_window and bar.summary_window.summary), timeout=PATIENCE_MS)
    assert bar.summary_window.summary.readers["tester"].flagged == {"polyp": 1}
    assert "Verdicts on the detector's marks" in bar.summary_window.text.toPlainText()
