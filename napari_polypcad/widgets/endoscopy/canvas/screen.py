"""What a playing clip is shown on. It covers napari's canvas, which without a graphics card is too slow for video."""

import napari
import numpy as np
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QPainter, QPaintEvent, QPixmap
from qtpy.QtWidgets import QMainWindow, QOpenGLWidget, QWidget  # type: ignore[attr-defined]

from napari_polypcad.widgets.controls import pixmap
from napari_polypcad.widgets.endoscopy.state.player import Player


class Screen(QWidget):
    """The mouse goes through to the canvas, so the picture can be zoomed and moved while it plays."""

    def __init__(self, viewer: napari.Viewer, player: Player, window: QMainWindow) -> None:
        centre = window.centralWidget()
        super().__init__(centre and centre.findChild(QOpenGLWidget))
        self.camera, self.picture = viewer.scene.camera, QPixmap()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.hide()
        player.frame_due.connect(self._show)
        player.toggled.connect(self.hide)

    def _show(self, pixels: np.ndarray) -> None:
        self.picture = pixmap(pixels)
        if canvas := self.parentWidget():
            self.setGeometry(canvas.rect())
        self.show()
        self.update()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        painter, (row, column) = QPainter(self), self.camera.center[-2:]
        painter.fillRect(self.rect(), Qt.GlobalColor.black)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.translate(QRectF(self.rect()).center())
        painter.scale(self.camera.zoom, self.camera.zoom)
        painter.translate(-column - 0.5, -row - 0.5)
        painter.drawPixmap(0, 0, self.picture)
        painter.end()
