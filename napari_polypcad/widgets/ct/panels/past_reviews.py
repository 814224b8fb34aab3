"""The list of past reviews, with export and import."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from qtpy.QtWidgets import QAbstractItemView, QDialog, QFileDialog, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from napari_polypcad.ct.review import exchange, store
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.widgets.controls import button, row, text_label
from napari_polypcad.widgets.jobs import Worker

_FILTER = "JSON (*.json);;CSV (*.csv)"


class PastReviews(QDialog):
    def __init__(self, parent: QWidget, open_paths: Callable[[list[Path]], None]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Past reviews")
        self.resize(640, 380)
        self._open_paths = open_paths
        self.reviews: list[store.StoredReview] = []
        self.list, self.status, self.worker = QTreeWidget(), text_label(), Worker(self)
        self.list.setToolTip("Double-click to open. Select several to export only those.")
        self.list.setHeaderLabels(["Scan", "Last opened", "Polyps", "Unsure", "False"])
        self.list.setRootIsDecorated(False)
        self.list.setColumnWidth(0, 230)
        self.list.setColumnWidth(1, 130)
        self.list.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.list.itemDoubleClicked.connect(self._open)
        self.worker.failed.connect(self.status.setText)
        actions = (
            button("Open", "Open the selected scan, or pair of scans", self._open),
            button("Export…", "Save the selected reviews, or all, as JSON or CSV", self._ask_export),
            button("Import…", "Take in reviews; of two verdicts on one mark the later wins", self._ask_import),
        )
        layout = QVBoxLayout(self)
        layout.addWidget(self.list, 1)
        layout.addWidget(row(self.status, *actions, stretch=self.status))
        self.worker.start(lambda progress: store.past_reviews(), self._fill)

    def _fill(self, reviews: list[store.StoredReview]) -> None:
        self.reviews = reviews
        self.list.clear()
        for review in reviews:
            counts = Counter(mark.verdict for mark in review.marks)
            opened = f"{datetime.fromisoformat(review.opened).astimezone():%Y-%m-%d %H:%M}"
            QTreeWidgetItem(
                self.list,
                [review.name, opened, *(str(counts[v]) for v in (Verdict.POLYP, Verdict.UNSURE, Verdict.FALSE))],
            )

    def _selected(self) -> list[store.StoredReview]:
        return [self.reviews[self.list.indexOfTopLevelItem(item)] for item in self.list.selectedItems()]

    def _open(self) -> None:
        chosen = self._selected()
        if any(not (review.path and Path(review.path).exists()) for review in chosen):
            self.status.setText("The scan is not where it was. Open it from its new place, and the review comes back.")
        elif chosen:
            self._open_paths([Path(review.path) for review in chosen])
            self.accept()

    def _ask_export(self) -> None:
        name, kind = QFileDialog.getSaveFileName(self, "Export reviews", "reviews", _FILTER)
        if name:
            self.export(Path(name if Path(name).suffix else name + (".csv" if kind.startswith("CSV") else ".json")))

    def export(self, path: Path) -> None:
        reviews = self._selected() or self.reviews
        self.worker.start(
            lambda progress: exchange.export_reviews(path, reviews),
            lambda _: self.status.setText(f"Saved {path.name}."),
        )

    def _ask_import(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Import reviews", filter="Reviews (*.json *.csv)")[0]:
            self.take_in(Path(name))

    def take_in(self, path: Path) -> None:
        def done(result: tuple[int, list[store.StoredReview]]) -> None:
            self._fill(result[1])
            self.status.setText(f"{result[0]} mark(s) taken in.")

        self.worker.start(lambda progress: (exchange.import_reviews(path), store.past_reviews()), done)
