"""A thumbnail of each file, which shows whether it is reviewed and whether the reader disagreed with the model."""

from collections import OrderedDict
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from qtpy.QtCore import QAbstractListModel, QModelIndex, QRect, QRectF, QSize, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QAbstractItemView, QListView, QStyledItemDelegate, QStyleOptionViewItem

from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.reporting.wording import lesion_colour
from napari_polypcad.endoscopy.review.searches import read_frame
from napari_polypcad.endoscopy.sources.finding import Source
from napari_polypcad.errors import InputError
from napari_polypcad.widgets.controls import pixmap
from napari_polypcad.widgets.endoscopy.state.session import Session
from napari_polypcad.widgets.jobs import Worker

DONE, DISAGREED, UNREADABLE = "reviewed", "reviewed, and you differ from the model", "cannot be read"
_BADGES = {DONE: ("✓", "#1a7f45"), DISAGREED: ("≠", "#c2185b"), UNREADABLE: ("!", "#8c1d18")}
_CELL = QSize(80, 62)
_BADGE_PX, _DOT_PX, _SCROLL_BAR_PX = 18, 8, 14
_KEPT_THUMBNAILS, _MOST_IN_SIGHT, _AT_ONCE = 1000, 60, 4
_CURRENT_COLOUR = "#56b4e9"


def _thumbnail(source: Source) -> np.ndarray:
    with suppress(InputError):
        picture = Image.fromarray(read_frame(source, len(source.seconds) // 2 if isinstance(source, Clip) else 0))
        picture.thumbnail((2 * _CELL.width(), 2 * _CELL.height()))
        return np.asarray(picture)
    return np.zeros((3, 4, 3), np.uint8)


class _Files(QAbstractListModel):
    """Thumbnails are made only for the files that are painted."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.library, self.worker = session.library, Worker(self)
        self._thumbnails: OrderedDict[int, QPixmap] = OrderedDict()
        self._wanted: list[int] = []
        self.library.opened.connect(self._reset)

    def _reset(self) -> None:
        self.beginResetModel()
        self.worker.cancel()
        self._thumbnails, self._wanted = OrderedDict(), []
        self.endResetModel()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.library.batch.sources)

    def status(self, position: int) -> str | None:
        if case := self.library.cases.get(position):
            return (DISAGREED if any(map(case.disagrees, case.lesions)) else DONE) if case.done else None
        return UNREADABLE if position in self.library.errors else None

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        if role != Qt.ItemDataRole.ToolTipRole:
            return None
        name = Path(self.library.batch.sources[index.row()].name).name
        return f"<p style='white-space: pre'>{escape(name)}: {self.status(index.row()) or 'not reviewed'}</p>"

    def thumbnail(self, position: int) -> QPixmap | None:
        if position not in self._thumbnails and position not in self._wanted:
            self._wanted = [*self._wanted[-_MOST_IN_SIGHT:], position]  # those that were scrolled past are dropped
            self._make_more({})
        return self._thumbnails.get(position)

    def _make_more(self, made: dict[int, np.ndarray]) -> None:
        for position, pixels in made.items():
            self._thumbnails[position] = pixmap(pixels)
            self.dataChanged.emit(self.index(position), self.index(position))
        while len(self._thumbnails) > _KEPT_THUMBNAILS:
            self._thumbnails.popitem(last=False)
        self._wanted = [position for position in self._wanted if position not in made]
        if self._wanted and not self.worker.busy:
            sources = {position: self.library.batch.sources[position] for position in self._wanted[:_AT_ONCE]}
            self.worker.start(lambda _: {at: _thumbnail(source) for at, source in sources.items()}, self._make_more)


class _Cell(QStyledItemDelegate):
    def __init__(self, files: _Files, session: Session) -> None:
        super().__init__(files)
        self.files, self.session = files, session

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex) -> QSize:
        return _CELL

    def paint(self, painter: QPainter | None, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        assert painter is not None
        position, cell, library = index.row(), option.rect.adjusted(2, 2, -2, -2), self.session.library
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(cell, QColor("black"))
        if picture := self.files.thumbnail(position):
            place = QRect(cell.topLeft(), picture.size().scaled(cell.size(), Qt.AspectRatioMode.KeepAspectRatio))
            place.moveCenter(cell.center())
            painter.drawPixmap(place, picture)
        words = f"{position + 1}{' ▶' if isinstance(library.batch.sources[position], Clip) else ''}"
        _tag(
            painter,
            QRect(cell.left(), cell.top(), painter.fontMetrics().horizontalAdvance(words) + 6, 15),
            words,
            "black",
        )
        if status := self.files.status(position):
            _tag(painter, QRect(cell.right() - _BADGE_PX + 1, cell.top(), _BADGE_PX, _BADGE_PX), *_BADGES[status])
        if case := library.cases.get(position):
            polyps = [lesion for lesion in case.lesions if not lesion.rejected and not lesion.ignorable]
            painter.setPen(QColor("black"))
            for count, lesion in enumerate(polyps[: cell.width() // (_DOT_PX + 2)]):
                painter.setBrush(QColor(lesion_colour(case, lesion)))
                left, top = cell.left() + 2 + count * (_DOT_PX + 2), cell.bottom() - _DOT_PX - 1
                painter.drawEllipse(QRectF(left, top, _DOT_PX, _DOT_PX))
        if position == self.session.position:
            painter.setPen(QPen(QColor(_CURRENT_COLOUR), 3))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRect(cell)
        painter.restore()


def _tag(painter: QPainter, place: QRect, words: str, colour: str) -> None:
    painter.fillRect(place, QColor(colour))
    painter.setPen(QColor("white"))
    painter.drawText(place, Qt.AlignmentFlag.AlignCenter, words)


class Filmstrip(QListView):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.files = session, _Files(session)
        self._source: Source | None = None
        self._position = 0
        self.setModel(self.files)
        self.setItemDelegate(_Cell(self.files, session))
        self.setFlow(QListView.Flow.LeftToRight)
        self.setUniformItemSizes(True)
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFixedHeight(_CELL.height() + _SCROLL_BAR_PX)
        self.pressed.connect(lambda index: session.go_to(index.row()))
        session.library.changed.connect(lambda position: self.update(self.files.index(position)))
        session.library.retuned.connect(self._repaint)
        session.moved.connect(self._follow)

    def _repaint(self) -> None:
        if viewport := self.viewport():
            viewport.update()

    def _follow(self) -> None:
        if self._source is not self.session.source:
            self._source = self.session.source
            self.scrollTo(self.files.index(self.session.position), QAbstractItemView.ScrollHint.PositionAtCenter)
            for position in (self._position, self.session.position):
                self.update(self.files.index(position))
            self._position = self.session.position
