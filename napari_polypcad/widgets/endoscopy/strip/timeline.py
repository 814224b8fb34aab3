"""A clip's timeline, with a bar for each polyp. It zooms from the whole examination to single frames."""

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QPolygonF, QWheelEvent
from qtpy.QtWidgets import QWidget

from napari_polypcad.endoscopy.reporting.wording import caption, clock, lesion_colour
from napari_polypcad.endoscopy.review.lesions import Lesion
from napari_polypcad.widgets.endoscopy.state.session import Session

_RULER_PX, _LANES_PX, _FAINT_PX, _OVERVIEW_PX = 20, 42, 8, 10
_FEWEST_LANES = 2
_NARROWEST_PX, _LETTERS_PX = 5, 11
_SHORTEST_S = 1.0
_ZOOM_STEP = 1.5
_TICKS_S = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600)
_TICK_GAP_PX = 70
_PLAYHEAD, _FLAWED = QColor("#56b4e9"), QColor("#e03030")


class Timeline(QWidget):
    """From the top: the ruler, lanes of polyps, a thin one of doubted and rejected marks, and the whole clip."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.start_s, self.length_s = 0.0, _SHORTEST_S
        """The stretch that is shown."""
        self._clip: object = None
        self._backdrop: QPixmap | None = None
        self._dragging = ""
        self.setFixedHeight(_RULER_PX + _LANES_PX + _FAINT_PX + _OVERVIEW_PX + 4)
        self.setToolTip(
            "Drag to move through the video; click a bar for its key frame (◆).\n"
            "The wheel, + and − zoom. The strip at the bottom is the whole video: drag it to scroll.\n"
            "Yellow: neoplastic. Green: non-neoplastic. Violet: uncertain. Thin grey: doubtful or rejected.\n"
            "Red on the ruler: frames that could not be judged."
        )
        session.moved.connect(self._follow)
        session.changed.connect(self._redraw)

    @property
    def _total_s(self) -> float:
        """To the end of the last frame."""
        seconds = self.session.seconds
        return float(2 * seconds[-1] - seconds[-2]) or _SHORTEST_S if len(seconds) > 1 else _SHORTEST_S

    def _redraw(self) -> None:
        self._backdrop = None
        self.update()

    def _show_stretch(self, start_s: float, length_s: float) -> None:
        self.length_s = min(max(length_s, _SHORTEST_S), self._total_s)
        self.start_s = min(max(start_s, 0), self._total_s - self.length_s)
        self._redraw()

    def _follow(self) -> None:
        session = self.session
        if not len(session.seconds):
            return
        now = float(session.seconds[session.index])
        if self._clip != session.source:
            self._clip = session.source
            self._show_stretch(0, self._total_s)
        elif not self.start_s <= now <= self.start_s + self.length_s:
            self._show_stretch(now - self.length_s / 4, self.length_s)
        self.update()

    def zoom(self, steps: float, about_s: float | None = None) -> None:
        if len(self.session.seconds):
            about_s = float(self.session.seconds[self.session.index]) if about_s is None else about_s
            length_s = min(max(self.length_s / _ZOOM_STEP**steps, _SHORTEST_S), self._total_s)
            self._show_stretch(about_s - (about_s - self.start_s) * length_s / self.length_s, length_s)

    def x_of(self, seconds: float) -> float:
        return float((seconds - self.start_s) / self.length_s * self.width())

    def _seconds_at(self, x: float) -> float:
        return self.start_s + x / self.width() * self.length_s

    def _span_s(self, lesion: Lesion) -> tuple[float, float]:
        (first, last), seconds = lesion.span, self.session.seconds
        return float(seconds[first]), float(seconds[last + 1]) if last + 1 < len(seconds) else self._total_s

    def bars(self) -> list[tuple[QRectF, Lesion]]:
        """Those in sight. Each polyp takes the first free lane, and lanes narrow so that no bar hides another."""
        bars, laned = [], []
        lane_ends: list[float] = []
        lesions = self.session.lesions_in_order() if len(self.session.seconds) else []
        for lesion in sorted(lesions, key=lambda each: each.span):
            left, right = map(self.x_of, self._span_s(lesion))
            right = max(right, left + _NARROWEST_PX)
            if right <= 0 or left >= self.width():
                continue
            if lesion.ignorable or lesion.rejected:
                bars.append((QRectF(left, _RULER_PX + 1 + _LANES_PX, right - left - 1, _FAINT_PX - 2), lesion))
                continue
            lane = next((lane for lane, end in enumerate(lane_ends) if end <= left), len(lane_ends))
            lane_ends[lane : lane + 1] = [right]
            laned.append((left, right, lane, lesion))
        height = _LANES_PX / max(len(lane_ends), _FEWEST_LANES)
        for left, right, lane, lesion in laned:
            bars.append((QRectF(left, _RULER_PX + 1 + lane * height, right - left - 1, max(height - 1, 1)), lesion))
        return bars

    def _draw_ruler(self, painter: QPainter) -> None:
        painter.fillRect(QRectF(0, 0, self.width(), _RULER_PX), QColor(128, 128, 128, 70))
        fitting = (step for step in _TICKS_S if step / self.length_s * self.width() >= _TICK_GAP_PX)
        step = next(fitting, _TICKS_S[-1])
        for seconds in np.arange(self.start_s // step * step, self.start_s + self.length_s, step):
            painter.fillRect(QRectF(self.x_of(seconds), 4, 1, _RULER_PX - 4), QColor("gray"))
            painter.drawText(QPointF(self.x_of(seconds) + 4, 13), clock(seconds, int(step < 1)))
        if case := self.session.case:
            columns = (self.session.seconds[list(case.search.flawed)] - self.start_s) / self.length_s * self.width()
            frame_px = max(1, self._total_s / len(self.session.seconds) / self.length_s * self.width() + 1)
            for x in np.unique(np.clip(columns, -frame_px, self.width()).astype(int)):
                painter.fillRect(QRectF(x, _RULER_PX - 3, frame_px, 3), _FLAWED)

    def _draw_lesions(self, painter: QPainter) -> None:
        session, case = self.session, self.session.case
        top, scale = self.height() - _OVERVIEW_PX, self.width() / self._total_s
        painter.fillRect(
            QRectF(self.start_s * scale, top, self.length_s * scale, _OVERVIEW_PX), QColor(128, 128, 128, 110)
        )
        if case is None:
            return
        for lesion in (each for each in case.lesions if not each.ignorable and not each.rejected):
            start_s, end_s = self._span_s(lesion)
            place = QRectF(start_s * scale, top + 3, max((end_s - start_s) * scale, 2), _OVERVIEW_PX - 6)
            painter.fillRect(place, QColor(lesion_colour(case, lesion)))
        for bar, lesion in self.bars():
            painter.fillRect(bar, QColor(lesion_colour(case, lesion)))
            if bar.height() >= _LETTERS_PX:
                self._draw_caption(painter, bar, caption(case, lesion), lesion)
            if lesion.number == session.selected:
                painter.setPen(QPen(QColor("white"), 2))
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawRect(bar)

    def _draw_caption(self, painter: QPainter, bar: QRectF, words: str, lesion: Lesion) -> None:
        """And the key frame's diamond, which the words keep clear of."""
        x, y = self.x_of(self.session.seconds[lesion.key_index]), bar.center().y()
        seen = bar.intersected(QRectF(self.rect()))
        painter.setPen(QColor("black"))
        if bar.width() > 6 * _NARROWEST_PX and seen.left() <= x <= seen.right():
            painter.setBrush(QColor("black"))
            painter.drawPolygon(QPolygonF([QPointF(x - 4, y), QPointF(x, y - 4), QPointF(x + 4, y), QPointF(x, y + 4)]))
            seen.setLeft(x + 4) if x < seen.center().x() else seen.setRight(x - 4)
        texts = (words, str(lesion.number))
        fitting = next((text for text in texts if painter.fontMetrics().horizontalAdvance(text) < seen.width()), "")
        painter.drawText(seen, Qt.AlignmentFlag.AlignCenter, fitting)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        """All but the playhead is drawn once, so that playing costs little."""
        session, ratio = self.session, self.devicePixelRatioF()
        if not len(session.seconds):
            return
        if self._backdrop is None or self._backdrop.size() != self.size() * ratio:
            self._backdrop = QPixmap(self.size() * ratio)
            self._backdrop.setDevicePixelRatio(ratio)
            self._backdrop.fill(QColor(128, 128, 128, 30))
            painter, font = QPainter(self._backdrop), self.font()
            font.setPixelSize(_LETTERS_PX)
            painter.setFont(font)
            painter.setPen(self.palette().color(self.foregroundRole()))
            self._draw_ruler(painter)
            self._draw_lesions(painter)
            painter.end()
        painter = QPainter(self)
        painter.drawPixmap(0, 0, self._backdrop)
        painter.fillRect(
            QRectF(self.x_of(session.seconds[session.index]), 0, 2, self.height() - _OVERVIEW_PX), _PLAYHEAD
        )
        painter.end()

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event is None:
            return
        hits = [lesion for bar, lesion in self.bars() if bar.adjusted(-2, -1, 2, 1).contains(QPointF(event.pos()))]
        self._dragging = "" if hits else "view" if event.pos().y() >= self.height() - _OVERVIEW_PX else "playhead"
        if hits:
            self.session.go_to(self.session.position, hits[-1].key_index, hits[-1].number)
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        session = self.session
        if event is None or not len(session.seconds):
            return
        if self._dragging == "view":
            self._show_stretch(event.pos().x() / self.width() * self._total_s - self.length_s / 2, self.length_s)
        elif self._dragging == "playhead":
            index = max(int(np.searchsorted(session.seconds, self._seconds_at(event.pos().x()), "right")) - 1, 0)
            if index != session.index:
                session.go_to(session.position, index)

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event:
            sideways, upwards = event.angleDelta().x() / 120, event.angleDelta().y() / 120
            self.zoom(upwards, self._seconds_at(event.position().x()))
            self._show_stretch(self.start_s - sideways * self.length_s / 10, self.length_s)
