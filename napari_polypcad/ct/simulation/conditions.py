"""Make one scan look as if it had been taken in another way."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.geometry.sampling import blur, regrid
from napari_polypcad.ct.scan import UNSEEN, Grid, Scan, box_around, corner_of, triple
from napari_polypcad.ct.segmentation.lumen import Lumen
from napari_polypcad.ct.segmentation.materials import TISSUE_HU
from napari_polypcad.ct.simulation.planting import correlated_noise
from napari_polypcad.parallel.compiled import in_threads

_UNTAGGED_HU = 15.0
_STORED_STEP_HU = 16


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


CONDITIONS = {
    "as scanned": Condition(),
    "thick slices": Condition(slice_mm=2.5),
    "coarse pixels": Condition(pixel_mm=0.98, slice_mm=1.25),
    "low dose": Condition(noise_hu=55),
    "weak tagging": Condition(tagging=0.4),
    "no tagging": Condition(tagging=0.0),
    "narrow colon": Condition(scale=0.72),
}


def random_condition(rng: np.random.Generator) -> Condition:
    return Condition(
        slice_mm=rng.choice([0, 0, 0, 1.25, 1.5, 2.0, 2.5]),
        pixel_mm=rng.choice([0, 0, rng.uniform(0.7, 1.0)]),
        noise_hu=rng.choice([0, rng.uniform(5, 30), rng.uniform(25, 65)]),
        tagging=rng.choice([1, 1, rng.uniform(0.3, 1), rng.uniform(0.6, 1.5), 0], p=[0.25, 0.2, 0.25, 0.18, 0.12]),
        scale=rng.choice([1, rng.uniform(0.7, 1.25)]),
    )


def _add_by_slab(hu: np.ndarray, rng: np.random.Generator, *, noise_hu: float = 0.0) -> np.ndarray:
    """Add noise, or else a dither of one stored step."""
    out, seeds = np.empty_like(hu), rng.integers(2**62, size=len(hu))

    def add(start: int, stop: int) -> None:
        for k in range(start, stop):
            own = np.random.default_rng(seeds[k])
            if noise_hu:
                extra = np.rint(noise_hu * correlated_noise((1, *hu.shape[1:]), own)[0]).astype(np.int16)
            else:
                extra = own.integers(-_STORED_STEP_HU // 2, _STORED_STEP_HU // 2, hu.shape[1:], np.int16)
            out[k] = np.where(hu[k] > UNSEEN, np.maximum(hu[k] + extra, -1024), UNSEEN)

    in_threads(add, len(hu))
    return out


def dithered(scan: Scan, rng: np.random.Generator) -> Scan:
    """Undo storage in steps of 16 HU, against which a planted polyp's finer values would stand out."""
    values = scan.hu[::8, ::4, ::4]
    if len(np.unique(values[np.abs(values) < 100] % _STORED_STEP_HU)) > 1:
        return scan
    return replace(scan, hu=_add_by_slab(scan.hu, rng))


def rescaled(scan: Scan, scale: float) -> Scan:
    return replace(scan, grid=Grid(triple(np.multiply(scan.grid.spacing_mm, scale)), scan.grid.origin_lps_mm))


def retagged(scan: Scan, lumen: Lumen, tagging: float) -> Scan:
    """Scale the contrast of the colon's fluid; 0 leaves plain water."""
    if tagging == 1 or lumen.materials.fluid_hu is None:
        return scan
    low, high = scan.grid.to_index(lumen.grid.to_lps([(0, 0, 0), lumen.field.shape]))
    box = box_around((low + high) / 2, (high - low) / 2, scan.hu.shape)
    first = lumen.grid.to_index(scan.grid.to_lps(corner_of(box)))
    nearest = [
        np.clip(np.rint(start + np.arange(side.stop - side.start) * step).astype(int), 0, size - 1)
        for start, side, step, size in zip(first, box, scan.grid.spacing_mm, lumen.field.shape, strict=True)
    ]
    near_fluid = (blur((lumen.field > 0.3) & (lumen.hu > 100), 1.5) > 0.02)[nearest[0]][:, nearest[1]][:, :, nearest[2]]
    hu = scan.hu.copy()
    crop = hu[box]
    places = np.nonzero(near_fluid)
    values = crop[places].astype(np.float32)

    # At a level a voxel is part air, so its share of fluid is read against air and not against tissue.
    down = np.array(lumen.materials.gravity)[:, None]
    reach = round(2 / float(np.abs(down[:, 0]) @ scan.grid.spacing_mm))
    limit = np.array(crop.shape)[:, None] - 1
    above, below = (crop[tuple(np.clip(places + sign * reach * down, 0, limit))] for sign in (-1, 1))
    fluid_hu, air_hu = lumen.materials.fluid_hu, lumen.materials.air_hu
    at_level = np.clip((-above - 100) / 500, 0, 1) * np.clip((below - 100) / (fluid_hu / 2), 0, 1)
    excess = np.maximum(values - TISSUE_HU - 30, 0) * (fluid_hu - _UNTAGGED_HU) / (fluid_hu - TISSUE_HU - 30)
    excess += at_level * ((values - air_hu) / (fluid_hu - air_hu) * (fluid_hu - _UNTAGGED_HU) - excess)
    crop[places] = np.rint(values + (tagging - 1) * excess)
    return replace(scan, hu=hu)


def rescanned(scan: Scan, condition: Condition, rng: np.random.Generator) -> Scan:
    """Thicker slices, coarser pixels and more noise."""
    old = np.array(scan.grid.spacing_mm)
    new = np.maximum(old, [condition.slice_mm, condition.pixel_mm, condition.pixel_mm])
    hu = scan.hu
    if new[0] > old[0]:
        sigma = np.sqrt(new[0] ** 2 - old[0] ** 2) / 2.6 / old[0]
        thickened = np.empty_like(hu)

        def thicken(start: int, stop: int) -> None:
            for j in range(start, stop):
                thickened[:, j] = ndimage.gaussian_filter1d(np.maximum(hu[:, j], -1024), sigma, axis=0, truncate=3)

        in_threads(thicken, hu.shape[1])
        hu = np.where(hu > UNSEEN, thickened, hu)
    if (new > old).any():
        hu = regrid(hu, [np.arange(0, size - 1, ratio) for size, ratio in zip(hu.shape, new / old, strict=True)])
    if condition.noise_hu:
        hu = _add_by_slab(hu, rng, noise_hu=condition.noise_hu)
    return replace(scan, hu=hu, grid=Grid(triple(new), scan.grid.origin_lps_mm))
