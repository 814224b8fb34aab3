"""The table of all polyps."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QFileDialog, QHeaderView, QTableView, QVBoxLayout, QWidget

from napari_polypcad.endoscopy.records import Row
from napari_polypcad.errors import InputError
from napari_polypcad.widgets.controls import button, delayed, row, text_label
from napari_polypcad.widgets.endoscopy.panels.timeline import clock
from napari_polypcad.widgets.endoscopy.results import Results
from napari_polypcad.widgets.endoscopy.style import colour_of, probability_text

_TITLES = ("Frame", "#", "Class", "p")
_REFRESH_MS = 200


def _cells(found: Row) -> tuple[str, ...]:
    name = Path(found.frame).name if found.from_s is None else f"{clock(found.from_s)} {Path(found.frame).name}"
    call = f"{found.reader_label} ✓" if found.reader_label else found.label or found.notes
    return (
        name,
        str(found.polyp or ""),
        call,
        "" if found.p_neoplastic is None else probability_text(found.p_neoplastic),
    )


class _Rows(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.rows: list[tuple[int, Row]] = []
        self._order = (0, False)

    def show(self, rows: list[tuple[int, Row]]) -> None:
        column, descending = self._order
        keys = (
            lambda entry: (entry[0], entry[1].polyp or 0),
            lambda entry: entry[1].polyp or 0,
            lambda entry: _cells(entry[1])[2],
            lambda entry: -1 if entry[1].p_neoplastic is None else entry[1].p_neoplastic,
        )
        self.beginResetModel()
        self.rows = sorted(rows, key=keys[column], reverse=descending)
        self.endResetModel()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = (column, order == Qt.SortOrder.DescendingOrder)
        self.show(self.rows)

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(_TITLES)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        return (
            _TITLES[section]
            if role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
            else None
        )

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        found = self.rows[index.row()][1]
        if role == Qt.ItemDataRole.DecorationRole and index.column() == 2 and found.polyp:
            return QColor(colour_of(found.reader_label or found.label))
        return _cells(found)[index.column()] if role == Qt.ItemDataRole.DisplayRole else None


class ResultsPanel(QWidget):
    def __init__(self, results: Results) -> None:
        super().__init__()
        self.results, self.model, self.table, self.summary = results, _Rows(), QTableView(), text_label()
        self.table.setModel(self.model)
        self.table.setToolTip("Click a row to see it, or a title to sort. ✓ marks your own class.")
        self.table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.table.setWordWrap(False)
        self.table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self.table.setSortingEnabled(True)
        across, down = self.table.horizontalHeader(), self.table.verticalHeader()
        assert across is not None and down is not None
        down.hide()
        down.setDefaultSectionSize(22)
        across.setMinimumSectionSize(20)
        across.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for column, width in ((1, 30), (2, 140), (3, 52)):
            across.resizeSection(column, width)
        self.export_button = button("Export CSV…", "Save one row a polyp, with your corrections", self._choose_file)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.addWidget(self.table, 1)
        layout.addWidget(row(self.summary, self.export_button, stretch=self.summary))
        self.refresh = delayed(self, self._show)
        self.table.clicked.connect(self._go_to)
        results.changed.connect(lambda: None if self.refresh.isActive() else self.refresh.start(_REFRESH_MS))

    def _show(self) -> None:
        rows = [(position, found) for position, part in self.results.rows.items() for found in part]
        self.model.show(rows)
        polyps, files = sum(found.polyp is not None for _, found in rows), len(self.results.session.batch.sources)
        self.summary.setText(f"Outlines: {polyps}. Files: {len(self.results.rows)} of {files}.")

    def _go_to(self, index: QModelIndex) -> None:
        position, found = self.model.rows[index.row()]
        self.results.session.go_to(position, found.best_index or 0, found.centre)

    def _choose_file(self) -> None:
        if name := QFileDialog.getSaveFileName(self, "Export the polyps", "polyps.csv", "CSV (*.csv)")[0]:
            try:
                self.results.export(Path(name))
            except InputError as error:
                self.results.session.said.emit(str(error))
