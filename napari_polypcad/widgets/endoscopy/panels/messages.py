"""What the reader must know: refusals, labels that were not stored, and notes on the frame."""

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_polypcad.endoscopy.analysis import NO_POLYP
from napari_polypcad.widgets.controls import ERROR_STYLE, NOTE_STYLE, button, row, text_label
from napari_polypcad.widgets.endoscopy.state.session import Session

_WARNINGS_SHOWN = 2


class Messages(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.warnings: list[str] = []
        self._said = ""
        self.warning, self.note = text_label(), text_label()
        self.warning.setStyleSheet(ERROR_STYLE)
        self.note.setStyleSheet(NOTE_STYLE)
        dismiss = button("OK", "Put this warning away (Esc)", self.dismiss)
        self._warning_row = row(self.warning, dismiss, stretch=self.warning)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(self._warning_row)
        layout.addWidget(self.note)
        session.said.connect(self.say)
        session.warned.connect(self._warn)
        session.changed.connect(self._show)
        self._show()

    def say(self, sentence: str) -> None:
        self._said = sentence
        self._show()

    def _warn(self, sentence: str) -> None:
        self.warnings.append(sentence)
        self._show()

    def dismiss(self) -> None:
        del self.warnings[:_WARNINGS_SHOWN]
        self._show()

    def _show(self) -> None:
        more = len(self.warnings) - _WARNINGS_SHOWN
        self.warning.setText("\n".join(self.warnings[:_WARNINGS_SHOWN] + [f"And {more} more."] * (more > 0)))
        self._warning_row.setVisible(bool(self.warnings))
        case = self.session.case
        notes = [note for note in case.notes if note != NO_POLYP] if case else []  # the list of polyps says that
        self.note.setText(" ".join(dict.fromkeys(filter(None, [self._said, self.session.error, *notes]))))
        self.note.setVisible(bool(self.note.text()))
