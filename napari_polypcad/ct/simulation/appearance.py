"""How a planted lesion looks in a scan: with the scan's own blur and noise, and with contrast clinging to it."""

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.geometry.sampling import sample_rays
from napari_polypcad.ct.scan import Scan, Triple

SOFT_WITHIN_HU = 160
"""Fat and soft tissue lie within this of water."""
_USUAL_NOISE_HU, _NOISE_RANGE_HU = 15.0, (5, 60)
_MEDIAN_DIFFERENCE = 0.954  # of two unit normal variables, in magnitude
_QUARTILE_RANGE = 1.349  # of a unit normal variable
_EDGE_HU = (-750, -250)  # a quarter and three quarters of the way from gas to tissue
_ACROSS_EDGE_MM = np.arange(-4, 4, 0.2)
_BLUR_RANGE_MM = (0.35, 1.5)
_FEWEST_SAMPLES = 20
_STOOL_GAS_SHARE, _BUBBLE_MM = (0.06, 0.3), 0.9


def correlated_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Unit noise, correlated within slices as reconstruction leaves it."""
    white = rng.standard_normal([shape[0], shape[1] + 1, shape[2] + 1], np.float32)
    rows = white[:, 1:] + white[:, :-1]
    return (rows[:, :, 1:] + rows[:, :, :-1]) / 2


def bubbles(shape: tuple[int, ...], spacing_mm: Triple, rng: np.random.Generator) -> np.ndarray:
    """The share of gas in each voxel of untagged stool."""
    froth = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), _BUBBLE_MM / np.array(spacing_mm))
    froth = (froth - np.quantile(froth[::2, ::2], 1 - rng.uniform(*_STOOL_GAS_SHARE))) / froth.std()
    return np.clip(0.5 + froth, 0, 0.9)


def tissue_noise_hu(hu: np.ndarray, soft: np.ndarray) -> float:
    """The standard deviation among the `soft` voxels: robustly, from differences between voxels two apart."""
    differences = (hu[..., 2:] - hu[..., :-2])[soft[..., 2:] & soft[..., :-2]]
    if len(differences) < _FEWEST_SAMPLES:
        return _USUAL_NOISE_HU
    return float(np.clip(np.median(np.abs(differences)) / _MEDIAN_DIFFERENCE, *_NOISE_RANGE_HU))


def edge_blur_mm(scan: Scan, wall_lps_mm: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """The Gaussian blur, along (z, y, x), that makes a planted edge as soft as the scan's own between gas and wall.

    A model would otherwise learn to know planted polyps by their sharpness. `normals` are in array order.
    """
    spacing = np.array(scan.grid.spacing_mm)
    hu = sample_rays(scan.hu, scan.grid.to_index(wall_lps_mm), (-normals / spacing)[:, None], _ACROSS_EDGE_MM)[:, 0]
    is_edge = (hu[:, 0] < -900) & (np.abs(hu[:, -1]) < SOFT_WITHIN_HU) & (hu.max(axis=1) < SOFT_WITHIN_HU)
    on_slope = (hu > _EDGE_HU[0]) & (hu < _EDGE_HU[1])
    sigmas = on_slope.sum(axis=1) * (_ACROSS_EDGE_MM[1] - _ACROSS_EDGE_MM[0]) / _QUARTILE_RANGE
    along_z, within_slice = np.abs(normals[:, 0]) > 0.85, np.abs(normals[:, 0]) < 0.3
    measured = [
        np.mean(sigmas[own]) if own.sum() >= _FEWEST_SAMPLES else 0.0
        for own in (is_edge & along_z, is_edge & within_slice, is_edge & within_slice)
    ]
    # Sampling blurs by a sixth of a squared voxel, and drawing a shape in voxels by a twelfth.
    return np.sqrt(np.clip(np.square(measured) - spacing**2 / 4, *np.square(_BLUR_RANGE_MM)))


def collar(solid: np.ndarray, distance_mm: np.ndarray, width_mm: float, spacing: np.ndarray) -> np.ndarray:
    """The occupancy of the meniscus that fills the crease between a lesion and the wall.

    `solid` is the occupancy of both, and `distance_mm` is from the lesion.
    """
    enclosed = ndimage.gaussian_filter(solid, width_mm / spacing, truncate=2.5)
    return np.clip((enclosed - 0.5) / 0.1, 0, 1) * np.clip(2 * width_mm - distance_mm, 0, 1)
