"""Gather chords into bundles, one for each thickening of the wall, and measure them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.masses.chords import DIRECTIONS, Chords
from napari_polypcad.ct.segmentation.cores import CELL_MM

_MIN_AREA_MM2 = 20
_PARALLEL = 0.93
"""The cosine within which chords count as a bundle's own direction: its nearest neighbours."""


@dataclass(frozen=True, eq=False)
class Bundle:
    chords: Chords
    """In all directions."""
    parallel: Chords
    """Those that run as most of them do."""
    direction: np.ndarray
    area_mm2: float
    """The cross-section of the chords in that direction: the area of the smaller shoulder."""
    cells: np.ndarray
    """(n, 3) cells that the chords cross."""


def _crossed_cells(chords: Chords) -> np.ndarray:
    shares = np.linspace(0, 1, int(chords.lengths_mm.max() / CELL_MM) + 1)[:, None, None]
    cells = np.rint(chords.starts + shares * (chords.ends - chords.starts)).astype(int).reshape(-1, 3)
    corner = cells.min(axis=0)
    is_crossed = np.zeros(cells.max(axis=0) + 1 - corner, bool)
    is_crossed[tuple((cells - corner).T)] = True
    return np.argwhere(is_crossed) + corner


def find_bundles(chords: Chords) -> Iterator[Bundle]:
    """The bundles, broadest first. Each takes all the chords that overlap it along the colon."""
    while len(chords.lengths_mm):
        # The area of the chords in each direction that span each station.
        first, last = chords.stations[:, 0], chords.stations[:, 1] + 1
        changes = np.zeros((last.max() + 1, len(DIRECTIONS)))
        np.add.at(changes, (first, chords.directions), chords.areas_mm2)
        np.add.at(changes, (last, chords.directions), -chords.areas_mm2)
        areas = np.cumsum(changes, axis=0)
        station, way = np.unravel_index(areas.argmax(), areas.shape)
        if areas[station, way] < _MIN_AREA_MM2:
            return
        spans = (first <= station) & (station < last)
        parallel = chords[spans & (DIRECTIONS[chords.directions] @ DIRECTIONS[way] > _PARALLEL)]
        middles = chords.stations.mean(axis=1)
        is_own = spans | ((np.quantile(first[spans], 0.1) <= middles) & (middles <= np.quantile(last[spans], 0.9)))
        own = chords[is_own]
        direction = parallel.areas_mm2 @ DIRECTIONS[parallel.directions]
        yield Bundle(own, parallel, direction / np.linalg.norm(direction), areas[station, way], _crossed_cells(own))
        chords = chords[~is_own]
