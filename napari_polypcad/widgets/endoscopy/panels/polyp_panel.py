"""The polyps of the frame or clip, the reader's verdicts and tools, and the model's reasons."""

from functools import cache, partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QPushButton, QVBoxLayout, QWidget
from superqt.utils import signals_blocked

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC
from napari_polypcad.endoscopy.reporting.wording import call_text, clock, lesion_colour
from napari_polypcad.endoscopy.review.cases import Case
from napari_polypcad.endoscopy.review.lesions import LABELS, NOT_A_POLYP, UNSURE, Lesion, Review
from napari_polypcad.widgets.controls import button, row
from napari_polypcad.widgets.endoscopy.canvas.tools import BOX, BRUSH, DRAW, ERASE, Tools
from napari_polypcad.widgets.endoscopy.keys import KEYS
from napari_polypcad.widgets.endoscopy.panels.account import Account
from napari_polypcad.widgets.endoscopy.panels.details_form import DetailsForm
from napari_polypcad.widgets.endoscopy.state.labelling import Labelling

_TOOLS = {
    BOX: "Drag a box round a polyp. It replaces an outline in that place",
    DRAW: "Drag round a polyp's edge. It replaces an outline in that place",
    BRUSH: "Add to the selected outline",
    ERASE: "Take away from an outline",
}
_SHORTEST_LIST_PX, _ALL_BUT_THE_LIST_PX = 80, 600
_CHECKED_STYLE = "QPushButton:checked { background: #2f6fb3; color: white; }"


@cache
def swatch(colour: str) -> QIcon:
    square, icon = QPixmap(12, 12), QIcon()
    square.fill(QColor(colour))
    for mode in (QIcon.Mode.Normal, QIcon.Mode.Selected):
        icon.addPixmap(square, mode)
    return icon


def _switch(text: str, tooltip: str, clicked: partial) -> QPushButton:
    control = button(text, tooltip, clicked)
    control.setCheckable(True)
    control.setStyleSheet(_CHECKED_STYLE)
    return control


class PolypPanel(QWidget):
    def __init__(self, labelling: Labelling, tools: Tools) -> None:
        super().__init__()
        self.labelling, self.tools, self.history, self.session = labelling, tools, labelling.history, labelling.session
        session, history = self.session, self.history
        self.polyps = QListWidget()
        self.polyps.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.polyps.setToolTip("The polyps here (Up, Down). p is the model's probability that one is neoplastic.")
        self.labels = {
            label: _switch(
                f"{label.capitalize()} ({KEYS[label]})",
                "Your label for the selected polyp; click again to take it back",
                partial(self._toggle, label),
            )
            for label in LABELS
        }
        self.accept = button(
            "Accept (Enter)",
            "Take the model's class where you gave none, and go to the next unreviewed",
            labelling.accept,
        )
        self.next = button("Next unreviewed (N)", "Go on, and leave this as it is", session.next_unreviewed)
        self.tool_buttons = {
            tool: _switch(
                f"{tool.capitalize()} ({KEYS[tool]})", f"{words}. Esc puts it down.", partial(tools.use, tool)
            )
            for tool, words in _TOOLS.items()
        }
        self.refine = button("Refine", "Shrink the selected outline to the polyp", tools.outlining.refine)
        self.undo = button("Undo", "Take back your last step, in whichever frame it was (Ctrl+Z)", history.undo)
        self.redo = button("Redo", "Make it again (Ctrl+Shift+Z)", history.redo)
        self.reset = button(
            "Reset", "Withdraw all your work on this frame or video; Undo brings it back", labelling.reset
        )
        self.details, self.account = DetailsForm(history), Account(session)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.setSpacing(4)
        layout.addWidget(self.polyps, 1)
        for buttons in (
            (self.labels[NON_NEOPLASTIC], self.labels[NEOPLASTIC]),
            (self.labels[UNSURE], self.labels[NOT_A_POLYP]),
            (self.accept, self.next),
            self.tool_buttons.values(),
            (self.refine, self.undo, self.redo, self.reset),
        ):
            layout.addWidget(row(*buttons))
        layout.addWidget(self.details)
        layout.addWidget(self.account)
        layout.addStretch()
        self.polyps.itemPressed.connect(self._select)
        for signal in (session.changed, session.pictured, history.changed, tools.changed):
            signal.connect(self._show)
        self._show()

    def fit_into(self, height: int) -> None:
        """The list's height follows the widget's and not the messages beneath it, so that no button moves."""
        self.polyps.setMinimumHeight(_SHORTEST_LIST_PX // 2)
        self.polyps.setMaximumHeight(max(height - _ALL_BUT_THE_LIST_PX, _SHORTEST_LIST_PX))

    def _toggle(self, label: str) -> None:
        self.labelling.label(label, toggle=True)
        self._show()

    def _select(self, item: QListWidgetItem) -> None:
        if number := item.data(Qt.ItemDataRole.UserRole):
            self.session.select(number)

    def _describe(self, case: Case, lesion: Lesion) -> str:
        seconds, others = self.session.seconds, case.others_labels(lesion)
        span = (
            " to ".join(clock(seconds[index]) for index in lesion.span) if len(seconds) else f"{lesion.origin} outline"
        )
        said = [f"you: {lesion.label}"] if lesion.label else []
        said += [f"{name}: {label}" for name, label in others.items()]
        return f"{lesion.number}  model: {call_text(case, lesion)}\n" + "; ".join([*said, span])

    def _placeholder(self) -> str:
        session, case = self.session, self.session.case
        if session.error:
            return "This frame cannot be shown."
        if case is None:
            waiting = self.labelling.waiting.get(session.position)
            return "Analysing…" + (f"\nYour label, {waiting}, is kept for this frame." if waiting else "")
        if not case.search.done:
            return "Not searched to its end yet.\nYou can play it, and box polyps."
        if case.done:
            return "No polyp, as you confirmed."
        return "No polyp was found.\nBox one, or Accept that there is none."

    def _list(self) -> None:
        session, case = self.session, self.session.case
        lesions = session.lesions_in_order()
        with signals_blocked(self.polyps):
            while self.polyps.count() > max(len(lesions), 1):
                self.polyps.takeItem(self.polyps.count() - 1)
            for line, lesion in enumerate(lesions or [None]):
                item = self.polyps.item(line) or QListWidgetItem(self.polyps)
                item.setData(Qt.ItemDataRole.UserRole, lesion and lesion.number)
                item.setText(self._describe(case, lesion) if case and lesion else self._placeholder())
                item.setIcon(swatch(lesion_colour(case, lesion)) if case and lesion else QIcon())
            numbers = [lesion.number for lesion in lesions]
            self.polyps.setCurrentRow(numbers.index(session.selected) if session.selected in numbers else -1)

    def _show(self) -> None:
        case, lesion = self.session.case, self.session.lesion
        self._list()
        for label, control in self.labels.items():
            control.setChecked(lesion is not None and lesion.label == label)
        for tool, control in self.tool_buttons.items():
            control.setChecked(tool == self.tools.tool)
        for control in (*self.labels.values(), self.refine):
            control.setEnabled(lesion is not None)
        self.accept.setEnabled(case is not None)
        self.undo.setEnabled(bool(self.history.done))
        self.redo.setEnabled(bool(self.history.undone))
        self.reset.setEnabled(case is not None and case.review != Review())
