"""From a scan and its lumen to one mark for each mass."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from napari_polypcad.ct.colon.centreline import Centreline, find_centreline
from napari_polypcad.ct.masses.bodies import tumour_bodies
from napari_polypcad.ct.masses.cells import CELL_MM, Cells, cells_of
from napari_polypcad.ct.masses.closures import closed_places, closing_bodies
from napari_polypcad.ct.masses.looking import tumour_logits
from napari_polypcad.ct.masses.measuring import lump_extent, ring_extent
from napari_polypcad.ct.masses.pools import untagged_pools
from napari_polypcad.ct.masses.tumours import Outlines, Tumour
from napari_polypcad.ct.scan import Grid, Scan, Triple, triple
from napari_polypcad.ct.segmentation.lumen import Lumen

_TOUCHING_MM = 4
"""From the middle of the outline's outer cells. A lesion whose edge comes this near is a lobule or a shoulder of the
mass. A wider reach would spare a saddle some second marks, but hide separate polyps beside it."""
_CELL_CORNER_MM = CELL_MM * np.sqrt(3) / 2  # from its middle
_SMALLEST_LUMP_MM = 28
"""A smaller lump on one side of the wall is left to the search for polyps, which measures it better."""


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

    def _distances_mm(self, points_lps_mm: ArrayLike) -> np.ndarray:
        return self._core.query(np.reshape(points_lps_mm, (-1, 3)))[0]

    def holds(self, points_lps_mm: ArrayLike) -> np.ndarray:
        """Whether each of the (n, 3) points lies within its outline."""
        return self._distances_mm(points_lps_mm) <= _CELL_CORNER_MM

    def touches(self, centres_lps_mm: ArrayLike, sizes_mm: ArrayLike) -> np.ndarray:
        """Whether each of n round lesions, with centres (n, 3), lies in the mass or reaches it."""
        return self._distances_mm(centres_lps_mm) < np.divide(sizes_mm, 2) + _TOUCHING_MM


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


def _outlines(cells: Cells, lumen: Lumen) -> Outlines:
    logits, traits = tumour_logits(cells.planes)
    logits[untagged_pools(cells, lumen.materials)] = -np.inf
    return Outlines(cells, logits, traits)


def _centreline_through(tumours: list[Tumour], grid: Grid, lumen: Lumen) -> Centreline:
    return find_centreline(lumen, [grid.to_lps(each.body) for each in tumours if each.is_ring and each.is_flagged])


def _tumours_at_closures(outlines: Outlines, centreline: Centreline, known: list[Tumour]) -> list[Tumour]:
    """The flagged ones, where none of the `known` tumours is flagged already."""
    bodies = closing_bodies(outlines.logits, closed_places(centreline, outlines.cells.grid))
    found = filter(None, map(outlines.tumour_at_closure, bodies))
    flagged = [tumour for tumour in known if tumour.is_flagged]
    return [tumour for tumour in found if tumour.is_flagged and not any(map(tumour.holds, flagged))]


def find_centreline_and_masses(scan: Scan, lumen: Lumen) -> tuple[Centreline, list[Mass]]:
    """Find annular, obstructing, saddle-shaped and bulging cancers, and trace the colon through them.

    A network outlines tumour in the whole abdomen. Each outline that meets the searched lumen is a mass. The two
    results need each other: a cancer shows where a closed colon runs, and the centreline shows where a faint outline
    closes the colon, and helps to measure it.

    Parameters
    ----------
    scan : Scan
    lumen : Lumen
        Of `scan`.

    Returns
    -------
    centreline : Centreline
    masses : list of Mass
        One for each lesion, best first, with some doubtful ones below FLAGGED_SCORE.
    """
    cells = cells_of(scan, lumen)
    outlines = _outlines(cells, lumen)
    tumours = list(filter(None, map(outlines.tumour, tumour_bodies(outlines.logits, outlines.traits))))
    centreline = _centreline_through(tumours, cells.grid, lumen)
    # A colon that was not insufflated is closed all along.
    closing = _tumours_at_closures(outlines, centreline, tumours) if lumen.is_colonography else []
    if closing:
        tumours = [tumour for tumour in tumours if not any(other.holds(tumour) for other in closing)]
        centreline = _centreline_through(closing + tumours, cells.grid, lumen)
    tumours = sorted([*closing, *map(outlines.to_its_edge, tumours)], key=lambda tumour: -tumour.score)
    masses = (_mass(tumour, cells.grid, centreline) for tumour in tumours)
    return centreline, [mass for mass in masses if mass.is_ring or mass.size_mm >= _SMALLEST_LUMP_MM]
