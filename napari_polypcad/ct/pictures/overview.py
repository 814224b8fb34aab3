"""A map of the colon from the front: its segments, its width, and the stretches that cannot be read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.colon.quality import is_collapsed
from napari_polypcad.ct.pictures.drawing import CROSSHAIR_RGB, RGB, Canvas
from napari_polypcad.ct.pictures.slices import SliceView

SEGMENT_RGB = ((122, 140, 220), (80, 170, 190), (100, 175, 120), (175, 170, 95), (200, 140, 100), (175, 120, 185))
COLLAPSED_RGB, UNIMAGED_RGB = (255, 60, 60), (255, 255, 255)
_UNKNOWN_RGB = (140, 140, 145)


@dataclass(frozen=True, eq=False)
class Overview:
    centreline: Centreline
    view: SliceView
    rgb: np.ndarray

    def distance_at(self, x: float, y: float) -> float:
        """The station at a pixel; of overlapping loops, the one in front."""
        points = self.centreline.points_lps_mm
        gaps_mm = np.linalg.norm(self.view.to_pixel(points) - (x, y), axis=1) * self.view.mm_a_pixel
        return float((gaps_mm + 0.03 * points[:, 1]).argmin())

    def with_marks(self, marks: Sequence[tuple[np.ndarray, RGB, str]], here_mm: float | None = None) -> np.ndarray:
        canvas = Canvas(self.rgb)
        for lps_mm, colour, label in marks:
            x, y = self.view.to_pixel(lps_mm)
            canvas.circle((x, y), 4, colour, (0, 0, 0))
            canvas.write(x + 6, y, label, "lm", colour)
        if here_mm is not None:
            canvas.circle(tuple(self.view.to_pixel(self.centreline.point_at(here_mm))), 7, None, CROSSHAIR_RGB, 2)
        return canvas.pixels()


def draw_overview(
    centreline: Centreline, borders_mm: Sequence[float], width: int, height: int, *, is_oriented: bool = True
) -> Overview:
    """Where the segment is not known the colon is grey, unless the borders are a reader's."""
    points = centreline.points_lps_mm
    extent = np.ptp(points, axis=0) + 60
    field_of_view_mm = max(extent[0] / width, extent[2] / height) * min(width, height)
    view = SliceView("Coronal", (points.min(axis=0) + points.max(axis=0)) / 2, width, height, field_of_view_mm)
    canvas, pixels = Canvas.blank(width, height), view.to_pixel(points)
    colours = np.array(SEGMENT_RGB)[np.searchsorted(borders_mm, np.arange(len(points)), side="right")]
    if tuple(borders_mm) == centreline.borders_mm:
        colours[~(centreline.segment_known & is_oriented)] = _UNKNOWN_RGB
    nearness = 1 - 0.45 * (points[:, 1] - points[:, 1].min()) / extent[1]
    for n in 2 * np.argsort(-points[::2, 1]):
        colour = tuple((colours[n] * nearness[n]).astype(int).tolist())
        canvas.circle(tuple(pixels[n]), max(0.85 * centreline.radius_mm[n] / view.mm_a_pixel, 1), colour)
    canvas.line(pixels[::4].ravel().tolist(), (0, 0, 0, 90))
    for n, (hidden, colour, words) in enumerate(
        ((is_collapsed(centreline), COLLAPSED_RGB, "collapsed"), (~centreline.imaged, UNIMAGED_RGB, "not imaged"))
    ):
        for x, y in pixels[hidden]:
            canvas.circle((x, y), 2, colour)
        if hidden.any():
            canvas.write(3, height - 2 - 14 * n, words, "ld", colour)
    if is_oriented:
        canvas.write(3, height / 2, "R", "lm")
        canvas.write(width - 4, height / 2, "L", "rm")
    return Overview(centreline, view, canvas.pixels())
