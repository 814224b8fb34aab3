"""A place in a scan as all views share it, and the place that matches it in the other position."""

from dataclasses import dataclass, replace

import numpy as np

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.colon.linking import Link
from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.geometry.directions import sphere_directions
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.pictures.camera import Camera, camera_on
from napari_polypcad.ct.pipeline import Detection
from napari_polypcad.ct.review.position import Position
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.ct.scan import Scan

SPOT_SIZE_MM = 10.0
"""How much wall is framed where there is no mark."""
SURROUNDINGS_MM = 14.0
"""The wall that the inside view shows on each side of a spot, so that a fold can be followed."""
_WALL_REACH_MM = np.arange(0, 6.1, 0.5)
_ALONG_VIEW_DEG = 110


@dataclass(frozen=True, eq=False)
class Target:
    """What the inside view faces, and circles when it is turned."""

    centre_lps_mm: np.ndarray
    size_mm: float


@dataclass(frozen=True, eq=False)
class Place:
    crosshair: np.ndarray
    """In patient coordinates. Every slice passes through it."""
    camera: Camera | None = None
    target: Target | None = None
    station_mm: float = 0.0
    """Along the centreline."""

    def shifted(self, by_mm: np.ndarray) -> "Place":
        return replace(self, crosshair=self.crosshair + by_mm)


def place_in_words(position: Position, place: Place) -> str:
    """Such as "sigmoid, 34 cm". What is not known is left out."""
    centreline, borders_mm = position.found.centreline, position.borders_mm
    own_borders_mm = None if borders_mm == centreline.borders_mm else borders_mm
    if not (own_borders_mm or (position.scan and position.scan.is_oriented)):
        return ""
    found = centreline.locate(centreline.point_at(place.station_mm), borders_mm=own_borders_mm)
    return where_in_words(found.segment, None if found.distance_mm is None else place.station_mm)


def where_in_words(segment: str | None, distance_mm: float | None) -> str:
    distance = None if distance_mm is None else f"{distance_mm / 10:.0f} cm"
    return ", ".join(filter(None, [segment, distance]))


def middle_of(scan: Scan) -> Place:
    return Place(scan.grid.to_lps(np.array(scan.hu.shape) // 2))


def facing(detection: Detection, lps_mm: np.ndarray, size_mm: float, axis_lps: np.ndarray | None = None) -> Place:
    """Looking at a place on the wall."""
    axis = detection.wall.way_out(lps_mm) if axis_lps is None else axis_lps
    station_mm = float(detection.centreline.distance_mm(lps_mm + axis * size_mm / 2))
    camera = camera_on(detection.wall, lps_mm, axis, size_mm, SURROUNDINGS_MM)
    return Place(lps_mm, camera, Target(lps_mm, size_mm), station_mm)


def at_row(detection: Detection | None, row: MarkRow) -> Place:
    return facing(detection, row.centre_lps_mm, row.extent_mm, row.axis_lps) if detection else Place(row.centre_lps_mm)


def along(centreline: Centreline, station_mm: float, up: np.ndarray | None = None) -> Place:
    """On the centreline, looking towards the cecum."""
    station_mm = float(np.clip(station_mm, 0, centreline.length_mm))
    eye, ahead = (
        centreline.point_at(station_mm),
        centreline.point_at(station_mm + 12) - centreline.point_at(station_mm - 2),
    )
    return Place(eye, Camera.facing(eye, eye + ahead, _ALONG_VIEW_DEG, up), None, station_mm)


def wall_near(wall: Wall, lps_mm: np.ndarray) -> np.ndarray | None:
    """The nearest point of the wall, if it is within 6 mm."""
    points = lps_mm + _WALL_REACH_MM[:, None, None] * sphere_directions(60)
    is_open = sample_points(wall.field, wall.grid.to_index(points)) > wall.iso_level
    beyond = np.argwhere(is_open != is_open[0])
    return points[tuple(beyond[0])] if len(beyond) else None


def matching(place: Place, own: Centreline, other: Centreline, link: Link) -> Place:
    """As far along the other position's colon, and as far to the side of its centreline."""
    station_mm = place.station_mm if place.camera else float(own.distance_mm(place.crosshair))
    there = along(other, link(station_mm))
    return there.shifted(place.crosshair - own.point_at(station_mm))
