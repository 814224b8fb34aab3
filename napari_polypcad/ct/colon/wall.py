"""The colon's wall as the viewers and exports need it."""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.geometry.directions import sphere_directions
from napari_polypcad.ct.geometry.mesh import Mesh, extract_mesh
from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.scan import Grid, box_around, corner_of
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen
from napari_polypcad.ct.smoothing import SmoothingSettings, smooth

_PREVIEW_REACH_MM = 48
_SEARCH_MM = np.arange(0.0, 26.0, 0.5)
_OPEN_SHARE, _NEAREST_MM = 0.25, 3
"""The way out is judged on the smallest sphere, of this radius or more, that is this much lumen."""


@dataclass(frozen=True, eq=False)
class Wall:
    """The smoothed lumen field on a 1 mm grid; the wall is its `iso_level`, wherever `seen`."""

    field: np.ndarray
    seen: np.ndarray
    grid: Grid
    iso_level: float

    def lumen_mask(self) -> np.ndarray:
        return ((self.field > HALF_HEIGHT) & self.seen).view(np.uint8)

    def mesh(self) -> Mesh:
        """In full detail, with vertices in patient coordinates."""
        mesh = extract_mesh(self.field, self.seen, self.iso_level)
        return Mesh(self.grid.to_lps(mesh.vertices), mesh.faces)

    def way_out(self, lps_mm: np.ndarray) -> np.ndarray:
        """The unit vector, in patient coordinates, from a point at the wall towards the open lumen."""
        directions = sphere_directions(120)
        points = self.grid.to_index(lps_mm) + _SEARCH_MM[:, None, None] * directions
        is_open = sample_points(self.field, points) > self.iso_level
        nearest = int(np.argmax((is_open.mean(axis=1) > _OPEN_SHARE) & (_SEARCH_MM >= _NEAREST_MM)))
        pull = (is_open[nearest] if nearest else is_open.sum(axis=0)) @ directions
        return unit(pull)[::-1] if pull.any() else np.array([0.0, -1.0, 0.0])


def preview_wall(lumen: Lumen, around_lps_mm: np.ndarray, settings: SmoothingSettings, iso_level: float) -> Wall:
    """The wall near one place, under other smoothing, without waiting for the whole colon."""
    inside = np.clip(lumen.grid.to_index(around_lps_mm), 0, np.array(lumen.field.shape) - 1)
    box = box_around(inside, _PREVIEW_REACH_MM, lumen.field.shape)
    return Wall(
        smooth(lumen.field[box].copy(), settings), lumen.seen[box], lumen.grid.shifted(corner_of(box)), iso_level
    )
