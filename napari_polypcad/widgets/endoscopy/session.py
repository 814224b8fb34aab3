"""What is open, which frame is on the screen, and the reader's changes to it."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_polypcad.endoscopy.analysis import Analysis, Models, Polyp, judge
from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.review.corrections import (
    Correction,
    ReviewedFrame,
    read_frame,
    review_frame,
    save_correction,
)
from napari_polypcad.endoscopy.sources.finding import Source
from napari_polypcad.endoscopy.sources.masks import split_polyps
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.jobs import Worker


class Session(QObject):
    leaving = Signal()
    """Last call to hand in edits of the frame on the screen."""
    opened = Signal()
    """The frames, masks or models are new, so no earlier result holds."""
    moved = Signal()
    pixels_read = Signal(object)
    """The picture to show, or None."""
    outlines_replaced = Signal()
    frame_changed = Signal()
    corrected = Signal()
    said = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.batch = Batch()
        self.models: Models | None = None
        self.position = self.index = self.selected = 0
        self.seconds = np.empty(0)
        """The times of the present clip's frames, once they are known."""
        self.frame: ReviewedFrame | None = None
        """None until the picture on the screen has been analysed, so that no verdict can go to another."""
        self.opener, self.reader = Worker(self), Worker(self)
        for worker in (self.opener, self.reader):
            worker.failed.connect(self.said)

    @property
    def source(self) -> Source | None:
        return self.batch.sources[self.position] if self.batch.sources else None

    @property
    def polyp(self) -> Polyp | None:
        polyps = self.frame.analysis.polyps if self.frame else ()
        return next((polyp for polyp in polyps if polyp.number == self.selected), None)

    def open(self, find: Callable[[Progress], Batch]) -> None:
        """What is open stays so if `find` fails."""
        models = self.models

        def work(progress: Progress) -> tuple[Batch, Models]:
            import_module("numba")  # or napari would, on the GUI thread, for its first labels layer
            return find(progress), models or Models()

        self.opener.start(work, lambda found: self._take(*found))

    def use_models(self, load: Callable[[Models], Models]) -> None:
        models = self.models
        self.opener.start(lambda _: load(models or Models()), lambda loaded: self._take(self.batch, loaded))

    def _take(self, batch: Batch, models: Models) -> None:
        self.leaving.emit()
        same = self.source in batch.sources
        place = (batch.sources.index(self.source), self.index) if same else (0, 0)
        self.batch, self.models, self.frame, self.seconds = batch, models, None, np.empty(0)
        self.position, self.index = place
        self.opened.emit()
        self.go_to(*place)

    def go_to(self, position: int, index: int = 0, near: tuple[int, int] | None = None) -> None:
        """Show frame `index` of a source, and select the polyp nearest to the point `near`."""
        batch, models = self.batch, self.models
        if models is None or not 0 <= position < len(batch.sources):
            return
        self.said.emit("")
        self.leaving.emit()
        if position != self.position:
            self.seconds = np.empty(0)
        self.position, self.index, self.frame, source = position, index, None, batch.sources[position]
        self.moved.emit()
        self.frame_changed.emit()

        def read(_: Progress) -> tuple[np.ndarray, np.ndarray | InputError]:
            seconds = np.empty(0)
            try:
                seconds = source.seconds if isinstance(source, Clip) else seconds
                return seconds, read_frame(source, index)
            except InputError as error:
                return seconds, error

        def show(result: tuple[np.ndarray, np.ndarray | InputError]) -> None:
            self.seconds, pixels = result
            self.pixels_read.emit(None if isinstance(pixels, InputError) else pixels)
            self.moved.emit()
            if isinstance(pixels, InputError):
                raise pixels
            self.reader.start(lambda _: review_frame(batch, source, index, pixels, models), analysed)

        def analysed(frame: ReviewedFrame) -> None:
            self.frame, self.selected = frame, _nearest(frame.analysis, near)
            self.outlines_replaced.emit()
            self.frame_changed.emit()

        self.reader.start(read, show)

    def step(self, by: int) -> None:
        """Through a clip's frames, and past its ends to the next file."""
        if 0 <= self.index + by < len(self.seconds):
            self.go_to(self.position, self.index + by)
        else:
            self.go_to(self.position + by)

    def select(self, number: int) -> None:
        if number != self.selected:
            self.selected = number
            self.frame_changed.emit()

    def set_label(self, label: str | None) -> None:
        """The reader's class for the selected polyp."""
        self.leaving.emit()
        if (frame := self.frame) and self.polyp:
            correction = (frame.correction or Correction.of(frame.analysis.outlines)).with_label(self.selected, label)
            if self._saved(frame, correction):
                self.frame = replace(frame, correction=correction)
                self.corrected.emit()
            self.frame_changed.emit()

    def set_outlines(self, painted: np.ndarray) -> None:
        """Take the reader's outlines. They are stored at once and classified after."""
        if not (frame := self.frame) or not (models := self.models):
            return
        try:
            outlines = split_polyps(painted)
        except InputError as error:
            self.said.emit(str(error))
            self.outlines_replaced.emit()
            return
        before, correction = frame.analysis, replace(frame.correction or Correction.of(outlines), outlines=outlines)
        if not self._saved(frame, correction):
            self.outlines_replaced.emit()
            return
        # Select the polyp that was just drawn or changed.
        touched = outlines[(outlines > 0) & (before.outlines == 0)]
        touched = touched if len(touched) else outlines[(outlines > 0) & (before.outlines == self.selected)]
        self.selected = int(np.bincount(touched).argmax()) if len(touched) else 1
        listed = judge(before.view, before.flaw, outlines, "corrected", None)
        self.frame = replace(frame, analysis=listed, correction=correction)
        self.corrected.emit()
        self.frame_changed.emit()

        def classified(analysis: Analysis) -> None:
            if self.frame:
                self.frame = replace(self.frame, analysis=analysis)
                self.frame_changed.emit()

        self.reader.start(
            lambda _: judge(before.view, before.flaw, outlines, "corrected", models.classifier), classified
        )

    def withdraw_correction(self) -> None:
        self.leaving.emit()
        if (frame := self.frame) and frame.correction and self._saved(frame, None):
            self.corrected.emit()
            self.go_to(self.position, self.index)

    def _saved(self, frame: ReviewedFrame, correction: Correction | None) -> bool:
        # Not in a worker, whose jobs can be cancelled: what is shown as corrected must be on disk.
        try:
            save_correction(frame.key, frame.source, frame.analysis.view, correction)
        except InputError as error:
            self.said.emit(f"The change was not made. {error}")
            return False
        self.said.emit("")
        return True


def _nearest(analysis: Analysis, point: tuple[int, int] | None) -> int:
    def distance(polyp: Polyp) -> float:
        return float(np.linalg.norm(np.reshape(polyp.box, (2, 2)).mean(axis=0) - point)) if point else 0

    return min(analysis.polyps, key=distance).number if analysis.polyps else 0
