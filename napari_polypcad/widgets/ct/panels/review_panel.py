"""The Review tab: the gallery, and the verdict on the chosen candidate."""

from collections.abc import Callable
from functools import partial
from typing import get_args

from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QLineEdit, QMenu, QVBoxLayout, QWidget

from napari_polypcad.ct.review import pairing
from napari_polypcad.ct.review.entries import MarkRow
from napari_polypcad.ct.review.marks import REASONS, Shape, Verdict
from napari_polypcad.ct.review.scan_review import Edit, ScanReview
from napari_polypcad.widgets.controls import button, choice, row, text_label
from napari_polypcad.widgets.ct.keys import KEYS
from napari_polypcad.widgets.ct.panels.gallery import Gallery
from napari_polypcad.widgets.ct.state.open_scan import OpenScan
from napari_polypcad.widgets.ct.state.session import Session

_NO_SHAPE = "Shape"


class ReviewPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.gallery = session, Gallery(session)
        self._commenting_on: tuple[OpenScan, MarkRow] | None = None
        self._pair: pairing.Pair | None = None
        verdicts = [
            button(f"{text} ({KEYS[verdict]})", f"Say {verdict}, and go on", partial(session.judge, verdict))
            for text, verdict in (("Polyp", Verdict.POLYP), ("False", Verdict.FALSE), ("Unsure", Verdict.UNSURE))
        ]
        reasons, menu = button("Why ▾", "False positive with its reason, one key each", lambda: None), QMenu(self)
        for reason in REASONS:
            menu.addAction(f"{reason}\t{KEYS[reason]}", partial(session.judge, Verdict.FALSE, reason))
        reasons.setMenu(menu)
        moves = [
            button(f"{text} ({KEYS[name]})", f"{name.capitalize()}", action)
            for text, name, action in (
                ("Back", "previous", partial(session.step, -1)),
                ("Next", "next", partial(session.step, 1)),
                ("Undo", "undo", session.undo),
                ("Redo", "redo", session.redo),
            )
        ]
        self.shape = choice([name or _NO_SHAPE for name in get_args(Shape)], "The polyp's shape, for the report")
        self.shape.textActivated.connect(self._set_shape)
        self.comment = QLineEdit()
        self.comment.setPlaceholderText(f"Comment ({KEYS['comment']})")
        self.comment.setToolTip("Saved on Enter or on leaving the field")
        self.comment.editingFinished.connect(self.save_comment)
        self.comment.returnPressed.connect(self.gallery.list.setFocus)
        self.pair_words = text_label()
        self.join = button(
            "Same", "One lesion in both scans: it counts once", partial(self._settle_pair, pairing.joining)
        )
        self.part = button("Not same", "Two different things", partial(self._settle_pair, pairing.breaking))
        self.pair_row = row(self.pair_words, self.join, self.part, stretch=self.pair_words)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 4, 2, 2)
        layout.setSpacing(3)
        details = row(self.shape, self.comment, stretch=self.comment)
        for part in (self.gallery, self.pair_row, row(*verdicts, reasons), row(*moves), details):
            layout.addWidget(part, int(part is self.gallery))
        session.entries_changed.connect(self._show_current)
        session.current_changed.connect(self._show_current)

    def _set_shape(self, name: str) -> None:
        self.session.edit(shape=name.replace(_NO_SHAPE, ""))

    def hideEvent(self, event: QHideEvent | None) -> None:
        self.save_comment()

    def save_comment(self) -> None:
        """To the entry that it was typed for, though another may be chosen by now."""
        if self._commenting_on and self.comment.isModified():
            self.comment.setModified(False)
            if not self.session.apply(Edit(*self._commenting_on, {"comment": self.comment.text()})):
                self.comment.setModified(True)

    def _show_current(self) -> None:
        scan, entry = self.session.active, self.session.current
        is_same = (
            self._commenting_on
            and entry
            and self._commenting_on[0] is scan
            and self._commenting_on[1].mark.id == entry.mark.id
        )
        if not is_same:
            self.save_comment()
        self._commenting_on = (scan, entry) if scan and entry else None
        if not (is_same and self.comment.isModified()):
            self.comment.setText(entry.mark.comment if entry else "")
        self.shape.setCurrentText((entry and entry.mark.shape) or _NO_SHAPE)
        self.comment.setEnabled(entry is not None)
        self._pair = pair = self.session.current_pair()
        self.pair_row.setVisible(pair is not None)
        if pair:
            other = f"{pair.other.name}, {pair.other.size_mm:.0f} mm, in the other scan ({KEYS['other scan']})"
            self.pair_words.setText(f"Paired with {other}" if pair.confirmed else f"Same as {other}?")
            self.join.setVisible(not pair.confirmed)

    def _settle_pair(self, edits: Callable[[ScanReview, ScanReview, pairing.Pair], list[Edit]]) -> None:
        if self._pair and self.session.active and (partner := self.session.partner):
            self.session.apply(*edits(self.session.active, partner, self._pair))
