"""The view from inside the lumen."""

from dataclasses import replace
from itertools import compress

import numpy as np
from qtpy.QtCore import QRectF
from qtpy.QtGui import QImage
from superqt.utils import qdebounced

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.pictures.drawing import CROSSHAIR_RGB, RING_RGB, TEXT_RGB, UNSEEN_RGB, WHITE, draw_caliper
from napari_polypcad.ct.pictures.inside import ATTENUATION_RGB, InsideView, Tint, lesion_picture, look, paint, tints_of
from napari_polypcad.ct.review.position import Position
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.widgets.ct.state.display import Layout
from napari_polypcad.widgets.ct.state.fly_through import FlyThrough
from napari_polypcad.widgets.ct.state.open_scan import OpenScan
from napari_polypcad.widgets.ct.state.places import place_in_words, where_in_words
from napari_polypcad.widgets.ct.state.scenery import Scenery
from napari_polypcad.widgets.ct.views.pane import Pane, ScanGetter
from napari_polypcad.widgets.ct.views.pen import QtPen, as_image

_RAYS_IN_FLIGHT, _RAYS_IN_MOTION, _RAYS_AT_REST = 512 * 512, 360 * 360, 1200 * 900
_REST_AFTER_MS = 350
_DEGREES_A_PIXEL = 0.4
_VIEW_ANGLES_DEG = (20, 150)
_TINT_STRENGTH = 0.55
_HIDDEN_WITHIN_MM = 45  # along the colon
_INSET_SHARE = 0.3


def size_and_score(row: MarkRow) -> str:
    size = f"{row.size_mm:.1f} mm" if row.size_mm else "not measured"
    return f"{row.name}  {size}" + ("" if row.score is None else f"  score {row.score:.2f}")


class InsidePane(Pane):
    def __init__(self, scenery: Scenery, flying: FlyThrough, scan_of: ScanGetter | None = None) -> None:
        super().__init__(scenery, scan_of)
        self.flying = flying
        self.seen: InsideView | None = None
        """The view that was last drawn."""
        self._image: tuple[object, QImage] = None, QImage()
        self._inset: tuple[object, QImage] = None, QImage()
        self._tints: tuple[object, list[Tint]] = None, []
        self._inset_box = QRectF()
        self._rays = _RAYS_IN_MOTION
        self._sharpen_soon = qdebounced(self._sharpen, _REST_AFTER_MS, parent=self)
        self.session.scan_changed.connect(self._forget)

    def _forget(self) -> None:
        self.seen, self._image, self._inset = None, (None, QImage()), (None, QImage())

    def _sharpen(self) -> None:
        self._rays = _RAYS_AT_REST
        self.update()

    def wall_of(self, scan: OpenScan) -> Wall | None:
        if self.flying.flight and self.focus.place.target is None:
            return self.flying.flight.wall
        return scan.detection.wall if scan.detection else None

    def row_of(self, scan: OpenScan) -> MarkRow | None:
        """The mark whose patch and ring are shown."""
        return self.focus.chosen_in(scan)

    def title_of(self, scan: OpenScan) -> str:
        return "Inside"

    def _look(self, scan: OpenScan) -> InsideView | None:
        """Coarser while the camera moves."""
        wall, camera = self.wall_of(scan), self.focus.place_in(scan).camera
        if wall is None or camera is None:
            self.seen = None
            return None
        is_new = not (self.seen and self.seen.camera is camera and self.seen.wall is wall)
        if is_new:
            self._rays = _RAYS_IN_FLIGHT if self.flying.flight else _RAYS_IN_MOTION
            self._sharpen_soon()
        shrink = min(1, np.sqrt(self._rays / (self.width() * self.height())))
        shape = max(round(self.height() * shrink), 1), max(round(self.width() * shrink), 1)
        if is_new or not self.seen or self.seen.depth.shape != shape:
            self.seen = look(wall, camera, *shape[::-1])
            self.focus.looked.emit(self.seen)
        return self.seen

    def _picture(self, scan: OpenScan, view: InsideView) -> QImage:
        display, row = self.focus.display, self.row_of(scan)
        candidate, colour = (row.candidate, display.colour_of(row)) if row and display.patches else (None, WHITE)
        unseen = self.flying.unseen if display.unseen else None
        if self._image[0] != (wanted := (view, candidate, colour, unseen, display.attenuation)):
            tints: list[Tint] = [unseen] if unseen else []
            if candidate:
                if self._tints[0] != (candidate, colour):
                    patch, ring = candidate.patch_lps_mm, candidate.ring_lps_mm
                    if not len(ring):  # a mass's own points are too sparse
                        patch = self.scenery.patch_and_ring(view.wall, candidate)[0].mesh.vertices
                    pieces = [(ring, RING_RGB), (patch, colour)]
                    self._tints = (candidate, colour), tints_of(pieces, _TINT_STRENGTH)
                tints += self._tints[1]
            self._image = wanted, as_image(paint(view, beneath=scan.scan if display.attenuation else None, tints=tints))
        return self._image[1]

    def draw(self, pen: QtPen, scan: OpenScan) -> None:
        width, height = self.width(), self.height()
        self._inset_box = QRectF()
        if (view := self._look(scan)) is None:
            self.write_message(pen, "Click on the colon's wall" if scan.detection else "Not searched yet")
            return
        pen.picture(self._picture(scan, view), 0, 0, width, height)
        self._draw_marks(pen, scan, view)
        self.write_titles(pen, scan, self.title_of(scan), cleansed=True)
        pen.write(width - 5, 3, self._where(scan), "ra")
        if row := self.row_of(scan):
            pen.write(5, height - 3, self.caption_of(row), "ld", self.focus.display.colour_of(row), 13)
        legend = dict(ATTENUATION_RGB) if self.focus.display.attenuation else {}
        if self.flying.unseen and self.focus.display.unseen:
            legend["passed unseen"] = UNSEEN_RGB
        pen.legend(width - 5, 20 + 15 * len(legend), legend)
        if self.focus.display.layout == Layout.REVIEW:
            self._draw_other_sighting(pen)

    def _where(self, scan: OpenScan) -> str:
        position = self.session.position_of(scan)
        if row := self.focus.chosen_in(scan):
            return where_in_words(position.segment(row), position.distance_mm(row))
        return place_in_words(position, self.focus.place_in(scan))

    def caption_of(self, row: MarkRow) -> str:
        return size_and_score(row)

    def _to_pixel(self, view: InsideView, lps_mm: np.ndarray) -> np.ndarray:
        return view.camera.project(np.reshape(lps_mm, (-1, 3)), self.width(), self.height())

    def marks_in_frame(self, scan: OpenScan, view: InsideView) -> list[tuple[MarkRow, bool]]:
        """The marks in the picture, each with whether it is in sight. Of the hidden ones, only those close by."""
        framed, station_mm = [], self.focus.place_in(scan).station_mm
        rows = self.focus.marks_in(scan)
        is_framed = ~np.isnan(view.clearance_mm(np.reshape([row.centre_lps_mm for row in rows], (-1, 3))))
        for row in compress(rows, is_framed):
            surface = (
                row.candidate.patch_lps_mm if row.candidate else row.centre_lps_mm + np.outer([0, 1, 2], row.axis_lps)
            )
            if view.shows(surface).any():
                framed.append((row, True))
            elif (
                abs(scan.found.centreline.distance_mm(row.centre_lps_mm + row.axis_lps) - station_mm)
                < _HIDDEN_WITHIN_MM
            ):
                framed.append((row, False))
        return framed

    def _draw_marks(self, pen: QtPen, scan: OpenScan, view: InsideView) -> None:
        display, own = self.focus.display, self.row_of(scan)
        pixel_angle = float(np.linalg.norm(view.camera.steps(self.width(), self.height())[1]))
        for row, is_in_sight in self.marks_in_frame(scan, view):
            if is_in_sight and row.mark.caliper_line_lps_mm:
                line = np.array(row.mark.caliper_line_lps_mm)
                draw_caliper(pen, self._to_pixel(view, line), line)
            is_tinted = (
                is_in_sight and own and own.candidate and np.allclose(own.centre_lps_mm, row.centre_lps_mm, atol=3)
            )
            if not display.patches or is_tinted:
                continue
            ((x, y),), colour = self._to_pixel(view, row.centre_lps_mm), display.colour_of(row)
            if is_in_sight:
                radius = (row.extent_mm / 2 + 2) / np.linalg.norm(row.centre_lps_mm - view.camera.eye) / pixel_angle
                pen.ring(np.array([x, y]), radius, colour, 2)
                pen.write(x + radius + 5, y, row.name, "lm", colour)
            else:
                # No ring, which would seem to lie on the wall in front.
                pen.write(x, y, f"{row.name} behind this fold", "mm", TEXT_RGB, 11)
        place = self.focus.place_in(scan)
        if own is None and place.target and view.shows(place.target.centre_lps_mm[None]).all():
            pen.ring(self._to_pixel(view, place.target.centre_lps_mm)[0], 5, CROSSHAIR_RGB)
        if scan is self.session.active and self.focus.ruler is not None:
            draw_caliper(pen, self._to_pixel(view, self.focus.ruler), self.focus.ruler)

    def _draw_other_sighting(self, pen: QtPen) -> None:
        other = self.focus.beside
        if not (other and other.detection and (row := self.focus.chosen_in(other))):
            return
        side = round(_INSET_SHARE * min(self.width(), self.height()))
        left, top = self.width() - side - 4, self.height() - side - 4
        if self._inset[0] != (wanted := (row.key, side)):
            picture = lesion_picture(other.detection.wall, row.centre_lps_mm, row.axis_lps, row.extent_mm, side)
            self._inset = wanted, as_image(picture)
        pen.picture(self._inset[1], left, top, side, side)
        pen.frame(left, top, side, side, (0, 0, 0))
        pen.write(left + 4, top + 2, "Same lesion" if self.session.selection.is_paired else "Likely partner", size=11)
        pen.write(left + 4, top + side - 2, f"{self.label_of(other).split(',')[0]} {row.name}", "ld", size=11)
        self._inset_box = QRectF(left, top, side, side)

    def shows(self, scan: OpenScan, row: MarkRow) -> bool:
        return self.focus.place_in(scan).camera is not None  # it faces the chosen mark until that is left

    def place_at(self, scan: OpenScan, xy: np.ndarray) -> np.ndarray | None:
        view = self._look(scan)
        return view.hit(*(xy + 0.5) * view.depth.shape[1] / self.width() - 0.5) if view else None

    def caliper_end(self, scan: OpenScan, xy: np.ndarray) -> np.ndarray | None:
        """An end that slips off a lesion's edge stays at the lesion's depth, and does not fall to the wall behind."""
        hit, place = self.place_at(scan, xy), self.focus.place_in(scan)
        if not (place.camera and place.target):
            return hit
        eye, forward = place.camera.eye, place.camera.forward
        depth = (place.target.centre_lps_mm - eye) @ forward
        if hit is not None and abs((hit - eye) @ forward - depth) < place.target.size_mm / 2:
            return hit
        return eye + depth * (np.array([1, *xy]) @ place.camera.steps(self.width(), self.height()))

    def click(self, scan: OpenScan, xy: np.ndarray) -> None:
        self.flying.pause()
        if self._inset_box.contains(*xy):
            self.focus.restyle(layout=Layout.COMPARE)
        else:
            super().click(scan, xy)

    def page(self, scan: OpenScan, steps: int, *, alone: bool) -> None:
        self.focus.enter(scan)
        self.flying.step(steps)

    def pan(self, scan: OpenScan, by_px: np.ndarray) -> None:
        self.focus.turn(scan, *_DEGREES_A_PIXEL * by_px)

    def zoom(self, scan: OpenScan, factor: float) -> None:
        if camera := self.focus.place_in(scan).camera:
            angle = float(np.clip(camera.view_angle_deg / factor, *_VIEW_ANGLES_DEG))
            self.focus.set_camera(scan, replace(camera, view_angle_deg=angle))


class TuningPane(InsidePane):
    """The chosen spot under the settings that tuning began with, or under the present ones."""

    def __init__(self, scenery: Scenery, flying: FlyThrough, *, before: bool) -> None:
        super().__init__(scenery, flying)
        self._is_before = before

    def _position(self, scan: OpenScan) -> Position:
        baseline = self.focus.baseline if self._is_before else None
        return baseline if baseline and baseline.detection else self.session.position_of(scan)

    def wall_of(self, scan: OpenScan) -> Wall | None:
        detection = self._position(scan).detection
        return (None if self._is_before else self.focus.preview) or (detection.wall if detection else None)

    def row_of(self, scan: OpenScan) -> MarkRow | None:
        """Flagged or not, so that a mark which tuning removes still shows its new score."""
        target = self.focus.place.target
        if target is None or self.session.readers.marks_hidden or (self.focus.preview and not self._is_before):
            return None
        reach_mm = 2 + target.size_mm / 2
        near = (
            row
            for row in self._position(scan).rows
            if np.linalg.norm(row.centre_lps_mm - target.centre_lps_mm) < reach_mm
        )
        return next(near, None)

    def title_of(self, scan: OpenScan) -> str:
        return "Before" if self._is_before else "After (preview)" if self.focus.preview else "After"

    def caption_of(self, row: MarkRow) -> str:
        if row.candidate is None:
            return "no candidate here"
        state = "flagged" if row.flagged else "not flagged"
        return f"{row.name}  {row.candidate.size_mm:.1f} mm  score {row.candidate.score:.2f}  {state}"
