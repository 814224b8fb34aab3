"""Where the reader is looking, and how: shared by the slice views, the inside view, the map and napari's canvas."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.pictures.camera import Camera, camera_from, camera_on
from napari_polypcad.ct.pictures.cleansing import cleansed
from napari_polypcad.ct.scan import Scan
from napari_polypcad.widgets.ct.state.session import Session
from napari_polypcad.widgets.jobs import Worker

_PLACE_SIZE_MM = 10.0


@dataclass(frozen=True)
class Display:
    window: str = "Wide"
    patches: bool = True
    attenuation: bool = False
    cleansing: bool = False
    mesh: bool = False
    mesh_by_shape: bool = False
    tool: str = ""
    """"caliper", "add", or none."""


class Focus(QObject):
    moved = Signal()
    jumped = Signal()
    """Moved so far that napari's canvas should follow."""
    restyled = Signal()
    looked = Signal(object)
    """With each `InsideView` that is put on the screen."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.session = session
        self.display = Display()
        self.crosshair = self.centre = np.zeros(3)
        self.camera: Camera | None = None
        self.orbit: tuple[np.ndarray, float] | None = None
        """The centre and size of what the camera circles when it is turned."""
        self.distance_mm = 0.0
        self.preview: Wall | None = None
        self.worker = Worker(self)
        self.worker.failed.connect(session.said)
        session.scan_changed.connect(self._start_anew)
        session.current_changed.connect(self._go_to_current)

    @property
    def wall(self) -> Wall | None:
        scan = self.session.active
        return scan.detection.wall if scan and scan.detection else None

    @property
    def is_cleansed(self) -> bool:
        return bool(self.display.cleansing and self.session.active and self.session.active.cleansed)

    @property
    def shown_scan(self) -> Scan | None:
        scan = self.session.active
        return (scan.cleansed if self.is_cleansed else scan.scan) if scan else None

    def restyle(self, **changes: Any) -> None:
        self.display = replace(self.display, **changes)
        scan, wall = self.session.active, self.wall
        if self.display.cleansing and scan and wall and scan.cleansed is None and not self.worker.busy:

            def done(result: Scan) -> None:
                scan.cleansed = result
                self.restyled.emit()

            self.worker.start(lambda progress: cleansed(scan.scan, wall, progress), done)
        self.restyled.emit()

    def _start_anew(self) -> None:
        self.worker.cancel()
        self.camera = self.orbit = self.preview = None
        if (scan := self.session.active) and self.session.current is None:
            self.crosshair = self.centre = scan.scan.grid.to_lps(np.array(scan.scan.hu.shape) // 2)
        self.restyle()
        self.moved.emit()

    def _go_to_current(self) -> None:
        if entry := self.session.current:
            self._circle(entry.centre_lps_mm, entry.size_mm, entry.axis_lps)

    def _leave_candidate(self) -> None:
        """A candidate that is no longer on the screen must not take a verdict."""
        if self.session.current:
            self.session.select(None)

    def look_at(self, lps_mm: np.ndarray, size_mm: float = _PLACE_SIZE_MM) -> None:
        """Take every view to a place on the wall."""
        self._leave_candidate()
        self._circle(lps_mm, size_mm)

    def _circle(self, lps_mm: np.ndarray, size_mm: float, axis_lps: np.ndarray | None = None) -> None:
        self.preview = None
        if (wall := self.wall) and self.session.active:
            axis = wall.way_out(lps_mm) if axis_lps is None else axis_lps
            self.camera, self.orbit = camera_on(wall, lps_mm, axis, size_mm), (lps_mm, size_mm)
            self.distance_mm = float(self.session.active.found.centreline.distance_mm(lps_mm + axis * size_mm / 2))
        self.go_to(lps_mm)

    def go_to(self, lps_mm: np.ndarray) -> None:
        """Take the slices there."""
        self.crosshair = self.centre = lps_mm
        self.moved.emit()
        self.jumped.emit()

    def point_at(self, lps_mm: np.ndarray) -> None:
        """Move the crosshair, and leave the pictures' frames where they are."""
        self.crosshair = lps_mm
        self.moved.emit()

    def click(self, lps_mm: np.ndarray, *, recentre: bool) -> None:
        """A click in any view adds a polyp if that tool is armed, and else moves the crosshair."""
        if self.display.tool == "add":
            self.restyle(tool="")
            self.session.add_polyp(lps_mm)
        elif recentre:
            self.go_to(lps_mm)
        else:
            self.point_at(lps_mm)

    def stand_at(self, distance_mm: float, camera: Camera) -> None:
        self._leave_candidate()
        self.camera, self.orbit, self.preview, self.distance_mm = camera, None, None, distance_mm
        self.crosshair = self.centre = camera.eye
        self.moved.emit()

    def look_along(self, distance_mm: float) -> None:
        """From the centreline, towards the cecum."""
        if self.session.active and self.session.active.detection:
            at = self.session.active.detection.centreline.point_at
            eye = at(distance_mm)
            self.stand_at(distance_mm, Camera.facing(eye, eye + at(distance_mm + 12) - at(distance_mm - 2), 110))

    def turn(self, right_deg: float, down_deg: float) -> None:
        if self.camera and (wall := self.wall):
            turned = self.camera.turned(right_deg, down_deg)
            if self.orbit:
                self.camera = camera_from(wall, *self.orbit, -turned.forward, turned.up) or self.camera
            else:
                self.camera = self.camera.turned(-right_deg / 2, -down_deg / 2)
            self.moved.emit()

    def show_preview(self, wall: Wall | None) -> None:
        self.preview = wall
        self.moved.emit()
