"""From the regions that are colon to a smooth field, 1 in the lumen and 0 in tissue (the paper's u0)."""

import numpy as np

from napari_polypcad.ct.scan import UNSEEN, corner_of
from napari_polypcad.ct.segmentation.contents import LEVEL, LEVEL_REACH_MM, TISSUE
from napari_polypcad.ct.segmentation.materials import TISSUE_HU, Materials, fluid_fraction
from napari_polypcad.ct.segmentation.volume import MARGIN, Volume, flat_step, flat_steps
from napari_polypcad.parallel.compiled import in_threads, inlined, kernel

SATURATION = 0.85
"""A voxel with this share of air or fluid has likelihood 1, so that noise inside the lumen leaves no trace."""
_SLOPE_MM = 3
"""A wall's blur has died away within this distance of its half height."""
_SLOPE_NOISE, _SLOPE_FOOT = 0.05, 0.15
"""A slope may rise by the first and still be downhill. Below the second it has ended."""
_MIN_CONFIDENCE = 0.2
_BLOCK = 1024


@inlined
def _likelihood(hu: np.ndarray, air_hu: float, fluid_map: np.ndarray, k: int, j: int, i: int) -> float:
    if hu[k, j, i] < TISSUE_HU:
        fraction = (TISSUE_HU - hu[k, j, i]) / (TISSUE_HU - air_hu)
    else:
        fraction = fluid_fraction(hu, fluid_map, k, j, i)
    return min(max(fraction / SATURATION, 0.0), 1.0)


@kernel
def _fill_regions(
    start: int,
    stop: int,
    field: np.ndarray,
    corner: np.ndarray,
    labels: np.ndarray,
    is_searched: np.ndarray,
    hu: np.ndarray,
    contents: np.ndarray,
    air_hu: float,
    fluid_map: np.ndarray,
) -> None:
    z, y, x = corner
    for k in range(z + start, z + stop):
        for j in range(y, y + field.shape[1]):
            row, target = labels[k, j, x:], field[k - z, j - y]
            for i in range(len(target)):
                if is_searched[row[i]]:
                    is_level = contents[k, j, x + i] == LEVEL
                    target[i] = 1 if is_level else _likelihood(hu, air_hu, fluid_map, k, j, x + i)


@kernel
def _fill_slopes(
    field: np.ndarray,
    corner: np.ndarray,
    rim: np.ndarray,
    hu: np.ndarray,
    contents: np.ndarray,
    air_hu: float,
    fluid_map: np.ndarray,
) -> None:
    """Likelihoods downhill from the rim: the slope of a neighbouring organ's wall is never climbed."""
    z, y, x = corner
    front = [(rim[n, 0], rim[n, 1], rim[n, 2]) for n in range(len(rim))]
    for _ in range(_SLOPE_MM + 1):
        onward = []
        for c, b, a in front:
            ceiling = field[c - z, b - y, a - x] + _SLOPE_NOISE
            for dk, dj, di in ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)):
                k, j, i = c + dk, b + dj, a + di
                if field[k - z, j - y, i - x] == 0 and contents[k, j, i] == TISSUE and hu[k, j, i] > UNSEEN:
                    value = _likelihood(hu, air_hu, fluid_map, k, j, i)
                    if 0 < value < ceiling:
                        field[k - z, j - y, i - x] = value
                        if value > _SLOPE_FOOT:
                            onward.append((k, j, i))
        front = onward


@kernel
def _interfaces(start: int, stop: int, field: np.ndarray, hu: np.ndarray, span: int) -> np.ndarray:
    """Voxels of gas with fluid `span` further on, both in the lumen."""
    found = []
    for at in range(max(start, abs(span)), min(stop, len(field) - abs(span))):
        here, there = np.uint64(at), np.uint64(at + span)
        if field[here] > _MIN_CONFIDENCE and hu[here] < TISSUE_HU < hu[there] and field[there] > _MIN_CONFIDENCE:
            found.append(at)
    return np.array(found, np.int64)


def _close_gutters(field: np.ndarray, hu: np.ndarray, down: int) -> None:
    """Between air above AND fluid below, a voxel is lumen whatever it measures. The arrays are flat."""
    span = LEVEL_REACH_MM * down
    places = np.concatenate(in_threads(_interfaces, len(field), field, hu, span))
    confidence = np.minimum(field[places], field[places + span])
    for step in range(1, LEVEL_REACH_MM):
        field[places + step * down] = np.maximum(field[places + step * down], confidence)


@kernel
def _cuts(seen: np.ndarray, step: int) -> list[int]:
    """The flat indices where `seen` differs from `step` further on. Most blocks have none, which is quick to tell."""
    cuts = []
    for start in range(0, len(seen) - step, _BLOCK):
        there = seen[start + step : start + step + _BLOCK]
        here, differs = seen[start:], False
        for n in range(len(there)):
            differs |= here[n] != there[n]
        for n in range(len(there) if differs else 0):
            if here[n] != there[n]:
                cuts.append(start + n)
    return cuts


@kernel
def _continue_past_cuts(field: np.ndarray, hu: np.ndarray, seen: np.ndarray, step: int) -> None:
    """Repeat the last known values for MARGIN voxels along one axis; in a narrow gap the nearer side wins."""
    fronts = [(at, step) if seen[at] else (at + step, -step) for at in _cuts(seen, step)]
    for _ in range(MARGIN):
        advanced = []
        for at, onward in fronts:
            if 0 <= at + onward < len(hu) and hu[at + onward] == UNSEEN:
                hu[at + onward], field[at + onward] = hu[at], field[at]
                advanced.append((at + onward, onward))
        fronts = advanced


def lumen_field(
    volume: Volume,
    contents: np.ndarray,
    materials: Materials,
    labels: np.ndarray,
    is_searched: np.ndarray,
    rim: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The field of the regions whose label `is_searched`, in a crop around their (n, 3) `rim`.

    Returns
    -------
    field, hu, seen : ndarray
        The cropped float32 field, int16 values, and whether each voxel was imaged.
    corner : (3,) ndarray
        The crop's first index in the working volume.
    """
    box = tuple(slice(line.min() - MARGIN, line.max() + 1 + MARGIN) for line in rim.T)
    shape, corner = volume.hu[box].shape, corner_of(box)
    field, hu, seen = np.zeros(shape, np.float32), np.empty(shape, np.int16), np.empty(shape, bool)

    def crop(start: int, stop: int) -> None:
        hu[start:stop] = volume.hu[box][start:stop]
        np.greater(hu[start:stop], UNSEEN, out=seen[start:stop])

    in_threads(crop, len(hu))
    measured = volume.hu, contents, materials.air_hu, materials.fluid_map
    in_threads(_fill_regions, len(field), field, corner, labels, is_searched, *measured)
    _fill_slopes(field, corner, rim, *measured)
    if materials.fluid_hu is not None:
        _close_gutters(field.ravel(), hu.ravel(), flat_step(hu, materials.gravity))
    for step in flat_steps(hu)[::2]:
        _continue_past_cuts(field.ravel(), hu.ravel(), seen.ravel(), step)
    return field, hu, seen, corner
