"""Generated scans: a winding, folded colon or any lumen mask, set in a simple abdomen."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline

from napari_polypcad.ct.geometry.sampling import blur, regrid
from napari_polypcad.ct.scan import Grid, Scan, box_around, box_of, corner_of, triple
from napari_polypcad.ct.segmentation.lumen import segment
from napari_polypcad.ct.segmentation.volume import working_volume
from napari_polypcad.ct.simulation.planting import correlated_noise, plant_polyps
from napari_polypcad.ct.truth import KnownLesion
from napari_polypcad.parallel.compiled import kernel
from napari_polypcad.progress import Progress, silent

# From rectum to cecum: z, y, x and radius, in mm.
COLON_PATH = np.array([
    (34, 168, 180, 13), (58, 176, 180, 22), (92, 166, 178, 19), (116, 128, 166, 14), (128, 86, 160, 14),
    (156, 66, 190, 14), (140, 74, 228, 14), (112, 100, 246, 14), (134, 128, 280, 15), (190, 146, 292, 17),
    (260, 154, 292, 18), (326, 150, 276, 20), (340, 104, 268, 21), (290, 74, 250, 22), (248, 62, 206, 22),
    (244, 60, 154, 23), (278, 74, 110, 24), (304, 116, 88, 25), (268, 150, 78, 27), (210, 142, 76, 28),
    (160, 120, 86, 28),
], float)  # fmt: skip
DEMO_POLYPS = [
    ("sessile", 12.0),
    ("stalked", 16.0),
    ("sessile", 8.0),
    ("flat", 11.0),
    ("sessile", 6.5),
    ("sessile", 4.5),
]
_SHAPE = (400, 250, 360)
_AIR_HU, _FAT_HU, _SOFT_HU, _BONE_HU, _LUNG_HU = -1000, -95, 45, 620, -850
_FOLD_GAP_MM = (17, 27)


@kernel
def nearest_on_path(path: np.ndarray, reach: np.ndarray, nearest: np.ndarray) -> None:
    squared = np.full(nearest.shape, 1e6, np.float32)
    for n in range(len(path)):
        z, y, x = path[n, 0], path[n, 1], path[n, 2]
        for k in range(max(int(z - reach[n]), 0), min(int(z + reach[n]) + 1, nearest.shape[0])):
            for j in range(max(int(y - reach[n]), 0), min(int(y + reach[n]) + 1, nearest.shape[1])):
                for i in range(max(int(x - reach[n]), 0), min(int(x + reach[n]) + 1, nearest.shape[2])):
                    distance = (k - z) ** 2 + (j - y) ** 2 + (i - x) ** 2
                    if distance < min(squared[k, j, i], reach[n] ** 2):
                        squared[k, j, i], nearest[k, j, i] = distance, n


def folded_tube(knots: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """The occupancy, on a 1 mm grid, of a tube with haustral folds through (z, y, x, radius) `knots`."""
    chords = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(knots[:, :3], axis=0), axis=1))])
    spline = CubicSpline(chords, knots, bc_type="natural")
    stations = np.arange(0, chords[-1], 2.0)
    nearest = np.full(shape, -1, np.int16)
    nearest_on_path(spline(stations)[:, :3].copy(), spline(stations)[:, 3] + 3, nearest)
    places = np.nonzero(nearest >= 0)
    points, ids = np.transpose(places).astype(np.float32), nearest[places]
    centres, velocity = spline(stations).astype(np.float32), spline(stations, 1).astype(np.float32)
    ahead = np.einsum("ij,ij->i", points - centres[ids, :3], velocity[ids, :3])
    along = np.clip(stations[ids] + ahead, 0, chords[-1])
    axis = centres[ids] + velocity[ids] * (along - stations[ids]).astype(np.float32)[:, None]
    outward, radius = points - axis[:, :3], axis[:, 3]
    distance = np.linalg.norm(outward, axis=1)

    folds = np.cumsum(rng.uniform(*_FOLD_GAP_MM, int(chords[-1] / _FOLD_GAP_MM[0]) + 2))
    folds = folds[folds < chords[-1] - 8]
    fold = np.searchsorted((folds[1:] + folds[:-1]) / 2, along)
    deep_side = np.cross(spline(folds, 1)[:, :3], rng.normal(size=(len(folds), 3)))
    deep_side /= np.linalg.norm(deep_side, axis=1, keepdims=True)
    crescent = 0.6 + 0.4 * np.einsum("ij,ij->i", outward, deep_side[fold]) / (distance + 1e-3)
    from_fold = np.abs(along - folds[fold])
    wall = radius * (1 - 0.1 * np.exp(-((from_fold / 5) ** 2)))
    crest = radius * (0.9 - rng.uniform(0.15, 0.35, len(folds))[fold] * crescent)
    to_fold = np.hypot(from_fold, np.maximum(crest - distance, 0)) - 1.2
    occupancy = np.zeros(shape, np.float32)
    occupancy[places] = np.clip(0.5 + np.minimum(wall - distance, to_fold), 0, 1)
    return occupancy


def _paint_ellipsoid(hu: np.ndarray, centre: tuple[float, ...], radii: tuple[float, ...], value: float) -> None:
    box = box_around(centre, np.array(radii), hu.shape)
    z, y, x = ((line - middle) / radius for line, middle, radius in zip(np.ogrid[box], centre, radii, strict=True))
    hu[box][z**2 + y**2 + x**2 < 1] = value


def _torso(shape: tuple[int, ...]) -> np.ndarray:
    """Fat in a muscle wall, with a spine."""
    y, x = np.ogrid[: shape[1], : shape[2]]
    radius = (np.abs(2 * y / shape[1] - 1) ** 2.8 + np.abs(2 * x / shape[2] - 1) ** 2.8) ** (1 / 2.8)
    section = np.select([radius < 0.86, radius < 0.91, radius < 0.97], [_FAT_HU, _SOFT_HU, _FAT_HU], _AIR_HU)
    hu = np.repeat(section[None].astype(np.float32), shape[0], axis=0)
    for z in range(shape[0] // 3, shape[0], 32):
        _paint_ellipsoid(hu, (z, 0.78 * shape[1], shape[2] / 2), (15, 0.07 * shape[1], 0.06 * shape[2]), _BONE_HU)
        _paint_ellipsoid(hu, (z, 0.78 * shape[1], shape[2] / 2), (12, 0.06 * shape[1], 0.053 * shape[2]), 220)
    return hu


def _add_organs(hu: np.ndarray) -> None:
    """Lung bases, liver and a stomach bubble: gas and tissue that are no colon."""
    for x in (110, 245):
        _paint_ellipsoid(hu, (420, 160, x), (50, 45, 48), _LUNG_HU)
    _paint_ellipsoid(hu, (352, 110, 110), (26, 60, 62), 60)
    _paint_ellipsoid(hu, (345, 92, 200), (30, 26, 34), _SOFT_HU)
    _paint_ellipsoid(hu, (345, 86, 200), (22, 15, 26), _AIR_HU)


def render_abdomen(
    lumen: np.ndarray,
    rng: np.random.Generator,
    *,
    fluid_hu: float = 600.0,
    fluid_share: float = 0.22,
    noise_hu: float = 14.0,
    organs: bool = False,
) -> Scan:
    """A supine scan on a 1 mm grid around the occupancy `lumen`; fluid fills the lowest `fluid_share` of its voxels."""
    hu = _torso(lumen.shape)
    if organs:
        _add_organs(hu)
    hu[blur(lumen, 1.3) > 0.06] = _SOFT_HU
    heights = np.cumsum(lumen.sum(axis=(0, 2)))
    level = np.interp((1 - fluid_share) * heights[-1], heights, np.arange(len(heights))) if fluid_share else np.inf
    content = _AIR_HU + (fluid_hu - _AIR_HU) * np.clip(np.arange(lumen.shape[1]) - level, 0, 1)
    for k in np.flatnonzero(lumen.any(axis=(1, 2))):
        hu[k] += lumen[k] * (content[:, None] - hu[k])
    hu = blur(hu, 0.55)
    hu += noise_hu * correlated_noise(hu.shape, rng)
    origin = triple([-lumen.shape[2] / 2, -lumen.shape[1] / 2, -lumen.shape[0]])
    return Scan(np.rint(hu).astype(np.int16), Grid((1.0, 1.0, 1.0), origin), tagged_gravity=(0, 1, 0))


def scan_from_mask(mask: Scan, rng: np.random.Generator) -> Scan:
    """Render a scan around a real lumen that is known only as a mask."""
    box = box_of(mask.hu > 0, margin=4)
    # Blurring removes the mask's steps.
    fine = (1000 * ndimage.gaussian_filter((mask.hu[box] > 0).astype(np.float32), 0.8, truncate=3)).astype(np.int16)
    positions = [np.arange(0, size - 1, 1 / step) for size, step in zip(fine.shape, mask.grid.spacing_mm, strict=True)]
    lumen = np.clip((regrid(fine, positions) - 500) / np.float32(600) + np.float32(0.5), 0, 1)
    margins = [(10, 10), *[(size // 6 + 10,) * 2 for size in lumen.shape[1:]]]
    scan = render_abdomen(np.pad(lumen, margins), rng, fluid_hu=rng.uniform(400, 900), fluid_share=0.15)
    origin = mask.grid.to_lps(corner_of(box)) - [before for before, _ in margins[::-1]]
    return Scan(scan.hu, Grid(scan.grid.spacing_mm, triple(origin)), tagged_gravity=scan.tagged_gravity)


def demo_case(seed: int = 1, progress: Progress = silent) -> tuple[Scan, list[KnownLesion]]:
    """A whole generated abdomen with tagged fluid, and the polyps in it."""
    rng = np.random.default_rng(seed)
    progress("Generating a colon", 0.0)
    tube = folded_tube(COLON_PATH, _SHAPE, rng)
    progress("Generating an abdomen", 0.3)
    scan = render_abdomen(tube, rng, organs=True)
    lumen = segment(working_volume(scan), progress=progress)
    progress("Planting polyps", 0.9)
    return plant_polyps(scan, lumen, len(DEMO_POLYPS), rng, wanted=DEMO_POLYPS)
