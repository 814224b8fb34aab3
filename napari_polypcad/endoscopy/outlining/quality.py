"""Whether a view can be judged at all."""

from enum import Enum
from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_polypcad.endoscopy.networks import appearance_maps
from napari_polypcad.endoscopy.outlining.outlines import mean_colour
from napari_polypcad.endoscopy.view.field import View, resize
from napari_polypcad.storage.archive import SHIPPED_MODELS, reading_archive

DOMAIN_FILE, DOMAIN_KIND, DOMAIN_VERSION = SHIPPED_MODELS / "endoscopy-domain.npz", "endoscopy domain", 1

_DARK_LEVEL = 50  # of the brightest tenth; sound frames have 130 or more
_SHARP_ENOUGH = 0.17
_LEAST_CHROMA = 2
_FEWEST_PIXELS_ACROSS = 64
_DOMAIN_PX, _DOMAIN_COLOUR = 160, np.array([170, 120, 100], np.float32)
_LAG = 4


class Flaw(Enum):
    """Each value completes the sentence "The frame ..."."""

    DARK = "is too dark"
    BLURRED = "is too blurred"
    FOREIGN = "does not look like endoscopy"
    GREY = "has no colour"
    TINY = "has too few pixels"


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
    """The view's grey values at half size, and which of them are well inside the field."""
    grey = np.asarray(Image.fromarray(view.rgb).convert("L").reduce(2), np.float32)
    return grey, ndimage.minimum_filter(view.inside[::2, ::2], 4 * _LAG + 1, mode="constant")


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


def strangeness(view: View) -> float:
    """The Mahalanobis distance from endoscopy frames, scaled so that a picture beyond 1 is something else."""
    centre, whitening = _domain()
    return float(np.linalg.norm((domain_features(view) - centre) @ whitening))


def find_flaw(view: View) -> Flaw | None:
    """The gravest reason to give no class, if there is one."""
    grey, core = halved(view)
    sample = view.rgb[::8, ::8][view.inside[::8, ::8]]
    if np.percentile(sample.max(axis=1), 90) < _DARK_LEVEL:
        return Flaw.DARK
    if min(view.frame_shape) < _FEWEST_PIXELS_ACROSS:
        return Flaw.TINY
    if strangeness(view) > 1:
        return Flaw.FOREIGN
    if sharpness(grey, core) < _SHARP_ENOUGH:
        return Flaw.BLURRED
    return Flaw.GREY if np.ptp(sample, axis=1).mean() < _LEAST_CHROMA else None
