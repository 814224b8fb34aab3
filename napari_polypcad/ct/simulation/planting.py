"""Plant simulated polyps in the wall of a real scan, with its own blur and noise."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import pdist

from napari_polypcad.ct.geometry.directions import sphere_directions
from napari_polypcad.ct.geometry.mesh import extract_mesh
from napari_polypcad.ct.geometry.raycast import normal_at, unit
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.scan import UNSEEN, Scan, box_around, corner_of, triple
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen
from napari_polypcad.ct.simulation.shapes import random_kind_and_size, random_shape
from napari_polypcad.ct.truth import KnownLesion

DECOYS = ("sham", "stool", "fat")
"""What must not be found: wall with a polyp's invented texture and no shape, tagged stool, and a fatty lump."""
_DECOY_MM = {"sham": (6, 15), "stool": (5, 14), "fat": (14, 30)}
_POLYP_HU, _ENHANCED_HU = (5, 85), (85, 150)  # the second after intravenous contrast
_BODY_HU = {"stool": (300, 650), "fat": (-115, -45)}
_SPACE_BETWEEN_MM = 8.0
_MAX_OUTLINE_POINTS = 400


def correlated_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Unit noise, correlated within slices as reconstruction leaves it."""
    white = rng.standard_normal([shape[0], shape[1] + 1, shape[2] + 1], np.float32)
    rows = white[:, 1:] + white[:, :-1]
    return (rows[:, :, 1:] + rows[:, :, :-1]) / 2


def _tissue_noise_hu(hu: np.ndarray, soft: np.ndarray) -> float:
    """Robustly, from differences between voxels two apart."""
    differences = (hu[..., 2:] - hu[..., :-2])[soft[..., 2:] & soft[..., :-2]]
    return float(np.clip(np.median(np.abs(differences)) / 0.954, 5, 60)) if len(differences) > 20 else 15.0


def _wall_frame(lumen: Lumen, site: np.ndarray, radius_mm: float, rng: np.random.Generator) -> np.ndarray:
    """Rows: two tangents at a random turn, then the wall's normal averaged over the polyp's foot."""
    directions = sphere_directions(100)
    openness = sample_points(lumen.field, site + min(0.5 * radius_mm, 2.5) * directions)
    normal = unit(unit(openness @ directions) + 0.5 * np.array(normal_at(lumen.field, *site)))
    tangent = unit(np.cross(normal, rng.normal(size=3)))
    return np.array([tangent, np.cross(normal, tangent), normal])


def _is_broad(lumen: Lumen, site: np.ndarray, frame: np.ndarray, radius_mm: float) -> bool:
    """Whether there is wall beneath a stalk's whole foot. On a thin crest the foot would be a knob of its own."""
    turns = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    foot = np.column_stack([np.cos(turns), np.sin(turns), np.full(8, -0.8)]) * radius_mm
    return bool(np.mean(sample_points(lumen.field, site + foot @ frame) < HALF_HEIGHT) > 0.8)


def _draped(local: np.ndarray, openness: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Coordinates whose height is the distance from the wall, so that a flat polyp follows curves and folds."""
    inside = openness > HALF_HEIGHT
    height = ndimage.distance_transform_edt(inside, spacing) - ndimage.distance_transform_edt(~inside, spacing)
    height = ndimage.gaussian_filter(height - np.sign(height) * spacing.min() / 2, 0.8)
    reach = np.sqrt(np.maximum((local**2).sum(axis=-1) - height**2, 0))
    across = local[..., :2] * (reach / (np.linalg.norm(local[..., :2], axis=-1) + 1e-6))[..., None]
    return np.concatenate([across, height[..., None]], axis=-1).astype(np.float32)


def _plant(
    scan: Scan, lumen: Lumen, site: np.ndarray, kind: str, size_mm: float, rng: np.random.Generator
) -> KnownLesion | None:
    """Blend one shape into `scan.hu`, unless it would be buried in the wall or block the lumen."""
    shape = random_shape({"stool": "sessile", "fat": "mass"}.get(kind, kind), size_mm, rng)
    spacing = np.array(scan.grid.spacing_mm)
    frame = _wall_frame(lumen, site, shape.semi_axes_mm[0], rng)
    centre = scan.grid.to_index(lumen.grid.to_lps(site))
    box = box_around(centre, (shape.reach_mm + 3) / spacing, scan.hu.shape)
    hu = scan.hu[box].astype(np.float32)
    if hu.min() == UNSEEN or any(
        side.start == 0 or side.stop == size for side, size in zip(box, scan.hu.shape, strict=True)
    ):
        return None
    offsets_mm = ((np.moveaxis(np.indices(hu.shape), 0, -1) + corner_of(box) - centre) * spacing).astype(np.float32)
    local = offsets_mm @ frame.T.astype(np.float32)
    openness = sample_points(lumen.field, site + offsets_mm)
    if shape.kind == "flat":
        local = _draped(local, openness, spacing)
    head = shape.head(local)
    distance = np.minimum(head, shape.stalk(local))

    # Of the parts that stand in the lumen, keep the one at the site: the rest came through a thin wall.
    parts, count = ndimage.label((distance < 0.8) & (openness > HALF_HEIGHT))
    if count == 0:
        return None
    own = parts == parts.ravel()[np.where(parts > 0, np.linalg.norm(local - [0, 0, 1.0], axis=-1), np.inf).argmin()]
    visible = own & (head < 0)
    free_standing = np.sum((head < 0) & (local[..., 2] > 0))
    room = (openness > HALF_HEIGHT) & (distance > 0.8) & (distance < 3)
    if visible.sum() < max(4, 0.6 * free_standing) or visible.sum() > 2.2 * free_standing + 10:
        return None
    if room.sum() < 0.55 * np.sum((distance > 0.8) & (distance < 3) & (local[..., 2] > 0)):
        return None

    if kind == "stalked" and not _is_broad(lumen, site, frame, shape.stalk_radius_mm):
        return None

    voxel_mm = float(spacing.mean())
    occupied = np.clip(0.5 - distance / voxel_mm, 0, 1) * ndimage.binary_dilation(own, iterations=2)
    blur_voxels = rng.uniform(0.55, 0.95) * np.array([rng.uniform(0.6, 1.0), 1, 1])
    share = ndimage.gaussian_filter(occupied, blur_voxels)
    fluid = float(np.mean(hu[visible] > -300))
    fluid_hu = lumen.materials.fluid_hu or 0.0
    if kind in DECOYS and fluid > 0.1:
        return None
    # Bright fluid spills into whatever it surrounds.
    tissue_hu = rng.uniform(
        *_BODY_HU.get(kind, _ENHANCED_HU if rng.random() < 0.15 else _POLYP_HU)
    ) + fluid * fluid_hu * rng.uniform(0, 0.22) * min(1, 8 / shape.semi_axes_mm[0] / 2)
    soft = (np.abs(hu) < 160) & (openness < 0.1)
    noise = correlated_noise(hu.shape, rng) * _tissue_noise_hu(hu, soft) * rng.uniform(0.6, 1.2)
    if fluid_hu and rng.random() < (0.5 if shape.kind == "flat" else 0.15):
        thickness = rng.uniform(0.3, 1.0)
        coat = np.clip(0.5 - (distance - thickness) / voxel_mm, 0, 1) * ndimage.binary_dilation(own, iterations=2)
        coat = np.maximum(ndimage.gaussian_filter(coat, blur_voxels) - share, 0) * openness
        hu += coat / np.maximum(1 - share, 0.05) * (fluid_hu * rng.uniform(0.6, 1.2) - hu)
    scan.hu[box] = np.rint(hu + share * (tissue_hu + noise - hu))

    points_mm = offsets_mm[visible]
    extremes = (points_mm @ sphere_directions(_MAX_OUTLINE_POINTS).T.astype(np.float32)).argmax(axis=0)
    # Step each extreme voxel out to the surface, so that the size does not depend on the grid.
    middle = points_mm.mean(axis=0)
    outward = points_mm[extremes] - middle
    outward *= 1 + np.minimum(-head[visible][extremes], voxel_mm / 2)[:, None] / (
        np.linalg.norm(outward, axis=1, keepdims=True) + 1e-6
    )
    medium = "air" if fluid < 0.1 else "fluid" if fluid > 0.9 else "level"
    return KnownLesion(triple(lumen.grid.to_lps(site + middle)), float(pdist(outward).max()), kind, medium)


def _plant_sham(scan: Scan, lumen: Lumen, site: np.ndarray, size_mm: float, rng: np.random.Generator) -> KnownLesion:
    centre = scan.grid.to_index(lumen.grid.to_lps(site))
    box = box_around(centre, size_mm / 2 / np.array(scan.grid.spacing_mm), scan.hu.shape)
    hu = scan.hu[box].astype(np.float32)
    offsets_mm = (np.moveaxis(np.indices(hu.shape), 0, -1) + corner_of(box) - centre) * scan.grid.spacing_mm
    soft = (np.abs(hu) < 160) & (sample_points(lumen.field, site + offsets_mm) < 0.2)
    texture = rng.uniform(*_POLYP_HU) + correlated_noise(hu.shape, rng) * _tissue_noise_hu(hu, soft)
    scan.hu[box] = np.where(soft & (np.linalg.norm(offsets_mm, axis=-1) < size_mm / 2), texture, hu)
    return KnownLesion(triple(lumen.grid.to_lps(site)), size_mm, "sham")


def plant_polyps(
    scan: Scan,
    lumen: Lumen,
    count: int,
    rng: np.random.Generator,
    *,
    decoys: int = 0,
    wanted: list[tuple[str, float]] | None = None,
) -> tuple[Scan, list[KnownLesion]]:
    """A copy of `scan` with up to `count` polyps, and `decoys` of each of DECOYS, on the wall of its `lumen`.

    Kinds and sizes are random, unless `wanted` lists them. Sizes are measured on what stands in the lumen.
    """
    scan = replace(scan, hu=scan.hu.copy())
    sites = extract_mesh(lumen.field, lumen.seen, HALF_HEIGHT).vertices.astype(float)
    wanted = wanted or [random_kind_and_size(rng) for _ in range(count)]
    planted: list[KnownLesion] = []
    for kind, size_mm in [*wanted[:count], *[(kind, rng.uniform(*_DECOY_MM[kind])) for kind in DECOYS * decoys]]:
        for site in sites[rng.integers(len(sites), size=12)]:
            here = lumen.grid.to_lps(site)
            if any(np.linalg.norm(here - p.centre_lps_mm) < p.size_mm + size_mm + _SPACE_BETWEEN_MM for p in planted):
                continue
            if kind == "sham":
                polyp: KnownLesion | None = _plant_sham(scan, lumen, site, size_mm, rng)
            else:
                polyp = _plant(scan, lumen, site, kind, size_mm, rng)
            if polyp:
                planted.append(polyp)
                break
    return scan, planted
