"""The window's copy of the stored reviews. A change shows at once, and is saved behind it in another thread."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from qtpy.QtCore import QObject, QTimer, Signal

from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.membership import records_around
from napari_polypcad.ct.review.store import SHARED, Change, MarkEdit, ScanRecord, Statement
from napari_polypcad.storage.crashes import failure_message
from napari_polypcad.widgets.store_queue import StoreQueue

_LOOK_FOR_OTHER_WINDOWS_MS = 1500
_Outcome = tuple[int, dict[str, ScanRecord] | None, str]
"""How many changes were saved, what the store then held, and what went wrong."""


class Ledger(QObject):
    """A change that cannot be saved, say on a full disk, is kept and tried again until it can."""

    changed = Signal()
    trouble_changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.queue = StoreQueue(self)
        self.records: dict[str, ScanRecord] = {}
        """As stored, with the changes that are not saved yet."""
        self.trouble = ""
        """Why the store could not be used at the last try."""
        self._keys: tuple[str, ...] = ()
        self._stored: dict[str, ScanRecord] = {}
        self._pending: list[Change] = []
        self._backlog: list[Change] = []
        """The same changes, for the store's thread alone."""
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._look_again)
        self._timer.start(_LOOK_FOR_OTHER_WINDOWS_MS)

    @property
    def busy(self) -> bool:
        return bool(self._pending) and not self.trouble

    @property
    def unsaved(self) -> list[Change]:
        """The readers' own work that the store has refused so far."""
        said = [change for change in self._pending if isinstance(change, MarkEdit | Statement)]
        return [change for change in said if change.reader != SHARED] if self.trouble else []

    def follow(self, keys: Collection[str], records: Mapping[str, ScanRecord]) -> None:
        """Keep up with these scans' studies from now on. `records` were read a while ago, so those here come first."""
        is_continued = set(keys) & set(self._keys)
        self._keys = tuple(keys)
        self._stored = {**records, **{key: own for key, own in self._stored.items() if is_continued or key in records}}
        self.records = store.applied(self._stored, self._pending)

    def enter(self, changes: Sequence[Change]) -> None:
        """Make changes. The caller tells the views."""
        self.records = store.applied(self.records, changes)
        self._pending += changes
        self.queue.submit(partial(self._exchange, list(changes), self._keys), self._take)

    def _look_again(self) -> None:
        if (self._keys or self._pending) and not self.queue.busy:
            self.enter([])

    def _exchange(self, changes: list[Change], keys: tuple[str, ...]) -> _Outcome:
        self._backlog += changes
        saved = 0
        try:
            store.save(self._backlog)
            saved, self._backlog = len(self._backlog), []
            return saved, records_around(keys), ""
        except Exception as error:  # whatever it is, the changes must be kept and the reader told
            return saved, None, failure_message(error)

    def _take(self, outcome: _Outcome) -> None:
        saved, stored, trouble = outcome
        self._stored = store.applied(self._stored, self._pending[:saved]) | (stored or {})
        del self._pending[:saved]
        before, self.records = self.records, store.applied(self._stored, self._pending)
        had_trouble, self.trouble = self.trouble, trouble
        if trouble or had_trouble:
            self.trouble_changed.emit()
        if self.records != before:
            self.changed.emit()

    def close(self) -> None:
        """Try once more to save, and wait for that."""
        self._timer.stop()
        if self._pending:
            self.enter([])
        self.queue.flush()
