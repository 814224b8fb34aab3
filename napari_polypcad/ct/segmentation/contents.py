"""Sort voxels into gas, tagged fluid and the levels between them, whichever organ they are in."""

import numpy as np

from napari_polypcad.ct.scan import UNSEEN
from napari_polypcad.ct.segmentation.materials import (
    EDGE_HU,
    GAS_BELOW_HU,
    TAGGED_FLATNESS_MM,
    Materials,
    fluid_fraction,
    horizontal_steps,
    is_level,
)
from napari_polypcad.ct.segmentation.volume import Volume, flat_step
from napari_polypcad.parallel.compiled import in_threads, inlined, kernel

TISSUE, PART_GAS, PART_FLUID, GAS, LEVEL, FLUID, OUTSIDE = range(7)
"""From GAS to FLUID a voxel is open lumen. A PART voxel is more than half lumen, but could be a thin wall."""
LEVEL_REACH_MM = 4
"""Gas turns into fluid within this distance. With a wall between them it takes longer."""
_PART_FLUID_SHARE, _FLUID_SHARE = 0.6, 0.8
_FAINTEST_SHARE = 0.4
"""Of the faintest fluid. Not even its neighbours' vote makes fluid of a darker voxel."""
_CHANNEL_RADIUS_MM = 4
"""In a narrower channel a level is all meniscus, so it cannot be known by being flat."""


@kernel
def _threshold(
    start: int, stop: int, hu: np.ndarray, spans: np.ndarray, fluid_map: np.ndarray, out: np.ndarray
) -> None:
    faintest = int(_FAINTEST_SHARE * fluid_map.min())
    for k in range(start, stop):
        for j in range(hu.shape[1]):
            a, b = spans[k, j]
            row, target = hu[k, j], out[k, j]
            for i in range(len(row)):
                target[i] = OUTSIDE * ((row[i] > UNSEEN) & (row[i] < GAS_BELOW_HU))
            row, target, bright = row[a:b], target[a:b], 0
            for i in range(len(row)):
                gas = GAS if row[i] < GAS_BELOW_HU else PART_GAS
                target[i] = gas * ((row[i] > UNSEEN) & (row[i] < EDGE_HU))
                bright += row[i] > faintest
            for i in range(len(row) if bright else 0):
                if row[i] > faintest:
                    share = fluid_fraction(hu, fluid_map, k, j, a + i)
                    if share > _PART_FLUID_SHARE:
                        target[i] = FLUID if share > _FLUID_SHARE else PART_FLUID


@inlined
def _is_channel(contents: np.ndarray, at: int, across: int) -> bool:
    return contents[at + _CHANNEL_RADIUS_MM * across] != GAS and contents[at - _CHANNEL_RADIUS_MM * across] != GAS


@kernel
def _mark_levels(hu: np.ndarray, contents: np.ndarray, rim: np.ndarray, down: int, across: int, along: int) -> None:
    reach, max_sag, max_rise = TAGGED_FLATNESS_MM
    for edge in rim:
        if hu[edge + down] < EDGE_HU:
            continue
        at = edge if contents[edge] == GAS else edge - down
        if contents[at] != GAS:
            continue
        for depth in range(2, LEVEL_REACH_MM + 1):
            first = at + depth * down
            if contents[first] == FLUID or contents[first] == PART_FLUID:
                is_narrow = _is_channel(contents, at, across) or _is_channel(contents, at, along)
                is_meniscus = is_narrow and depth < LEVEL_REACH_MM and contents[first + down] >= PART_FLUID
                if is_meniscus or is_level(hu, at, down, int(reach) * across, int(reach) * along, max_sag, max_rise):
                    for step in range(1, depth):
                        contents[at + step * down] = LEVEL
                    contents[first] = FLUID
                break


def classify_contents(volume: Volume, materials: Materials, rim: np.ndarray) -> np.ndarray:
    """A uint8 volume of TISSUE to OUTSIDE. Bone counts as fluid; OUTSIDE is air beyond the body's outline."""
    contents = np.empty(volume.hu.shape, np.uint8)
    in_threads(_threshold, len(contents), volume.hu, volume.spans, materials.fluid_map, contents)
    if materials.fluid_hu is not None:
        steps = horizontal_steps(volume.hu, materials.gravity)
        _mark_levels(volume.hu.ravel(), contents.ravel(), rim, flat_step(volume.hu, materials.gravity), *steps)
    return contents
