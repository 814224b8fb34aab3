"""Playing a clip at its own rate. A thread decodes ahead and draws the outlines in; a timer shows what is due."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import closing

import numpy as np
from PIL import Image
from qtpy.QtCore import QObject, Qt, QTimer, Signal

from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.reporting.drawing import Mark, draw_marks, marks_in
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.endoscopy.state.session import Session
from napari_polypcad.widgets.jobs import Worker

SPEEDS = (0.25, 0.5, 1.0, 2.0, 4.0)
_TICK_MS = 4
_FRAMES_AHEAD = 6
_ANNOUNCE_EVERY_S = 0.2  # moving the playhead repaints the whole window
_MOST_BEHIND_S = 0.25  # beyond this the clip slows down, since frames that are skipped may show a polyp

_Decoded = tuple[int, np.ndarray, np.ndarray]
"""A frame's index, its pixels, and those with the outlines drawn in."""


def _decode(
    clip: Clip, start: int, marks: Callable[[int], list[Mark]], ready: deque[_Decoded], progress: Progress
) -> None:
    with closing(clip.frames(start)) as frames:  # type: ignore[type-var]
        for index, pixels in frames:
            drawn = marks(index)
            ready.append((index, pixels, np.asarray(draw_marks(Image.fromarray(pixels), drawn)) if drawn else pixels))
            progress("", 0)
            while len(ready) >= _FRAMES_AHEAD:
                time.sleep(_TICK_MS / 1000)
                progress("", 0)


class Player(QObject):
    toggled = Signal()
    frame_due = Signal(object)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.session, self.speed, self.shows_marks = session, 1.0, True
        self.decoder, self._timer = Worker(self), QTimer(self)
        self._ready: deque[_Decoded] = deque()
        self._anchor: tuple[float, float] | None = None
        """A time on the computer's clock, and the clip's time then."""
        self._announced_at = 0.0
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)
        self.decoder.failed.connect(session.said)
        session.finishing.connect(self.pause)

    @property
    def playing(self) -> bool:
        return self._timer.isActive()

    def toggle(self) -> None:
        self.pause() if self.playing else self.play()

    def set_speed(self, speed: float) -> None:
        self.speed, self._anchor = speed, None

    def play(self) -> None:
        session = self.session
        session.finishing.emit()
        if not isinstance(clip := session.source, Clip) or not len(session.seconds):
            return
        session.reader.cancel()
        session.said.emit("")
        start = (session.index + 1) % len(session.seconds)
        ready = self._ready = deque()

        def marks(index: int) -> list[Mark]:
            return marks_in(case, index, session.selected) if (case := session.case) and self.shows_marks else []

        self.decoder.start(lambda progress: _decode(clip, start, marks, ready, progress), lambda _: None)
        self._anchor = None
        self._timer.start(_TICK_MS)
        self.toggled.emit()

    def pause(self) -> None:
        if self.playing:
            self._timer.stop()
            self.decoder.cancel()
            self.toggled.emit()
            self.session.go_to(self.session.position, self.session.index)

    def _tick(self) -> None:
        ready, seconds, now = self._ready, self.session.seconds, time.perf_counter()
        if not ready:
            if not self.decoder.busy:
                self.pause()
            return
        clock = self._anchor[1] + (now - self._anchor[0]) * self.speed if self._anchor else np.inf
        if clock - seconds[ready[0][0]] > _MOST_BEHIND_S * self.speed:
            self._anchor = (now, clock := seconds[ready[0][0]])
        due = None
        while ready and seconds[ready[0][0]] <= clock and (due is None or self.speed > 1):
            due = ready.popleft()
        if due and (source := self.session.source):
            index, pixels, drawn = due
            self.session.frames.keep(source, index, pixels)
            self.frame_due.emit(drawn)
            announce = now - self._announced_at >= _ANNOUNCE_EVERY_S
            self._announced_at = now if announce else self._announced_at
            self.session.play_to(index, pixels, announce=announce)
