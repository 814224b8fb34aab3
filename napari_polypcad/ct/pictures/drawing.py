"""Colours and lettering that all pictures share."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

RGB = tuple[int, int, int]
PATCH_RGB, RING_RGB, CROSSHAIR_RGB, TEXT_RGB = (255, 226, 40), (40, 200, 255), (120, 255, 140), (255, 235, 170)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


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
        for offset, fill in ((1, (0, 0, 0)), (0, colour)):
            self.text((round(x) + offset, round(y) + offset), words, fill, _font(size), anchor)

    def pixels(self) -> np.ndarray:
        return np.asarray(self._picture)
