"""The Report tab: the report model, what the reader concludes, and saving."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from qtpy.QtGui import QFocusEvent, QShowEvent
from qtpy.QtWidgets import QFileDialog, QListWidget, QMenu, QPlainTextEdit, QPushButton, QVBoxLayout, QWidget
from superqt.utils import signals_blocked

from napari_polypcad.ct.pictures.slices import PLANES
from napari_polypcad.ct.reporting import conclusions, exports, key_images
from napari_polypcad.ct.reporting.categories import CATEGORIES, EXTRACOLONIC
from napari_polypcad.ct.reporting.model import Report, build_report
from napari_polypcad.ct.reporting.wording import listed
from napari_polypcad.ct.review.marks import KeyImage
from napari_polypcad.ct.review.study import Study
from napari_polypcad.widgets.controls import button, check_box, choice, row, text_label
from napari_polypcad.widgets.ct.state.focus import Focus
from napari_polypcad.widgets.jobs import Worker

_E_CHOICES = {None: "Outside the colon: not assessed"} | {
    name: f"{name}: {meaning}" for name, meaning in EXTRACOLONIC.items()
}


class FreeText(QPlainTextEdit):
    """A few lines that are saved on leaving them, for the study that was open when they were typed."""

    def __init__(self, placeholder: str, tooltip: str, save: Callable[[Study, str], None]) -> None:
        super().__init__()
        self.setPlaceholderText(placeholder)
        self.setToolTip(tooltip)
        self.setTabChangesFocus(True)
        self.setStyleSheet("border: 1px solid gray; border-radius: 2px")  # napari's theme gives it no frame
        self.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 16)
        self._save = save
        self._study: Study | None = None
        self._stored = ""

    def show_text(self, study: Study, stored: str) -> None:
        is_same = self._study is not None and (self._study.key, self._study.reader) == (study.key, study.reader)
        if not is_same:
            self.save()
        if not is_same or self.toPlainText() == self._stored != stored:
            self.setPlainText(stored)
        self._study, self._stored = study, stored

    def save(self) -> None:
        if self._study and self.toPlainText() != self._stored:
            self._stored = self.toPlainText()
            self._save(self._study, self._stored)

    def focusOutEvent(self, event: QFocusEvent | None) -> None:
        super().focusOutEvent(event)
        self.save()


class ReportPanel(QWidget):
    def __init__(self, focus: Focus) -> None:
        super().__init__()
        self.focus, self.session, self.worker = focus, focus.session, Worker(self)
        self.worker.failed.connect(self.session.said)
        self.report: Report | None = None
        self.headline, self.advice, self.limitations, self.saved = (text_label() for _ in range(4))
        self.headline.setStyleSheet("font-weight: bold")
        self.list = QListWidget()
        self.list.setToolTip("Confirmed polyps and masses. Click one to go to it.")
        self.list.clicked.connect(lambda index: self._go_to(index.row()))
        self.images, self.images_menu = QPushButton("Key images"), QMenu(self)
        self.images.setToolTip("Choose the report's pictures of the selected finding")
        self.images.setMenu(self.images_menu)
        self.images_menu.aboutToShow.connect(self._fill_images_menu)
        self.category = choice((f"{name}: {each.meaning}" for name, each in CATEGORIES.items()), "C-RADS 2023")
        self.category.setPlaceholderText("Category")
        self.confirm = button("Confirm", "Put this category in the report under your name", self._confirm)
        self.category.currentIndexChanged.connect(lambda index: self.confirm.setEnabled(index >= 0))
        self.impression = FreeText("Your impression", "Follows the list of findings", self._save_impression)
        self.outside = choice(_E_CHOICES.values(), "The extracolonic category of C-RADS 2023")
        self.outside.currentIndexChanged.connect(self._save_outside_category)
        self.outside_text = FreeText("Findings outside the colon", "In your own words", self._save_outside_text)
        self.anonymous = check_box(
            "Leave out patient details", "Also leaves out file names and all free text", lambda _: None
        )
        self.format = choice(exports.FORMATS.values(), "What to save")
        self.save_button = button("Save…", "Write the file", self._ask_where)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 4, 2, 2)
        for part in (
            self.headline,
            self.advice,
            row(self.category, self.confirm, stretch=self.category),
            self.list,
            self.images,
            self.limitations,
            self.impression,
            self.outside,
            self.outside_text,
            self.anonymous,
            row(self.format, self.save_button, stretch=self.format),
            self.saved,
        ):
            layout.addWidget(part)
        layout.addStretch()
        self.session.rows_changed.connect(self._show)
        self.session.current_changed.connect(self._show_selection)
        self.session.scan_changed.connect(self.saved.clear)

    def showEvent(self, event: QShowEvent | None) -> None:
        self._show()

    def save_texts(self) -> None:
        """Store what has been typed, as when the widget closes."""
        self.impression.save()
        self.outside_text.save()

    def _show(self) -> None:
        study = self.session.study
        if not (self.isVisible() and study):
            return
        before, self.report = self.report, build_report(study)
        report = self.report
        self.headline.setText(report.headline)
        apart = ["This leaves out the other open scan."] if self.session.objection else []
        self.advice.setText("\n".join(filter(None, [report.recommendation, *report.remarks_on_category, *apart])))
        self.limitations.setText("\n• ".join(["Limitations:", *report.limitations]))
        self.limitations.setVisible(bool(report.limitations))
        self._show_findings(report)
        # A category that the reader has picked, and not yet confirmed, stays until the advice changes.
        if before is None or (before.study.key, before.headline) != (study.key, report.headline):
            shown = report.confirmation.category if report.confirmation else report.suggestion.category
            self.category.setCurrentIndex(list(CATEGORIES).index(shown) if shown else -1)
        with signals_blocked(self.outside):
            self.outside.setCurrentIndex(list(_E_CHOICES).index(report.extracolonic.category))
        self.impression.show_text(study, report.readers_impression)
        self.outside_text.show_text(study, report.extracolonic.text)

    def _show_findings(self, report: Report) -> None:
        self.list.clear()
        for finding in report.findings:
            positions = listed([report.label(each.position) for each in finding.lesion.sightings])
            seen_in = f" ({positions})" if len(report.study.positions) > 1 else ""
            self.list.addItem(f"{finding.number}.  {finding.description}{seen_in}")
        self.list.setFixedHeight(self.list.sizeHintForRow(0) * min(self.list.count(), 6) + 8 if report.findings else 0)
        for part in (self.list, self.images):
            part.setVisible(bool(report.findings))
        self._show_selection()

    def _show_selection(self) -> None:
        current, findings = self.session.current, self.report.findings if self.report else ()
        keys = [[each.row.key for each in finding.lesion.sightings] for finding in findings]
        index = next((n for n, own in enumerate(keys) if current and current.key in own), -1)
        self.list.setCurrentRow(index)
        self.images.setEnabled(index >= 0)

    def _go_to(self, index: int) -> None:
        assert self.report is not None
        rows = [each.row for each in self.report.findings[index].lesion.sightings if self.session.scan_of(each.row)]
        if not rows:
            self.session.said.emit("The scan that shows this finding is out of reach.")
            return
        here = (each for each in rows if self.session.scan_of(each) is self.session.active)
        self.session.selection.select(next(here, rows[0]))

    def _fill_images_menu(self) -> None:
        menu, current = self.images_menu, self.session.current
        menu.clear()
        if current is None:
            return
        chosen = key_images.chosen_images(current)
        for plane in (*PLANES, key_images.INSIDE):
            image = key_images.key_image(current, plane, self.focus.crosshair, self.focus.display.window)
            menu.addAction(f"Add the {plane.lower()} view at the crosshair", partial(self._keep, (*chosen, image)))
        menu.addSeparator()
        for number, image in enumerate(chosen):
            others = chosen[:number] + chosen[number + 1 :]
            menu.addAction(f"Remove {number + 1}: {key_images.caption_of(image)}", partial(self._keep, others))
        menu.addSeparator()
        menu.addAction("Back to the usual four", partial(self._keep, None))

    def _keep(self, images: tuple[KeyImage, ...] | None) -> None:
        self.session.verdicts.edit(key_images=images)

    def _confirm(self) -> None:
        """For the report on the screen, which is what the reader saw."""
        if self.report and self.category.currentIndex() >= 0:
            category, study = list(CATEGORIES)[self.category.currentIndex()], self.report.study
            self._state(study, conclusions.CATEGORY, conclusions.confirming(study, category))

    def _state(self, study: Study, name: str, value: object) -> None:
        self.session.verdicts.apply(study.stating(name, value))

    def _save_impression(self, study: Study, text: str) -> None:
        self._state(study, conclusions.IMPRESSION, text)

    def _save_outside(self, study: Study, **fields: str | None) -> None:
        changed = replace(conclusions.extracolonic_of(study), **fields)  # type: ignore[arg-type]
        self._state(study, conclusions.EXTRACOLONIC_FINDINGS, changed.as_fact())

    def _save_outside_text(self, study: Study, text: str) -> None:
        self._save_outside(study, text=text)

    def _save_outside_category(self, index: int) -> None:
        if self.report:
            self._save_outside(self.report.study, category=list(_E_CHOICES)[index])

    def _ask_where(self) -> None:
        suffix, words = list(exports.FORMATS.items())[self.format.currentIndex()]
        proposed = words.split()[0].rstrip(",").lower() + suffix
        if name := QFileDialog.getSaveFileName(self, words, proposed, f"{words} (*{suffix})")[0]:
            self.save(Path(name if name.lower().endswith(suffix) else name + suffix))

    def save(self, path: Path) -> None:
        self.save_texts()
        study, anonymous = self.session.study, self.anonymous.isChecked()
        if study is None:
            return
        self.saved.clear()
        self.worker.start(
            lambda progress: exports.export(path, build_report(study, anonymous=anonymous), progress),
            lambda written: self.saved.setText("Saved " + ", ".join(each.name for each in written)),
        )
