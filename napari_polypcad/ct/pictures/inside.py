"""The wall as seen from the lumen. A headlight lights it evenly, which napari's fixed light does not."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.pictures import rays
from napari_polypcad.ct.pictures.camera import Camera, camera_on
from napari_polypcad.ct.pictures.drawing import RGB, Canvas, draw_caliper
from napari_polypcad.ct.scan import Grid, Scan, triple
from napari_polypcad.parallel.compiled import in_threads

MUCOSA_RGB = (240, 164, 140)
ATTENUATION_RGB = {"gas": (100, 140, 255), "fat": (250, 220, 70), "tissue": (235, 75, 70), "tagged": (255, 255, 255)}
_ATTENUATION_STOPS = ((-500, "gas"), (-220, "fat"), (-45, "fat"), (-5, "tissue"), (150, "tissue"), (280, "tagged"))
_BENEATH_MM = np.array([2.8, 3.5, 4.2])  # past the partial volume of the surface
_SHADOW_TONE = np.array([0.85, 1.15, 1.2])  # green and blue fade sooner than red, as under an endoscope's light
_LIGHT = np.linspace(0, 1, 256)[:, None]
LIT_MUCOSA = np.minimum(_LIGHT**_SHADOW_TONE * MUCOSA_RGB + 30 * _LIGHT**20, 255).astype(np.uint8)
"""The wall's colour for each light from 0 to 255."""
_IN_SIGHT_WITHIN_MM = 1.2
_BORDER_STRENGTH = 0.9
_COVER_BLUR_MM, _COVER_FROM = 0.9, 0.14
"""Wall points are blurred into a density, which is about twice `_COVER_FROM` amid them."""


@dataclass(frozen=True, eq=False)
class InsideView:
    wall: Wall
    camera: Camera
    depth: np.ndarray
    """In mm along each pixel's ray; inf where it leaves through a cut."""
    light: np.ndarray

    def hits(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The patient coordinates of the wall at those pixels."""
        first, right, down = self.camera.steps(*self.depth.shape[::-1])
        directions = first + columns[:, None] * right + rows[:, None] * down
        return self.camera.eye + directions * (self.depth[rows, columns] / np.linalg.norm(directions, axis=1))[:, None]

    def hit(self, x: float, y: float) -> np.ndarray | None:
        row, column = np.clip(np.rint([y, x]).astype(int), 0, np.array(self.depth.shape) - 1)[:, None]
        return self.hits(row, column)[0] if np.isfinite(self.depth[row, column]).all() else None

    def clearance_mm(self, lps_mm: np.ndarray) -> np.ndarray:
        """How far each of (n, 3) points lies in front of the wall that is drawn there; NaN outside the picture."""
        height, width = self.depth.shape
        x, y = np.rint(self.camera.project(lps_mm, width, height)).T
        framed = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        shown = np.full(len(lps_mm), np.nan)
        shown[framed] = self.depth[y[framed].astype(int), x[framed].astype(int)]
        return shown - np.linalg.norm(lps_mm - self.camera.eye, axis=1)

    def shows(self, wall_lps_mm: np.ndarray) -> np.ndarray:
        """Whether each of (n, 3) points of the wall is in sight, and not behind a fold."""
        return self.clearance_mm(wall_lps_mm) > -_IN_SIGHT_WITHIN_MM


@dataclass(frozen=True, eq=False)
class Tint:
    """A colour for the wall, wherever `cover`, a uint8 volume of cubic cells, is over half."""

    cover: np.ndarray
    grid: Grid
    colour: RGB
    strength: float
    has_border: bool = True

    @cached_property
    def reached(self) -> np.ndarray:
        """The cells with a corner that is over half covered."""
        reached = self.cover > 255 / 2
        for axis in range(3):
            along = np.moveaxis(reached, axis, 0)
            along[:-1] |= along[1:]
        return reached

    @cached_property
    def is_blank(self) -> bool:
        return not self.reached.any()


def tints_of(point_sets: Sequence[tuple[np.ndarray, RGB]], strength: float) -> list[Tint]:
    """Tints with smooth borders for sets of the wall's vertices. Where two sets meet, each keeps its own side."""
    point_sets = [(points, colour) for points, colour in point_sets if len(points)]
    if not point_sets:
        return []
    everything = np.concatenate([points for points, _ in point_sets])
    low = everything.min(axis=0) - 4
    densities = np.zeros((len(point_sets), *(everything.max(axis=0) - low).astype(int)[::-1] + 6), np.float32)
    for density, (points, _) in zip(densities, point_sets, strict=True):
        np.add.at(density, tuple(np.rint(points - low).astype(int).T[::-1]), 1)
        ndimage.gaussian_filter(density, _COVER_BLUR_MM, output=density, mode="constant", truncate=3)
    grid, tints = Grid((1.0, 1.0, 1.0), triple(low)), []
    for density, (_, colour) in zip(densities, point_sets, strict=True):
        rival = np.maximum(densities.sum(axis=0) - density, _COVER_FROM)
        tints.append(Tint((255 * density / (density + rival)).astype(np.uint8), grid, colour, strength))
    return tints


def _array_steps(camera: Camera, width: int, height: int) -> np.ndarray:
    return camera.steps(width, height)[:, ::-1].copy()


def look(wall: Wall, camera: Camera, width: int, height: int) -> InsideView:
    """Cast a ray through each pixel."""
    eye, steps = wall.grid.to_index(camera.eye), _array_steps(camera, width, height)
    return InsideView(wall, camera, *rays.render(wall.field, wall.iso_level, eye, steps, width, height))


def _paint_attenuation(view: InsideView, scan: Scan, rgb: np.ndarray) -> None:
    rows, columns = np.nonzero(np.isfinite(view.depth))
    hits, hu = view.wall.grid.to_index(view.hits(rows, columns)), np.empty(len(rows), np.float32)
    to_scan = np.array([np.reciprocal(scan.grid.spacing_mm), scan.grid.to_index(view.wall.grid.origin_lps_mm)])
    in_threads(rays.hu_beneath, len(hu), view.wall.field, np.ascontiguousarray(hits), scan.hu, to_scan, _BENEATH_MM, hu)
    stops, colours = [stop for stop, _ in _ATTENUATION_STOPS], [ATTENUATION_RGB[name] for _, name in _ATTENUATION_STOPS]
    shades = np.column_stack([np.interp(hu, stops, channel) for channel in zip(*colours, strict=True)])
    rgb[rows, columns] = _LIGHT[view.light[rows, columns]] * shades


def paint(view: InsideView, *, beneath: Scan | None = None, tints: Sequence[Tint] = ()) -> np.ndarray:
    """(height, width, 3) uint8. The wall is coloured by the attenuation `beneath` it if a scan is given."""
    rgb = LIT_MUCOSA.take(view.light, axis=0)
    if beneath is not None:
        _paint_attenuation(view, beneath, rgb)
    steps = _array_steps(view.camera, *view.depth.shape[::-1])
    for tint in tints:
        if tint.is_blank:
            continue
        placed = tint.cover, tint.reached, tint.grid.to_index(view.camera.eye), steps, tint.grid.spacing_mm[0]
        look_of = np.array(tint.colour, float), tint.strength, _BORDER_STRENGTH if tint.has_border else 0.0
        in_threads(rays.tint, len(rgb), *placed, view.depth, view.light, *look_of, rgb)
    return rgb


def lesion_picture(
    wall: Wall,
    centre_lps_mm: np.ndarray,
    axis_lps: np.ndarray,
    size_mm: float,
    side_px: int,
    caliper_lps_mm: np.ndarray | None = None,
) -> np.ndarray:
    """A lesion from inside, for lists and reports.

    Parameters
    ----------
    wall
        The wall that it lies on.
    centre_lps_mm, axis_lps : (3,) arrays
        Its centre, and the unit vector out of the wall.
    size_mm
        Sets how much of the wall is framed.
    side_px
        The picture's width and height.
    caliper_lps_mm : (2, 3) array, optional
        The ends of a measured line.

    Returns
    -------
    (side_px, side_px, 3) array of uint8
        Black if there is no lumen to look from.
    """
    camera = camera_on(wall, np.asarray(centre_lps_mm, float), np.asarray(axis_lps, float), size_mm)
    if camera is None:
        return np.zeros((side_px, side_px, 3), np.uint8)
    canvas = Canvas(paint(look(wall, camera, side_px, side_px)))
    if caliper_lps_mm is not None:
        draw_caliper(canvas, camera.project(caliper_lps_mm, side_px, side_px), caliper_lps_mm)
    return canvas.pixels()
