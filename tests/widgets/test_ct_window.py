"""The CT widget as napari's guest: its layers, its canvas, and leaving cleanly."""

import gc
import threading
import weakref

import numpy as np
import pytest
from qtpy.QtWidgets import QDockWidget

from napari_polypcad.ct import pipeline
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.scan import Scan
from napari_polypcad.ct.simulation.cancers import plant_cancers
from napari_polypcad.widgets.ct.canvas.overlays import LEFT_OUT, LUMEN, NAMES
from napari_polypcad.widgets.ct.reader import get_reader
from napari_polypcad.widgets.launch import open_viewer
from tests.ct.phantoms import long_colon
from tests.scans import axial_slices, clean_colon, gaps_mm, save_nifti, save_slices, small_colon

pytestmark = pytest.mark.slow
TOWARDS = {"L": (1, 0, 0), "A": (0, -1, 0), "P": (0, 1, 0), "S": (0, 0, 1)}


def visible(viewer):
    return [layer.name for layer in viewer.layers if layer.visible]


def layer_panels(frame):
    return [dock for dock in frame.findChildren(QDockWidget) if dock.windowTitle().startswith("layer")]


def test_a_dropped_scan_gives_the_overlay_and_a_click_on_it_chooses_a_mark(new_window, tmp_path):
    window, (scan, _) = new_window(), small_colon()
    viewer, session, canvas = window.viewer, window.session, window.widget.canvas
    (ct,) = viewer.open(save_slices(tmp_path / "dicom", axial_slices(scan)), plugin="napari-polypcad")
    np.testing.assert_array_equal(ct.data, scan.hu)
    assert viewer.open(sorted((tmp_path / "dicom").iterdir())[:3], plugin="napari-polypcad") == []
    (tmp_path / "photo.png").write_bytes(b"\x89PNG")
    assert get_reader(str(tmp_path / "photo.png")) is None
    window.settle()
    window.widget.find_button.click()
    window.settle()
    assert window.layer_names()[1:] == list(NAMES)
    assert visible(viewer) == [name for name in NAMES if name not in (LEFT_OUT, LUMEN)]
    assert [dock.isVisible() for dock in layer_panels(window.frame)] == [True, True]

    row = session.selection.listed[1]
    canvas.zoom(session.active, 6)
    window.click(canvas, canvas.view_of(session.active).to_pixel(row.centre_lps_mm))
    window.settle()
    assert session.current is row
    np.testing.assert_allclose(viewer.scene.camera.center[::-1], row.centre_lps_mm, atol=0.01)
    np.testing.assert_allclose(viewer.layers["CT plane"].vertices[:, 1], row.centre_lps_mm[1], atol=0.01)
    for name, points in (("Patches", row.candidate.patch_lps_mm), ("Rings", row.candidate.ring_lps_mm)):
        assert np.median(gaps_mm(points, viewer.layers[name].vertices[:, ::-1])) < 0.1
    lumen, middle = viewer.layers[LUMEN], session.active.found.centreline.point_at(60)
    for place, value in ((middle, 1), (row.centre_lps_mm, 0)):
        assert lumen.data[tuple(np.rint(lumen.world_to_data(place[::-1])).astype(int))] == value

    window.activate()
    plain = viewer.screenshot(flash=False)[..., :3].astype(int)
    red, green, blue = np.moveaxis(plain, 2, 0)
    assert ((blue > red + 100).sum() > 30) and ((green > blue + 100).sum() > 30)  # rings and patches
    window.widget.views.tool_bar.options["mesh_by_shape"].trigger()
    window.settle()
    assert (viewer.screenshot(flash=False)[..., :3] != plain).any(axis=2).mean() > 0.05

    # Fewer marks while their layer is hidden.
    viewer.layers["Marks"].visible = False
    session.selection.set_filter(verdicts="Polyp")
    window.settle()
    session.selection.set_filter(verdicts="Any verdict", sizes="≥ 10 mm")
    window.settle()
    viewer.layers["Marks"].visible = False
    session.selection.set_filter(sizes="Any size")
    window.settle()
    session.selection.set_filter(sizes="≥ 10 mm")
    window.settle()
    assert "Marks" not in visible(viewer)
    viewer.layers["Marks"].visible = True
    assert 0 < len(viewer.layers["Marks"].data) == len(session.selection.listed) < 3
    assert viewer.screenshot(flash=False)[..., :3].std() > 10

    # In 2D the canvas is one more slice view.
    session.selection.step(1)
    viewer.dims.ndisplay = 2
    window.press("W", "Q")
    window.settle()
    window.wheel(canvas, 2)
    window.settle()
    assert (visible(viewer), list(ct.contrast_limits)) == ([ct.name], [-160, 240])
    assert viewer.dims.point[0] == pytest.approx(window.widget.focus.crosshair[2])
    assert viewer.dims.point[0] == pytest.approx(session.current.centre_lps_mm[2] + 2, abs=0.51)
    viewer.dims.set_current_step(0, 5)
    assert window.widget.focus.crosshair[2] == pytest.approx(viewer.dims.point[0])
    assert (ct.data < scan.hu).any()
    window.press("Q")
    window.settle()
    np.testing.assert_array_equal(ct.data, scan.hu)


def test_the_canvas_is_no_mirror_image_and_the_pane_on_it_knows_where_things_are(window):
    viewer, canvas, scan = window.viewer, window.widget.canvas, window.session.active
    colours = {"magenta": (255, 0, 255), "lime": (0, 255, 0), "blue": (0, 0, 255)}
    style = {"face_color": list(colours), "size": 14, "units": ("mm",) * 3, "blending": "translucent_no_depth"}
    probes = viewer.add_points(np.tile(window.widget.focus.crosshair[::-1], (3, 1)), border_width=0, **style)
    for order, ndisplay, right, top in [
        ((0, 1, 2), 3, "L", "S"),
        ((1, 0, 2), 3, "L", "S"),
        ((1, 0, 2), 2, "L", "S"),
        ((0, 1, 2), 2, "L", "A"),
        ((2, 0, 1), 2, "P", "S"),
    ]:
        viewer.dims.ndisplay, viewer.dims.order = ndisplay, order
        window.settle()
        points = window.widget.focus.crosshair + 25 * np.array([(0, 0, 0), TOWARDS[right], TOWARDS[top]])
        probes.data = points[:, ::-1]
        picture = viewer.screenshot(flash=False)[..., :3].astype(int)
        found = np.array([np.argwhere(np.abs(picture - rgb).max(axis=2) < 20).mean(axis=0) for rgb in colours.values()])
        np.testing.assert_allclose(found[:, ::-1], canvas.view_of(scan).to_pixel(points), atol=2)
        assert found[1, 1] - found[0, 1] > 10
        assert found[0, 0] - found[2, 0] > 10

    viewer.dims.order, viewer.dims.ndisplay = (0, 1, 2), 3
    window.settle()
    centre = np.array(viewer.scene.camera.center)
    forward = np.cross(*canvas.view_of(scan).directions)
    assert forward[1] > 0.9  # from the front
    for offset, colour in ((-100, "lime"), (100, "blue")):
        viewer.add_points(
            [centre + offset * forward[::-1]], face_color=colour, size=30, units=("mm",) * 3, blending="opaque"
        )
    viewer.scene.camera.center = centre
    picture = viewer.screenshot(flash=False)
    assert picture[len(picture) // 2, picture.shape[1] // 2, :3].tolist() == [0, 255, 0]


def test_deleted_layers_and_bad_input_break_nothing_and_closing_gives_the_canvas_back(window, scan_file, tmp_path):
    viewer, widget = window.viewer, window.widget
    for name in NAMES:
        viewer.layers.remove(name)
    window.press("G", "J", "H", "H")
    window.settle()
    assert window.layer_names() == ["supine.nii"]
    widget.tuning.sliders["iterations"].slide_to(10)
    window.settle()
    assert window.layer_names()[1:] == list(NAMES)
    (tmp_path / "bad.nii").write_text("text")
    window.open(tmp_path / "bad.nii", find=False)
    assert "bad.nii" in widget.notices.error.text()
    assert Verdict.POLYP in window.verdicts()

    # The other widget takes the whole canvas, and gives it back.
    overlay = visible(viewer)
    _, endoscopy = viewer.window.add_plugin_dock_widget("napari-polypcad", "Endoscopy", tabify=True)
    endoscopy.take_stage()
    assert (visible(viewer), viewer.dims.ndisplay, widget.views.isVisible()) == ([], 2, False)
    viewer.window.remove_dock_widget(endoscopy)
    window.settle()
    assert (visible(viewer), viewer.dims.ndisplay, widget.views.isVisible()) == (overlay, 3, True)

    width = viewer.canvas.size[1]
    viewer.layers.remove("supine.nii")
    window.settle()
    window.press("G", "J", ",", "9", "8", "Q", "Ctrl+3", "PgUp", "Ctrl+1")
    assert (window.layer_names(), window.session.active, window.rows()) == ([], None, [])
    assert not widget.views.isVisible()
    window.open(scan_file)
    assert viewer.canvas.size[1] == width
    viewer.window.remove_dock_widget(widget)
    window.qtbot.waitUntil(lambda: viewer.canvas.size[1] > 1.9 * width)
    assert (visible(viewer), viewer.dims.ndisplay) == (["supine.nii"], 2)
    assert viewer.screenshot(flash=False)[..., :3].std() > 10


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


@pytest.mark.parametrize("last_ending", ["close the dock", "close the viewer"])
def test_a_run_stops_and_shows_nothing(new_window, tmp_path, endless_run, last_ending):
    window, (started, stopped) = new_window(), endless_run
    window.open(save_nifti(tmp_path / "first.nii", clean_colon()), find=False)
    endings = {
        "cancel": window.session.searches.worker.cancel,
        "another scan": lambda: window.open(save_nifti(tmp_path / "other.nii", clean_colon(1)), find=False),
        "close the dock": lambda: window.viewer.window.remove_dock_widget(window.widget),
        "close the viewer": window.viewer.close,
    }
    for ending in ("cancel", "another scan", last_ending):
        started.clear()
        stopped.clear()
        window.widget.find_button.click()
        window.qtbot.waitUntil(started.is_set, timeout=60_000)
        endings[ending]()
        window.qtbot.waitUntil(stopped.is_set, timeout=60_000)
        assert window.session.active is None or window.session.active.detection is None


def test_a_cancer_is_one_mark_that_every_layout_draws_on_black_in_the_light_theme(new_window, tmp_path):
    scan, (cancer,) = plant_cancers(*long_colon(), ["annular"], np.random.default_rng(1))
    window = new_window()
    window.viewer.theme = "light"
    window.open(save_nifti(tmp_path / "cancer.nii", scan))
    row = window.session.current
    assert row.candidate.kind == "mass" and row.size_mm == pytest.approx(cancer.size_mm, rel=0.25)
    assert np.median(gaps_mm(row.candidate.patch_lps_mm, window.viewer.layers["Patches"].vertices[:, ::-1])) < 2
    assert not window.viewer.screenshot(flash=False)[0, 0, :3].any()
    for key in ("Ctrl+2", "Ctrl+4", "Ctrl+5", "Ctrl+1"):
        window.press(key)
        window.settle()
        assert window.widget.board.shows_chosen_mark


def test_the_next_scan_takes_over_the_layer_with_its_own_voxels_and_place(window, tmp_path):
    first, layer = window.session.active.scan, window.widget.layers.active_ct()
    moved = Scan(first.hu[2:-2] + np.int16(3), first.grid.shifted([40, -30, 20]))
    window.open(save_nifti(tmp_path / "prone.nii", moved))
    assert window.widget.layers.active_ct() is layer and layer.name == "prone.nii"
    np.testing.assert_array_equal(layer.data, moved.hu)
    np.testing.assert_allclose(layer.data_to_world((5, 6, 7))[::-1], moved.grid.to_lps((5, 6, 7)), atol=1e-3)
    row = window.session.current
    np.testing.assert_allclose(window.viewer.layers["CT plane"].vertices[:, 1], row.centre_lps_mm[1], atol=0.01)


def test_scans_that_were_replaced_are_freed(new_window, tmp_path):
    window, scan, alive = new_window(), small_colon()[0], []
    for number in range(3):
        window.open(save_nifti(tmp_path / f"{number}.nii", Scan(scan.hu + np.int16(number), scan.grid)))
        for keys in (("G", "Ctrl+5"), ("Ctrl+3",), ("Q", "Ctrl+1"))[: 3 - number]:
            window.press(*keys)
            window.settle()
        active = window.session.active
        alive += [weakref.ref(array) for array in (active.scan.hu, active.found.wall.field)]
        del active
    gc.collect()
    assert [reference() is not None for reference in alive[:2]] == [False] * 2


def test_the_command_gives_two_thirds_of_the_screen_to_pictures(new_viewer, qtbot, scan_file):
    (widget,) = open_viewer([scan_file]).window.dock_widgets.values()
    qtbot.waitUntil(lambda: widget.board.isVisible() and not widget.busy, timeout=300_000)
    frame = widget.window()
    assert frame.size() == frame.screen().availableSize()
    assert [dock.isVisible() for dock in layer_panels(frame)] == [False, False]
    assert widget.board.width() * widget.board.height() > 2 / 3 * frame.width() * frame.height()
