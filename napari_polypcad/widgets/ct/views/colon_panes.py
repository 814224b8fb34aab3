"""The whole colon at a glance: its map from the front, and its wall laid flat."""

import numpy as np
from qtpy.QtGui import QImage

from napari_polypcad.ct.colon.segments import SEGMENTS
from napari_polypcad.ct.pictures.drawing import CROSSHAIR_RGB, UNSEEN_RGB, WHITE, draw_caliper
from napari_polypcad.ct.pictures.flight import Flight
from napari_polypcad.ct.pictures.overview import Overview, draw_overview
from napari_polypcad.ct.pictures.unrolled import COLUMNS_A_MM, MARGIN, Unrolled
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.widgets.ct.state.display import Tool
from napari_polypcad.widgets.ct.state.fly_through import FlyThrough
from napari_polypcad.widgets.ct.state.open_scan import OpenScan
from napari_polypcad.widgets.ct.state.scenery import Scenery
from napari_polypcad.widgets.ct.views.pane import Pane
from napari_polypcad.widgets.ct.views.pen import QtPen, as_image

_MARK_ON_MAP_PX = 7
_STRIP_ZOOMS = (1, 4)
_SAME_SIDE_MM = 3


class MapPane(Pane):
    def __init__(self, scenery: Scenery, flying: FlyThrough) -> None:
        super().__init__(scenery)
        self.flying = flying
        self._overview: Overview | None = None
        self._image: tuple[object, QImage] = None, QImage()

    def draw(self, pen: QtPen, scan: OpenScan) -> None:
        if scan.detection is None:
            return
        centreline, position = scan.detection.centreline, self.session.position_of(scan)
        wanted = centreline, position.borders_mm, self.width(), self.height()
        if self._overview is None or self._image[0] != wanted:
            self._overview = draw_overview(*wanted, is_oriented=scan.scan.is_oriented)
            self._image = wanted, as_image(self._overview.rgb)
        pen.picture(self._image[1], 0, 0, self.width(), self.height())
        to_pixel = self._overview.view.to_pixel
        for row in self.focus.marks_in(scan) if self.focus.display.patches else ():
            (x, y), colour = to_pixel(row.centre_lps_mm), self.focus.display.colour_of(row)
            pen.ring(np.array([x, y]), 2, colour, 4)
            is_at_edge = x > self.width() - 40
            pen.write(x + (-8 if is_at_edge else 8), y, row.name, "rm" if is_at_edge else "lm", colour, 11)
        pen.ring(to_pixel(centreline.point_at(self.focus.place.station_mm)), 7, CROSSHAIR_RGB, 2)
        pen.write(5, 3, self.label_of(scan))

    def place_at(self, scan: OpenScan, xy: np.ndarray) -> np.ndarray | None:
        return None

    def click(self, scan: OpenScan, xy: np.ndarray) -> None:
        if self._overview is None:
            return
        for row in self.focus.marks_in(scan):
            if np.linalg.norm(self._overview.view.to_pixel(row.centre_lps_mm) - xy) < _MARK_ON_MAP_PX:
                self.session.selection.select(row)
                return
        self.flying.stand_at(self._overview.distance_at(*xy))

    def page(self, scan: OpenScan, steps: int, *, alone: bool) -> None:
        self.flying.step(steps)


class UnrolledPane(Pane):
    """It scrolls with the reader's place."""

    def __init__(self, scenery: Scenery, flying: FlyThrough) -> None:
        super().__init__(scenery)
        self.flying = flying
        self._zoom, self._pan = 1.0, np.zeros(2)
        self._middle_column = 0.0
        self._is_clicked = False
        self._points: np.ndarray | None = None
        self._spots: dict[bytes, np.ndarray] = {}
        flying.toggled.connect(self._forget)
        self.focus.jumped.connect(self._follow)

    def _forget(self) -> None:
        self._points, self._spots = None, {}
        self._follow()

    def _follow(self) -> None:
        if not self._is_clicked:
            self._middle_column, self._pan[0] = self.focus.place.station_mm * COLUMNS_A_MM, 0
        self.update()

    def _placing(self, unrolled: Unrolled) -> tuple[float, np.ndarray]:
        """The pixels for each of the strip's, and the strip's (x, y) at the top left corner."""
        size, whole = np.array([self.width(), self.height()]), np.array(unrolled.rgb.shape[1::-1])
        scale = self._zoom * self.height() / len(unrolled.rgb)
        middle = np.array([self._middle_column, whole[1] / 2]) + self._pan
        return scale, np.clip(middle - size / scale / 2, 0, np.maximum(whole - size / scale, 0))

    def pixel_of(self, scan: OpenScan, unrolled: Unrolled, lps_mm: np.ndarray, axis_lps: np.ndarray) -> np.ndarray:
        """Where a point of the wall is in the pane."""
        if (key := lps_mm.tobytes()) not in self._spots:
            station_mm = float(scan.found.centreline.distance_mm(lps_mm + _SAME_SIDE_MM * axis_lps))
            self._spots[key] = np.array(unrolled.pixel_of(lps_mm, station_mm))
        scale, corner = self._placing(unrolled)
        return (self._spots[key] - corner) * scale

    def _strip(self, flight: Flight, unrolled: Unrolled, columns: slice) -> np.ndarray:
        rgb = unrolled.rgb[:, columns].copy()
        if self.focus.display.unseen:
            if self._points is None:
                self._points = flight.points_at(np.nan_to_num(unrolled.wall_lps_mm))
            unseen = flight.passed_unseen()[self._points[:, columns]]
            rgb[unseen] = 0.45 * rgb[unseen] + 0.55 * rgb[unseen][:, :1] / 255 * UNSEEN_RGB
        return rgb

    def draw(self, pen: QtPen, scan: OpenScan) -> None:
        flight, unrolled = self.flying.flight, self.flying.unrolled
        if not (flight and unrolled):
            self.write_message(pen, "Unrolling the wall…" if scan.detection else "Not searched yet")
            return
        (scale, (left, top)), width, height = self._placing(unrolled), self.width(), self.height()
        first = int(left)
        strip = self._strip(flight, unrolled, slice(first, first + int(width / scale) + 2))
        pen.picture(as_image(strip), (first - left) * scale, -top * scale, strip.shape[1] * scale, len(strip) * scale)
        for seam in (MARGIN, len(strip) - MARGIN):
            pen.lines(np.array([0, seam - top, width / scale, seam - top]) * scale, (0, 0, 0), opacity=0.25)
        for name, border_mm in zip(SEGMENTS, (0, *self.session.position_of(scan).borders_mm), strict=True):
            if border_mm < flight.centreline.length_mm and flight.centreline.segment_known[int(border_mm)]:
                x = (border_mm * COLUMNS_A_MM - left) * scale
                pen.lines(np.array([x, 0, x, height]), WHITE, opacity=0.5)
                pen.write(x + 5, height - 3, name, "ld", size=11)
        for row in self.focus.marks_in(scan) if self.focus.display.patches else ():
            xy, colour = (
                self.pixel_of(scan, unrolled, row.centre_lps_mm, row.axis_lps),
                self.focus.display.colour_of(row),
            )
            pen.ring(xy, radius := (row.extent_mm / 2 + 4) * COLUMNS_A_MM * scale, colour, 2)
            pen.write(xy[0] + radius + 5, xy[1], row.name, "lm", colour)
        if (ruler := self.focus.ruler) is not None:
            draw_caliper(pen, np.array([self.pixel_of(scan, unrolled, end, np.zeros(3)) for end in ruler]), ruler)
        x = (self.focus.place.station_mm * COLUMNS_A_MM - left) * scale
        pen.lines(np.array([x, 0, x, height]), CROSSHAIR_RGB, opacity=0.8)
        self.write_titles(pen, scan, "Unrolled wall", cleansed=True)

    def shows(self, scan: OpenScan, row: MarkRow) -> bool:
        unrolled = self.flying.unrolled
        return bool(unrolled and 0 <= self.pixel_of(scan, unrolled, row.centre_lps_mm, row.axis_lps)[0] < self.width())

    def _strip_pixel(self, unrolled: Unrolled, xy: np.ndarray) -> np.ndarray:
        scale, corner = self._placing(unrolled)
        return np.clip(np.rint(corner + xy / scale).astype(int), 0, np.array(unrolled.rgb.shape[1::-1]) - 1)

    def place_at(self, scan: OpenScan, xy: np.ndarray) -> np.ndarray | None:
        if (unrolled := self.flying.unrolled) is None:
            return None
        x, y = self._strip_pixel(unrolled, xy)
        place = unrolled.wall_lps_mm[y, x].astype(float)
        return None if np.isnan(place).any() else place

    def click(self, scan: OpenScan, xy: np.ndarray) -> None:
        self.flying.pause()
        self._is_clicked = True
        if self.place_at(scan, xy) is not None:
            super().click(scan, xy)
        elif self.flying.unrolled and self.focus.display.tool == Tool.NONE:
            self.flying.stand_at(self._strip_pixel(self.flying.unrolled, xy)[0] / COLUMNS_A_MM)
        self._is_clicked = False

    def page(self, scan: OpenScan, steps: int, *, alone: bool) -> None:
        self.flying.step(steps)

    def pan(self, scan: OpenScan, by_px: np.ndarray) -> None:
        if unrolled := self.flying.unrolled:
            scale, corner = self._placing(unrolled)
            middle = corner + (np.array([self.width(), self.height()]) / 2 - by_px) / scale
            self._pan = middle - [self._middle_column, len(unrolled.rgb) / 2]
            self.update()

    def zoom(self, scan: OpenScan, factor: float) -> None:
        self._zoom = float(np.clip(self._zoom * factor, *_STRIP_ZOOMS))
        self.update()
