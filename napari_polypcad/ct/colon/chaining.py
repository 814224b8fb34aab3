"""Put the pieces of a broken colon in order, by anatomy.

A chain gains by the bowel that it covers, and by running as a colon does: up the patient's left, across, and down
the right. It pays for each gap. An end that is cut off by missing slices goes on at another such end, not through
tissue. Gains and costs are in mm of wide colon.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from napari_polypcad.ct.colon.pieces import ILEUM_MM, MIDLINE_MM, End, Piece, above_anus_mm
from napari_polypcad.ct.segmentation.cores import CELL_MM
from napari_polypcad.parallel.compiled import kernel

_MM_A_STEP = CELL_MM / 1.5
"""A route by faces is half as long again as the line that it follows."""
_WORTHLESS_SHARE, _FULL_SHARE = 0.3, 1.5
"""Of the ileum's radius: a thread of bowel is worth nothing, and beyond colon's width it is worth no more."""
_TURN_WEIGHT, _TURN_RADIUS_MM = 0.35, 100
"""The gain for each mm around the abdomen's middle in the right sense, at this radius or more."""
_MIRRORED_COST = 150
"""A colon that runs the other way round is rare, but so is a file with its sides swapped."""
_GAP_COST, _TISSUE_DOUBLING_MM, _UNIMAGED_DOUBLING_MM = 0.3, 24, 60
"""A gap costs the first for each mm, twice that for each mm at the given length, and so on."""
_SWERVE_COST = 25
"""For leaving an end at a right angle: a neighbouring loop is often nearer than the far side of a tumour."""
_MISMATCH_COST = 120
"""For joining a cut end to one that is not."""
_START_WEIGHT = 1.5
"""For each mm that a chain starts above the lowest end."""
_CLOSE_CALL = 30
"""A chain that scores within this of the best could as well be the true one."""
_SAME_PLACE_MM = 150
"""A piece that all close chains put within this of one distance is in one segment, give or take."""


@dataclass(frozen=True, eq=False)
class Chained:
    """A piece in its place, turned to run from the rectum on."""

    piece: Piece
    first: End
    last: End
    beads: np.ndarray
    """(n, 3) cells of narrow lumen on the way to it from the piece before."""
    is_sure: bool
    """Whether every chain that is about as good has it in about this place."""
    follows_surely: bool
    """Whether they all have it right after the same piece, in this direction."""


def _gap_cost(gap_mm: np.ndarray, doubling_mm: float) -> np.ndarray:
    return _GAP_COST * gap_mm * (1 + gap_mm / doubling_mm)


def _gaps(ends: list[End], beads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cost between each two ends, and the predecessors on the way, among the ends and then the beads.

    Since a long gap costs more than two short ones, the cheapest way hops from bead to bead.
    """
    count = len(ends)
    cells = np.concatenate([[end.cell for end in ends], beads])
    radii = np.concatenate([[end.radius_mm for end in ends], np.zeros(len(beads))])
    gap_mm = np.maximum(CELL_MM * cdist(cells, cells) - radii - radii[:, None], 1)
    towards = cells - cells[:count, None]
    cosines = np.einsum("nmi,ni->nm", towards, [end.heading for end in ends]) / (np.linalg.norm(towards, axis=2) + 1e-6)
    swerves = np.zeros(gap_mm.shape)
    swerves[:count] = _SWERVE_COST * (1 - cosines)
    hops = _gap_cost(gap_mm, _TISSUE_DOUBLING_MM) + swerves + swerves.T
    costs, before = np.empty((count, count)), np.empty((count, len(cells)), int)
    for n in range(count):
        # No way leads on through another end.
        onward = hops * ((np.arange(len(cells)) >= count) | (np.arange(len(cells)) == n))[:, None]
        totals, before[n] = dijkstra(onward, indices=n, return_predecessors=True)
        costs[n] = totals[:count]
    is_cut = np.array([end.is_cut for end in ends])
    costs += _MISMATCH_COST * (is_cut != is_cut[:, None])
    both_cut = is_cut & is_cut[:, None]
    costs[both_cut] = _gap_cost(gap_mm[:count, :count], _UNIMAGED_DOUBLING_MM)[both_cut]
    before[:, :count][both_cut] = -1
    return costs, before


def _turn_mm(route: np.ndarray, middle: np.ndarray) -> float:
    """How far a route runs around the middle of the abdomen, seen from the front, in the colon's sense."""
    z, _, x = CELL_MM * (route - middle).T
    swept = x[1:] * np.diff(z) - z[1:] * np.diff(x)
    return float(np.sum(swept / np.maximum(np.hypot(z, x)[1:], _TURN_RADIUS_MM)))


@kernel
def _best_chain(gains: np.ndarray, starts: np.ndarray, gaps: np.ndarray) -> tuple[float, list[int]]:
    """Held and Karp's search. Way 2n is piece n forwards and 2n + 1 backwards; `gaps` is from way to way."""
    ways = len(gains)
    score = np.full((1 << ways // 2, ways), -np.inf)
    before = np.full(score.shape, -1)
    for way in range(ways):
        score[1 << way // 2, way] = gains[way] - starts[way]
    for used in range(len(score)):
        for way in range(ways):
            for onward in range(ways if score[used, way] > -np.inf else 0):
                more = used | 1 << onward // 2
                total = score[used, way] - gaps[way, onward] + gains[onward]
                if more != used and total > score[more, onward]:
                    score[more, onward], before[more, onward] = total, way
    used, way = divmod(int(score.argmax()), ways)
    best, chain = score[used, way], [way]
    while before[used, way] >= 0:
        used, way = used ^ 1 << way // 2, before[used, way]
        chain.append(way)
    return best, chain[::-1]


def _close_chains(worth: np.ndarray, turns: np.ndarray, starts: np.ndarray, gaps: np.ndarray) -> list[list[int]]:
    """The best chain, and after it those that do about as well without one of its links."""
    usual, mirrored = (_best_chain(worth + sense * turns, starts, gaps) for sense in (1, -1))
    chains = [usual, (mirrored[0] - _MIRRORED_COST, mirrored[1])]
    gains = worth + (turns if chains[0][0] >= chains[1][0] else -turns)
    handicap = 0 if chains[0][0] >= chains[1][0] else _MIRRORED_COST
    best_score, best = max(chains)
    for link in itertools.pairwise(best):
        without = gaps.copy()
        without[link] = np.inf
        score, chain = _best_chain(gains, starts, without)
        chains.append((score - handicap, chain))
    return [best, *(chain for score, chain in chains if score > best_score - _CLOSE_CALL)]


def chain_pieces(pieces: list[Piece], beads: np.ndarray, seen: np.ndarray, midline: float) -> list[Chained]:
    """The pieces that make a colon, from the rectum on.

    Parameters
    ----------
    pieces : list of Piece
    beads : (n, 3) ndarray
        Cells of lumen that is too narrow to be a piece.
    seen : bool ndarray
        Whether each cell was imaged.
    midline : float
        The x of the patient's middle, in cells.
    """
    ways = [way for piece in pieces for way in (piece, piece.reversed())]
    lasts = [way.end(seen) for way in ways]
    opposite = np.arange(len(ways)) ^ 1
    costs, before = _gaps(lasts, beads)
    heights = np.concatenate([piece.route[:, 0] for piece in pieces])
    middle = np.array([(heights.min() + heights.max()) / 2, 0, midline])
    widths = [np.minimum(way.radii_mm / ILEUM_MM, _FULL_SHARE) - _WORTHLESS_SHARE for way in ways]
    starts_mm = above_anus_mm(np.array([way.route[0] for way in ways]), midline)
    gaps = np.ascontiguousarray(costs[:, opposite])
    lowest = int(starts_mm.argmin())
    if not lasts[lowest ^ 1].is_cut and CELL_MM * abs(ways[lowest].route[0, 2] - midline) < MIDLINE_MM:
        gaps[:, [lowest, lowest ^ 1]] = np.inf  # nothing comes before the anus
    best, *rivals = _close_chains(
        worth=_MM_A_STEP * np.array([width.sum() for width in widths]),
        turns=_TURN_WEIGHT * np.array([_turn_mm(way.route, middle) for way in ways]),
        starts=_START_WEIGHT * (starts_mm - starts_mm.min()),
        gaps=gaps,
    )

    def places_mm(chain: list[int]) -> dict[int, float]:
        """How far along the chain each end lies."""
        edges = np.cumsum([0, *(_MM_A_STEP * len(ways[way].route) for way in chain)])
        return dict(zip(opposite[chain], edges[:-1], strict=True)) | dict(zip(chain, edges[1:], strict=True))

    own_places, rival_places = places_mm(best), [places_mm(rival) for rival in rivals]
    chained = []
    for n, way in enumerate(best):
        hops = []
        at = before[best[n - 1], opposite[way]] if n else -1
        while at >= len(ways):
            hops.append(at - len(ways))
            at = before[best[n - 1], at]
        shifts_mm = [abs(rival.get(end, np.inf) - own_places[end]) for rival in rival_places for end in (way, way ^ 1)]
        chained.append(
            Chained(
                piece=ways[way],
                first=lasts[way ^ 1],
                last=lasts[way],
                beads=beads[hops[::-1]],
                is_sure=max(shifts_mm, default=0) < _SAME_PLACE_MM,
                follows_surely=max(shifts_mm, default=0) < _SAME_PLACE_MM / 4,
            )
        )
    return chained
