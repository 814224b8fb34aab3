"""What the reader must know before trusting the list: who the patient is, errors, and notes by importance."""

import re
import textwrap

from qtpy.QtWidgets import QMenu, QVBoxLayout, QWidget, QWidgetAction

from napari_polypcad.ct.scan import Details
from napari_polypcad.ct.settings import DEFAULTS
from napari_polypcad.widgets.controls import ERROR_STYLE, NOTE_STYLE, button, check_box, row, text_label
from napari_polypcad.widgets.ct.state.session import Session

_IMPORTANCE = (
    # What makes the whole result doubtful; what hides wall; what may hide a polyp; and then all the rest.
    r"no CT colonography|swapped|which side|not opened|could not|cannot|damaged",
    r"not imaged|collapsed|untagged|poorly distended|past what was imaged|may belong",
    r"may be missed|may mislead|missing|skip a loop",
    r"not searched|unsure|not known",
)
_SHOWN_LETTERS = 115  # about three lines
_LIST_WIDTH = 420
_SETTING_NAMES = {"motion": "smoothing", "fluid_hu": "tagged fluid", "scales_mm": "scales"}


def by_importance(notes: list[str]) -> list[str]:
    def tier(note: str) -> int:
        return next(
            (n for n, words in enumerate(_IMPORTANCE) if re.search(words, note, re.IGNORECASE)), len(_IMPORTANCE)
        )

    return sorted(dict.fromkeys(filter(None, notes)), key=tier)


def _identity(details: Details) -> str:
    day = details.study_date.strftime("%d %b %Y").replace(" ", "\N{NO-BREAK SPACE}") if details.study_date else ""
    return " · ".join(filter(None, [details.patient_name, details.patient_id, day])) or "The files name no patient"


class PatientLine(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.words = session, text_label()
        self.hidden = check_box("Hide", "Hide the patient's name, ID and date", lambda _: self._show())
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 0, 2, 0)
        layout.addWidget(row(self.words, self.hidden, stretch=self.words))
        session.scan_changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        self.setVisible(self.session.active is not None)
        if scan := self.session.active:
            self.words.setText("Patient details hidden" if self.hidden.isChecked() else _identity(scan.scan.details))


class Notices(QWidget):
    """Only the most important note shows, so that the list keeps its room. A button lists them all."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.error, self.objection = session, text_label(), text_label()
        self.notes: list[str] = []
        self.error.setStyleSheet(ERROR_STYLE)
        self.first_note, self.all_notes = text_label(), text_label()
        self.first_note.setStyleSheet(NOTE_STYLE + "font-size: 12px;")
        self.all_notes.setStyleSheet(NOTE_STYLE)
        self.all_notes.setFixedWidth(_LIST_WIDTH)
        self.more, menu = button("", "Read all the notes. They go into the report too", lambda: None), QMenu(self)
        listing = QWidgetAction(menu)
        listing.setDefaultWidget(self.all_notes)
        menu.addAction(listing)
        self.more.setMenu(menu)
        self._noting = row(self.first_note, self.more, stretch=self.first_note)
        tooltip = "Pair the two scans: they are two positions of one patient"
        self.pair = button("Same patient", tooltip, session.declare_one_patient)
        self._pairing = row(self.objection, self.pair, stretch=self.objection)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for part in (self.error, self._noting, self._pairing):
            layout.addWidget(part)
        session.said.connect(self._say)
        for signal in (session.scan_changed, session.rows_changed, session.model_changed):
            signal.connect(self._show)
        self._say("")
        self._show()

    def _say(self, sentence: str) -> None:
        self.error.setText(sentence)
        self.error.setVisible(bool(sentence))

    def _gather(self) -> list[str]:
        notes = list(self.session.notes)
        if (scan := self.session.active) and (position := self.session.position):
            notes += [scan.loaded.trouble, *position.notes]
            if len(scan.loaded.offered) > len(self.session.scans):
                notes.append(f"{len(scan.loaded.offered)} series were found; choose others in the list above.")
            if changed := self.session.settings.departures(DEFAULTS):
                names = ", ".join(_SETTING_NAMES.get(name, name.replace("_", " ")) for name in changed)
                notes.append(f"Not the settings that the model was trained with ({names}): scores may mislead.")
        return by_importance(notes)

    def _show(self) -> None:
        self.notes = self._gather()
        self._noting.setVisible(bool(self.notes))
        if self.notes:
            self.first_note.setText(textwrap.shorten(self.notes[0], _SHOWN_LETTERS, placeholder="…"))
            self.more.setVisible(self.notes != [self.first_note.text()])
            self.all_notes.setText("\n\n".join(self.notes))
            self.all_notes.setFixedHeight(self.all_notes.heightForWidth(_LIST_WIDTH))
            self.more.setText(f"+{len(self.notes) - 1}" if len(self.notes) > 1 else "…")
        self.objection.setText(objection := self.session.objection)
        self._pairing.setVisible(bool(objection))
