"""Colours and lettering that all pictures share."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_polypcad.documents.fonts import font_file

RGB = tuple[int, int, int]
PATCH_RGB, RING_RGB, CROSSHAIR_RGB, TEXT_RGB = (255, 226, 40), (40, 200, 255), (120, 255, 140), (255, 235, 170)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file("DejaVuSans"), size - 1)


class Canvas(ImageDraw.ImageDraw):
    """Pillow's pen on an RGB array."""

    def __init__(self, rgb: np.ndarray) -> None:
        self._picture = Image.fromarray(rgb)
        super().__init__(self._picture, "RGBA")

    @classmethod
    def blank(cls, width: int, height: int) -> "Canvas":
        return cls(np.zeros((height, width, 3), np.uint8))

    def write(self, x: float, y: float, words: str, anchor: str = "la", colour: RGB = TEXT_RGB, size: int = 12) -> None:
        """`anchor` is Pillow's: l, m or r, then a (top), m or d (bottom)."""
        if words:
            left, top, right, bottom = self.textbbox(place := (round(x), round(y)), words, _font(size), anchor)
            self.rectangle((left - 2, top - 2, right + 1, bottom + 1), (0, 0, 0, 170))
            self.text(place, words, colour, _font(size), anchor)

    def pixels(self) -> np.ndarray:
        return np.asarray(self._picture)
