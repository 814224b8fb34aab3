"""Slices through a scan in any plane, in radiological orientation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.geometry.sampling import sample
from napari_polypcad.ct.pictures.drawing import CROSSHAIR_RGB, TEXT_RGB, Canvas, Pen, draw_caliper
from napari_polypcad.ct.scan import UNSEEN, Grid, Scan
from napari_polypcad.parallel.compiled import in_threads, kernel

Window = tuple[float, float]
"""Width and level in HU."""
WINDOWS: dict[str, Window] = {"Wide": (1500, -200), "Soft tissue": (400, 40), "Under fluid": (2000, 400)}
PLANES = {
    "Axial": np.array([[1.0, 0, 0], [0, 1, 0]]),
    "Coronal": np.array([[1.0, 0, 0], [0, 0, -1]]),
    "Sagittal": np.array([[0, 1.0, 0], [0, 0, -1]]),
}
"""The patient directions that run rightwards and downwards in each."""
_SECOND_LETTER_FROM = 0.38  # the sine of 22.5°, as between the points of a compass
_CROSSHAIR_GAP_MM, _CROSSHAIR_ARM_PX = 12, 32
_SCALE_BARS_MM = (5, 10, 20, 50, 100)


@dataclass(frozen=True, eq=False)
class Plane:
    name: str
    directions: np.ndarray
    """(2, 3): the patient directions that run rightwards and downwards."""


def oblique_plane(name: str, normal_lps: np.ndarray) -> Plane:
    """The plane across `normal_lps`, as the nearest standard plane tilted to it, so that it is never mirrored."""
    normal = unit(normal_lps)
    nearest = max(PLANES.values(), key=lambda directions: abs(np.cross(*directions) @ normal))
    forward = normal * np.sign(np.cross(*nearest) @ normal)
    rightwards = unit(nearest[0] - forward * (nearest[0] @ forward))
    return Plane(name, np.array([rightwards, np.cross(forward, rightwards)]))


def _across(line_lps_mm: np.ndarray, axis_lps: np.ndarray) -> np.ndarray:
    """The direction at right angles to a line and to the axis, or to the line alone if the two are parallel."""
    along = unit(line_lps_mm[1] - line_lps_mm[0])
    across = np.cross(along, axis_lps)
    return unit(across if np.linalg.norm(across) > 0.1 else np.cross(along, np.eye(3)[np.abs(along).argmin()]))


def plane_through(line_lps_mm: np.ndarray, axis_lps: np.ndarray) -> Plane:
    """The plane that holds a (2, 3) line, such as a lesion's diameter, and the lesion's axis out of the wall."""
    return oblique_plane("Long axis", _across(line_lps_mm, axis_lps))


def lesion_planes(line_lps_mm: np.ndarray, axis_lps: np.ndarray) -> tuple[Plane, Plane, Plane]:
    """Three planes at right angles: along a lesion's diameter, across it, and parallel to the wall beneath."""
    along = line_lps_mm[1] - line_lps_mm[0]
    return (
        plane_through(line_lps_mm, axis_lps),
        oblique_plane("Short axis", along),
        oblique_plane("En face", np.cross(along, _across(line_lps_mm, axis_lps))),
    )


def side_letter(direction_lps: np.ndarray) -> str:
    """The side that a direction points to, such as "L"; two sides, the nearer first, if it is oblique."""
    first, second, _ = np.argsort(-np.abs(direction_lps))
    is_oblique = abs(direction_lps[second]) > _SECOND_LETTER_FROM * np.linalg.norm(direction_lps)
    axes = (first, second) if is_oblique else (first,)
    return "".join(("RL", "AP", "IS")[axis][int(direction_lps[axis] > 0)] for axis in axes)


def window_limits(window: str | Window) -> tuple[float, float]:
    """The HU of black and of white."""
    width, level = WINDOWS[window] if isinstance(window, str) else window
    return level - width / 2, level + width / 2


@dataclass(frozen=True, eq=False)
class SliceView:
    """Where a picture's pixels lie in the patient."""

    plane: str | Plane
    """One of `PLANES`, or any other."""
    centre_lps_mm: np.ndarray
    width: int
    height: int
    field_of_view_mm: float
    """Across the shorter side."""

    @property
    def name(self) -> str:
        return self.plane if isinstance(self.plane, str) else self.plane.name

    @property
    def directions(self) -> np.ndarray:
        return PLANES[self.plane] if isinstance(self.plane, str) else self.plane.directions

    @property
    def mm_a_pixel(self) -> float:
        return self.field_of_view_mm / min(self.width, self.height)

    @cached_property
    def normal(self) -> np.ndarray:
        """Towards the head, the back or the left, whichever is nearest."""
        normal = np.cross(*self.directions)
        return normal * np.sign(normal[np.abs(normal).argmax()])

    @property
    def _middle(self) -> np.ndarray:
        return (np.array([self.width, self.height]) - 1) / 2

    def to_lps(self, xy: np.ndarray) -> np.ndarray:
        return self.centre_lps_mm + (xy - self._middle) * self.mm_a_pixel @ self.directions

    def to_pixel(self, lps_mm: np.ndarray) -> np.ndarray:
        return (lps_mm - self.centre_lps_mm) @ self.directions.T / self.mm_a_pixel + self._middle

    def height_mm(self, lps_mm: np.ndarray) -> np.ndarray:
        """How far points lie from the plane, along its normal."""
        return (lps_mm - self.centre_lps_mm) @ self.normal


@kernel
def _sample_plane(start: int, stop: int, hu: np.ndarray, steps: np.ndarray, values: np.ndarray) -> None:
    depth, height, width = hu.shape
    for row in range(start, stop):
        for column in range(values.shape[1]):
            z = steps[0, 0] + column * steps[1, 0] + row * steps[2, 0]
            y = steps[0, 1] + column * steps[1, 1] + row * steps[2, 1]
            x = steps[0, 2] + column * steps[1, 2] + row * steps[2, 2]
            is_inside = -0.5 <= z <= depth - 0.5 and -0.5 <= y <= height - 0.5 and -0.5 <= x <= width - 0.5
            values[row, column] = sample(hu, z, y, x) if is_inside else np.nan


@kernel
def _sample_rows(start: int, stop: int, hu: np.ndarray, steps: np.ndarray, values: np.ndarray) -> None:
    """The same for a plane whose rows run along the array's, which are then blended once for all their pixels."""
    depth, height, width = hu.shape
    xs = steps[0, 2] + np.arange(values.shape[1]) * steps[1, 2]
    clamped = np.minimum(np.maximum(xs, 0.0), width - 1.001)
    lefts = clamped.astype(np.uint32)
    shares = np.where((xs >= -0.5) & (xs <= width - 0.5), clamped - lefts, np.nan).astype(np.float32)
    line = np.empty(width, np.float32)
    for row in range(start, stop):
        z, y = steps[0, 0] + row * steps[2, 0], steps[0, 1] + row * steps[2, 1]
        if not (-0.5 <= z <= depth - 0.5 and -0.5 <= y <= height - 0.5):
            values[row] = np.nan
            continue
        z, y = min(max(z, 0.0), depth - 1.001), min(max(y, 0.0), height - 1.001)
        k, j = int(z), int(y)
        wz, wy = np.float32(z - k), np.float32(y - j)
        p, q, r, s = hu[k, j], hu[k, j + 1], hu[k + 1, j], hu[k + 1, j + 1]
        for i in range(width):
            near = np.float32(p[i]) + np.float32(q[i] - p[i]) * wy
            line[i] = near + (np.float32(r[i]) + np.float32(s[i] - r[i]) * wy - near) * wz
        for column in range(len(xs)):
            left = line[lefts[column]]
            values[row, column] = left + (line[lefts[column] + 1] - left) * shares[column]


def plane_values(volume: np.ndarray, grid: Grid, view: SliceView) -> np.ndarray:
    """(height, width) values of a volume on `grid`, and NaN beyond it."""
    corner, across, down = grid.to_index(view.to_lps(np.array([[0, 0], [1, 0], [0, 1]])))
    values = np.empty((view.height, view.width), np.float32)
    steps = np.array([corner, across - corner, down - corner])
    runs_along_rows = not (steps[1, :2].any() or steps[2, 2])
    in_threads(_sample_rows if runs_along_rows else _sample_plane, view.height, volume, steps, values)
    return values


def slice_values(scan: Scan, view: SliceView) -> np.ndarray:
    """(height, width) HU, and NaN beyond the scan."""
    return plane_values(scan.hu, scan.grid, view)


@kernel
def _to_grey(values: np.ndarray, low: np.float32, gain: np.float32, grey: np.ndarray) -> None:
    for n in range(len(values)):
        level = (values[n] - low) * gain
        grey[n] = min(level, np.float32(255)) if level > 0 else 0  # NaN fails the test, and is black


def windowed(values: np.ndarray, window: str | Window) -> np.ndarray:
    """Grey levels, as uint8, of the result of `slice_values`."""
    low, high = window_limits(window)
    grey = np.empty(values.shape, np.uint8)
    _to_grey(values.ravel(), np.float32(low), np.float32(255 / (high - low)), grey.ravel())
    return grey


def nearest_values(volume: np.ndarray, grid: Grid, lps_mm: np.ndarray) -> np.ndarray:
    """The values of the voxels that hold (..., 3) points, without interpolation; NaN beyond the volume."""
    index = np.rint(grid.to_index(lps_mm)).astype(int)
    inside = np.clip(index, 0, np.array(volume.shape) - 1)
    return np.where((index == inside).all(axis=-1), volume[tuple(np.moveaxis(inside, -1, 0))], np.nan)


def hu_at(scan: Scan, lps_mm: np.ndarray) -> np.ndarray:
    """The scanner's own values at (..., 3) points; NaN where nothing was imaged."""
    values = nearest_values(scan.hu, scan.grid, lps_mm)
    return np.where(values > UNSEEN, values, np.nan)


def disc_statistics(
    scan: Scan, centre_lps_mm: np.ndarray, directions: np.ndarray, radius_mm: float
) -> tuple[float, float] | None:
    """The mean and standard deviation of the HU in a disc that lies along two `directions`; None outside the scan."""
    # Whole voxels, since interpolation would smooth the noise away.
    line = np.linspace(-radius_mm, radius_mm, 2 * int(np.ceil(3 * radius_mm / min(scan.grid.spacing_mm))) + 1)
    offsets = np.stack(np.meshgrid(line, line), axis=-1)
    values = hu_at(scan, centre_lps_mm + offsets[np.linalg.norm(offsets, axis=-1) <= radius_mm] @ directions)
    values = values[np.isfinite(values)]
    return (float(values.mean()), float(values.std())) if len(values) else None


def slice_title(scan: Scan, view: SliceView) -> str:
    return f"Axial {scan.slice_number(view.centre_lps_mm)}" if view.name == "Axial" else view.name


def draw_crosshair(pen: Pen, view: SliceView, lps_mm: np.ndarray) -> None:
    """Four short arms, which leave the lesion between them free."""
    side = min(view.width, view.height)
    gap = float(np.clip(_CROSSHAIR_GAP_MM / view.mm_a_pixel, 10, side / 4))
    arms = (
        np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])[:, None]
        * np.array([gap, gap + min(side / 12, _CROSSHAIR_ARM_PX)])[:, None]
    )
    pen.lines(view.to_pixel(lps_mm) + arms, CROSSHAIR_RGB, opacity=0.8)


def draw_sides(pen: Pen, view: SliceView, *, is_oriented: bool) -> None:
    """A scale, and the patient's side at each edge if the scan says which is which."""
    (rightwards, downwards), width, height = view.directions, view.width, view.height
    if is_oriented:
        pen.write(4, height / 2, side_letter(-rightwards), "lm")
        pen.write(width - 5, height / 2, side_letter(rightwards), "rm")
        pen.write(width / 2, 3, side_letter(-downwards), "ma")
        pen.write(width / 2, height - 3, side_letter(downwards), "md")
    bar_mm = min(_SCALE_BARS_MM, key=lambda mm: abs(np.log(mm / view.field_of_view_mm * 7)))
    pen.lines(np.array([5, height - 6, 5 + bar_mm / view.mm_a_pixel, height - 6]), TEXT_RGB, 2)
    pen.write(5, height - 10, f"{bar_mm} mm", "ld", size=11)


def draw_slice(
    scan: Scan,
    view: SliceView,
    window: str | Window = "Wide",
    *,
    crosshair_lps_mm: np.ndarray | None = None,
    caliper_lps_mm: np.ndarray | None = None,
    remark: str = "",
) -> np.ndarray:
    """A slice with its title, sides and scale, for a report.

    Parameters
    ----------
    scan, view
        What to cut, and where.
    window
        One of `WINDOWS`, or width and level in HU.
    crosshair_lps_mm : (3,) array, optional
    caliper_lps_mm : (2, 3) array, optional
        The ends of a measured line.
    remark
        Written in the lower right corner.

    Returns
    -------
    (height, width, 3) array of uint8
    """
    canvas = Canvas(np.repeat(windowed(slice_values(scan, view), window)[..., None], 3, axis=2))
    if crosshair_lps_mm is not None:
        draw_crosshair(canvas, view, crosshair_lps_mm)
    if caliper_lps_mm is not None:
        draw_caliper(canvas, view.to_pixel(caliper_lps_mm), caliper_lps_mm)
    draw_sides(canvas, view, is_oriented=scan.is_oriented)
    canvas.write(4, 3, slice_title(scan, view))
    canvas.write(view.width - 5, view.height - 3, remark, "rd")
    return canvas.pixels()
