"""What gas, tissue and tagged fluid measure in this scan, and which way is down."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.geometry.sampling import sample
from napari_polypcad.ct.scan import UNSEEN, Direction
from napari_polypcad.ct.segmentation.volume import Volume, flat_step
from napari_polypcad.errors import NoColonScan
from napari_polypcad.parallel.compiled import in_threads, inlined, kernel

GAS_BELOW_HU = -750
"""Three quarters air. The thinnest wall between two loops is denser."""
EDGE_HU = -500
"""Half air: the edge of gas."""
TISSUE_HU = 30.0
MIN_TAGGED_HU = 150.0
"""Fainter fluid cannot be told from tissue."""
FLUID_CELL_MM = 16
_DIRECTIONS: tuple[Direction, ...] = ((0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1), (1, 0, 0), (-1, 0, 0))
_AIR_RANGE_HU = (-1024, -960)
"""What scanners measure for air in a body."""
_AIR_QUANTILE = 0.3
"""Lungs and partial volume only raise the values of gas, so the lower ones are air."""
_MIN_LEVEL_MM2 = 60
"""Flat wall gives less by chance."""
_TAGGED_WEIGHT = 10
"""Flat wall is level too, now and then, so tagged levels count this much more towards gravity."""
_MIN_TAGGED_SHARE = 0.05
"""Fewer tagged levels than this, against untagged ones, are bone or a tablet."""
_BRIGHT_HU, _BRIGHT_WEIGHT = 400, 4
"""A level on something this bright is seldom anything else, so that a smaller one will do."""
_MIN_UNTAGGED_MM2 = 200
"""In the real scans, which have no untagged fluid, flat wall passes for up to 100 mm² of it."""
_SAME_LEVEL_MM = 0.5
_LOWEST_WATER_HU = -60
"""Beneath a wall there is fat, which is lower."""
_UNIFORM_HU, _UNIFORM_SHARE = 80, 0.2
"""Fluid 4 and 7 mm beneath its level differs by less than noise plus a share for layering."""
_SHARP_SHARE = 0.75
"""3 mm beneath its level, tagged fluid has this much of its value; beneath a wall it has not."""
TAGGED_FLATNESS_MM, _UNTAGGED_FLATNESS_MM = (2.0, 0.3, 0.6), (5.0, 0.15, 0.2)
"""How far from a point a level is tested, and how much it may sag and rise there. A tagged level may be tilted by
15°, as in a scan that was turned. An untagged one has only its flatness to be known by."""
_FLUID_SPREAD_CELLS, _FLUID_PRIOR_MM2 = 1.5, 0.05
_MAX_LOCAL_FLUID = 1.05
"""Streaks brighten the top of a pool, and too high a value would lose the fluid below."""
_NOISELESS_FLUID_HU, _VOTE_RANGE_HU, _MAX_VOTE = 600, 400, 0.8
"""Fainter fluid is within the noise of tissue, so a voxel's neighbours get a vote that grows as it fades."""
_BRIGHTER_THAN_ANYTHING = 1e6


@dataclass(frozen=True, eq=False)
class Materials:
    air_hu: float
    fluid_hu: float | None
    """None if there is no tagged fluid."""
    fluid_map: np.ndarray
    """The fluid's HU at every FLUID_CELL_MM of the working volume: tagging varies along the colon."""
    gravity: Direction
    untagged_lps_mm: np.ndarray
    """(n, 3): a point for each mm² of fluid level with no tagging beneath, which hides the wall."""


@inlined
def _edge_depth(hu: np.ndarray, at: int, down: int) -> float:
    """How far below `at` the gas ends, if it does within a voxel or so; otherwise NaN."""
    for step in range(-1, 2):
        above, below = hu[at + step * down], hu[at + (step + 1) * down]
        if UNSEEN < above < EDGE_HU <= below:
            return step + (EDGE_HU - above) / (below - above)
    return np.nan


@inlined
def is_level(hu: np.ndarray, at: int, down: int, across: int, along: int, max_sag: float, max_rise: float) -> bool:
    """Whether the gas's floor is straight and level from `at` to `across` and `along` from it, both ways."""
    depth = _edge_depth(hu, at, down)
    for offset in (across, along):
        before, after = _edge_depth(hu, at - offset, down), _edge_depth(hu, at + offset, down)
        if not (abs((before + after) / 2 - depth) < max_sag and abs(after - before) / 2 < max_rise):
            return False
    return True


def horizontal_steps(hu: np.ndarray, gravity: Direction) -> tuple[int, int]:
    across, along = (stride // hu.itemsize for stride, part in zip(hu.strides, gravity, strict=True) if part == 0)
    return across, along


@kernel
def _gas_rim(start: int, stop: int, hu: np.ndarray, spans: np.ndarray) -> np.ndarray:
    found = []
    is_rim = np.zeros(hu.shape[2], np.bool_)
    for k in range(start, stop):
        for j in range(hu.shape[1]):
            a, b = spans[k, j]
            if a == b:
                continue
            row, left, right = hu[k, j, a:b], hu[k, j, a - 1 : b], hu[k, j, a + 1 :]
            front, back, below, above = hu[k, j - 1, a:], hu[k, j + 1, a:], hu[k - 1, j, a:], hu[k + 1, j, a:]
            # Without branches this loop is vectorised.
            for i in range(len(row)):
                densest = max(max(max(left[i], right[i]), max(front[i], back[i])), max(below[i], above[i]))
                is_rim[i] = (row[i] > UNSEEN) & (row[i] < EDGE_HU) & (densest >= EDGE_HU)
            for i in range(len(row)):
                if is_rim[i]:
                    found.append((k * hu.shape[1] + j) * hu.shape[2] + a + i)
    return np.array(found, np.int64)


def gas_rim(volume: Volume) -> np.ndarray:
    """Flat indices of the gas voxels inside the body that touch anything denser."""
    return np.concatenate(in_threads(_gas_rim, len(volume.hu), volume.hu, volume.spans))


@kernel
def _levels(hu: np.ndarray, rim: np.ndarray, down: int, across: int, along: int) -> tuple[np.ndarray, np.ndarray]:
    """Each mm² of gas floor that is level and lies on something uniform, and the HU of that."""
    places, values = [], []
    for at in rim:
        if hu[at + down] >= EDGE_HU and hu[at - 2 * down] < GAS_BELOW_HU:
            beneath = (hu[at + 4 * down] + hu[at + 5 * down] + hu[at + 6 * down]) / 3
            unevenness = abs(hu[at + 4 * down] - hu[at + 7 * down])
            if beneath <= _LOWEST_WATER_HU or unevenness >= _UNIFORM_HU + _UNIFORM_SHARE * beneath:
                continue
            is_tagged = beneath > MIN_TAGGED_HU
            if is_tagged and hu[at + 3 * down] <= _SHARP_SHARE * beneath:
                continue
            reach, max_sag, max_rise = TAGGED_FLATNESS_MM if is_tagged else _UNTAGGED_FLATNESS_MM
            if is_level(hu, at, down, int(reach) * across, int(reach) * along, max_sag, max_rise):
                places.append(at)
                values.append(beneath)
    return np.array(places, np.int64), np.array(values, np.float64)


@kernel
def _whole_levels(hu: np.ndarray, seeds: np.ndarray, down: int, across: int, along: int) -> np.ndarray:
    """Follow levels out to their edges, where the test for flatness has no room."""
    queue = [(at, _edge_depth(hu, at, down)) for at in seeds]
    found = set(seeds)
    for at, depth in queue:
        for step in (across, -across, along, -along):
            if abs(_edge_depth(hu, at + step, down) - depth) < _SAME_LEVEL_MM and at + step not in found:
                found.add(at + step)
                queue.append((at + step, depth))
    return np.array([at for at, _ in queue])


def _untagged_levels(volume: Volume, seeds: np.ndarray, gravity: Direction, ceiling_mm2: int) -> np.ndarray:
    """No fluid lies on the ceiling, so what is level there shows how much flat wall passes for fluid in this scan."""
    if len(seeds) < max(_MIN_UNTAGGED_MM2, ceiling_mm2):
        return np.empty((0, 3))
    steps = flat_step(volume.hu, gravity), *horizontal_steps(volume.hu, gravity)
    places = _whole_levels(volume.hu.ravel(), seeds, *steps)
    return volume.grid.to_lps(np.column_stack(np.unravel_index(places, volume.hu.shape)))


def _fluid_map(shape: tuple[int, ...], places: np.ndarray, values: np.ndarray, typical_hu: float) -> np.ndarray:
    """Average nearby levels, and tend to the scan's typical value far from any."""
    cells = tuple(np.rint(np.array(np.unravel_index(places, shape)) / FLUID_CELL_MM).astype(int))
    total, area = np.zeros((2, *(size // FLUID_CELL_MM + 2 for size in shape)))
    np.add.at(total, cells, values)
    np.add.at(area, cells, 1)
    total = ndimage.gaussian_filter(total, _FLUID_SPREAD_CELLS) + _FLUID_PRIOR_MM2 * typical_hu
    area = ndimage.gaussian_filter(area, _FLUID_SPREAD_CELLS) + _FLUID_PRIOR_MM2
    return np.minimum(total / area, _MAX_LOCAL_FLUID * typical_hu).astype(np.float32)


def fit_materials(volume: Volume, rim: np.ndarray, *, fluid_hu: float | None = None) -> Materials:
    """Measure air, tagged fluid and gravity in one scan.

    The histogram has no dependable fluid peak, so fluid is measured beneath its levels. Gravity is the direction
    with the largest area of level gas floor.

    Parameters
    ----------
    volume : Volume
    rim : (n,) ndarray
        From `gas_rim`.
    fluid_hu : float, optional
        Overrides the measured value of tagged fluid.

    Raises
    ------
    NoColonScan
        If the body holds no gas.
    """
    inside = volume.body_sample(4)
    gas = inside[(inside > UNSEEN) & (inside < GAS_BELOW_HU)]
    if gas.size == 0:
        raise NoColonScan("No colon was found: the body holds no gas.")
    air_hu = float(np.clip(np.quantile(gas, _AIR_QUANTILE), *_AIR_RANGE_HU))

    levels = {
        down: _levels(volume.hu.ravel(), rim, flat_step(volume.hu, down), *horizontal_steps(volume.hu, down))
        for down in _DIRECTIONS
    }
    weight = {down: len(hu) + _TAGGED_WEIGHT * np.sum(hu > MIN_TAGGED_HU) for down, (_, hu) in levels.items()}
    gravity = max(weight, key=lambda down: weight[down])
    if weight[gravity] < _MIN_LEVEL_MM2:
        gravity = volume.tagged_gravity or gravity
    places, values = levels[gravity]
    tagged = values > MIN_TAGGED_HU
    on_ceiling, _ = levels[-gravity[0], -gravity[1], -gravity[2]]
    untagged_lps_mm = _untagged_levels(volume, places[~tagged], gravity, len(on_ceiling))
    enough_mm2 = max(_MIN_LEVEL_MM2 / 2, _MIN_TAGGED_SHARE * np.sum(~tagged))
    if fluid_hu is not None:
        tagged[:] = False
    elif max(tagged.sum(), _BRIGHT_WEIGHT * np.sum(values > _BRIGHT_HU)) >= enough_mm2:
        fluid_hu = float(np.median(values[tagged]))
    if fluid_hu is None or fluid_hu < MIN_TAGGED_HU:
        fluid_hu, tagged[:] = None, False
    fluid_map = _fluid_map(volume.hu.shape, places[tagged], values[tagged], fluid_hu or _BRIGHTER_THAN_ANYTHING)
    return Materials(air_hu, fluid_hu, fluid_map, gravity, untagged_lps_mm)


@inlined
def fluid_fraction(hu: np.ndarray, fluid_map: np.ndarray, k: int, j: int, i: int) -> float:
    """How much of a voxel is tagged fluid (or bone), from 0 for tissue to about 1."""
    fluid_hu = sample(fluid_map, k / FLUID_CELL_MM, j / FLUID_CELL_MM, i / FLUID_CELL_MM)
    value = float(hu[k, j, i])
    if fluid_hu < _NOISELESS_FLUID_HU:
        around = hu[k, j, i - 1] + hu[k, j, i + 1] + hu[k, j - 1, i] + hu[k, j + 1, i]
        around += hu[k - 1, j, i] + hu[k + 1, j, i]
        if around > 0:  # no gas among them
            value += min((_NOISELESS_FLUID_HU - fluid_hu) / _VOTE_RANGE_HU, _MAX_VOTE) * (around / 6 - value)
    return (value - TISSUE_HU) / (fluid_hu - TISSUE_HU)
