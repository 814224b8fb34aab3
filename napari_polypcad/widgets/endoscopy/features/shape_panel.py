"""The selected polyp's mask, its polar raster and its generic Fourier descriptor."""

from functools import partial

import numpy as np
from qtpy.QtCore import QRect, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QShowEvent
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_polypcad.widgets.controls import button, pixmap, row
from napari_polypcad.widgets.endoscopy.features.subband_panel import ACCENT, caption_of
from napari_polypcad.widgets.endoscopy.features.window import RANGES, FeatureWindow, pin_button

_TEXT_PX, _GAP_PX = 20, 6
_CENTRED = Qt.AlignmentFlag.AlignCenter


class ShapePanel(QWidget):
    def __init__(self, features: FeatureWindow) -> None:
        super().__init__()
        self.inspector = features.inspector
        ranges = button(
            "Against each class…", "α, β and the GFD beside each class's range", partial(features.open, RANGES)
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.addStretch()
        layout.addWidget(row(ranges, pin_button(self.inspector), stretch=ranges))
        self.setToolTip(
            "The polar raster unrolls the mask about its centroid: distance runs down, angle across.\n"
            "The GFD holds the magnitudes of its Fourier transform, which do not change with size or turning."
        )
        self.inspector.lookers.append(self.isVisible)
        self.inspector.inspected.connect(self.update)

    def showEvent(self, event: QShowEvent | None) -> None:
        self.inspector.renew()

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if (inspection := self.inspector.inspection) is None:
            return
        painter, side = QPainter(self), min((self.width() - 3 * _GAP_PX) // 3, self.height() // 3)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        pictures = (
            (caption_of(self.inspector), inspection.crop.mask, QRect(_GAP_PX, _TEXT_PX, side, side)),
            (
                "polar raster",
                inspection.polar,
                QRect(side + 2 * _GAP_PX, _TEXT_PX, self.width() - side - 3 * _GAP_PX, side),
            ),
        )
        for name, values, place in pictures:
            painter.drawText(QRect(place.left(), 0, place.width(), _TEXT_PX), _CENTRED, name)
            painter.drawPixmap(place, pixmap(np.dstack([(255 * values).astype(np.uint8)] * 3)))
        top = side + _TEXT_PX + 2 * _GAP_PX
        painter.drawText(QRect(0, top, self.width(), _TEXT_PX), _CENTRED, "GFD: radial (ρ) by angular (φ) frequency")
        self._draw_descriptor(painter, inspection.descriptor, top + _TEXT_PX)
        painter.end()

    def _draw_descriptor(self, painter: QPainter, descriptor: np.ndarray, top: int) -> None:
        font = painter.font()
        font.setPixelSize(11)
        painter.setFont(font)
        width = (self.width() - _GAP_PX) / (descriptor.shape[1] + 1)
        height = min(width, (self.height() - top - _TEXT_PX - _GAP_PX) / len(descriptor))
        for phi in range(descriptor.shape[1]):
            painter.drawText(QRectF((phi + 1) * width, top, width, _TEXT_PX), _CENTRED, f"φ {phi}")
        for (rho, phi), value in np.ndenumerate(descriptor):
            cell = QRectF((phi + 1) * width, top + _TEXT_PX + rho * height, width - 1, height - 1)
            colour = QColor(ACCENT)
            colour.setAlphaF(0.7 * float(np.sqrt(min(value, 1))))
            painter.fillRect(cell, colour)
            painter.drawText(cell, _CENTRED, f"{value:.2f}")
            if phi == 0:
                painter.drawText(cell.translated(-width, 0), _CENTRED, f"ρ {rho}")
