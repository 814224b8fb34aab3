"""Axial, coronal and sagittal pictures in radiological orientation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.pictures.drawing import CROSSHAIR_RGB, RGB, TEXT_RGB, Canvas
from napari_polypcad.ct.scan import Scan

WINDOWS = {"Polyp": (1500, -200), "Soft tissue": (400, 40), "Under fluid": (2000, 400)}
"""Width and level in HU."""
PLANES = {
    "Axial": np.array([[1.0, 0, 0], [0, 1, 0]]),
    "Coronal": np.array([[1.0, 0, 0], [0, 0, -1]]),
    "Sagittal": np.array([[0, 1.0, 0], [0, 0, -1]]),
}
"""The patient directions that run rightwards and downwards in each."""
_DOT_REACH_MM = 0.55


def side_letter(direction_lps: np.ndarray) -> str:
    axis = int(np.abs(direction_lps).argmax())
    return ("RL", "AP", "IS")[axis][int(direction_lps[axis] > 0)]


def window_limits(window: str) -> tuple[float, float]:
    width, level = WINDOWS[window]
    return level - width / 2, level + width / 2


@dataclass(frozen=True, eq=False)
class SliceView:
    """Where a picture's pixels lie in the patient."""

    plane: str
    centre_lps_mm: np.ndarray
    width: int
    height: int
    field_of_view_mm: float
    """Across the shorter side."""

    @property
    def mm_a_pixel(self) -> float:
        return self.field_of_view_mm / min(self.width, self.height)

    @property
    def normal(self) -> np.ndarray:
        return np.abs(np.cross(*PLANES[self.plane]))

    @property
    def _middle(self) -> np.ndarray:
        return (np.array([self.width, self.height]) - 1) / 2

    def to_lps(self, xy: np.ndarray) -> np.ndarray:
        return self.centre_lps_mm + (xy - self._middle) * self.mm_a_pixel @ PLANES[self.plane]

    def to_pixel(self, lps_mm: np.ndarray) -> np.ndarray:
        return (lps_mm - self.centre_lps_mm) @ PLANES[self.plane].T / self.mm_a_pixel + self._middle


def slice_values(scan: Scan, view: SliceView) -> np.ndarray:
    """HU, and NaN beyond the scan."""
    corner, across, down = scan.grid.to_index(view.to_lps(np.array([[0, 0], [1, 0], [0, 1]])))
    rows = (corner + np.arange(view.height)[:, None] * (down - corner)).astype(np.float32)
    columns = (np.arange(view.width)[:, None] * (across - corner)).astype(np.float32)
    middle = (np.array(scan.hu.shape) - 1) / 2
    row_inside = (np.abs(rows - middle) <= middle + 0.5)[:, np.isclose(across, corner)].all(axis=1)
    column_inside = (np.abs(corner + columns - middle) <= middle + 0.5)[:, np.isclose(down, corner)].all(axis=1)
    return np.where(row_inside[:, None] & column_inside, sample_points(scan.hu, rows[:, None] + columns), np.nan)


def draw_slice(
    scan: Scan,
    view: SliceView,
    window: str = "Polyp",
    *,
    crosshair_lps_mm: np.ndarray | None = None,
    dots: Sequence[tuple[np.ndarray, RGB]] = (),
    caliper_lps_mm: np.ndarray | None = None,
    remark: str = "",
) -> np.ndarray:
    """With side labels and a scale. `dots` are sets of points, drawn where they lie in the plane."""
    low, high = window_limits(window)
    grey = np.nan_to_num(np.clip((slice_values(scan, view) - low) * (255 / (high - low)), 0, 255)).astype(np.uint8)
    canvas, (width, height) = Canvas(np.repeat(grey[..., None], 3, axis=2)), (view.width, view.height)
    for points, colour in dots:
        for x, y in view.to_pixel(points[np.abs((points - view.centre_lps_mm) @ view.normal) < _DOT_REACH_MM]):
            canvas.rectangle((x - 0.5, y - 0.5, x + 0.5, y + 0.5), colour)
    if crosshair_lps_mm is not None:
        (x, y), gap = view.to_pixel(crosshair_lps_mm), min(12 / view.mm_a_pixel, min(width, height) / 4)
        for line in (
            (16, y, x - gap, y),
            (x + gap, y, width - 16, y),
            (x, 18, x, y - gap),
            (x, y + gap, x, height - 18),
        ):
            canvas.line(line, (*CROSSHAIR_RGB, 150))
    if caliper_lps_mm is not None:
        (x0, y0), (x1, y1) = view.to_pixel(caliper_lps_mm)
        canvas.line((x0, y0, x1, y1), CROSSHAIR_RGB, 2)
        canvas.write(x1 + 6, y1, f"{np.linalg.norm(np.subtract(*caliper_lps_mm)):.1f} mm", "lm", CROSSHAIR_RGB)

    rightwards, downwards = PLANES[view.plane]
    canvas.write(3, height / 2, side_letter(-rightwards), "lm")
    canvas.write(width - 4, height / 2, side_letter(rightwards), "rm")
    canvas.write(width / 2, 1, side_letter(-downwards), "ma")
    canvas.write(width / 2, height - 2, side_letter(downwards), "md")
    number = f" {scan.slice_number(view.centre_lps_mm)}" if view.plane == "Axial" else ""
    canvas.write(3, 1, view.plane + number if width > 170 else view.plane[: 2 if number else 3] + number)
    canvas.write(width - 4, height - 2, remark, "rd")
    bar_mm = 10 if view.field_of_view_mm < 170 else 50
    canvas.line((4, height - 5, 4 + bar_mm / view.mm_a_pixel, height - 5), TEXT_RGB, 2)
    canvas.write(4, height - 7, f"{bar_mm} mm", "ld", size=11)
    return canvas.pixels()
