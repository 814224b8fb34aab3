"""A polyp and the mucosa round it, cut from a view at one size."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_polypcad.endoscopy.view.field import View, bounding_box

CROP_PX = 224
SMALLEST_POLYP_PX = 30
"""Of the view. A smaller outline has no surface to judge."""
_MARGIN = 1.5  # the crop's side over the polyp's longer side
_SMALLEST_SIDE_PX = 24
_RING_PX = (6, 34)
_GLARE_REACH_PX = 7
_EDGE_REACH_PX = 13
_FEWEST_PIXELS = 200


@dataclass(frozen=True, eq=False)
class Crop:
    rgb: np.ndarray
    """(224, 224, 3) uint8, as seen."""
    clean: np.ndarray
    """The same, with glare and whatever is outside the field filled from the nearest tissue."""
    mask: np.ndarray
    tissue: np.ndarray
    """The pixels of `mask` that are clear of glare and of the field's edge."""
    ring: np.ndarray
    """Such pixels of the mucosa round the polyp."""
    area_share: float
    """The polyp's share of the field of view."""
    corner: tuple[int, int]
    side: int
    """The square of the view that the crop shows: its first (row, column), and its side."""


def measurable_mask(view: View, outline: np.ndarray) -> np.ndarray | None:
    """A boolean mask of the frame as one of the view; None if too little of it lies in the field to be classified."""
    mask = view.from_frame(outline) & view.inside
    return mask if np.count_nonzero(mask) >= SMALLEST_POLYP_PX else None


def find_glare(rgb: np.ndarray) -> np.ndarray:
    """Reflections of the lamp: white, or nearly so and brighter than the tissue round them."""
    whiteness = np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    around = ndimage.uniform_filter(whiteness.astype(np.float32), 31)
    return (whiteness > 235) | ((whiteness > 170) & (whiteness > around + 40))


def _first_large(*choices: np.ndarray) -> np.ndarray:
    return next((choice for choice in choices if np.count_nonzero(choice) >= _FEWEST_PIXELS), choices[-1])


def cut_crop(view: View, mask: np.ndarray) -> Crop:
    """`mask` is the polyp's outline in the view, and not empty."""
    row0, column0, row1, column1 = bounding_box(mask)
    side = max(round(_MARGIN * max(row1 - row0, column1 - column0)), _SMALLEST_SIDE_PX)
    top, left = (row0 + row1 - side) // 2, (column0 + column1 - side) // 2

    def cut(pixels: np.ndarray) -> np.ndarray:
        square = Image.fromarray(pixels).crop((left, top, left + side, top + side))
        return np.asarray(square.resize((CROP_PX, CROP_PX), Image.Resampling.BICUBIC))

    rgb, outside = cut(view.rgb), cut(view.inside * np.uint8(255)) < 128
    coverage = cut(mask * np.uint8(255))
    outline = coverage > coverage.max() // 2
    # The field's edge is known to a few pixels of the view, however much the crop enlarges them.
    edge_reach = _EDGE_REACH_PX + 2 * round(3 * CROP_PX / side)
    spoilt = ndimage.maximum_filter(find_glare(rgb), _GLARE_REACH_PX) | ndimage.maximum_filter(outside, edge_reach)
    clean = rgb
    if spoilt.any() and np.count_nonzero(outline & ~spoilt) >= _FEWEST_PIXELS:
        nearest = ndimage.distance_transform_edt(spoilt, return_distances=False, return_indices=True)
        clean = rgb.reshape(-1, 3).take(nearest[0] * CROP_PX + nearest[1], axis=0)
    distance = ndimage.distance_transform_edt(~outline)
    ring = (distance > _RING_PX[0]) & (distance <= _RING_PX[1])
    tissue = _first_large(outline & ~spoilt, outline)
    share = np.count_nonzero(mask) / np.count_nonzero(view.inside)
    return Crop(rgb, clean, outline, tissue, _first_large(ring & ~spoilt, tissue), share, (top, left), side)
