"""What one widget has open. Its parts hold what the reader has chosen; panels and layers are views of it all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from qtpy.QtCore import QCoreApplication, QObject, Signal

from napari_polypcad.ct.colon.linking import Link
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.lesions import link_between
from napari_polypcad.ct.review.membership import study_of
from napari_polypcad.ct.review.position import Position, ScanData
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.ct.review.study import Study, objection
from napari_polypcad.ct.settings import DEFAULTS, Settings
from napari_polypcad.errors import InputError
from napari_polypcad.widgets.ct.state.ledger import Ledger
from napari_polypcad.widgets.ct.state.open_scan import Arrival, OpenScan
from napari_polypcad.widgets.ct.state.readers import Readers
from napari_polypcad.widgets.ct.state.searches import Searches
from napari_polypcad.widgets.ct.state.selection import Selection
from napari_polypcad.widgets.ct.state.verdicts import Verdicts

Result = TypeVar("Result")


class Session(QObject):
    scan_changed = Signal()
    """Another scan is active, or its detection is new."""
    rows_changed = Signal()
    """The study, or what is listed of it, is new."""
    current_changed = Signal()
    model_changed = Signal()
    said = Signal(str)
    """An error for the reader; empty clears it."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.scans: list[OpenScan] = []
        self.active: OpenScan | None = None
        self._studies: dict[str, Study] = {}
        """By the key of each open scan."""
        self._unopened: dict[str, ScanData] = {}
        self._store_jobs = 0
        self.ledger = Ledger(self)
        self.selection, self.verdicts = Selection(self), Verdicts(self)
        self.searches, self.readers = Searches(self), Readers(self)
        self.ledger.queue.failed.connect(self.said)
        self.ledger.changed.connect(lambda: self.enter([]))
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.release)

    @property
    def busy(self) -> bool:
        return self.ledger.busy or self._store_jobs > 0 or self.searches.worker.busy

    def release(self) -> None:
        """Save what is left, as the widget closes."""
        self.searches.worker.cancel()
        self.readers.save_time()
        self.ledger.close()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turn bad input into a message."""
        try:
            yield
        except InputError as error:
            self.said.emit(str(error))

    def run_on_store(self, work: Callable[[], Result], done: Callable[[Result], None] | None = None) -> None:
        """Call `work()` in the store's thread, after all that was asked before; then `done(result)` here."""

        def failed() -> None:
            self._store_jobs -= 1

        def succeeded(result: Result) -> None:
            self._store_jobs -= 1
            if done:
                done(result)

        self._store_jobs += 1
        self.ledger.queue.submit(work, succeeded, failed)

    def study_of(self, scan: OpenScan) -> Study:
        return self._studies[scan.key]

    def position_of(self, scan: OpenScan) -> Position:
        return self.study_of(scan).position(scan.key)

    def scan_of(self, row: MarkRow) -> OpenScan | None:
        """None if the row's position is not open."""
        return next((scan for scan in self.scans if scan.key == row.scan_key), None)

    @property
    def study(self) -> Study | None:
        return self.study_of(self.active) if self.active else None

    @property
    def position(self) -> Position | None:
        return self.position_of(self.active) if self.active else None

    @property
    def current(self) -> MarkRow | None:
        return self.selection.current

    @property
    def settings(self) -> Settings:
        return self.position.settings if self.position else DEFAULTS

    @property
    def other(self) -> OpenScan | None:
        return next((scan for scan in self.scans if scan is not self.active), None)

    @property
    def partner(self) -> OpenScan | None:
        """The other scan, if it is of the same study and both are searched."""
        own, other = self.active, self.other
        if own and other and own.detection and other.detection and self.study_of(other) is self.study:
            return other
        return None

    def link(self) -> Link | None:
        """From stations of the active scan's centreline to its partner's."""
        return link_between(self.position, self.position_of(self.partner)) if self.position and self.partner else None

    @property
    def objection(self) -> str:
        """Why the open scans are not one study until the reader says so; empty if they are."""
        groups = [[record.key for record in study.records] for study in self._studies.values()]
        return objection([self.ledger.records[scan.key] for scan in self.scans], groups) if self.other else ""

    def declare_one_patient(self, *, are_one: bool = True) -> None:
        if self.active and self.other:
            self.enter(store.linking(self.active.key, self.other.key, linked=are_one))

    @property
    def notes(self) -> list[str]:
        """What the reader must know of the model and the study. A scan has notes of its own."""
        notes = [self.searches.model_warning]
        if self.active and (study := self.study):
            closed = [position.label for position in study.acquisitions if position.scan is None]
            notes += [self.active.warning, *study.doubts]
            notes += [f"The study's scan '{name}' is not open, but its stored findings count." for name in closed]
        return [note for note in notes if note]

    def _renew_studies(self) -> None:
        data = self._unopened | {scan.key: scan.data for scan in self.scans}
        self._studies = {}
        for scan in self.scans:
            if scan.key not in self._studies:
                study = study_of(scan.key, self.ledger.records, self.readers.name, data)
                self._studies |= {record.key: study for record in study.records}

    def enter(self, changes: Sequence[store.Change], *, show: bool = True) -> None:
        """Make changes to the reviews, and take a new snapshot. With none, only the snapshot is new."""
        if changes:
            self.ledger.enter(changes)
        self._renew_studies()
        studies = {id(study): study for study in self._studies.values()}.values()
        if changes and (summaries := [change for study in studies for change in study.summarising()]):
            self.ledger.enter(summaries)
        if show:
            self.show_rows()

    def show_rows(self, *, is_new_search: bool = False) -> None:
        has_moved = self.selection.renew()
        if is_new_search:
            self.scan_changed.emit()
        self.rows_changed.emit()
        if has_moved or (is_new_search and self.current):
            self.current_changed.emit()

    def set_scans(self, kept: Sequence[OpenScan], arrival: Arrival | None = None) -> None:
        """Close all but `kept`, and add those that arrive. The reader stays where they are, if that stays open."""
        self.readers.save_time()
        if closed := set(self.scans) - set(kept):
            self.searches.worker.cancel()
        for scan in closed:
            self.verdicts.forget(scan.key)
        self.scans = [*kept, *(arrival.scans if arrival else ())]
        self._unopened = (self._unopened if kept else {}) | (arrival.unopened if arrival else {})
        is_staying = self.active in self.scans
        if not is_staying:
            self.active = None
        self.ledger.follow([scan.key for scan in self.scans], arrival.records if arrival else {})
        self.enter(arrival.changes if arrival else [], show=False)
        self.readers.begin_own_searches()
        if is_staying:
            self.show_rows(is_new_search=True)
        else:
            self.activate(next(iter(self.scans), None))

    def activate(self, scan: OpenScan | None, row: MarkRow | None = None, *, select: bool = True) -> None:
        """Show a scan, and choose `row`; or else, if `select` is true, its first row without a verdict."""
        self.readers.save_time()
        self.active, self.selection.current = scan, None
        self.searches.forget_changes()
        self.selection.renew()
        self.scan_changed.emit()
        self.rows_changed.emit()
        # Stored rows are listed before the scan is searched again, but there is no picture to judge them by.
        is_ready = select and scan and scan.detection
        self.selection.select(row or (self.selection.first_waiting() if is_ready else None))
