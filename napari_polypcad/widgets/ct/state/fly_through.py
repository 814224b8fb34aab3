"""The state of a fly-through: where it is, which way it faces, whether it plays, and what it has shown."""

import time
from weakref import WeakKeyDictionary

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.pictures.flight import Flight
from napari_polypcad.ct.pictures.inside import InsideView, Tint
from napari_polypcad.ct.pictures.unrolled import Unrolled, unroll
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.controls import delayed
from napari_polypcad.widgets.ct.state.display import Layout
from napari_polypcad.widgets.ct.state.focus import Focus
from napari_polypcad.widgets.ct.state.open_scan import OpenScan
from napari_polypcad.widgets.ct.state.places import Place
from napari_polypcad.widgets.jobs import Worker

_FRAME_MS = 25
_MAX_STEP_MM = 5.0  # on a slow machine the flight slows down; it never skips wall
_WHEEL_STEP_MM = 3.0
_KEEP_AFTER_MS = 1500
_MAX_MISSED_FRAME_MM = 25


class FlyThrough(QObject):
    """It is on while its layout is shown."""

    toggled = Signal()
    changed = Signal()

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self.focus, self.session = focus, focus.session
        self.flight: Flight | None = None
        self.unrolled: Unrolled | None = None
        self.unseen: Tint | None = None
        """The wall that was passed unseen, as of the last turn or search for missed wall."""
        self.way, self.speed_mm_s, self.view_angle_deg = 1, 25.0, 110.0
        self.missed_note = ""
        self.worker = Worker(self)
        self.worker.failed.connect(self.session.said)
        self._scan: OpenScan | None = None
        self._wanted: tuple[Wall, str] | None = None
        self._prepared: WeakKeyDictionary[Wall, tuple[str, Flight, Unrolled]] = WeakKeyDictionary()
        self._kept_share, self._last_frame, self._play_when_ready = 0.0, 0.0, False
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._advance)
        self._keep_soon = delayed(self, lambda: None if self.is_playing else self._keep_coverage())
        focus.looked.connect(self._note_seen)
        for signal in (focus.restyled, self.session.scan_changed, self.session.readers.changed):
            signal.connect(self._follow)
        self.session.current_changed.connect(lambda: self.pause() if self.session.current else None)

    @property
    def is_playing(self) -> bool:
        return self._timer.isActive()

    def _follow(self) -> None:
        scan, reader = self.session.active, self.session.readers.name
        is_on = self.focus.display.layout == Layout.FLIGHT
        wanted = (scan.detection.wall, reader) if is_on and scan and scan.detection else None
        if wanted == self._wanted:
            return
        was_on = self._wanted is not None
        self.leave()
        self._wanted = wanted
        if wanted and scan:
            self._enter(scan, reader, stay=was_on)

    def _enter(self, scan: OpenScan, reader: str, *, stay: bool) -> None:
        detection, stored = scan.found, self.session.verdicts.coverage_of(scan)

        def prepare(progress: Progress) -> tuple[str, Flight, Unrolled]:
            progress("Preparing the fly-through", 0.1)
            flight = Flight(detection.wall, detection.centreline)
            if stored:
                flight.restore(stored)
            progress("Unrolling the wall", 0.6)
            return reader, flight, unroll(flight.wall, detection.centreline)

        def done(prepared: tuple[str, Flight, Unrolled]) -> None:
            self._prepared[detection.wall] = _, flight, self.unrolled = prepared
            self._scan, self.flight, self._kept_share = scan, flight, flight.seen_share
            self.unseen = flight.unseen_tint()
            self.toggled.emit()
            if not (stay and self.session.current):
                self.stand_at(self.focus.place.station_mm if stay or flight.flown.any() else 0)
            if self._play_when_ready:
                self._play_when_ready = False
                self.toggle_play()
            self.changed.emit()

        prepared = self._prepared.get(detection.wall)
        if prepared and prepared[0] == reader:
            done(prepared)
        else:
            self.worker.start(prepare, done)

    def leave(self) -> None:
        self.worker.cancel()
        self._timer.stop()
        self._keep_coverage()
        self.flight = self.unrolled = self.unseen = self._scan = self._wanted = None
        self.missed_note = ""
        self.toggled.emit()
        self.changed.emit()

    def _keep_coverage(self) -> None:
        is_own = self._wanted is not None and self._wanted[1] == self.session.readers.name
        if is_own and self.flight and self._scan and (share := self.flight.seen_share) > self._kept_share:
            self._kept_share = share
            self.session.verdicts.keep_coverage(self._scan, share, self.flight.coverage_data())

    def stand_at(self, station_mm: float) -> None:
        """Go to a station of the centreline, in a flight or not."""
        if self.flight is None:
            self.focus.look_along(station_mm)
            return
        station_mm = float(np.clip(station_mm, 0, self.flight.centreline.length_mm))
        camera = self.flight.camera(station_mm, self.way, self.view_angle_deg)
        self.focus.leave_for(Place(camera.eye, camera, None, station_mm))

    def _fly(self, ahead_mm: float) -> None:
        before = self.focus.place.station_mm
        self.stand_at(before + (self.way if self.flight else 1) * ahead_mm)
        if self.flight:
            self.flight.note_flown(before, self.focus.place.station_mm)

    def step(self, steps: int) -> None:
        self.pause()
        self._fly(steps * _WHEEL_STEP_MM)

    def steer(self, *, way: int | None = None, view_angle_deg: float | None = None) -> None:
        if self.flight and way and way != self.way:
            self.unseen = self.flight.unseen_tint()
        self.way, self.view_angle_deg = way or self.way, view_angle_deg or self.view_angle_deg
        self.stand_at(self.focus.place.station_mm)
        self.changed.emit()

    def toggle_play(self) -> None:
        if self.is_playing:
            self.pause()
        elif self.flight:
            self._last_frame = time.monotonic()
            self._timer.start(_FRAME_MS)
            self.changed.emit()
        elif self.session.active and self.session.active.detection:
            self._play_when_ready = not self._play_when_ready
            self.focus.restyle(layout=Layout.FLIGHT)

    def pause(self) -> None:
        if self.is_playing:
            self._timer.stop()
            self._keep_coverage()
            self.changed.emit()

    def _advance(self) -> None:
        before, self._last_frame = self._last_frame, time.monotonic()
        self._fly(min(self.speed_mm_s * (self._last_frame - before), _MAX_STEP_MM))
        if self.flight and self.focus.place.station_mm == (self.flight.centreline.length_mm if self.way > 0 else 0):
            self.pause()
            self.steer(way=-self.way)

    def _note_seen(self, view: InsideView) -> None:
        if self.flight and self._wanted and view.wall in (self._wanted[0], self.flight.wall):
            self.flight.note_seen(view)
            self._keep_soon.start(_KEEP_AFTER_MS)
            self.changed.emit()

    def go_to_missed(self) -> None:
        """To the largest patch of wall that has not been on the screen."""
        if not (flight := self.flight):
            return
        self.pause()
        self._keep_coverage()
        seen = flight.seen.copy()

        def done(patches: list[tuple[np.ndarray, float]]) -> None:
            self.missed_note = "No patch that could hide a 6 mm polyp is left."
            if patches:
                (middle, area_mm2), self.unseen = patches[0], flight.unseen_tint()
                self.missed_note = f"{len(patches)} missed patches; this one is {area_mm2 / 100:.1f} cm²."
                flight.note_visited(middle)
                self.focus.look_at(middle, min(np.sqrt(area_mm2), _MAX_MISSED_FRAME_MM))
            self.changed.emit()

        self.worker.start(lambda progress: flight.missed_patches(seen), done)
