"""Share out all gas and tagged fluid among regions, voxel by voxel.

The cores and the outside air flood at the same pace through open lumen, however narrow, until they meet. Gas that
none of them reaches makes regions of its own. Last, all regions grow a little way through what is only part lumen.
"""

import numpy as np

from napari_polypcad.ct.segmentation.contents import FLUID, GAS, LEVEL, OUTSIDE, TISSUE
from napari_polypcad.ct.segmentation.cores import CELL_MM, Core
from napari_polypcad.ct.segmentation.volume import Volume, flat_steps
from napari_polypcad.parallel.compiled import kernel

OUTSIDE_AIR, SPECKS, FIRST_CORE = 1, 2, 3
"""Labels. SPECKS is shared by all gas that is too small to be a region."""
_LAST_LABEL = np.iinfo(np.uint16).max
_MIN_REGION_VOXELS = 4
_FLOODED_STRETCH_MM = 100
"""How far tagged fluid is followed from any core or gas. The limit bounds a leak into bone."""
_PART_LUMEN_MM = 12
"""How far a region grows once it has crossed what could be a thin wall."""
_INNER_DEPTH_MM = 4.1
"""A core's cells that lie deeper have only the core around them, so nothing floods from them."""


@kernel
def _flood(
    contents: np.ndarray, labels: np.ndarray, steps: np.ndarray, wave: list[int], shores: list[int], meetings: list[int]
) -> int:
    """Spread labels through open lumen from the voxels in `wave`, and return how many there were in all.

    Adds to `shores` where part lumen stopped it, and to `meetings` the faces (voxel × 6 + way) where a label did.
    Unsigned indices spare numba the test for negative ones.
    """
    fluid_left, count = [_FLOODED_STRETCH_MM] * len(wave), 0
    while wave:
        count += len(wave)
        onward, onward_left = wave[:0], wave[:0]
        for n in range(len(wave)):
            at = wave[n]
            own, is_shore = labels[np.uint64(at)], False
            for way in range(6):
                near = np.uint64(at + steps[way])
                if labels[near] == own:
                    continue
                kind = contents[near]
                if labels[near] != 0:
                    meetings.append(at * 6 + way)
                elif GAS <= kind <= LEVEL or (kind == FLUID and fluid_left[n] > 0):
                    labels[near] = own
                    onward.append(at + steps[way])
                    onward_left.append(fluid_left[n] - 1 if kind == FLUID else _FLOODED_STRETCH_MM)
                elif TISSUE < kind < OUTSIDE:
                    is_shore = True
            if is_shore:
                shores.append(at)
        wave, fluid_left = onward, onward_left
    return count


@kernel
def _creep(contents: np.ndarray, labels: np.ndarray, steps: np.ndarray, wave: list[int]) -> None:
    for _ in range(_PART_LUMEN_MM):
        onward = wave[:0]
        for at in wave:
            for way in range(6):
                near = np.uint64(at + steps[way])
                if TISSUE < contents[near] < OUTSIDE and labels[near] == 0:
                    labels[near] = labels[at]
                    onward.append(at + steps[way])
        wave = onward


@kernel
def _relabel(labels: np.ndarray, steps: np.ndarray, first: int, label: int) -> None:
    old, queue = labels[first], [first]
    labels[first] = label
    for at in queue:
        for step in steps:
            if labels[at + step] == old:
                labels[at + step] = label
                queue.append(at + step)


@kernel
def _outside_seeds(contents: np.ndarray, spans: np.ndarray) -> list[int]:
    """Gas within the body's outline that touches the air beyond it."""
    seeds = []
    _, height, width = contents.shape
    for k in range(len(spans)):
        for j in range(1, height - 1):
            a, b = spans[k, j]
            # Only a voxel that the rows before and behind do not cover can touch the outside.
            covered_from = min(max(spans[k, j - 1, 0], spans[k, j + 1, 0], a + 1), b)
            covered_to = max(min(spans[k, j - 1, 1], spans[k, j + 1, 1], b - 1), covered_from)
            for columns in (range(a, covered_from), range(covered_to, b)):
                for i in columns:
                    row = contents[k, j]
                    around = max(row[i - 1], row[i + 1], contents[k, j - 1, i], contents[k, j + 1, i])
                    if row[i] == GAS and around == OUTSIDE:
                        seeds.append((k * height + j) * width + i)
    return seeds


@kernel
def _share_out(
    volume_contents: np.ndarray,
    spans: np.ndarray,
    steps: np.ndarray,
    cells: np.ndarray,
    cell_labels: np.ndarray,
    is_inner: np.ndarray,
    gas_rim: np.ndarray,
    labels: np.ndarray,
) -> tuple[int, np.ndarray]:
    contents = volume_contents.ravel()
    wave = _outside_seeds(volume_contents, spans)
    for at in wave:
        labels[at] = OUTSIDE_AIR
    offsets = [k * steps[0] + j * steps[2] + i for k in range(CELL_MM) for j in range(CELL_MM) for i in range(CELL_MM)]
    for n in range(len(cells)):
        for offset in offsets:
            labels[np.uint64(cells[n] + offset)] = cell_labels[n]
    for cell in cells[~is_inner]:
        for offset in offsets:
            wave.append(cell + offset)
    shores, meetings = wave[:0], wave[:0]
    _flood(contents, labels, steps, wave, shores, meetings)

    label = FIRST_CORE if len(cells) == 0 else cell_labels.max() + 1
    around = np.append(steps, 0)
    for edge in gas_rim:
        for offset in around:
            at = edge + offset
            if contents[np.uint64(at)] == GAS and labels[np.uint64(at)] == 0:
                labels[at] = label
                if _flood(contents, labels, steps, [at], shores, [0]) >= _MIN_REGION_VOXELS and label < _LAST_LABEL:
                    label += 1
                else:
                    _relabel(labels, steps, at, SPECKS)
    _creep(contents, labels, steps, shores)
    return label, np.array(meetings)


def flood(
    volume: Volume, contents: np.ndarray, cores: list[Core], gas_rim: np.ndarray
) -> tuple[np.ndarray, int, np.ndarray]:
    """Label the regions.

    Returns
    -------
    labels : uint16 ndarray, shaped like the volume
        0 in tissue. `cores[n]` has FIRST_CORE + n, and regions without a core follow.
    count : int
        One more than the last label.
    meetings : (n, 3) ndarray
        Two labels and the flat index of a voxel, wherever open lumen joins them.
    """
    steps = flat_steps(contents)
    cells = np.concatenate([np.empty(0, int), *(core.cells_mm @ steps[::2] for core in cores)])
    cell_labels = np.repeat(FIRST_CORE + np.arange(len(cores)), [len(core.cells_mm) for core in cores])
    is_inner = np.concatenate([np.empty(0), *(core.depth_mm for core in cores)]) > _INNER_DEPTH_MM
    # In the order of memory, the flood stays in the processor's cache.
    order = np.argsort(cells)
    labels = np.zeros(contents.shape, np.uint16)
    seeds = cells[order], cell_labels[order], is_inner[order]
    count, faces = _share_out(contents, volume.spans, steps, *seeds, gas_rim, labels.ravel())
    places, ways = np.divmod(faces, len(steps))
    return labels, count, np.column_stack([labels.ravel()[places], labels.ravel()[places + steps[ways]], places])
