"""The open frames and clips, each with its results and labels. It works ahead of the reader, in the background."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, takewhile

from qtpy.QtCore import QObject, Signal

from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.classifier import Prediction
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.review.cases import Case, Viewpoint, classify, open_case
from napari_polypcad.endoscopy.review.lesions import Views
from napari_polypcad.endoscopy.review.searches import Search, recall, search
from napari_polypcad.errors import Cancelled
from napari_polypcad.parallel.threads import ordered_map
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.crashes import failure_message
from napari_polypcad.storage.reader_name import current_reader
from napari_polypcad.widgets.jobs import Worker

_AHEAD = (1, 2, 3, -1, *range(4, 13))  # the frames that are searched before the reader gets there
_AT_ONCE = 4  # files in one job; a frame that the reader jumps to waits for no more than these

_Loaded = dict[int, Case | str]
"""By position: the case, or why there is none."""


class Library(QObject):
    opened = Signal()
    """The sources are new."""
    retuned = Signal()
    """The models, the sensitivity or the viewpoint are new, so that any case may have changed."""
    changed = Signal(int)
    """The case at this position, or its error."""
    reloaded = Signal(int)
    """A case has come from a job, which read the store some time ago."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.batch, self.viewpoint = Batch(), Viewpoint(current_reader())
        self.models: Models | None = None
        self.cases: dict[int, Case] = {}
        self.errors: dict[int, str] = {}
        self.loader, self.searcher = Worker(self), Worker(self)
        """One works unasked. The other searches clips and whole folders, with progress."""
        self.awaited: list[int] = []
        """The positions that somebody is waiting for. The last is on the screen."""
        self._unseen: dict[int, None] = {}
        self._unclassified: dict[int, None] = {}
        """Both are positions in order: of files not yet looked at, and of cases with outlines that lack a class."""
        self._queue: list[int] = []
        self._searched = 0
        self._offered: set[int] = set()
        self._unfinished: deque[tuple[int, Models, Search]] = deque(maxlen=1)
        """What the search of the clip at a position has found so far. The searcher's thread puts it here."""
        self.loader.failed.connect(self._advance)
        self.searcher.progressed.connect(self._take_unfinished)

    def open(self, batch: Batch, models: Models) -> None:
        """Take new sources; or the same ones with other masks or models, which keeps the reader's place."""
        is_new = list(map(id, batch.sources)) != list(map(id, self.batch.sources))
        self.batch, self.models = batch, models
        self.loader.cancel()
        self.searcher.cancel()
        self.cases, self.errors, self._unclassified, self._offered = {}, {}, {}, set()
        self._unseen = dict.fromkeys(range(len(batch.sources)))
        if is_new:
            self.awaited = []
        (self.opened if is_new else self.retuned).emit()
        self._advance()

    def set_sensitivity(self, sensitivity: float) -> None:
        """Frames are searched anew. The one on the screen keeps its outlines until then, and a clip until asked."""
        if self.models and sensitivity != self.models.sensitivity:
            self.models = replace(self.models, sensitivity=sensitivity)
            for position, case in self.cases.items():
                if not case.is_clip and position not in self.awaited:
                    self.cases[position] = replace(case, search=Search(case.search.subject))
            self.retuned.emit()
            self._advance()

    def set_viewpoint(self, viewpoint: Viewpoint) -> None:
        self.viewpoint = viewpoint
        self.cases = {position: replace(case, viewpoint=viewpoint) for position, case in self.cases.items()}
        self._unclassified = dict.fromkeys(position for position, case in self.cases.items() if case.reviews)
        self.retuned.emit()
        self._advance()

    def put(self, position: int, case: Case) -> None:
        self.cases[position] = case
        if case.unclassified:
            self._unclassified[position] = None
        self.changed.emit(position)
        self._advance()

    def ready(self, position: int) -> Case | None:
        """The case, if it can be labelled. A clip can be before it is searched."""
        case = self.cases.get(position)
        return case if case and (case.is_clip or case.search.done) else None

    def is_current(self, position: int) -> bool:
        """Whether it has been searched at the present sensitivity."""
        case = self.cases.get(position)
        return bool(case and self.models and case.search.sensitivity == self.models.sensitivity)

    def wait_for(self, positions: list[int]) -> None:
        """A file that could not be opened is tried again when the reader comes back to it."""
        if positions[-1] not in self.awaited:
            self.errors.pop(positions[-1], None)
        self.awaited = positions
        self._advance()

    def load_now(self, position: int) -> None:
        """Search a frame on the calling thread, when the window cannot wait."""
        self._take(self._job([position], searching=True)(silent))

    def _is_clip(self, position: int) -> bool:
        return isinstance(self.batch.sources[position], Clip)

    def _job(self, positions: list[int], *, searching: bool) -> Callable[[Progress], _Loaded]:
        """Open these with the present models. Unless `searching`, only kept searches are used."""
        batch, models, viewpoint, unfinished = self.batch, self.models, self.viewpoint, self._unfinished
        assert models is not None

        def load(progress: Progress, position: int) -> Case | str:
            def show(found: Search) -> None:
                unfinished.append((position, models, found))

            source = batch.sources[position]
            try:
                found = search(batch, source, models, progress, show) if searching else recall(batch, source, models)
                return open_case(source, found, viewpoint)
            except Cancelled:
                raise
            except Exception as error:  # one file's fault must not stop the others
                return failure_message(error)

        return lambda progress: dict(zip(positions, ordered_map(partial(load, progress), positions), strict=True))

    def _take(self, loaded: _Loaded) -> None:
        for position in loaded:
            self._unseen.pop(position, None)
        for position, case in loaded.items():
            known = self.cases.get(position)
            if isinstance(case, str):
                self.errors[position] = case
                self.changed.emit(position)
            elif known and known.search.subject == case.search.subject:
                if case.search.done:  # the reader may have labelled it since the job read the store
                    self.put(position, replace(known, search=case.search))
                    self.reloaded.emit(position)
            else:
                self.put(position, replace(case, viewpoint=self.viewpoint))
                if position in self.awaited:
                    self.reloaded.emit(position)
        self._advance()

    def _take_unfinished(self) -> None:
        """An earlier search of the whole clip stays until the new one is done."""
        if self._unfinished:
            position, models, found = self._unfinished.pop()
            known = self.cases.get(position)
            if known and models is self.models and known.search.subject == found.subject and not known.search.done:
                self.put(position, replace(known, search=found))

    def _advance(self) -> None:
        """Start the most urgent job, if none is running."""
        if self.loader.busy or self.models is None:
            return
        near = [self.awaited[-1] + step for step in _AHEAD] if self.awaited else []
        for position in chain(self.awaited, near):
            if 0 <= position < len(self.batch.sources) and position not in self.errors and self._start_on(position):
                return
        if self._unseen:
            self.loader.start(self._job(list(islice(self._unseen, _AT_ONCE)), searching=False), self._take)
            return
        while self._unclassified and not self._start_classifying(next(iter(self._unclassified))):
            pass

    def _start_on(self, position: int) -> bool:
        is_clip = self._is_clip(position)
        is_loaded = position in self.cases if is_clip else self.is_current(position)
        if is_loaded:
            return position in self._unclassified and self._start_classifying(position)
        self.loader.start(self._job([position], searching=not is_clip), self._take)
        return True

    def _start_classifying(self, position: int) -> bool:
        case, models = self.cases[position], self.models
        del self._unclassified[position]
        if not case.unclassified or models is None:
            return False

        def classified(predictions: dict[Views, Prediction | None]) -> None:
            self.put(position, replace(self.cases[position], predictions=predictions))

        self.loader.start(lambda _: classify(case, models, case.unclassified[:_AT_ONCE]), classified)
        return True

    def offer_search(self, position: int) -> None:
        """Search a clip when it is first shown. Only once, so that a cancelled search stays cancelled."""
        if position not in self._offered:
            self._offered.add(position)
            self.search([position])

    def search(self, positions: Sequence[int]) -> None:
        """Search these before whatever else is queued. Cancelling keeps what is done."""
        for position in positions:
            self.errors.pop(position, None)
        if not self.searcher.busy:
            self._queue, self._searched = [], 0
        self._queue = list(dict.fromkeys([*positions, *self._queue]))
        if not self.searcher.busy:
            self._search_on({})

    def _search_on(self, loaded: _Loaded) -> None:
        queue, self._queue = self._queue, []
        self._take(loaded)  # which may show a clip, and so start its search
        self._searched += len(loaded)
        queue = [at for at in dict.fromkeys(self._queue + queue) if not self.is_current(at) and at not in self.errors]
        self._queue = queue
        if not queue or self.searcher.busy:
            return
        done, total = self._searched, self._searched + len(queue)
        stills = list(takewhile(lambda position: not self._is_clip(position), queue[:_AT_ONCE]))
        job, name = self._job(stills or queue[:1], searching=True), self.batch.sources[queue[0]].path.name

        def work(progress: Progress) -> _Loaded:
            progress(f"Classified {done} of {total}", done / total)
            return job(lambda _, fraction: progress(f"Searching {name}", (done + fraction) / total))

        self.searcher.start(work, self._search_on)
