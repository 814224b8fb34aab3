"""From scored bumps to one ranked candidate a lesion."""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.candidates.bumps import Bumps
from napari_polypcad.ct.candidates.surface import Surface
from napari_polypcad.ct.model.scoring import Model
from napari_polypcad.ct.scan import Grid, Triple, triple

MAX_CANDIDATES = 300
_PEER_LOGITS = 1.5


@dataclass(frozen=True, eq=False)
class Candidate:
    centre_lps_mm: Triple
    size_mm: float
    """The largest diameter, without a stalk."""
    score: float
    axis_lps: Triple
    """The unit vector out of the wall."""
    features: dict[str, float]
    histograms: np.ndarray
    patch_lps_mm: np.ndarray
    ring_lps_mm: np.ndarray


def merge(
    centres_mm: np.ndarray, sizes_mm: np.ndarray, logits: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group the bumps of each lesion. Returns each lesion's best row, centre and size, best lesion first."""
    unclaimed = np.ones(len(logits), bool)
    rows: list[int] = []
    centres, sizes = [], []
    for best in np.argsort(-logits, kind="stable").tolist():
        if len(rows) == MAX_CANDIDATES:
            break
        if not unclaimed[best]:
            continue
        overlapping = unclaimed & _overlap(centres_mm[best], sizes_mm[best], centres_mm, sizes_mm)
        # A lobule can outscore its mass, so the extent comes from the larger of the outlines that score about as well.
        good = logits[best] - _PEER_LOGITS if logits[best] < 0 else min(logits[best] - _PEER_LOGITS, logits[best] / 2)
        peers = overlapping & (logits > good)
        peers &= sizes_mm > 0.75 * sizes_mm[peers].max()
        weights = np.exp(logits[peers] - logits[best])
        centre = np.average(centres_mm[peers], axis=0, weights=weights)
        size = float(np.average(sizes_mm[peers], weights=weights))
        unclaimed &= ~(overlapping | _overlap(centre, size, centres_mm, sizes_mm))
        rows.append(best)
        centres.append(centre)
        sizes.append(size)
    return np.array(rows, int), np.reshape(centres, (-1, 3)), np.array(sizes)


def _overlap(centre: np.ndarray, size: float, centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.linalg.norm(centres - centre, axis=1) < np.maximum(sizes, size) / 2 + np.minimum(sizes, size) / 4 + 1.5


def rank(bumps: Bumps, surface: Surface, grid: Grid, model: Model) -> list[Candidate]:
    columns, size_factors = model.read_profiles(bumps.features)
    logits = model.logits(columns)
    rows, centres, sizes = merge(bumps.centres, bumps.sizes_mm * size_factors, logits)
    return [
        Candidate(
            centre_lps_mm=triple(grid.to_lps(centre)),
            size_mm=float(size),
            score=float(1 / (1 + np.exp(-logits[row]))),
            axis_lps=triple(bumps.axes[row, ::-1]),
            features={name: float(column[row]) for name, column in columns.items()},
            histograms=bumps.patches[row].histograms,
            patch_lps_mm=grid.to_lps(surface.mesh.vertices[bumps.patches[row].vertex_ids]),
            ring_lps_mm=grid.to_lps(surface.mesh.vertices[bumps.patches[row].ring_ids]),
        )
        for row, centre, size in zip(rows, centres, sizes, strict=True)
    ]
