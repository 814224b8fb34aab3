"""From the scored table of candidates to one ranked candidate a lesion."""

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit

from napari_polypcad.ct.candidates.finding import CandidateTable
from napari_polypcad.ct.candidates.patches import HISTOGRAM_BINS
from napari_polypcad.ct.candidates.surface import Surface
from napari_polypcad.ct.masses import FLAGGED_SCORE, Mass
from napari_polypcad.ct.model.scoring import Model
from napari_polypcad.ct.scan import Grid, Triple, triple

Kind = Literal["polyp", "mass"]
MAX_CANDIDATES = 300
MASS_FROM_MM = 30.0
"""C-RADS calls a lesion of this size a mass."""
_SURE_SCORE = 0.9999  # a flagged mass comes first, and stays flagged however high the reader sets the operating point
_PLAIN_MASS_SCORE, _SURE_POLYP_SCORE = 0.8, 0.95
"""A mass below the first may be several polyps on thick folds, so those that reach the second keep their marks."""
_DISTINCT_POLYP_SCORE, _DISTINCT_POLYP_MM = 0.8, 20.0
"""A mark with this score, and below this size, is a polyp of its own unless its middle lies in the mass. What the
search for polyps finds of a cancer beyond its outline is fainter or larger."""
_MIDDLE_MM = 4.0  # the width of what counts as a large lesion's middle
_MASS_EXCESS_MM = 4.5
"""How much larger a lump can come out as a mass, which is measured on cells of 3 mm, than as a polyp."""
# These were chosen on planted polyps, to leave one mark on each.
_PEER_LOGITS = 1.5  # outlines of a lesion that score within this of its best have a say in its centre and size
_PEER_SIZE_SHARE, _LOBULATED_FROM_MM = 0.75, 13.0  # of the largest of them, if that is so large
_OVERLAP_MARGIN_MM = 1.5
_FRINGE_SHARE, _FRINGE_FROM_MM = 0.15, 10.0
"""A faint outline within this share of a large lesion's size of it is its stalk, its foot or a fold that it lifts."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """One possible lesion. Positions and directions are DICOM patient coordinates, (x, y, z) in mm."""

    centre_lps_mm: Triple
    size_mm: float
    """The largest diameter, without a stalk."""
    score: float
    """From 0 to 1. It ranks candidates, and is no probability."""
    axis_lps: Triple
    """The unit vector out of the wall."""
    features: dict[str, float]
    histograms: np.ndarray
    """(2, bins): the shares of the patch's and the ring's area by shape index, from −1 to 1."""
    patch_lps_mm: np.ndarray
    """(n, 3): the vertices of the piece of wall that bulges."""
    ring_lps_mm: np.ndarray
    """(n, 3): the vertices of the wall around the patch."""
    kind: Kind = "polyp"
    long_axis_lps_mm: np.ndarray | None = None
    """(2, 3): the ends of the diameter that `size_mm` measures."""


def kind_by_size(size_mm: float) -> Kind:
    return "mass" if size_mm >= MASS_FROM_MM else "polyp"


def _overlap(
    centre: np.ndarray, size: float, centres: np.ndarray, sizes: np.ndarray, is_faint: np.ndarray | None = None
) -> np.ndarray:
    """Whether the smaller of two lesions reaches a quarter of its diameter into the larger, or is a faint fringe."""
    reach = np.maximum(sizes, size) / 2 + np.minimum(sizes, size) / 4 + _OVERLAP_MARGIN_MM
    if is_faint is not None and size >= _FRINGE_FROM_MM:
        reach = np.maximum(reach, is_faint * ((size + sizes) / 2 + _FRINGE_SHARE * min(size, MASS_FROM_MM)))
    offsets = centres - centre
    return np.einsum("ij,ij->i", offsets, offsets) < reach**2


def _lowest_peer_logit(best_logit: float) -> float:
    """High scores differ widely and all mean a polyp, so there half the best will do."""
    return best_logit - max(_PEER_LOGITS, best_logit / 2)


def merge(
    centres_mm: np.ndarray, sizes_mm: np.ndarray, logits: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group the rows that outline one lesion.

    Parameters
    ----------
    centres_mm : (N, 3) ndarray
    sizes_mm : (N,) ndarray
    logits : (N,) ndarray
        Rows with −inf are passed over.

    Returns
    -------
    rows : (M,) ndarray of int
        Each lesion's best row, best lesion first, for at most MAX_CANDIDATES.
    centres_mm : (M, 3) ndarray
    sizes_mm : (M,) ndarray
    """
    unclaimed = logits > -np.inf
    rows: list[int] = []
    centres, sizes = [], []
    for best in np.argsort(-logits, kind="stable").tolist():
        if len(rows) == MAX_CANDIDATES:
            break
        if not unclaimed[best]:
            continue
        overlapping = unclaimed & _overlap(centres_mm[best], sizes_mm[best], centres_mm, sizes_mm)
        # A lobule can outscore its mass, so the extent comes from the larger of the outlines that score about as well.
        is_fainter = logits <= _lowest_peer_logit(logits[best])
        peers = np.flatnonzero(overlapping & ~is_fainter)
        if (largest_mm := sizes_mm[peers].max()) >= _LOBULATED_FROM_MM:
            peers = peers[sizes_mm[peers] > _PEER_SIZE_SHARE * largest_mm]
        weights = np.exp(logits[peers] - logits[best])
        weights /= weights.sum()
        centre, size = weights @ centres_mm[peers], float(weights @ sizes_mm[peers])
        unclaimed &= ~(overlapping | _overlap(centre, size, centres_mm, sizes_mm, is_fainter))
        rows.append(best)
        centres.append(centre)
        sizes.append(size)
    return np.array(rows, int), np.reshape(centres, (-1, 3)), np.array(sizes)


def rank(table: CandidateTable, surface: Surface, grid: Grid, model: Model) -> list[Candidate]:
    """Score every row of the table, and keep one candidate a lesion.

    Parameters
    ----------
    table : CandidateTable
    surface : Surface
        The one on which the table was found.
    grid : Grid
        Of the lumen's arrays.
    model : Model

    Returns
    -------
    candidates : list of Candidate
        Best first.
    """
    if not len(table.sizes_mm):
        return []
    columns, logits, size_factors = model.assess(table.features)
    values = np.column_stack(list(columns.values()))
    candidates = []
    for row, centre, size_mm in zip(*merge(table.centres, table.sizes_mm * size_factors, logits), strict=True):
        patch = table.patches[row]
        candidates.append(
            Candidate(
                centre_lps_mm=triple(grid.to_lps(centre)),
                size_mm=float(size_mm),
                score=float(expit(logits[row])),
                axis_lps=triple(table.axes[row, ::-1]),
                features=dict(zip(columns, values[row].tolist(), strict=True)),
                histograms=patch.histograms,
                patch_lps_mm=grid.to_lps(surface.graph.vertices[patch.vertex_ids]),
                ring_lps_mm=grid.to_lps(surface.graph.vertices[patch.ring_ids]),
                kind=kind_by_size(size_mm),
                long_axis_lps_mm=grid.to_lps(centre + np.outer([-size_mm / 2, size_mm / 2], table.long_axes[row])),
            )
        )
    return candidates


def _as_candidate(mass: Mass) -> Candidate:
    is_flagged = mass.score >= FLAGGED_SCORE
    return Candidate(
        centre_lps_mm=mass.centre_lps_mm,
        size_mm=mass.size_mm,
        score=float(np.interp(mass.score, (FLAGGED_SCORE, 1), (_SURE_SCORE, 1))) if is_flagged else mass.score,
        axis_lps=mass.axis_lps,
        features=mass.features,
        histograms=np.zeros((2, HISTOGRAM_BINS)),
        patch_lps_mm=mass.surface_lps_mm,
        ring_lps_mm=np.empty((0, 3)),
        kind="mass",
        long_axis_lps_mm=mass.ends_lps_mm,
    )


def _is_a_large_polyp(mass: Mass, candidates: list[Candidate]) -> bool:
    """Whether a sure polyp just under the size of a mass is the same lump, measured more finely."""
    return not mass.is_ring and any(
        candidate.score >= _SURE_POLYP_SCORE
        and mass.size_mm - _MASS_EXCESS_MM <= candidate.size_mm < MASS_FROM_MM
        and mass.touches(candidate.centre_lps_mm, _MIDDLE_MM).all()
        for candidate in candidates
    )


def with_masses(candidates: list[Candidate], masses: list[Mass]) -> list[Candidate]:
    """Both, best first. A flagged mass takes the place of the candidates on it, which are its lobules and shoulders."""
    masses = [mass for mass in masses if not _is_a_large_polyp(mass, candidates)]
    centres = np.reshape([candidate.centre_lps_mm for candidate in candidates], (-1, 3))
    scores = np.array([candidate.score for candidate in candidates])
    sizes_mm = np.array([candidate.size_mm for candidate in candidates])
    is_sure = (scores >= _SURE_POLYP_SCORE) & (sizes_mm < MASS_FROM_MM)
    is_distinct = (scores >= _DISTINCT_POLYP_SCORE) & (sizes_mm < _DISTINCT_POLYP_MM)
    # What is as large as a mass itself, and only touches one, may be a second cancer in the next loop.
    reaching_mm = np.where(sizes_mm < MASS_FROM_MM, sizes_mm, _MIDDLE_MM)
    is_covered = np.zeros(len(candidates), bool)
    for mass in masses:
        if mass.score >= FLAGGED_SCORE:
            is_part = np.where(is_distinct, mass.holds(centres), mass.touches(centres, reaching_mm))
            is_spared = is_sure & (mass.score < _PLAIN_MASS_SCORE)
            is_covered |= is_part & ~is_spared
    kept = itertools.compress(candidates, ~is_covered)
    return sorted([*map(_as_candidate, masses), *kept], key=lambda candidate: -candidate.score)
