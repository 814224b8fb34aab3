import gc
import threading
import weakref

import numpy as np
import pytest

from napari_polypcad.ct import pipeline
from napari_polypcad.ct.scan import Scan
from napari_polypcad.widgets.ct.canvas.overlays import NAMES
from napari_polypcad.widgets.ct.reader import get_reader
from tests.scans import axial_slices, clean_colon, gaps_mm, save_nifti, save_slices, small_colon


def labels(viewer):
    return "".join(viewer.canvas.overlays[f"polypcad_{place}"].text for place in ("middle_right", "top_center"))


def test_dropping_a_scan_opens_the_widget_and_one_button_gives_the_layers(new_window, tmp_path):
    window, (scan, _) = new_window(), small_colon()
    (layer,) = window.viewer.open(save_slices(tmp_path / "dicom", axial_slices(scan)), plugin="napari-polypcad")
    np.testing.assert_array_equal(layer.data, scan.hu)
    assert window.viewer.open(sorted((tmp_path / "dicom").iterdir())[:3], plugin="napari-polypcad") == []
    window.settle()
    window.widget.find_button.click()
    window.settle()
    assert window.layer_names()[1:] == list(NAMES)
    window.widget.review.gallery.list.setCurrentRow(1)
    window.settle()
    entry = window.session.order()[1]
    assert window.viewer.dims.point[0] == pytest.approx(entry.centre_lps_mm[2], abs=0.6)
    for name, points in (("Patches", entry.candidate.patch_lps_mm), ("Rings", entry.candidate.ring_lps_mm)):
        assert gaps_mm(points, window.viewer.layers[name].data[:, ::-1]).max() < 1e-4
    lumen, middle = window.viewer.layers["Lumen"], window.session.active.found.centreline.point_at(60)
    for place, value in ((middle, 1), (entry.centre_lps_mm, 0)):
        assert lumen.data[tuple(np.rint(lumen.world_to_data(place[::-1])).astype(int))] == value
    window.activate()
    window.press("H", "W", "Q")
    window.settle()
    assert not window.viewer.layers["Patches"].visible
    assert list(layer.contrast_limits) == [-160, 240]
    assert (layer.data < scan.hu).any()
    window.press("Q")
    window.settle()
    np.testing.assert_array_equal(layer.data, scan.hu)
    (tmp_path / "photo.png").write_bytes(b"\x89PNG")
    assert get_reader(str(tmp_path / "photo.png")) is None


@pytest.mark.parametrize(
    ("order", "ndisplay", "right", "top"),
    [
        ((0, 1, 2), 2, "L", "A"),
        ((1, 0, 2), 2, "L", "S"),
        ((2, 0, 1), 2, "P", "S"),
        ((0, 1, 2), 3, "L", "S"),
        ((1, 0, 2), 3, "L", "S"),
    ],
)
def test_the_canvas_shows_the_sides_that_its_labels_name(window, order, ndisplay, right, top):
    viewer, centre = window.viewer, window.session.current.centre_lps_mm[::-1]
    viewer.dims.order, viewer.dims.ndisplay = order, ndisplay
    window.settle()
    assert labels(viewer) == right + top
    offsets = {"L": (0, 0, 1), "A": (0, -1, 0), "P": (0, 1, 0), "S": (1, 0, 0)}
    points = centre + 20 * np.array([(0, 0, 0), offsets[right], offsets[top]])
    colours = ["magenta", "lime", "blue"]
    viewer.add_points(points, face_color=colours, size=8, units=("mm",) * 3, blending="translucent_no_depth")
    picture = viewer.screenshot(flash=False)[..., :3].astype(int)
    middle, rightwards, upwards = (
        np.argwhere(np.abs(picture - rgb).max(axis=2) < 20).mean(axis=0)
        for rgb in ((255, 0, 255), (0, 255, 0), (0, 0, 255))
    )
    assert rightwards[1] - middle[1] > 10
    assert middle[0] - upwards[0] > 10


def test_3d_shows_the_mesh_with_the_front_in_front(window):
    viewer = window.viewer
    window.widget.views.switches["mesh"].click()
    window.settle()
    assert [layer.name for layer in viewer.layers if layer.visible] == list(NAMES[1:])
    plain = viewer.screenshot(flash=False)
    window.widget.views.switches["mesh_by_shape"].click()
    window.settle()
    assert (viewer.screenshot(flash=False) != plain).any(axis=2).mean() > 0.05
    centre = np.array(viewer.scene.camera.center)
    for offset, colour in ((-150, "lime"), (150, "blue")):
        viewer.add_points(
            [centre + np.array([0, offset, 0])], face_color=colour, size=30, units=("mm",) * 3, blending="opaque"
        )
    viewer.scene.camera.center = centre
    picture = viewer.screenshot(flash=False)
    assert picture[len(picture) // 2, picture.shape[1] // 2, :3].tolist() == [0, 255, 0]


def test_deleting_layers_or_closing_the_views_breaks_nothing(window):
    window.viewer.window.remove_dock_widget(window.widget.views)
    window.settle()
    window.press("J")
    window.qtbot.waitUntil(window.widget.views.isVisible)
    for name in NAMES:
        window.viewer.layers.remove(name)
    window.press("G", "J", "H", "H")
    window.settle()
    assert window.layer_names() == ["supine.nii"]
    window.widget.tuning.controls.iterations.value = 10
    window.settle()
    assert window.layer_names()[1:] == list(NAMES)
    window.viewer.layers.remove("supine.nii")
    window.settle()
    window.press("G", "J", ",", "9", "8", "Q")
    assert (window.layer_names(), window.session.active, window.rows()) == ([], None, [])


@pytest.fixture
def endless_run(monkeypatch):
    """Detection that goes on until it is cancelled."""
    started, stopped = threading.Event(), threading.Event()

    def run(self, settings, model, progress):
        started.set()
        try:
            while not stopped.wait(0.01):
                progress("Smoothing", 0.5)
        finally:
            stopped.set()

    monkeypatch.setattr(pipeline.Pipeline, "run", run)
    yield started, stopped
    stopped.set()


@pytest.mark.parametrize("ending", ["cancel", "another scan", "close the dock", "close the viewer"])
def test_a_run_stops_and_shows_nothing(new_window, scan_file, tmp_path, endless_run, ending):
    window, (started, stopped) = new_window(), endless_run
    window.open(scan_file, find=False)
    window.widget.find_button.click()
    window.qtbot.waitUntil(started.is_set)
    if ending == "cancel":
        window.session.worker.cancel()
    elif ending == "another scan":
        window.open(save_nifti(tmp_path / "other.nii", clean_colon()), find=False)
        assert window.layer_names() == ["other.nii"]
    elif ending == "close the dock":
        window.viewer.window.remove_dock_widget(window.widget)
        assert not window.viewer.window.dock_widgets
    else:
        window.viewer.close()
    window.qtbot.waitUntil(stopped.is_set)
    assert window.session.active is None or window.session.active.detection is None


def test_bad_input_gets_a_sentence_and_leaves_the_open_scan(window, tmp_path):
    (tmp_path / "bad.nii").write_text("text")
    window.open(tmp_path / "bad.nii", find=False)
    assert "damaged" in window.widget.notices.error.text()
    assert len(window.rows()) == 3


def test_several_series_are_offered_by_description(new_window, tmp_path):
    for number, words in enumerate(("supine", "prone", "decubitus")):
        slices = axial_slices(clean_colon(number), SeriesInstanceUID=f"1.2.{number}", SeriesDescription=words)
        save_slices(tmp_path / "study", slices[number:], words + "{}")
    window = new_window()
    window.open(tmp_path / "study", find=False)
    choice = window.widget.scan_bar.scans
    assert sorted(choice.itemText(n).removeprefix("Open ").split()[2] for n in range(choice.count())) == [
        "decubitus",
        "prone",
        "supine",
    ]
    choice.activated.emit(2)
    window.settle()
    assert len(window.session.scans) == 2
    assert not window.widget.notices.pair.isVisible()


def test_scans_that_were_replaced_are_freed(new_window, tmp_path):
    window, scan, alive = new_window(), small_colon()[0], []
    for number in range(4):
        window.open(save_nifti(tmp_path / f"{number}.nii", Scan(scan.hu + np.int16(number), scan.grid)))
        window.press("G", "8")
        window.settle()
        active = window.session.active
        alive += [weakref.ref(array) for array in (active.scan.hu, active.found.wall.field, active.scene.lumen_mask)]
        del active
    gc.collect()
    assert [reference() is not None for reference in alive[:6]] == [False] * 6


def test_the_fly_through(window):
    widget, focus = window.widget, window.widget.focus
    widget.tabs.setCurrentIndex(3)
    window.press("8")
    window.qtbot.waitUntil(lambda: widget.flying.is_playing and focus.distance_mm > 25, timeout=120_000)
    window.press("8", "N")
    window.settle()
    assert not window.session.active.marks
    here, flight = focus.distance_mm, widget.flying.flight
    assert 0.05 < flight.seen_share < 0.95
    np.testing.assert_allclose(focus.crosshair, flight.centreline.point_at(here))
    assert widget.colon.position.value() == round(here)

    window.click(widget.views.inside, (20, 20))
    assert gaps_mm(focus.crosshair, flight.points_lps_mm) < 2.5
    widget.colon.move_border.click()
    assert window.session.active.borders_mm[0] == pytest.approx(here, abs=1)
    window.click(widget.views.unrolled.picture, (120, 60))
    assert focus.distance_mm == pytest.approx(120, abs=15)
    before = flight.seen_share
    widget.colon.missed.click()
    window.settle()
    assert flight.seen_share > before
    assert "missed patches" in widget.colon.coverage.text()
