"""What a playing clip is shown on.

Without a graphics card, napari's canvas is too slow for video, and so is any widget that lies on it, since OpenGL puts
the two together. So the canvas is covered by a native window, which costs a sixth of that.
"""

import napari
import numpy as np
from qtpy.QtCore import QObject, QPoint, QRect, Qt
from qtpy.QtGui import QPainter, QPaintEvent, QPixmap, QRasterWindow
from qtpy.QtWidgets import QMainWindow, QWidget

from napari_polypcad.widgets.controls import pixmap
from napari_polypcad.widgets.endoscopy.state.player import Player
from napari_polypcad.widgets.napari_canvas import drawing_surface


class _Surface(QRasterWindow):
    """The mouse goes through to the canvas, so the picture can be zoomed and moved while it plays."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self.camera, self.picture = viewer.scene.camera, QPixmap()
        self.setFlag(Qt.WindowType.WindowTransparentForInput)
        self.setFlag(Qt.WindowType.WindowDoesNotAcceptFocus)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        painter, (row, column) = QPainter(self), self.camera.center[-2:]
        painter.fillRect(0, 0, self.width(), self.height(), Qt.GlobalColor.black)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.translate(self.width() / 2, self.height() / 2)
        painter.scale(self.camera.zoom, self.camera.zoom)
        painter.translate(-column - 0.5, -row - 0.5)
        painter.drawPixmap(0, 0, self.picture)
        painter.end()


class Screen(QObject):
    """It is shown only while a clip plays."""

    def __init__(self, viewer: napari.Viewer, player: Player, window: QMainWindow) -> None:
        super().__init__(player)
        self.viewer, self.window = viewer, window
        self.surface: _Surface | None = None
        self._holder: QWidget | None = None
        player.frame_due.connect(self._show)
        player.toggled.connect(self._take_down)

    @property
    def canvas(self) -> QWidget:
        return drawing_surface(self.window)

    def _show(self, pixels: np.ndarray) -> None:
        if self.surface is None or self._holder is None:
            self.surface = _Surface(self.viewer)
            self._holder = QWidget.createWindowContainer(self.surface, self.window)
            assert self._holder is not None
            self._holder.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            self._holder.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        canvas = self.canvas
        self.surface.picture = pixmap(pixels)
        self._holder.setGeometry(QRect(canvas.mapTo(self.window, QPoint(0, 0)), canvas.size()))
        if self._holder.isHidden():
            self._holder.show()
            self.surface.raise_()
        self.surface.update()

    def _take_down(self) -> None:
        if self._holder is not None:
            self._holder.hide()

    def release(self) -> None:
        if self._holder is not None:
            self._holder.deleteLater()
