"""The selected lesion's segment, size, Paris class, histology and comment."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QGridLayout, QLineEdit, QWidget

from napari_polypcad.endoscopy.review.editing import described
from napari_polypcad.endoscopy.review.lesions import HISTOLOGIES, PARIS_CLASSES, SEGMENTS, Details, Review
from napari_polypcad.errors import InputError
from napari_polypcad.widgets.controls import choice
from napari_polypcad.widgets.endoscopy.state.history import History

_LARGEST_MM = 200


def size_from(text: str) -> float | None:
    """From such as '7', '7,5' or '12 mm'."""
    if not text.strip():
        return None
    try:
        size = float(text.lower().replace(",", ".").strip().removesuffix("mm"))
    except ValueError:
        size = 0
    if not 0 < size <= _LARGEST_MM:
        raise InputError(f"The size was not changed: '{text}' is no number of millimetres up to {_LARGEST_MM}.")
    return size


class DetailsForm(QWidget):
    def __init__(self, history: History) -> None:
        super().__init__()
        self.history, self.session = history, history.session
        self._shown: tuple[int, int] | None = None
        """The position and number of the lesion in the form, to which typing belongs even if the selection moves."""
        self.choices = {
            "segment": self._choice("segment", "Segment", SEGMENTS, "Where in the colon the polyp lies"),
            "paris": self._choice("paris", "Paris class", PARIS_CLASSES, "Its shape, by the Paris classification"),
            "histology": self._choice(
                "histology",
                "Histology",
                HISTOLOGIES,
                "The pathologist's result. In training it counts before your class.",
            ),
        }
        self.fields = {
            "size_mm": self._field("Size, mm", "Your estimate of its size; a picture has no scale"),
            "name": self._field("Name or jar", "Give one polyp the same name in each file, and a report lists it once"),
            "comment": self._field("Comment", "Free text for the report"),
        }
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(4)
        grid.addWidget(self.choices["segment"], 0, 0)
        grid.addWidget(self.fields["size_mm"], 0, 1)
        grid.addWidget(self.choices["paris"], 0, 2)
        grid.addWidget(self.choices["histology"], 1, 0, 1, 2)
        grid.addWidget(self.fields["name"], 1, 2)
        grid.addWidget(self.fields["comment"], 2, 0, 1, 3)
        for column, share in enumerate((4, 3, 4)):
            grid.setColumnStretch(column, share)
        self.session.finishing.connect(self._hand_in_typing)
        self.session.changed.connect(self._show)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)

    def _choice(self, part: str, title: str, options: Iterable[str], tooltip: str) -> QComboBox:
        control = choice([f"{title}…", *options], tooltip)
        control.activated.connect(lambda line: self._set(**{part: control.itemText(line) if line else None}))
        return control

    def _field(self, title: str, tooltip: str) -> QLineEdit:
        control = QLineEdit()
        control.setPlaceholderText(title)
        control.setToolTip(tooltip)
        control.editingFinished.connect(self._hand_in_typing)
        control.returnPressed.connect(self.setFocus)  # so that keys are labels again
        return control

    def _set(self, **parts: Any) -> None:
        def edit(number: int, review: Review) -> Review:
            lesion = review.lesions.get(number)
            return described(review, number, replace(lesion.details, **parts)) if lesion else review

        if self._shown:
            self.history.do(partial(edit, self._shown[1]), self._shown[0])

    def _hand_in_typing(self) -> None:
        for part, control in self.fields.items():
            if control.isModified():
                control.setModified(False)
                try:
                    self._set(**{part: size_from(control.text()) if part == "size_mm" else control.text().strip()})
                except InputError as error:
                    self.session.warned.emit(str(error))
                    self._show()

    def _show(self) -> None:
        session = self.session
        if self._shown != (session.position, session.selected):
            self._hand_in_typing()
        lesion = session.lesion
        self._shown = (session.position, lesion.number) if lesion else None
        details = lesion.details if lesion else Details()
        for part, menu in self.choices.items():
            menu.setCurrentIndex(max(menu.findText(getattr(details, part) or ""), 0))
        texts = vars(details) | {"size_mm": f"{details.size_mm:g} mm" if details.size_mm else ""}
        for part, control in self.fields.items():
            if not control.isModified() and control.text() != texts[part]:
                control.setText(texts[part])
        self.setEnabled(lesion is not None)
