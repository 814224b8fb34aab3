"""Where the reader is looking, and how. Every view shows this one place, and moves it through this class."""

from dataclasses import replace
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.pictures.camera import Camera, camera_from
from napari_polypcad.ct.review.position import Position
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.widgets.ct.state import places
from napari_polypcad.widgets.ct.state.display import Display, Layout, Tool
from napari_polypcad.widgets.ct.state.open_scan import OpenScan
from napari_polypcad.widgets.ct.state.places import Place
from napari_polypcad.widgets.ct.state.session import Session

_MIN_CALIPER_MM = 1.0
_ON_MARK_MM = 1.5  # past a mark's radius, for a click
_CALIPER_ON_MARK_MM = 4.0


class Focus(QObject):
    moved = Signal()
    jumped = Signal()
    """Moved to another spot, which close-up views should put in their middle."""
    restyled = Signal()
    looked = Signal(object)
    """With each `InsideView` that is put on the screen."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.session = session
        self.display = Display()
        self.place = Place(np.zeros(3))
        self.ruler: np.ndarray | None = None
        """The caliper's line while it is drawn, and afterwards if it belongs to no mark."""
        self.preview: Wall | None = None
        self.baseline: Position | None = None
        """The scan as it was when tuning began."""
        self._scan: OpenScan | None = None
        self._landing = self.place
        """Where the last jump ended."""
        self._landing_beside: Place | None = None
        self._listed_beside: list[MarkRow] | None = None
        self._partner_key: object = None
        self._is_changing_sides = False
        session.scan_changed.connect(self._follow_scan)
        session.current_changed.connect(self._go_to_current)
        session.rows_changed.connect(self._follow_pair)
        session.readers.changed.connect(self._keep_baseline)

    def restyle(self, **changes: Any) -> None:
        before, self.display = self.display, replace(self.display, **changes)
        if self.display.layout != before.layout:
            self._keep_baseline()
        if self.display != before:
            self.restyled.emit()
        if self.display.layout != before.layout and self.display.layout in (Layout.COMPARE, Layout.TUNE):
            self._face_something()

    def _face_something(self) -> None:
        """These layouts are about one spot, so from the centreline they go to a mark."""
        if self.place.target is None and (row := self.session.selection.first_waiting()):
            self.session.selection.select(row)

    def toggle_tool(self, tool: Tool) -> None:
        self.restyle(tool=Tool.NONE if self.display.tool == tool else tool)

    def _keep_baseline(self) -> None:
        self.baseline = self.session.position if self.display.layout == Layout.TUNE else None

    # What there is to draw

    @property
    def crosshair(self) -> np.ndarray:
        return self.place.crosshair

    @property
    def beside(self) -> OpenScan | None:
        """The other open scan, if it is of the same study."""
        return None if self.session.objection else self.session.other

    def marks_in(self, scan: OpenScan) -> list[MarkRow]:
        """The only marks that a view may draw. During a reader's own search, the detector's are not among them."""
        if scan is self.session.active:
            return self.session.selection.listed
        if self._listed_beside is None:
            self._listed_beside = self.session.selection.listed_in(scan)
        listed, chosen = self._listed_beside, self.chosen_in(scan)
        return listed if chosen is None or any(row.key == chosen.key for row in listed) else [*listed, chosen]

    def chosen_in(self, scan: OpenScan) -> MarkRow | None:
        """The chosen mark, or in the other position the mark that is, or may be, the same lesion."""
        current, pair = self.session.current, self.session.selection.pair
        if scan is self.session.active:
            return current
        other = pair.other(current) if pair and current else None
        return other.row if other and other.row.scan_key == scan.key else None

    def place_in(self, scan: OpenScan) -> Place:
        """The other position is matched at each jump, and pages along from there."""
        if scan is self._scan or self._scan is None:
            return self.place
        if self._landing_beside is None:
            self._landing_beside = self._match(self._scan, scan)
        return self._landing_beside.shifted(self.place.crosshair - self._landing.crosshair)

    def _match(self, own: OpenScan, other: OpenScan) -> Place:
        session = self.session
        if own is session.active and (partner := self.chosen_in(other)):
            return places.at_row(other.detection, partner)
        if own.detection and other.detection and session.study and not session.objection:
            link = session.study.link(session.position_of(own), session.position_of(other))
            if link:
                return places.matching(self._landing, own.detection.centreline, other.detection.centreline, link)
        return places.middle_of(other.scan).shifted(self._landing.crosshair - places.middle_of(own.scan).crosshair)

    # Following the session

    def _follow_scan(self) -> None:
        before, scan = self._scan, self.session.active
        self.preview = self._listed_beside = None
        if scan is before:
            if not (self.baseline and self.baseline.detection):
                self._keep_baseline()
            self._landing_beside = None
            self.moved.emit()
            return
        self._keep_baseline()
        if scan and before in self.session.scans:
            self.place, self._landing_beside = self.place_in(scan), self.place
        else:
            self.place, self._landing_beside = places.middle_of(scan.scan) if scan else Place(np.zeros(3)), None
        self._scan, self._landing, self.ruler = scan, self.place, None
        self.moved.emit()

    def _follow_pair(self) -> None:
        other, self._listed_beside = self.session.other, None
        partner = self.chosen_in(other) if other else None
        key = partner.key if partner else None, self.session.partner is not None
        if key != self._partner_key:
            self._partner_key = key
            self._landing_beside = self._landing_beside if self._is_changing_sides else None
            self.moved.emit()

    def _go_to_current(self) -> None:
        if (scan := self.session.active) and (row := self.session.current) and not self._is_changing_sides:
            self.jump(places.at_row(scan.detection, row))
        self._follow_pair()

    # Moving

    def jump(self, place: Place) -> None:
        self.place = self._landing = place
        self._landing_beside = self.preview = self.ruler = None
        self.moved.emit()
        self.jumped.emit()

    def leave_for(self, place: Place) -> None:
        """Go to a place that is no mark. A mark that is no longer on the screen must not take a verdict."""
        if self.session.current:
            self.session.selection.select(None)
        self.jump(place)

    def look_at(self, lps_mm: np.ndarray, size_mm: float = places.SPOT_SIZE_MM) -> None:
        if (scan := self.session.active) and scan.detection:
            self.leave_for(places.facing(scan.detection, lps_mm, size_mm))

    def look_along(self, station_mm: float) -> None:
        if (scan := self.session.active) and scan.detection:
            up = self.place.camera.up if self.place.camera else None
            self.leave_for(places.along(scan.detection.centreline, station_mm, up))

    def point_at(self, lps_mm: np.ndarray) -> None:
        """Move the crosshair, and leave the inside view where it is."""
        if scan := self.session.active:
            corners = scan.scan.grid.to_lps([(0, 0, 0), np.array(scan.scan.hu.shape) - 1])
            self.place = replace(self.place, crosshair=np.clip(lps_mm, *corners))
            self.moved.emit()

    def page(self, scan: OpenScan, normal: np.ndarray, slices: int, *, alone: bool = False) -> None:
        """Move by whole slices of `scan`. The other position goes along, unless this one is paged `alone`."""
        grid, crosshair = scan.scan.grid, self.place_in(scan).crosshair
        if np.abs(normal).max() > 1 - 1e-6:
            index = grid.to_index(crosshair)
            wanted = np.clip(np.rint(index) + slices * normal[::-1], 0, np.array(scan.scan.hu.shape) - 1)
            step = (grid.to_lps(wanted) - crosshair) * np.abs(normal)
        else:
            step = slices * min(grid.spacing_mm) * normal
        is_active = scan is self._scan
        if alone and self._landing_beside:
            self._landing_beside = self._landing_beside.shifted(-step if is_active else step)
        if is_active or not alone:
            self.place = self.place.shifted(step)
        self.moved.emit()

    def set_camera(self, scan: OpenScan, camera: Camera) -> None:
        if scan is self._scan:
            self.place = replace(self.place, camera=camera)
        elif self._landing_beside:
            self._landing_beside = replace(self._landing_beside, camera=camera)
        self.moved.emit()

    def turn(self, scan: OpenScan, right_deg: float, down_deg: float) -> None:
        """Circle what the inside view faces; on the centreline, look around."""
        place = self.place_in(scan)
        if place.camera and place.target and scan.detection:
            turned, target = place.camera.turned(right_deg, down_deg), place.target
            spot = scan.detection.wall, target.centre_lps_mm, target.size_mm
            camera = camera_from(*spot, -turned.forward, places.SURROUNDINGS_MM, turned.up)
            self.set_camera(scan, camera or place.camera)
        elif place.camera:
            self.set_camera(scan, place.camera.turned(-right_deg / 2, -down_deg / 2))

    def show_preview(self, wall: Wall | None) -> None:
        self.preview = wall
        self.moved.emit()

    def go_to_other_scan(self) -> None:
        """To the chosen mark's partner, or else to the same place along the colon."""
        if (other := self.session.other) and (partner := self.chosen_in(other)):
            self.session.selection.select(partner)
        elif other:
            self.enter(other)

    def enter(self, scan: OpenScan) -> None:
        """Make a scan the active one, where its views already are, with the chosen mark's partner if that is there."""
        if scan is self.session.active:
            return
        partner, crosshair = self.chosen_in(scan), self.place_in(scan).crosshair
        is_there = partner and np.linalg.norm(crosshair - partner.centre_lps_mm) <= partner.extent_mm / 2
        self._is_changing_sides = True
        try:
            self.session.activate(scan, partner if is_there else None, select=False)
        finally:
            self._is_changing_sides = False

    # The left button, in any view

    def mark_at(self, scan: OpenScan, lps_mm: np.ndarray) -> MarkRow | None:
        gaps = {row: np.linalg.norm(row.centre_lps_mm - lps_mm) - row.extent_mm / 2 for row in self.marks_in(scan)}
        return min((row for row in gaps if gaps[row] < _ON_MARK_MM), key=gaps.__getitem__, default=None)

    def click(self, scan: OpenScan, lps_mm: np.ndarray) -> None:
        """Use the armed tool; or else choose the mark, face the wall, or move the crosshair, whichever is there."""
        self.enter(scan)
        tool, row = self.display.tool, self.mark_at(scan, lps_mm)
        on_wall = places.wall_near(scan.detection.wall, lps_mm) if scan.detection else None
        if tool == Tool.ADD:
            self.restyle(tool=Tool.NONE)
            self.session.verdicts.add_polyp(lps_mm, scan)
        elif tool == Tool.GAS:
            self._toggle_gas(scan, lps_mm)
        elif row and row is not self.session.current:
            self.session.selection.select(row)
        elif row is None and on_wall is not None and scan.detection:
            self.leave_for(replace(places.facing(scan.detection, on_wall, places.SPOT_SIZE_MM), crosshair=lps_mm))
        else:
            self.point_at(lps_mm)

    def _toggle_gas(self, scan: OpenScan, lps_mm: np.ndarray) -> None:
        gas, settings = scan.detection.gas if scan.detection else None, self.session.settings
        if gas is None:
            self.session.said.emit("This search kept no map of the gas. Search again to get one.")
        elif pocket := gas.pocket_at(lps_mm):
            self.restyle(tool=Tool.NONE)
            lumen = settings.lumen.choosing(pocket, searched=not pocket.is_searched)
            self.session.searches.detect(replace(settings, lumen=lumen))

    def stretch_ruler(self, line_lps_mm: np.ndarray) -> None:
        self.ruler = line_lps_mm
        self.moved.emit()

    def finish_ruler(self) -> None:
        """A line across the chosen mark becomes its size. Any other is only shown."""
        line, row = self.ruler, self.session.current
        if line is None or (length := float(np.linalg.norm(line[1] - line[0]))) < _MIN_CALIPER_MM:
            return
        self.restyle(tool=Tool.NONE)
        if (
            row
            and np.linalg.norm(line.mean(axis=0) - row.centre_lps_mm)
            < max(length, row.extent_mm) / 2 + _CALIPER_ON_MARK_MM
        ):
            self.ruler = None
            self.session.verdicts.measure(*line)
        self.moved.emit()

    def remember(self) -> tuple[OpenScan | None, MarkRow | None, Place]:
        return self._scan, self.session.current, self.place

    def return_to(self, scan: OpenScan | None, row: MarkRow | None, place: Place) -> None:
        """Take back the first click of a double click."""
        if scan is None or scan not in self.session.scans or place is self.place:
            return
        self.enter(scan)
        if row is not self.session.current:
            self.session.selection.select(row)
        self.jump(place)
