"""The selected polyp's eleven subbands, each with its histogram and fitted density."""

import numpy as np
from qtpy.QtCore import QPointF, QRect, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QVBoxLayout, QWidget
from skimage.segmentation import find_boundaries

from napari_polypcad.endoscopy.analysis import SMALLEST_POLYP_PX
from napari_polypcad.endoscopy.features.inspection import Band, Inspection, inspect_polyp
from napari_polypcad.endoscopy.nsct import BANDS, CHANNELS, FILTER_PAIRS
from napari_polypcad.widgets.controls import check_box, choice, pixmap, row
from napari_polypcad.widgets.endoscopy.layers import Layers
from napari_polypcad.widgets.endoscopy.style import ACCENT
from napari_polypcad.widgets.jobs import Worker

_COLUMNS, _ROWS, _TEXT_PX = 4, 3, 13


def _grey(band: Band) -> np.ndarray:
    levels = np.interp(band.coefficients, band.limits, (0, 255)).astype(np.uint8)
    return np.dstack([levels] * 3)


def outlined(inspection: Inspection) -> np.ndarray:
    rgb = inspection.crop.rgb.copy()
    rgb[find_boundaries(inspection.crop.mask, 2)] = (0, 255, 255)
    return rgb


class Mosaic(QWidget):
    """The polyp, then its lowpass and coarse bands; below them the medium and the fine ones."""

    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.inspection: Inspection | None = None
        self.caption = ""
        self.setMinimumHeight(280)
        self.setToolTip(
            "Each subband, and the histogram of its coefficients inside the outline with the fitted\n"
            "generalised Gaussian: α is its width and β its shape. Click a band to see it over the frame."
        )

    def _cell(self, place: int) -> QRect:
        width, height = self.width() // _COLUMNS, self.height() // _ROWS
        return QRect(place % _COLUMNS * width, place // _COLUMNS * height, width - 3, height - 3)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if self.inspection is None:
            return
        painter, centred = QPainter(self), Qt.AlignmentFlag.AlignCenter
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        font = painter.font()
        font.setPixelSize(10)
        painter.setFont(font)
        for place, band in enumerate((None, *self.inspection.bands)):
            cell = self._cell(place)
            side = min(cell.width(), round(0.72 * (cell.height() - 2 * _TEXT_PX)))
            tile = QRect(cell.center().x() - side // 2, cell.top() + _TEXT_PX, side, side)
            name = band.name if band else self.caption
            painter.drawText(QRect(cell.left() - 2, cell.top(), cell.width() + 4, _TEXT_PX), centred, name)
            painter.drawPixmap(tile, pixmap(_grey(band) if band else outlined(self.inspection)))
            if band:
                line = QRect(cell.left(), cell.bottom() - _TEXT_PX, cell.width(), _TEXT_PX)
                painter.drawText(line, centred, f"α {band.alpha:.2f}  β {band.beta:.2f}")
                _draw_histogram(
                    painter, QRectF(tile.left(), tile.bottom() + 3, side, line.top() - tile.bottom() - 3), band
                )
        painter.end()

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        for band in range(len(BANDS)):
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
    inspected = Signal()

    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.layers, self.session, self.worker = layers, layers.session, Worker(self)
        self.mosaic, self._band = Mosaic(), 3
        self.channel = choice(CHANNELS, "Y is brightness; Cb and Cr are colour", self._inspect)
        self.filters = choice(
            map(str, FILTER_PAIRS),
            "The pyramid and directional filters shown here. The class always uses those of its model.",
            self._inspect,
        )
        self.as_layers = check_box("As layers", "Put the subbands over the frame, as image layers", self._show_layers)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 1, 1)
        layout.setSpacing(4)
        layout.addWidget(row(self.channel, self.filters, self.as_layers, stretch=self.filters))
        layout.addWidget(self.mosaic, 1)
        self.mosaic.chosen.connect(self._choose_band)
        self.session.frame_changed.connect(self._inspect)
        self.worker.failed.connect(self.session.said)

    def _inspect(self, _: object = None) -> None:
        if not (frame := self.session.frame):
            self.worker.cancel()
            self._show((None, ""))
            return
        view, outlines, number = frame.analysis.view, frame.analysis.outlines, self.session.selected
        filters, channel = FILTER_PAIRS[self.filters.currentIndex()], self.channel.currentIndex()

        def work(_: object) -> tuple[Inspection, str]:
            mask = view.from_frame(outlines == number) & view.inside
            if number and np.count_nonzero(mask) >= SMALLEST_POLYP_PX:
                return inspect_polyp(view, mask, filters, channel), "polyp"
            return inspect_polyp(view, view.inside, filters, channel), "whole view"

        self.worker.start(work, self._show)

    def _show(self, result: tuple[Inspection | None, str]) -> None:
        self.mosaic.inspection, self.mosaic.caption = result
        self.mosaic.update()
        self._show_layers()
        self.inspected.emit()

    def _choose_band(self, band: int) -> None:
        self._band = band
        self._show_layers() if self.as_layers.isChecked() else self.as_layers.setChecked(True)

    def _show_layers(self, _: object = None) -> None:
        if self.as_layers.isChecked():
            self.layers.show_bands(self.mosaic.inspection, self._band)
        else:
            self.layers.remove_bands()
