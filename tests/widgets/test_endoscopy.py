import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QAbstractButton, QComboBox

from napari_polypcad.endoscopy.sources.generated import generate_clip, generate_frame, write_video
from napari_polypcad.errors import InputError
from napari_polypcad.storage.tables import read_table
from napari_polypcad.widgets.endoscopy import session


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A large polyp, a small one in a smaller frame, and a damaged file."""
    folder = tmp_path_factory.mktemp("frames")
    (folder / "masks").mkdir()
    frame, mask = generate_frame(0)
    Image.fromarray(frame).save(folder / "1.png")
    Image.fromarray(mask).save(folder / "masks/1.png")
    Image.fromarray(generate_frame(1, neoplastic=False)[0]).resize((560, 420)).save(folder / "2.png")
    (folder / "3.png").write_text("damaged")
    return folder


@pytest.fixture
def widget(new_viewer, qtbot):
    viewer = new_viewer()
    _, widget = viewer.window.add_plugin_dock_widget("napari-polypcad", "Endoscopy")

    def settle(*actions):
        for action in actions or [lambda: None]:
            action()
            qtbot.wait(20)
            qtbot.waitUntil(lambda: not widget.busy, timeout=120_000)

    widget.settle = settle
    return widget


@pytest.fixture
def opened(widget, folder):
    widget.settle(lambda: widget.open_paths([folder]))
    return widget


def boxes(widget):
    return [polyp.box for polyp in widget.session.frame.analysis.polyps]


def test_stepping_masks_and_export(opened, folder, tmp_path):
    w = opened
    assert w.polyps.polyps.item(0).text().startswith("1: neoplastic")
    assert all(
        each.toolTip()
        for each in w.findChildren((QAbstractButton, QComboBox))
        if each.parent() not in (w.tabs.tabBar(), w.table.table)
    )
    w.results.export(tmp_path / "early.csv")
    assert read_table(tmp_path / "early.csv", ["frame"])[-1]["notes"] == "Not searched yet."
    w.settle(w.sources.forward.click)
    assert w.viewer.layers["frame"].data.shape[:2] == w.viewer.layers["outlines"].data.shape == (420, 560)
    w.settle(w.sources.forward.click)
    assert "3.png" in w.error.text() and not w.viewer.layers["frame"].data.any()
    assert not w.polyps.classes["neoplastic"].isEnabled()
    w.settle(lambda: w.sources.open_masks(folder / "masks"), w.classify_button.click)
    w.results.export(tmp_path / "all.csv")
    rows = read_table(tmp_path / "all.csv", ["frame"])
    assert [row["outline"] for row in (rows[0], rows[1], rows[-1])] == ["given", "automatic", ""]
    assert "no mask" in rows[1]["notes"] and "damaged" in rows[-1]["notes"]
    w.settle(lambda: w.table.table.clicked.emit(w.table.model.index(0, 0)))
    assert w.session.position == 0


def test_corrections_are_kept_undone_and_withdrawn(opened, folder):
    w, layer, found = opened, opened.viewer.layers["outlines"], boxes(opened)
    w.settle(w.polyps.classes["non-neoplastic"].click, w.polyps.remove.click)
    assert len(boxes(w)) == len(found) - 1
    w.settle(layer.undo)
    assert (
        sorted(boxes(w)) == sorted(found)
        and "you say non-neoplastic" in w.polyps.polyps.item(w.session.selected - 1).text()
    )
    # A stroke, and away before any timer has fired.
    layer.paint((400, 300), 7)
    w.settle(lambda: w.session.step(1))
    other = layer.data.copy()
    w.settle(layer.undo)
    assert np.array_equal(layer.data, other) and w.session.frame.correction is None
    w.settle(lambda: w.polyps.use_model("paper"), lambda: w.open_paths([folder / "1.png"]))
    assert layer.data[400, 300] and "non-neoplastic" in [row.reader_label for row in w.results.rows[0]]
    w.settle(w.polyps.reset.click)
    assert boxes(w) == found and w.session.frame.correction is None


def test_a_change_that_cannot_be_saved_is_not_shown_as_made(opened, monkeypatch):
    def full_disk(*_):
        raise InputError("The disk is full.")

    w, found = opened, boxes(opened)
    monkeypatch.setattr(session, "save_correction", full_disk)
    w.settle(w.polyps.classes["neoplastic"].click, w.polyps.remove.click)
    assert "disk is full" in w.error.text() and not w.polyps.classes["neoplastic"].isChecked()
    assert boxes(w) == found and w.viewer.layers["outlines"].data.any()


def test_a_box_becomes_an_outline(opened):
    w, (row0, column0, row1, column1) = opened, boxes(opened)[0]
    before = w.viewer.layers["outlines"].data == 1
    w.settle(w.polyps.remove.click, w.polyps.tools[0].click)
    w.settle(
        lambda: w.viewer.layers["box"].add_rectangles(np.array([[row0 - 9, column0 - 9], [row1 + 9, column1 + 9]]))
    )
    after = w.session.frame.analysis.outlines == w.session.selected
    assert np.sum(before & after) / np.sum(before | after) > 0.8
    assert w.session.polyp.prediction.label == "neoplastic" and "box" not in w.viewer.layers


def test_subbands_follow_the_controls(opened):
    w, panel = opened, opened.subbands
    w.settle(panel.as_layers.click)
    seen = [w.viewer.layers["fine 0–45°"].data]
    for change in (
        lambda: panel.filters.setCurrentIndex(3),
        lambda: panel.channel.setCurrentIndex(2),
        lambda: w.session.step(1),
    ):
        w.settle(change)
        seen.append(w.viewer.layers["fine 0–45°"].data)
    assert len({band.tobytes() for band in seen}) == 4 and len(w.viewer.layers) == 3 + 11
    for tab in range(w.tabs.count()):
        w.tabs.setCurrentIndex(tab)
        assert not w.grab().isNull()
    w.viewer.layers.clear()
    w.settle(lambda: w.session.step(-1), panel.as_layers.click)
    assert [layer.name for layer in w.viewer.layers] == ["frame", "outlines", "classes"]


def test_a_dropped_video_is_searched_and_its_timeline_leads_to_the_best_view(widget, tmp_path, qtbot):
    w = widget
    write_video(tmp_path / "a.mp4", list(generate_clip(0, 24))[:8])
    w.settle(lambda: w.viewer.open(tmp_path / "a.mp4", plugin="napari-polypcad"))
    bar, row = w.timeline.bars()[0]
    assert row.label == "neoplastic" and not w.timeline.grab().isNull()
    w.settle(
        lambda: qtbot.mouseClick(
            w.timeline, Qt.MouseButton.LeftButton, pos=QPoint(w.timeline.width() - 2, w.timeline.height() - 4)
        )
    )
    assert w.session.index == 7
    w.settle(lambda: qtbot.mouseClick(w.timeline, Qt.MouseButton.LeftButton, pos=bar.center().toPoint()))
    assert w.session.index == row.best_index
    w.settle(w.polyps.classes["non-neoplastic"].click)
    assert w.timeline.bars()[0][1].reader_label == "non-neoplastic"


def test_the_sample_opens_and_closing_takes_the_layers_away(widget):
    w, viewer = widget, widget.viewer
    w.settle(lambda: viewer.open_sample("napari-polypcad", "endoscopy"))
    assert len(w.session.batch.sources) == 5 and w.session.polyp.prediction.label == "neoplastic"
    w.settle(lambda: w.open_paths([w.session.source.path / "nothing"]))
    assert "no file" in w.error.text() and len(w.session.batch.sources) == 5
    w.classify_all()
    viewer.window.remove_dock_widget(w)
    assert len(viewer.layers) == 1
