"""Cameras inside the lumen, in patient coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.geometry.directions import sphere_directions
from napari_polypcad.ct.geometry.raycast import cast, unit
from napari_polypcad.ct.geometry.sampling import sample_points

# These frame a picture, and were set by eye.
_FRAME_SIZES, _MARGIN_MM = 0.85, 5.0
_VIEW_ANGLES_DEG = (55, 115)
_OBLIQUE_DEG = 35
_LUMEN_WITHIN_MM, _ENOUGH_ROOM_MM, _ROOM_USED = 6, 100, 0.8


def _upright(forward: np.ndarray, up: np.ndarray | None = None) -> np.ndarray:
    if up is None or abs(up @ forward) > 0.99:
        up = np.array([0, 0, 1.0] if abs(forward[2]) < 0.9 else [0, -1.0, 0])
    return unit(up - forward * (up @ forward))


@dataclass(frozen=True, eq=False)
class Camera:
    eye: np.ndarray
    forward: np.ndarray
    up: np.ndarray
    view_angle_deg: float = 80.0
    """Across the picture's shorter side."""

    @classmethod
    def facing(
        cls, eye: np.ndarray, target: np.ndarray, view_angle_deg: float, up: np.ndarray | None = None
    ) -> "Camera":
        forward = unit(target - eye)
        return cls(eye, forward, _upright(forward, up), view_angle_deg)

    @cached_property
    def right(self) -> np.ndarray:
        return np.cross(self.forward, self.up)

    def steps(self, width: int, height: int) -> np.ndarray:
        """Rows: the ray through the first pixel, and its change a pixel rightwards and a pixel downwards."""
        pitch = 2 * np.tan(np.radians(self.view_angle_deg) / 2) / min(width, height)
        right, down = pitch * self.right, -pitch * self.up
        return np.array([self.forward - right * (width - 1) / 2 - down * (height - 1) / 2, right, down])

    def project(self, lps_mm: np.ndarray, width: int, height: int) -> np.ndarray:
        """The (x, y) pixel of each of (n, 3) points; NaN behind the eye."""
        along = (lps_mm - self.eye) @ np.linalg.inv(self.steps(width, height))
        return along[:, 1:] / np.where(along[:, :1] > 1e-6, along[:, :1], np.nan)

    def turned(self, right_deg: float, down_deg: float) -> "Camera":
        turn = Rotation.from_rotvec(-right_deg * self.up - down_deg * self.right, degrees=True)
        return Camera(self.eye, turn.apply(self.forward), turn.apply(self.up), self.view_angle_deg)


def _room(wall: Wall, centre: np.ndarray, size_mm: float, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far along each direction the lumen begins (inf if not at the lesion), and how far it then goes on."""
    steps = np.arange(0, size_mm + _LUMEN_WITHIN_MM, 0.5)
    start, rays = wall.grid.to_index(centre), directions[:, ::-1]
    is_open = sample_points(wall.field, start + rays[:, None] * steps[:, None]) > wall.iso_level + 0.05
    begins = steps[is_open.argmax(axis=1)]
    depth, _ = cast(wall.field, wall.iso_level, start + rays * begins[:, None], rays)
    return np.where(is_open.any(axis=1), begins, np.inf), np.minimum(depth, _ENOUGH_ROOM_MM)


def _half_frame_mm(size_mm: float, margin_mm: float) -> float:
    return _FRAME_SIZES * size_mm + margin_mm


def _wanted_mm(size_mm: float, margin_mm: float) -> float:
    """The distance from which the frame fills a view angle that hardly distorts."""
    return _half_frame_mm(size_mm, margin_mm) / np.tan(np.radians(_VIEW_ANGLES_DEG[0]) / 2)


def camera_from(
    wall: Wall,
    centre: np.ndarray,
    size_mm: float,
    direction: np.ndarray,
    margin_mm: float = _MARGIN_MM,
    up: np.ndarray | None = None,
) -> Camera | None:
    """Looking at a lesion from `direction`, as far off as the lumen allows; None if there is no lumen that way."""
    (begins,), (depth,) = _room(wall, centre, size_mm, direction[None])
    if begins == np.inf or depth < 1:
        return None
    distance = min(_wanted_mm(size_mm, margin_mm), begins + _ROOM_USED * depth)
    view_angle_deg = 2 * np.degrees(np.arctan(_half_frame_mm(size_mm, margin_mm) / distance))
    return Camera.facing(centre + distance * direction, centre, float(np.clip(view_angle_deg, *_VIEW_ANGLES_DEG)), up)


def camera_on(
    wall: Wall, centre: np.ndarray, axis: np.ndarray, size_mm: float, margin_mm: float = _MARGIN_MM
) -> Camera | None:
    """A free and slightly oblique view, which shows a lesion's height, with `margin_mm` of wall around it."""
    directions = sphere_directions(200)
    begins, depth = _room(wall, centre, size_mm, directions)
    has_room = np.minimum(depth / _wanted_mm(size_mm, margin_mm), 1)
    is_off_angle = np.abs(directions @ axis - np.cos(np.radians(_OBLIQUE_DEG)))
    passes_tissue = begins / (2 * (size_mm + _LUMEN_WITHIN_MM))
    best = np.argmax(has_room - is_off_angle - passes_tissue)
    return camera_from(wall, centre, size_mm, directions[best], margin_mm)
