"""The pockets of gas as the reader sees them: which are searched, which are left out, and why."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_polypcad.ct.scan import Grid, Triple, box_around, corner_of, triple
from napari_polypcad.ct.segmentation.cores import CELL_MM
from napari_polypcad.ct.segmentation.regions import Region, Regions
from napari_polypcad.parallel.compiled import kernel

YOUR_CHOICE = "your choice"
_MIN_POCKET_ML = 0.2
"""Of gas: a ball of 7 mm. A smaller pocket has no room for a polyp worth reporting."""
_CLICK_REACH_MM = 4


@dataclass(frozen=True)
class Pocket:
    place_lps_mm: Triple
    """A point inside it."""
    ml: float
    is_searched: bool
    reason: str
    """What it was taken for, such as "colon" or "small bowel"; or YOUR_CHOICE."""


@dataclass(frozen=True, eq=False)
class GasMap:
    labels: np.ndarray
    """uint8, on `grid`: n in `pockets[n - 1]`, and 0 elsewhere."""
    grid: Grid
    pockets: tuple[Pocket, ...]

    def pocket_at(self, lps_mm: ArrayLike) -> Pocket | None:
        """The pocket at a place, or within a few millimetres of it."""
        label = label_near(self.labels, self.grid.to_index(lps_mm), _CLICK_REACH_MM / CELL_MM)
        return self.pockets[label - 1] if label else None

    def left_out_mask(self) -> np.ndarray:
        """uint8, on `grid`: 1 in the pockets that are not searched."""
        return np.array([0, *(not pocket.is_searched for pocket in self.pockets)], np.uint8)[self.labels]

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Entries for an archive's header, and its arrays."""
        header = {"gas_grid": asdict(self.grid), "pockets": [asdict(pocket) for pocket in self.pockets]}
        return header, {"gas_labels": self.labels}

    @classmethod
    def from_stored(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "GasMap | None":
        """The reverse of `to_stored`; None for an archive that holds no map."""
        if "pockets" not in header:
            return None
        grid = Grid(triple(header["gas_grid"]["spacing_mm"]), triple(header["gas_grid"]["origin_lps_mm"]))
        pockets = [Pocket(**stored | {"place_lps_mm": triple(stored["place_lps_mm"])}) for stored in header["pockets"]]
        return cls(arrays["gas_labels"], grid, tuple(pockets))


def label_near(labels: np.ndarray, index: np.ndarray, reach: float) -> int:
    """The nearest label other than 0 within a box of `reach` voxels around `index`, or else 0."""
    box = box_around(index, reach, labels.shape)
    found = np.argwhere(labels[box]) + corner_of(box)
    return int(labels[tuple(found[np.linalg.norm(found - index, axis=1).argmin()])]) if len(found) else 0


@kernel
def _coarse_labels(labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    depth, height, width = labels.shape
    coarse = np.empty((depth // CELL_MM, height // CELL_MM, width // CELL_MM), np.uint8)
    for k in range(coarse.shape[0]):
        for j in range(coarse.shape[1]):
            row, target = labels[k * CELL_MM, j * CELL_MM], coarse[k, j]
            for i in range(len(target)):
                target[i] = numbers[row[i * CELL_MM]]
    return coarse


def _place(region: Region, regions: Regions) -> np.ndarray:
    if region.core:
        return region.core.cells_mm[region.core.depth_mm.argmax()]
    return regions.indices(region.rim)[len(region.rim) // 2]


def map_gas(regions: Regions, reasons: dict[int, str], is_searched: np.ndarray, grid: Grid) -> GasMap:
    """The map of the regions that have a reason, by label. `grid` is the working volume's."""
    shown = [
        region
        for region in regions.members
        if region.label in reasons and (region.gas_ml >= _MIN_POCKET_ML or region.core)
    ]
    shown = sorted(shown, key=lambda region: -region.ml)[: np.iinfo(np.uint8).max]
    numbers = np.zeros(len(is_searched), np.uint8)
    numbers[[region.label for region in shown]] = np.arange(len(shown)) + 1
    pockets = tuple(
        Pocket(
            place_lps_mm=triple(grid.to_lps(_place(region, regions))),
            ml=round(float(region.ml), 1),
            is_searched=bool(is_searched[region.label]),
            reason=reasons[region.label],
        )
        for region in shown
    )
    return GasMap(_coarse_labels(regions.labels, numbers), Grid(triple([CELL_MM] * 3), grid.origin_lps_mm), pockets)
