"""Copies of a scan with simulated cancers, as the mass network sees them, and with the truth about each cell."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.colon.centreline import Centreline, find_centreline
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.learning.recipes import CaseMaker
from napari_polypcad.ct.masses.cells import CELL_MM, LUMEN, Cells, cells_of, is_at_wall
from napari_polypcad.ct.pipeline import Pipeline
from napari_polypcad.ct.scan import Scan, box_of, corner_of, triple
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen
from napari_polypcad.ct.simulation import conditions
from napari_polypcad.ct.simulation.anatomy import ANATOMIES, remodel
from napari_polypcad.ct.simulation.cancers import CANCER_SHAPES, RING_SHAPES, Cancer, plant_cancers
from napari_polypcad.ct.simulation.planting import plant_polyps
from napari_polypcad.ct.truth import KnownLesion

TUMOUR = 3
"""The plane after the network's input: the share of a cell that is tumour."""
_CANCERS, _APART_MM = 12, 40
_SHAPE_SHARES = (0.3, 0.3, 0.4)
_REMODELLED_SHARE, _ANATOMY_SHARES = 0.8, (0.6, 0.2, 0.2)
"""Of `ANATOMIES`, diverticular disease comes nearest to a cancer."""
_RINGS_WITHIN, _POLYPS_WITHIN = (0, 1, 1, 2, 2), 4
"""Cancer and diverticular disease share the sigmoid colon. Such a stretch gets one of these numbers of cancers."""
_AROUND_STRETCH_CELLS = 32
_SCALES = (0.55, 1.1)
_POLYPS, _POLYP_MM, _POLYP_KINDS = 12, (10, 22), ("sessile", "stalked", "flat")
"""These are no masses."""
_BULGING_MM = (29, 45)
_CHANGED_HU = 100


@dataclass(frozen=True, eq=False)
class PlantedTumour:
    cells: np.ndarray
    """(n, 3)."""
    size_mm: float
    is_ring: bool


@dataclass(frozen=True, eq=False)
class SimulatedVolume:
    planes: np.ndarray
    """float16, (4, z, y, x)."""
    tumours: list[PlantedTumour]
    is_site: np.ndarray
    """Where an example that need not show a tumour may be centred."""


def _with_body(lump: KnownLesion, before: Scan, after: Scan, lumen: Lumen) -> Cancer:
    """A bulging mass is the lumen that it has filled."""
    reach = round(lump.extent_mm / 2) + 1
    offsets = np.argwhere(np.ones((2 * reach + 1,) * 3)) - reach
    points = offsets[np.linalg.norm(offsets, axis=1) <= reach] + np.array(lump.centre_lps_mm)
    old, new = (sample_points(scan.hu, scan.grid.to_index(points)) for scan in (before, after))
    was_lumen = sample_points(lumen.field, lumen.grid.to_index(points)) > HALF_HEIGHT
    body = points[was_lumen & (np.abs(new - old) > _CHANGED_HU)]
    return Cancer(lump.centre_lps_mm, lump.size_mm, lump.kind, body_lps_mm=body)


def _cells_at(cells: Cells, points_lps_mm: np.ndarray) -> np.ndarray:
    places = np.rint(cells.grid.to_index(points_lps_mm)).astype(int)
    return np.clip(places, 0, np.subtract(cells.planes.shape[1:], 1))


def _volume(cells: Cells, cancers: list[Cancer], is_site: np.ndarray) -> SimulatedVolume:
    share, tumours = np.zeros_like(cells.planes[0]), []
    for cancer in cancers:
        own, counts = np.unique(_cells_at(cells, cancer.body_lps_mm), axis=0, return_counts=True)
        share[*own.T] = np.minimum(counts / CELL_MM**3, 1)
        tumours.append(PlantedTumour(own, cancer.extent_mm, cancer.kind in RING_SHAPES))
    return SimulatedVolume(np.concatenate([cells.planes, share[None]], dtype=np.float16), tumours, is_site)


def _stations_of(centreline: Centreline, points_lps_mm: np.ndarray) -> np.ndarray:
    """Whether each station has one of the points."""
    has_point = np.zeros(len(centreline.points_lps_mm), bool)
    has_point[centreline.distance_mm(points_lps_mm).astype(int)] = True
    return has_point


def _cells_as_scanned(scan: Scan, condition: conditions.Condition, rng: np.random.Generator) -> Cells:
    scan = conditions.rescanned(scan, condition, rng)
    return cells_of(scan, Pipeline(scan).lumen())


def _polyps_wanted(count: int, rng: np.random.Generator) -> list[tuple[str, float]]:
    return [(str(rng.choice(_POLYP_KINDS)), rng.uniform(*_POLYP_MM)) for _ in range(count)]


def diverticular_volume(maker: CaseMaker, number: int) -> SimulatedVolume:
    """A diverticular stretch alone, where cancers are hardest to tell. A saddle cannot be told from its thick folds."""
    rng = np.random.default_rng([*maker.seed, 1 + number, 1])
    condition = conditions.random_condition(rng)
    changed = remodel(*maker.base, maker.centreline, "diverticular", rng)
    scan, lumen = conditions.retagged(changed.scan, changed.lumen, condition.tagging)
    sites_lps_mm = lumen.grid.to_lps(changed.sites)
    stretch = ndimage.binary_closing(_stations_of(maker.centreline, sites_lps_mm), np.ones(_APART_MM))
    shapes = rng.choice(RING_SHAPES, rng.choice(_RINGS_WITHIN)).tolist()
    scan, cancers = plant_cancers(scan, lumen, maker.centreline, shapes, rng, apart_mm=_APART_MM, free=stretch)
    wanted = _polyps_wanted(_POLYPS_WITHIN, rng)
    scan, _ = plant_polyps(scan, lumen, len(wanted), rng, wanted=wanted, avoid=cancers, favoured=changed.sites)

    cells = _cells_as_scanned(scan, condition, rng)
    is_site = np.zeros(cells.planes.shape[1:], bool)
    is_site[*_cells_at(cells, sites_lps_mm).T] = True
    box = box_of(is_site, _AROUND_STRETCH_CELLS)
    around = Cells(cells.planes[:, *box], replace(cells.grid, origin_lps_mm=triple(cells.grid.to_lps(corner_of(box)))))
    return _volume(around, cancers, is_site[box].copy())


def whole_volume(maker: CaseMaker, number: int) -> SimulatedVolume:
    """A whole colon. Cancers lie beside what mimics them: polyps, stool, spasm and diverticula."""
    rng = np.random.default_rng([*maker.seed, 1 + number])
    condition = conditions.random_condition(rng)
    # The colon is resized first, so that a narrow one gets cancers of the usual length.
    scan, _ = conditions.rescaled(*maker.base, rng.uniform(*_SCALES))
    lumen = Pipeline(scan).lumen()  # anew, since the simulators need a grid of 1 mm
    centreline = find_centreline(lumen)
    is_taken = np.zeros(len(centreline.points_lps_mm), bool)
    if rng.random() < _REMODELLED_SHARE:
        anatomy = str(rng.choice(ANATOMIES, p=_ANATOMY_SHARES))
        changed = remodel(scan, lumen, centreline, anatomy, rng)
        scan, lumen = changed.scan, changed.lumen
        is_taken = _stations_of(centreline, lumen.grid.to_lps(changed.sites))
    scan, lumen = conditions.retagged(scan, lumen, condition.tagging)

    wanted = [("mass", rng.uniform(*_BULGING_MM)), *_polyps_wanted(_POLYPS, rng)]
    with_polyps, polyps = plant_polyps(scan, lumen, len(wanted), rng, wanted=wanted, decoys=1, frothy=3)
    bulging = [_with_body(polyp, scan, with_polyps, lumen) for polyp in polyps if polyp.kind == "mass"]
    for lump in bulging:
        is_taken |= _stations_of(centreline, lump.body_lps_mm[::50])
    shapes = rng.choice(CANCER_SHAPES, _CANCERS, p=_SHAPE_SHARES).tolist()
    scan, cancers = plant_cancers(with_polyps, lumen, centreline, shapes, rng, apart_mm=_APART_MM, free=~is_taken)

    cells = _cells_as_scanned(scan, condition, rng)
    return _volume(cells, bulging + cancers, is_at_wall(cells.planes[LUMEN]))
