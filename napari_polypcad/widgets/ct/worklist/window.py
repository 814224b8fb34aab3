"""The worklist's own window: the dock is too narrow for its table."""

from collections.abc import Callable

from qtpy.QtCore import QModelIndex, Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QAbstractItemView, QDialog, QLineEdit, QTreeView, QVBoxLayout, QWidget

from napari_polypcad.ct.reporting.wording import counted
from napari_polypcad.widgets.controls import button, check_box, row, text_label
from napari_polypcad.widgets.ct.worklist.state import Worklist

_WIDTHS = (190, 110, 95, 115, 80, 60, 130, 80)
_ERRORS_SHOWN = 3


class WorklistWindow(QDialog):
    def __init__(self, parent: QWidget, worklist: Worklist, show_summary: Callable[[], None]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Worklist")
        self.resize(1060, 560)
        self.worklist = worklist
        self.filter, self.view, self.status, self.errors = QLineEdit(), QTreeView(), text_label(), text_label()
        self.filter.setPlaceholderText("Search by patient, ID, date, reader or category")
        self.filter.setToolTip("Only the studies that are shown come up as the next unread one")
        self.filter.setClearButtonEnabled(True)
        self.filter.textChanged.connect(self._filter)
        self.view.setModel(worklist.shown)
        self.view.setToolTip("Double-click to open. Unread studies are bold.")
        self.view.setRootIsDecorated(False)
        self.view.setUniformRowHeights(True)
        self.view.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.view.sortByColumn(-1, Qt.SortOrder.AscendingOrder)  # as listed, until a column is clicked
        self.view.setSortingEnabled(True)
        for column, width in enumerate(_WIDTHS):
            self.view.setColumnWidth(column, width)
        self.view.activated.connect(self._open)
        self.search_all = check_box("Search all", "In the background; otherwise only the next three", self._search_all)
        self.open_button = button("Open", "Open the selected study", lambda: self._open(self.view.currentIndex()))
        actions = (
            button("Refresh", "Look for new studies and others' work", lambda: worklist.open_paths(worklist.paths)),
            button("Summary…", "Agreement, times and exports of these studies", show_summary),
            button("Close list", "Stop searching ahead, and forget this list", self._close_list),
            self.open_button,
        )
        for action in actions:
            action.setAutoDefault(False)
        layout = QVBoxLayout(self)
        for part in (
            self.filter,
            self.view,
            self.errors,
            row(self.status, self.search_all, *actions, stretch=self.status),
        ):
            layout.addWidget(part, int(part is self.view))
        worklist.changed.connect(self._show_status)

    def showEvent(self, event: QShowEvent | None) -> None:
        super().showEvent(event)
        self._show_status()
        worklist = self.worklist
        if worklist.current:
            index = worklist.table.index(worklist.table.studies.index(worklist.current), 0)
            self.view.setCurrentIndex(worklist.shown.mapFromSource(index))

    def _show_status(self) -> None:
        table, errors = self.worklist.table, self.worklist.errors
        standings = [table.standing(study) for study in table.studies]
        read, searched = sum(each.is_read for each in standings), sum(each.is_searched for each in standings)
        shown = self.worklist.shown.rowCount()
        filtered = "" if shown == len(standings) else f" {shown} shown."
        self.status.setText(f"Studies: {len(standings)}. Searched: {searched}. Read by you: {read}.{filtered}")
        self.errors.setVisible(bool(errors))
        self.errors.setText("\n".join([f"{counted(len(errors), 'path')} could not be read:", *errors[:_ERRORS_SHOWN]]))

    def _filter(self, words: str) -> None:
        self.worklist.shown.setFilterFixedString(words.strip())
        self._show_status()

    def _search_all(self, is_wanted: bool) -> None:
        self.worklist.searches_all = is_wanted
        self.worklist.work_ahead()

    def _open(self, index: QModelIndex) -> None:
        if index.isValid():
            self.worklist.open(self.worklist.study_at(index.row()))
            self.accept()

    def _close_list(self) -> None:
        self.worklist.close()
        self.accept()
