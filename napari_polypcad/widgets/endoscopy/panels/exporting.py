"""The Export menu. Each export reads the labels anew from the store, in the background."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_polypcad.endoscopy.reporting.examination import Examination, gather
from napari_polypcad.endoscopy.reporting.features import write_feature_table
from napari_polypcad.endoscopy.reporting.masks import write_training_set
from napari_polypcad.endoscopy.reporting.report import write_report
from napari_polypcad.endoscopy.reporting.table import write_lesion_table
from napari_polypcad.endoscopy.reporting.wording import counted
from napari_polypcad.progress import Progress
from napari_polypcad.storage.files import unused
from napari_polypcad.widgets.endoscopy.features.inspector import Inspector
from napari_polypcad.widgets.endoscopy.panels.source_bar import menu_button
from napari_polypcad.widgets.endoscopy.state.opening import Opener
from napari_polypcad.widgets.jobs import Worker


def ask_for_file(parent: QWidget, title: str, name: str, filters: dict[str, str]) -> Path | None:
    """`filters` has the words for each ending. A name that is typed without one gets that of the chosen filter."""
    dialog = QFileDialog(parent, title, str(unused(Path(name))))
    endings = {f"{words} (*{ending})": ending for ending, words in filters.items()}
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setNameFilters(endings)
    dialog.setDefaultSuffix(Path(name).suffix)
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(endings[chosen]))
    return Path(dialog.selectedFiles()[0]) if dialog.exec() else None


class Exporter(QObject):
    written = Signal(str)

    def __init__(self, opener: Opener, inspector: Inspector) -> None:
        super().__init__(opener)
        self.opener, self.session, self.worker = opener, opener.session, Worker(self)
        self.inspector = inspector
        self.button, menu = menu_button("Export", "Write a report, a table or masks, with your labels")
        menu.addAction("Report of all open files…", partial(self._choose_report, anonymous=False))
        menu.addAction("Anonymous report…", partial(self._choose_report, anonymous=True))
        menu.addAction("Table of polyps (CSV)…", self._choose_table)
        menu.addAction("Masks for training (PNG, frames.csv, COCO)…", self._choose_folder)
        menu.addAction("Features α, β and GFD (CSV)…", self._choose_features)
        self.worker.failed.connect(self.session.warned)
        self.worker.busy_changed.connect(self.button.setDisabled)

    def _export(self, write: Callable[[Examination, Progress], str]) -> None:
        library, saver = self.session.library, self.session.saver
        self.opener.settle()
        batch, models, viewpoint = library.batch, library.models, library.viewpoint

        def work(progress: Progress) -> str:
            assert models is not None
            return write(gather(batch, models, viewpoint, progress=progress), progress)

        if models:
            saver.labels.submit(lambda: None, lambda _: self.worker.start(work, self.written.emit))

    def export_report(self, path: Path, *, anonymous: bool = False) -> None:
        def write(examination: Examination, progress: Progress) -> str:
            write_report(path, examination, anonymous=anonymous, progress=progress)
            return f"The report is {path}."

        self._export(write)

    def export_table(self, path: Path) -> None:
        def write(examination: Examination, _: Progress) -> str:
            write_lesion_table(path, examination)
            return f"The table is {path}."

        self._export(write)

    def export_features(self, path: Path) -> None:
        decomposition = self.inspector.decomposition

        def write(examination: Examination, progress: Progress) -> str:
            write_feature_table(path, examination, decomposition, progress)
            return f"The features are in {path}."

        self._export(write)

    def export_masks(self, parent: Path) -> None:
        """Into a new folder within `parent`, so that no earlier export is overwritten or mixed in."""

        def write(examination: Examination, progress: Progress) -> str:
            count = write_training_set(folder := unused(parent / "polypcad-masks"), examination, progress)
            return f"Written to {folder}: {counted(count, 'reviewed frame')}."

        self._export(write)

    def _choose_report(self, *, anonymous: bool) -> None:
        if path := ask_for_file(self.button, "Write the report", "report.pdf", {".pdf": "PDF", ".html": "Web page"}):
            self.export_report(path, anonymous=anonymous)

    def _choose_table(self) -> None:
        if path := ask_for_file(self.button, "Export the polyps", "polyps.csv", {".csv": "Table"}):
            self.export_table(path)

    def _choose_features(self) -> None:
        if path := ask_for_file(self.button, "Export the features", "features.csv", {".csv": "Table"}):
            self.export_features(path)

    def _choose_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self.button, "Where to put the new folder of masks"):
            self.export_masks(Path(name))
