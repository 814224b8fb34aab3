"""Faint outlines that lie where the colon closes. The limits were chosen on simulated cancers.

A cancer that shuts a narrow colon meets little lumen, and the network, which does not know where the colon runs, is
unsure of it. The organs that it outlines as faintly lie beside open colon.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.masses.cells import CELL_MM
from napari_polypcad.ct.scan import Grid, corner_of

_FAINT_LOGIT = -2.5
_FEWEST_CELLS = 400
"""11 ml, which is more than a collapsed stretch of a cancer's length holds."""
_CLOSED_BELOW_MM = 2
"""The centreline's radius."""
_AT_CLOSURE_MM = 15
"""At 20, organs beside a diverticular stretch begin to be flagged."""


def closed_places(centreline: Centreline, grid: Grid) -> np.ndarray:
    """(n, 3) places on the line, in cells. Its far end is one, since no gas may have got past an obstruction."""
    is_closed = centreline.radius_mm < _CLOSED_BELOW_MM
    is_closed[-1] = True
    return grid.to_index(centreline.points_lps_mm[is_closed & centreline.imaged])


def closing_bodies(logits: np.ndarray, closed: np.ndarray) -> Iterator[np.ndarray]:
    """The (n, 3) cells of each faint outline that reaches one of the `closed` places."""
    numbers, _ = ndimage.label(logits > _FAINT_LOGIT)
    closures = KDTree(closed)
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        body = np.argwhere(numbers[box] == number) + corner_of(box)
        if len(body) >= _FEWEST_CELLS and CELL_MM * closures.query(body)[0].min() <= _AT_CLOSURE_MM:
            yield body
