"""The centreline, with what the lumen is like along it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import KDTree

from napari_polypcad.ct.colon.certainty import what_is_known
from napari_polypcad.ct.colon.plugs import THROUGH_MM
from napari_polypcad.ct.colon.routes import nearest_stations
from napari_polypcad.ct.colon.segments import segment_at
from napari_polypcad.ct.colon.tracing import trace_colon
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.segmentation.cores import CELL_ML, CELL_MM, squared_depth
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen
from napari_polypcad.parallel.compiled import kernel

_FARTHEST_FROM_WALL_MM = 35
"""The middle of the widest cecum."""
_FILLS_COLON_MM = 25
"""A lesion this large can lie around the line. The wall nearest to its middle is then often another loop's."""
_ABOVE_LESION_MM = 10
"""A point farther above a broad lesion may lie beyond the opposite wall."""
_MAX_RADIUS_CELLS = 18
_CELL_MIDDLE_MM = (CELL_MM - 1) / 2
_SMOOTHING_MM = (3, 12)
"""Enough to remove the steps of the cells, and to ignore folds."""
_ROOM_SHARE, _ROOM_ALONG_MM, _ROOM_IN_TISSUE_MM = 0.4, 21, 10
"""Smoothing moves the line by this share of the least radius nearby, at most."""
_ASIDE_MM, _BEAD_REACH_MM = 60, 20
"""Lumen farther from its station is off the route: if it opens into the colon, and if it does not."""
_REACH_RADII, _REACH_MM, _REACH_ALONG_MM = 2, 20, 41
"""A station's own wall, with its pouches, lies within so many of the largest radius nearby, and so much more."""
_WIDE_CORE_MM = 8
"""Lumen this far from its wall is more than small bowel has."""
_POOL_MM, _MIN_LEVEL_MM, _MENISCI_MM = 31, 2, 5
"""A level's width is averaged along the first. Flat wall mimics less than the second.
Its edges are not flat, and make it wider than measured by the third."""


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
    """Where each segment after the rectum begins. They hold only where `segment_known`."""
    doubts: tuple[str, ...]
    """Notes for the reader."""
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
        """The stations of (..., 3) points in the lumen or on its wall. For what can be reported, see `locate`."""
        return self.rim_station[self._rim.query(lps_mm)[1]].astype(float)

    def _station_of(self, centre: np.ndarray, axis: np.ndarray, size_mm: float) -> tuple[int, bool]:
        """A lesion's station, and whether it lies in the colon that was traced."""
        gaps_mm = np.linalg.norm(self.points_lps_mm - centre, axis=1)
        if size_mm >= _FILLS_COLON_MM and gaps_mm.min() < THROUGH_MM:
            return int(gaps_mm.argmin()), True
        gap_mm, row = self._rim.query(centre + axis * min(size_mm / 2, _ABOVE_LESION_MM))
        is_near = gap_mm <= _FARTHEST_FROM_WALL_MM + size_mm / 2
        return int(self.rim_station[row]), bool(is_near and self.rim_on_route[row])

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
        station, is_on_route = self._station_of(np.asarray(centre_lps_mm), np.asarray(axis_lps), size_mm or 0)
        if not is_on_route:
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


@kernel
def _open_cells(field: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Whether each cell is all lumen, and imaged."""
    is_open = np.zeros((field.shape[0] // CELL_MM, field.shape[1] // CELL_MM, field.shape[2] // CELL_MM), np.bool_)
    for k in range(1, is_open.shape[0] - 1):
        for j in range(1, is_open.shape[1] - 1):
            c, b = CELL_MM * k, CELL_MM * j
            p, q, r, s = field[c, b], field[c, b + 1], field[c + 1, b], field[c + 1, b + 1]
            for i in range(1, is_open.shape[2] - 1):
                a = CELL_MM * i
                if p[a] > HALF_HEIGHT and seen[c, b, a] and seen[c + 1, b + 1, a + 1]:
                    is_open[k, j, i] = min(p[a + 1], q[a], q[a + 1], r[a], r[a + 1], s[a], s[a + 1]) > HALF_HEIGHT
    return is_open


def _every_mm(rows: np.ndarray) -> np.ndarray:
    """Resample a line whose first three columns are its place in mm."""
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(rows[:, :3], axis=0), axis=1))])
    return np.column_stack([np.interp(np.arange(max(along[-1], 2)), along, column) for column in rows.T])


def _smoothed(cells: np.ndarray, radius_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points 1 mm apart, as smooth as the lumen's width allows, and the row of `cells` that each comes from."""
    line = _every_mm(np.column_stack([cells * float(CELL_MM), np.arange(len(cells))]))
    rough, smooth = (ndimage.gaussian_filter1d(line, sigma, axis=0, mode="nearest") for sigma in _SMOOTHING_MM)
    radii = sample_points(radius_mm, rough[:, :3] / CELL_MM)
    room = ndimage.minimum_filter1d(np.where(radii > 0, radii, _ROOM_IN_TISSUE_MM), _ROOM_ALONG_MM)
    share = np.minimum(_ROOM_SHARE * room / (np.linalg.norm((smooth - rough)[:, :3], axis=1) + 1e-6), 1)
    line = _every_mm(rough + ndimage.gaussian_filter1d(share, _SMOOTHING_MM[0])[:, None] * (smooth - rough))
    return line[:, :3], np.rint(line[:, 3]).astype(int)


def _untagged_share(level_mm2: np.ndarray, lumen_ml: np.ndarray) -> np.ndarray:
    """The share of the wall under a level, taking the colon for a round tube.

    The gas then has the section of a circle less a segment, and its area against the level's width gives the angle.
    """
    level_mm, gas_mm2 = (ndimage.uniform_filter1d(line, _POOL_MM) for line in (level_mm2 * 1.0, 1000 * lumen_ml))
    width_mm = np.where(level_mm > _MIN_LEVEL_MM, level_mm + _MENISCI_MM, 0)
    angle = np.linspace(0.05, np.pi - 0.05, 50)  # half of the hidden arc
    width_against_gas = 2 * np.sin(angle) / np.sqrt(np.pi - angle + np.sin(angle) * np.cos(angle))
    return np.interp(width_mm / np.sqrt(np.maximum(gas_mm2, 1)), width_against_gas, angle / np.pi, left=0)


def find_centreline(lumen: Lumen, plugs_lps_mm: Sequence[np.ndarray] = ()) -> Centreline:
    """Trace the colon from the rectum to the cecum, and name its segments where that can be done.

    Parameters
    ----------
    lumen : Lumen
    plugs_lps_mm : sequence of (n, 3) ndarray, optional
        Points that fill each cancer which goes all round the colon. Where one closes it, the line runs through it.

    Returns
    -------
    Centreline
        It crosses collapsed and unimaged stretches. Beyond a doubtful one, distances or segments are not known.
    """
    is_open = _open_cells(lumen.field, lumen.seen)
    radius_mm = CELL_MM * np.sqrt(squared_depth(is_open, _MAX_RADIUS_CELLS), dtype=np.float32)
    midline = lumen.grid.to_index(lumen.middle_lps_mm)[2] / CELL_MM
    plugs = [lumen.grid.to_index(points) / CELL_MM for points in plugs_lps_mm]
    trace = trace_colon(radius_mm, lumen.seen[::CELL_MM, ::CELL_MM, ::CELL_MM], midline, plugs)
    points, rows = _smoothed(trace.cells, radius_mm)
    count, voxels = len(points), points + _CELL_MIDDLE_MM
    points_lps_mm = lumen.grid.to_lps(voxels)

    # Each open cell goes with a station: by way of the lumen, or as the crow flies if it lies apart.
    flat = np.flatnonzero(is_open)
    cells_mm = CELL_MM * np.column_stack(np.unravel_index(flat, is_open.shape))
    stations, radii = nearest_stations(is_open, points / CELL_MM).ravel()[flat], radius_mm.ravel()[flat]
    is_apart = stations < 0
    stations[is_apart] = KDTree(points).query(cells_mm[is_apart])[1]
    gaps_mm = np.linalg.norm(cells_mm - points[stations], axis=1)
    is_aside = gaps_mm > _ASIDE_MM
    on_route = np.where(is_apart, gaps_mm < _BEAD_REACH_MM, ~is_aside)

    in_lumen = sample_points(lumen.field, voxels) > HALF_HEIGHT
    imaged = lumen.seen[tuple(np.rint(voxels).astype(int).T)] & (in_lumen | ~trace.in_cut[rows])
    own_radius_mm = np.where(in_lumen & imaged, np.maximum(sample_points(radius_mm, points / CELL_MM), 1), 0)
    skipped_ml = np.bincount(stations[is_aside & ~is_apart & (radii > _WIDE_CORE_MM)], minlength=count) * CELL_ML
    at_rim = radii == CELL_MM
    reach_mm = _REACH_RADII * ndimage.maximum_filter1d(own_radius_mm, _REACH_ALONG_MM) + _REACH_MM
    stray_mm2 = np.bincount(stations[at_rim & on_route & (gaps_mm > reach_mm[stations])], minlength=count) * CELL_MM**2
    known = what_is_known(lumen, trace.at(rows), points_lps_mm, own_radius_mm, imaged, skipped_ml, stray_mm2)

    lumen_ml = np.bincount(stations[on_route], minlength=count) * CELL_ML
    is_fluid = lumen.hu[tuple(cells_mm.T)] > 0
    rim_lps_mm = lumen.grid.to_lps(cells_mm[at_rim] + _CELL_MIDDLE_MM).astype(np.float32)
    level_mm2: np.ndarray = np.zeros(count)
    if len(levels := lumen.materials.untagged_lps_mm):
        nearest = KDTree(rim_lps_mm, balanced_tree=False).query(levels)[1]
        level_mm2 = np.bincount(stations[at_rim][nearest], on_route[at_rim][nearest], count)
    return Centreline(
        points_lps_mm=points_lps_mm,
        radius_mm=own_radius_mm,
        imaged=imaged,
        lumen_ml=lumen_ml,
        fluid_ml=np.bincount(stations[on_route & is_fluid], minlength=count) * CELL_ML,
        rim_lps_mm=rim_lps_mm,
        rim_station=stations[at_rim].astype(np.int32),
        borders_mm=known.borders_mm,
        doubts=known.doubts,
        untagged_share=_untagged_share(level_mm2, lumen_ml),
        distance_known=known.distances,
        segment_known=known.segments,
        rim_on_route=on_route[at_rim],
        is_colonography=lumen.is_colonography,
    )
