"""A fly-through: its cameras, and how much of the wall it has shown."""

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.pictures.camera import Camera
from napari_polypcad.ct.pictures.inside import InsideView

SEEN_WITHIN_MM = 70.0
MIN_MISSED_MM2 = 30.0
"""About the footprint of a 6 mm polyp."""
_VISIT_MM = 8
_POINT_SPACING_MM = 2
_DEPTH_TOLERANCE_MM = 1.2


def moving_frames(centreline: Centreline, smoothing_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """A tangent and an up vector for each station; up turns as little as it can, so the picture does not roll."""
    tangents = ndimage.gaussian_filter1d(np.gradient(centreline.points_lps_mm, axis=0), smoothing_mm, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-12
    ups, up = np.empty_like(tangents), np.array([0.01, -1.0, 0.02])
    for n, tangent in enumerate(tangents):
        ups[n] = up = unit(up - tangent * (up @ tangent))
    return tangents, ups


class Flight:
    def __init__(self, wall: Wall, centreline: Centreline) -> None:
        self.centreline = centreline
        self._tangents, self._ups = moving_frames(centreline, 9)
        vertices = wall.mesh().vertices
        cells = np.floor((vertices - wall.grid.origin_lps_mm) / _POINT_SPACING_MM).astype(np.int64)
        _, first, counts = np.unique(cells @ [1, 1 << 20, 1 << 40], return_index=True, return_counts=True)
        self.points_lps_mm = vertices[first]
        self._area_mm2 = counts / 1.5  # marching cubes leaves 1.5 vertices a mm²
        self.seen = np.zeros(len(first), bool)
        self._visited = np.zeros(len(first), bool)

    def camera(self, distance_mm: float, way: int, view_angle_deg: float) -> Camera:
        """`way` is 1 towards the cecum and −1 towards the rectum."""
        stations = np.arange(len(self._ups))
        ahead = np.clip(distance_mm + 6 * way, 0, stations[-1])
        forward, up = (
            np.array([np.interp(ahead, stations, line) for line in each.T]) for each in (self._tangents, self._ups)
        )
        eye = self.centreline.point_at(distance_mm)
        return Camera.facing(eye, eye + way * forward, view_angle_deg, up)

    def note_seen(self, view: InsideView) -> None:
        height, width = view.depth.shape
        near = np.flatnonzero(~self.seen & (np.abs(self.points_lps_mm[:, 2] - view.camera.eye[2]) < SEEN_WITHIN_MM))
        points = self.points_lps_mm[near]
        distances = np.linalg.norm(points - view.camera.eye, axis=1)
        x, y = np.rint(view.camera.project(points, width, height)).T
        framed = (x >= 0) & (x < width) & (y >= 0) & (y < height) & (distances < SEEN_WITHIN_MM)
        shown = view.depth[y[framed].astype(int), x[framed].astype(int)]
        self.seen[near[framed][np.abs(shown - distances[framed]) < _DEPTH_TOLERANCE_MM]] = True

    def note_visited(self, lps_mm: np.ndarray) -> None:
        """A crevice may stay out of sight even from close by. It is offered once, and still counts as unseen."""
        self._visited |= np.linalg.norm(self.points_lps_mm - lps_mm, axis=1) < _VISIT_MM

    @property
    def seen_share(self) -> float:
        return float(self._area_mm2[self.seen].sum() / self._area_mm2.sum())

    def missed_patches(self, seen: np.ndarray) -> list[tuple[np.ndarray, float]]:
        """The middle and area of each stretch of wall that is not `seen` and could hide a polyp, largest first."""
        missed = ~seen & ~self._visited
        points, areas = self.points_lps_mm[missed], self._area_mm2[missed]
        if not len(points):
            return []
        pairs = KDTree(points).query_pairs(1.5 * _POINT_SPACING_MM, output_type="ndarray")
        graph = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(points),) * 2)
        _, labels = sparse.csgraph.connected_components(graph, directed=False)
        totals = np.bincount(labels, areas)
        patches = []
        for label in np.argsort(-totals)[: np.sum(totals >= MIN_MISSED_MM2)]:
            own = points[labels == label]
            patches.append((own[np.linalg.norm(own - own.mean(axis=0), axis=1).argmin()], float(totals[label])))
        return patches
