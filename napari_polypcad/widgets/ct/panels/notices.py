"""What the reader must know before trusting the list: errors, the scan's notes, and unusual settings."""

from qtpy.QtWidgets import QPlainTextEdit, QVBoxLayout, QWidget

from napari_polypcad.ct.review import pairing
from napari_polypcad.ct.settings import DEFAULTS
from napari_polypcad.widgets.controls import ERROR_STYLE, NOTE_STYLE, button, row, text_label
from napari_polypcad.widgets.ct.state.session import Session

_MAX_LINES = 5
_LETTERS_A_LINE = 50


class Notices(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.error, self.notes, self.objection = session, text_label(), QPlainTextEdit(), text_label()
        self.error.setStyleSheet(ERROR_STYLE)
        self.notes.setStyleSheet(NOTE_STYLE)
        self.notes.setReadOnly(True)
        self.notes.setToolTip("These notes go into the report too")
        self.pair = button("Same patient", "Pair the two scans: they are two positions of one patient", self._pair)
        self._pairing = row(self.objection, self.pair, stretch=self.objection)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for part in (self.error, self.notes, self._pairing):
            layout.addWidget(part)
        session.said.connect(self._say)
        session.scan_changed.connect(self._show)
        session.entries_changed.connect(self._show)
        self._say("")
        self._show()

    def _say(self, sentence: str) -> None:
        self.error.setText(sentence)
        self.error.setVisible(bool(sentence))

    def _notes(self) -> list[str]:
        notes = [self.session.model_warning]
        if scan := self.session.active:
            notes += [scan.loaded.trouble, scan.warning, *(scan.detection.notes if scan.detection else scan.scan.notes)]
            if len(scan.loaded.offered) > len(self.session.scans):
                notes.append(f"{len(scan.loaded.offered)} series were found; choose others in the list above.")
            if changed := self.session.settings.departures(DEFAULTS):
                names = ", ".join(
                    name.removesuffix("_mm").replace("_hu", " level").replace("_", " ") for name in changed
                )
                notes.insert(0, f"Not the settings that the model was trained with ({names}): scores may mislead.")
        return [note for note in notes if note]

    def _show(self) -> None:
        notes = self._notes()
        if "\n".join(notes) != self.notes.toPlainText():
            self.notes.setPlainText("\n".join(notes))
            lines = min(sum(len(note) // _LETTERS_A_LINE + 1 for note in notes), _MAX_LINES)
            self.notes.setFixedHeight(lines * self.notes.fontMetrics().lineSpacing() + 22)
        self.notes.setVisible(bool(notes))
        scan, other = self.session.active, self.session.other
        objection = pairing.objection(scan, other) if scan and other else ""
        self.objection.setText(objection)
        self._pairing.setVisible(bool(objection))

    def _pair(self) -> None:
        if self.session.active and self.session.other:
            with self.session.reporting():
                pairing.declare_one_patient(self.session.active, self.session.other)
            self.session.renew_entries()
