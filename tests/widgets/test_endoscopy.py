"""The endoscopy widget in a real viewer, driven by keys and mouse. A viewer costs seconds, so each test is a story."""

import threading

import numpy as np
import pytest
from PIL import Image, ImageColor
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QKeySequence, QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QApplication, QComboBox, QMessageBox, QTabBar, QTableView
from scipy.spatial import KDTree
from scipy.special import logit
from skimage.segmentation import find_boundaries

from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.networks import Outliner, shipped_outliner
from napari_polypcad.endoscopy.reporting.wording import colour_of
from napari_polypcad.endoscopy.review import store
from napari_polypcad.endoscopy.sources.generated import generate_clip, generate_frame, write_video
from napari_polypcad.errors import InputError
from napari_polypcad.storage.tables import read_table
from napari_polypcad.widgets.endoscopy.features.window import RANGES, SUBBAND
from napari_polypcad.widgets.endoscopy.state import library, opening, saving

pytestmark = pytest.mark.slow
LEFT, NO_KEY = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
PATIENCE_MS = 300_000


class Reader:
    """Somebody at a window with the endoscopy widget."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        dock, self.widget = viewer.window.add_plugin_dock_widget("napari-polypcad", "Endoscopy")
        self.session, self.window = self.widget.session, dock.window()
        self.window.resize(1000, 700)  # a small canvas is quicker to draw
        self.activate()

    def activate(self):
        self.window.activateWindow()
        self.until(self.window.isActiveWindow)

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)

    def settle(self):
        self.qtbot.wait(80)
        self.until(lambda: not self.widget.busy)

    def open(self, *paths, masks=None):
        self.widget.open_paths(list(paths))
        self.settle()
        if masks:
            self.widget.opener.open_masks(masks)
            self.settle()

    def press(self, *keys):
        """With no wait of any kind."""
        for key in keys:
            QTest.keySequence(QApplication.focusWidget() or self.window, QKeySequence(key))

    def drag(self, *points):
        """Through (row, column) points of the frame."""
        canvas, camera = self.widget.screen_for_video.canvas, self.viewer.scene.camera
        middle = np.array([canvas.height(), canvas.width()]) / 2
        steps = [(QEvent.Type.MouseButtonPress, points[0])]
        steps += [(QEvent.Type.MouseMove, point) for point in points[1:]]
        for kind, point in [*steps, (QEvent.Type.MouseButtonRelease, points[-1])]:
            y, x = middle + (np.array(point) - camera.center[-2:]) * camera.zoom
            pressed = Qt.MouseButton.NoButton if kind == QEvent.Type.MouseMove else LEFT
            held = Qt.MouseButton.NoButton if kind == QEvent.Type.MouseButtonRelease else LEFT
            QApplication.sendEvent(canvas, QMouseEvent(kind, QPointF(x, y), pressed, held, NO_KEY))
            if kind == QEvent.Type.MouseMove:
                self.qtbot.wait(30)  # napari thins out moves that come faster

    def lesions(self, *parts):
        return [tuple(getattr(lesion, part) for part in parts) for lesion in self.session.case.lesions]

    def stored_labels(self, reader="tester"):
        self.settle()
        cases = self.widget.library.cases
        reviews = (store.load_reviews(cases[at].search.subject).get(reader) for at in sorted(cases))
        return [[lesion.label for lesion in review.lesions.values()] if review else [] for review in reviews]

    def listed(self):
        polyps = self.widget.polyps.polyps
        return "\n".join(polyps.item(line).text() for line in range(polyps.count()))


@pytest.fixture(autouse=True)
def quick_network(monkeypatch):
    quick = shipped_outliner().quick
    monkeypatch.setattr(opening, "_remembered_models", lambda: Models(outliner=Outliner(quick, quick)))


@pytest.fixture
def new_reader(new_viewer, qtbot):
    return lambda: Reader(new_viewer(), qtbot)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Eleven frames with their masks, large and small polyps in turn; then a damaged file."""
    folder = tmp_path_factory.mktemp("frames")
    (folder / "masks").mkdir()
    scenes = generate_frame(0), generate_frame(1, neoplastic=False)
    for number in range(11):
        frame, mask = (np.roll(pixels, number, axis=1) for pixels in scenes[number % 2])
        Image.fromarray(frame).save(folder / f"{number}.png", compress_level=1)
        Image.fromarray(mask).save(folder / f"masks/{number}.png")
    (folder / "11.png").write_text("damaged")
    return folder


def test_keys_that_come_before_a_result_are_kept_or_refused_and_survive_closing(
    new_reader, folder, monkeypatch, tmp_path
):
    reader, gate, search = new_reader(), threading.Event(), library.search
    widget = reader.widget
    monkeypatch.setattr(library, "search", lambda *given: gate.wait(300) and search(*given))
    widget.open_paths([folder])
    reader.until(lambda: len(widget.library.batch.sources) == 12)
    widget.opener.open_masks(folder / "masks")
    reader.until(lambda: widget.library.batch.masks)
    reader.press("Return", *["Alt+Right", "Alt+2"] * 10)
    assert "Analysing" in reader.listed() and "neoplastic, is kept" in reader.listed()
    reader.press("Right", "1")
    gate.set()
    assert reader.stored_labels() == [[], *[["neoplastic"]] * 10]
    not_accepted, not_labelled = widget.messages.warnings
    assert "0.png was not accepted" in not_accepted and "11.png was not labelled" in not_labelled
    assert not reader.viewer.layers["frame"].data.any() and "damaged" in widget.messages.note.text()
    statuses = [widget.strip.filmstrip.files.status(position) for position in (0, 1, 2, 11)]
    assert statuses == [None, "reviewed, and you differ from the model", "reviewed", "cannot be read"]

    reader.press("N")
    reader.until(lambda: reader.session.pixels is not None)
    reader.press("Return", "PgDown", "PgDown", "PgDown", "3")
    reader.viewer.window.remove_dock_widget(widget)
    assert len(reader.viewer.layers) == 0

    monkeypatch.setattr(library.Batch, "analyse", None)  # all is kept
    again = Reader(reader.viewer, reader.qtbot)
    again.settle()
    again.widget.welcome.recent.clicked.emit(again.widget.welcome.recent.model().index(0, 0))
    again.settle()
    assert again.session.position == 3 and again.lesions("label", "origin") == [("unsure", "given")]
    again.widget.exporter.export_table(tmp_path / "polyps.csv")
    again.settle()
    labels = [row["reader_label"] for row in read_table(tmp_path / "polyps.csv", ["frame"])]
    assert labels == [*["neoplastic"] * 3, "unsure", *["neoplastic"] * 7, ""]


def test_outlines_are_corrected_described_and_undone_across_frames(new_reader, folder, monkeypatch, tmp_path):
    reader = new_reader()
    widget, session = reader.widget, reader.session
    reader.open(folder / "0.png", folder / "1.png", masks=folder / "masks")
    controls = [*widget.findChildren((QAbstractButton, QComboBox)), *widget.strip.findChildren(QAbstractButton)]
    assert all(each.toolTip() or isinstance(each.parent(), QTabBar | QTableView) for each in controls)
    *_, (words, _, total) = widget.polyps.account.lines
    assert total == pytest.approx(logit(session.case.prediction(session.lesion).p_neoplastic)) and "sum" in words

    given = reader.viewer.layers["outlines"].data == 1
    row0, column0, row1, column1 = session.lesion.outlines[0].box
    drawn = reader.viewer.layers["classes"]
    inked = np.argwhere(drawn.data[..., 3] > 0) * drawn.scale + drawn.translate
    line = np.argwhere(find_boundaries(given))
    assert KDTree(inked).query(line)[0].max() < 2 and inked[:, 0].max() == pytest.approx(row1, abs=3)
    reader.press("1", "B")
    reader.drag((row0 - 9, column0 - 9), (row0 + 30, column0 + 30), (row1 + 9, column1 + 9))
    reader.settle()
    boxed = reader.viewer.layers["outlines"].data == 1
    assert reader.lesions("number", "label", "origin") == [(1, "non-neoplastic", "corrected")]
    assert 0.8 < np.sum(given & boxed) / np.sum(given | boxed) < 1 and session.case.call(session.lesion) == "neoplastic"

    reader.press("Right")
    reader.settle()
    reader.drag((380, 300), (400, 320), (430, 360))  # the box is still in hand
    reader.press("3")
    assert reader.lesions("label", "origin") == [(None, "given"), ("unsure", "corrected")]
    QTest.mouseClick(field := widget.polyps.details.fields["comment"], LEFT)
    QTest.keyClicks(field, "2 bites, 0 bleeding")
    widget.sources.back.click()
    assert reader.stored_labels() == [["non-neoplastic"], [None, "unsure"]]
    assert widget.library.cases[1].lesions[0].details.comment == "2 bites, 0 bleeding"

    QTest.keyClick(QApplication.focusWidget(), Qt.Key.Key_Escape)
    widget.setFocus()
    reader.press("P")
    reader.viewer.layers["outlines"].paint((420, 200), 1)  # a stroke, and away before any timer has fired
    reader.press("Right")
    assert [lesion.number for lesion in widget.library.cases[0].lesions] == [1, 2]
    widget.polyps.reset.click()
    assert reader.stored_labels()[1] == []
    reader.press("Ctrl+Z", "Ctrl+Z")
    assert session.position == 0 and reader.stored_labels() == [["non-neoplastic"], [None, "unsure"]]
    reader.press(*["Ctrl+Z"] * 5)
    assert reader.stored_labels() == [[], []] and np.array_equal(reader.viewer.layers["outlines"].data == 1, given)
    reader.press("Ctrl+Shift+Z")
    assert reader.stored_labels() == [["non-neoplastic"], []]

    reader.viewer.layers["outlines"].save(str(tmp_path / "mask.png"), plugin=None)
    assert np.array_equal(np.asarray(Image.open(tmp_path / "mask.png")), given)

    def full_disk(*_):
        raise InputError("The disk is full.")

    monkeypatch.setattr(saving, "save_change", full_disk)
    reader.press("2", "0")
    reader.settle()
    assert "0.png was not made. The disk is full." in widget.messages.warning.text()
    assert reader.lesions("label") == [("non-neoplastic",)] and widget.polyps.labels["non-neoplastic"].isChecked()


def test_windows_and_readers_keep_each_others_work(new_reader, folder):
    first, second = new_reader(), new_reader()
    for reader in (first, second):
        reader.open(folder / "0.png", folder / "1.png", masks=folder / "masks")
    first.activate()
    first.press("D")
    first.drag((380, 300), (380, 350), (430, 350), (430, 300))
    second.widget.labelling.label("neoplastic")
    for reader in (first, second):
        reader.until(
            lambda reader=reader: reader.lesions("label", "origin") == [("neoplastic", "given"), (None, "corrected")]
        )
    second.widget.tuning.set_reader("bob")
    second.widget.labelling.label("not a polyp")
    assert second.stored_labels("bob") == [["not a polyp"], []]
    assert first.stored_labels() == [["neoplastic", None], []] and "tester: neoplastic" in second.listed()
    second.widget.tuning.blinded.click()
    assert "tester" not in second.listed()


def test_polyps_can_be_labelled_while_the_rest_of_a_video_is_searched(new_reader, tmp_path, monkeypatch):
    polyp = list(generate_clip(0, 36))[:9]
    write_video(tmp_path / "a.mp4", [*polyp, *[np.zeros_like(polyp[0])] * 300, *polyp])
    reader, gate, search = new_reader(), threading.Event(), library.search

    def pausing(batch, source, models, progress, show):
        return search(batch, source, models, progress, lambda found: (show(found), gate.wait(300)))

    monkeypatch.setattr(library, "search", pausing)
    reader.widget.open_paths([tmp_path / "a.mp4"])
    reader.until(lambda: reader.session.lesion and reader.session.pixels is not None)
    reader.press("Return")
    assert "Only the first" in reader.widget.messages.note.text() and not reader.session.case.done
    gate.set()
    reader.settle()
    polyps = [(each.span, each.label) for each in reader.session.case.lesions if not each.ignorable]
    assert polyps == [((0, 8), "neoplastic"), ((309, 317), None)] and not reader.session.case.done


def test_a_video_is_played_and_its_tracks_are_edited(new_reader, tmp_path, qtbot):
    write_video(tmp_path / "a.mp4", list(generate_clip(0, 36))[:12])
    reader = new_reader()
    widget, session, timeline = reader.widget, reader.session, reader.widget.strip.timeline
    reader.viewer.open(tmp_path / "a.mp4", plugin="napari-polypcad")
    reader.settle()
    polyp = max(session.case.lesions, key=lambda lesion: lesion.outlines[lesion.key_index].pixels.sum())
    assert polyp.span == (0, 11) and session.case.call(polyp) == "neoplastic"

    played = []
    widget.player.frame_due.connect(played.append)
    reader.press("Space")
    reader.until(lambda: not widget.player.playing)
    assert len(played) == session.index == 11 and all(
        (frame == ImageColor.getrgb(colour_of("neoplastic"))).all(axis=2).sum() > 500 for frame in played
    )
    assert np.array_equal(reader.viewer.layers["frame"].data, session.source.read(11))

    bar = next(bar for bar, lesion in timeline.bars() if lesion.number == polyp.number)
    QTest.mouseClick(timeline, LEFT, pos=bar.center().toPoint())
    assert session.index == polyp.key_index
    reader.press("2")
    QTest.mouseClick(timeline, LEFT, pos=QPoint(round(timeline.x_of(session.seconds[6])) + 2, 5))
    reader.press("1")  # in another frame of the same track
    assert session.index == 6 and session.lesion.label == "non-neoplastic"
    reader.press("S")
    assert sorted(each.span for each in session.case.lesions if each.arranged) == [(0, 5), (6, 11)]
    reader.press("M", "K")
    reader.settle()
    assert (session.lesion.span, session.lesion.key_index, session.lesion.label) == ((0, 11), 6, "non-neoplastic")

    before, (row0, column0, _, _) = session.case.prediction(session.lesion), session.lesion.outlines[6].box
    reader.press("D")
    reader.drag(
        (row0 + 40, column0 + 40), (row0 + 40, column0 + 80), (row0 + 80, column0 + 80), (row0 + 80, column0 + 40)
    )
    reader.settle()
    assert session.selected == polyp.number and session.case.prediction(session.lesion) != before
    reader.drag((360, 330), (360, 400), (420, 400), (420, 330))
    reader.press("3")
    reader.settle()
    first, last = (session.lesion.outlines[index].box[1] for index in (0, 11))
    assert session.lesion.label == "unsure" and first - last == pytest.approx(11 * 120 / 35, abs=4)  # as the scope pans
    widget.exporter.export_table(tmp_path / "polyps.csv")
    reader.settle()
    redrawn = next(row for row in read_table(tmp_path / "polyps.csv", ["frame"]) if row["polyp"] == str(polyp.number))
    assert (redrawn["best_index"], redrawn["outline"]) == ("6", "corrected") and abs(
        int(redrawn["row0"]) - row0 - 40
    ) < 3


def test_settings_act_at_once_and_features_are_compared(new_reader, folder, tmp_path):
    reader = new_reader()
    widget, session, tuning, inspector = reader.widget, reader.session, reader.widget.tuning, reader.widget.inspector
    reader.open(folder / "0.png", folder / "1.png")
    tuning.sensitivity.setValue(0.9)
    tuning.band.setValue((0.01, 0.99))
    reader.until(lambda: session.case.search.sensitivity == 0.9 and session.case.viewpoint.band == (0.01, 0.99))
    reader.press("Right")
    reader.settle()
    p = session.case.prediction(session.lesion).p_neoplastic
    assert ("uncertain" in reader.listed()) == (0.01 < p < 0.99)

    widget.tabs.setCurrentWidget(panel := widget.subbands)
    seen = []
    for control, line in ((panel.channel, 0), (panel.channel, 2), (panel.filters, 3), (panel.levels, 1)):
        control.setCurrentIndex(line)
        reader.settle()
        seen.append(inspector.inspection.bands[-1].coefficients.tobytes())
    assert len(set(seen)) == 4 and "class does not follow" in panel.note.text() and panel.note.isVisible()
    panel.as_layers.click()
    laid_over = [layer.data for layer in reader.viewer.layers[1:-2] if layer.visible]
    assert np.array_equal(laid_over, [inspector.inspection.bands[inspector.band].coefficients])
    panel.as_layers.click()
    for control in (panel.levels, panel.filters):
        control.setCurrentIndex(0)
    inspector.toggle_pin()
    reader.press("Left")
    reader.settle()
    assert [name[:5] for name, _ in inspector.compared] == ["1.png", "0.png"]
    for kind, words in ((SUBBAND, "column of the frame"), (RANGES, "90th percentile")):
        widget.features.kinds.setCurrentIndex(kind)
        widget.features.picture.resize(900, 600)
        widget.features.export(tmp_path / "figure.svg")
        reader.settle()
        assert all(each in (tmp_path / "figure.svg").read_text() for each in (words, "0.png", "1.png", "tester"))
    reader.viewer.layers.clear()
    reader.press("Right")
    reader.settle()
    assert [layer.name for layer in reader.viewer.layers] == ["frame", "outlines", "classes"]


def test_retraining_switches_only_on_request(new_reader, tmp_path):
    for seed in range(6):
        frame, mask = generate_frame(seed, neoplastic=seed % 2 == 0)
        for part, pixels in ((f"frames/patient {seed}", frame), ("masks", mask)):
            (tmp_path / part).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / part / f"{seed}.png", compress_level=1)
    reader = new_reader()
    widget, panel = reader.widget, reader.widget.tuning.models
    reader.open(tmp_path / "frames", masks=tmp_path / "masks")
    shipped, before = widget.library.models.name, reader.session.case.prediction(reader.session.lesion).p_neoplastic
    reader.press(*["1", "Return", "2", "Return"] * 3)  # the opposite of what the model says
    reader.settle()
    failures = []
    panel.worker.failed.connect(failures.append)
    panel.retrain.click()
    reader.until(lambda: panel.question or failures)
    assert not failures
    assert "6 polyps in 6 groups" in panel.question.text() and widget.library.models.name == shipped
    panel.question.button(QMessageBox.StandardButton.Yes).click()
    reader.settle()
    reader.session.go_to(0)
    reader.settle()
    assert panel.models.currentText().startswith("retrained") and reader.lesions("label") == [("non-neoplastic",)]
    assert reader.session.case.prediction(reader.session.lesion).p_neoplastic < before


def test_the_sample_takes_the_canvas_from_the_ct_widget_and_gives_it_back(window, qtbot):
    viewer = window.viewer

    def visible():
        return {layer.name for layer in viewer.layers if layer.visible}

    abdomen, verdicts, reader = visible(), window.verdicts(), Reader(viewer, qtbot)
    viewer.open_sample("napari-polypcad", "endoscopy")
    reader.settle()
    assert visible() == {"frame", "classes"} and viewer.dims.ndisplay == 2
    reader.press("3", "N")
    assert reader.stored_labels()[0] == ["unsure"] and window.verdicts() == verdicts
    reader.open(reader.session.source.path / "nothing")
    assert "no file" in reader.widget.messages.note.text() and len(reader.widget.library.batch.sources) == 5
    window.widget.take_stage()
    window.settle()
    assert visible() == abdomen and not reader.widget.strip.isVisible()
