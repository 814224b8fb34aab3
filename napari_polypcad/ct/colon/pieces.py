"""The open pieces of a colon on a grid of cells, and the route through each.

A step costs the inverse fourth power of the distance to the wall. That keeps a route in the middle, and makes a
pinhole between two touching loops dearer than the whole way round.
"""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.colon.routes import Tree, cheapest_routes
from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.scan import box_around
from napari_polypcad.ct.segmentation.cores import CELL_MM, components
from napari_polypcad.ct.segmentation.volume import flat_steps

CORE_MM = 2.5
"""A piece is lumen at least this far from the wall."""
ILEUM_MM = 9.0
"""A radius that colon exceeds and ileum seldom does."""
_MIN_PIECE_CELLS, _MAX_PIECES = 120, 12
_CECUM_MM = 60.0
MIDLINE_MM, _SIDEWAYS_WEIGHT = 40, 0.5
"""The anus lies this near the midline. A millimetre farther out counts as half a millimetre higher."""
_END_CELLS, _END_WIDTH_SHARE = 18, 0.8
"""A route ends at its last cell that is nearly as wide as any of its last few."""
_CUT_TIP_MM, _CUT_REACH_MM = 4, 8
"""An end is cut if its tip, or the lumen around it, is this near to what was not imaged."""


@dataclass(frozen=True, eq=False)
class End:
    cell: np.ndarray
    radius_mm: float
    heading: np.ndarray
    """The unit vector out of the piece."""
    is_cut: bool
    """Whether the colon runs on here into what was not imaged."""


@dataclass(frozen=True, eq=False)
class Piece:
    cells: np.ndarray
    """(n, 3): all of its cells."""
    route: np.ndarray
    """(m, 3) cells from tip to tip."""
    radii_mm: np.ndarray
    """Along the route."""
    tree: Tree | None = None
    """The routes from its first cell, if they are known."""

    def reversed(self) -> "Piece":
        return Piece(self.cells, self.route[::-1], self.radii_mm[::-1])

    def last_row(self) -> int:
        """Where the route is last in the middle of the lumen. From there it curls into some corner."""
        first = max(len(self.route) - _END_CELLS, len(self.route) // 2)
        radii = self.radii_mm[first:]
        return first + int(np.flatnonzero(radii >= _END_WIDTH_SHARE * radii.max())[-1])

    def end(self, seen: np.ndarray) -> End:
        row = self.last_row()
        around = box_around(self.route[row], (self.radii_mm[row] + _CUT_REACH_MM) / CELL_MM, seen.shape)
        heading = unit(self.route[(row + len(self.route)) // 2] - self.route[max(row - _END_CELLS, 0)])
        is_cut = self.has_cut_tip(seen) or not seen[around].all()
        return End(self.route[row], float(self.radii_mm[row]), heading, is_cut)

    def has_cut_tip(self, seen: np.ndarray) -> bool:
        return not seen[box_around(self.route[-1], _CUT_TIP_MM / CELL_MM, seen.shape)].all()


def step_cost(radius_mm: np.ndarray) -> np.ndarray:
    squared = np.maximum(radius_mm, CELL_MM) ** 2
    return 1 / (squared * squared)


def _routes_from(cell: np.ndarray, cells: np.ndarray, radius_mm: np.ndarray) -> Tree:
    corner = cells.min(axis=0)
    cost = np.zeros(cells.max(axis=0) + 1 - corner, np.float32)
    cost[tuple((cells - corner).T)] = step_cost(radius_mm[tuple(cells.T)])
    tree = cheapest_routes(cost, cell - corner)
    return Tree(tree.cells + corner, tree.parents)


def _longest(tree: Tree, radii: np.ndarray, narrowest_mm: float) -> np.ndarray:
    """The rows of the route that gains most, where a step gains by the lumen's being wider than `narrowest_mm`."""
    return tree.rows_to(int(tree.totals(np.minimum(radii, 2 * ILEUM_MM) - narrowest_mm).argmax()))


def _piece_from(cell: np.ndarray, cells: np.ndarray, radius_mm: np.ndarray) -> Piece:
    tree = _routes_from(cell, cells, radius_mm)
    radii = radius_mm[tuple(tree.cells.T)]
    rows = _longest(tree, radii, CORE_MM)
    return Piece(cells, tree.cells[rows], radii[rows], tree)


def to_the_cecum(piece: Piece, radius_mm: np.ndarray) -> Piece:
    """The last piece with a route that ends at the cecum's far wall, and neither curls up in it nor enters ileum."""
    tree = piece.tree or _routes_from(piece.route[0], piece.cells, radius_mm)
    radii = radius_mm[tuple(tree.cells.T)]
    rows = _longest(tree, radii, ILEUM_MM)
    before_cecum = max(len(rows) - round(3 * _CECUM_MM / CELL_MM), 0)
    is_onward = tree.totals(np.ones(len(radii))) > before_cecum
    is_near = CELL_MM * np.linalg.norm(tree.cells - tree.cells[rows[-1]], axis=1) < _CECUM_MM
    poles = np.flatnonzero(is_onward & is_near & (radii >= ILEUM_MM / 2))
    if len(poles):
        gaps = np.linalg.norm(tree.cells[poles] - tree.cells[rows[before_cecum]], axis=1)
        rows = tree.rows_to(poles[gaps.argmax()])
    return Piece(piece.cells, tree.cells[rows], radii[rows])


def above_anus_mm(cells: np.ndarray, midline: float) -> np.ndarray:
    """Least for the cells that lie lowest and nearest the midline: a cecum or a sigmoid loop can hang as low."""
    sideways_mm = np.maximum(CELL_MM * np.abs(cells[..., 2] - midline) - MIDLINE_MM, 0)
    return CELL_MM * cells[..., 0] + _SIDEWAYS_WEIGHT * sideways_mm


def find_pieces(radius_mm: np.ndarray, midline: float) -> list[Piece]:
    """The largest pieces. `radius_mm` is each cell's distance to the wall, and `midline` the x of the patient's."""
    core = radius_mm > min(CORE_MM, radius_mm.max() / 2)
    parts = sorted(components(core.view(np.uint8).ravel(), flat_steps(core), 1), key=len, reverse=True)
    parts = [part for part in parts[:_MAX_PIECES] if len(part) >= min(_MIN_PIECE_CELLS, len(parts[0]))]
    each = [np.column_stack(np.unravel_index(part, core.shape)) for part in parts]
    heights = [above_anus_mm(cells, midline) for cells in each]
    lowest = int(np.argmin([own.min() for own in heights]))
    pieces = []
    for n, cells in enumerate(each):
        tip = cells[heights[n].argmin()] if n == lowest else _piece_from(cells[0], cells, radius_mm).route[-1]
        pieces.append(_piece_from(tip, cells, radius_mm))
    return pieces
