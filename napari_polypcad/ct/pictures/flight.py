"""A fly-through: its cameras, and how much of the wall it has shown."""

import io
from dataclasses import replace

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.geometry.sampling import blur
from napari_polypcad.ct.pictures.camera import Camera
from napari_polypcad.ct.pictures.drawing import UNSEEN_RGB
from napari_polypcad.ct.pictures.inside import InsideView, Tint
from napari_polypcad.ct.scan import Grid, triple

SEEN_WITHIN_MM = 70.0
"""Farther off, a 6 mm polyp is only some 15 pixels wide."""
MIN_MISSED_MM2 = 30.0
"""About the footprint of a 6 mm polyp."""
_VISIT_MM = 8
_CELL_MM = 2
_VERTICES_A_MM2 = 1.5  # of marching cubes on a 1 mm grid
_LOOK_AHEAD_MM, _STEADYING_MM = 6, 9
_SOFTENING_MM, _SOFTENING_LEVEL = 0.7, 0.04
"""A blur of under a voxel takes the grid's teeth out of thin folds and fluid lines; the level keeps them whole."""
_NO_WALL = 110  # just under half, so that a tint ends midway between seen wall and unseen
_SAME_WALL_MM = 2.9  # cells that share an edge
_COVERAGE_VERSION = 1


def moving_frames(centreline: Centreline, smoothing_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """A tangent and an up vector for each station; up turns as little as it can, so the picture does not roll."""
    tangents = ndimage.gaussian_filter1d(np.gradient(centreline.points_lps_mm, axis=0), smoothing_mm, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-12
    ups, up = np.empty_like(tangents), np.array([0.01, -1.0, 0.02])
    for n, tangent in enumerate(tangents):
        ups[n] = up = unit(up - tangent * (up @ tangent))
    return tangents, ups


class Flight:
    """The wall is sampled by one point for each 2 mm cell that it passes through; `seen` has a flag for each."""

    def __init__(self, wall: Wall, centreline: Centreline) -> None:
        self.centreline = centreline
        self.wall = replace(wall, field=blur(wall.field, _SOFTENING_MM), iso_level=wall.iso_level + _SOFTENING_LEVEL)
        """What the flight shows. Close-ups, in which the reader measures, show the wall as it was searched."""
        self._tangents, self._ups = moving_frames(centreline, _STEADYING_MM)
        self._grid = Grid(triple([_CELL_MM] * 3), wall.grid.origin_lps_mm)
        self._cover = np.full(np.array(wall.field.shape) // _CELL_MM + 2, _NO_WALL, np.uint8)
        vertices = self.wall.mesh().vertices
        self._cells, first, counts = np.unique(self._cells_at(vertices), return_index=True, return_counts=True)
        self.points_lps_mm = vertices[first]
        self._stations = centreline.distance_mm(self.points_lps_mm).astype(int)
        self._area_mm2 = counts / _VERTICES_A_MM2
        self.seen = np.zeros(len(first), bool)
        self.flown = np.zeros(len(centreline.points_lps_mm), bool)
        """For each station, whether the camera has passed it."""
        self._visited = np.zeros(len(first), bool)

    def _cells_at(self, lps_mm: np.ndarray) -> np.ndarray:
        """The number of the cell that holds each of (..., 3) points."""
        index = np.moveaxis(np.rint(self._grid.to_index(lps_mm)).astype(int), -1, 0)
        return np.ravel_multi_index(tuple(index), self._cover.shape, mode="clip")

    def points_at(self, wall_lps_mm: np.ndarray) -> np.ndarray:
        """The number of the point that stands for each of (..., 3) places on the wall."""
        return np.minimum(np.searchsorted(self._cells, self._cells_at(wall_lps_mm)), len(self._cells) - 1)

    def camera(self, distance_mm: float, way: int, view_angle_deg: float) -> Camera:
        """`way` is 1 towards the cecum and −1 towards the rectum."""
        stations = np.arange(len(self._ups))
        ahead = np.clip(distance_mm + _LOOK_AHEAD_MM * way, 0, stations[-1])
        forward, up = (
            np.array([np.interp(ahead, stations, line) for line in each.T]) for each in (self._tangents, self._ups)
        )
        eye = self.centreline.point_at(distance_mm)
        return Camera.facing(eye, eye + way * forward, view_angle_deg, up)

    def note_seen(self, view: InsideView) -> None:
        # The points are in order of their cells, and so from the feet up.
        heights = view.camera.eye[2] + np.array([-SEEN_WITHIN_MM, SEEN_WITHIN_MM])
        low, high = np.searchsorted(self.points_lps_mm[:, 2], heights)
        unseen = low + np.flatnonzero(~self.seen[low:high])
        offsets = self.points_lps_mm[unseen] - view.camera.eye
        near = unseen[
            (np.einsum("ij,ij->i", offsets, offsets) < SEEN_WITHIN_MM**2) & (offsets @ view.camera.forward > 0)
        ]
        self.seen[near[view.shows(self.points_lps_mm[near])]] = True

    def note_flown(self, from_mm: float, to_mm: float) -> None:
        self.flown[round(min(from_mm, to_mm)) : round(max(from_mm, to_mm)) + 1] = True

    def note_visited(self, lps_mm: np.ndarray) -> None:
        """A crevice may stay out of sight even from close by. It is offered once, and still counts as unseen."""
        self._visited |= np.linalg.norm(self.points_lps_mm - lps_mm, axis=1) < _VISIT_MM

    @property
    def seen_share(self) -> float:
        return float(self._area_mm2 @ self.seen / self._area_mm2.sum())

    def passed_unseen(self) -> np.ndarray:
        """For each point, whether the camera has passed it and not shown it."""
        return ~self.seen & self.flown[self._stations]

    def unseen_tint(self) -> Tint:
        """A colour for those points as they are now. It outlasts their showing, so that the reader sees it."""
        cover = self._cover.copy()
        cover.flat[self._cells] = 255 * self.passed_unseen()
        return Tint(cover, self._grid, UNSEEN_RGB, strength=0.55, has_border=False)

    def missed_patches(self, seen: np.ndarray) -> list[tuple[np.ndarray, float]]:
        """The middle and area of each stretch of wall that is not `seen` and could hide a polyp, largest first."""
        missed = ~seen & ~self._visited
        points, areas = self.points_lps_mm[missed], self._area_mm2[missed]
        if not len(points):
            return []
        pairs = KDTree(points).query_pairs(1.5 * _CELL_MM, output_type="ndarray")
        graph = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(points),) * 2)
        _, labels = sparse.csgraph.connected_components(graph, directed=False)
        totals = np.bincount(labels, areas)
        patches = []
        for label in np.argsort(-totals)[: np.sum(totals >= MIN_MISSED_MM2)]:
            own = points[labels == label]
            patches.append((own[np.linalg.norm(own - own.mean(axis=0), axis=1).argmin()], float(totals[label])))
        return patches

    def coverage_data(self) -> bytes:
        """What was seen, by place, so that it holds for a wall that is found anew."""
        stream = io.BytesIO()
        np.savez_compressed(
            stream,
            version=_COVERAGE_VERSION,
            origin_lps_mm=self._grid.origin_lps_mm,
            shape=self._cover.shape,
            cell_steps=np.diff(self._cells, prepend=0).astype(np.int32),
            seen=self.seen,
            flown_lps_mm=self.centreline.points_lps_mm[self.flown].astype(np.float32),
        )
        return stream.getvalue()

    def restore(self, coverage_data: bytes) -> None:
        """Wall that was not there before, such as a piece that the reader has included since, is unseen."""
        with np.load(io.BytesIO(coverage_data)) as stored:
            index = np.transpose(np.unravel_index(np.cumsum(stored["cell_steps"]), stored["shape"]))
            before = Grid(self._grid.spacing_mm, triple(stored["origin_lps_mm"])).to_lps(index)
            now = self._grid.to_lps(np.transpose(np.unravel_index(self._cells, self._cover.shape)))
            _, nearest = KDTree(before).query(now, distance_upper_bound=_SAME_WALL_MM)
            self.seen = np.append(stored["seen"], False)[nearest]
            self.flown = KDTree(stored["flown_lps_mm"]).query(self.centreline.points_lps_mm)[0] < _SAME_WALL_MM
