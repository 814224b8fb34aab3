"""What a radiologist would note of a thickening: its shape, size, shoulders and surroundings."""

from dataclasses import dataclass, fields

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.masses.bodies import Body
from napari_polypcad.ct.masses.bundles import Bundle
from napari_polypcad.ct.masses.cells import RIM_CELL_MM2, Cells
from napari_polypcad.ct.segmentation.cores import CELL_ML, CELL_MM

ANNULAR, OBSTRUCTING, SADDLE = "annular", "obstructing", "saddle"

_FACE_COSINE, _MIN_FACE_CELLS = 0.55, 5
"""A shoulder is surface that faces along the colon."""
_FACE_QUANTILE = 0.75
"""A rounded shoulder is placed where this share of it lies behind."""
_LONG_CHORD_QUANTILE, _BLIND_CHORD_QUANTILE = 0.8, 0.6
_CORE_INSET_MM = 2.5
"""The core ends this far inside the tumour."""
_SECTORS, _MIN_SECTOR_CELLS, _WAIST_MM = 16, 3, 12
_RING_WRAP, _RING_LUMEN_SHARE = 0.85, 0.22
"""A ring goes all round. One that leaves this little of the lumen is a ring too, though one side may be thin."""
_NEIGHBOURS_MM, _BEYOND_MM = 40, (8, 30)
_SAMPLE_CELLS = 500


@dataclass(frozen=True, eq=False)
class Thickening:
    shape: str
    ends: np.ndarray
    """(2, 3) cells: the ends of its size."""
    shoulders: int
    """0, 1 or 2."""
    shoulder_mm2: float
    """The cross-section of the chords that cross it."""
    steepness: float
    """The cosine between those chords and the normal of the steeper shoulder."""
    crossed_ml: float
    core_ml: float
    lips_ml: float
    surface_mm2: float
    wrap: float
    """The share of the circumference that it takes."""
    lumen_share: float
    """The narrowest lumen within it, against that on the narrower side of it."""
    thick_beyond: float
    """The share of the wall that is thick just beyond it, on the thicker side."""
    open_share: float
    hu: float
    spread_hu: float
    from_end_mm: float
    """From the far end of the centreline."""

    @property
    def size_mm(self) -> float:
        return CELL_MM * float(np.linalg.norm(self.ends[1] - self.ends[0]))

    def features(self) -> dict[str, float]:
        """The numbers that it is judged by."""
        names = [part.name for part in fields(self) if part.type in (int, float)]
        return {f"mass_{name}": float(getattr(self, name)) for name in names}


def _shoulders(body: Body, cells: Cells, middle: int) -> list[np.ndarray]:
    """The middle of the shoulder towards the rectum and of that towards the cecum, of those that there are."""
    stations, places = cells.rim_station[body.surface], cells.rim[body.surface]
    facing = np.einsum("ij,ij->i", body.normals, cells.ahead[stations])
    shoulders = []
    for side in (-1, 1):
        is_face = (side * facing > _FACE_COSINE) & (side * (stations - middle) > 0)
        if is_face.sum() >= _MIN_FACE_CELLS:
            centre, normal = places[is_face].mean(axis=0), unit(body.normals[is_face].mean(axis=0))
            shoulders.append(centre + normal * np.quantile((places[is_face] - centre) @ normal, _FACE_QUANTILE))
    return shoulders


def _wrap(body: Body, cells: Cells, middle: int) -> float:
    normals = body.normals[np.abs(cells.rim_station[body.surface] - middle) < _WAIST_MM]
    _, _, (_, one, other) = np.linalg.svd(cells.ahead[middle][None])
    counts, _ = np.histogram(np.arctan2(normals @ one, normals @ other), _SECTORS, (-np.pi, np.pi))
    return float(np.mean(counts >= _MIN_SECTOR_CELLS))


def _lumen_share(centreline: Centreline, first: int, last: int) -> float:
    areas = ndimage.uniform_filter1d(centreline.lumen_ml, 7)
    before, after = areas[max(first - _NEIGHBOURS_MM, 0) : first + 1], areas[last : last + _NEIGHBOURS_MM]
    return float(max(areas[first : last + 1].min(), 0) / (min(before.max(), after.max()) + 1e-3))


def _thick_beyond(body: Body, first: int, last: int) -> float:
    near, far = _BEYOND_MM
    sides = (first - body.rim_stations, body.rim_stations - last)
    shares = [body.is_thick[(near < beyond) & (beyond < far)] for beyond in sides]
    return max((float(share.mean()) for share in shares if len(share)), default=0.0)


def _stretched(ends: np.ndarray, length_mm: float) -> np.ndarray:
    return ends.mean(axis=0) + np.outer([-1, 1], unit(ends[1] - ends[0])) * length_mm / CELL_MM / 2


def _length_or_width(core: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The ends of a body's extent along the colon, or across it, whichever is larger."""
    along = core @ direction
    lengthwise = core.mean(axis=0) + np.outer([along.min() - along.mean(), along.max() - along.mean()], direction)
    flat = (core - np.outer(along - along.mean(), direction))[:: len(core) // _SAMPLE_CELLS + 1]
    gaps = cdist(flat, flat)
    ends = flat[list(np.unravel_index(gaps.argmax(), gaps.shape))] if gaps.max() > np.ptp(along) else lengthwise
    return _stretched(ends, CELL_MM * np.linalg.norm(ends[1] - ends[0]) + 2 * _CORE_INSET_MM)


def measure(bundle: Bundle, body: Body, cells: Cells, centreline: Centreline, *, blind: bool) -> Thickening:
    """Measure a thickening. The size of a ring is its length; that of a saddle is its length or its width."""
    chords = bundle.parallel
    first, last = np.minimum(np.median(chords.stations, axis=0), centreline.length_mm).astype(int)
    middle = (first + last) // 2
    shoulders, wrap = _shoulders(body, cells, middle), _wrap(body, cells, middle)
    lumen_share = 0.0 if blind else _lumen_share(centreline, first, last)

    ends = np.average([chords.starts, chords.ends], axis=1, weights=chords.areas_mm2)
    if blind:
        shape, length_mm = OBSTRUCTING, np.quantile(chords.lengths_mm, _BLIND_CHORD_QUANTILE)
        ends[1] = ends[0] + bundle.direction * length_mm / CELL_MM
    elif wrap >= _RING_WRAP or lumen_share < _RING_LUMEN_SHARE:
        shape = ANNULAR if centreline.radius_mm[first : last + 1].all() else OBSTRUCTING
        ends = np.array(shoulders) if len(shoulders) == 2 else ends
        # On a bend every chord cuts the corner, so the length is also taken by way of the middle of the body.
        between_mm = CELL_MM * np.linalg.norm(ends - body.core.mean(axis=0), axis=1).sum()
        ends = _stretched(ends, max(between_mm, np.quantile(chords.lengths_mm, _LONG_CHORD_QUANTILE)))
    else:
        shape, ends = SADDLE, _length_or_width(body.sure, bundle.direction)

    return Thickening(
        shape=shape,
        ends=ends,
        shoulders=len(shoulders),
        shoulder_mm2=float(bundle.area_mm2),
        steepness=float(np.average(chords.facings.max(axis=1), weights=chords.areas_mm2)),
        crossed_ml=len(body.crossed) * CELL_ML,
        core_ml=len(body.core) * CELL_ML,
        lips_ml=len(body.lips) * CELL_ML,
        surface_mm2=len(body.surface) * RIM_CELL_MM2,
        wrap=wrap,
        lumen_share=lumen_share,
        thick_beyond=_thick_beyond(body, *np.quantile(chords.stations, [0.1, 0.9])),
        open_share=body.open_share,
        hu=body.hu,
        spread_hu=body.spread_hu,
        from_end_mm=centreline.length_mm - middle,
    )
