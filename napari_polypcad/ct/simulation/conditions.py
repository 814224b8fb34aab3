"""Make one scan look as if it had been taken in another way."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.transform import Rotation

from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.geometry.sampling import blur, regrid, resample_affine
from napari_polypcad.ct.scan import UNSEEN, Grid, Scan, box_around, corner_of, triple
from napari_polypcad.ct.segmentation.lumen import Lumen
from napari_polypcad.ct.segmentation.materials import MIN_TAGGED_HU, TISSUE_HU
from napari_polypcad.ct.simulation.anatomy import ANATOMIES
from napari_polypcad.ct.simulation.appearance import correlated_noise

_UNTAGGED_HU, _LOWEST_HU = 15.0, -1024
_BRIGHTEST_TISSUE_HU = TISSUE_HU + 30
_STORED_STEP_HU = 16
_SLICE_BY_SIGMA = 2.6  # between a Gaussian's full width at half maximum (2.35) and a box of its variance (3.46)


@dataclass(frozen=True)
class Condition:
    """The defaults leave a scan as it is."""

    slice_mm: float = 0.0
    pixel_mm: float = 0.0
    noise_hu: float = 0.0
    tagging: float = 1.0
    """The fluid's contrast, as a share of what it was."""
    scale: float = 1.0
    """Shrinks the patient before polyps are planted, which narrows the colon and crowds its folds."""
    turn_degrees: float = 0.0
    """About a random axis, fluid levels and all."""
    anatomy: str = ""
    """One of ANATOMIES."""


CONDITIONS = {
    "as scanned": Condition(),
    "thick slices": Condition(slice_mm=2.5),
    "coarse pixels": Condition(pixel_mm=0.98, slice_mm=1.25),
    "low dose": Condition(noise_hu=55),
    "weak tagging": Condition(tagging=0.4),
    "no tagging": Condition(tagging=0.0),
    "narrow colon": Condition(scale=0.72),
    "turned": Condition(turn_degrees=6),
    **{name: Condition(anatomy=name) for name in ANATOMIES},
}


def random_condition(rng: np.random.Generator) -> Condition:
    """A mixture of the conditions, each absent or of a random strength."""
    return Condition(
        slice_mm=rng.choice([0, 0, 0, 1.25, 1.5, 2.0, 2.5]),
        pixel_mm=rng.choice([0, 0, rng.uniform(0.7, 1.0)]),
        noise_hu=rng.choice([0, rng.uniform(5, 30), rng.uniform(25, 65)]),
        tagging=rng.choice([1, rng.uniform(0.3, 1), rng.uniform(0.6, 1.5), 0], p=[0.45, 0.25, 0.18, 0.12]),
        scale=rng.choice([1, rng.uniform(0.7, 1.25)]),
        turn_degrees=rng.choice([0, rng.uniform(2, 10)], p=[0.7, 0.3]),
        anatomy=str(rng.choice(["", *ANATOMIES], p=[0.65, 0.2, 0.08, 0.07])),
    )


def _with_pattern(hu: np.ndarray, pattern: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add to each slice a random window of `pattern`: drawing every voxel anew took a sixth of a case's time."""
    out, (height, width) = np.empty_like(hu), hu.shape[1:]
    for plane, target in zip(hu, out, strict=True):
        j, i = rng.integers(np.subtract(pattern.shape, plane.shape))
        np.maximum(plane + pattern[j : j + height, i : i + width], _LOWEST_HU, out=target)
        target[plane == UNSEEN] = UNSEEN
    return out


def dithered(scan: Scan, rng: np.random.Generator) -> Scan:
    """Undo storage in steps of 16 HU, against which a planted polyp's finer values would stand out."""
    values = scan.hu[::8, ::4, ::4]
    if len(np.unique(values[np.abs(values) < 100] % _STORED_STEP_HU)) > 1:
        return scan
    dither = rng.integers(-_STORED_STEP_HU // 2, _STORED_STEP_HU // 2, np.multiply(scan.hu.shape[1:], 3), np.int16)
    return replace(scan, hu=_with_pattern(scan.hu, dither, rng))


def rescaled(scan: Scan, lumen: Lumen, scale: float) -> tuple[Scan, Lumen]:
    """The same voxels, `scale` times as large. Every patient coordinate is multiplied by it."""

    def scaled(grid: Grid) -> Grid:
        return Grid(triple(np.multiply(grid.spacing_mm, scale)), triple(np.multiply(grid.origin_lps_mm, scale)))

    return replace(scan, grid=scaled(scan.grid)), replace(lumen, grid=scaled(lumen.grid))


def _near_fluid(scan: Scan, lumen: Lumen) -> tuple[tuple[slice, ...], tuple[np.ndarray, ...]]:
    """The box of the scan that holds the colon, and the voxels in it that the colon's tagged fluid brightens."""
    low, high = scan.grid.to_index(lumen.grid.to_lps([(0, 0, 0), lumen.field.shape]))
    box = box_around((low + high) / 2, (high - low) / 2, scan.hu.shape)
    first = lumen.grid.to_index(scan.grid.to_lps(corner_of(box)))
    near = blur((lumen.field > 0.3) & (lumen.hu > 100), 1.5) > 0.02
    for axis, (side, step) in enumerate(zip(box, scan.grid.spacing_mm, strict=True)):
        nearest = np.rint(first[axis] + np.arange(side.stop - side.start) * step).astype(int)
        near = near.take(nearest, axis, mode="clip")
    return box, np.unravel_index(np.flatnonzero(near), near.shape)


def retagged(scan: Scan, lumen: Lumen, tagging: float) -> tuple[Scan, Lumen]:
    """Scale the contrast of the colon's fluid; 0 leaves plain water. Of the lumen, only its materials change."""
    fluid_hu, air_hu = lumen.materials.fluid_hu, lumen.materials.air_hu
    if tagging == 1 or fluid_hu is None:
        return scan, lumen
    box, places = _near_fluid(scan, lumen)
    hu = scan.hu.copy()
    crop = hu[box]
    values, contrast_hu = crop[places].astype(np.float32), fluid_hu - _UNTAGGED_HU

    # At a level a voxel is part air, so its share of fluid is read against air and not against tissue.
    down = np.array(lumen.materials.gravity)[:, None]
    reach = round(2 / float(np.abs(down[:, 0]) @ scan.grid.spacing_mm))
    limit = np.array(crop.shape)[:, None] - 1
    above, below = (crop[tuple(np.clip(places + sign * reach * down, 0, limit))] for sign in (-1, 1))
    at_level = np.clip((-above - 100) / 500, 0, 1) * np.clip((below - 100) / (fluid_hu / 2), 0, 1)
    share_by_tissue = np.maximum(values - _BRIGHTEST_TISSUE_HU, 0) / (fluid_hu - _BRIGHTEST_TISSUE_HU)
    share_by_air = (values - air_hu) / (fluid_hu - air_hu)
    share = share_by_tissue + at_level * (share_by_air - share_by_tissue)
    crop[places] = np.rint(values + (tagging - 1) * contrast_hu * share)

    new_hu = _UNTAGGED_HU + tagging * contrast_hu
    materials = replace(lumen.materials, fluid_hu=new_hu if new_hu >= MIN_TAGGED_HU else None)
    return replace(scan, hu=hu), replace(lumen, materials=materials)


def _thickened(hu: np.ndarray, positions: np.ndarray, sigma: float) -> np.ndarray:
    """Slices at fractional `positions` of the old ones, each their mean under a Gaussian of `sigma` slices."""
    weights = ndimage.gaussian_filter1d(np.eye(len(hu), dtype=np.float32), sigma, axis=1, truncate=3)
    out = np.empty((len(positions), *hu.shape[1:]), np.int16)
    for position, target in zip(positions, out, strict=True):
        below, share = int(position), np.float32(position % 1)
        own = weights[below] * (1 - share) + weights[below + 1] * share
        target[:] = np.rint(sum(own[k] * np.maximum(hu[k], _LOWEST_HU) for k in np.flatnonzero(own)))
        target[hu[below : below + 2].min(axis=0) == UNSEEN] = UNSEEN
    return out


def rescanned(scan: Scan, condition: Condition, rng: np.random.Generator) -> Scan:
    """Thicker slices, coarser pixels and more noise."""
    old = np.array(scan.grid.spacing_mm)
    new = np.maximum(old, [condition.slice_mm, condition.pixel_mm, condition.pixel_mm])
    hu = scan.hu
    slices, rows, columns = (np.arange(0, size - 1, ratio) for size, ratio in zip(hu.shape, new / old, strict=True))
    if new[0] > old[0]:
        hu = _thickened(hu, slices, np.sqrt(new[0] ** 2 - old[0] ** 2) / _SLICE_BY_SIGMA / old[0])
    if (new[1:] > old[1:]).any():
        hu = regrid(hu, [np.arange(len(hu), dtype=float), rows, columns])
    if condition.noise_hu:
        noise = condition.noise_hu * correlated_noise((1, *np.multiply(hu.shape[1:], 3)), rng)[0]
        hu = _with_pattern(hu, np.rint(noise).astype(np.int16), rng)
    return replace(scan, hu=hu, grid=Grid(triple(new), scan.grid.origin_lps_mm))


def turned(scan: Scan, degrees: float, rng: np.random.Generator) -> tuple[Scan, Callable[[ArrayLike], np.ndarray]]:
    """The scan turned about a random axis through its middle, and what gives the new places of (n, 3) old ones."""
    rotation = Rotation.from_rotvec(degrees * unit(rng.normal(size=3)), degrees=True).as_matrix()
    spacing, middle = np.array(scan.grid.spacing_mm), (np.array(scan.hu.shape) - 1) / 2
    to_old, grid = rotation * spacing / spacing[:, None], scan.grid

    def new_places(lps_mm: ArrayLike) -> np.ndarray:
        return grid.to_lps((grid.to_index(np.reshape(lps_mm, (-1, 3))) - middle) @ np.linalg.inv(to_old).T + middle)

    hu = resample_affine(scan.hu, to_old, middle - to_old @ middle, scan.hu.shape) if degrees else scan.hu
    return replace(scan, hu=hu), new_places
