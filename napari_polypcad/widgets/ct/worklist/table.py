"""The worklist's rows, as Qt's views take them."""

from collections.abc import Iterable
from html import escape
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt
from qtpy.QtGui import QFont

from napari_polypcad.ct.batch.worklist.listing import ListedStudy
from napari_polypcad.ct.batch.worklist.standing import Standing
from napari_polypcad.ct.scan import Details

COLUMNS = ("Patient", "ID", "Date", "Positions", "Searched", "Marks", "Read by", "Category", "Place")
_NO_PARENT, _NO_DETAILS, _NOT_STORED = QModelIndex(), Details(), Standing()


class WorklistTable(QAbstractTableModel):
    """Patients' details arrive after the studies, and live here alone. Unread studies are bold."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.studies: list[ListedStudy] = []
        self.standings: dict[ListedStudy, Standing] = {}
        self.details: dict[ListedStudy, Details] = {}
        self.troubles: dict[ListedStudy, str] = {}
        """Why a study could not be searched."""
        self.searching: ListedStudy | None = None
        self.hides_unread_marks = False
        """For a second reader, whom even the number of marks would lead."""
        self._root = ""

    def set_studies(self, studies: list[ListedStudy], standings: dict[ListedStudy, Standing], root: str) -> None:
        self.beginResetModel()
        self.studies, self._root = studies, root
        self.standings, self.details, self.troubles, self.searching = standings, {}, {}, None
        self.endResetModel()

    def renew(self, studies: Iterable[ListedStudy] | None = None) -> None:
        """Show what has changed of these studies, or of all. Each row that is named is sorted and filtered again."""
        last = len(COLUMNS) - 1
        if studies is None and self.studies:
            self.dataChanged.emit(self.index(0, 0), self.index(len(self.studies) - 1, last))
        for row in (self.studies.index(study) for study in studies or () if study in self.studies):
            self.dataChanged.emit(self.index(row, 0), self.index(row, last))

    def standing(self, study: ListedStudy) -> Standing:
        return self.standings.get(study, _NOT_STORED)

    def _searched(self, study: ListedStudy) -> str:
        if study is self.searching:
            return "now"
        return "failed" if study in self.troubles else "yes" if self.standing(study).is_searched else "no"

    def _cell(self, study: ListedStudy, column: str) -> object:
        details, standing = self.details.get(study, _NO_DETAILS), self.standing(study)
        match column:
            case "Patient":
                return details.patient_name or ("" if study.sources[0].series else study.name)
            case "ID":
                return details.patient_id
            case "Date":
                return details.study_date.isoformat() if details.study_date else ""
            case "Positions":
                return ", ".join(study.positions)
            case "Searched":
                return self._searched(study)
            case "Marks":
                return None if self.hides_unread_marks and not standing.is_read else standing.marks
            case "Read by":
                return ", ".join(standing.readers)
            case "Category":
                return standing.category or ""
        return str(study.location).removeprefix(self._root).lstrip("/\\")

    def rowCount(self, parent: QModelIndex = _NO_PARENT) -> int:
        return 0 if parent.isValid() else len(self.studies)

    def columnCount(self, parent: QModelIndex = _NO_PARENT) -> int:
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        is_title = orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return COLUMNS[section] if is_title else None

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        study = self.studies[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            return self._cell(study, COLUMNS[index.column()])
        if role == Qt.ItemDataRole.ToolTipRole and study in self.troubles:
            return f"<p>{escape(self.troubles[study])}</p>"
        if role == Qt.ItemDataRole.FontRole and not self.standing(study).is_read:
            font = QFont()
            font.setBold(True)
            return font
        return None
