"""The table of all polyps."""

from pathlib import Path
from typing import Any, NamedTuple

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor, QShowEvent
from qtpy.QtWidgets import QHeaderView, QTableView, QVBoxLayout, QWidget

from napari_polypcad.endoscopy.reporting.wording import call_text, lesion_colour, probability_text
from napari_polypcad.endoscopy.review.cases import Case
from napari_polypcad.endoscopy.review.lesions import Lesion
from napari_polypcad.widgets.controls import text_label
from napari_polypcad.widgets.endoscopy.pacing import at_most_every
from napari_polypcad.widgets.endoscopy.state.session import Session

_TITLES = ("File", "#", "Class", "p")
_WIDTHS_PX = {1: 30, 2: 150, 3: 52}
_REFRESH_MS = 300


class _Line(NamedTuple):
    """Its first four fields are what the columns are sorted by."""

    position: int
    number: int
    words: str
    p: float
    name: str
    colour: str | None = None
    key_index: int = 0

    @property
    def cells(self) -> tuple[str, ...]:
        return self.name, str(self.number or ""), self.words, probability_text(self.p) if self.p >= 0 else ""


def _lesion_line(position: int, name: str, case: Case, lesion: Lesion) -> _Line:
    prediction = case.prediction(lesion)
    own = lesion.label and f"{lesion.label} {'≠' if case.disagrees(lesion) else '✓'}"
    words, p = own or case.call(lesion) or call_text(case, lesion), prediction.p_neoplastic if prediction else -1
    return _Line(position, lesion.number, words, p, name, lesion_colour(case, lesion), lesion.key_index)


class _Lines(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[_Line] = []
        self._order = (0, False)

    def show(self, lines: list[_Line]) -> None:
        column, descending = self._order
        self.beginResetModel()
        self.lines = sorted(lines, key=lambda line: (line[column], line.position, line.number), reverse=descending)
        self.endResetModel()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = (column, order == Qt.SortOrder.DescendingOrder)
        self.show(self.lines)

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.lines)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(_TITLES)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_title = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return _TITLES[section] if is_title else None

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        line = self.lines[index.row()]
        if role == Qt.ItemDataRole.DecorationRole and index.column() == 2 and line.colour:
            return QColor(line.colour)
        return line.cells[index.column()] if role == Qt.ItemDataRole.DisplayRole else None


class ResultsPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.model, self.table, self.summary = session, _Lines(), QTableView(), text_label()
        self.table.setModel(self.model)
        self.table.setToolTip(
            "Click a row to see it, or a title to sort.\n✓ marks your own label, and ≠ one unlike the model's."
        )
        self.table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.table.setWordWrap(False)
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self.table.setSortingEnabled(True)
        across, down = self.table.horizontalHeader(), self.table.verticalHeader()
        assert across is not None and down is not None
        down.hide()
        down.setDefaultSectionSize(22)
        across.setMinimumSectionSize(20)
        across.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for column, width in _WIDTHS_PX.items():
            across.resizeSection(column, width)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.addWidget(self.table, 1)
        layout.addWidget(self.summary)
        self.table.clicked.connect(self._go_to)
        refresh_soon = at_most_every(_REFRESH_MS, self.refresh, self)
        for signal in (session.library.changed, session.library.opened, session.library.retuned):
            signal.connect(refresh_soon)

    def showEvent(self, event: QShowEvent | None) -> None:
        self.refresh()

    def refresh(self) -> None:
        if not self.isVisible():
            return
        library, lines = self.session.library, []
        for position, source in enumerate(library.batch.sources):
            name, case = Path(source.name).name, library.cases.get(position)
            if case and case.lesions:
                lines += [_lesion_line(position, name, case, lesion) for lesion in case.lesions]
            elif case and case.search.done:
                lines.append(_Line(position, 0, "no polyp ✓" if case.done else "none found", -1, name))
            else:
                lines.append(
                    _Line(position, 0, "unreadable" if position in library.errors else "not searched", -1, name)
                )
        self.model.show(lines)
        searched = sum(case.search.done for case in library.cases.values())
        outlines = sum(line.number > 0 for line in lines)
        self.summary.setText(f"Outlines: {outlines}. Files searched: {searched} of {len(library.batch.sources)}.")

    def _go_to(self, index: QModelIndex) -> None:
        line = self.model.lines[index.row()]
        self.session.go_to(line.position, line.key_index, line.number or None)
