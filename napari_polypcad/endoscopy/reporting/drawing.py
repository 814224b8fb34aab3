"""Outlines and their captions, drawn onto a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from contourpy import contour_generator
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from napari_polypcad.documents.fonts import font_file
from napari_polypcad.endoscopy.reporting.wording import caption, lesion_colour
from napari_polypcad.endoscopy.review.cases import Case
from napari_polypcad.endoscopy.view.region import Region

_LINES_ACROSS, _LETTERS_ACROSS = 400, 56  # so that both look the same at any resolution
_SMOOTHING = 5  # points of a contour that are averaged, to hide the steps of the pixels
_DASH = 3  # points
_BACKING = "#14161a"

_Rectangle = tuple[float, float, float, float]


@dataclass(frozen=True)
class Mark:
    region: Region
    colour: str
    caption: str = ""
    selected: bool = False
    dashed: bool = False


def marks_in(case: Case, index: int, selected: int | None = None) -> list[Mark]:
    """The lesions in a frame. Rejected and doubted ones are dashed."""
    return [
        Mark(
            lesion.outlines[index],
            lesion_colour(case, lesion),
            caption(case, lesion),
            selected=lesion.number == selected,
            dashed=lesion.rejected or lesion.ignorable,
        )
        for lesion in case.shown.seen_in(index)
    ]


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file("DejaVuSans"), size)


@lru_cache(256)
def _tag(words: str, size: int, backing: str, ink: str) -> Image.Image:
    """Words on a rounded patch, as RGBA."""
    tag = Image.new("RGBA", (round(_font(size).getlength(words)) + size, round(1.5 * size)))
    pen = ImageDraw.Draw(tag)
    pen.rounded_rectangle((0, 0, tag.width - 1, tag.height - 1), size / 4, backing)
    pen.text((tag.width / 2, tag.height / 2), words, ink, _font(size), anchor="mm")
    return tag


@lru_cache(64)
def _contours(region: Region) -> list[np.ndarray]:
    """Closed lines of (x, y) in the frame, where pixel 0 reaches from 0 to 1."""
    lines = []
    for points in contour_generator(z=np.pad(region.pixels, 1)).lines(0.5):
        smooth = ndimage.uniform_filter1d(points[:-1], _SMOOTHING, axis=0, mode="wrap")[::3]
        lines.append(np.vstack([smooth, smooth[:1]]) + region.box[1::-1] - 0.5)
    return lines


def _draw_outline(pen: ImageDraw.ImageDraw, mark: Mark, scale: float, width: int) -> None:
    for line in _contours(mark.region):
        starts = range(0, len(line) - 1, 2 * _DASH)
        for stroke in [line[start : start + _DASH + 1] for start in starts] if mark.dashed else [line]:
            points = (stroke * scale).ravel().tolist()
            pen.line(points, _BACKING, width + 2)  # a light line alone is lost on pale mucosa
            pen.line(points, mark.colour, width)


def _caption_place(
    box: np.ndarray, size: tuple[float, float], picture: Image.Image, taken: list[_Rectangle]
) -> _Rectangle:
    """Above the outline if there is room, else below it, and clear of the other captions."""
    (width, height), (top, left, bottom, right) = size, box.tolist()
    x = float(np.clip((left + right - width) / 2, 0, max(picture.width - width, 0)))
    rows = (top - 1.3 * height, bottom + 0.3 * height, top - 2.4 * height, bottom + 1.4 * height, top + 0.3 * height)
    places = [(x, y, x + width, y + height) for y in rows if 0 <= y <= picture.height - height]

    def is_free(place: _Rectangle) -> bool:
        return not any(place[0] < x1 and x0 < place[2] and place[1] < y1 and y0 < place[3] for x0, y0, x1, y1 in taken)

    return next(filter(is_free, places), places[0] if places else (x, 0, x + width, height))


def draw_marks(picture: Image.Image, marks: Sequence[Mark], scale: float = 1, *, weight: int = 1) -> Image.Image:
    """Draw onto `picture`, which shows the frame `scale` times enlarged. The selected caption is filled with colour."""
    pen, side = ImageDraw.Draw(picture), max(picture.size)
    width, letters_px = weight * max(1, round(side / _LINES_ACROSS)), max(10, round(side / _LETTERS_ACROSS))
    for mark in marks:
        _draw_outline(pen, mark, scale, width + mark.selected)
    taken: list[_Rectangle] = []
    for mark in sorted((mark for mark in marks if mark.caption), key=lambda mark: mark.dashed):
        colours = (mark.colour, _BACKING) if mark.selected else (_BACKING, mark.colour)
        tag = _tag(mark.caption, letters_px, *colours)
        taken.append(place := _caption_place(np.array(mark.region.box) * scale, tag.size, picture, taken))
        picture.paste(tag, (round(place[0]), round(place[1])), tag)
    return picture


def draw_notice(picture: Image.Image, words: str) -> None:
    """Write a few words at the top of a picture."""
    tag = _tag(words, round(max(picture.size) / _LETTERS_ACROSS), _BACKING, "white")
    picture.paste(tag, ((picture.width - tag.width) // 2, tag.height // 2), tag)
