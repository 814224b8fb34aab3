"""From the network's outputs to the cells of each tumour. The limits were chosen on simulated cancers."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.masses.cells import CELL_MM
from napari_polypcad.ct.masses.network import TO_MIDDLE, TRAIT_CELLS, UNIT_MM
from napari_polypcad.ct.scan import box_of, corner_of

_APART_MM, _PART_CELLS = 35, 300
"""An outline is two tumours that touch if its parts, of 8 ml or more, point to middles so far apart."""
_OUTER_PERCENTILES = (5, 95)
"""It is parted halfway between these, which a few stray cells do not move."""
_PEAK_PERCENTILE, _EDGE_BELOW_PEAK = 90, 5.0  # the second in logits
"""In an unfamiliar patient the network is less sure of a whole tumour, so its edge is sought relative to its peak."""
_WIDEST_EDGE_CELLS = 6


def _middles_mm(body: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """For each cell, where the network puts the middle of its tumour, from the middle of the first cube."""
    cubes = body // TRAIT_CELLS
    return CELL_MM * TRAIT_CELLS * cubes + UNIT_MM * traits[TO_MIDDLE, *cubes.T].T


def _parted(body: np.ndarray, traits: np.ndarray) -> list[np.ndarray]:
    """The (n, 3) cells of the one or two tumours in an outline."""
    middles_mm = _middles_mm(body, traits)
    widest_way = np.linalg.eigh(np.cov(middles_mm.T, bias=True))[1][:, -1]
    along_mm = middles_mm @ widest_way
    is_first = along_mm < np.percentile(along_mm, _OUTER_PERCENTILES).mean()
    if min(is_first.sum(), (~is_first).sum()) < _PART_CELLS:
        return [body]
    apart_mm = np.median(along_mm[~is_first]) - np.median(along_mm[is_first])
    return [body[is_first], body[~is_first]] if apart_mm >= _APART_MM else [body]


def tumour_bodies(logits: np.ndarray, traits: np.ndarray) -> Iterator[np.ndarray]:
    """The (n, 3) cells of each tumour."""
    numbers, _ = ndimage.label(logits > 0)
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        yield from _parted(np.argwhere(numbers[box] == number) + corner_of(box), traits)


def with_faint_edge(body: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """A faint outline's (n, 3) cells, and those around it that are only a little fainter. A sure one stays as it is."""
    edge_logit = np.percentile(logits[*body.T], _PEAK_PERCENTILE) - _EDGE_BELOW_PEAK
    is_own = np.zeros(logits.shape, bool)
    is_own[*body.T] = True
    box = box_of(is_own, _WIDEST_EDGE_CELLS)
    is_edge = (logits[box] > edge_logit) & (logits[box] <= 0)  # what is higher belongs to another outline
    widened = ndimage.binary_dilation(is_own[box], iterations=_WIDEST_EDGE_CELLS, mask=is_edge)
    return np.argwhere(widened) + corner_of(box)
