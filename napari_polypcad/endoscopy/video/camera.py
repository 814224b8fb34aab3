"""How the picture moves from frame to frame, and where the camera cannot be followed."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage, signal
from skimage.filters import window

from napari_polypcad.endoscopy.view.field import View

_THUMBNAIL_PX = 48
_MIDDLE = 0.8  # of the field's sides; the edge and the text beside it stand still
_SHADING_PX = 5
_SAME_SCENE = 0.6  # the least correlation once aligned; 99% of cuts between lesion videos stay under 0.52
_TAPER = window(("tukey", 0.5), (_THUMBNAIL_PX, _THUMBNAIL_PX))


@dataclass(frozen=True)
class Pose:
    scene: int = 0
    """Counts up at each cut, dark frame or jerk across which the camera could not be followed."""
    offset: complex = 0j
    """How far the tissue has moved in this scene, in the frame's pixels, as column + i·row."""


def thumbnail(view: View) -> np.ndarray:
    """The middle of the view without its shading. The logarithm makes it the same in brighter light or another."""
    picture, edge = Image.fromarray(view.rgb).getchannel("G"), (1 - _MIDDLE) / 2
    middle = (edge * picture.width, edge * picture.height, (1 - edge) * picture.width, (1 - edge) * picture.height)
    small = picture.resize((_THUMBNAIL_PX, _THUMBNAIL_PX), Image.Resampling.BOX, middle)
    grey = np.log(np.asarray(small, np.float32) + 16)
    return grey - ndimage.gaussian_filter(grey, _SHADING_PX)


def _shift(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """By how many (rows, columns) a thumbnail has moved, by cross-correlation; None if the two show other things."""
    products = signal.correlate(after * _TAPER, before * _TAPER, method="fft")
    shift = np.subtract(np.unravel_index(products.argmax(), products.shape), _THUMBNAIL_PX - 1)
    moved = ndimage.shift(before, shift, order=0) * _TAPER
    shown = after * _TAPER * (moved != 0)
    return shift if np.vdot(moved, shown) > _SAME_SCENE * np.linalg.norm(moved) * np.linalg.norm(shown) else None


class Camera:
    """Takes the searched frames in order."""

    def __init__(self) -> None:
        self.pose = Pose()
        self._before: np.ndarray | None = None

    def see(self, picture: np.ndarray | None, field: tuple[int, int, int, int]) -> Pose:
        """`picture` is a `thumbnail`, or None for a frame that shows nothing; `field` is its view's box."""
        before, self._before = self._before, picture
        shift = None if before is None or picture is None else _shift(before, picture)
        if shift is None:
            self.pose = Pose(self.pose.scene + 1)
        else:
            rows, columns = shift * _MIDDLE / _THUMBNAIL_PX * np.subtract(field[2:], field[:2])
            self.pose = Pose(self.pose.scene, self.pose.offset + complex(columns, rows))
        return self.pose
