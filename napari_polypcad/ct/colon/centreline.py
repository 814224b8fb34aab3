"""The centreline, with what the lumen is like along it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import KDTree

from napari_polypcad.ct.colon.routes import cheapest_routes
from napari_polypcad.ct.colon.segments import estimate_borders, segment_at
from napari_polypcad.ct.colon.tracing import trace_colon
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.scan import Triple
from napari_polypcad.ct.segmentation.cores import CELL_MM, solid_cells, squared_depth
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen

_MAX_RADIUS_CELLS = 22
_FARTHEST_FROM_WALL_MM = 35
"""The middle of the widest cecum."""


@dataclass(frozen=True)
class Location:
    """Where a place lies along the colon."""

    station_mm: float
    """The nearest station. It serves to navigate and to sort, and is not for the report."""
    distance_mm: float | None
    """From the anus along the colon; None if the way there is not known."""
    segment: str | None


@dataclass(frozen=True, eq=False)
class Centreline:
    """Stations 1 mm apart from the rectum on, so that a station's number is its distance in mm."""

    points_lps_mm: np.ndarray
    radius_mm: np.ndarray
    """To the nearest wall; 0 where the colon is collapsed or was not imaged."""
    imaged: np.ndarray
    lumen_ml: np.ndarray
    fluid_ml: np.ndarray
    """Of tagged fluid."""
    rim_lps_mm: np.ndarray
    """Points of the lumen next to its wall."""
    rim_station: np.ndarray
    """The station nearest to each by way of the lumen, so never one in a neighbouring loop."""
    borders_mm: tuple[float, ...]
    doubts: tuple[str, ...]
    untagged_share: np.ndarray
    """Of the wall at each station: what lies under untagged fluid."""
    distance_known: np.ndarray
    """Whether each station's number is its true distance from the anus."""
    segment_known: np.ndarray
    rim_on_route: np.ndarray
    """Whether each point of the rim belongs to the colon that was traced, and not to a pocket beside it."""
    is_colonography: bool = True

    @property
    def length_mm(self) -> float:
        return float(len(self.points_lps_mm) - 1)

    @cached_property
    def _rim(self) -> KDTree:
        return KDTree(self.rim_lps_mm, balanced_tree=False)

    def distance_mm(self, lps_mm: np.ndarray) -> np.ndarray:
        """From the rectum, for (..., 3) points in the lumen or on its wall."""
        return self.rim_station[self._rim.query(lps_mm)[1]].astype(float)

    def distance_of_lesion(self, centre_lps_mm: Triple, axis_lps: Triple, size_mm: float) -> float:
        """Looked up from above the lesion, since its base may be nearer to the next loop."""
        return float(self.distance_mm(np.add(centre_lps_mm, np.multiply(axis_lps, size_mm / 2))))

    def locate(
        self,
        centre_lps_mm: ArrayLike,
        axis_lps: ArrayLike = (0, 0, 0),
        size_mm: float | None = 0,
        borders_mm: Sequence[float] | None = None,
    ) -> Location:
        """Place a lesion along the colon.

        Parameters
        ----------
        centre_lps_mm : (3,) array_like
        axis_lps : (3,) array_like, optional
            The unit vector out of its wall. With `size_mm` it gives a point above the lesion, whose base may be
            nearer to the next loop.
        size_mm : float or None, optional
        borders_mm : five floats, optional
            Borders that a reader has set. They are trusted all along the route.
        """
        size_mm = size_mm or 0
        gap_mm, row = self._rim.query(np.add(centre_lps_mm, np.multiply(axis_lps, size_mm / 2)))
        station = int(self.rim_station[row])
        if not self.rim_on_route[row] or gap_mm > _FARTHEST_FROM_WALL_MM + size_mm / 2:
            return Location(float(station), None, None)
        is_known = borders_mm is not None or self.segment_known[station]
        return Location(
            station_mm=float(station),
            distance_mm=float(station) if self.distance_known[station] else None,
            segment=segment_at(borders_mm or self.borders_mm, station) if is_known else None,
        )

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Entries for an archive's header, and its arrays."""
        values = {part.name: getattr(self, part.name) for part in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        return {name: value for name, value in values.items() if name not in arrays}, arrays

    @classmethod
    def from_stored(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Centreline":
        """The reverse of `to_stored`. Version 1 did not say what it knew, so it is trusted up to its first gap."""
        is_sure = np.logical_and.accumulate(arrays["radius_mm"] > 0) & (not header["doubts"])
        version_1 = {
            "untagged_share": np.zeros(len(is_sure)),
            "distance_known": is_sure,
            "segment_known": is_sure,
            "rim_on_route": np.ones(len(arrays["rim_station"]), bool),
        }
        stored = {part.name: arrays[part.name] for part in fields(cls) if part.name in arrays}
        return cls(
            **(version_1 | stored),
            borders_mm=tuple(header["borders_mm"]),
            doubts=tuple(header["doubts"]),
            is_colonography=header.get("is_colonography", True),
        )

    def point_at(self, distance_mm: float) -> np.ndarray:
        stations = np.arange(len(self.points_lps_mm))
        return np.array([np.interp(distance_mm, stations, line) for line in self.points_lps_mm.T])


def _every_mm(points: np.ndarray) -> np.ndarray:
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))])
    return np.column_stack([np.interp(np.arange(max(along[-1], 2)), along, line) for line in points.T])


def _smoothed(points: np.ndarray, radius_mm: np.ndarray) -> np.ndarray:
    """As much as the lumen's width allows."""
    points = _every_mm(points)
    rough, smooth = (ndimage.gaussian_filter1d(points, sigma, axis=0, mode="nearest") for sigma in (2, 9))
    room = ndimage.minimum_filter1d(sample_points(radius_mm, rough / CELL_MM), 15)
    share = np.minimum(0.4 * room / (np.linalg.norm(smooth - rough, axis=1) + 1e-6), 1)
    return _every_mm(rough + ndimage.gaussian_filter1d(share, 3)[:, None] * (smooth - rough))


def find_centreline(lumen: Lumen) -> Centreline:
    solid = solid_cells(((lumen.field > HALF_HEIGHT) & lumen.seen).view(np.uint8) * np.uint8(3))
    radius_mm = CELL_MM * np.sqrt(squared_depth(solid, _MAX_RADIUS_CELLS), dtype=np.float32)
    points = _smoothed(trace_colon(radius_mm) * float(CELL_MM), radius_mm)

    own_cells = np.rint(points / CELL_MM).astype(int)
    station_of = np.zeros(solid.shape, np.float32)
    station_of[tuple(own_cells.T)] = np.arange(len(points))
    tree = cheapest_routes(solid, own_cells, diagonal=False)
    cells, stations = tree.cells, tree.inherited(station_of).astype(np.int32)
    # A pocket that the route passes by goes with the station nearest to it.
    solid[tuple(cells.T)] = 0
    apart = np.argwhere(solid)
    off_route = np.sum(np.linalg.norm(cells * CELL_MM - points[stations], axis=1) > 60) + len(apart)
    cells, stations = (
        np.concatenate([cells, apart]),
        np.concatenate([stations, KDTree(points).query(apart * CELL_MM)[1]]),
    )

    def ml_by_station(weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(stations, weights, len(points)) * CELL_MM**3 / 1000

    at_rim = radius_mm[tuple(cells.T)] == CELL_MM
    middle = (CELL_MM - 1) / 2
    points_lps_mm = lumen.grid.to_lps(points + middle)
    borders_mm, doubts = estimate_borders(points_lps_mm)
    if off_route > 0.1 * len(cells):
        doubts.append(f"The centreline passes by {off_route / len(cells):.0%} of the lumen, so it may skip a loop.")
    is_open = sample_points(lumen.field, points + middle) > HALF_HEIGHT
    imaged = lumen.seen[tuple(np.rint(points).astype(int).T)]
    is_sure = not doubts and lumen.is_colonography and lumen.is_oriented
    return Centreline(
        points_lps_mm=points_lps_mm,
        radius_mm=np.where(is_open & imaged, np.maximum(sample_points(radius_mm, points / CELL_MM), 1), 0),
        imaged=imaged,
        lumen_ml=ml_by_station(),
        fluid_ml=ml_by_station(lumen.hu[tuple(cells.T * CELL_MM)] > 0),
        rim_lps_mm=lumen.grid.to_lps(cells[at_rim] * CELL_MM + middle).astype(np.float32),
        rim_station=stations[at_rim].astype(np.int32),
        borders_mm=borders_mm,
        doubts=tuple(doubts),
        untagged_share=np.zeros(len(points)),
        distance_known=np.logical_and.accumulate(imaged) & is_sure,
        segment_known=np.full(len(points), is_sure),
        rim_on_route=(np.arange(len(cells)) < len(tree.cells))[at_rim],
        is_colonography=lumen.is_colonography,
    )
