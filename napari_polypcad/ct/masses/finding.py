"""From a scan and its lumen to one mark for each mass."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from napari_polypcad.ct.colon.centreline import Centreline, find_centreline
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.masses.bodies import tumour_bodies
from napari_polypcad.ct.masses.cells import CELL_MM, DENSITY, HU_A_DENSITY, LUMEN, Cells, cells_of, is_at_wall
from napari_polypcad.ct.masses.looking import tumour_logits
from napari_polypcad.ct.masses.measuring import lump_extent, ring_extent
from napari_polypcad.ct.masses.network import RING_CELLS
from napari_polypcad.ct.masses.pools import untagged_pools
from napari_polypcad.ct.scan import Grid, Scan, Triple, triple
from napari_polypcad.ct.segmentation.lumen import Lumen

FLAGGED_SCORE = 0.5
_COVERED_MM = 6
"""From the outline: a polyp candidate this near is a lobule or a shoulder of the mass.
Following a faint edge further would spare a saddle some second marks, but hide separate polyps beside it."""
_FACE_CELLS, _FLAGGED_LOGIT = 20, 0.5
"""A mass is flagged if so many of its cells at the wall reach this logit. An organ nearby has few there."""
_WALL_BETWEEN_CELLS = 0.8
"""A step in the share of lumen, where a wall runs between two cells and through neither."""
_FATTY_HU = -30
"""An outline that is mostly below this is a lipoma or the ileocecal valve."""
_SMALLEST_LUMP_MM = 28
"""A smaller lump on one side of the wall is left to the search for polyps, which measures it better."""


@dataclass(frozen=True, eq=False)
class Tumour:
    """An outline that is not yet measured."""

    body: np.ndarray
    """(n, 3) cells."""
    face: np.ndarray
    """(m, 3): those that lie at the wall."""
    normals: np.ndarray
    """(m, 3), from the face into the lumen."""
    is_ring: bool
    hu: float
    face_logit: float

    @property
    def score(self) -> float:
        return float(expit(self.face_logit - _FLAGGED_LOGIT))


@dataclass(frozen=True, eq=False)
class Mass:
    centre_lps_mm: Triple
    size_mm: float
    """For a ring, the length along the colon; otherwise the length or the width, whichever is larger."""
    score: float
    """From 0 to 1. It is flagged from FLAGGED_SCORE on."""
    is_ring: bool
    """Whether it goes all round, as annular and obstructing cancers do."""
    axis_lps: Triple
    """The unit vector towards the lumen from which it is best seen."""
    ends_lps_mm: np.ndarray
    """(2, 3): the ends of its size."""
    surface_lps_mm: np.ndarray
    """(n, 3) points where it meets the lumen."""
    core_lps_mm: np.ndarray
    """(m, 3) points within it."""
    features: dict[str, float]

    @cached_property
    def _core(self) -> KDTree:
        return KDTree(self.core_lps_mm, balanced_tree=False)

    def covers(self, points_lps_mm: np.ndarray) -> np.ndarray:
        """Whether each of (n, 3) points lies in the mass or on it."""
        return np.isfinite(self._core.query(np.reshape(points_lps_mm, (-1, 3)), distance_upper_bound=_COVERED_MM)[0])


def _face(body: np.ndarray, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The cells of a body that lie at the wall, and their normals into the lumen."""
    lumen = cells.planes[LUMEN]
    ahead, behind = (sample_points(lumen, body[:, None] + way * np.eye(3)) for way in (1, -1))
    own = lumen[*body.T]
    is_face = is_at_wall(own) | (np.maximum(ahead, behind).max(axis=1) - own > _WALL_BETWEEN_CELLS)
    return body[is_face], (ahead - behind)[is_face]


def _tumour(body: np.ndarray, cells: Cells, logits: np.ndarray, ring_logits: np.ndarray) -> Tumour | None:
    """None if the outline hardly meets the lumen, or is fat."""
    face, normals = _face(body, cells)
    hu = HU_A_DENSITY * float(np.median(cells.planes[DENSITY, *body.T]))
    if len(face) < _FACE_CELLS or hu < _FATTY_HU:
        return None
    is_ring = bool(ring_logits[*(body // RING_CELLS).T].mean() > 0)
    return Tumour(body, face, normals, is_ring, hu, face_logit=float(np.sort(logits[*face.T])[-_FACE_CELLS]))


def _mass(tumour: Tumour, grid: Grid, centreline: Centreline) -> Mass:
    if tumour.is_ring:
        route, in_lumen = grid.to_index(centreline.points_lps_mm), centreline.radius_mm > 0
        extent = ring_extent(tumour.body, tumour.face, tumour.normals, route, in_lumen)
    else:
        extent = lump_extent(tumour.body, tumour.normals)
    centre, ml = tumour.body.mean(axis=0), len(tumour.body) * CELL_MM**3 / 1000
    return Mass(
        centre_lps_mm=triple(grid.to_lps(centre)),
        size_mm=extent.size_mm,
        score=tumour.score,
        is_ring=tumour.is_ring,
        axis_lps=triple(extent.towards_lumen[::-1]),
        ends_lps_mm=grid.to_lps(centre + np.outer([-1, 1], extent.along) * extent.size_mm / CELL_MM / 2),
        surface_lps_mm=grid.to_lps(tumour.face),
        core_lps_mm=grid.to_lps(tumour.body),
        features={"mass_hu": tumour.hu, "mass_ml": ml, "mass_face_logit": tumour.face_logit},
    )


def _outline_tumours(cells: Cells, lumen: Lumen) -> list[Tumour]:
    logits, ring_logits = tumour_logits(cells.planes)
    logits[untagged_pools(cells, lumen.materials)] = -np.inf
    found = (_tumour(body, cells, logits, ring_logits) for body in tumour_bodies(logits))
    return [tumour for tumour in found if tumour]


def find_centreline_and_masses(scan: Scan, lumen: Lumen) -> tuple[Centreline, list[Mass]]:
    """Find annular, obstructing, saddle-shaped and bulging cancers, and trace the colon through them.

    A network outlines tumour in the whole abdomen. Each outline that meets the searched lumen is a mass. The two
    results need each other: a cancer shows where a closed colon runs, and the centreline helps to measure it.

    Parameters
    ----------
    scan : Scan
    lumen : Lumen
        Of `scan`.

    Returns
    -------
    centreline : Centreline
    masses : list of Mass
        One for each lesion, best first, with some doubtful ones below FLAGGED_SCORE. A scan that is no
        colonography has none.
    """
    if not lumen.is_colonography:
        return find_centreline(lumen), []
    cells = cells_of(scan, lumen)
    tumours = sorted(_outline_tumours(cells, lumen), key=lambda tumour: -tumour.score)
    rings = [tumour for tumour in tumours if tumour.is_ring and tumour.score >= FLAGGED_SCORE]
    centreline = find_centreline(lumen, [cells.grid.to_lps(ring.body) for ring in rings])
    masses = (_mass(tumour, cells.grid, centreline) for tumour in tumours)
    return centreline, [mass for mass in masses if mass.is_ring or mass.size_mm >= _SMALLEST_LUMP_MM]
