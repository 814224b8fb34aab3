"""Who is reading, what is hidden from them, and how long they take."""

import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QWidget

from napari_polypcad.ct.review import changes, store
from napari_polypcad.ct.review.marks import CONSENSUS, Mark, Verdict
from napari_polypcad.ct.review.rows import MarkRow, match_by_place
from napari_polypcad.ct.review.study import OWN_SEARCH, WITH_MARKS
from napari_polypcad.errors import InputError
from napari_polypcad.storage.reader_name import current_reader, remember_reader

if TYPE_CHECKING:
    from napari_polypcad.widgets.ct.state.session import Session

_TICK_MS = 1000
_LONGEST_TICK_S = 5.0  # a longer one means that the computer slept
_AWAY_AFTER_S = 120.0
_SAVE_TIME_EVERY_S = 20.0


def _stored_choices() -> dict[str, Any]:
    with suppress(InputError):  # opening a scan will say what is wrong with the store
        return {**store.preferences(), "reader": store.current_reader()}
    return {}


class Readers(QObject):
    """The one place that says what a reader may see. The session's rows already obey it."""

    changed = Signal()

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self.name = current_reader()
        self.is_second_reader = False
        """Whether each new study starts with the reader's own search."""
        self._shows_others = False
        self._seconds, self._last_tick, self._last_sign_of_life = 0.0, time.monotonic(), time.monotonic()
        self._pointer = QCursor.pos()
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._tick)
        self._timer.start(_TICK_MS)
        session.current_changed.connect(self.note_activity)
        session.run_on_store(_stored_choices, self._take_choices)

    def _take_choices(self, stored: dict[str, Any]) -> None:
        self.name = stored.get("reader", self.name)
        self.is_second_reader = bool(stored.get("second reader"))
        self._show()

    def _remember(self, name: str, value: Any) -> None:
        self._session.run_on_store(partial(store.set_preference, name, value))

    def _show(self) -> None:
        self._session.enter([], show=False)
        self.begin_own_searches()
        self._session.enter([])
        self.changed.emit()

    def set_name(self, name: str) -> None:
        """Go on as another reader, here and in later windows."""
        name = " ".join(name.split())
        if name in ("", CONSENSUS, self.name):
            self.changed.emit()
            return
        self.save_time()
        self._session.selection.select(None)
        self._session.verdicts.forget()
        self._session.searches.forget_changes()
        self.name, self._shows_others = name, False
        self._session.run_on_store(partial(remember_reader, name))
        self._show()
        self._session.activate(self._session.active)

    def set_second_reader(self, is_on: bool) -> None:
        self.save_time()
        self.is_second_reader = is_on
        self._remember("second reader", is_on)
        self._show()

    def begin_own_searches(self) -> None:
        """In second-reader mode, hide the detector's marks in each open study that is new to the reader."""
        for scan in self._session.scans if self.is_second_reader else ():
            self._session.enter(changes.beginning_own_search(self._session.study_of(scan)), show=False)

    @property
    def marks_hidden(self) -> bool:
        return bool(self._session.study and self._session.study.is_own_search)

    def end_own_search(self) -> None:
        """Show the detector's marks. What the reader has found by now stays on record as found unaided."""
        if (study := self._session.study) and study.is_own_search:
            self.save_time()
            self._session.verdicts.forget()
            self._session.enter(changes.ending_own_search(study))
            self.changed.emit()
            self._session.selection.select(self._session.selection.first_waiting())

    @property
    def others(self) -> list[str]:
        """The study's other readers."""
        study = self._session.study
        return [name for name in study.readers if name != self.name] if study else []

    @property
    def others_hidden(self) -> bool:
        """They are until the reader asks, and all through an own search: their verdicts would give marks away."""
        return not self._shows_others or self.marks_hidden

    def show_others(self, are_shown: bool) -> None:
        self._shows_others = are_shown
        self._show()

    def others_on(self, row: MarkRow) -> list[Mark]:
        """The other readers' verdicts at this place, and the consensus; none while they are hidden."""
        if self.others_hidden or not (scan := self._session.scan_of(row)):
            return []
        position, found = self._session.position_of(scan), []
        for reader in (*self.others, CONSENSUS):
            marks = [mark for mark in position.marks_of(reader).values() if mark.verdict != Verdict.NONE]
            found += [marks[index] for index in match_by_place(marks, [row.mark]).values()]
        return found

    def note_activity(self) -> None:
        """The reader is there, though the pointer may be still."""
        self._last_sign_of_life = time.monotonic()

    def _tick(self) -> None:
        before, self._last_tick = self._last_tick, time.monotonic()
        pointer, self._pointer = self._pointer, QCursor.pos()
        if pointer != self._pointer:
            self.note_activity()
        scan, widget = self._session.active, self._session.parent()
        is_in_front = isinstance(widget, QWidget) and widget.isVisible() and widget.isActiveWindow()
        if scan and scan.detection and is_in_front and self._last_tick - self._last_sign_of_life < _AWAY_AFTER_S:
            self._seconds += min(self._last_tick - before, _LONGEST_TICK_S)
        if self._seconds >= _SAVE_TIME_EVERY_S:
            self.save_time()

    def save_time(self) -> None:
        """Add the time since the last call to the active scan's, before another scan, reader or phase begins."""
        seconds, self._seconds = self._seconds, 0.0
        if seconds and (scan := self._session.active):
            phase = OWN_SEARCH if self.marks_hidden else WITH_MARKS
            self._session.ledger.enter([store.TimeSpent(scan.key, self.name, phase, seconds)])
