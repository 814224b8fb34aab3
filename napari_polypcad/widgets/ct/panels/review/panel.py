"""The tab in which marks are judged: the gallery, and the verdict on the chosen one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QMenu, QVBoxLayout, QWidget

from napari_polypcad.ct.review.marks import REASONS, Verdict
from napari_polypcad.ct.review.store.exchange import export_reviews
from napari_polypcad.widgets.controls import ERROR_STYLE, button, row, text_label
from napari_polypcad.widgets.ct.keys import KEYS
from napari_polypcad.widgets.ct.panels.review.details import Details
from napari_polypcad.widgets.ct.panels.review.gallery import Gallery
from napari_polypcad.widgets.ct.panels.review.pair_box import PairBox
from napari_polypcad.widgets.ct.panels.review.readers_dialog import ReadersDialog
from napari_polypcad.widgets.ct.state.session import Session

_BUTTONS = {Verdict.POLYP: "Polyp", Verdict.FALSE: "False", Verdict.UNSURE: "Unsure"}
_LONGEST_NAME = 24


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


class ReviewPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.gallery, self.details = session, Gallery(session), Details(session)
        self.pair_box, self.comment = PairBox(session, self.gallery.thumbnails), self.details.comment
        self.comment.returnPressed.connect(self.gallery.list.setFocus)
        actions = self.key_actions()
        verdicts = [
            button(f"{text} ({KEYS[verdict]})", f"Say {verdict}, and go on", actions[verdict])
            for verdict, text in _BUTTONS.items()
        ]
        reasons, menu = button("Reason", "False positive with its reason, one key each", lambda: None), QMenu(self)
        for reason in REASONS:
            menu.addAction(f"{reason}\t{KEYS[reason]}", actions[reason])
        reasons.setMenu(menu)
        moves = [
            button(f"{text} ({KEYS[name]})", name.capitalize(), actions[name])
            for name, text in {"previous": "Back", "next": "Next", "undo": "Undo", "redo": "Redo"}.items()
        ]

        self.unsaved, self.who = text_label(), text_label()
        self.unsaved.setStyleSheet(ERROR_STYLE)
        self.rescue = button("Export…", "Write this study's reviews to another disk, to import later", self._ask_export)
        self._unsaved_row = row(self.unsaved, self.rescue, stretch=self.unsaved)
        self.end_search = button(
            "Show marks", "End your own search, and show the detector's marks", session.readers.end_own_search
        )
        self.readers_button = button(
            "Readers…", "Your name, blinding, and where the readers disagree", self.show_readers
        )
        self.readers_row = row(self.who, self.end_search, self.readers_button, stretch=self.who)

        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 4, 2, 2)
        layout.setSpacing(3)
        judging = row(*verdicts, reasons), row(*moves), self.details
        for part in (self._unsaved_row, self.readers_row, self.gallery, self.pair_box, *judging):
            layout.addWidget(part, int(part is self.gallery))
        for signal in (session.rows_changed, session.readers.changed, session.ledger.trouble_changed):
            signal.connect(self._show_state)
        self._show_state()

    def key_actions(self) -> dict[str, Callable[[], object]]:
        """What the review's keys do, by their names in `KEYS`."""
        verdicts, selection = self.session.verdicts, self.session.selection
        return {
            **{str(verdict): partial(verdicts.judge, verdict) for verdict in _BUTTONS},
            **{reason: partial(verdicts.judge, Verdict.FALSE, reason) for reason in REASONS},
            "next": partial(selection.step, 1),
            "previous": partial(selection.step, -1),
            "undo": verdicts.undo,
            "redo": verdicts.redo,
            "delete": verdicts.delete,
            "same": partial(self.pair_box.answer, is_same=True),
            "not same": partial(self.pair_box.answer, is_same=False),
        }

    def save_comment(self) -> None:
        self.comment.finish()

    def _ask_export(self) -> None:
        if name := QFileDialog.getSaveFileName(self, "Export reviews", "reviews.json", "JSON (*.json)")[0]:
            self.export_unsaved(Path(name).with_suffix(".json"))

    def export_unsaved(self, path: Path) -> None:
        """With all else that the window holds of the same scans."""
        ledger = self.session.ledger
        records = [ledger.records[key] for key in {change.scan_key for change in ledger.unsaved}]
        self.session.run_on_store(partial(export_reviews, path, records))

    def show_readers(self) -> ReadersDialog:
        return ReadersDialog.opened(self, self.session)

    def _show_state(self) -> None:
        ledger, readers = self.session.ledger, self.session.readers
        if ledger.unsaved:
            self.unsaved.setText(f"NOT SAVED. {ledger.trouble} Keep this window open: it tries again by itself.")
        else:
            self.unsaved.setText(f"Verdicts cannot be saved now. {ledger.trouble}")
        self.rescue.setVisible(bool(ledger.unsaved))
        self._unsaved_row.setVisible(bool(ledger.trouble))
        if readers.marks_hidden:
            self.who.setText("Your own search: the detector's marks are hidden.")
        else:
            self.who.setText(
                f"You are {_shortened(readers.name)}. Also read by {', '.join(map(_shortened, readers.others))}."
            )
        self.end_search.setVisible(readers.marks_hidden)
        self.readers_button.setVisible(not readers.marks_hidden)
        self.readers_row.setVisible(bool(readers.marks_hidden or readers.others))
