"""From the network's logits to the cells of each tumour. The limits were chosen on simulated cancers."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.scan import corner_of

_HEART_LOGIT, _HEART_CELLS = 2.0, 300
"""An outline with two separate parts that are this sure, and of 8 ml each, is two tumours that touch."""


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
