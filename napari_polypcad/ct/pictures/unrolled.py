"""The whole wall, slit open and laid flat: a column for each mm from the rectum, a row for each direction."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.geometry.raycast import cast
from napari_polypcad.ct.pictures.flight import moving_frames
from napari_polypcad.ct.pictures.inside import MUCOSA_RGB

DIRECTIONS = 120
_OVERLAP = 8  # rows repeated past the slit, so that a polyp on it shows whole


@dataclass(frozen=True, eq=False)
class Unrolled:
    rgb: np.ndarray
    wall_lps_mm: np.ndarray
    """For each pixel; NaN where there is no wall to show."""

    def pixel_of(self, lps_mm: np.ndarray, distance_mm: float) -> tuple[int, int]:
        """The (x, y) that shows the wall nearest to a point, at about that distance from the rectum."""
        first = max(round(distance_mm) - 40, 0)
        offsets = self.wall_lps_mm[_OVERLAP // 2 : DIRECTIONS + _OVERLAP // 2, first : first + 81] - lps_mm
        gaps = np.nan_to_num((offsets**2).sum(axis=2), nan=np.inf)
        y, x = np.unravel_index(gaps.argmin(), gaps.shape)
        return first + int(x), int(y) + _OVERLAP // 2


def unroll(wall: Wall, centreline: Centreline) -> Unrolled:
    tangents, ups = moving_frames(centreline, 14)
    angles = 2 * np.pi * np.arange(DIRECTIONS + _OVERLAP)[:, None, None] / DIRECTIONS
    # This sense of turn shows the wall as from the lumen, and not its mirror image.
    rays = np.cos(angles) * ups + np.sin(angles) * np.cross(ups, tangents)
    eyes = np.broadcast_to(centreline.points_lps_mm, rays.shape)
    depth, normals = cast(wall.field, wall.iso_level, wall.grid.to_index(eyes), rays[..., ::-1])
    shown = np.isfinite(depth) & (centreline.radius_mm > 0)
    depth = np.where(shown, depth, 0)
    relief = np.clip((ndimage.gaussian_filter(depth, 7) - depth) / 12, -0.3, 0.25)
    light = (0.15 + 0.7 * np.abs((normals * rays[..., ::-1]).sum(axis=2)) + relief) * shown
    rgb = np.clip(light[..., None] * MUCOSA_RGB, 0, 255).astype(np.uint8)
    return Unrolled(rgb, np.where(shown[..., None], eyes + depth[..., None] * rays, np.nan).astype(np.float32))
