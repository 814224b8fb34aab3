"""From the network's logits to the cells of each tumour. The limits were chosen on simulated cancers."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.scan import box_of, corner_of

_HEART_LOGIT, _HEART_CELLS = 2.0, 300
"""An outline with two separate parts that are this sure, and of 8 ml each, is two tumours that touch."""
_PEAK_PERCENTILE, _EDGE_BELOW_PEAK = 90, 3.5  # the second in logits
"""In an unfamiliar patient the network is less sure of a whole tumour, so its edge is sought relative to its peak."""
_WIDEST_EDGE_CELLS = 6


def _parted(is_own: np.ndarray, logits: np.ndarray) -> list[np.ndarray]:
    """The (n, 3) cells of each tumour in one outline. A cell goes to the nearest heart."""
    parts, _ = ndimage.label(is_own & (logits > _HEART_LOGIT))
    hearts = 1 + np.flatnonzero(np.bincount(parts.ravel())[1:] >= _HEART_CELLS)
    if len(hearts) < 2:
        return [np.argwhere(is_own)]
    nearest = ndimage.distance_transform_edt(~np.isin(parts, hearts), return_distances=False, return_indices=True)
    owners = parts[*nearest]
    return [np.argwhere(is_own & (owners == heart)) for heart in hearts]


def tumour_bodies(logits: np.ndarray) -> Iterator[np.ndarray]:
    """The (n, 3) cells of each tumour."""
    numbers, _ = ndimage.label(logits > 0)
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        for body in _parted(numbers[box] == number, logits[box]):
            yield body + corner_of(box)


def with_faint_edge(body: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """A faint outline's (n, 3) cells, and those around it that are only a little fainter. A sure one stays as it is."""
    edge_logit = np.percentile(logits[*body.T], _PEAK_PERCENTILE) - _EDGE_BELOW_PEAK
    is_own = np.zeros(logits.shape, bool)
    is_own[*body.T] = True
    box = box_of(is_own, _WIDEST_EDGE_CELLS)
    is_edge = (logits[box] > edge_logit) & (logits[box] <= 0)  # what is higher belongs to another outline
    widened = ndimage.binary_dilation(is_own[box], iterations=_WIDEST_EDGE_CELLS, mask=is_edge)
    return np.argwhere(widened) + corner_of(box)
