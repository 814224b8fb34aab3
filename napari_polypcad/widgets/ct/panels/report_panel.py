"""The Report tab: findings, the category that the reader confirms, and saving."""

from pathlib import Path

from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QFileDialog, QLineEdit, QListWidget, QVBoxLayout, QWidget

from napari_polypcad.ct.reporting import exports, findings
from napari_polypcad.widgets.controls import button, check_box, choice, row, text_label
from napari_polypcad.widgets.ct.state.session import Session
from napari_polypcad.widgets.jobs import Worker


class ReportPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.worker = session, Worker(self)
        self.worker.failed.connect(session.said)
        self._findings: list[findings.Finding] = []
        self.list, self.advice, self.saved = QListWidget(), text_label(), text_label()
        self.list.setToolTip("Confirmed polyps. Click one to go to it.")
        self.list.setMinimumHeight(60)
        self.list.clicked.connect(lambda index: self._go_to(index.row()))
        self.category = choice((f"{name}: {words}" for name, words in findings.CATEGORIES.items()), "C-RADS 2023")
        self.category.setPlaceholderText("Category")
        self.confirm = button("Confirm", "Put this category in the report under your name", self._confirm)
        self.reader = QLineEdit(session.history.reader)
        self.reader.setToolTip("The name that is stored with each verdict")
        self.reader.textChanged.connect(lambda name: setattr(session.history, "reader", name))
        self.anonymous = check_box(
            "Leave out patient details", "Also leaves out file names and comments", lambda _: None
        )
        self.format = choice(exports.FORMATS.values(), "What to save")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 4, 2, 2)
        for part in (
            self.list,
            self.advice,
            row(self.category, self.confirm, stretch=self.category),
            row(text_label("Reader"), self.reader, stretch=self.reader),
            self.anonymous,
            row(self.format, button("Save…", "Write the file", self._ask_where), stretch=self.format),
            self.saved,
        ):
            layout.addWidget(part, int(part is self.list))
        session.entries_changed.connect(self._show)
        session.scan_changed.connect(self.saved.clear)

    def showEvent(self, event: QShowEvent | None) -> None:
        self._show()

    def _show(self) -> None:
        study = self.session.study
        self._findings = []
        if not (self.isVisible() and study and study[0].detection):
            return
        self._findings = findings.findings(study)
        self.list.clear()
        for number, finding in enumerate(self._findings, 1):
            seen = ", both scans" if len(finding.sightings) == 2 else ""
            self.list.addItem(f"{number}.  {finding.size_mm} mm {finding.shape or 'polyp'}, {finding.segment}{seen}")
        suggested, reason = findings.suggestion(study)
        word = findings.confirmed_category(study)
        state = f"{word['category']} is confirmed by {word['reader']}." if word else "No category is confirmed."
        scope = "" if len(study) == len(self.session.scans) else "This covers the active scan alone. "
        self.advice.setText(f"{scope}Suggested: {suggested or 'none'}. {reason}\n{state}")
        shown = word["category"] if word else suggested
        self.category.setCurrentIndex(list(findings.CATEGORIES).index(shown) if shown else -1)

    def _go_to(self, number: int) -> None:
        sightings = self._findings[number].sightings
        reading, entry = next((each for each in sightings if each[0] is self.session.active), sightings[0])
        if reading is self.session.active:
            self.session.select(entry)
        else:
            self.session.activate(self.session.other, entry)

    def _confirm(self) -> None:
        if self.category.currentIndex() >= 0:
            category = list(findings.CATEGORIES)[self.category.currentIndex()]
            with self.session.reporting():
                findings.confirm_category(self.session.study, category, self.session.history.reader)
            self.session.renew_entries()

    def _ask_where(self) -> None:
        suffix, words = list(exports.FORMATS.items())[self.format.currentIndex()]
        name, _ = QFileDialog.getSaveFileName(self, words, words.split(",")[0].lower() + suffix, f"{words} (*{suffix})")
        if name:
            self.save(Path(name if name.lower().endswith(suffix) else name + suffix))

    def save(self, path: Path) -> None:
        # Copies, so that a verdict given while the file is written cannot leave it half old and half new.
        study, anonymous = [scan.snapshot() for scan in self.session.study], self.anonymous.isChecked()
        self.saved.clear()
        self.worker.start(
            lambda progress: exports.export(path, study, anonymous=anonymous, progress=progress),
            lambda written: self.saved.setText("Saved " + ", ".join(each.name for each in written)),
        )
