"""What gas, tissue and tagged fluid measure in this scan, and which way is down."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.geometry.sampling import sample
from napari_polypcad.ct.scan import UNSEEN, Direction
from napari_polypcad.ct.segmentation.volume import HULL_STEP, Volume, flat_step
from napari_polypcad.errors import NoColonScan
from napari_polypcad.parallel.compiled import in_threads, inlined, kernel

GAS_BELOW_HU = -750
TISSUE_HU = 30.0
MIN_TAGGED_HU = 150.0
"""Fainter fluid cannot be told from tissue."""
FLUID_CELL_MM = 16
_EDGE_HU = -500
_DIRECTIONS: tuple[Direction, ...] = ((0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1), (1, 0, 0), (-1, 0, 0))
_MIN_LEVEL_MM2 = 60
_BRIGHTER_THAN_ANYTHING = 1e6


@dataclass(frozen=True, eq=False)
class Materials:
    air_hu: float
    fluid_hu: float | None
    """None if there is no tagged fluid."""
    fluid_map: np.ndarray
    """The fluid's HU at every FLUID_CELL_MM of the working volume: tagging varies along the colon."""
    gravity: Direction
    untagged_mm2: float
    """The area of fluid levels with no tagging beneath, which hide the wall."""


@kernel
def _edge_depth(hu: np.ndarray, at: int, down: int) -> float:
    """How far below `at` the gas ends, if it does within a voxel or so; otherwise NaN."""
    for step in range(-1, 2):
        above, below = hu[at + step * down], hu[at + (step + 1) * down]
        if UNSEEN < above < _EDGE_HU <= below:
            return step + (_EDGE_HU - above) / (below - above)
    return np.nan


@kernel
def is_level(hu: np.ndarray, at: int, down: int, across: int, along: int, tolerance: float) -> bool:
    """Whether the gas's floor near `at` has the same height `across` and `along` from it, both ways."""
    depth = _edge_depth(hu, at, down)
    for offset in (across, -across, along, -along):
        if not abs(_edge_depth(hu, at + offset, down) - depth) < tolerance:
            return False
    return True


def horizontal_steps(hu: np.ndarray, gravity: Direction) -> tuple[int, int]:
    across, along = (stride // hu.itemsize for stride, part in zip(hu.strides, gravity, strict=True) if part == 0)
    return across, along


@kernel
def _gas_rim(start: int, stop: int, hu: np.ndarray, hull: np.ndarray) -> np.ndarray:
    """Flat indices of gas voxels inside the body that touch anything denser."""
    found = []
    for k in range(max(start, 1), min(stop, hu.shape[0] - 1)):
        for j in range(1, hu.shape[1] - 1):
            row, inside = hu[k, j], hull[k // HULL_STEP, j // HULL_STEP]
            for i in range(1, len(row) - 1):
                if UNSEEN < row[i] < _EDGE_HU and inside[i // HULL_STEP]:
                    around = max(
                        row[i - 1], row[i + 1], hu[k, j - 1, i], hu[k, j + 1, i], hu[k - 1, j, i], hu[k + 1, j, i]
                    )
                    if around >= _EDGE_HU:
                        found.append((k * hu.shape[1] + j) * len(row) + i)
    return np.array(found, np.int64)


@kernel
def _levels(hu: np.ndarray, rim: np.ndarray, down: int, across: int, along: int) -> tuple[np.ndarray, np.ndarray]:
    """Each mm² of gas floor that is level and lies on something uniform, and the HU of that."""
    places, values = [], []
    for at in rim:
        if hu[at + down] >= _EDGE_HU and hu[at - 2 * down] < GAS_BELOW_HU:
            beneath = (hu[at + 4 * down] + hu[at + 5 * down] + hu[at + 6 * down]) / 3
            uniform = beneath > -60 and abs(hu[at + 4 * down] - hu[at + 7 * down]) < 80 + 0.2 * beneath
            # A sharp step up to something bright is fluid even where a meniscus bends it; wall must be ruled out.
            tagged = beneath > MIN_TAGGED_HU
            reach, tolerance = (2, 0.5) if tagged else (5, 0.2)
            sharp = not tagged or hu[at + 3 * down] > 0.75 * beneath
            if uniform and sharp and is_level(hu, at, down, reach * across, reach * along, tolerance):
                places.append(at)
                values.append(beneath)
    return np.array(places, np.int64), np.array(values, np.float64)


def _fluid_map(shape: tuple[int, ...], places: np.ndarray, values: np.ndarray, typical_hu: float) -> np.ndarray:
    """Average nearby levels, and tend to the scan's typical value far from any."""
    cells = tuple(np.rint(np.array(np.unravel_index(places, shape)) / FLUID_CELL_MM).astype(int))
    total, count = np.zeros((2, *(size // FLUID_CELL_MM + 2 for size in shape)))
    np.add.at(total, cells, values)
    np.add.at(count, cells, 1)
    prior = 0.05
    local = (ndimage.gaussian_filter(total, 1.5) + prior * typical_hu) / (ndimage.gaussian_filter(count, 1.5) + prior)
    # Streaks brighten the top of a pool, and too high a value would lose the fluid below.
    return np.minimum(local, 1.05 * typical_hu).astype(np.float32)


def fit_materials(volume: Volume, *, fluid_hu: float | None = None) -> Materials:
    """Fit to one scan. The histogram has no dependable fluid peak, so fluid is measured beneath its levels.

    Gravity is the direction with the largest area of level gas floor. `fluid_hu` overrides the measured value.
    """
    inside = volume.hu[::HULL_STEP, ::HULL_STEP, ::HULL_STEP][volume.hull]
    gas = inside[(inside > UNSEEN) & (inside < GAS_BELOW_HU)]
    if gas.size == 0:
        raise NoColonScan("No colon was found: the body holds no gas.")
    # Lungs and partial volume only raise the values, so the lower ones are air.
    air_hu = float(np.clip(np.quantile(gas, 0.3), -1024, -960))

    rim = np.concatenate(in_threads(_gas_rim, len(volume.hu), volume.hu, volume.hull))
    levels = {
        down: _levels(volume.hu.ravel(), rim, flat_step(volume.hu, down), *horizontal_steps(volume.hu, down))
        for down in _DIRECTIONS
    }
    # Flat wall is level too, now and then, so tagged levels count for more.
    weight = {down: len(values) + 10 * np.sum(values > MIN_TAGGED_HU) for down, (_, values) in levels.items()}
    gravity = max(weight, key=lambda down: weight[down])
    if weight[gravity] < _MIN_LEVEL_MM2:
        gravity = volume.tagged_gravity or gravity
    places, values = levels[gravity]
    tagged = values > MIN_TAGGED_HU
    untagged_mm2 = float(np.sum(~tagged))
    if fluid_hu is not None:
        tagged[:] = False
    elif tagged.sum() >= max(_MIN_LEVEL_MM2 / 2, 0.05 * untagged_mm2):
        fluid_hu = float(np.median(values[tagged]))
    if fluid_hu is not None and fluid_hu < MIN_TAGGED_HU:
        fluid_hu = None
    fluid_map = _fluid_map(volume.hu.shape, places[tagged], values[tagged], fluid_hu or _BRIGHTER_THAN_ANYTHING)
    if fluid_hu is None:
        fluid_map[:] = _BRIGHTER_THAN_ANYTHING
    return Materials(air_hu, fluid_hu, fluid_map, gravity, untagged_mm2)


@inlined
def fluid_fraction(hu: np.ndarray, fluid_map: np.ndarray, k: int, j: int, i: int) -> float:
    """How much of a voxel is tagged fluid (or bone), from 0 for tissue to about 1."""
    fluid_hu = sample(fluid_map, k / FLUID_CELL_MM, j / FLUID_CELL_MM, i / FLUID_CELL_MM)
    around = hu[k, j, i - 1] + hu[k, j, i + 1] + hu[k, j - 1, i] + hu[k, j + 1, i] + hu[k - 1, j, i] + hu[k + 1, j, i]
    # Faint fluid is within the noise of tissue, so neighbours have a vote, unless gas is among them.
    vote = min(max((600 - fluid_hu) / 400, 0.0), 0.8) if around > 0 else 0.0
    return ((1 - vote) * hu[k, j, i] + vote * around / 6 - TISSUE_HU) / (fluid_hu - TISSUE_HU)
