"""Sort voxels into gas, tagged fluid and the levels between them, whichever organ they are in."""

import numpy as np

from napari_polypcad.ct.scan import UNSEEN
from napari_polypcad.ct.segmentation.materials import (
    GAS_BELOW_HU,
    Materials,
    fluid_fraction,
    horizontal_steps,
    is_level,
)
from napari_polypcad.ct.segmentation.volume import HULL_STEP, Volume, flat_step
from napari_polypcad.parallel.compiled import in_threads, kernel

TISSUE, GAS, LEVEL, FLUID, OUTSIDE = range(5)
LEVEL_REACH_MM = 4
"""Gas turns into fluid within this distance. With a wall between them it takes longer."""


@kernel
def _threshold(start: int, stop: int, hu: np.ndarray, hull: np.ndarray, fluid_map: np.ndarray, out: np.ndarray) -> None:
    faintest = 0.4 * fluid_map.min()
    for k in range(max(start, 1), min(stop, len(hu) - 1)):
        for j in range(1, hu.shape[1] - 1):
            row, inside, target = hu[k, j], hull[k // HULL_STEP, j // HULL_STEP], out[k, j]
            for i in range(1, len(row) - 1):
                if UNSEEN < row[i] < GAS_BELOW_HU:
                    target[i] = GAS if inside[i // HULL_STEP] else OUTSIDE
                elif row[i] > faintest and fluid_fraction(hu, fluid_map, k, j, i) > 0.6:
                    target[i] = FLUID


@kernel
def _mark_levels(hu: np.ndarray, contents: np.ndarray, down: int, across: int, along: int) -> None:
    for at in range(len(hu)):
        if contents[at] == GAS and contents[at + down] == TISSUE:
            for depth in range(2, LEVEL_REACH_MM + 1):
                if contents[at + depth * down] == FLUID:
                    if is_level(hu, at, down, 2 * across, 2 * along, 0.4):
                        for step in range(1, depth):
                            contents[at + step * down] = LEVEL
                    break


def classify_contents(volume: Volume, materials: Materials) -> np.ndarray:
    """A uint8 volume of TISSUE, GAS, LEVEL, FLUID (bone too) and OUTSIDE (air beyond the body's outline)."""
    contents = np.zeros(volume.hu.shape, np.uint8)
    in_threads(_threshold, len(contents), volume.hu, volume.hull, materials.fluid_map, contents)
    if materials.fluid_hu is not None:
        steps = horizontal_steps(volume.hu, materials.gravity)
        _mark_levels(volume.hu.ravel(), contents.ravel(), flat_step(volume.hu, materials.gravity), *steps)
    return contents
