"""The colon's wall as the viewers and exports need it."""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.candidates.outline import wall_normals
from napari_polypcad.ct.geometry.curvature import shape_at
from napari_polypcad.ct.geometry.directions import sphere_directions
from napari_polypcad.ct.geometry.mesh import Mesh, extract_mesh
from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.geometry.sampling import blur, sample_points
from napari_polypcad.ct.scan import Grid, box_around, corner_of
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen
from napari_polypcad.ct.smoothing import SmoothingSettings, smooth

_OVERVIEW_STEP = 3
_PREVIEW_REACH_MM = 48
_SEARCH_MM = np.arange(0.0, 26.0, 0.5)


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

    def overview(self) -> tuple[Mesh, np.ndarray, np.ndarray]:
        """A mesh in patient coordinates that suits software OpenGL, its shape index, and light from the front."""
        step = _OVERVIEW_STEP
        coarse = blur(self.field, 1.3, step=step)
        mesh = extract_mesh(coarse, self.seen[::step, ::step, ::step].copy(), 0.6)
        shape_index, _ = shape_at(self.field, mesh.vertices * np.float32(step), 2.0)
        normals = wall_normals(coarse, mesh.vertices.astype(float))
        light = 0.3 + 0.6 * np.abs(normals @ unit(np.array([0.35, -1, -0.3]))) + 0.15 * shape_index
        return Mesh(self.grid.to_lps(mesh.vertices * step), mesh.faces), shape_index, np.clip(light, 0, 1)

    def way_out(self, lps_mm: np.ndarray) -> np.ndarray:
        """The unit vector, in patient coordinates, from a point at the wall towards the open lumen."""
        directions = sphere_directions(120)
        points = self.grid.to_index(lps_mm) + _SEARCH_MM[:, None, None] * directions
        is_open = sample_points(self.field, points) > self.iso_level
        nearest = int(np.argmax((is_open.mean(axis=1) > 0.25) & (_SEARCH_MM >= 3)))
        pull = (is_open[nearest] if nearest else is_open.sum(axis=0)) @ directions
        return unit(pull)[::-1] if pull.any() else np.array([0.0, -1.0, 0.0])


def preview_wall(lumen: Lumen, around_lps_mm: np.ndarray, settings: SmoothingSettings, iso_level: float) -> Wall:
    """The wall near one place, under other smoothing, without waiting for the whole colon."""
    inside = np.clip(lumen.grid.to_index(around_lps_mm), 0, np.array(lumen.field.shape) - 1)
    box = box_around(inside, _PREVIEW_REACH_MM, lumen.field.shape)
    return Wall(
        smooth(lumen.field[box].copy(), settings), lumen.seen[box], lumen.grid.shifted(corner_of(box)), iso_level
    )
