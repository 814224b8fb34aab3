"""What the reader says, and taking it back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_polypcad.ct.review import changes, store
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.position import COVERAGE
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.ct.review.store import Change, MarkEdit, Statement
from napari_polypcad.ct.review.study import Study
from napari_polypcad.storage.home import now
from napari_polypcad.widgets.ct.state.open_scan import OpenScan

if TYPE_CHECKING:
    from napari_polypcad.widgets.ct.state.session import Session


class Verdicts:
    """With no row given, each action is on the current one, and does nothing if there is none."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self.is_on_screen: Callable[[], bool] = lambda: True
        """Whether a picture of the current row is showing. A verdict is refused if not."""
        self._undo: list[list[MarkEdit]] = []
        self._redo: list[list[MarkEdit]] = []

    def _reverse(self, made: Sequence[Change]) -> list[MarkEdit]:
        records, reverse = self._session.ledger.records, []
        for edit in (change for change in made if isinstance(change, MarkEdit)):
            reverse.append(edit.reverse(records[edit.scan_key]))
            records = store.applied(records, [edit])
        return reverse[::-1]

    def apply(self, made: Sequence[Change]) -> None:
        """Make changes as one step. Those to the reader's own marks can be undone."""
        own = [change for change in made if getattr(change, "reader", "") == self._session.readers.name]
        if reverse := self._reverse(own):
            self._undo.append(reverse)
            self._redo.clear()
        self._session.said.emit("")
        self._session.enter(made)

    def _on_current(self, action: Callable[..., list[Change]], *arguments: Any, **fields: Any) -> bool:
        study, row = self._session.study, self._session.current
        if study and row:
            self.apply(action(study, row, *arguments, **fields))
        return bool(study and row)

    def edit(self, **fields: Any) -> bool:
        return self._on_current(changes.editing, **fields)

    def measure(self, start_lps_mm: np.ndarray, end_lps_mm: np.ndarray) -> bool:
        return self._on_current(changes.measuring, start_lps_mm, end_lps_mm)

    def comment(self, row: MarkRow, reader: str, text: str) -> None:
        """On the row that it was typed for, though another row, scan or reader may be current by now."""
        edit = MarkEdit(row.scan_key, reader, row.mark, {"comment": text})
        if self._session.scan_of(row):
            self.apply([edit])
        else:
            self._session.enter([edit])

    def judge(self, verdict: Verdict, reason: str = "") -> None:
        """Give the current row its verdict, and go on to the next that has none. After the last, none is chosen."""
        selection = self._session.selection
        if (row := selection.current) is None or not self.is_on_screen():
            return
        waiting = [each.key for each in selection.waiting_after(row)]
        self._on_current(changes.judging, verdict, reason)
        listed = {each.key: each for each in selection.listed}
        selection.select(next((listed[key] for key in waiting if key in listed), None))

    def add_polyp(self, lps_mm: np.ndarray, scan: OpenScan | None = None) -> None:
        if (scan := scan or self._session.active) and scan.detection:
            made = changes.adding(self._session.study_of(scan), self._session.position_of(scan), lps_mm)
            self.apply(made)
            self._go_to(made[0])

    def delete(self) -> None:
        """Take back the current row, if it is an added polyp."""
        if (row := self._session.current) and row.mark.added and self.is_on_screen():
            self._on_current(changes.deleting)

    def _on_pair(self, action: Callable[[Study, MarkRow, MarkRow], list[Change]], one: MarkRow, other: MarkRow) -> None:
        if study := self._session.study:
            self.apply(action(study, one, other))

    def join(self, one: MarkRow, other: MarkRow) -> None:
        self._on_pair(changes.joining, one, other)

    def part(self, one: MarkRow, other: MarkRow) -> None:
        self._on_pair(changes.parting, one, other)

    def state(self, name: str, value: Any) -> None:
        """Set one of the reader's facts of the study, such as its category."""
        if study := self._session.study:
            self.apply(study.stating(name, value))

    def set_borders(self, borders_mm: Sequence[float] | None) -> None:
        if (position := self._session.position) and position.detection:
            self.apply(changes.bordering(position, borders_mm))

    def coverage_of(self, scan: OpenScan) -> bytes | None:
        """What `keep_coverage` was last given for this reader, in any window."""
        return scan.coverage_by_reader.get(self._session.readers.name)

    def keep_coverage(self, scan: OpenScan, share: float, seen: bytes) -> None:
        """Keep how much of the wall the fly-through has shown, and which parts."""
        reader, ledger = self._session.readers.name, self._session.ledger
        scan.coverage_by_reader[reader] = seen
        if not ledger.trouble:
            ledger.queue.submit(partial(store.save_coverage, scan.key, reader, seen))
        self._session.enter([Statement(scan.key, reader, COVERAGE, round(share, 4))])

    def _go_to(self, change: Change) -> None:
        scan = next((scan for scan in self._session.scans if scan.key == change.scan_key), None)
        if scan and isinstance(change, MarkEdit):
            self._session.selection.select(self._session.position_of(scan).row(change.mark.id))

    def _move(self, source: list[list[MarkEdit]], target: list[list[MarkEdit]]) -> None:
        if source:
            edits = [replace(edit, time=now()) for edit in source.pop()]
            target.append(self._reverse(edits))
            self._session.enter(edits)
            self._go_to(edits[-1] if source is self._undo else edits[0])

    def undo(self) -> None:
        self._move(self._undo, self._redo)

    def redo(self) -> None:
        self._move(self._redo, self._undo)

    def forget(self, scan_key: str | None = None) -> None:
        """Drop the steps that touch one scan, or all steps."""
        for stack in (self._undo, self._redo):
            stack[:] = [edits for edits in stack if scan_key and all(edit.scan_key != scan_key for edit in edits)]
