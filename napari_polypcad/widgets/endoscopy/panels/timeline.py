"""A clip from end to end, with a bar for each polyp."""

import numpy as np
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from napari_polypcad.endoscopy.records import Row
from napari_polypcad.widgets.endoscopy.results import Results
from napari_polypcad.widgets.endoscopy.style import ACCENT, colour_of

_LANES, _LANE_PX, _RULER_PX, _NARROWEST_PX = 3, 13, 20, 5


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds, 1), 60)
    return f"{minutes:.0f}:{rest:04.1f}"


class Timeline(QWidget):
    def __init__(self, results: Results) -> None:
        super().__init__()
        self.results, self.session = results, results.session
        self._scrubbing = False
        self.setFixedHeight(_LANES * _LANE_PX + _RULER_PX + 2)
        self.setToolTip(
            "Click a polyp's bar for its best view, or drag along the ruler.\nOrange: neoplastic. Green: "
            "non-neoplastic. Yellow: uncertain. Grey: no class.\nRed on the ruler: frames that could not be judged."
        )
        self.session.moved.connect(self._renew)
        results.changed.connect(self.update)
        self.hide()

    def _renew(self) -> None:
        self.setVisible(len(self.session.seconds) > 0)
        self.update()

    def _x(self, seconds: float | np.ndarray) -> np.ndarray:
        return np.asarray(seconds) / max(self.session.seconds[-1], 1e-3) * (self.width() - _NARROWEST_PX)

    def bars(self) -> list[tuple[QRectF, Row]]:
        """Polyps with a class come first, and so take the upper lanes."""
        bars: list[tuple[QRectF, Row]] = []
        taken = np.zeros((_LANES, self.width() + 1), int)
        for row in self.results.rows.get(self.session.position, []) if len(self.session.seconds) else []:
            if row.from_s is not None and row.to_s is not None:
                left, right = int(self._x(row.from_s)), int(self._x(row.to_s)) + _NARROWEST_PX
                lane = int(taken[:, left:right].sum(axis=1).argmin())
                taken[lane, left:right] += 1
                bars.append((QRectF(left, 1 + lane * _LANE_PX, right - left, _LANE_PX - 1), row))
        return bars

    def paintEvent(self, event: QPaintEvent | None) -> None:
        session = self.session
        if not len(session.seconds):
            return
        painter, ruler = QPainter(self), QRectF(0, self.height() - _RULER_PX, self.width(), _RULER_PX)
        font = painter.font()
        font.setPixelSize(11)
        painter.setFont(font)
        painter.fillRect(self.rect(), QColor(128, 128, 128, 35))
        painter.fillRect(ruler, QColor(128, 128, 128, 70))
        if clip := self.results.clips.get(session.position):
            skipped = session.seconds[[index for index, flaw in clip.flaws.items() if flaw]]
            for x in np.unique(self._x(skipped).astype(int)):
                painter.fillRect(QRectF(x, ruler.top(), max(1, self.width() / len(clip.flaws)), 3), QColor("#e03030"))
        words = f"{clock(session.seconds[session.index])} of {clock(session.seconds[-1])}, frame {session.index}"
        painter.drawText(ruler, Qt.AlignmentFlag.AlignCenter, words + ("" if clip else ", not searched"))
        painter.setPen(QColor("black"))
        for bar, row in reversed(self.bars()):
            painter.fillRect(bar, QColor(colour_of(row.reader_label or row.label)))
            texts = (f"{row.polyp} {row.reader_label or row.label or ''}", str(row.polyp), "")
            fitting = next(text for text in texts if painter.fontMetrics().horizontalAdvance(text) < bar.width())
            painter.drawText(bar, Qt.AlignmentFlag.AlignCenter, fitting)
        painter.fillRect(
            QRectF(float(self._x(session.seconds[session.index])) + 1, 0, 2, self.height()), QColor(ACCENT)
        )
        painter.end()

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        hit = next((row for bar, row in self.bars() if event and bar.contains(event.pos().x(), event.pos().y())), None)
        self._scrubbing = hit is None
        if hit:
            self.session.go_to(self.session.position, hit.best_index or 0, hit.centre)
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event and self._scrubbing and len(self.session.seconds):
            index = int(np.abs(self._x(self.session.seconds) + 2 - event.pos().x()).argmin())
            if index != self.session.index:
                self.session.go_to(self.session.position, index)
