"""Measure each region of gas and fluid, and tell which are no bowel at all: lung, outside air and bone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_polypcad.ct.scan import UNSEEN
from napari_polypcad.ct.segmentation.contents import GAS, LEVEL, OUTSIDE, PART_GAS
from napari_polypcad.ct.segmentation.cores import Core, find_cores
from napari_polypcad.ct.segmentation.flooding import FIRST_CORE, OUTSIDE_AIR, flood
from napari_polypcad.ct.segmentation.materials import EDGE_HU, Materials
from napari_polypcad.ct.segmentation.volume import Volume, flat_steps
from napari_polypcad.parallel.compiled import in_threads, inlined, kernel

BOWEL, LUNG, AIR, BONE = "bowel", "lung", "outside air", "bone"

_VOXELS, _GAS, _LEVEL, _DENSE, _FACES, _WALLED, _OUTSIDE, _CUT, _TOP, _COLUMNS = range(10)
_WALL_REACH_MM = 4
"""From bowel gas, a wall is reached within this distance. Lung fades into vessels and more lung."""
_MIN_WALLED_SHARE = 0.8
"""Colon has over 0.95 in the real scans, and lung 0.4 to 0.7."""
_LUNG_HU, _TOP_WALLED_LUNG_HU, _TOP_LUNG_HU = 75, 50, 10
"""How far above air lung is. Emphysema brings it close, but lung always runs on past the top of the scan."""
_LUNG_BASE_MM2, _LUNG_BASE_MM = 4000, 150
"""A lung's base is cut more broadly than the widest colon, and its volume over that area is a modest height."""
_HIGHEST_AIR_HU = -985
"""Where most of the gas is lung, the value fitted for air is too high."""
_TOP_MM = 60
"""A cut within this of the last slice is the top of the scan, however tilted. A lower one is a gap."""
_MIN_CUT_MM2 = 80
"""The rectal tube leaves the scan by a smaller opening."""
_SAMPLE_CELLS = 2000
_GASLESS_SHARE = 0.01
_MIN_LEVEL_VOXELS, _MIN_LEVEL_SHARE = 200, 0.03
"""Only bowel holds this much level of tagged fluid, against its surface. Lung over ribs mimics 0.01."""
_MAX_OUTSIDE_SHARE = 0.1
"""Of a region's surface. The rectal tube joins the colon to the outside by less."""
_CORTEX_ABOVE_FLUID, _MAX_CORTEX_SHARE = 1.7, 0.03
"""Tagged fluid is uniform, while bone has a cortex that is much denser."""


@dataclass(frozen=True, eq=False)
class Region:
    label: int
    kind: str
    """BOWEL, LUNG, AIR or BONE."""
    ml: float
    gas_ml: float
    walled_share: float
    """Of the surface of its gas: what has a wall, and does not fade into lung or stool."""
    is_cut: bool
    """Whether it runs into something that was not imaged."""
    rim: np.ndarray
    """Flat indices of its voxels that touch something else."""
    core: Core | None

    @property
    def radius_mm(self) -> float:
        return float(self.core.depth_mm.max()) if self.core else 0.0


@dataclass(frozen=True, eq=False)
class Regions:
    labels: np.ndarray
    members: list[Region]
    meetings: np.ndarray
    """(n, 3): two labels and the flat index of a voxel, wherever open lumen joins them."""

    @cached_property
    def joined_labels(self) -> set[tuple[int, int]]:
        """The pairs of labels that meet, in both orders."""
        pairs = set(zip(self.meetings[:, 0].tolist(), self.meetings[:, 1].tolist(), strict=True))
        return pairs | {(other, one) for one, other in pairs}

    def indices(self, flat: np.ndarray) -> np.ndarray:
        """The (n, 3) indices of the working volume for flat ones."""
        return np.column_stack(np.unravel_index(flat, self.labels.shape))


@inlined
def _count_face(hu: np.ndarray, contents: np.ndarray, at: int, step: int, counts: np.ndarray, label: int) -> None:
    """Tally what lies beyond one face of a gas voxel."""
    if contents[at + 2 * step] == GAS and contents[at + step] == PART_GAS:
        return  # noise
    counts[label, _FACES] += 1
    for reach in range(1, _WALL_REACH_MM + 1):
        near = at + reach * step
        if contents[near] == OUTSIDE:
            counts[label, _OUTSIDE] += 1
            return
        if hu[near] >= EDGE_HU or hu[near] == UNSEEN:
            counts[label, _WALLED] += 1
            return


@kernel
def _survey(
    start: int,
    stop: int,
    hu: np.ndarray,
    contents: np.ndarray,
    labels: np.ndarray,
    spans: np.ndarray,
    steps: np.ndarray,
    count: int,
    cortex_hu: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The tallies of each label in some slices, and the flat indices of the voxels at any region's rim."""
    counts, rim = np.zeros((count, _COLUMNS), np.int64), []
    dz, dy = steps[0], steps[2]
    top_from = len(spans) - _TOP_MM
    for k in range(start, stop):
        for j in range(spans.shape[1]):
            row = k * dz + j * dy
            for at in range(row + spans[k, j, 0], row + spans[k, j, 1]):
                label = labels[np.uint64(at)]
                if label < FIRST_CORE:
                    continue
                kind = contents[at]
                counts[label, _VOXELS] += 1
                is_rim = False
                if kind == GAS:
                    counts[label, _GAS] += 1
                    for step in steps:
                        if contents[at + step] != GAS:
                            _count_face(hu, contents, at, step, counts, label)
                            is_rim |= labels[at + step] != label
                else:
                    counts[label, _LEVEL] += kind == LEVEL
                    counts[label, _DENSE] += hu[at] > cortex_hu
                    for step in steps:
                        is_rim |= labels[at + step] != label
                if is_rim:
                    rim.append(at)
                    counts[label, _TOP] += hu[at + dz] == UNSEEN and k > top_from
                    for step in steps:
                        counts[label, _CUT] += hu[at + step] == UNSEEN
    return counts, np.array(rim, np.int64)


def _is_lung(tally: np.ndarray, core: Core | None, volume: Volume, materials: Materials) -> bool:
    is_walled = tally[_WALLED] >= _MIN_WALLED_SHARE * tally[_FACES]
    if core is None:
        return not is_walled
    some_cells = core.cells_mm[:: len(core.cells_mm) // _SAMPLE_CELLS + 1]
    above_air_hu = np.median(volume.hu[tuple(some_cells.T)]) - min(materials.air_hu, _HIGHEST_AIR_HU)
    if tally[_TOP]:
        is_lung_base = tally[_TOP] > max(_LUNG_BASE_MM2, tally[_VOXELS] / _LUNG_BASE_MM)
        return bool(above_air_hu > (_TOP_LUNG_HU if is_lung_base or not is_walled else _TOP_WALLED_LUNG_HU))
    return bool(above_air_hu > _LUNG_HU and not is_walled)


def _kind(tally: np.ndarray, met_outside: int, core: Core | None, volume: Volume, materials: Materials) -> str:
    if tally[_GAS] < _GASLESS_SHARE * tally[_VOXELS]:
        return BONE if tally[_DENSE] > _MAX_CORTEX_SHARE * tally[_VOXELS] else BOWEL
    if tally[_LEVEL] > max(_MIN_LEVEL_VOXELS, _MIN_LEVEL_SHARE * tally[_FACES]):
        return BOWEL
    if tally[_OUTSIDE] + met_outside > _MAX_OUTSIDE_SHARE * tally[_FACES]:
        return AIR
    return LUNG if _is_lung(tally, core, volume, materials) else BOWEL


def find_regions(volume: Volume, contents: np.ndarray, materials: Materials, gas_rim: np.ndarray) -> Regions:
    """Label and measure every region of gas and tagged fluid in the body."""
    cores = find_cores(contents)
    labels, count, meetings = flood(volume, contents, cores, gas_rim)
    cortex_hu = _CORTEX_ABOVE_FLUID * (materials.fluid_hu or np.inf)
    volumes = volume.hu.ravel(), contents.ravel(), labels.ravel()
    surveys = in_threads(_survey, len(labels), *volumes, volume.spans, flat_steps(labels), count, cortex_hu)
    tallies = np.sum([counts for counts, _ in surveys], axis=0)
    rim = np.concatenate([own for _, own in surveys])
    rim_labels = labels.ravel()[rim]
    rim = rim[np.argsort(rim_labels, kind="stable")]
    edges = np.concatenate([[0], np.cumsum(np.bincount(rim_labels, minlength=count))]).tolist()
    met_outside = np.bincount(meetings[meetings[:, 1] == OUTSIDE_AIR, 0], minlength=count)

    members = []
    # Lung can break into thousands of scraps, which are of no interest.
    is_walled = tallies[:, _WALLED] >= _MIN_WALLED_SHARE * tallies[:, _FACES]
    for label in np.flatnonzero(is_walled | (np.arange(count) < FIRST_CORE + len(cores)))[FIRST_CORE:].tolist():
        tally, core = tallies[label], cores[label - FIRST_CORE] if label < FIRST_CORE + len(cores) else None
        region = Region(
            label=label,
            kind=_kind(tally, met_outside[label], core, volume, materials),
            ml=tally[_VOXELS] * volume.grid.voxel_ml,
            gas_ml=tally[_GAS] * volume.grid.voxel_ml,
            walled_share=tally[_WALLED] / max(tally[_FACES], 1),
            is_cut=bool(tally[_CUT] > _MIN_CUT_MM2),
            rim=rim[edges[label] : edges[label + 1]],
            core=core,
        )
        members.append(region)
    return Regions(labels, members, meetings)
