"""The scope's field of view, and the frame cut to it at one fixed scale."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

VIEW_SIDE_PX = 560
"""The geometric mean of a view's sides. Every later length in pixels refers to this scale."""

_SEARCH_SIDE_PX = 200
_BLACK_LEVEL = 40  # the brightest surround that counts as black
_SURROUND_TOLERANCE = 7
_TEXT_HEIGHT_PX = 11  # at the search scale; whatever is thinner is text or an icon
_BAR_SPAN = 0.6
_MAX_ELONGATION = 4


@dataclass(frozen=True, eq=False)
class View:
    """What the scope saw, whatever the recorder drew around it and whatever its resolution."""

    rgb: np.ndarray
    """(rows, columns, 3) uint8, black outside the field."""
    inside: np.ndarray
    """(rows, columns) bool."""
    box: tuple[int, int, int, int]
    """Where the view lies in the frame: row0, column0, row1, column1, the ends exclusive."""
    frame_shape: tuple[int, int]

    def from_frame(self, mask: np.ndarray) -> np.ndarray:
        """A boolean mask of the frame, as one of the view."""
        row0, column0, row1, column1 = self.box
        return resize_mask(mask[row0:row1, column0:column1], self.inside.shape)

    def to_frame(self, mask: np.ndarray) -> np.ndarray:
        """A boolean mask of the view, as one of the frame."""
        row0, column0, row1, column1 = self.box
        whole = np.zeros(self.frame_shape, bool)
        whole[row0:row1, column0:column1] = resize_mask(mask, (row1 - row0, column1 - column0))
        return whole

    def box_in_frame(self, box: tuple[int, int, int, int]) -> tuple[int, int, int, int]:
        start, stop = np.reshape(self.box, (2, 2))
        corners = start + np.reshape(box, (2, 2)) * (stop - start) / self.inside.shape
        row0, column0, row1, column1 = np.rint(corners).astype(int).ravel().tolist()
        return row0, column0, max(row1, row0 + 1), max(column1, column0 + 1)


def resize(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bilinear, averaging where it shrinks. Takes uint8 grey or RGB, or float32 grey."""
    return np.asarray(Image.fromarray(pixels).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def resize_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return resize(mask.astype(np.uint8) * np.uint8(255), shape) > 127


def bounding_box(mask: np.ndarray) -> tuple[int, int, int, int]:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1


def _surround(small: np.ndarray) -> np.ndarray:
    """Pixels in a colour that the recorder paints with: its black, or that of a bar along one side."""
    planes = np.ascontiguousarray(small.transpose(2, 0, 1), dtype=np.int16)
    brightest = planes.max(axis=0)
    border = np.concatenate([brightest[0], brightest[-1], brightest[:, 0], brightest[:, -1]])
    black = border[border <= _BLACK_LEVEL]
    surround = brightest <= (np.median(black) if len(black) > len(border) / 10 else 0) + _SURROUND_TOLERANCE
    for side in (planes[:, 0], planes[:, -1], planes[:, :, 0], planes[:, :, -1]):
        colour = np.median(side, axis=1).astype(np.int16)[:, None]
        if np.mean(np.abs(side - colour).max(axis=0) <= 1) > _BAR_SPAN:
            surround |= np.abs(planes - colour[:, None]).max(axis=0) <= _SURROUND_TOLERANCE
    return surround


def _field_corners(small: np.ndarray) -> np.ndarray | None:
    """The (x, y) corners of the convex field as fractions of the picture, or None if nothing is lit."""
    lit = ndimage.minimum_filter(~_surround(small), _TEXT_HEIGHT_PX, mode="constant")
    parts, count = ndimage.label(ndimage.maximum_filter(lit, _TEXT_HEIGHT_PX, mode="constant"))
    if not count:
        return None
    places = ndimage.find_objects(parts)
    main = places[int(np.bincount(parts.ravel())[1:].argmax())]
    # A dark fold may split the field, whereas an inset picture lies beside it.
    kept = [all(m.start <= (p.start + p.stop) / 2 <= m.stop for p, m in zip(at, main, strict=True)) for at in places]
    field = np.array([False, *kept])[parts]
    rows = np.flatnonzero(field.any(axis=1))
    left, right = field[rows].argmax(axis=1), field.shape[1] - field[rows, ::-1].argmax(axis=1)
    points = np.concatenate([np.column_stack([x, y]) for x in (left, right) for y in (rows, rows + 1)])
    return points[ConvexHull(points).vertices] / field.shape[::-1]


def _shape_with_side(height: int, width: int, side: int) -> tuple[int, int]:
    stretch = np.sqrt(np.clip(height / width, 1 / _MAX_ELONGATION, _MAX_ELONGATION))
    return round(side * stretch), round(side / stretch)


def find_view(frame: np.ndarray) -> View:
    """Cut a (rows, columns, 3) uint8 frame to its field of view. A picture with no surround is kept whole."""
    picture = Image.fromarray(frame)
    height, width = frame.shape[:2]
    small = picture.resize(_shape_with_side(height, width, _SEARCH_SIDE_PX)[::-1], Image.Resampling.BOX, reducing_gap=2)
    corners = _field_corners(np.asarray(small))
    corners = (np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) if corners is None else corners) * (width, height)
    column0, row0 = np.floor(corners.min(axis=0)).astype(int).tolist()
    column1, row1 = np.ceil(corners.max(axis=0)).astype(int).tolist()
    size = _shape_with_side(row1 - row0, column1 - column0, VIEW_SIDE_PX)[::-1]
    corners = (corners - (column0, row0)) / (column1 - column0, row1 - row0) * size
    inside = Image.new("1", size)
    ImageDraw.Draw(inside).polygon(corners.ravel().tolist(), fill=1)
    rgb = Image.new("RGB", size)
    rgb.paste(picture.crop((column0, row0, column1, row1)).resize(size, Image.Resampling.BICUBIC), mask=inside)
    return View(np.asarray(rgb), np.asarray(inside, np.uint8) > 0, (row0, column0, row1, column1), (height, width))
