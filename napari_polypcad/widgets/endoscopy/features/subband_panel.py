"""The selected polyp's subbands, each with its histogram and fitted density."""

from functools import partial

import numpy as np
from qtpy.QtCore import QPointF, QRect, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF, QShowEvent
from qtpy.QtWidgets import QVBoxLayout, QWidget
from skimage.segmentation import find_boundaries

from napari_polypcad.endoscopy.features.inspection import LEVEL_CHOICES, Band, Inspection
from napari_polypcad.endoscopy.nsct import CHANNELS, FILTER_PAIRS
from napari_polypcad.endoscopy.reporting.features import Decomposition
from napari_polypcad.widgets.controls import button, check_box, choice, pixmap, row, text_label
from napari_polypcad.widgets.endoscopy.canvas.band_layers import remove_bands, show_bands
from napari_polypcad.widgets.endoscopy.canvas.layers import Layers
from napari_polypcad.widgets.endoscopy.features.inspector import Inspector
from napari_polypcad.widgets.endoscopy.features.window import RANGES, SUBBAND, FeatureWindow, pin_button

ACCENT = "#56b4e9"
_COLUMNS, _TEXT_PX = 4, 13


def _grey(band: Band) -> np.ndarray:
    levels = np.interp(band.coefficients, band.limits, (0, 255)).astype(np.uint8)
    return np.dstack([levels] * 3)


def _outlined(inspection: Inspection) -> np.ndarray:
    rgb = inspection.crop.rgb.copy()
    rgb[find_boundaries(inspection.crop.mask, 2)] = (0, 255, 255)
    return rgb


def caption_of(inspector: Inspector) -> str:
    return "polyp" if inspector.selected and inspector.selected.region else "whole view"


class Mosaic(QWidget):
    """The polyp, then its bands from the lowpass to the finest."""

    chosen = Signal(int)

    def __init__(self, inspector: Inspector) -> None:
        super().__init__()
        self.inspector = inspector
        inspector.inspected.connect(self.update)
        self.setMinimumHeight(280)
        self.setToolTip(
            "Each subband, and the histogram of its coefficients inside the outline with the fitted\n"
            "generalised Gaussian: α is its width and β its shape. Click a band to enlarge it."
        )

    @property
    def _band_count(self) -> int:
        return len(self.inspector.inspection.bands) if self.inspector.inspection else 0

    def _cell(self, place: int) -> QRect:
        width = self.width() // _COLUMNS
        height = min(self.height() // (self._band_count // _COLUMNS + 1), 2 * width)
        return QRect(place % _COLUMNS * width, place // _COLUMNS * height, width - 3, height - 3)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if (inspection := self.inspector.inspection) is None:
            return
        painter, centred = QPainter(self), Qt.AlignmentFlag.AlignCenter
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        font = painter.font()
        font.setPixelSize(10)
        painter.setFont(font)
        for place, band in enumerate((None, *inspection.bands)):
            cell = self._cell(place)
            side = min(cell.width(), round(0.72 * (cell.height() - 2 * _TEXT_PX)))
            tile = QRect(cell.center().x() - side // 2, cell.top() + _TEXT_PX, side, side)
            name = band.name if band else caption_of(self.inspector)
            painter.drawText(QRect(cell.left() - 2, cell.top(), cell.width() + 4, _TEXT_PX), centred, name)
            painter.drawPixmap(tile, pixmap(_grey(band) if band else _outlined(inspection)))
            if band:
                line = QRect(cell.left(), cell.bottom() - _TEXT_PX, cell.width(), _TEXT_PX)
                painter.drawText(line, centred, f"α {band.alpha:.2f}  β {band.beta:.2f}")
                _draw_histogram(
                    painter, QRectF(tile.left(), tile.bottom() + 3, side, line.top() - tile.bottom() - 3), band
                )
        painter.end()

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        for band in range(self._band_count):
            if event and self._cell(band + 1).contains(event.pos()):
                self.chosen.emit(band)


def _draw_histogram(painter: QPainter, area: QRectF, band: Band) -> None:
    scale, step = area.height() / max(band.histogram.max(), band.fitted.max()), area.width() / len(band.histogram)
    lefts = area.left() + step * np.arange(len(band.histogram))
    for left, height in zip(lefts, band.histogram * scale, strict=True):
        painter.fillRect(QRectF(left, area.bottom() - height, step, height), QColor(ACCENT))
    painter.save()
    painter.setPen(QPen(QColor("#ff7f2a"), 1.3))
    painter.drawPolyline(QPolygonF(list(map(QPointF, lefts + step / 2, area.bottom() - band.fitted * scale))))
    painter.restore()


class SubbandPanel(QWidget):
    def __init__(self, features: FeatureWindow, layers: Layers) -> None:
        super().__init__()
        self.features, self.layers, self.inspector = features, layers, features.inspector
        self.mosaic, self.note = Mosaic(self.inspector), text_label()
        self.channel = choice(CHANNELS, "Y is brightness; Cb and Cr are colour", self._choose)
        self.channel.setFixedWidth(56)
        self.filters = choice(map(str, FILTER_PAIRS), "The pyramid filter and the directional filter", self._choose)
        self.levels = choice(
            (f"levels {', '.join(map(str, levels))}" for levels in LEVEL_CHOICES),
            "For each scale, from coarse to fine: a level of n gives 2ⁿ directions",
            self._choose,
        )
        self.levels.setFixedWidth(140)
        self.as_layers = check_box("As layers", "Put the subbands over the frame, as image layers", self._toggle_layers)
        ranges = button(
            "Against each class…", "α, β and the GFD beside each class's range", partial(features.open, RANGES)
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.setSpacing(4)
        layout.addWidget(row(self.channel, self.filters, self.levels, stretch=self.filters))
        layout.addWidget(self.note)
        layout.addWidget(self.mosaic, 1)
        layout.addWidget(row(self.as_layers, ranges, pin_button(self.inspector), stretch=ranges))
        self.note.hide()
        self.mosaic.chosen.connect(self._choose_band)
        self.inspector.lookers.append(lambda: self.isVisible() or self.as_layers.isChecked())
        self.inspector.inspected.connect(self.show_layers)

    def showEvent(self, event: QShowEvent | None) -> None:
        self.inspector.renew()

    def _choose(self, _: object = None) -> None:
        decomposition = Decomposition(
            FILTER_PAIRS[self.filters.currentIndex()], LEVEL_CHOICES[self.levels.currentIndex()]
        )
        self.note.setText(f"For looking only. The class does not follow: the model was trained with {Decomposition()}.")
        self.note.setVisible(decomposition != Decomposition())
        self.inspector.choose(decomposition, self.channel.currentIndex())

    def _choose_band(self, band: int) -> None:
        self.inspector.choose_band(band)
        if not self.as_layers.isChecked():
            self.features.open(SUBBAND)

    def _toggle_layers(self, _: bool) -> None:
        self.inspector.renew()
        self.show_layers()

    def show_layers(self) -> None:
        if self.as_layers.isChecked():
            show_bands(self.layers, self.inspector.inspection, self.inspector.band)
        else:
            remove_bands(self.layers)
