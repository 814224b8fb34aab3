"""A slice through the crosshair."""

from dataclasses import dataclass

import numpy as np
from qtpy.QtGui import QImage

from napari_polypcad.ct.pictures import slices
from napari_polypcad.ct.pictures.drawing import CROSSHAIR_RGB, LEFT_OUT_RGB, RING_RGB, draw_caliper
from napari_polypcad.ct.pictures.slices import PLANES, Plane, SliceView
from napari_polypcad.ct.pictures.surfaces import contour
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.ct.scan import Scan
from napari_polypcad.widgets.ct.state.display import Tool
from napari_polypcad.widgets.ct.state.open_scan import OpenScan
from napari_polypcad.widgets.ct.state.scenery import Scenery
from napari_polypcad.widgets.ct.views.pane import Pane, ScanGetter
from napari_polypcad.widgets.ct.views.pen import QtPen, as_image

_CLOSE_UP_MM, _CLOSE_UP_SIZES = 100, 2.5
_ZOOMS = (0.15, 12)
_LINE_IN_PLANE_MM = 2.5
_LUMEN_RGBA = np.array([(0, 0, 0, 0), (64, 192, 128, 60)], np.uint8)


@dataclass(frozen=True, eq=False)
class _Roi:
    view: SliceView
    centre_lps_mm: np.ndarray
    radius_mm: float


def _long_axis(row: MarkRow) -> np.ndarray:
    """The reader's line, or the detector's; failing both, any line along the wall."""
    if row.mark.caliper_line_lps_mm:
        return np.array(row.mark.caliper_line_lps_mm)
    if row.candidate and row.candidate.long_axis_lps_mm is not None:
        return np.asarray(row.candidate.long_axis_lps_mm, float)
    return np.array([row.centre_lps_mm, row.centre_lps_mm + slices.oblique_plane("", row.axis_lps).directions[0]])


class FlatPane(Pane):
    """All that is drawn on a slice, whoever draws the slice itself."""

    def __init__(self, scenery: Scenery, scan_of: ScanGetter | None = None) -> None:
        super().__init__(scenery, scan_of)
        self._roi: _Roi | None = None

    def view_of(self, scan: OpenScan) -> SliceView:
        raise NotImplementedError

    def place_at(self, scan: OpenScan, xy: np.ndarray) -> np.ndarray | None:
        return self.view_of(scan).to_lps(xy)

    def page(self, scan: OpenScan, steps: int, *, alone: bool) -> None:
        self.focus.page(scan, self.view_of(scan).normal, steps, alone=alone)

    def shows(self, scan: OpenScan, row: MarkRow) -> bool:
        view = self.view_of(scan)
        x, y = view.to_pixel(row.centre_lps_mm)
        is_near = abs(view.height_mm(row.centre_lps_mm)) < row.extent_mm
        return bool(is_near and 0 <= x < view.width and 0 <= y < view.height)

    def stretch_roi(self, scan: OpenScan, centre_xy: np.ndarray, rim_xy: np.ndarray) -> None:
        view = self.view_of(scan)
        self._roi = _Roi(view, view.to_lps(centre_xy), float(np.linalg.norm(rim_xy - centre_xy)) * view.mm_a_pixel)
        self.update()

    def roi_statistics(self, scan: OpenScan) -> tuple[float, float] | None:
        """Always of the scanner's own values, cleansed or not."""
        roi, view = self._roi, self.view_of(scan)
        if roi is None or roi.view.name != view.name or abs(view.height_mm(roi.centre_lps_mm)) > 0.01:
            return None
        return slices.disc_statistics(scan.scan, roi.centre_lps_mm, view.directions, roi.radius_mm)

    def annotate(self, pen: QtPen, scan: OpenScan, view: SliceView) -> None:
        display = self.focus.display
        if display.lumen and scan.detection:
            wall = scan.detection.wall
            is_lumen = slices.plane_values(wall.field, wall.grid, view) > wall.iso_level
            pen.picture(as_image(_LUMEN_RGBA[is_lumen.view(np.uint8)]), 0, 0, view.width, view.height)
        slices.draw_crosshair(pen, view, self.focus.place_in(scan).crosshair)
        if left_out := self.scenery.left_out(scan):
            pen.lines(contour(left_out.mesh, view), LEFT_OUT_RGB, opacity=0.9)
        for row in self.focus.marks_in(scan):
            if abs(view.height_mm(row.centre_lps_mm)) < row.extent_mm + 3:
                self._draw_mark(pen, scan, view, row)
        if scan is self.session.active and self.focus.ruler is not None:
            self._draw_line(pen, view, self.focus.ruler)
        if self._roi and (statistics := self.roi_statistics(scan)):
            (x, y), radius = view.to_pixel(self._roi.centre_lps_mm), self._roi.radius_mm / view.mm_a_pixel
            pen.ring(np.array([x, y]), radius, CROSSHAIR_RGB)
            words = f"{statistics[0]:.0f} ± {statistics[1]:.0f} HU, ⌀ {2 * self._roi.radius_mm:.1f} mm"
            pen.write(x, y + radius + 4, words, "ma", CROSSHAIR_RGB)
        slices.draw_sides(pen, view, is_oriented=scan.scan.is_oriented)
        self.write_titles(
            pen, scan, slices.slice_title(scan.scan, view), cleansed=self.scenery.shown(scan) is not scan.scan
        )
        pen.write(view.width - 5, view.height - 3, "W {:.0f}  L {:.0f}".format(*display.window), "rd", size=11)
        pen.write(view.width - 5, view.height - 18, self.read_out(scan), "rd")

    def read_out(self, scan: OpenScan) -> str:
        """What lies under the pointer."""
        if self.pointer is None:
            return ""
        place = self.view_of(scan).to_lps(self.pointer)
        hu, gas = slices.hu_at(scan.scan, place), scan.detection.gas if scan.detection else None
        words = "" if np.isnan(hu) else f"{hu:.0f} HU"
        pocket = gas.pocket_at(place) if gas else None
        if pocket and (not pocket.is_searched or self.focus.display.tool == Tool.GAS):
            return (
                f"{'searched' if pocket.is_searched else 'not searched'} ({pocket.reason}, {pocket.ml:g} ml)  {words}"
            )
        return words

    def _draw_mark(self, pen: QtPen, scan: OpenScan, view: SliceView, row: MarkRow) -> None:
        if row.mark.caliper_line_lps_mm:
            self._draw_line(pen, view, np.array(row.mark.caliper_line_lps_mm))
        if not self.focus.display.patches:
            return
        colour, xy = self.focus.display.colour_of(row), view.to_pixel(row.centre_lps_mm)
        radius = (row.extent_mm / 2 + 2) / view.mm_a_pixel
        is_cut = abs(view.height_mm(row.centre_lps_mm)) < row.extent_mm / 2
        if row.candidate and scan.detection:
            patch, ring = self.scenery.patch_and_ring(scan.detection.wall, row.candidate)
            pen.lines(contour(ring.mesh, view), RING_RGB, 1.4)
            pen.lines(contour(patch.mesh, view), colour, 1.4)
        elif is_cut:
            pen.ring(xy, radius, colour, 1.2)
        if is_cut:
            pen.write(xy[0] + 0.7 * radius + 6, xy[1] - 0.7 * radius - 4, row.name, "ld", colour)

    def _draw_line(self, pen: QtPen, view: SliceView, line_lps_mm: np.ndarray) -> None:
        """Only where it shows at its true length."""
        heights = view.height_mm(line_lps_mm)
        is_flat = np.ptp(heights) < 0.2 * np.linalg.norm(line_lps_mm[1] - line_lps_mm[0])
        if is_flat and np.abs(heights).max() < _LINE_IN_PLANE_MM:
            draw_caliper(pen, view.to_pixel(line_lps_mm), line_lps_mm)


class SlicePane(FlatPane):
    def __init__(self, scenery: Scenery, plane: str, scan_of: ScanGetter | None = None, *, whole: bool = False) -> None:
        """A close-up follows the reader from mark to mark. A `whole` slice stays where it is."""
        super().__init__(scenery, scan_of)
        self.plane, self.is_whole = plane, whole
        self.twin: SlicePane | None = None
        """It pans and zooms along."""
        self._zoom, self._is_clicked = 1.0, False
        self._centre = self._followed = np.zeros(3)
        self._framed: object = None
        self._values: tuple[object, np.ndarray] = None, np.empty((0, 0))
        self._image: tuple[object, QImage] = None, QImage()
        self.focus.jumped.connect(self._recentre)

    def _plane_of(self, scan: OpenScan) -> str | Plane:
        row = self.focus.chosen_in(scan)
        if self.focus.display.oblique and row and not self.is_whole:
            return slices.lesion_planes(_long_axis(row), row.axis_lps)[list(PLANES).index(self.plane)]
        return self.plane

    def _field_of_view_mm(self, scan: OpenScan) -> float:
        place = self.focus.place_in(scan)
        if place.camera and not self.is_whole:
            return max(_CLOSE_UP_MM, _CLOSE_UP_SIZES * place.target.size_mm if place.target else 0)
        # Both positions get one scale.
        extents = [np.multiply(each.scan.hu.shape, each.scan.grid.spacing_mm)[::-1] for each in self.session.scans]
        across, down = np.abs(PLANES[self.plane]) @ np.max(extents, axis=0)
        return max(across / self.width(), down / self.height()) * min(self.width(), self.height())

    def view_of(self, scan: OpenScan) -> SliceView:
        """The frame stays until the crosshair leaves it."""
        place, plane = self.focus.place_in(scan), self._plane_of(scan)
        is_close_up = place.camera is not None and not self.is_whole
        if self._framed != (scan.key, is_close_up, self.plane):
            self._framed, self._followed = (scan.key, is_close_up, self.plane), place.crosshair
            middle = scan.scan.grid.to_lps((np.array(scan.scan.hu.shape) - 1) / 2)
            self._centre = place.crosshair if is_close_up or self._zoom > 1 else middle
        size = self.width(), self.height(), self._field_of_view_mm(scan) / self._zoom
        frame = SliceView(plane, self._centre, *size)
        before, (x, y) = frame.to_pixel(np.array([self._followed, place.crosshair]))
        if not (np.allclose(before, (x, y)) or (0 <= x < self.width() and 0 <= y < self.height())):
            self._centre = place.crosshair
        self._followed = place.crosshair
        return SliceView(plane, self._centre + ((place.crosshair - self._centre) @ frame.normal) * frame.normal, *size)

    def _recentre(self) -> None:
        if not (self.is_whole or self._is_clicked):
            self._framed = None

    def click(self, scan: OpenScan, xy: np.ndarray) -> None:
        """The picture stays under the pointer."""
        self._is_clicked = True
        super().click(scan, xy)
        self._is_clicked = False

    def pan(self, scan: OpenScan, by_px: np.ndarray) -> None:
        view = self.view_of(scan)
        for pane in self._and_twin():
            pane._centre = pane._centre - view.mm_a_pixel * by_px @ view.directions
            pane.update()

    def zoom(self, scan: OpenScan, factor: float) -> None:
        """About the crosshair."""
        zoom = float(np.clip(self._zoom * factor, *_ZOOMS))
        for pane in self._and_twin():
            pane._centre = pane._followed + (pane._centre - pane._followed) * pane._zoom / zoom
            pane._zoom = zoom
            pane.update()

    def _and_twin(self) -> list["SlicePane"]:
        return [self, self.twin] if self.twin and self.twin.plane == self.plane else [self]

    def _picture(self, scan: OpenScan, shown: Scan, view: SliceView) -> QImage:
        """A change of window reuses the values, and a move of the pointer the whole picture."""
        corners = view.to_lps(np.array([(0, 0), (view.width, 0), (0, view.height)]))
        cut = scan.key, id(shown), view.width, view.height, corners.round(4).tobytes()
        if self._values[0] != cut:
            self._values = cut, slices.slice_values(shown, view)
        if self._image[0] != (cut, window := self.focus.display.window):
            self._image = (cut, window), as_image(slices.windowed(self._values[1], window))
        return self._image[1]

    def draw(self, pen: QtPen, scan: OpenScan) -> None:
        view = self.view_of(scan)
        pen.picture(self._picture(scan, self.scenery.shown(scan), view), 0, 0, view.width, view.height)
        self.annotate(pen, scan, view)
