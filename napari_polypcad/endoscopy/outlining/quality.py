"""Whether a view can be judged at all."""

from dataclasses import replace
from enum import Enum
from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_polypcad.endoscopy.networks import appearance_maps
from napari_polypcad.endoscopy.outlining.outlines import mean_colour
from napari_polypcad.endoscopy.view.field import VIEW_SIDE_PX, View, resize, resize_mask
from napari_polypcad.storage.archive import SHIPPED_MODELS, reading_archive

DOMAIN_FILE, DOMAIN_KIND, DOMAIN_VERSION = SHIPPED_MODELS / "endoscopy-domain.npz", "endoscopy domain", 1

_DARK_LEVEL = 50  # of the brightest tenth; sound frames have 130 or more
_SHARP_ENOUGH = 0.15  # the histology set's crops have at least this, and at most 0.13 once blurred by 3 pixels
_LEAST_CHROMA = 2  # grey levels between the channels; JPEG leaves a grey picture about 1
_FEWEST_PIXELS_ACROSS = 48  # the smallest crop of the histology set has 77
_TINT = 1.1  # a pixel is bluish if its blue is this many times its red, and reddish the other way round
_MOSTLY_BLUISH, _BLUISH_OVER_REDDISH = 0.6, 12  # tissue is red in narrow-band light too, and dye leaves some of it so
_FLAT_CHROMA = 0.4  # green varies about as much as red does, whereas Cb varies far less than Y
_NEUTRAL_CHROMA, _CHROMA_REACH = 128, 45
_DOMAIN_PX, _DOMAIN_COLOUR = 160, np.array([170, 120, 100], np.float32)
_LAG = 4


class Flaw(Enum):
    """Each value completes the sentence "The frame ..."."""

    DARK = "is too dark"
    BLURRED = "is too blurred"
    FOREIGN = "does not look like endoscopy"
    GREY = "has no colour"
    TINY = "has too few pixels"
    SWAPPED = "seems to have red and blue swapped"
    YCBCR = "seems to hold YCbCr values that are tagged as RGB"


COLOUR_FLAWS = (Flaw.GREY, Flaw.SWAPPED, Flaw.YCBCR)
"""With these a polyp can still be found, though not classified."""


def sharpness(grey: np.ndarray, region: np.ndarray) -> float:
    """Fine detail over coarse detail in the worst of four directions: near 0.5 if crisp, 0.1 if smeared.

    Fourth powers let edges outweigh sensor noise, and the ratio cancels contrast.
    """
    core = region[_LAG:-_LAG, _LAG:-_LAG]
    height, width = core.shape

    def detail(down: int, right: int) -> float:
        before, here, after = (grey[_LAG + n * down :, _LAG + n * right :][:height, :width] for n in (-1, 0, 1))
        squares = np.square((before + after - 2 * here)[core])
        return float(np.mean(squares * squares)) ** 0.25 if len(squares) else 0.0

    steps = ((0, 1), (1, 0), (1, 1), (1, -1))
    return min(detail(*step) / (detail(_LAG * step[0], _LAG * step[1]) + _LAG**2 / 2) for step in steps)


def halved(view: View) -> tuple[np.ndarray, np.ndarray]:
    """The view's grey values at half its size, and which of them are well inside the field.

    A small picture is taken at half its own size instead: enlarging it to a view made it no sharper.
    """
    row0, column0, row1, column1 = view.box
    scale = min(1, np.sqrt((row1 - row0) * (column1 - column0)) / VIEW_SIDE_PX) / 2
    rows, columns = (max(round(scale * side), 4 * _LAG) for side in view.inside.shape)
    grey = np.asarray(Image.fromarray(view.rgb).convert("L").resize((columns, rows), Image.Resampling.BOX), np.float32)
    margin = round(4 * _LAG * scale)
    return grey, ndimage.minimum_filter(resize_mask(view.inside, grey.shape), 2 * margin + 1, mode="constant")


def domain_features(view: View) -> np.ndarray:
    """What the view looks like to the appearance network, apart from its tint."""
    rgb, inside = resize(view.rgb, (_DOMAIN_PX, _DOMAIN_PX)), view.inside.astype(np.float32)
    maps = appearance_maps(np.minimum(rgb * (_DOMAIN_COLOUR / mean_colour(view.rgb, view.inside)), 255))[1]
    weights = resize(inside, maps.shape[1:]).ravel() ** 16
    return maps.reshape(len(maps), -1) @ weights / weights.sum()


@cache
def _domain() -> tuple[np.ndarray, np.ndarray]:
    with reading_archive(DOMAIN_FILE, DOMAIN_KIND, DOMAIN_VERSION) as (_, arrays):
        return arrays["centre"], arrays["whitening"]


def whitened_features(view: View) -> np.ndarray:
    """`domain_features` about the mean of endoscopy frames, on axes along which those vary alike and independently."""
    centre, whitening = _domain()
    return (domain_features(view) - centre) @ whitening


def strangeness(view: View) -> float:
    """The Mahalanobis distance from endoscopy frames, scaled so that a picture beyond 1 is something else."""
    return float(np.linalg.norm(whitened_features(view)))


def _miscoloured(view: View, sample: np.ndarray) -> tuple[Flaw | None, View]:
    """Whether the channels of `sample` (pixels, 3) seem to be the wrong ones, and the view as it was then meant."""
    red, green, blue = sample.T.astype(np.float32)
    near_neutral = max(abs(green.mean() - _NEUTRAL_CHROMA), abs(blue.mean() - _NEUTRAL_CHROMA)) < _CHROMA_REACH
    if near_neutral and blue.mean() > green.mean() and green.std() < _FLAT_CHROMA * red.std():
        meant = Image.frombytes("YCbCr", view.inside.shape[::-1], view.rgb.tobytes()).convert("RGB")
        return Flaw.YCBCR, replace(view, rgb=np.asarray(meant) * view.inside[..., None])
    bluish, reddish = np.mean(blue > _TINT * red), np.mean(red > _TINT * blue)
    if bluish > max(_MOSTLY_BLUISH, _BLUISH_OVER_REDDISH * reddish):
        return Flaw.SWAPPED, replace(view, rgb=np.ascontiguousarray(view.rgb[..., ::-1]))
    return None, view


def find_flaw(view: View, *, known_endoscopy: bool = False) -> Flaw | None:
    """The gravest reason to give a view no class, if there is one.

    Parameters
    ----------
    view : View
    known_endoscopy : bool
        Leave out the test for other kinds of picture, which takes most of the time.
    """
    sample = view.rgb[::8, ::8][view.inside[::8, ::8]]
    if np.percentile(sample.max(axis=1), 90) < _DARK_LEVEL:
        return Flaw.DARK
    if min(view.frame_shape) < _FEWEST_PIXELS_ACROSS:
        return Flaw.TINY
    miscoloured, meant = _miscoloured(view, sample)
    if not known_endoscopy and strangeness(meant) > 1:
        return Flaw.FOREIGN
    if sharpness(*halved(meant)) < _SHARP_ENOUGH:
        return Flaw.BLURRED
    return Flaw.GREY if np.ptp(sample, axis=1).mean() < _LEAST_CHROMA else miscoloured
