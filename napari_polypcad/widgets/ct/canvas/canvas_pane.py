"""A clear pane over napari's canvas. It gives the canvas the other views' mouse habits, labels and legend."""

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QMouseEvent, QPainter
from qtpy.QtWidgets import QWidget
from scipy.spatial.transform import Rotation
from superqt.utils import qdebounced

from napari_polypcad.ct.pictures import slices
from napari_polypcad.ct.pictures.drawing import LEFT_OUT_RGB, RING_RGB, WHITE, draw_caliper
from napari_polypcad.ct.pictures.slices import PLANES, SliceView
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.widgets.ct.canvas import orientation
from napari_polypcad.widgets.ct.canvas.layers import Layers
from napari_polypcad.widgets.ct.canvas.overlays import LEFT_OUT, MARK_MARGIN_MM, MARKS
from napari_polypcad.widgets.ct.reader import METADATA_KEY
from napari_polypcad.widgets.ct.state.display import Tool
from napari_polypcad.widgets.ct.state.open_scan import OpenScan
from napari_polypcad.widgets.ct.views.pen import QtPen
from napari_polypcad.widgets.ct.views.slice_pane import FlatPane

_DEGREES_A_PIXEL = 0.4
_FIRST_TURNS_DEG = {"Axial": (0, -55), "Coronal": (14, 10), "Sagittal": (-14, 10)}
"""From square on to the plane, so that it shows as one."""
_FIELD_OF_VIEW_MM = 330
_AROUND_COLON_MM = 45
_FOLLOW_AFTER_MS = 120
_RAY_MM = np.arange(-400, 400, 1.0)


class CanvasPane(FlatPane):
    def __init__(self, layers: Layers) -> None:
        super().__init__(layers.scenery)
        self.layers, self.viewer = layers, layers.viewer
        self._fitted: object = None
        self._side_px = 0
        self._follow_soon = qdebounced(self._follow, _FOLLOW_AFTER_MS, parent=self)
        self._must_centre = False
        layers.camera_moved.connect(self.update)
        layers.selected.connect(self._yield_to_other_layers)
        for signal in (layers.camera_moved, self.focus.restyled, self.session.scan_changed):
            signal.connect(self._fit)
        self.focus.jumped.connect(self._centre_soon)
        self.session.scan_changed.connect(self._centre_soon)

    @property
    def is_settled(self) -> bool:
        return not self._must_centre

    def lie_on(self, canvas: QWidget) -> None:
        self.setParent(canvas)
        self.setGeometry(canvas.rect())
        canvas.installEventFilter(self)
        self._yield_to_other_layers()
        self.show()

    def lift_off(self, new_parent: QWidget) -> None:
        if canvas := self.parentWidget():
            canvas.removeEventFilter(self)
        self.setParent(new_parent)
        self._fitted = None

    def _yield_to_other_layers(self) -> None:
        """With a layer of the user's own selected, the mouse is napari's."""
        layer = self.viewer.layers.selection.active
        is_foreign = layer is not None and METADATA_KEY not in layer.metadata
        self.setAttribute(
            Qt.WidgetAttribute.WA_TransparentForMouseEvents, is_foreign and layer.name not in self.layers.own
        )

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.Resize and isinstance(watched, QWidget):
            self.setGeometry(watched.rect())
            self._fit()
        return False

    @property
    def scan(self) -> OpenScan | None:
        is_ours = self.layers.active_ct() and orientation.is_patient_space(self.viewer)
        return self.session.active if is_ours else None

    def view_of(self, scan: OpenScan) -> SliceView:
        return orientation.canvas_view(self.viewer, self.width(), self.height())

    # The camera

    def _fit(self) -> None:
        """Face the plane of a new study, or a new plane; and keep the field of view as the pane changes size."""
        if not (self.isVisible() and (scan := self.scan)):
            return
        plane, camera = self.focus.display.overlay_plane, self.viewer.scene.camera
        before, self._side_px = self._side_px, min(self.width(), self.height())
        wanted = self.session.scans[0].key, plane, self.viewer.dims.displayed
        if self._fitted != wanted:
            self._fitted = wanted
            orientation.orient(self.viewer)
            if not self.layers.is_flat:
                orientation.face(self.viewer, np.cross(*PLANES[plane]), -PLANES[plane][1])
                self._turn(scan, *_FIRST_TURNS_DEG[plane])
            camera.zoom = self._side_px / _FIELD_OF_VIEW_MM
            self._centre(scan)
        elif before != self._side_px:
            camera.zoom *= self._side_px / before

    def _centre_soon(self) -> None:
        self._must_centre = True
        self._follow_soon()

    def _follow(self) -> None:
        self._must_centre = False
        if self.isVisible() and (scan := self.scan):
            self._fit()
            self._centre(scan)

    def _centre(self, scan: OpenScan) -> None:
        """On the crosshair, as far as that leaves no empty room beside the colon."""
        view, crosshair = self.view_of(scan), self.focus.crosshair
        if scan.detection:
            offsets = (np.vstack([scan.detection.centreline.points_lps_mm, crosshair]) - crosshair) @ view.directions.T
            low, high = offsets.min(axis=0) - _AROUND_COLON_MM, offsets.max(axis=0) + _AROUND_COLON_MM
            half_view = np.minimum(np.array([view.width, view.height]) * view.mm_a_pixel, high - low) / 2
            crosshair = crosshair + np.clip(0, low + half_view, high - half_view) @ view.directions
        orientation.centre_on(self.viewer, crosshair)

    def showEvent(self, event: QEvent | None) -> None:  # type: ignore[override]
        self.layers.set_seen(True)
        self._centre_soon()

    def hideEvent(self, event: QEvent | None) -> None:  # type: ignore[override]
        self.layers.set_dragged(False)
        self.layers.set_seen(False)

    def drag(self, scan: OpenScan, by_px: np.ndarray) -> None:
        if self.layers.is_flat:
            self.pan(scan, by_px)
        else:
            self.layers.set_dragged(True)
            self._turn(scan, *_DEGREES_A_PIXEL * by_px)

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        self.layers.set_dragged(False)
        super().mouseReleaseEvent(event)

    def _turn(self, scan: OpenScan, right_deg: float, down_deg: float) -> None:
        rightwards, downwards = self.view_of(scan).directions
        turn = Rotation.from_rotvec(right_deg * downwards - down_deg * rightwards, degrees=True)
        orientation.face(self.viewer, turn.apply(np.cross(rightwards, downwards)), turn.apply(-downwards))

    def pan(self, scan: OpenScan, by_px: np.ndarray) -> None:
        self.layers.set_dragged(True)
        view = self.view_of(scan)
        orientation.centre_on(self.viewer, view.centre_lps_mm - view.mm_a_pixel * by_px @ view.directions)

    def zoom(self, scan: OpenScan, factor: float) -> None:
        self.viewer.scene.camera.zoom *= factor

    def page(self, scan: OpenScan, steps: int, *, alone: bool) -> None:
        plane = self.view_of(scan) if self.layers.is_flat else self.layers.plane_view(scan)
        self.focus.page(scan, plane.normal, steps, alone=alone)

    # The mouse in 3D

    def _ray(self, scan: OpenScan, xy: np.ndarray) -> np.ndarray:
        """Points behind a pixel, the nearest first."""
        view = self.view_of(scan)
        return view.to_lps(xy) + _RAY_MM[:, None] * np.cross(*view.directions)

    def _mark_under(self, scan: OpenScan, xy: np.ndarray) -> MarkRow | None:
        view = self.view_of(scan)
        gaps = {
            row: np.linalg.norm(view.to_pixel(row.centre_lps_mm) - xy) * view.mm_a_pixel for row in self._marks(scan)
        }
        return min(
            (row for row in gaps if gaps[row] < row.extent_mm / 2 + MARK_MARGIN_MM), key=gaps.__getitem__, default=None
        )

    def place_at(self, scan: OpenScan, xy: np.ndarray) -> np.ndarray | None:
        """Gas for the gas tool; else the colon's nearest wall, or failing that the CT plane."""
        if self.layers.is_flat:
            return super().place_at(scan, xy)
        ray, detection = self._ray(scan, xy), scan.detection
        if detection and (gas := detection.gas) and self.focus.display.tool == Tool.GAS:
            in_gas = slices.nearest_values(gas.labels, gas.grid, ray) > 0
            return ray[in_gas.argmax()] if in_gas.any() else None
        if (
            detection
            and (in_lumen := slices.nearest_values(detection.wall.field, detection.wall.grid, ray) > 0.5).any()
        ):
            return ray[in_lumen.argmax()]
        heights = np.abs(self.layers.plane_view(scan).height_mm(ray))
        return ray[heights.argmin()] if heights.min() < 1 else None

    def caliper_end(self, scan: OpenScan, xy: np.ndarray) -> np.ndarray | None:
        """Square to the line of sight, at the crosshair's depth."""
        view = self.view_of(scan)
        return view.to_lps(xy) + (0 if self.layers.is_flat else view.height_mm(self.focus.crosshair) * view.normal)

    def stretch_roi(self, scan: OpenScan, centre_xy: np.ndarray, rim_xy: np.ndarray) -> None:
        if self.layers.is_flat:
            super().stretch_roi(scan, centre_xy, rim_xy)

    def click(self, scan: OpenScan, xy: np.ndarray) -> None:
        if not (self.layers.is_flat or self.focus.display.tool) and (row := self._mark_under(scan, xy)):
            self.session.selection.select(row)
        else:
            super().click(scan, xy)

    # Drawing

    def _marks(self, scan: OpenScan) -> list[MarkRow]:
        layer = self.layers.own.get(MARKS)
        return self.focus.marks_in(scan) if layer and layer.visible and self.layers.is_current else []

    def clear(self, painter: QPainter) -> None:
        """napari's picture shows through, once it is up to date."""
        if not self.layers.is_current and orientation.is_patient_space(self.viewer):
            super().clear(painter)

    def draw(self, pen: QtPen, scan: OpenScan) -> None:
        view, display = self.view_of(scan), self.focus.display
        if self.layers.is_flat:
            self.annotate(pen, scan, view)
            return
        for row in self._marks(scan):
            (x, y), is_chosen = view.to_pixel(row.centre_lps_mm), row is self.session.current
            radius = (row.extent_mm / 2 + MARK_MARGIN_MM) / view.mm_a_pixel + 3 * is_chosen
            if is_chosen:
                pen.ring(np.array([x, y]), radius, WHITE, 2.5)
            words = f"{row.name}  {row.size_mm:.0f} mm" if is_chosen and row.size_mm else row.name
            pen.write(x + radius + 6, y, words, "lm", WHITE if is_chosen else display.colour_of(row), 13)
        if not self.session.current:
            slices.draw_crosshair(pen, view, self.focus.crosshair)
        if self.focus.ruler is not None:
            draw_caliper(pen, view.to_pixel(self.focus.ruler), self.focus.ruler)
        slices.draw_sides(pen, view, is_oriented=scan.scan.is_oriented)
        title = slices.slice_title(scan.scan, self.layers.plane_view(scan))
        self.write_titles(pen, scan, f"3D, {title.lower()}", cleansed=self.scenery.shown(scan) is not scan.scan)
        legend = display.legend(self._marks(scan)) | {"ring": RING_RGB} if self._marks(scan) else {}
        if (gas := self.layers.own.get(LEFT_OUT)) and gas.visible:
            legend["not searched"] = LEFT_OUT_RGB
        pen.legend(view.width - 5, view.height - 3, legend)
