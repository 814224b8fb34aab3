"""The state of a fly-through: where it is, which way it faces, and whether it plays."""

import time

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from napari_polypcad.ct.pictures.flight import Flight
from napari_polypcad.ct.pictures.inside import InsideView
from napari_polypcad.ct.pictures.unrolled import Unrolled, unroll
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.ct.state.focus import Focus
from napari_polypcad.widgets.jobs import Worker

_FRAME_MS = 30
_MAX_STEP_MM = 5.0  # on a slow machine the flight slows down; it never skips wall


class FlyThrough(QObject):
    toggled = Signal()
    changed = Signal()

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self.focus, self.session = focus, focus.session
        self.flight: Flight | None = None
        self.unrolled: Unrolled | None = None
        self.way, self.speed_mm_s, self.view_angle_deg = 1, 25.0, 110.0
        self.missed_note = ""
        self.worker = Worker(self)
        self.worker.failed.connect(self.session.said)
        self._prepared: dict[object, tuple[Flight, Unrolled]] = {}
        self._last_frame = 0.0
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._advance)
        focus.looked.connect(self._note_seen)
        self.session.scan_changed.connect(self._on_scan)
        self.session.current_changed.connect(lambda: self.pause() if self.session.current else None)

    @property
    def is_playing(self) -> bool:
        return self._timer.isActive()

    def _on_scan(self) -> None:
        """What was seen is kept for each open scan, until its wall changes."""
        walls = [scan.detection.wall for scan in self.session.scans if scan.detection]
        self._prepared = {wall: each for wall, each in self._prepared.items() if wall in walls}
        was_on = self.flight is not None
        self.leave()
        if was_on:
            self.enter(stand=False)

    def enter(self, *, stand: bool = True, play: bool = False) -> None:
        if not (self.session.active and (detection := self.session.active.detection)):
            return

        def prepare(progress: Progress) -> tuple[Flight, Unrolled]:
            progress("Preparing the fly-through", 0.1)
            flight = Flight(detection.wall, detection.centreline)
            progress("Unrolling the wall", 0.7)
            return flight, unroll(detection.wall, detection.centreline)

        def done(prepared: tuple[Flight, Unrolled]) -> None:
            is_first = detection.wall not in self._prepared
            self._prepared[detection.wall] = self.flight, self.unrolled = prepared
            self.toggled.emit()
            if stand:
                self.stand_at(0 if is_first else self.focus.distance_mm)
            if play:
                self.toggle_play()
            self.changed.emit()

        if detection.wall in self._prepared:
            done(self._prepared[detection.wall])
        else:
            self.worker.start(prepare, done)

    def leave(self) -> None:
        self.worker.cancel()
        self._timer.stop()
        was_on, self.flight, self.unrolled, self.missed_note = self.flight, None, None, ""
        if was_on:
            self.toggled.emit()
        self.changed.emit()

    def stand_at(self, distance_mm: float) -> None:
        if self.flight:
            distance_mm = float(np.clip(distance_mm, 0, self.flight.centreline.length_mm))
            self.focus.stand_at(distance_mm, self.flight.camera(distance_mm, self.way, self.view_angle_deg))

    def steer(self, *, way: int | None = None, view_angle_deg: float | None = None) -> None:
        self.way, self.view_angle_deg = way or self.way, view_angle_deg or self.view_angle_deg
        self.stand_at(self.focus.distance_mm)
        self.changed.emit()

    def toggle_play(self) -> None:
        if self.flight is None:
            self.enter(play=True)
        elif self.is_playing:
            self.pause()
        else:
            self._last_frame = time.monotonic()
            self._timer.start(_FRAME_MS)
            self.changed.emit()

    def pause(self) -> None:
        if self.is_playing:
            self._timer.stop()
            self.focus.jumped.emit()
            self.changed.emit()

    def _advance(self) -> None:
        before, self._last_frame = self._last_frame, time.monotonic()
        distance_mm = self.focus.distance_mm + self.way * min(
            self.speed_mm_s * (self._last_frame - before), _MAX_STEP_MM
        )
        self.stand_at(distance_mm)
        if self.flight and not 0 <= distance_mm <= self.flight.centreline.length_mm:
            self.pause()
            self.steer(way=-self.way)

    def _note_seen(self, view: InsideView) -> None:
        if self.flight and self.focus.preview is None:
            self.flight.note_seen(view)
            self.changed.emit()

    def go_to_missed(self) -> None:
        """To the largest patch of wall that has not been on the screen."""
        if not (flight := self.flight):
            return
        self.pause()
        seen = flight.seen.copy()

        def done(patches: list[tuple[np.ndarray, float]]) -> None:
            self.missed_note = (
                f"{len(patches)} missed patches; this one is {patches[0][1] / 100:.1f} cm²."
                if patches
                else "No patch that could hide a 6 mm polyp is left."
            )
            if patches:
                flight.note_visited(patches[0][0])
                self.focus.look_at(patches[0][0], min(np.sqrt(patches[0][1]), 25))
            self.changed.emit()

        self.worker.start(lambda progress: flight.missed_patches(seen), done)
