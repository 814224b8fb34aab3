"""Qt's `Pen`: smooth lines and lettering at the screen's own resolution."""

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPen

from napari_polypcad.ct.pictures.drawing import RGB, TEXT_RGB

_FORMATS = {1: QImage.Format.Format_Grayscale8, 3: QImage.Format.Format_RGB888, 4: QImage.Format.Format_RGBA8888}
_BACKING = QColor(0, 0, 0, 150)


def as_image(pixels: np.ndarray) -> QImage:
    """A copy of grey, RGB or RGBA uint8 pixels, in the format that Qt draws fastest."""
    pixels = np.ascontiguousarray(np.atleast_3d(pixels))
    height, width, channels = pixels.shape
    image = QImage(pixels.data, width, height, channels * width, _FORMATS[channels])  # type: ignore[call-overload]
    return image.convertToFormat(
        QImage.Format.Format_ARGB32_Premultiplied if channels == 4 else QImage.Format.Format_RGB32
    )


class QtPen:
    """Like an array's, its whole coordinates are the middles of pixels."""

    def __init__(self, painter: QPainter) -> None:
        self.painter = painter
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.translate(0.5, 0.5)

    def picture(self, image: QImage, x: float, y: float, width: float, height: float) -> None:
        self.painter.drawImage(QRectF(x - 0.5, y - 0.5, width, height), image)

    def _dip(self, colour: RGB, width: float, opacity: float = 1.0, *, dashed: bool = False) -> None:
        style = Qt.PenStyle.DotLine if dashed else Qt.PenStyle.SolidLine
        self.painter.setPen(QPen(QColor(*colour, round(255 * opacity)), width, style, Qt.PenCapStyle.RoundCap))

    def lines(self, ends: np.ndarray, colour: RGB, width: float = 1.0, opacity: float = 1.0) -> None:
        if len(ends):
            self._dip(colour, width, opacity)
            lines = [QLineF(*line) for line in np.reshape(ends, (-1, 4)).tolist()]
            self.painter.drawLines(lines)  # type: ignore[call-overload]

    def ring(self, xy: np.ndarray, radius: float, colour: RGB, width: float = 1.5, *, dashed: bool = False) -> None:
        self._dip(colour, width, dashed=dashed)
        self.painter.drawEllipse(QPointF(*map(float, xy)), float(radius), float(radius))

    def frame(self, x: float, y: float, width: float, height: float, colour: RGB) -> None:
        self._dip(colour, 1)
        self.painter.drawRect(QRectF(x, y, width - 1, height - 1))

    def write(self, x: float, y: float, words: str, anchor: str = "la", colour: RGB = TEXT_RGB, size: int = 12) -> None:
        if not words:
            return
        font = self.painter.font()
        font.setPixelSize(size)
        self.painter.setFont(font)
        metrics = self.painter.fontMetrics()
        width, height = metrics.horizontalAdvance(words), metrics.height()
        left, top = round(x - width * "lmr".index(anchor[0]) / 2), round(y - height * "amd".index(anchor[1]) / 2)
        self.painter.fillRect(QRectF(left - 2.5, top - 0.5, width + 4, height), _BACKING)
        self.painter.setPen(QColor(*colour))
        self.painter.drawText(QPointF(left - 0.5, top - 0.5 + metrics.ascent()), words)

    def legend(self, right: float, bottom: float, colours: dict[str, RGB]) -> None:
        for n, (words, colour) in enumerate(reversed(colours.items())):
            self.write(right, bottom - 15 * n, f"{words} ■", "rd", colour, 11)
