"""The list of past reviews, with export and import."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from qtpy.QtWidgets import QAbstractItemView, QDialog, QFileDialog, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.membership import sources_of
from napari_polypcad.ct.review.store import exchange
from napari_polypcad.ct.review.study import Study
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.controls import button, row, text_label
from napari_polypcad.widgets.jobs import Worker

_FILTER = "JSON (*.json);;CSV (*.csv)"


@dataclass(frozen=True)
class _Line:
    keys: list[str]
    cells: list[str]


def _line(study: Study) -> _Line:
    counts = Counter(lesion.verdict for lesion in study.lesions)
    latest = max(study.records, key=lambda record: record.opened)
    opened = f"{datetime.fromisoformat(latest.opened).astimezone():%Y-%m-%d %H:%M}" if latest.opened else ""
    place = str(Path(*Path(latest.path).parts[-3:])) if latest.path else latest.name
    cells = [place, ", ".join(position.label for position in study.positions), opened, ", ".join(study.readers)]
    verdicts = (Verdict.POLYP, Verdict.UNSURE, Verdict.FALSE)
    return _Line([record.key for record in study.records], cells + [str(counts[verdict]) for verdict in verdicts])


class PastReviews(QDialog):
    def __init__(self, parent: QWidget, reader: str, open_sources: Callable[[list[ScanSource]], None]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Past reviews")
        self.resize(820, 380)
        self._reader, self._open_sources = reader, open_sources
        self._lines: list[_Line] = []
        self.list, self.status, self.worker = QTreeWidget(), text_label(), Worker(self)
        self.list.setToolTip("Double-click to open. Select several to export only those. The counts are your own.")
        self.list.setHeaderLabels(["Study", "Positions", "Last opened", "Read by", "Polyps", "Unsure", "False"])
        self.list.setRootIsDecorated(False)
        self.list.header().setStretchLastSection(False)  # type: ignore[union-attr]
        self.list.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.list.itemDoubleClicked.connect(self._open)
        self.worker.failed.connect(self.status.setText)
        actions = (
            button("Open", "Open the selected study", self._open),
            button("Export…", "Save the selected reviews, or all, as JSON or CSV", self._ask_export),
            button("Import…", "Take in reviews from elsewhere. Nobody's work replaces another's.", self._ask_import),
        )
        layout = QVBoxLayout(self)
        layout.addWidget(self.list, 1)
        layout.addWidget(row(self.status, *actions, stretch=self.status))
        self.worker.start(self._read_lines, self._fill)

    def _read_lines(self, progress: Progress) -> list[_Line]:
        lines = []
        for records in store.all_studies():
            progress("Listing", 0.0)
            lines.append(_line(Study(tuple(records), self._reader)))
        return lines

    def _fill(self, lines: list[_Line]) -> None:
        self._lines = lines
        self.list.clear()
        for line in lines:
            QTreeWidgetItem(self.list, line.cells)
        for column in range(self.list.columnCount()):
            self.list.resizeColumnToContents(column)
            self.list.setColumnWidth(column, min(self.list.columnWidth(column) + 8, self.width() // 3))

    def _selected(self) -> list[_Line]:
        return [self._lines[self.list.indexOfTopLevelItem(item)] for item in self.list.selectedItems()]

    def _open(self) -> None:
        def find(progress: Progress) -> list[ScanSource]:
            return [source for key in chosen[0].keys for source in sources_of(store.load(key))[:1]]

        def done(sources: list[ScanSource]) -> None:
            if sources:
                self._open_sources(sources[:1])
                self.accept()
            else:
                self.status.setText(
                    "The study is not where it was. Open it from its new place, and the review is back."
                )

        if chosen := self._selected():
            self.worker.start(find, done)

    def _ask_export(self) -> None:
        name, kind = QFileDialog.getSaveFileName(self, "Export reviews", "reviews", _FILTER)
        if name:
            self.export(Path(name if Path(name).suffix else name + (".csv" if kind.startswith("CSV") else ".json")))

    def export(self, path: Path) -> None:
        keys = [key for line in self._selected() or self._lines for key in line.keys]
        self.worker.start(
            lambda progress: exchange.export_reviews(path, map(store.load, keys)),
            lambda _: self.status.setText(f"Saved {path.name}."),
        )

    def _ask_import(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Import reviews", filter="Reviews (*.json *.csv)")[0]:
            self.take_in(Path(name))

    def take_in(self, path: Path) -> None:
        def done(result: tuple[int, list[_Line]]) -> None:
            self._fill(result[1])
            self.status.setText(f"{result[0]} mark(s) taken in.")

        self.worker.start(lambda progress: (exchange.import_reviews(path), self._read_lines(progress)), done)
