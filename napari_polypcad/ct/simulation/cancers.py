"""Plant simulated cancers in a real colon: annular, obstructing and saddle-shaped."""

from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist, pdist

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.geometry.sampling import blur, sample_points
from napari_polypcad.ct.scan import Scan, box_of, triple
from napari_polypcad.ct.segmentation.lumen import Lumen
from napari_polypcad.ct.simulation.anatomy_stretch import Canvas, Stretch, stretch_of
from napari_polypcad.ct.truth import KnownLesion

RING_SHAPES = ("annular", "obstructing")
CANCER_SHAPES = (*RING_SHAPES, "saddle")

# Each pair is a range that is drawn from evenly.
_LENGTH_MM = (28, 70)
_TUMOUR_HU, _ENHANCED_HU, _ENHANCED_CHANCE, _FAT_HU = (20, 65), (65, 120), 0.25, (-110, -70)
_CHANNEL_MM, _THINNEST_RING_MM, _ECCENTRICITY = (3, 18), 7, (0, 0.6)
_SHOULDER_SLOPE = (-0.25, 0.5)
"""By how much a ring is shorter at each end for each mm inwards. Below 0 it overhangs."""
_SHOULDER_ROUNDING_MM, _SHOULDER_TILT = (1, 7), (0, 0.25)
_SADDLE_HEIGHT_MM, _SADDLE_TURNS, _SADDLE_SQUARENESS = (8, 18), (0.3, 0.65), (2, 4)
_SADDLE_HEIGHT_SHARE = 0.9
"""Of the lumen's radius, at most."""
_ULCER_CHANCE, _ULCER_DEPTH = 0.5, (0.2, 0.55)
_OUTWARD_MM, _OUTWARD_CHANCE = (1, 8), 0.7
_LUMPS_MM, _LUMP_WIDTH_MM = (0.2, 1.3), (3, 5)
_EMPTY_BEYOND_CHANCE, _EMPTY_MM, _EMPTY_RADIUS_MM = 0.3, (70, 130), (4, 7)
"""No gas gets past some obstructions, so that the colon beyond is a cord."""
_FROM_ANUS_MM, _FROM_CECUM_MM, _APART_MM = 50, 50, 120
_BETWEEN_LOOPS_MM = 22
"""From the lumen that one tumour fills to that of another, so that the two do not grow into one."""
_BONE_HU = 200
_AXIS_SMOOTHING_MM = 12
"""A tumour is stiff, and does not follow the centreline around each fold."""


@dataclass(frozen=True)
class Cancer(KnownLesion):
    body_lps_mm: np.ndarray = field(kw_only=True, compare=False, repr=False)
    """(n, 3) points that fill it, 1 mm apart."""


@dataclass(frozen=True)
class _Site:
    shape: str
    start_mm: int
    length_mm: int
    empty_mm: int
    """Of the collapsed colon beyond it."""

    @property
    def stop_mm(self) -> int:
        return self.start_mm + self.length_mm + self.empty_mm


def _depth_in_lumen(own: np.ndarray) -> np.ndarray:
    """The signed distance from the wall, positive in the lumen, with the folds ironed out."""
    smooth = (blur(own, 2.5) > 0.45) | own
    box = box_of(smooth, margin=_OUTWARD_MM[1] + 4)
    coarse = smooth[box][::2, ::2, ::2]
    signed = 2 * (ndimage.distance_transform_edt(coarse) - ndimage.distance_transform_edt(~coarse))
    signed -= np.sign(signed)
    fine = signed.astype(np.float32).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    depth = np.full(own.shape, -99, np.float32)
    depth[box] = blur(fine, 1.5)[tuple(slice(size) for size in smooth[box].shape)]
    return depth


def _rounded_min(one: np.ndarray, other: np.ndarray, radius_mm: float) -> np.ndarray:
    """The depth inside two bodies at once, with their edge rounded."""
    corner = np.hypot(np.maximum(radius_mm - one, 0), np.maximum(radius_mm - other, 0))
    return np.where(corner > 0, radius_mm - corner, np.minimum(one, other))


def _ring(
    site: _Site, along: np.ndarray, across: np.ndarray, depth: np.ndarray, radius_mm: float, rng: np.random.Generator
) -> np.ndarray:
    """How deep each voxel lies in a tumour that goes all round."""
    channel_mm = min(rng.uniform(*_CHANNEL_MM) / 2, max(radius_mm - _THINNEST_RING_MM, _CHANNEL_MM[0] / 2))
    if site.shape == "obstructing":
        channel_mm = -rng.uniform(*_CHANNEL_MM) / 2
    sides = np.exp(2j * np.pi * rng.random(2))
    offset = sides[0] * rng.uniform(*_ECCENTRICITY) * (radius_mm - abs(channel_mm) - _THINNEST_RING_MM / 2)
    from_middle = along - site.length_mm / 2 + rng.uniform(*_SHOULDER_TILT) * (across * sides[1]).real
    slopes = np.where(from_middle < 0, *rng.uniform(*_SHOULDER_SLOPE, 2))
    shortening = np.minimum(slopes * np.maximum(depth, 0), site.length_mm / 4)
    within_ends = site.length_mm / 2 - np.abs(from_middle) - shortening
    return _rounded_min(np.abs(across - offset) - channel_mm, within_ends, rng.uniform(*_SHOULDER_ROUNDING_MM))


def _saddle(
    site: _Site, along: np.ndarray, across: np.ndarray, depth: np.ndarray, radius_mm: float, rng: np.random.Generator
) -> np.ndarray:
    """How deep each voxel lies in a tumour that sits on part of the wall, perhaps with an ulcer in its middle."""
    half_angle = np.pi * rng.uniform(*_SADDLE_TURNS)
    angle = np.angle(across * np.exp(2j * np.pi * rng.random()))
    power = rng.uniform(*_SADDLE_SQUARENESS)
    spread = (np.abs(2 * along / site.length_mm - 1) ** power + np.abs(angle / half_angle) ** power) ** (1 / power)
    height_mm = min(rng.uniform(*_SADDLE_HEIGHT_MM), max(_SADDLE_HEIGHT_SHARE * radius_mm, _SADDLE_HEIGHT_MM[0]))
    height = np.full(len(spread), height_mm, float)
    if rng.random() < _ULCER_CHANCE:
        height *= 1 - rng.uniform(*_ULCER_DEPTH) * np.exp(-((spread / 0.4) ** 2))
    norm = (spread**power + (np.maximum(depth, 0) / height) ** power) ** (1 / power)
    return (1 - norm) * height_mm


def _empty_beyond(canvas: Canvas, stretch: Stretch, site: _Site) -> None:
    """Collapse the colon beyond a tumour to a cord in fat, which widens again at its far end."""
    rng = canvas.rng
    places, along, across = stretch.coordinates(stretch.with_wall())
    reopening = np.maximum(along - site.length_mm - site.empty_mm, 0) * 1.5
    outside = np.minimum(np.abs(across) + 1 - reopening, along - site.length_mm / 2)
    canvas.fill(stretch, stretch.volume_of(places, outside), rng.uniform(*_TUMOUR_HU))
    fat = stretch.volume_of(places, outside - rng.uniform(*_EMPTY_RADIUS_MM)) * stretch.clear_of_others()
    canvas.paint(stretch.grid, fat, rng.uniform(*_FAT_HU))


def _length_or_width_mm(voxels: np.ndarray, stretch: Stretch, site: _Site) -> float:
    ahead = unit(stretch.index_of(site.length_mm, 0j) - stretch.index_of(0, 0j))
    some = voxels[:: len(voxels) // 1500 + 1]
    width_mm = pdist(some - np.outer(some @ ahead, ahead)).max(initial=0)
    return float(max(np.ptp(voxels @ ahead), width_mm))


def _plant(canvas: Canvas, centreline: Centreline, site: _Site) -> Cancer | None:
    """None where the colon is collapsed, so that no tumour would show."""
    rng = canvas.rng
    stretch = stretch_of(canvas.lumen, centreline, site.start_mm, site.length_mm + site.empty_mm, _AXIS_SMOOTHING_MM)
    depth_volume = _depth_in_lumen(stretch.own)
    # It grows outwards too, but not into bone or another loop.
    is_free = (stretch.clear_of_others() > 0.5) & (canvas.lumen.hu[stretch.box] < _BONE_HU)
    with_wall = stretch.with_wall()
    places, along, across = stretch.coordinates(with_wall | (is_free & (depth_volume > -_OUTWARD_MM[1] - 2)))
    depth, in_lumen = depth_volume[places], stretch.own[places]
    radius_mm = float(np.sqrt(np.sum(in_lumen & (along > 0) & (along < site.length_mm)) / site.length_mm / np.pi))

    inside = (_saddle if site.shape == "saddle" else _ring)(site, along, across, depth, radius_mm, rng)
    lumps = sample_points(
        blur(rng.standard_normal((80, 80, 80), np.float32), 1.0), np.column_stack(places) / rng.uniform(*_LUMP_WIDTH_MM)
    )
    inside += rng.uniform(*_LUMPS_MM) * lumps / lumps.std()
    outward_mm = rng.uniform(*_OUTWARD_MM) * (rng.random() < _OUTWARD_CHANCE)
    bulge = outward_mm * np.sqrt(np.maximum(1 - (2 * along / site.length_mm - 1) ** 2, 0))
    inside = np.where(with_wall[places], inside, np.minimum(inside, depth + bulge))
    if site.empty_mm:
        _empty_beyond(canvas, stretch, site)
    tumour_hu = rng.uniform(*(_ENHANCED_HU if rng.random() < _ENHANCED_CHANCE else _TUMOUR_HU))
    canvas.fill(stretch, stretch.volume_of(places, inside), tumour_hu)

    body = in_lumen & (inside > 0)
    if not body.any():
        return None
    voxels, size_mm = np.column_stack(places), float(site.length_mm)
    if site.shape == "saddle":
        size_mm = _length_or_width_mm(voxels[body], stretch, site)
    centre = voxels[body].mean(axis=0)
    whole = stretch.grid.to_lps(voxels[inside > 0])
    return Cancer(triple(stretch.grid.to_lps(centre)), size_mm, site.shape, body_lps_mm=whole)


def _is_clear_of(site: _Site, centreline: Centreline, apart_mm: int) -> np.ndarray:
    """Whether each station is far enough from a tumour, along the colon and as the crow flies."""
    points, radii, own = centreline.points_lps_mm, centreline.radius_mm, slice(site.start_mm, site.stop_mm)
    is_clear = (cdist(points, points[own]) - radii[:, None] - radii[own]).min(axis=1) > _BETWEEN_LOOPS_MM
    is_clear[max(site.start_mm - apart_mm, 0) : site.stop_mm + apart_mm] = False
    return is_clear


def plant_cancers(
    scan: Scan,
    lumen: Lumen,
    centreline: Centreline,
    shapes: list[str],
    rng: np.random.Generator,
    *,
    apart_mm: int = _APART_MM,
    free: np.ndarray | None = None,
) -> tuple[Scan, list[Cancer]]:
    """A copy of a scan with simulated cancers, at random places that lie apart along its colon.

    Parameters
    ----------
    scan : Scan
    lumen : Lumen
        Of `scan`.
    centreline : Centreline
        Of `lumen`.
    shapes : list of {"annular", "obstructing", "saddle"}
        One for each cancer. Those for which no room is found are left out.
    rng : numpy.random.Generator
    apart_mm : int
        Along the colon, between two of them.
    free : bool ndarray, optional
        Whether each station may be used.

    Returns
    -------
    scan : Scan
    cancers : list of Cancer
        The size of a ring is its length along the colon. That of a saddle is its length or its width, whichever
        is larger.
    """
    canvas, sites = Canvas.copy_of(scan, lumen, rng), list[_Site]()
    is_free = np.ones(len(centreline.points_lps_mm), bool) if free is None else free.copy()
    is_free[:_FROM_ANUS_MM] = is_free[-_FROM_CECUM_MM:] = False
    for shape in shapes:
        length_mm = int(rng.uniform(*_LENGTH_MM))
        is_empty_beyond = shape == "obstructing" and rng.random() < _EMPTY_BEYOND_CHANCE
        empty_mm = int(rng.uniform(*_EMPTY_MM)) * is_empty_beyond
        taken_before, needed_mm = np.cumsum(~is_free), length_mm + empty_mm
        starts = np.flatnonzero(taken_before[needed_mm:] == taken_before[:-needed_mm])
        if len(starts):
            sites.append(_Site(shape, int(rng.choice(starts)), length_mm, empty_mm))
            is_free &= _is_clear_of(sites[-1], centreline, apart_mm)
    return canvas.scan, [cancer for site in sites if (cancer := _plant(canvas, centreline, site))]
