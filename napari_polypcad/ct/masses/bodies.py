"""Outline the thick soft tissue that a bundle of chords runs through, and the wall that it lies behind."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.masses.bundles import Bundle
from napari_polypcad.ct.masses.cells import SOFT_HU, Cells
from napari_polypcad.ct.scan import box_around, corner_of

_CORE_SHARE = 0.75
"""A cell is in the core of thick tissue if this much of the 6 mm cube around it is soft. No normal wall has a core."""
_MIN_SEED_CELLS, _MIN_PART_SHARE = 20, 0.1
_GROWTH_CELLS = 14
"""The core is followed this far beyond the chords, which miss its low edges and the outside of a bend."""
_LEAKING_SHARE, _WELL_CROSSED_CELLS, _SHORT_GROWTH_CELLS = 0.17, 1000, 3
"""A core that is this open has run on along a neighbour. If chords cross much of it, they show its extent better."""
_SAME_TISSUE_HU, _SAME_TISSUE_SPREADS, _MAX_NOISE_HU = 14, 2.5, 8
"""And only while its density is the same, give or take this plus so many standard deviations."""
_AROUND_CELLS = 2.2
"""The width of the Gaussian window in which the share of lumen around a cell is taken."""
_WALL_SHARE, _LIP_SHARE = 0.02, 0.23
"""With less lumen around it, a cell is too deep to be wall. With more than a flat wall allows, it is in a lip."""
_DEVIATIONS_A_MEDIAN = 1.48
"""Turns a median absolute deviation into a standard deviation."""
_BEHIND_CELLS, _BEHIND_SHARE = 3.0, 0.3
"""Wall is the body's surface if, this far behind the rim, a cell is at least this much core."""
_OUTLINE_CELLS = 3
_STATIONS_AROUND_MM = 40
_CUBE = np.ones((3, 3, 3), bool)


@dataclass(frozen=True, eq=False)
class Body:
    """Places are (n, 3) cells."""

    core: np.ndarray
    crossed: np.ndarray
    """The part of the core that chords cross."""
    sure: np.ndarray
    """The part that is surely no neighbouring organ."""
    lips: np.ndarray
    """The part that juts into the lumen. An organ that only touches the colon has none."""
    surface: np.ndarray
    """Rows of the rim: the wall that has the core behind it."""
    normals: np.ndarray
    """Of the surface, into the lumen."""
    open_share: float
    """Of its outline: where it goes on into other soft tissue, not into fat, wall or lumen."""
    rim_stations: np.ndarray
    is_thick: np.ndarray
    """For all of the rim nearby: its station, and whether soft tissue of any kind lies 5 mm behind it."""
    hu: float
    spread_hu: float


def _cube_mean(values: np.ndarray) -> np.ndarray:
    return ndimage.uniform_filter(values.astype(np.float32), 3)


def _main_parts(mask: np.ndarray) -> np.ndarray:
    parts, _ = ndimage.label(mask, _CUBE)
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    return (sizes > _MIN_PART_SHARE * sizes.max())[parts]


def _own_lumen(is_open: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """The lumen that the given cells of the rim belong to, without the loops that only pass by."""
    parts, _ = ndimage.label(is_open)
    return np.isin(parts, np.unique(parts[tuple(rim.T)])) & is_open


def _normals(lumen: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """Unit vectors into the lumen."""
    smooth, steps = _cube_mean(lumen), 1.5 * np.eye(3)
    normals = sample_points(smooth, rim[:, None] + steps) - sample_points(smooth, rim[:, None] - steps)
    return normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-6)


def outline_body(bundle: Bundle, cells: Cells) -> Body | None:
    """None if the chords cross next to no thick tissue."""
    if cells.core_count(bundle.cells, _CORE_SHARE) < _MIN_SEED_CELLS:
        return None
    low, high = bundle.cells.min(axis=0), bundle.cells.max(axis=0)
    box = box_around((low + high) / 2, (high - low) / 2 + _GROWTH_CELLS, cells.hu.shape)
    corner, hu = corner_of(box), cells.hu[box]
    is_soft = (hu > SOFT_HU[0]) & (hu < SOFT_HU[1]) & ~cells.is_open[box]
    soft_share = _cube_mean(is_soft)
    is_core = soft_share > _CORE_SHARE
    crossed = np.zeros(hu.shape, bool)
    crossed[tuple((bundle.cells - corner).T)] = True
    crossed = _main_parts(crossed & is_core)

    first, last = bundle.chords.stations.min() - _STATIONS_AROUND_MM, bundle.chords.stations.max() + _STATIONS_AROUND_MM
    rows = np.flatnonzero((first <= cells.rim_station) & (cells.rim_station <= last))
    rows = rows[((cells.rim[rows] > corner) & (cells.rim[rows] < corner + hu.shape - 1)).all(axis=1)]
    rim = cells.rim[rows] - corner
    lumen = _own_lumen(cells.is_open[box], rim).astype(np.float32)
    around = ndimage.gaussian_filter(lumen, _AROUND_CELLS, truncate=2.5)

    soft_hu = _cube_mean(hu * is_soft) / np.maximum(soft_share, _CORE_SHARE)
    own_hu = float(np.median(soft_hu[crossed]))
    spread_hu = _DEVIATIONS_A_MEDIAN * float(np.median(np.abs(soft_hu[crossed] - own_hu)))
    is_same = is_core & (
        np.abs(soft_hu - own_hu) < _SAME_TISSUE_HU + _SAME_TISSUE_SPREADS * min(spread_hu, _MAX_NOISE_HU)
    )
    is_wall = is_same & (around > _WALL_SHARE)
    core = ndimage.binary_dilation(crossed, iterations=_GROWTH_CELLS, mask=is_wall)
    whole = ndimage.binary_dilation(core, iterations=_OUTLINE_CELLS, mask=is_same)
    outline = ndimage.binary_dilation(whole) & ~whole

    open_share = float(is_same[outline].mean())
    is_sure = open_share < _LEAKING_SHARE or crossed.sum() < _WELL_CROSSED_CELLS
    sure = core if is_sure else ndimage.binary_dilation(crossed, iterations=_SHORT_GROWTH_CELLS, mask=is_wall)

    normals = _normals(lumen, rim)
    is_surface = sample_points(core.astype(np.float32), rim - _BEHIND_CELLS * normals) > _BEHIND_SHARE
    return Body(
        core=np.argwhere(core) + corner,
        crossed=np.argwhere(crossed) + corner,
        sure=np.argwhere(sure) + corner,
        lips=np.argwhere(core & (around > _LIP_SHARE)) + corner,
        surface=rows[is_surface],
        normals=normals[is_surface],
        open_share=open_share,
        rim_stations=cells.rim_station[rows],
        is_thick=sample_points(is_soft.astype(np.float32), rim - _BEHIND_CELLS * normals) > 0.5,
        hu=own_hu,
        spread_hu=spread_hu,
    )
