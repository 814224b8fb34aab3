"""Opening files and models, and remembering both for the next run."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.classifier import SHIPPED, load_model
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.networks import load_outliner, shipped_outliner
from napari_polypcad.endoscopy.review import store
from napari_polypcad.endoscopy.review.cases import Viewpoint
from napari_polypcad.endoscopy.review.preferences import (
    Preferences,
    Visit,
    load_preferences,
    save_preferences,
    visited_paths,
)
from napari_polypcad.endoscopy.sources.finding import Source, find_sources
from napari_polypcad.endoscopy.sources.generated import write_demo
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress
from napari_polypcad.storage.reader_name import current_reader
from napari_polypcad.widgets.endoscopy.pacing import after_quiet
from napari_polypcad.widgets.endoscopy.state.labelling import Labelling
from napari_polypcad.widgets.endoscopy.state.outlining import Outlining
from napari_polypcad.widgets.jobs import Worker
from napari_polypcad.widgets.store_queue import StoreQueue

_REMEMBER_AFTER_MS = 1000

_Found = tuple[Batch, Visit | None]


class Opener(QObject):
    remembered = Signal()
    """`preferences` or `readers` have changed."""

    def __init__(self, labelling: Labelling, outlining: Outlining) -> None:
        super().__init__(labelling)
        self.outlining = outlining
        self.labelling, self.session, self.library = labelling, labelling.session, labelling.session.library
        self.worker, self.files = Worker(self), StoreQueue(self)
        self.preferences = Preferences()
        self.readers: list[str] = []
        self.outliner_name = ""
        """The file of an outline network that is not the shipped one."""
        self._visit: Visit | None = None
        self._demo: tempfile.TemporaryDirectory[str] | None = None
        self.worker.failed.connect(self.session.said)
        self.session.moved.connect(after_quiet(_REMEMBER_AFTER_MS, self.remember_place, self))
        self.files.submit(lambda: (load_preferences(), current_reader()), lambda kept: self._take_preferences(*kept))

    def _take_preferences(self, preferences: Preferences, reader: str) -> None:
        self.preferences = preferences
        self.library.set_viewpoint(Viewpoint(reader, blinded=preferences.blinded))
        self.remembered.emit()

    def change_preferences(self, change: Callable[[Preferences], Preferences]) -> None:
        """The file is read again first, since another window may have changed it."""
        self.preferences = change(self.preferences)
        self.files.submit(lambda: save_preferences(change(load_preferences())))
        self.remembered.emit()

    def remember_place(self) -> None:
        if self._visit and (source := self.session.source):
            visit = self._visit = replace(self._visit, source=_name_of(source), index=self.session.index)
            self.change_preferences(lambda preferences: preferences.with_visit(visit))

    def forget_visits(self) -> None:
        self._visit = None
        self.change_preferences(lambda preferences: replace(preferences, visits=()))

    def _open(self, find: Callable[[Progress], _Found]) -> None:
        """What is open stays so if `find` fails."""
        self.remember_place()
        self.settle()
        models = self.library.models

        def work(progress: Progress) -> tuple[Batch, Visit | None, Models, list[str], tuple[int, int]]:
            import_module("numba")  # or napari would, on the GUI thread, for its first labels layer
            (batch, visit), readers = find(progress), []
            with suppress(InputError):  # a read-only store can still be read
                readers = store.readers()
            return batch, visit, models or _remembered_models(), readers, _place_of(visit, batch)

        self._when_stored(lambda: self.worker.start(work, lambda found: self._take(*found)))

    def _take(
        self, batch: Batch, visit: Visit | None, models: Models, readers: list[str], place: tuple[int, int]
    ) -> None:
        self.settle()
        self._visit, self.readers = visit, readers
        present = self.session.source
        self.library.open(batch, models)
        is_same = self.session.source is present  # only the masks are new
        self.session.go_to(*((self.session.position, self.session.index) if is_same else place))
        self.remember_place()
        self.remembered.emit()

    def settle(self) -> None:
        """Apply the keys and boxes that are still waiting, before the files, the models or the reader change."""
        self.labelling.settle()
        self.outlining.refiner.flush()

    def _when_stored(self, action: Callable[[], None]) -> None:
        """Act once the labels and the place are on disk, from where they will be read again."""
        self.session.saver.labels.submit(lambda: None, lambda _: self.files.submit(lambda: None, lambda _: action()))

    def open_paths(self, paths: list[Path]) -> None:
        def find(progress: Progress) -> _Found:
            batch, visit = Batch(find_sources(paths, progress)), load_preferences().last_visit(visited_paths(paths))
            with suppress(InputError):  # the masks may have been renamed
                batch = batch.with_masks(masks) if (masks := visit.existing_masks) else batch
            return batch, visit

        self._open(find)

    def open_masks(self, path: Path | None) -> None:
        """A folder of masks or a file of outlines. None goes back to automatic outlines."""
        self.remember_place()
        plain = Batch(self.library.batch.sources)
        visit = self._visit and replace(self._visit, masks=str(path.resolve()) if path else None)
        self._open(lambda _: (plain.with_masks(path) if path else plain, visit))

    def open_batch(self, batch: Batch) -> None:
        self._open(lambda _: (batch, None))

    def open_demo(self) -> None:
        self._demo = self._demo or tempfile.TemporaryDirectory(prefix="polypcad-")
        folder = Path(self._demo.name)

        def generated(progress: Progress) -> _Found:
            progress("Drawing frames", 0)
            write_demo(folder)
            return Batch(find_sources([folder])), None

        self._open(generated)

    def use_model(self, name: str | Path) -> None:
        """A shipped classifier, which also brings back the shipped outline network; or a file of either kind."""
        present, is_network = self.library.models, Path(name).suffix.lower() == ".onnx"

        def load(_: Progress) -> Models:
            models = present or _remembered_models()
            if is_network:
                return replace(models, outliner=load_outliner(Path(name)))
            outliner = shipped_outliner() if name in SHIPPED else models.outliner
            return replace(models, classifier=load_model(name), outliner=outliner)

        def take(models: Models) -> None:
            self.settle()
            self.outliner_name = Path(name).name if is_network else "" if name in SHIPPED else self.outliner_name
            self.library.open(self.library.batch, models)
            classifier = str(name if name in SHIPPED else Path(name).resolve())
            self.change_preferences(lambda old: old if is_network else replace(old, classifier=classifier))

        self.settle()
        self._when_stored(lambda: self.worker.start(load, take))

    def close(self) -> None:
        self.worker.cancel()
        self.settle()
        self.remember_place()
        self.files.flush()


def _remembered_models() -> Models:
    return Models(load_model(load_preferences().usable_classifier))


def _name_of(source: Source) -> str:
    """The same whichever folder the program was started in."""
    return os.path.abspath(source.name)  # noqa: PTH100 (no link is followed, so no disk is read)


def _place_of(visit: Visit | None, batch: Batch) -> tuple[int, int]:
    for position, source in enumerate(batch.sources if visit else ()):
        if visit and _name_of(source) == visit.source:
            with suppress(InputError):
                return position, visit.index if isinstance(source, Clip) and visit.index < len(source.seconds) else 0
    return 0, 0
