"""Chords: straight lines that leave the lumen, run along the colon through soft tissue alone, and come back in.

A normal wall has none. Its folds are thin, the inside of a bend holds fat, and behind an organ that merely touches
the colon a line does not come back. A tumour that stands in the lumen is crossed by a whole bundle of them.
"""

from dataclasses import dataclass, fields

import numpy as np

from napari_polypcad.ct.geometry.directions import sphere_directions
from napari_polypcad.ct.masses.cells import RIM_CELL_MM2, SOFT_HU, Cells
from napari_polypcad.ct.scan import Triple
from napari_polypcad.ct.segmentation.cores import CELL_MM
from napari_polypcad.parallel.compiled import inlined, kernel

DIRECTIONS = sphere_directions(120)
"""Some 18° apart."""
_EXCESS_HU = 70
"""A run of soft tissue ends once its cells have strayed from SOFT_HU by this much in all: one of fat, but not noise."""
_EDGE_CELLS = 3
"""At either end, so many cells may be a blend of wall and lumen."""
_LENGTH_CELLS = (6, 55)
"""Folds are thinner, even in diverticular disease. A longer thickening is diverticular or inflammatory."""
_MIN_ALONG = 0.5
"""The cosine between a chord and the colon's axis."""
_DETOUR, _DETOUR_MM = 1.5, 25
"""The way between a chord's ends along the colon is not much longer than the chord, or it joins two loops."""
_NORMAL_CELLS = 2.5


@dataclass(frozen=True, eq=False)
class Chords:
    """Each array has a row for each chord."""

    starts: np.ndarray
    """(n, 3) cells, where it enters tissue on the side of the rectum."""
    directions: np.ndarray
    """Rows of DIRECTIONS."""
    lengths_mm: np.ndarray
    stations: np.ndarray
    """(n, 2), of both ends."""
    facings: np.ndarray
    """(n, 2): at both ends, the cosine between the chord and the wall's normal. A shoulder has nearly 1."""

    def __getitem__(self, rows: np.ndarray) -> "Chords":
        return Chords(*(getattr(self, part.name)[rows] for part in fields(self)))

    @property
    def ends(self) -> np.ndarray:
        return self.starts + DIRECTIONS[self.directions] * self.lengths_mm[:, None] / CELL_MM

    @property
    def areas_mm2(self) -> np.ndarray:
        """The cross-section that each stands for."""
        return RIM_CELL_MM2 * self.facings[:, 0]


@inlined
def _cell_at(start: Triple, direction: Triple, steps: int) -> tuple[int, int, int]:
    return (
        int(start[0] + steps * direction[0] + 0.5),
        int(start[1] + steps * direction[1] + 0.5),
        int(start[2] + steps * direction[2] + 0.5),
    )


@inlined
def _is_soft(hu: np.ndarray, start: Triple, direction: Triple, steps: int) -> bool:
    k, j, i = _cell_at(start, direction, steps)
    is_inside = 0 <= k < hu.shape[0] and 0 <= j < hu.shape[1] and 0 <= i < hu.shape[2]
    return is_inside and SOFT_HU[0] <= hu[k, j, i] <= SOFT_HU[1]


@inlined
def _cross(hu: np.ndarray, is_open: np.ndarray, start: Triple, direction: Triple) -> tuple[int, int, int]:
    """Follow a ray from the rim.

    Returns its last step in the lumen, its last in soft tissue and its first back in the lumen (or 0).
    """
    left_at, last_soft, back_at, soft, excess = 0, 0, 0, 0, 0.0
    for steps in range(1, _LENGTH_CELLS[1] + _EDGE_CELLS):
        k, j, i = _cell_at(start, direction, steps)
        if not (2 < k < hu.shape[0] - 3 and 2 < j < hu.shape[1] - 3 and 2 < i < hu.shape[2] - 3):
            break
        if is_open[k, j, i]:
            if steps == 1:
                left_at = 1
                continue
            back_at = steps
            break
        strays = max(SOFT_HU[0] - hu[k, j, i], hu[k, j, i] - SOFT_HU[1])
        if (soft or strays <= 0) and excess < _EXCESS_HU:
            excess = max(excess + strays, 0.0)
            if excess < _EXCESS_HU:
                soft, last_soft = soft + 1, steps
        if steps - max(last_soft, left_at) > _EDGE_CELLS:
            break
    is_mostly_soft = 2 * soft >= max(back_at, last_soft) - left_at
    return left_at, last_soft, back_at * is_mostly_soft


@inlined
def _facing(is_open: np.ndarray, k: int, j: int, i: int, direction: Triple) -> float:
    """The cosine between `direction` and the way from a cell towards the lumen around it."""
    z = y = x = 0.0
    for dk in range(-2, 3):
        for dj in range(-2, 3):
            for di in range(-2, 3):
                if dk * dk + dj * dj + di * di <= _NORMAL_CELLS**2 and is_open[k + dk, j + dj, i + di]:
                    z, y, x = z + dk, y + dj, x + di
    return (z * direction[0] + y * direction[1] + x * direction[2]) / (np.sqrt(z * z + y * y + x * x) + 1e-9)


@inlined
def _station_near(stations: np.ndarray, k: int, j: int, i: int) -> int:
    for reach in range(3):
        station = stations[k - reach : k + reach + 1, j - reach : j + reach + 1, i - reach : i + reach + 1].max()
        if station >= 0:
            return station
    return -1


@kernel
def _chords(
    hu: np.ndarray,
    is_open: np.ndarray,
    stations: np.ndarray,
    rim: np.ndarray,
    is_along: np.ndarray,
    ways: np.ndarray,
    blind: bool,
) -> np.ndarray:
    found = []
    for n in range(len(rim)):
        start, station = (rim[n, 0], rim[n, 1], rim[n, 2]), stations[rim[n, 0], rim[n, 1], rim[n, 2]]
        for way in range(len(ways)):
            if not is_along[station, way]:
                continue
            direction = ways[way, 0], ways[way, 1], ways[way, 2]
            if not (_is_soft(hu, start, direction, _EDGE_CELLS + 1) or _is_soft(hu, start, direction, _EDGE_CELLS + 2)):
                continue  # as nearly all rays do
            left_at, last_soft, back_at = _cross(hu, is_open, start, direction)
            length = (last_soft if blind else back_at - 1) - left_at
            if length < _LENGTH_CELLS[0]:
                continue
            c, b, a = _cell_at(start, direction, left_at)
            entering, length_mm = -_facing(is_open, c, b, a, direction), float(CELL_MM * length)
            if blind:
                other, leaving = station + CELL_MM * length, entering
            else:
                k, j, i = _cell_at(start, direction, back_at)
                other, leaving = _station_near(stations, k, j, i), _facing(is_open, k, j, i, direction)
            is_same_loop = other >= 0 and -_DETOUR_MM < other - station < _DETOUR * length_mm + _DETOUR_MM
            if is_same_loop and min(entering, leaving) > 0:
                found.extend([n, way, left_at + 0.5, length_mm, station, other, entering, leaving])
    return np.array(found).reshape(-1, 8)


def find_chords(cells: Cells, *, blind: bool = False) -> Chords:
    """All chords from the rim towards the cecum. At a `blind` end they need not come back, and end in fat."""
    stations = np.full(cells.hu.shape, -1, np.int16)
    stations[tuple(cells.rim.T)] = cells.rim_station
    is_along = cells.ahead @ DIRECTIONS.T > _MIN_ALONG
    rows = _chords(cells.hu, cells.is_open, stations, cells.rim, is_along, DIRECTIONS, blind)
    ways = rows[:, 1].astype(int)
    starts = cells.rim[rows[:, 0].astype(int)] + rows[:, 2:3] * DIRECTIONS[ways]
    return Chords(starts, ways, rows[:, 3], np.sort(rows[:, 4:6]).astype(int), rows[:, 6:8])
