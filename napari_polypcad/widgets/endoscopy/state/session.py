"""The reader's place: which frame is on the screen, and which lesion is selected."""

from contextlib import suppress

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.review.cases import Case
from napari_polypcad.endoscopy.review.lesions import Lesion
from napari_polypcad.endoscopy.sources.finding import Source
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.endoscopy.state.frames import FrameCache
from napari_polypcad.widgets.endoscopy.state.library import Library
from napari_polypcad.widgets.endoscopy.state.saving import Saver
from napari_polypcad.widgets.jobs import Worker

_LOOK_AT_STORE_MS = 2000  # for what another window has done to the frame on the screen


class Session(QObject):
    finishing = Signal()
    """Last call to hand in strokes and typing, and to stop playing, before the place or the labels change."""
    moved = Signal()
    pictured = Signal()
    """`pixels` is new, or the frame cannot be read."""
    changed = Signal()
    """The case on the screen, or the selection."""
    said = Signal(str)
    """Why something was not done. It holds until the reader moves on."""
    warned = Signal(str)
    """A label was not stored. This holds until the reader dismisses it."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.library = Library(self)
        self.saver = Saver(self.library)
        self.position = self.index = 0
        self.selected: int | None = None
        self.pixels: np.ndarray | None = None
        """None until the frame at this place is on the screen."""
        self.unreadable = ""
        self.seconds = np.empty(0)
        """The times of the present clip's frames, once they are known."""
        self.owed: list[int] = []
        """The positions of frames for which a key is waiting."""
        self.frames, self.reader, self.read_ahead = FrameCache(), Worker(self), Worker(self)
        self._watch = QTimer(self)
        self._watch.timeout.connect(self._look_at_store)
        self._watch.start(_LOOK_AT_STORE_MS)
        for worker in (self.reader, self.library.loader, self.library.searcher):
            worker.failed.connect(self.said)
        self.saver.lost.connect(self.warned)
        self.library.opened.connect(self._start_afresh)
        self.library.retuned.connect(self._show_case)
        self.library.changed.connect(lambda position: self._show_case() if position == self.position else None)

    @property
    def source(self) -> Source | None:
        sources = self.library.batch.sources
        return sources[self.position] if sources else None

    @property
    def case(self) -> Case | None:
        """None while the frame is being analysed."""
        return self.library.ready(self.position)

    @property
    def lesion(self) -> Lesion | None:
        return self.case.shown.lesions.get(self.selected) if self.case and self.selected else None

    @property
    def error(self) -> str:
        return self.unreadable or self.library.errors.get(self.position, "")

    def _start_afresh(self) -> None:
        self.position, self.index, self.selected, self.pixels, self.seconds = 0, 0, None, None, np.empty(0)
        self.frames = FrameCache()

    def _look_at_store(self) -> None:
        if not self.saver.labels.busy:
            self.saver.poll(self.position)

    def go_to(self, position: int, index: int = 0, select: int | None = None) -> None:
        """Show frame `index` of a source."""
        if not 0 <= position < len(self.library.batch.sources):
            return
        self.finishing.emit()
        self.said.emit("")
        if position != self.position:
            self.seconds, self.selected = np.empty(0), None
            self.saver.refresh(position)
        source, frames = self.library.batch.sources[position], self.frames
        is_timed = len(self.seconds) > 0 or not isinstance(source, Clip)
        self.position, self.index, self.selected, self.unreadable = position, index, select or self.selected, ""
        self.pixels = frames.kept(source, index) if is_timed else None
        self.library.wait_for([*self.owed, position])

        def read(_: Progress) -> tuple[np.ndarray, np.ndarray | None, str]:
            seconds = np.empty(0)
            try:
                seconds = source.seconds if isinstance(source, Clip) else seconds
                return seconds, frames.read(source, index), ""
            except InputError as error:
                return seconds, None, str(error)

        if self.pixels is None:
            self.reader.start(read, lambda result: self._take_picture(*result))
            self.moved.emit()
            self._show_case()
        else:
            self.reader.cancel()
            self._take_picture(self.seconds, self.pixels, "")

    def _take_picture(self, seconds: np.ndarray, pixels: np.ndarray | None, error: str) -> None:
        self.seconds, self.pixels, self.unreadable = seconds, pixels, error
        self.pictured.emit()
        self.moved.emit()
        self._show_case()
        self._read_next_frames()

    def _read_next_frames(self) -> None:
        """Those that Right and Enter lead to."""
        sources, frames = self.library.batch.sources, self.frames
        ahead = ((self.position + 1) % len(sources), self.next_unreviewed_file() or 0)
        stills = [sources[position] for position in ahead if not isinstance(sources[position], Clip)]

        def read(_: Progress) -> None:
            for still in stills:
                with suppress(InputError):
                    frames.read(still, 0)

        self.read_ahead.start(read, lambda _: None)

    def play_to(self, index: int, pixels: np.ndarray, *, announce: bool) -> None:
        """Move within the clip to a frame that the player has decoded and shown."""
        self.index, self.pixels, before = index, pixels, self.selected
        self.selected = self._fitting_selection()
        if announce:
            self.moved.emit()
        if self.selected != before:
            self.changed.emit()

    def _show_case(self) -> None:
        if case := self.case:
            self.selected = self._fitting_selection()
        self.changed.emit()
        if case and case.is_clip and not case.search.done:
            self.library.offer_search(self.position)

    def _fitting_selection(self) -> int | None:
        """A label must not go to a lesion that is out of sight while another is on the screen."""
        seen, lesion = self.case.shown.seen_in(self.index) if self.case else [], self.lesion
        if lesion and self.index in lesion.outlines:
            return lesion.number
        seen.sort(key=lambda each: (each.ignorable, not each.awaits_label, each.rejected))
        if lesion and lesion.span[0] < self.index < lesion.span[1] and all(each.ignorable for each in seen):
            return lesion.number
        return seen[0].number if seen else None

    def select(self, number: int) -> None:
        """In a clip, a lesion that is not in this frame is shown in its key frame."""
        self.finishing.emit()
        if not self.case or not (lesion := self.case.shown.lesions.get(number)):
            return
        if self.index in lesion.outlines:
            self.selected = number
            self.changed.emit()
        else:
            self.go_to(self.position, lesion.key_index, number)

    def step(self, by: int) -> None:
        """Through a clip's frames, and past its ends to the next file."""
        if 0 <= self.index + by < len(self.seconds):
            self.go_to(self.position, self.index + by)
        else:
            self.step_file(by)

    def step_file(self, by: int) -> None:
        self.go_to(self.position + by)

    def skip(self, seconds: float) -> None:
        if len(self.seconds):
            index = np.searchsorted(self.seconds, self.seconds[self.index] + seconds)
            self.go_to(self.position, int(min(index, len(self.seconds) - 1)))

    def lesions_in_order(self) -> list[Lesion]:
        """By their first frame. Doubted marks come last."""
        lesions = self.case.lesions if self.case else []
        return sorted(lesions, key=lambda lesion: (lesion.doubt is not None, lesion.span[0], lesion.number))

    def step_lesion(self, by: int) -> None:
        """To the next or the last lesion, in a clip at its key frame."""
        order = self.lesions_in_order()
        numbers = [lesion.number for lesion in order]
        if self.selected in numbers:
            at = numbers.index(self.selected) + by
        else:
            at = sum(lesion.doubt is None and lesion.span[0] <= self.index for lesion in order) - (by < 0)
        if order:
            lesion = order[at % len(order)]
            self.go_to(self.position, lesion.key_index, lesion.number)

    def next_unreviewed_file(self) -> int | None:
        library, count = self.library, len(self.library.batch.sources)
        following = ((self.position + step) % count for step in range(1, count))
        readable = (at for at in following if at not in library.errors)
        return next((at for at in readable if not (at in library.cases and library.cases[at].done)), None)

    def next_unreviewed(self) -> None:
        """The next polyp of a clip that has no label, or else the next file that is not done."""
        waiting = [each for each in self.lesions_in_order() if each.awaits_label and each.number != self.selected]
        after = self.lesion.span[0] if self.lesion else self.index
        later = [lesion for lesion in waiting if lesion.span[0] >= after]
        position = self.next_unreviewed_file()
        if self.case and self.case.is_clip and waiting:
            lesion = (later or waiting)[0]
            self.go_to(self.position, lesion.key_index, lesion.number)
        elif position is not None:
            case = self.library.cases.get(position)
            first = next((each for each in case.lesions if each.awaits_label), None) if case else None
            self.go_to(position, first.key_index, first.number) if first else self.go_to(position)
        else:
            is_done = bool(self.case and self.case.done)
            self.said.emit("Everything is reviewed." if is_done else "Everything else is reviewed.")
