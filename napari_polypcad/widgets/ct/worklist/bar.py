"""The worklist's line in the dock. A reader who opens one study at a time never sees it."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QVBoxLayout, QWidget

from napari_polypcad.widgets.controls import button, row, text_label
from napari_polypcad.widgets.ct.state.session import Session
from napari_polypcad.widgets.ct.worklist.state import OpenSources, Worklist
from napari_polypcad.widgets.ct.worklist.summary_window import SummaryWindow
from napari_polypcad.widgets.ct.worklist.window import WorklistWindow
from napari_polypcad.widgets.jobs import WorkerBar


class WorklistBar(QWidget):
    def __init__(self, session: Session, open_sources: OpenSources) -> None:
        super().__init__()
        self.session, self.worklist = session, Worklist(session, open_sources)
        self.list_window = WorklistWindow(self, self.worklist, self.show_summary)
        self.summary_window: SummaryWindow | None = None
        self.count = text_label()
        self.next_button = button("Next unread", "Open the worklist's next unread study", self.open_next_unread)
        list_button = button("Worklist…", "Show the table of studies", self.show_list)
        self._line = row(self.count, list_button, self.next_button, stretch=self.count)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._line)
        layout.addWidget(WorkerBar(self.worklist.lister))
        self.worklist.changed.connect(self._show)
        self.worklist.lister.busy_changed.connect(self._show)
        self.worklist.listed.connect(self._show_if_wanted)
        self._is_list_wanted = False
        self.hide()

    @property
    def busy(self) -> bool:
        """Work ahead of the reader does not count."""
        return self.worklist.lister.busy or self.worklist.namer.busy

    def open_paths(self, paths: list[Path]) -> None:
        """List the studies there. With no paths, ask for a folder."""
        if not paths and (name := QFileDialog.getExistingDirectory(self, "Folder of studies")):
            paths = [Path(name)]
        if paths:
            self._is_list_wanted = True
            self.worklist.open_paths(paths)

    def open_next_unread(self) -> None:
        self.worklist.open_next_unread()

    def show_list(self) -> None:
        self.list_window.show()
        self.list_window.raise_()

    def show_summary(self) -> None:
        """Of the worklist's studies, or of all if none is open."""
        if self.session.readers.marks_hidden:
            self.session.said.emit("End your own search first: the summary would tell of the detector's marks.")
            return
        # Verdicts that are on their way to the store come first.
        self.session.run_on_store(lambda: None, lambda _: self._open_summary())

    def _open_summary(self) -> None:
        if self.summary_window:
            self.summary_window.deleteLater()
        self.summary_window = SummaryWindow(self, self.worklist.table.studies or None)
        self.summary_window.show()

    def release(self) -> None:
        self.worklist.close()
        self.list_window.close()
        if self.summary_window:
            self.summary_window.close()

    def _show_if_wanted(self) -> None:
        if self._is_list_wanted:
            self._is_list_wanted = False
            self.show_list()

    def _show(self) -> None:
        table = self.worklist.table
        read = sum(table.standing(study).is_read for study in table.studies)
        self.count.setText(f"{read} of {len(table.studies)} read")
        self._line.setVisible(bool(table.studies))
        self.setVisible(bool(table.studies) or self.worklist.lister.busy)
