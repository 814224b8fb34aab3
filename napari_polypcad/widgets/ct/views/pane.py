"""What every view has in common: one set of mouse habits, and the words in its corners."""

from collections.abc import Callable

import numpy as np
from qtpy.QtCore import QEvent, Qt, Signal
from qtpy.QtGui import QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from qtpy.QtWidgets import QWidget

from napari_polypcad.ct.pictures.drawing import CROSSHAIR_RGB, TEXT_RGB
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.widgets.ct.state.display import Tool
from napari_polypcad.widgets.ct.state.open_scan import OpenScan
from napari_polypcad.widgets.ct.state.scenery import Scenery
from napari_polypcad.widgets.ct.views.pen import QtPen

HABITS = {
    "Wheel": "Next slice, or a step along the colon",
    "Shift+wheel": "Page one position without the other",
    "Click": "Choose a mark, or face the wall there",
    "Drag": "Pan a slice; turn a 3D view",
    "Middle or Shift+drag": "Pan",
    "Ctrl+wheel or Ctrl+drag": "Zoom",
    "Right drag": "Window (sideways) and level (up and down)",
    "Double click": "Enlarge the view, or go back",
}
CAUTION_RGB = (255, 190, 90)
_HINTS = {
    Tool.CALIPER: "Drag across the largest diameter",
    Tool.ROI: "Drag outwards from the middle, in a slice",
    Tool.ADD: "Click on the polyp",
    Tool.GAS: "Click on gas to search it or leave it out",
}
_CLICK_WITHIN_PX = 3
_NOTCH = 120  # Qt's angle for one click of a wheel
_ZOOM_A_NOTCH, _ZOOM_A_PIXEL = 1.18, 1.006
_WIDTH_A_PIXEL, _LEVEL_A_PIXEL = 1.005, 0.002  # a factor, and a share of the width
_WIDTHS_HU, _LEVELS_HU = (20, 5000), (-1200, 2000)

ScanGetter = Callable[[], OpenScan | None]


class Pane(QWidget):
    """A view of one scan. Subclasses draw, and say what paging, panning and zooming mean in them."""

    enlarged = Signal()

    def __init__(self, scenery: Scenery, scan_of: ScanGetter | None = None) -> None:
        """`scan_of` gives the scan to show, if that is not always the active one."""
        super().__init__()
        self.scenery, self.focus, self.session = scenery, scenery.focus, scenery.focus.session
        self._scan_of = scan_of
        self.pointer: np.ndarray | None = None
        self._pressed_at = np.zeros(2)
        self._has_dragged, self._wheel_left = False, 0.0
        self._before_click: Callable[[], None] | None = None
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        for signal in (self.focus.moved, self.focus.restyled, self.session.rows_changed, scenery.prepared):
            signal.connect(self.update)
        self.session.current_changed.connect(self.update)
        self.focus.restyled.connect(self._show_tool)

    @property
    def scan(self) -> OpenScan | None:
        return self._scan_of() if self._scan_of else self.session.active

    def draw(self, pen: QtPen, scan: OpenScan) -> None:
        raise NotImplementedError

    def place_at(self, scan: OpenScan, xy: np.ndarray) -> np.ndarray | None:
        """The patient coordinates of what a pixel shows."""
        raise NotImplementedError

    def shows(self, scan: OpenScan, row: MarkRow) -> bool:
        """Whether the chosen mark can be judged by this picture."""
        return False

    def page(self, scan: OpenScan, steps: int, *, alone: bool) -> None:
        """Positive steps are the wheel turned away from the reader."""

    def pan(self, scan: OpenScan, by_px: np.ndarray) -> None:
        """Move the picture with the pointer."""

    def zoom(self, scan: OpenScan, factor: float) -> None:
        """Magnify."""

    def drag(self, scan: OpenScan, by_px: np.ndarray) -> None:
        self.pan(scan, by_px)

    def click(self, scan: OpenScan, xy: np.ndarray) -> None:
        if (place := self.place_at(scan, xy)) is not None:
            self.focus.click(scan, place)

    def caliper_end(self, scan: OpenScan, xy: np.ndarray) -> np.ndarray | None:
        return self.place_at(scan, xy)

    def stretch_roi(self, scan: OpenScan, centre_xy: np.ndarray, rim_xy: np.ndarray) -> None:
        """Only slices have one."""

    def write_titles(self, pen: QtPen, scan: OpenScan, title: str, *, cleansed: bool) -> None:
        """Every picture says which position it shows, and whether its values are the scanner's."""
        words = f"{self.label_of(scan)}, {'cleansed' if cleansed else 'original'}"
        pen.write(5, 3, title, size=13)
        pen.write(5, 19, words, colour=CAUTION_RGB if cleansed else TEXT_RGB)

    def label_of(self, scan: OpenScan) -> str:
        """Never the file's name, which may be the patient's."""
        posture = self.session.position_of(scan).posture
        return posture.capitalize() if posture else f"Scan {self.session.scans.index(scan) + 1}, position not stated"

    def write_message(self, pen: QtPen, words: str) -> None:
        pen.write(self.width() / 2, self.height() / 2, words, "mm", size=13)

    def clear(self, painter: QPainter) -> None:
        painter.fillRect(self.rect(), Qt.GlobalColor.black)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            self.clear(painter)
            if (scan := self.scan) is None:
                return
            self.draw(pen := QtPen(painter), scan)
            if self._scan_of and self.focus.beside and scan is self.session.active:
                pen.frame(0, 0, self.width(), self.height(), CROSSHAIR_RGB)  # keys act on this one of the two
            if self.pointer is not None and (hint := _HINTS.get(self.focus.display.tool)):
                pen.write(self.width() / 2, 40, hint, "ma", CROSSHAIR_RGB)

    def _show_tool(self) -> None:
        self.setCursor(Qt.CursorShape.CrossCursor if self.focus.display.tool else Qt.CursorShape.ArrowCursor)

    def _set_window(self, by_px: np.ndarray) -> None:
        width, level = self.focus.display.window
        level = np.clip(level + _LEVEL_A_PIXEL * width * by_px[1], *_LEVELS_HU)
        self.focus.restyle(window=(float(np.clip(width * _WIDTH_A_PIXEL ** by_px[0], *_WIDTHS_HU)), float(level)))

    def _stretch_caliper(self, scan: OpenScan, xy: np.ndarray) -> None:
        self.focus.enter(scan)
        start, end = self.caliper_end(scan, self._pressed_at), self.caliper_end(scan, xy)
        if start is not None and end is not None:
            self.focus.stretch_ruler(np.array([start, end]))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        self.pointer = self._pressed_at = _position(event)
        self._has_dragged, self._before_click = False, None

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event is None or (scan := self.scan) is None:
            return
        before, xy = self.pointer, _position(event)
        buttons, keys, tool = event.buttons(), event.modifiers(), self.focus.display.tool
        if before is None or buttons == Qt.MouseButton.NoButton:
            self.pointer = xy
            self.update()
            return
        self._has_dragged |= bool(np.abs(xy - self._pressed_at).max() > _CLICK_WITHIN_PX)
        if not self._has_dragged:
            return
        self.pointer = xy
        if buttons & Qt.MouseButton.RightButton:
            self._set_window(xy - before)
        elif buttons & Qt.MouseButton.MiddleButton or keys & Qt.KeyboardModifier.ShiftModifier:
            self.pan(scan, xy - before)
        elif keys & Qt.KeyboardModifier.ControlModifier:
            self.zoom(scan, _ZOOM_A_PIXEL ** (before[1] - xy[1]))
        elif tool == Tool.CALIPER:
            self._stretch_caliper(scan, xy)
        elif tool == Tool.ROI:
            self.stretch_roi(scan, self._pressed_at, xy)
        else:
            self.drag(scan, xy - before)

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if event is None or event.button() != Qt.MouseButton.LeftButton or (scan := self.scan) is None:
            return
        tool = self.focus.display.tool
        if self._has_dragged and tool == Tool.CALIPER:
            self.focus.finish_ruler()
        elif self._has_dragged and tool == Tool.ROI:
            self.focus.restyle(tool=Tool.NONE)
        elif not self._has_dragged and tool not in (Tool.CALIPER, Tool.ROI):
            before = self.focus.remember()
            self._before_click = None if tool else lambda: self.focus.return_to(*before)
            self.click(scan, self._pressed_at)

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        if event and event.button() == Qt.MouseButton.LeftButton:
            if self._before_click:
                self._before_click()
            self._has_dragged, self._before_click = True, None  # so that its release is no click
            self.enlarged.emit()
        else:
            self.mousePressEvent(event)

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event is None or (scan := self.scan) is None:
            return
        # Some systems turn the wheel sideways while Shift is down.
        notches = (event.angleDelta().y() or event.angleDelta().x()) / _NOTCH
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom(scan, _ZOOM_A_NOTCH**notches)
            return
        self._wheel_left += notches  # a touchpad sends fractions
        if steps := int(self._wheel_left):
            self._wheel_left -= steps
            self.page(scan, steps, alone=bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))

    def leaveEvent(self, event: QEvent | None) -> None:
        self.pointer = self._before_click = None
        self.update()


def _position(event: QMouseEvent | None) -> np.ndarray:
    return np.array([event.pos().x(), event.pos().y()], float) if event else np.zeros(2)
