"""A widget that shows an RGB array drawn to its size, and passes the mouse on in pixels."""

from collections.abc import Callable

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QMouseEvent, QPainter, QPaintEvent, QPixmap, QWheelEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_polypcad.widgets.controls import pixmap

_CLICK_WITHIN = 3


class PictureView(QWidget):
    """It draws only when it is seen, so a hidden view costs nothing."""

    pressed = Signal(float, float)
    dragged = Signal(float, float, float, float)
    """To x, y, by dx, dy."""
    released = Signal()
    clicked = Signal(float, float)
    scrolled = Signal(float, bool)
    """Notches, and whether Ctrl is down."""

    def __init__(self, draw: Callable[[int, int], np.ndarray | str], tooltip: str) -> None:
        """`draw(width, height)` returns the picture, or words to show in its place."""
        super().__init__()
        self._draw = draw
        self._shown: QPixmap | str | None = None
        self._drawn_size = self.size()
        self._last = self._first = np.zeros(2)
        self.setToolTip(tooltip)
        self.setMinimumSize(90, 70)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def redraw(self) -> None:
        self._shown = None
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if self._shown is None or self._drawn_size != self.size():
            drawn, self._drawn_size = self._draw(self.width(), self.height()), self.size()
            self._shown = drawn if isinstance(drawn, str) else pixmap(drawn)
        painter = QPainter(self)
        if isinstance(self._shown, str):
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            painter.setPen(Qt.GlobalColor.lightGray)
            painter.drawText(
                self.rect(), int(Qt.AlignmentFlag.AlignCenter) | int(Qt.TextFlag.TextWordWrap), self._shown
            )
        else:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawPixmap(self.rect(), self._shown)
        painter.end()

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        self._first = self._last = _position(event)
        self.pressed.emit(*self._last)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        before, self._last = self._last, _position(event)
        self.dragged.emit(*self._last, *(self._last - before))

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if np.abs(_position(event) - self._first).max() <= _CLICK_WITHIN:
            self.clicked.emit(*self._first)
        self.released.emit()

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event:
            self.scrolled.emit(
                event.angleDelta().y() / 120, bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
            )


def _position(event: QMouseEvent | None) -> np.ndarray:
    return np.array([event.pos().x(), event.pos().y()], float) if event else np.zeros(2)
