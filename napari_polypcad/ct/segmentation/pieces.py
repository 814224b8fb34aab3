"""Decide which pockets of gas and fluid are colon.

Pockets are eroded to cores on a 2 mm grid. That parts organs which merely touch, and cuts the rectal tube.
Where the evidence is even a pocket is kept: small bowel costs a false mark, and lost colon a polyp.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.scan import UNSEEN
from napari_polypcad.ct.segmentation.contents import FLUID, GAS, OUTSIDE, TISSUE
from napari_polypcad.errors import NoColonScan
from napari_polypcad.parallel.compiled import in_threads, kernel

CELL_MM = 2
_CELL_ML = CELL_MM**3 / 1000
_MIN_CORE_ML = 1.0
WIDE_MM = 11.0
"""A core's radius beyond what small bowel reaches. The lumen is some 2 mm wider."""
_NARROW_MM = 5.5
_COLLAPSED_STRETCH_MM = 45.0
_MAX_RADIUS_CELLS = 9


@dataclass(frozen=True, eq=False)
class Piece:
    label: int
    cells_mm: np.ndarray
    radius_mm: float
    gas_ml: float
    is_lung: bool
    is_outside: bool
    is_cut: bool
    """Whether it runs into something that was not imaged."""

    @property
    def ml(self) -> float:
        return len(self.cells_mm) * _CELL_ML


@kernel
def _solid_cells(start: int, stop: int, contents: np.ndarray, solid: np.ndarray) -> None:
    for k in range(start, stop):
        for j in range(solid.shape[1]):
            p, q = contents[2 * k, 2 * j], contents[2 * k, 2 * j + 1]
            r, s = contents[2 * k + 1, 2 * j], contents[2 * k + 1, 2 * j + 1]
            for i in range(solid.shape[2]):
                if TISSUE < p[2 * i] < OUTSIDE:
                    a, b = 2 * i, 2 * i + 1
                    solid[k, j, i] = min(p[b], q[a], q[b], r[a], r[b], s[a], s[b]) > TISSUE


@kernel
def _spread_squared(squared: np.ndarray, step: int) -> np.ndarray:
    """One axis of a distance transform that costs nothing where there is tissue."""
    out = squared.copy()
    for at in range(len(squared)):
        reach = 1
        while reach * reach < out[at]:
            out[at] = min(out[at], reach * reach + min(squared[at - reach * step], squared[at + reach * step]))
            reach += 1
    return out


@kernel
def _farthest(labels: np.ndarray, first: int, steps: tuple[int, int, int]) -> int:
    """The cell of a core that is the longest walk from `first`."""
    visited = np.zeros(len(labels), np.bool_)
    queue = [first]
    for at in queue:
        for step in steps:
            for near in (at - step, at + step):
                if labels[near] == labels[first] and not visited[near]:
                    visited[near] = True
                    queue.append(near)
    return queue[-1]


def _steps(array: np.ndarray) -> tuple[int, int, int]:
    return array.shape[1] * array.shape[2], array.shape[2], 1


def solid_cells(contents: np.ndarray) -> np.ndarray:
    """1 for each cell of CELL_MM that holds no tissue."""
    solid = np.zeros([size // CELL_MM for size in contents.shape], np.int16)
    in_threads(_solid_cells, len(solid), contents, solid)
    return solid


def squared_depth(solid: np.ndarray, max_cells: int) -> np.ndarray:
    """Each cell's squared distance to one that is not solid, exact up to `max_cells`. The border must not be solid."""
    squared = solid.ravel() * np.int16(max_cells**2)
    for step in _steps(solid):
        squared = _spread_squared(squared, step)
    return squared.reshape(solid.shape)


def _ends_mm(piece: Piece, labels: np.ndarray) -> np.ndarray:
    first = int(np.ravel_multi_index(tuple(piece.cells_mm[0] // CELL_MM), labels.shape))
    one = _farthest(labels.ravel(), first, _steps(labels))
    other = _farthest(labels.ravel(), one, _steps(labels))
    return np.transpose(np.unravel_index([one, other], labels.shape)) * CELL_MM


def find_pieces(hu: np.ndarray, contents: np.ndarray, air_hu: float) -> tuple[np.ndarray, list[Piece]]:
    """The label volume of the cores, at CELL_MM, and those that are large enough to be judged."""
    squared = squared_depth(solid_cells(contents), _MAX_RADIUS_CELLS)
    labels, _ = ndimage.label(squared > 1)

    places = np.flatnonzero(labels)
    places = places[np.argsort(labels.ravel()[places], kind="stable")]
    pieces = []
    for group in np.split(places, np.flatnonzero(np.diff(labels.ravel()[places])) + 1):
        if len(group) * _CELL_ML < _MIN_CORE_ML:
            continue
        cells_mm = np.transpose(np.unravel_index(group, labels.shape)) * CELL_MM
        voxels = np.ravel_multi_index(tuple(cells_mm.T), hu.shape)
        gas = voxels[contents.ravel()[voxels] == GAS]
        rim = voxels[squared.ravel()[group] <= 4]
        beyond = rim[:, None] + np.outer([-5, 5], _steps(hu)).ravel()
        is_cut = bool((hu.ravel()[beyond] == UNSEEN).any())
        above_air = float(np.median(hu.ravel()[gas])) - air_hu if len(gas) else 0.0
        at_top = bool((hu.ravel()[rim + 5 * _steps(hu)[0]] == UNSEEN).any())
        has_fluid = np.mean(contents.ravel()[voxels] == FLUID) > 0.05
        piece = Piece(
            label=int(labels.ravel()[group[0]]),
            cells_mm=cells_mm,
            radius_mm=CELL_MM * float(np.sqrt(squared.ravel()[group].max())),
            gas_ml=len(gas) * _CELL_ML,
            # Emphysema brings lung close to air, but lung always runs on past the top of the scan.
            is_lung=above_air > (40 if at_top else 75) and not has_fluid,
            is_outside=bool((contents.ravel()[beyond] == OUTSIDE).any(axis=1).mean() > 0.1),
            is_cut=is_cut,
        )
        pieces.append(piece)
    return labels, sorted(pieces, key=lambda piece: -piece.ml)


def _is_stomach(piece: Piece, largest: Piece) -> bool:
    """A high pocket between the two flexures of a colon that is whole there has no place in that colon."""
    z, _, x = piece.cells_mm.mean(axis=0)
    top = largest.cells_mm[:, 0].max()
    upper_x = largest.cells_mm[largest.cells_mm[:, 0] > top - 160, 2]
    between_flexures = np.ptp(upper_x) > 170 and upper_x.min() + 70 < x < upper_x.max() - 20
    return bool(between_flexures and z > top - 120 and piece.cells_mm[:, 0].min() > top - 190)


def choose_colon(pieces: list[Piece], labels: np.ndarray) -> list[Piece]:
    """Wide or long pockets, and the narrow ones that continue them across a collapsed or flooded stretch."""
    pockets = [
        piece
        for piece in pieces
        if piece.gas_ml > 0.3 and piece.radius_mm >= _NARROW_MM and not piece.is_lung and not piece.is_outside
    ]
    pockets = [piece for piece in pockets if piece is pockets[0] or not _is_stomach(piece, pockets[0])]
    if sum(piece.gas_ml for piece in pockets) < 0.1 * sum(piece.ml for piece in pieces if piece.is_lung):
        raise NoColonScan("No colon was found: the gas in this scan is lung.")
    if not pockets:
        raise NoColonScan("No colon was found: the body holds no pocket of gas as wide as a bowel.")

    chosen = [piece for piece in pockets if piece.radius_mm >= WIDE_MM or piece.gas_ml > 15 or piece.is_cut]
    if not chosen:
        return pockets
    others = [piece for piece in pockets if piece not in chosen]
    if not others:
        return chosen
    ends = np.concatenate([_ends_mm(piece, labels) for piece in chosen])
    # What continues the cecum, the end farthest to the patient's right, is ileum.
    if sum(piece.ml for piece in chosen) > 400:
        ends = np.delete(ends, ends[:, 2].argmin(), axis=0)
    other_ends = {piece: _ends_mm(piece, labels) for piece in others}
    while following := [
        piece
        for piece, own in other_ends.items()
        if np.linalg.norm(own[:, None] - ends, axis=2).min() < _COLLAPSED_STRETCH_MM
    ]:
        chosen += following
        ends = np.concatenate([ends, *(other_ends.pop(piece) for piece in following)])
    return chosen
