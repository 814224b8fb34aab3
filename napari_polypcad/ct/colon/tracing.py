"""The route from rectum to cecum on a grid of cells: through the pieces in order, and across the gaps between."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.colon.chaining import Chained, chain_pieces
from napari_polypcad.ct.colon.pieces import ILEUM_MM, Piece, find_pieces, step_cost, to_the_cecum
from napari_polypcad.ct.colon.plugs import through_plugs
from napari_polypcad.ct.colon.routes import cheapest_routes
from napari_polypcad.ct.scan import box_around, corner_of
from napari_polypcad.ct.segmentation.cores import CELL_MM

_BLOCK_CELLS, _MAX_BEADS = 4, 300
"""Narrow lumen is known by one cell in each block."""
_TISSUE_COST, _BRIDGE_ROOM_CELLS, _BRIDGE_WIDTH_MM = 0.1, 4, 5.0
"""A bridge follows whatever thread of lumen is left. Wider lumen is no cheaper, or it would double back through it."""
_WIDE_QUANTILE, _COLON_MM, _MAYBE_COLON_MM = 0.8, 1.5 * ILEUM_MM, 1.2 * ILEUM_MM
"""Where some piece is plainly colon, those after the last that may be are ileum."""
_SURE_COLLAPSE_MM, _SURE_UNIMAGED_MM = 70, 25
"""Across a longer hop, the colon may wind in a way that makes distances beyond it wrong."""
_WILD_COLLAPSE_MM = 130
"""Across a longer hop, even the order of the pieces is a guess."""


@dataclass(frozen=True, eq=False)
class Trace:
    """Each array has a row for each cell of the route."""

    cells: np.ndarray
    in_cut: np.ndarray
    """Whether it is on the way between two ends that were cut off."""
    is_placed: np.ndarray
    """Whether its place in the order of the colon is sure."""
    is_measured: np.ndarray
    """Whether the whole way to it from the start is sure."""
    starts_cut: bool

    def at(self, rows: np.ndarray) -> "Trace":
        return Trace(self.cells[rows], self.in_cut[rows], self.is_placed[rows], self.is_measured[rows], self.starts_cut)


def _beads(radius_mm: np.ndarray, pieces: list[Piece]) -> np.ndarray:
    """(n, 3) cells of the lumen that lies apart from every piece."""
    blocks = np.zeros(np.array(radius_mm.shape) // _BLOCK_CELLS + 1, bool)
    for piece in pieces:
        blocks[tuple(piece.cells.T // _BLOCK_CELLS)] = True
    cells = np.column_stack(np.unravel_index(np.flatnonzero(radius_mm > 0), radius_mm.shape))
    cells = cells[~ndimage.binary_dilation(blocks)[tuple(cells.T // _BLOCK_CELLS)]]
    cells = cells[np.argsort(-radius_mm[tuple(cells.T)], kind="stable")]
    _, deepest = np.unique(cells // _BLOCK_CELLS, axis=0, return_index=True)
    return cells[deepest[:: len(deepest) // _MAX_BEADS + 1]]


def _line(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return np.linspace(start, end, int(np.abs(end - start).max()) + 2)[1:]


def _hop(radius_mm: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The cells after `start`, up to `end`."""
    box = box_around((start + end) / 2, np.abs(start - end) / 2 + _BRIDGE_ROOM_CELLS, radius_mm.shape)
    corner, radii = corner_of(box), radius_mm[box]
    cost = np.where(radii > 0, step_cost(np.minimum(radii, _BRIDGE_WIDTH_MM)), _TISSUE_COST)
    # All routes by faces are equally long, so the straightest is favoured.
    offsets = np.moveaxis(np.indices(radii.shape), 0, -1) + corner - start
    aside = np.linalg.norm(np.cross(offsets, end - start), axis=-1) / (np.linalg.norm(end - start) + 1)
    tree = cheapest_routes(cost * (1 + aside / _BRIDGE_ROOM_CELLS), start - corner)
    return tree.cells[tree.rows_to(int(np.abs(tree.cells + corner - end).sum(axis=1).argmin()))[1:]] + corner


def _without_ileum(chain: list[Chained], radius_mm: np.ndarray) -> list[Chained]:
    widths = [np.quantile(link.piece.radii_mm, _WIDE_QUANTILE) for link in chain]
    if max(widths) <= _COLON_MM:
        return chain
    last = max(n for n, width in enumerate(widths) if width > _MAYBE_COLON_MM)
    return [*chain[:last], replace(chain[last], piece=to_the_cecum(chain[last].piece, radius_mm))]


def _routes(chain: list[Chained]) -> list[np.ndarray]:
    """Each piece's route, without the tips that curl into a corner where another piece goes on."""
    routes = []
    for link in chain:
        route = link.piece.route
        first = len(route) - 1 - link.piece.reversed().last_row() if link is not chain[0] else 0
        last = link.piece.last_row() if link is not chain[-1] else len(route) - 1
        routes.append(route[min(first, last) : last + 1])
    return routes


def trace_colon(radius_mm: np.ndarray, seen: np.ndarray, midline: float, plugs: Sequence[np.ndarray]) -> Trace:
    """Trace the colon from the rectum on.

    Parameters
    ----------
    radius_mm : ndarray
        Each cell's distance to the wall, and 0 in tissue.
    seen : bool ndarray
        Whether each cell was imaged.
    midline : float
        The x of the patient's middle, in cells.
    plugs : sequence of (n, 3) ndarray
        Places, in cells, that fill each cancer which goes all round the colon.
    """
    pieces = find_pieces(radius_mm, midline)
    beads = _beads(radius_mm, pieces) if len(pieces) > 1 else np.empty((0, 3), int)
    chain = _without_ileum(chain_pieces(pieces, beads, seen, midline), radius_mm)
    routes = _routes(chain)
    crossings = [
        np.array([before[-1], *link.beads, after[0]], int)
        for (before, after), link in zip(itertools.pairwise(routes), chain[1:], strict=True)
    ]
    # A cancer at the end of the gas can reach beyond the grid.
    plugs = [np.clip(plug, 1, np.subtract(radius_mm.shape, 2)) for plug in plugs]
    crossings = through_plugs(crossings, routes, plugs)

    parts: list[tuple[np.ndarray, bool, bool, bool]] = []
    is_measured, is_tame = True, True
    for n, link in enumerate(chain):
        is_measured &= link.follows_surely
        if n:
            before, stops = chain[n - 1].last, crossings[n - 1]
            hops_mm = CELL_MM * np.linalg.norm(np.diff(stops, axis=0), axis=1)
            hops_mm[0] -= before.radius_mm
            hops_mm[-1] -= link.first.radius_mm
            in_cut = before.is_cut and link.first.is_cut
            is_measured &= hops_mm.max() < (_SURE_UNIMAGED_MM if in_cut else _SURE_COLLAPSE_MM)
            is_measured &= before.is_cut == link.first.is_cut
            is_tame &= in_cut or hops_mm.max() < _WILD_COLLAPSE_MM
            for start, end in itertools.pairwise(stops):
                bridge = _line(start, end) if in_cut else _hop(radius_mm, start, end)
                parts.append((bridge, in_cut, link.is_sure and is_tame, is_measured))
        parts.append((routes[n], False, link.is_sure and is_tame, is_measured))
    stretches, *flags = zip(*parts, strict=True)
    in_cut_at, is_placed_at, is_measured_at = np.repeat(flags, [len(cells) for cells in stretches], axis=1)
    starts_cut = chain[0].piece.reversed().has_cut_tip(seen)
    return Trace(np.concatenate(stretches), in_cut_at, is_placed_at, is_measured_at, starts_cut)
