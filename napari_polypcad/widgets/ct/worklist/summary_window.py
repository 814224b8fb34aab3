"""The summary of many reviews, with the exports for analysis."""

from collections.abc import Sequence
from pathlib import Path

from qtpy.QtWidgets import QDialog, QFileDialog, QTextBrowser, QVBoxLayout, QWidget

from napari_polypcad.ct.batch.worklist.listing import ListedStudy
from napari_polypcad.ct.batch.worklist.stored import stored_among, true_polyps
from napari_polypcad.ct.reporting.analysis.crops import Cube, write_crops
from napari_polypcad.ct.reporting.analysis.lesion_table import write_lesion_table
from napari_polypcad.ct.reporting.analysis.summary import Summary, summarise
from napari_polypcad.ct.reporting.analysis.summary_pages import TITLE, summary_blocks, write_summary
from napari_polypcad.ct.reporting.wording import counted
from napari_polypcad.documents.pages import html_of
from napari_polypcad.progress import Progress
from napari_polypcad.storage.files import unused
from napari_polypcad.widgets.controls import button, row, text_label
from napari_polypcad.widgets.jobs import Worker, WorkerBar

_STYLE = "h2 { font-size: large; margin-bottom: 2px } th, td { padding: 2px 18px 2px 0 } th { text-align: left }"


class SummaryWindow(QDialog):
    def __init__(self, parent: QWidget, listed: Sequence[ListedStudy] | None) -> None:
        """Of the listed studies; with None, of all that are stored."""
        super().__init__(parent)
        self.setWindowTitle(TITLE)
        self.resize(760, 640)
        self._listed = listed
        self.summary: Summary | None = None
        self.text, self.status, self.worker = QTextBrowser(), text_label(), Worker(self)
        self.text.setToolTip("A lesion counts once, however many positions show it")
        if document := self.text.document():
            document.setDefaultStyleSheet(_STYLE)
        self.worker.failed.connect(self.status.setText)
        self.finished.connect(self.worker.cancel)
        self.actions_row = row(
            button("True polyps…", "Compare each reader with a CSV table of true polyps", self._ask_for_polyps),
            button("Save…", "Write this summary as PDF or HTML", self._ask_to_save),
            button("Export lesions…", "A CSV with one row for each reader and lesion", self._ask_for_lesions),
            button("Export crops…", "A NIfTI cube around each judged candidate, with labels", self._ask_for_crops),
        )
        self.worker.busy_changed.connect(self.actions_row.setDisabled)
        layout = QVBoxLayout(self)
        for part in (self.text, WorkerBar(self.worker), self.status, self.actions_row):
            layout.addWidget(part, int(part is self.text))
        self.compare_with(None)

    def compare_with(self, table: Path | None) -> None:
        def work(progress: Progress) -> Summary:
            truth = true_polyps(table, self._listed) if table else None
            return summarise(stored_among(self._listed, progress), truth)

        self.worker.start(work, self._show)

    def _show(self, summary: Summary) -> None:
        self.summary = summary
        self.text.setHtml(html_of(summary_blocks(summary)))

    def export_lesions(self, path: Path) -> None:
        self.worker.start(
            lambda progress: write_lesion_table(path, stored_among(self._listed, progress)),
            lambda count: self.status.setText(f"Saved {counted(count, 'row')} in {path.name}."),
        )

    def export_crops(self, folder: Path) -> None:
        def done(result: tuple[int, list[str]]) -> None:
            count, out_of_reach = result
            missing = f" Left out, since their files have moved: {counted(len(out_of_reach), 'scan')}."
            self.status.setText(f"Saved {counted(count, 'crop')} in {folder}.{missing if out_of_reach else ''}")

        self.worker.start(lambda progress: write_crops(folder, stored_among(self._listed), Cube(), progress), done)

    def _ask_for_polyps(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Table of true polyps", filter="CSV (*.csv)")[0]:
            self.compare_with(Path(name))

    def _ask_to_save(self) -> None:
        name, _ = QFileDialog.getSaveFileName(self, "Save the summary", "summary.pdf", "PDF or HTML (*.pdf *.html)")
        if name and (summary := self.summary):
            path = Path(name)
            self.worker.start(
                lambda progress: write_summary(path, summary), lambda _: self.status.setText(f"Saved {path.name}.")
            )

    def _ask_for_lesions(self) -> None:
        if name := QFileDialog.getSaveFileName(self, "Export lesions", "lesions.csv", "CSV (*.csv)")[0]:
            self.export_lesions(Path(name))

    def _ask_for_crops(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Where to make the folder of crops"):
            self.export_crops(unused(Path(name) / "crops"))
