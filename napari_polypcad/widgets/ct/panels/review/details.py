"""What the reader adds to a verdict: morphology, segment, confidence and a comment."""

from functools import partial
from typing import Any, get_args

from qtpy.QtGui import QFocusEvent, QHideEvent
from qtpy.QtWidgets import QComboBox, QGridLayout, QLineEdit, QMenu, QWidget

from napari_polypcad.ct.review.marks import CONFIDENCES, Segment, Shape, Verdict
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.widgets.controls import button, choice
from napari_polypcad.widgets.ct.keys import KEYS
from napari_polypcad.widgets.ct.panels.review.gallery import place_in_words
from napari_polypcad.widgets.ct.panels.review.pair_box import sighting_in_words
from napari_polypcad.widgets.ct.state.session import Session

_LONGEST_COMMENT = 32767  # Qt's own limit


class CommentField(QLineEdit):
    """From the first letter until the reader leaves it, it belongs to one row, whatever else is chosen meanwhile."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._owner: tuple[MarkRow, str] | None = None
        """The row and the reader."""
        self.setPlaceholderText(f"Comment ({KEYS['comment']})")
        self.setToolTip("Saved on Enter or on leaving the field")
        self.returnPressed.connect(self.finish)
        session.rows_changed.connect(self._show)
        session.current_changed.connect(self._show)
        self._show()

    def finish(self) -> None:
        if self._owner and self.isModified():
            self.setModified(False)
            self.session.verdicts.comment(*self._owner, self.text())
        self._show()

    def _show(self) -> None:
        if self.isModified():
            return
        current = self.session.current
        self._owner = (current, self.session.readers.name) if current else None
        # With no row to comment on it takes no letters. It stays enabled, so that it never loses the focus unasked.
        self.setMaxLength(_LONGEST_COMMENT if current else 0)
        if self.text() != (text := current.mark.comment if current else ""):
            self.setText(text)

    def focusOutEvent(self, event: QFocusEvent | None) -> None:
        super().focusOutEvent(event)
        self.finish()

    def hideEvent(self, event: QHideEvent | None) -> None:
        self.finish()


class Details(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        shapes = {name or "Morphology": name for name in get_args(Shape)}
        segments = {"Segment": None} | {name: name for name in get_args(Segment)}
        confidences = {"Confidence": None} | {f"{level}: {words}": level for level, words in CONFIDENCES.items()}
        self.choices = {
            "shape": self._choice("shape", shapes, "The lesion's morphology, for the report"),
            "segment": self._choice("segment", segments, "Set the segment yourself, in place of the estimate"),
            "confidence": self._choice("confidence", confidences, "How sure you are of the verdict; optional"),
        }
        self.comment = CommentField(session)
        self.more = button("More", "Pair this mark by hand, drop its caliper size, or delete it", lambda: None)
        self.menu, self._partners = QMenu(self), QMenu("Same lesion as", self)
        self.menu.aboutToShow.connect(self.fill_menu)
        self.more.setMenu(self.menu)
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for index, control in enumerate((*self.choices.values(), self.more)):
            layout.addWidget(control, *divmod(index, 2))
        layout.addWidget(self.comment, 2, 0, 1, 2)
        session.rows_changed.connect(self._show)
        session.current_changed.connect(self._show)

    def _choice(self, field: str, options: dict[str, Any], tooltip: str) -> QComboBox:
        control = choice((), tooltip)
        for words, value in options.items():
            control.addItem(words, value)
        control.activated.connect(lambda index: self._edit(field, control.itemData(index)))
        return control

    def _edit(self, field: str, value: Any) -> None:
        self.session.verdicts.edit(**{field: value})
        self._show()

    def _show(self) -> None:
        current = self.session.current
        for field, control in self.choices.items():
            control.setCurrentIndex(max(control.findData(getattr(current.mark, field)), 0) if current else 0)

    def fill_menu(self) -> None:
        self.menu.clear()
        study, current, verdicts = self.session.study, self.session.current, self.session.verdicts
        partners = self._partners
        partners.clear()
        if study and current:
            own = study.lesion_of(current).key
            others = [s for s in study.sightings if s.row.key not in own and s.mark.verdict != Verdict.FALSE]
            for other in sorted(others, key=lambda sighting: sighting.row.scan_key == current.scan_key):
                words = f"{sighting_in_words(other)}, {place_in_words(other.position, other.row)}"
                partners.addAction(words.replace("&", "&&"), partial(verdicts.join, current, other.row))
        partners.setEnabled(not partners.isEmpty())
        self.menu.addMenu(partners)
        for words, action, is_possible in (
            ("Drop the caliper's size", partial(verdicts.edit, caliper_mm=None), current and current.mark.caliper_mm),
            (
                "Clear the verdict",
                partial(verdicts.edit, verdict=Verdict.NONE, reason=""),
                current and current.is_judged,
            ),
            ("Delete this added polyp", verdicts.delete, current and current.mark.added),
        ):
            if item := self.menu.addAction(words, action):
                item.setEnabled(bool(is_possible))
