"""Plant simulated polyps in the wall of a real scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import pdist

from napari_polypcad.ct.candidates.outline import wall_normals
from napari_polypcad.ct.geometry.directions import sphere_directions
from napari_polypcad.ct.geometry.mesh import extract_mesh
from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.geometry.sampling import lower_to_squared_distances, sample_points
from napari_polypcad.ct.scan import UNSEEN, Scan, box_around, corner_of, triple
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen
from napari_polypcad.ct.simulation.appearance import (
    SOFT_WITHIN_HU,
    bubbles,
    collar,
    correlated_noise,
    edge_blur_mm,
    tissue_noise_hu,
)
from napari_polypcad.ct.simulation.shapes import FAR_MM, Layer, Lump, random_kind_and_size, random_shape
from napari_polypcad.ct.truth import KnownLesion

__all__ = ["DECOYS", "FROTH", "FROTH_HU", "correlated_noise", "plant_polyps"]
DECOYS = ("sham", "stool", "fat")
"""What must not be found: wall with a polyp's invented texture and no shape, tagged stool, and a fatty lump."""
FROTH, FROTH_HU = "untagged stool", (-40, 60)
"""A further decoy: a lump of soft tissue's density with gas in it."""
_DECOY_MM = {"sham": (6, 15), "stool": (5, 14), "fat": (14, 30), FROTH: (6, 17)}
_SHAPE_OF_DECOY = {"sham": "sessile", "stool": "sessile", "fat": "mass", FROTH: "sessile"}
_POLYP_HU, _ENHANCED_HU, _ENHANCED_SHARE = (5, 85), (85, 150), 0.15  # the second after intravenous contrast
_DECOY_HU = {"stool": (300, 650), "fat": (-115, -45), FROTH: FROTH_HU}
_WATER_HU, _WET_ABOVE_HU = 15.0, -300
_MOST_SPILL, _FULL_SPILL_BELOW_MM = 0.22, 8.0  # the share of the fluid's brightness in a small polyp beneath it
_COATED_SHARE = {Layer: 0.5, Lump: 0.2}  # most flat lesions wear a coat of contrast
_COLLARED_SHARE = 0.3
_PLACES = {"anywhere": 0.75, "against a fold": 0.1, "on a fold": 0.07, "under fluid": 0.08}
_SITES, _TRIES = 6000, 14
_BUBBLE_ML = 3.0
_SPACE_BETWEEN_MM = 6.0
_MOST_WALL_SHARE = 0.02  # for one random lesion, or a few masses would fill a short piece of colon
_MARGIN_MM = 4.0  # around a shape, for its blur, coat and collar
_DRAPE_MM = 5.5  # how far from the wall a flat lesion and its margin can reach
_SKIN_MM = 0.8  # about a voxel


@dataclass(frozen=True, eq=False)
class _Bed:
    """The scan that is being changed, and its true wall."""

    scan: Scan
    lumen: Lumen
    wall_lps_mm: np.ndarray
    blur_mm: np.ndarray

    def openness(self, site_lps_mm: np.ndarray, offsets_mm: np.ndarray) -> np.ndarray:
        """The lumen's field at (..., 3) offsets, in array order, from a place."""
        steps = offsets_mm / np.array(self.lumen.grid.spacing_mm, np.float32)
        return sample_points(self.lumen.field, self.lumen.grid.to_index(site_lps_mm).astype(np.float32) + steps)


@dataclass(frozen=True, eq=False)
class _Drawn:
    """A shape in a box of the scan's voxels."""

    box: tuple[slice, ...]
    offsets_mm: np.ndarray
    """From the site, in array order."""
    openness: np.ndarray
    head_mm: np.ndarray
    distance_mm: np.ndarray
    """To head or stalk; both are negative inside."""
    height_mm: np.ndarray
    """Above the wall."""


def _wall_frame(bed: _Bed, site: np.ndarray, radius_mm: float, rng: np.random.Generator) -> np.ndarray:
    """Rows: two tangents at a random turn, then the wall's normal averaged over the polyp's foot."""
    directions = sphere_directions(100)
    broad, own = (unit(bed.openness(site, reach * directions) @ directions) for reach in (min(radius_mm / 2, 2.5), 0.8))
    normal = unit(broad + own / 2)
    tangent = unit(np.cross(normal, rng.normal(size=3)))
    return np.array([tangent, np.cross(normal, tangent), normal], np.float32)


def _is_broad(bed: _Bed, site: np.ndarray, frame: np.ndarray, radius_mm: float) -> bool:
    """Whether there is wall beneath a stalk's whole foot. On a thin crest the foot would be a knob of its own."""
    turns = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    foot = np.column_stack([np.cos(turns), np.sin(turns), np.full(8, -0.8)]) * radius_mm
    return bool(np.mean(bed.openness(site, foot @ frame) < HALF_HEIGHT) > 0.8)


def _has_room(bed: _Bed, site: np.ndarray, frame: np.ndarray, height_mm: float) -> bool:
    """Whether the lumen reaches this high above the site."""
    return bool((bed.openness(site, np.outer(np.linspace(1.5, height_mm, 12), frame[2])) > HALF_HEIGHT).all())


def _height_above_wall(bed: _Bed, site: np.ndarray, offsets_mm: np.ndarray, openness: np.ndarray) -> np.ndarray:
    first, last = offsets_mm[0, 0, 0], offsets_mm[-1, -1, -1]
    wall = bed.wall_lps_mm[np.abs(bed.wall_lps_mm[:, 2] - site[2]) < last[0] + _DRAPE_MM]
    wall = (wall - site)[:, ::-1]
    wall = wall[((wall > first - _DRAPE_MM) & (wall < last + _DRAPE_MM)).all(axis=1)]
    squared = np.full(openness.shape, _DRAPE_MM**2, np.float32)
    lower_to_squared_distances(squared, np.ascontiguousarray(wall - first), bed.scan.grid.spacing_mm, _DRAPE_MM)
    # The nearest vertex lies about 0.35 mm to the side of the nearest point of the wall.
    return np.copysign(np.sqrt(np.maximum(squared - 0.35**2, 0)), openness - HALF_HEIGHT, dtype=np.float32)


def _draw(bed: _Bed, site: np.ndarray, frame: np.ndarray, shape: Lump | Layer) -> _Drawn | None:
    """None if the shape runs out of what was imaged."""
    scan, spacing = bed.scan, np.array(bed.scan.grid.spacing_mm)
    head_mm = shape.centre_mm @ frame if isinstance(shape, Lump) else np.zeros(3)
    low, high = np.minimum(head_mm - shape.radius_mm, 0), np.maximum(head_mm + shape.radius_mm, 0)
    index = scan.grid.to_index(site)
    box = box_around(index + (low + high) / 2 / spacing, ((high - low) / 2 + _MARGIN_MM) / spacing, scan.hu.shape)
    is_cut = any(side.start == 0 or side.stop == size for side, size in zip(box, scan.hu.shape, strict=True))
    if is_cut or scan.hu[box].min() == UNSEEN:
        return None
    lines = [
        ((line - middle) * step).astype(np.float32)
        for line, middle, step in zip(np.ogrid[box], index, spacing, strict=True)
    ]
    offsets_mm = np.stack(np.broadcast_arrays(*lines), axis=-1)
    openness = bed.openness(site, offsets_mm)
    local = (offsets_mm.reshape(-1, 3) @ frame.T).reshape(offsets_mm.shape)
    head, stalk = np.full((2, *openness.shape), FAR_MM, np.float32)
    if isinstance(shape, Layer):
        height = _height_above_wall(bed, site, offsets_mm, openness)
        near = np.abs(height) < _DRAPE_MM - 0.5
        points = local[near]
        along_wall = np.sqrt(np.maximum((points**2).sum(axis=1) - height[near] ** 2, 0))
        points[:, :2] *= (along_wall / (np.hypot(points[:, 0], points[:, 1]) + 1e-6))[:, None]
        points[:, 2] = height[near]
        head[near] = shape.head(points)
    else:
        height = local[..., 2]
        near = (openness > 0) | (np.abs(height) < _MARGIN_MM)
        head[near], stalk[near] = shape.head(local[near]), shape.stalk(local[near])
    return _Drawn(box, offsets_mm, openness, head, np.minimum(head, stalk), height)


def _standing_part(drawn: _Drawn) -> np.ndarray | None:
    """The voxels of the shape that stand in the lumen; None if it is buried in the wall or blocks the lumen."""
    is_open, is_above = drawn.openness > HALF_HEIGHT, drawn.height_mm > 0
    parts, count = ndimage.label((drawn.distance_mm < _SKIN_MM) & is_open)
    if count == 0:
        return None
    # The part at the site counts: the others came through a thin wall.
    own = parts == parts[parts > 0][(drawn.offsets_mm[parts > 0] ** 2).sum(axis=1).argmin()]
    visible, free_standing = np.sum(own & (drawn.head_mm < 0)), np.sum(is_above & (drawn.head_mm < 0))
    around = (drawn.distance_mm > _SKIN_MM) & (drawn.distance_mm < 3)
    is_buried = visible < max(4, 0.6 * free_standing)
    overhangs = visible > 2.2 * free_standing + 10
    blocks = np.sum(around & is_open) < 0.55 * np.sum(around & is_above)
    return None if is_buried or overhangs or blocks else own


def _tissue_hu(kind: str, size_mm: float, fluid_around_hu: float, rng: np.random.Generator) -> float:
    own = rng.uniform(*_DECOY_HU.get(kind, _ENHANCED_HU if rng.random() < _ENHANCED_SHARE else _POLYP_HU))
    # Bright fluid spills into whatever it surrounds.
    return own + fluid_around_hu * rng.uniform(0, _MOST_SPILL) * min(1, _FULL_SPILL_BELOW_MM / size_mm)


def _blend(
    bed: _Bed, drawn: _Drawn, own: np.ndarray, tissue_hu: float | np.ndarray, coated: bool, rng: np.random.Generator
) -> None:
    spacing, fluid_hu = np.array(bed.scan.grid.spacing_mm), bed.lumen.materials.fluid_hu
    hu, blur = bed.scan.hu[drawn.box].astype(np.float32), bed.blur_mm * rng.uniform(0.85, 1.15) / spacing
    near_own = ndimage.maximum_filter(own, 5)

    def occupancy(thickness_mm: float) -> np.ndarray:
        return np.clip(0.5 - (drawn.distance_mm - thickness_mm) / float(spacing.mean()), 0, 1) * near_own

    occupied = occupancy(0)
    soft = (np.abs(hu) < SOFT_WITHIN_HU) & (drawn.openness < 0.1)
    noise = correlated_noise(hu.shape, rng) * tissue_noise_hu(hu, soft) * rng.uniform(0.7, 1.2)
    wet = occupancy(rng.uniform(0.3, 1.0)) if coated and fluid_hu else occupied
    if rng.random() < _COLLARED_SHARE:
        solid = np.maximum(occupied, drawn.openness < HALF_HEIGHT)
        meniscus = collar(solid, drawn.distance_mm, rng.uniform(0.8, 1.8), spacing)
        wet = np.maximum(wet, meniscus * ndimage.maximum_filter(near_own, 5))
    share = ndimage.gaussian_filter(occupied, blur, truncate=3)
    if wet is not occupied:
        in_gas = (drawn.openness > HALF_HEIGHT) & (hu < _WET_ABOVE_HU)
        film = ndimage.gaussian_filter((wet - occupied) * in_gas, blur, truncate=3)
        film_hu = fluid_hu * rng.uniform(0.5, 1.2) if fluid_hu else _WATER_HU
        hu += np.minimum(film / np.maximum(1 - share, 0.05), 1) * (film_hu - hu)
    bed.scan.hu[drawn.box] = np.rint(hu + share * (tissue_hu + noise - hu))


def _centre_and_size(drawn: _Drawn, visible: np.ndarray, voxel_mm: float) -> tuple[np.ndarray, float]:
    points_mm, depths_mm = drawn.offsets_mm[visible], -drawn.head_mm[visible]
    middle = points_mm.mean(axis=0)
    at_surface = depths_mm < max(2 * voxel_mm, depths_mm.min() + voxel_mm)
    points_mm, depths_mm = points_mm[at_surface] - middle, depths_mm[at_surface]
    extremes = (sphere_directions(200).astype(np.float32) @ points_mm.T).argmax(axis=1)
    # Step each extreme voxel out to the surface, so that the size does not depend on the grid.
    reach = np.linalg.norm(points_mm[extremes], axis=1) + 1e-6
    outward = points_mm[extremes] * (1 + np.minimum(depths_mm[extremes], voxel_mm / 2) / reach)[:, None]
    return middle, float(pdist(outward).max())


def _plant(bed: _Bed, site: np.ndarray, kind: str, shape: Lump | Layer, rng: np.random.Generator) -> KnownLesion | None:
    """Blend one shape into the scan, if it fits at the site."""
    radius_mm = float(shape.semi_axes_mm[0])
    frame = _wall_frame(bed, site, radius_mm, rng)
    if isinstance(shape, Lump) and shape.stalk_radius_mm and not _is_broad(bed, site, frame, shape.stalk_radius_mm):
        return None
    if kind in ("carpet", "mass") and not _has_room(bed, site, frame, 1.2 * radius_mm):
        return None
    if (drawn := _draw(bed, site, frame, shape)) is None or (own := _standing_part(drawn)) is None:
        return None
    visible, fluid_hu = own & (drawn.head_mm < 0), bed.lumen.materials.fluid_hu
    wet_share = float(np.mean(bed.scan.hu[drawn.box][visible] > _WET_ABOVE_HU))
    medium = "air" if wet_share < 0.1 else "fluid" if wet_share > 0.9 else "level"
    # Nobody can see a polyp in untagged fluid.
    if medium != "air" and (kind in _DECOY_MM or fluid_hu is None):
        return None
    tissue_hu: float | np.ndarray = _tissue_hu(kind, 2 * radius_mm, wet_share * (fluid_hu or 0), rng)
    if kind == FROTH:
        gas_share = bubbles(own.shape, bed.scan.grid.spacing_mm, rng) * (drawn.openness > HALF_HEIGHT)
        tissue_hu += gas_share * (bed.lumen.materials.air_hu - tissue_hu)
    _blend(bed, drawn, own, tissue_hu, rng.random() < _COATED_SHARE[type(shape)], rng)
    middle, size_mm = _centre_and_size(drawn, visible, float(np.mean(bed.scan.grid.spacing_mm)))
    return KnownLesion(triple(site + middle[::-1]), size_mm, kind, medium)


def _plant_sham(bed: _Bed, site: np.ndarray, size_mm: float, rng: np.random.Generator) -> KnownLesion:
    scan = bed.scan
    centre = scan.grid.to_index(site)
    box = box_around(centre, size_mm / 2 / np.array(scan.grid.spacing_mm), scan.hu.shape)
    hu = scan.hu[box].astype(np.float32)
    offsets_mm = (np.moveaxis(np.indices(hu.shape), 0, -1) + corner_of(box) - centre) * scan.grid.spacing_mm
    soft = (np.abs(hu) < SOFT_WITHIN_HU) & (bed.openness(site, offsets_mm) < 0.2)
    texture = rng.uniform(*_POLYP_HU) + correlated_noise(hu.shape, rng) * tissue_noise_hu(hu, soft)
    scan.hu[box] = np.where(soft & (np.linalg.norm(offsets_mm, axis=-1) < size_mm / 2), texture, hu)
    return KnownLesion(triple(site), size_mm, "sham")


def _outside_bubbles(lumen: Lumen, sites: np.ndarray) -> np.ndarray:
    """Which sites lie on a sizeable piece of lumen. The rest are on diverticula and gas in the small bowel."""
    pieces, _ = ndimage.label(lumen.field[::2, ::2, ::2] > HALF_HEIGHT, np.ones((3, 3, 3)))
    pieces_ml = np.bincount(pieces.ravel()) * 2**3 * lumen.grid.voxel_ml
    pieces_ml[0] = 0
    cells = np.rint(sites / 2 + wall_normals(lumen.field, sites)).astype(int)
    own_ml = pieces_ml[pieces[tuple(np.clip(cells, 0, np.array(pieces.shape) - 1).T)]]
    return own_ml >= min(_BUBBLE_ML, pieces_ml.max())


def _sites_by_place(lumen: Lumen, sites: np.ndarray, normals: np.ndarray) -> dict[str, np.ndarray]:
    """Hard places are sought out, since fewer shapes fit there than on open wall."""
    open_share = (sample_points(lumen.field, sites[:, None] + 4 * sphere_directions(30)) > HALF_HEIGHT).mean(axis=1)
    is_tagged = sample_points(lumen.hu, sites + 3 * normals) > SOFT_WITHIN_HU
    chosen = {"against a fold": open_share < 0.36, "on a fold": open_share > 0.62, "under fluid": is_tagged}
    return {place: lumen.grid.to_lps(sites[own]) for place, own in chosen.items() if own.any()}


def plant_polyps(
    scan: Scan,
    lumen: Lumen,
    count: int,
    rng: np.random.Generator,
    *,
    decoys: int = 0,
    frothy: int = 0,
    wanted: list[tuple[str, float]] | None = None,
    avoid: Sequence[KnownLesion] = (),
    favoured: np.ndarray | None = None,
) -> tuple[Scan, list[KnownLesion]]:
    """Plant polyps at random places on the colon's wall.

    Parameters
    ----------
    scan : Scan
        It is not changed.
    lumen : Lumen
        The true lumen of `scan`.
    count : int
        The number of polyps. One that fits nowhere is left out.
    rng : numpy.random.Generator
    decoys : int
        The number of each of DECOYS.
    frothy : int
        The number of FROTH.
    wanted : list of (str, float), optional
        The polyps' kinds and sizes in mm, which are otherwise random.
    avoid : sequence of KnownLesion
        What the scan holds already.
    favoured : (N, 3) ndarray, optional
        Places on the wall, as indices of the lumen's arrays, that are tried first for half of the polyps.

    Returns
    -------
    scan : Scan
    planted : list of KnownLesion
        Polyps and decoys. Sizes are measured on what stands in the lumen, without a stalk.
    """
    wall = extract_mesh(lumen.field, lumen.seen, HALF_HEIGHT).vertices
    sites = wall[rng.integers(len(wall), size=_SITES)].astype(float)
    sites = sites[_outside_bubbles(lumen, sites)]
    normals, anywhere = wall_normals(lumen.field, sites), lumen.grid.to_lps(sites)
    by_place = _sites_by_place(lumen, sites, normals)
    scan = replace(scan, hu=scan.hu.copy())
    bed = _Bed(scan, lumen, lumen.grid.to_lps(wall), edge_blur_mm(scan, anywhere, normals))
    lesions = wanted[:count] if wanted else [random_kind_and_size(rng) for _ in range(count)]
    if not wanted:
        lesions = [(kind, size_mm) for kind, size_mm in lesions if size_mm**2 < _MOST_WALL_SHARE * len(wall)]
    lesions += [(kind, rng.uniform(*_DECOY_MM[kind])) for kind in DECOYS * decoys + (FROTH,) * frothy]
    if not wanted:
        lesions.sort(key=lambda lesion: -lesion[1])  # the largest go first, while there is room
    taken = np.reshape([(*lesion.centre_lps_mm, lesion.extent_mm) for lesion in avoid], (-1, 4))
    planted: list[KnownLesion] = []
    for kind, size_mm in lesions:
        place = "anywhere" if wanted else str(rng.choice(list(_PLACES), p=list(_PLACES.values())))
        tries = rng.choice(by_place.get(place, anywhere), 4 * _TRIES)
        if favoured is not None and len(favoured) and rng.random() < 0.5:
            tries = np.vstack([lumen.grid.to_lps(rng.choice(favoured, _TRIES // 2)), tries])
        shape = random_shape(_SHAPE_OF_DECOY.get(kind, kind), size_mm, rng)
        reach_mm = shape.radius_mm + (np.linalg.norm(shape.centre_mm[:2]) if isinstance(shape, Lump) else 0)
        gaps_mm = np.linalg.norm(tries[:, None] - taken[:, :3], axis=2) - taken[:, 3] - reach_mm
        for site in tries[(gaps_mm > _SPACE_BETWEEN_MM).all(axis=1)][:_TRIES]:
            lesion = _plant_sham(bed, site, size_mm, rng) if kind == "sham" else _plant(bed, site, kind, shape, rng)
            if lesion:
                planted.append(lesion)
                taken = np.vstack([taken, [*site, reach_mm]])
                break
    return scan, planted
