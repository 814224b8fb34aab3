"""The whole wall, slit open and laid flat: columns run from the rectum to the cecum, rows around the colon."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.geometry.raycast import cast
from napari_polypcad.ct.pictures.flight import moving_frames
from napari_polypcad.ct.pictures.inside import LIT_MUCOSA

DIRECTIONS = 200
COLUMNS_A_MM = 1.75
"""Pixels are square where the colon is 36 mm wide."""
MARGIN = 25
"""Rows repeated above and below the full turn, 45° each, so that a polyp at the slit shows whole."""
_STEADYING_MM = 14
_RELIEF_MM, _RELIEF_BLUR = 12, 12
_SEARCH_MM = 40


@dataclass(frozen=True, eq=False)
class Unrolled:
    rgb: np.ndarray
    wall_lps_mm: np.ndarray
    """For each pixel; NaN where there is no wall to show."""

    def pixel_of(self, lps_mm: np.ndarray, distance_mm: float) -> tuple[int, int]:
        """The (x, y), between the margins, that shows the wall nearest to a point at about that station."""
        first, last = (max(round((distance_mm + way * _SEARCH_MM) * COLUMNS_A_MM), 0) for way in (-1, 1))
        offsets = self.wall_lps_mm[MARGIN:-MARGIN, first:last] - lps_mm
        gaps = np.nan_to_num((offsets**2).sum(axis=2), nan=np.inf)
        y, x = np.unravel_index(gaps.argmin(), gaps.shape)
        return first + int(x), int(y) + MARGIN


def unroll(wall: Wall, centreline: Centreline) -> Unrolled:
    """Cast rays from the centreline to all sides."""
    stations = np.arange(0, centreline.length_mm, 1 / COLUMNS_A_MM)
    eyes, tangents, ups = (
        np.column_stack([np.interp(stations, np.arange(len(line)), line) for line in along.T])
        for along in (centreline.points_lps_mm, *moving_frames(centreline, _STEADYING_MM))
    )
    angles = 2 * np.pi * np.arange(DIRECTIONS)[:, None, None] / DIRECTIONS
    # This sense of turn shows the wall as from the lumen, and not its mirror image.
    rays = np.cos(angles) * ups + np.sin(angles) * np.cross(ups, tangents)
    starts = np.broadcast_to(wall.grid.to_index(eyes), rays.shape)
    depth, normals = cast(wall.field, wall.iso_level, starts, rays[..., ::-1])
    shown = np.isfinite(depth) & (centreline.radius_mm[np.rint(stations).astype(int)] > 0)
    depth = np.where(shown, depth, 0)
    surroundings = ndimage.gaussian_filter(depth, _RELIEF_BLUR, mode=("wrap", "nearest"), truncate=2)
    relief = np.clip((surroundings - depth) / _RELIEF_MM, -0.3, 0.2)
    light = np.clip(0.25 + 0.62 * np.abs((normals * rays[..., ::-1]).sum(axis=2)) + relief, 0, 1) * shown
    places = np.where(shown[..., None], eyes + depth[..., None] * rays, np.nan).astype(np.float32)
    rows = np.arange(-MARGIN, DIRECTIONS + MARGIN) % DIRECTIONS
    return Unrolled(LIT_MUCOSA[(255 * light[rows]).astype(int)], places[rows])
