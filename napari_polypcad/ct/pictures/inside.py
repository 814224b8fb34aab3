"""The wall as seen from the lumen. A headlight lights it evenly, which napari's fixed light does not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.geometry.raycast import distance_to_wall, normal_at
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.pictures.camera import Camera
from napari_polypcad.ct.pictures.drawing import RGB
from napari_polypcad.ct.scan import Scan
from napari_polypcad.parallel.compiled import in_threads, kernel

MUCOSA_RGB = (236, 158, 134)
ATTENUATION_RGB = {"gas": (100, 140, 255), "fat": (250, 220, 70), "tissue": (235, 75, 70), "tagged": (255, 255, 255)}
_ATTENUATION_STOPS = ((-500, "gas"), (-220, "fat"), (-45, "fat"), (-5, "tissue"), (150, "tissue"), (280, "tagged"))
_BENEATH_MM = (2.8, 3.5, 4.2)
_LIGHT = np.linspace(0, 1, 256)
_GLINT = (45 * _LIGHT**24)[:, None]
_LIT_MUCOSA = np.minimum(_LIGHT[:, None] * MUCOSA_RGB + _GLINT, 255).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class InsideView:
    camera: Camera
    depth: np.ndarray
    """In mm along each pixel's ray; inf where it leaves through a cut."""
    light: np.ndarray
    normals: np.ndarray
    """In array order."""

    def hits(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The patient coordinates of the wall at those pixels."""
        first, right, down = self.camera.steps(*self.depth.shape[::-1])
        rays = first + columns[:, None] * right + rows[:, None] * down
        return self.camera.eye + rays * (self.depth[rows, columns] / np.linalg.norm(rays, axis=1))[:, None]

    def hit(self, x: float, y: float) -> np.ndarray | None:
        row, column = np.clip(np.rint([y, x]).astype(int), 0, np.array(self.depth.shape) - 1)[:, None]
        return self.hits(row, column)[0] if np.isfinite(self.depth[row, column]).all() else None


@kernel
def _render(
    start: int,
    stop: int,
    field: np.ndarray,
    level: float,
    eye: np.ndarray,
    steps: np.ndarray,
    depth: np.ndarray,
    light: np.ndarray,
    normals: np.ndarray,
) -> None:
    z, y, x = eye[0], eye[1], eye[2]
    for row in range(start, stop):
        for column in range(depth.shape[1]):
            dz = steps[0, 0] + column * steps[1, 0] + row * steps[2, 0]
            dy = steps[0, 1] + column * steps[1, 1] + row * steps[2, 1]
            dx = steps[0, 2] + column * steps[1, 2] + row * steps[2, 2]
            scale = 1 / np.sqrt(dz * dz + dy * dy + dx * dx)
            dz, dy, dx = dz * scale, dy * scale, dx * scale
            depth[row, column] = reach = distance_to_wall(field, level, z, y, x, dz, dy, dx)
            if reach < np.inf:
                nz, ny, nx = normal_at(field, z + reach * dz, y + reach * dy, x + reach * dx)
                normals[row, column, 0], normals[row, column, 1], normals[row, column, 2] = nz, ny, nx
                light[row, column] = 255 * (0.22 + 0.78 * abs(nz * dz + ny * dy + nx * dx)) / (1 + (reach / 110) ** 2)


def look(wall: Wall, camera: Camera, width: int, height: int) -> InsideView:
    depth, light = np.empty((height, width), np.float32), np.zeros((height, width), np.uint8)
    normals = np.zeros((height, width, 3), np.float32)
    steps = camera.steps(width, height)[:, ::-1].copy()
    in_threads(
        _render, height, wall.field, wall.iso_level, wall.grid.to_index(camera.eye), steps, depth, light, normals
    )
    return InsideView(camera, depth, light, normals)


def _attenuation_colours(scan: Scan, hits: np.ndarray, normals: np.ndarray) -> np.ndarray:
    index, inward = scan.grid.to_index(hits).astype(np.float32), normals / np.array(scan.grid.spacing_mm, np.float32)
    hu = np.mean([sample_points(scan.hu, index - depth * inward) for depth in _BENEATH_MM], axis=0)
    stops, colours = [stop for stop, _ in _ATTENUATION_STOPS], [ATTENUATION_RGB[name] for _, name in _ATTENUATION_STOPS]
    return np.column_stack([np.interp(hu, stops, channel) for channel in zip(*colours, strict=True)])


def _nearest_set(point_sets: Sequence[np.ndarray], hits: np.ndarray) -> np.ndarray:
    """For each hit, the index of the set of wall points that covers it, or −1."""
    everything = np.concatenate(point_sets)
    low = everything.min(axis=0) - 4
    shape = tuple((everything.max(axis=0) - low).astype(int) + 6)
    densities = [np.full(len(hits), 0.12, np.float32)]
    for points in point_sets:
        counts = np.zeros(shape, np.float32)
        np.add.at(counts, tuple(np.rint(points - low).astype(int).T), 1)
        densities.append(sample_points(ndimage.gaussian_filter(counts, 0.9, mode="constant", truncate=3), hits - low))
    return np.argmax(densities, axis=0) - 1


def paint(view: InsideView, *, beneath: Scan | None = None, tints: Sequence[tuple[np.ndarray, RGB]] = ()) -> np.ndarray:
    """RGB. The wall is coloured by the attenuation `beneath` it if a scan is given; `tints` colour sets of points."""
    rgb = _LIT_MUCOSA.take(view.light, axis=0)
    if beneath is None and not tints:
        return rgb
    rows, columns = np.nonzero(np.isfinite(view.depth))
    hits, light = view.hits(rows, columns), _LIGHT[view.light[rows, columns], None]
    if beneath is not None:
        rgb[rows, columns] = light * _attenuation_colours(beneath, hits, view.normals[rows, columns])
    if tints:
        owner = _nearest_set([points for points, _ in tints], hits)
        own = owner >= 0
        colours = light[own] * np.array([colour for _, colour in tints])[owner[own]]
        rgb[rows[own], columns[own]] = 0.5 * (colours + rgb[rows[own], columns[own]])
    return rgb
