"""Keeping the library's labels and the review store the same, off the GUI thread."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from qtpy.QtCore import QObject, Signal

from napari_polypcad.endoscopy.review import store
from napari_polypcad.endoscopy.review.cases import Case, keep_views, open_case, save_change
from napari_polypcad.endoscopy.review.lesions import Review
from napari_polypcad.endoscopy.review.matching import Change
from napari_polypcad.errors import InputError
from napari_polypcad.widgets.endoscopy.state.library import Library
from napari_polypcad.widgets.store_queue import StoreQueue

_Reviews = Mapping[str, Review]


class Saver(QObject):
    """A change is shown at once and stored just after. One that cannot be stored is taken back, with a message."""

    lost = Signal(str)

    def __init__(self, library: Library) -> None:
        super().__init__(library)
        self.library = library
        self.labels, self.pictures = StoreQueue(self), StoreQueue(self)
        """Pictures for training have their own queue, so that no label waits for a frame to be decoded."""
        self._changes: Counter[str] = Counter()
        """How many have been made to each subject. An answer from the store is out of date if one was made since."""
        self._on_disk: dict[str, _Reviews] = {}
        self._failed, self._revision = "", 0
        self.labels.failed.connect(lambda cause: self.lost.emit(f"The change to {self._failed} was not made. {cause}"))
        library.reloaded.connect(self.refresh)

    def apply(self, position: int, change: Change) -> None:
        case = self.library.cases[position]
        subject, changed = case.search.subject, case.changed(change)
        self._on_disk.setdefault(subject, case.reviews)
        self._changes[subject] += 1
        take = self._taker(position, case)

        def saved(reviews: _Reviews) -> None:
            take(reviews)
            self.pictures.submit(lambda: _keep_views(changed))

        def take_back() -> None:
            self._failed = case.source.path.name
            take(self._on_disk[subject])

        self.labels.submit(lambda: save_change(case, change), saved, take_back)
        self.library.put(position, changed)

    def poll(self, position: int) -> None:
        """`refresh`, if anything has been stored since the last look."""

        def revision() -> int:
            with suppress(InputError):
                return store.revision()
            return self._revision

        def compare(found: int) -> None:
            if found != self._revision:
                self._revision = found
                self.refresh(position)

        if position in self.library.cases:
            self.labels.submit(revision, compare)

    def refresh(self, position: int) -> None:
        """Take over what other windows have stored."""

        def load(case: Case) -> _Reviews | None:
            with suppress(InputError):  # the next change reports it
                return open_case(case.source, case.search, case.viewpoint).reviews
            return None

        if case := self.library.cases.get(position):
            take = self._taker(position, case)
            self.labels.submit(lambda: load(case), lambda reviews: None if reviews is None else take(reviews))

    def _taker(self, position: int, case: Case) -> Callable[[_Reviews], None]:
        subject = case.search.subject
        changes = self._changes[subject]

        def take(reviews: _Reviews) -> None:
            self._on_disk[subject], present = reviews, self.library.cases.get(position)
            is_latest = present and present.search.subject == subject and changes == self._changes[subject]
            if present and is_latest and present.reviews != reviews:
                self.library.put(position, replace(present, reviews=reviews))

        return take

    def flush(self) -> None:
        self.labels.flush()
        self.pictures.flush()


def _keep_views(case: Case) -> None:
    with suppress(InputError):  # the label is safe; the next change tries again
        keep_views(case)
