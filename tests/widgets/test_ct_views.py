"""The workstation's views and layouts, with mouse and keys."""

from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractSpinBox, QCheckBox, QComboBox, QPushButton

from napari_polypcad.ct.geometry.raycast import cast
from napari_polypcad.ct.pictures.camera import Camera
from napari_polypcad.ct.pictures.slices import WINDOWS, hu_at
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.scan import Scan
from napari_polypcad.widgets.ct.panels.notices import by_importance
from napari_polypcad.widgets.ct.state.display import Layout, Tool
from napari_polypcad.widgets.ct.state.places import Place
from napari_polypcad.widgets.ct.views.inside_pane import InsidePane
from tests.scans import gaps_mm, save_nifti, small_colon
from tests.studies import PRONE_GRID, bare_wall, dicom

pytestmark = pytest.mark.slow
CTRL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


@pytest.fixture
def pair(new_window, tmp_path):
    opened = new_window()
    opened.open(dicom(tmp_path), dicom(tmp_path, "prone"))
    return opened


def test_one_place_and_one_set_of_habits(window):
    session, focus, board = window.session, window.widget.focus, window.widget.board
    scan, row, axial = session.active, session.current, board.slices["Axial"]
    start = scan.scan.slice_number(focus.crosshair)
    for _ in range(4):
        window.wheel(axial, 0.5)
    window.press("PgUp")
    assert scan.scan.slice_number(focus.crosshair) == start + 3
    assert board.slices["Coronal"].view_of(scan).height_mm(focus.crosshair) == pytest.approx(0)

    before = axial.view_of(scan)
    window.drag(axial, (50, 50), (80, 40))
    np.testing.assert_allclose(axial.view_of(scan).to_lps(np.array([80, 40])), before.to_lps(np.array([50, 50])))
    window.wheel(axial, 2, CTRL)
    assert axial.view_of(scan).mm_a_pixel < 0.8 * before.mm_a_pixel
    bright = window.pixels(board.slices["Sagittal"]).mean()
    window.drag(board.inside, (50, 50), (30, 120), Qt.MouseButton.RightButton)
    assert focus.display.window[0] < 1500
    assert window.pixels(board.slices["Sagittal"]).mean() < bright - 5
    window.press("W", "W")
    assert focus.display.window == WINDOWS["Soft tissue"]

    session.selection.select(row)
    view = axial.view_of(scan)
    middle = np.rint(view.to_pixel(row.centre_lps_mm))
    window.hover(axial, middle)
    assert axial.read_out(scan) == f"{hu_at(scan.scan, view.to_lps(middle)):.0f} HU"
    window.press("Shift+R")
    window.drag(axial, middle, middle + np.array([1.5 / view.mm_a_pixel, 0]))
    assert -50 < axial.roi_statistics(scan)[0] < 110  # soft tissue, with a rim that the gas darkens

    # Fold or polyp? A click on the wall turns the inside view to it, and leaves the slice where it is.
    spot = bare_wall(session.position)
    focus.point_at(spot)
    window.click(axial, xy := axial.view_of(scan).to_pixel(spot))
    assert session.current is None
    assert (
        np.linalg.norm(board.inside.place_at(scan, np.array([board.inside.width(), board.inside.height()]) / 2) - spot)
        < 5
    )
    np.testing.assert_allclose(axial.view_of(scan).to_pixel(spot), xy, atol=0.01)
    window.press("Ins")
    window.click(axial, xy)
    assert (session.current.mark.added, session.current.size_mm) == (True, None)

    # A double click enlarges a view, and its first click is taken back.
    session.selection.select(row)
    window.double_click(board.inside, (8, 60))
    assert (board.inside.size(), axial.isVisible(), session.current.key) == (board.size(), False, row.key)
    window.double_click(board.inside, (8, 60))
    assert axial.isVisible()
    station_mm = focus.place.station_mm
    window.wheel(board.inside, 2)
    assert (focus.place.station_mm, session.current) == (pytest.approx(station_mm + 6), None)


def test_the_caliper_works_in_every_view_and_the_oblique_plane_holds_its_line(window):
    widget, session = window.widget, window.session
    scan, centre, coronal = session.active, session.current.centre_lps_mm, widget.board.slices["Coronal"]

    def measure(pane, ends):
        window.press("Shift+C")
        window.drag(pane, *ends)
        return session.current.size_mm

    inside, camera = widget.board.inside, widget.focus.place.camera
    across = centre + np.outer([-9, 9], np.cross(camera.forward, camera.up))
    assert measure(inside, camera.project(across, inside.width(), inside.height())) == pytest.approx(18, abs=3.5)
    view = widget.canvas.view_of(scan)
    assert measure(widget.canvas, view.to_pixel(centre + np.outer([-7, 7], view.directions[0]))) == pytest.approx(
        14, abs=1.3
    )
    line = centre + np.array([[-4, 0, -3], [4, 0, 3]])
    assert measure(coronal, coronal.view_of(scan).to_pixel(line)) == pytest.approx(10, abs=0.6)
    np.testing.assert_allclose(session.current.mark.caliper_line_lps_mm, line, atol=0.4)
    size_mm = session.current.size_mm
    assert measure(coronal, [(5, 40), (40, 40)]) == size_mm  # not on the mark, so only shown
    assert widget.focus.ruler is not None

    window.press("Shift+O")
    oblique = widget.board.slices["Axial"].view_of(scan)
    assert oblique.name == "Long axis"
    np.testing.assert_allclose(oblique.height_mm(np.array(session.current.mark.caliper_line_lps_mm)), 0, atol=0.5)

    widget.tabs.setCurrentWidget(widget.why)
    assert "HU inside: soft tissue" in widget.why.words.text()
    assert window.pixels(widget.why.picture).std() > 10


def test_two_positions_page_together_and_every_layout_fits(pair):
    window, session, widget = pair, pair.session, pair.widget
    board, focus, (supine, prone) = widget.board, widget.focus, pair.session.scans
    shift = np.subtract(PRONE_GRID.origin_lps_mm, supine.scan.grid.origin_lps_mm)
    assert "Müller, Zoë · SECRET-4711" in widget.patient.words.text()
    widget.patient.hidden.click()
    assert "Müller" not in widget.patient.words.text()

    window.press("Ctrl+2")
    left, right = board.whole_slices
    assert (left.scan, right.scan) == (supine, prone)
    window.wheel(right, 40)
    np.testing.assert_allclose(focus.place_in(prone).crosshair - focus.crosshair, shift, atol=0.1)
    window.press("G")  # the chosen mark has been paged out of sight
    assert window.verdicts() == [Verdict.NONE] * 3
    window.wheel(right, -3, SHIFT)
    assert (focus.place_in(prone).crosshair - focus.crosshair - shift)[2] == pytest.approx(-3, abs=0.6)
    spot = bare_wall(session.position)
    focus.look_at(spot)
    window.click(right, right.view_of(prone).to_pixel(spot + shift))
    assert (session.active, session.current, left.scan) == (prone, None, supine)
    np.testing.assert_allclose(focus.place_in(supine).crosshair, spot, atol=3)

    session.selection.select(session.selection.listed[0])
    window.press("Ctrl+4")
    assert [pane.row_of(pane.scan).rank for pane in board.compared_inside] == [1, 1]
    window.press("9")
    assert (session.active, session.current.rank) == (supine, 1)

    for layout in Layout:
        widget.views.tool_bar.layouts[layout].click()
        window.settle()
        assert (window.frame.width(), window.frame.height()) == (1366, 768)
        for pane in (pane for pane in board.panes if pane.isVisible()):
            assert board.rect().contains(pane.geometry())
            assert window.pixels(pane).std() > 8
    kinds = QPushButton, QCheckBox, QComboBox, QAbstractSpinBox
    parts = widget, widget.views.tool_bar, widget.views.flight_bar, widget.tuning
    controls = [each for part in parts for kind in kinds for each in part.findChildren(kind)]
    assert [each for each in controls if not each.toolTip()] == []


def test_no_view_gives_a_mark_away_during_the_readers_own_search(new_window, tmp_path):
    """Each view looks exactly as it would had the detector found nothing."""
    window = new_window()
    session, widget, board = window.session, window.widget, window.widget.board
    window.settle()
    session.readers.set_second_reader(True)
    window.open(dicom(tmp_path), dicom(tmp_path, "prone"))
    found = [scan.detection for scan in session.scans]
    polyp = np.array(found[0].candidates[0].centre_lps_mm)
    widget.tabs.setCurrentWidget(widget.colon.parentWidget().parentWidget())
    widget.colon.map.setFixedSize(280, 200)  # or it gives way to the line about coverage

    def pictures():
        taken = {}
        for layout in Layout:
            widget.focus.restyle(layout=layout, unseen=False)
            window.qtbot.waitUntil(lambda: not widget.flying.worker.busy, timeout=120_000)
            widget.focus.look_at(polyp)
            window.settle()
            views = [view for view in (board.overlay, widget.colon.map, *board.panes) if view.isVisible()]
            for pane in (view for view in views if isinstance(view, InsidePane)):
                window.qtbot.waitUntil(lambda pane=pane: pane.seen.depth.shape[0] == pane.height(), timeout=60_000)
            taken |= {(layout, view): window.pixels(view) for view in views}
        return taken

    def take(detections):
        for scan, detection in zip(session.scans, detections, strict=True):
            scan.detection = detection
        session.enter([])

    blinded = pictures()
    assert widget.tuning.status.text() == ""
    take([replace(detection, candidates=[]) for detection in found])
    session.readers.end_own_search()
    empty = pictures()
    take(found)
    shown = pictures()
    assert {view for _, view in shown} == {board.overlay, widget.colon.map, *board.panes}
    assert [each for each in shown if not np.array_equal(blinded[each], empty[each])] == []
    assert [each for each in shown if np.array_equal(shown[each], blinded[each])] == []


def test_the_fly_through_keeps_its_coverage_and_hides_marks_behind_folds(window, scan_file):
    widget, session = window.widget, window.session
    focus, flying, board = widget.focus, widget.flying, widget.board
    window.press("8")
    window.qtbot.waitUntil(lambda: flying.is_playing and focus.place.station_mm > 25, timeout=120_000)
    window.press("8", "N")
    assert set(window.verdicts()) == {Verdict.NONE}
    here, flight = focus.place.station_mm, flying.flight
    assert 0.05 < flight.seen_share < 0.95
    np.testing.assert_allclose(focus.crosshair, flight.centreline.point_at(here))
    assert widget.views.flight_bar.position.value() == round(here)
    widget.colon.move_border.click()
    assert session.position.borders_mm[0] == pytest.approx(here, abs=1)

    painted = window.pixels(board.unrolled)
    widget.views.flight_bar.unseen.click()
    assert (
        (window.pixels(board.unrolled)[..., 0] < painted[..., 0]).sum()
        == 0
        < (window.pixels(board.unrolled) != painted).sum()
    )
    row = session.selection.listed[1]
    flying.stand_at(session.position.place(row.mark).station_mm)
    window.click(
        board.unrolled, board.unrolled.pixel_of(session.active, flying.unrolled, row.centre_lps_mm, row.axis_lps)
    )
    assert session.current.key == row.key

    # From the lumen near by, the mark has its circle only where the line of sight is free.
    rim, stations = flight.centreline.rim_lps_mm[::40].astype(float), flight.centreline.rim_station[::40]
    near = np.abs(stations - focus.place.station_mm) < 35
    eyes = 0.8 * rim[near] + 0.2 * flight.centreline.points_lps_mm[stations[near]]
    rays = row.candidate.patch_lps_mm - eyes[:, None]
    gaps = np.linalg.norm(rays, axis=2)
    starts = np.broadcast_to(flight.wall.grid.to_index(eyes)[:, None], rays.shape)
    depths, _ = cast(flight.wall.field, flight.wall.iso_level, starts, (rays / gaps[..., None])[..., ::-1])
    free_mm = (depths - gaps).max(axis=1)
    for eye, is_in_sight in ((eyes[free_mm.argmax()], True), (eyes[free_mm.argmin()], False)):
        focus.leave_for(Place(eye, Camera.facing(eye, row.centre_lps_mm, 100), None, focus.place.station_mm))
        board.inside.repaint()
        in_frame = board.inside.marks_in_frame(session.active, board.inside.seen)
        assert {each.key: seen for each, seen in in_frame}[row.key] == is_in_sight

    before = flight.seen_share
    widget.views.flight_bar.missed.click()
    window.settle()
    assert flight.seen_share > before
    assert "missed patches" in widget.views.flight_bar.coverage.text()
    window.press("Ctrl+1")
    window.viewer.layers.clear()
    window.settle()
    window.open(scan_file)
    assert session.position.coverage == pytest.approx(flight.seen_share, abs=1e-3)
    window.press("Ctrl+3")
    window.settle()
    assert flying.flight is not flight
    assert flying.flight.seen_share > flight.seen_share - 0.01


def test_tuning_shows_before_and_after_and_keeps_verdicts(window):
    widget, session = window.widget, window.session
    tuning, board, scan = widget.tuning, widget.board, session.active
    window.press("G", "Ctrl+5")
    window.settle()
    assert widget.review.gallery.isVisible()
    assert tuning.sliders["fluid_hu"].shown.text() == "auto"
    tuning.sliders["min_size_mm"].bar.setValue(60)
    assert not session.searches.worker.busy
    assert (window.verdicts(), session.current) == ([Verdict.POLYP], None)
    assert "Went: #1" in tuning.status.text()
    assert [pane.row_of(scan).flagged for pane in (board.before, board.after)] == [True, False]
    tuning.sliders["min_size_mm"].bar.setValue(0)

    shown, wall = [], scan.found.wall
    session.scan_changed.connect(lambda: shown.append(session.settings.smoothing.iterations))
    tuning.sliders["iterations"].bar.setValue(190)
    window.qtbot.waitUntil(lambda: widget.focus.preview is not None or bool(shown), timeout=60_000)
    del shown[:]
    tuning.sliders["iterations"].bar.setValue(30)
    window.settle()
    assert shown == [30]
    assert (board.before.seen.wall, board.after.seen.wall) == (wall, scan.found.wall)
    assert window.verdicts().count(Verdict.POLYP) == 1
    assert "iterations" in widget.notices.all_notes.text()

    tuning.save_preset("mine")
    tuning.reset.click()
    window.settle()
    assert not any("iterations" in note for note in widget.notices.notes)
    tuning.load_preset("mine")
    window.qtbot.waitUntil(lambda: session.searches.worker.busy)
    session.searches.worker.cancel()
    window.settle()
    assert tuning.sliders["iterations"].value == session.settings.smoothing.iterations == 15


def test_gas_is_left_out_and_taken_in_with_a_click(new_window, tmp_path):
    scan, window = small_colon()[0], new_window()
    hu, bubble = scan.hu.copy(), np.array([26, 60, 78])
    hu[np.linalg.norm(np.moveaxis(np.indices(hu.shape), 0, -1) - bubble, axis=-1) < 9] = -1000
    window.open(save_nifti(tmp_path / "bubble.nii", Scan(hu, scan.grid)))
    widget, opened, place = window.widget, window.session.active, scan.grid.to_lps(bubble)
    axial, was_searched = widget.board.slices["Axial"], opened.found.gas.pocket_at(place).is_searched
    for is_searched in (not was_searched, was_searched):
        widget.focus.point_at(place)
        widget.views.tool_bar.tools[Tool.GAS].click()
        window.click(axial, axial.view_of(opened).to_pixel(place))
        window.settle()
        wall = opened.found.wall
        assert (gaps_mm(place, wall.mesh().vertices)[0] < 10) == is_searched
        widget.focus.point_at(place)
        window.hover(axial, axial.view_of(opened).to_pixel(place))
        window.settle()
        red, green, blue = np.moveaxis(window.pixels(axial), 2, 0)
        assert (((blue > green + 70) & (green < red + 60)).sum() > 50) != is_searched
        assert ("not searched" in axial.read_out(opened)) != is_searched


def test_notes_that_put_the_result_in_doubt_come_first():
    notes = [
        "3 series were found; choose others in the list above.",
        "22 ml of gas and fluid was left out as stomach or small bowel, and not searched.",
        "Slices are 3.0 mm apart: polyps under 9 mm may be missed.",
        "Collapsed or filled, so not searched: about 40 mm of the sigmoid.",
        "This scan is no CT colonography: it shows no cleansed, insufflated colon.",
    ]
    assert by_importance([*notes, "", notes[0]]) == notes[::-1]
