"""From a lumen and its centreline to one mark for each mass."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.masses.bodies import outline_body
from napari_polypcad.ct.masses.bundles import find_bundles
from napari_polypcad.ct.masses.cells import Cells, cells_beyond, cells_of
from napari_polypcad.ct.masses.chords import find_chords
from napari_polypcad.ct.masses.judging import score
from napari_polypcad.ct.masses.measuring import SADDLE, measure
from napari_polypcad.ct.scan import Scan, Triple, triple
from napari_polypcad.ct.segmentation.lumen import Lumen

FLAGGED_SCORE = 0.5
_LISTED_SCORE = 0.2
_COVERED_MM = 8
"""From the core: a polyp candidate this near is a lobule or a shoulder of the mass."""
_SAME_MASS_SHARE, _SAME_MASS_MM = 0.15, 110
"""A thickening with this much of its core covered by a better one, this near along the colon, is a part of that."""
_OPEN_MM, _WITHIN_MM, _CLOSED_MM = 5.0, 20, 5
"""A blind end is lumen of the first radius that, within the second, closes for at least the third."""
_CECUM_AFTER_MM, _CECUM_HANGS_MM, _ASCENDING_MM = 900, 50, 300
"""An end this far along, that hangs so far below the stretch before it, is the cecum."""
_LEVEL_COSINE, _WATER_HU = 0.85, 30
"""A flat face that looks straight up, on something no denser than water, is a level of untagged fluid."""
_MAX_BUNDLES = 16


@dataclass(frozen=True, eq=False)
class Mass:
    centre_lps_mm: Triple
    size_mm: float
    """The length along the colon; for a saddle, the length or the width, whichever is larger."""
    score: float
    """From FLAGGED_SCORE on, every sign of a cancer holds."""
    shape: str
    """"annular", "obstructing" or "saddle"."""
    station_mm: float
    """Its middle along the centreline."""
    axis_lps: Triple
    """The unit vector towards the lumen from which it is best seen."""
    ends_lps_mm: np.ndarray
    """(2, 3): the ends of its size."""
    surface_lps_mm: np.ndarray
    """(n, 3) points of the lumen that lie on it."""
    core_lps_mm: np.ndarray
    """(m, 3) points within it."""
    features: dict[str, float]

    @cached_property
    def _core(self) -> KDTree:
        return KDTree(self.core_lps_mm, balanced_tree=False)

    def covers(self, points_lps_mm: np.ndarray) -> np.ndarray:
        """Whether each of (n, 3) points lies in the mass or on it."""
        return np.isfinite(self._core.query(np.reshape(points_lps_mm, (-1, 3)), distance_upper_bound=_COVERED_MM)[0])


def _masses_in(cells: Cells, centreline: Centreline, lumen: Lumen, *, blind: bool) -> Iterator[Mass]:
    for bundle in itertools.islice(find_bundles(find_chords(cells, blind=blind)), 1 if blind else _MAX_BUNDLES):
        body = outline_body(bundle, cells)
        if body is None or len(body.surface) == 0:
            continue
        facing = body.normals.mean(axis=0)
        if -facing @ lumen.materials.gravity > _LEVEL_COSINE and body.hu < _WATER_HU:
            continue
        found = measure(bundle, body, cells, centreline, blind=blind)
        is_saddle = found.shape == SADDLE
        yield Mass(
            centre_lps_mm=triple(cells.grid.to_lps((found.ends if blind else body.core).mean(axis=0))),
            size_mm=found.size_mm,
            score=score(found, blind=blind),
            shape=found.shape,
            station_mm=centreline.length_mm - found.from_end_mm,
            axis_lps=triple((unit(facing) if is_saddle else -bundle.direction)[::-1]),
            ends_lps_mm=cells.grid.to_lps(found.ends),
            surface_lps_mm=cells.grid.to_lps(cells.rim[body.surface]),
            core_lps_mm=cells.grid.to_lps(body.core),
            features=found.features(),
        )


def _blind_ends(centreline: Centreline) -> list[int]:
    """The last wide stations before the lumen closes. Gas comes from the anus, so only that side of a block has any."""
    is_closed = ndimage.binary_opening((centreline.radius_mm == 0) & centreline.imaged, np.ones(_CLOSED_MM))
    stops = np.flatnonzero(is_closed[1:] & ~is_closed[:-1]).tolist()
    heights = centreline.points_lps_mm[-_ASCENDING_MM:, 2]
    if not (centreline.length_mm > _CECUM_AFTER_MM and heights[-1] < heights.max() - _CECUM_HANGS_MM):
        stops.append(len(is_closed) - 1)
    wide = np.flatnonzero(centreline.radius_mm >= _OPEN_MM)
    ends = [(int(wide[wide <= stop].max(initial=-_WITHIN_MM)), stop) for stop in stops]
    return [end for end, stop in ends if stop - end < _WITHIN_MM and end > 0]


def _is_part_of(part: Mass, mass: Mass) -> bool:
    apart_mm = abs(mass.station_mm - part.station_mm)
    if apart_mm < mass.size_mm / 2:
        return True
    return bool(apart_mm < _SAME_MASS_MM and mass.covers(part.core_lps_mm[::5]).mean() > _SAME_MASS_SHARE)


def find_masses(scan: Scan, lumen: Lumen, centreline: Centreline) -> list[Mass]:
    """Find annular, obstructing and saddle-shaped cancers.

    Thick soft tissue that stands in the lumen is found by the chords that cross it, outlined, measured, and judged
    by the signs that a radiologist uses. Where the lumen ends short of the cecum, the tissue beyond is examined too.

    Parameters
    ----------
    scan : Scan
    lumen : Lumen
        Of `scan`.
    centreline : Centreline
        Of `lumen`.

    Returns
    -------
    list of Mass
        One for each lesion, best first, with some doubtful ones below FLAGGED_SCORE. A scan that is no
        colonography has none.
    """
    if not lumen.is_colonography:
        return []
    found = list(_masses_in(cells_of(lumen, centreline), centreline, lumen, blind=False))
    flagged = [mass for mass in found if mass.score >= FLAGGED_SCORE]
    for station in _blind_ends(centreline):
        here = centreline.points_lps_mm[station]
        if not any(np.linalg.norm(mass.ends_lps_mm - here, axis=1).min() < 2 * _WITHIN_MM for mass in flagged):
            found += _masses_in(cells_beyond(scan, lumen, centreline, station), centreline, lumen, blind=True)

    masses: list[Mass] = []
    # Among flagged ones the broadest, which was found first, has seen most of the lesion.
    for mass in sorted(found, key=lambda mass: -min(mass.score, FLAGGED_SCORE)):
        if mass.score >= _LISTED_SCORE and not any(_is_part_of(mass, better) for better in masses):
            masses.append(mass)
    return sorted(masses, key=lambda mass: -mass.score)
