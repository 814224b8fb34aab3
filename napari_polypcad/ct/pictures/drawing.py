"""Colours, and the pen that writes on pictures."""

from functools import cache
from typing import Protocol

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_polypcad.documents.fonts import font_file

RGB = tuple[int, int, int]
PATCH_RGB, RING_RGB, CROSSHAIR_RGB, TEXT_RGB = (255, 214, 10), (30, 200, 255), (120, 255, 140), (235, 235, 225)
UNSEEN_RGB, LEFT_OUT_RGB = (90, 215, 150), (100, 135, 255)
WHITE = (255, 255, 255)


class Pen(Protocol):
    """What annotations need, so that Qt draws them in the window and Pillow in a report. Places are (x, y) pixels."""

    def lines(self, ends: np.ndarray, colour: RGB, width: float = 1.0, opacity: float = 1.0) -> None:
        """Straight lines, given as (n, 2, 2) or as rows of x0, y0, x1, y1."""

    def write(self, x: float, y: float, words: str, anchor: str = "la", colour: RGB = TEXT_RGB, size: int = 12) -> None:
        """`anchor` is Pillow's: l, m or r, then a (top), m or d (bottom)."""


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file("DejaVuSans"), size - 1)


class Canvas(ImageDraw.ImageDraw):
    """Pillow's `Pen`, on an RGB array."""

    def __init__(self, rgb: np.ndarray) -> None:
        self._picture = Image.fromarray(rgb)
        super().__init__(self._picture, "RGBA")

    @classmethod
    def blank(cls, width: int, height: int) -> "Canvas":
        return cls(np.zeros((height, width, 3), np.uint8))

    def lines(self, ends: np.ndarray, colour: RGB, width: float = 1.0, opacity: float = 1.0) -> None:
        for line in np.reshape(ends, (-1, 4)).tolist():
            self.line(line, (*colour, round(255 * opacity)), round(width))

    def write(self, x: float, y: float, words: str, anchor: str = "la", colour: RGB = TEXT_RGB, size: int = 12) -> None:
        if words:
            left, top, right, bottom = self.textbbox(place := (round(x), round(y)), words, _font(size), anchor)
            self.rectangle((left - 2, top - 2, right + 1, bottom + 1), (0, 0, 0, 170))
            self.text(place, words, colour, _font(size), anchor)

    def pixels(self) -> np.ndarray:
        return np.asarray(self._picture)


def draw_caliper(pen: Pen, ends_px: np.ndarray, line_lps_mm: np.ndarray) -> None:
    """A measured line between the (2, 2) pixels `ends_px`, with a tick at each end and its length beside it."""
    if not np.isfinite(ends_px).all():
        return
    along = ends_px[1] - ends_px[0]
    tick = 4 * np.array([-along[1], along[0]]) / max(float(np.linalg.norm(along)), 1e-6)
    pen.lines(np.array([ends_px, *([end - tick, end + tick] for end in ends_px)]), CROSSHAIR_RGB, 1.5)
    x, y = ends_px[ends_px[:, 0].argmax()]
    pen.write(x + 9, y, f"{np.linalg.norm(line_lps_mm[1] - line_lps_mm[0]):.1f} mm", "lm", CROSSHAIR_RGB)
