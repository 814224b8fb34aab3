"""Segmentation: the colon's lumen as a smooth field, 1 inside and 0 in tissue (the paper's u0)."""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.scan import UNSEEN, Grid, box_of, corner_of
from napari_polypcad.ct.segmentation.contents import FLUID, GAS, LEVEL, LEVEL_REACH_MM, TISSUE, classify_contents
from napari_polypcad.ct.segmentation.materials import TISSUE_HU, Materials, fit_materials, fluid_fraction
from napari_polypcad.ct.segmentation.pieces import CELL_MM, Piece, choose_colon, find_pieces
from napari_polypcad.ct.segmentation.volume import MARGIN, Volume, flat_step
from napari_polypcad.errors import NoColonScan
from napari_polypcad.parallel.compiled import in_threads, inlined, kernel
from napari_polypcad.progress import Progress, silent

SATURATION = 0.85
"""A voxel with this share of air or fluid has likelihood 1, so that noise inside the lumen leaves no trace."""
HALF_HEIGHT = 0.5 / SATURATION
"""The field's value midway between tissue and what is next to it: where sizes are measured."""
_BUDGET = 48  # how far the lumen grows back from its core: 24 mm in gas, 12 mm in fluid
_COST_IN_GAS, _COST_IN_FLUID = 2, 4
_OTHER_ORGAN, _WANTED = 1, 2
_STAGE = "Segmenting"


@dataclass(frozen=True)
class LumenSettings:
    fluid_hu: float = 0.0
    """The HU of tagged fluid; 0 measures it in the scan."""


@dataclass(frozen=True, eq=False)
class Lumen:
    """Arrays cropped to the colon. Across a cut they repeat the last imaged values, so that no wall appears."""

    field: np.ndarray
    hu: np.ndarray
    seen: np.ndarray
    grid: Grid
    materials: Materials
    volume_ml: float
    notes: tuple[str, ...]


@kernel
def _regrow(
    contents: np.ndarray, labels: np.ndarray, roles: np.ndarray, reached: np.ndarray, budget: np.ndarray
) -> None:
    """Grow the wanted cores back to the wall, into `budget`; note in `reached` the other cores that were met."""
    height, width = contents.shape[1:]
    left, kinds = budget.ravel(), contents.ravel()
    queue = []
    for k in range(labels.shape[0]):
        for j in range(labels.shape[1]):
            for i in range(labels.shape[2]):
                if roles[labels[k, j, i]] == _WANTED:
                    queue.append(((k * height + j) * width + i) * CELL_MM)
                    left[queue[-1]] = _BUDGET
    for at in queue:
        for step in (1, -1, width, -width, height * width, -height * width):
            near = at + step
            cost = _COST_IN_GAS if kinds[near] == GAS else _COST_IN_FLUID
            if left[near] == 0 and GAS <= kinds[near] <= FLUID and left[at] > cost:
                label = labels[
                    near // (height * width) // CELL_MM, near // width % height // CELL_MM, near % width // CELL_MM
                ]
                if roles[label] == _OTHER_ORGAN:
                    reached[label] = True
                else:
                    left[near] = left[at] - cost
                    queue.append(near)


def _colon_mask(contents: np.ndarray, labels: np.ndarray, pieces: list[Piece], chosen: list[Piece]) -> np.ndarray:
    """Adds to `chosen` the wide pockets that open into it, such as a flooded cecum behind a fold."""
    while True:
        roles = np.zeros(labels.max() + 1, np.uint8)
        roles[[piece.label for piece in pieces]] = _OTHER_ORGAN
        roles[[piece.label for piece in chosen]] = _WANTED
        reached = np.zeros(len(roles), bool)
        _regrow(contents, labels, roles, reached, budget := np.zeros(contents.shape, np.uint8))
        joined = [p for p in pieces if reached[p.label] and p.radius_mm >= 9 and not p.is_lung and not p.is_outside]
        if not joined:
            return np.not_equal(budget, 0, out=budget.view(bool))
        chosen += joined


@inlined
def _likelihood(hu: np.ndarray, air_hu: float, fluid_map: np.ndarray, k: int, j: int, i: int) -> float:
    if hu[k, j, i] < TISSUE_HU:
        fraction = (TISSUE_HU - hu[k, j, i]) / (TISSUE_HU - air_hu)
    else:
        fraction = fluid_fraction(hu, fluid_map, k, j, i)
    return min(max(fraction / SATURATION, 0.0), 1.0)


@kernel
def _fill_mask(
    start: int,
    stop: int,
    field: np.ndarray,
    corner: np.ndarray,
    mask: np.ndarray,
    hu: np.ndarray,
    contents: np.ndarray,
    air_hu: float,
    fluid_map: np.ndarray,
) -> np.ndarray:
    """Likelihoods in the mask. Returns the (n, 3) voxels of its rim."""
    z, y, x = corner
    rim = []
    for k in range(z + start, z + stop):
        for j in range(y, y + field.shape[1]):
            row = mask[k, j]
            for i in range(x, x + field.shape[2]):
                if row[i]:
                    is_level = contents[k, j, i] == LEVEL
                    field[k - z, j - y, i - x] = 1 if is_level else _likelihood(hu, air_hu, fluid_map, k, j, i)
                    if not (
                        mask[k - 1, j, i]
                        and mask[k + 1, j, i]
                        and mask[k, j - 1, i]
                        and mask[k, j + 1, i]
                        and row[i - 1]
                        and row[i + 1]
                    ):
                        rim.append(k)
                        rim.append(j)
                        rim.append(i)
    return np.array(rim, np.int64).reshape(-1, 3)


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
    queue = [(rim[n, 0], rim[n, 1], rim[n, 2], 0) for n in range(len(rim))]
    for c, b, a, depth in queue:
        for dk, dj, di in ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)):
            k, j, i = c + dk, b + dj, a + di
            if field[k - z, j - y, i - x] == 0 and contents[k, j, i] == TISSUE and hu[k, j, i] > UNSEEN:
                value = _likelihood(hu, air_hu, fluid_map, k, j, i)
                if 0 < value < field[c - z, b - y, a - x] + 0.05:
                    field[k - z, j - y, i - x] = value
                    if depth < 3 and value > 0.15:
                        queue.append((k, j, i, depth + 1))


@kernel
def _add_interface_confidence(field: np.ndarray, hu: np.ndarray, down: int) -> None:
    """Between air above AND fluid below, a voxel is lumen whatever it measures. This closes the gutter."""
    span = LEVEL_REACH_MM * down
    pairs = []
    for at in range(abs(span), len(field) - abs(span)):
        if field[at] > 0.2 and field[at + span] > 0.2 and hu[at] < TISSUE_HU < hu[at + span]:
            pairs.append((at, min(field[at], field[at + span])))
    for at, confidence in pairs:
        for step in range(1, LEVEL_REACH_MM):
            field[at + step * down] = max(field[at + step * down], confidence)


@kernel
def _continue_past_cuts(field: np.ndarray, hu: np.ndarray, seen: np.ndarray, step: int) -> None:
    """Repeat the last known values for MARGIN voxels along one axis; in a narrow gap the nearer side wins."""
    fronts = []
    for at in range(step, len(hu) - step):
        if seen[at] and not (seen[at - step] and seen[at + step]):
            fronts.append((at, step))
            fronts.append((at, -step))
    for _ in range(MARGIN):
        advanced = []
        for at, onward in fronts:
            if 0 <= at + onward < len(hu) and hu[at + onward] == UNSEEN:
                hu[at + onward], field[at + onward] = hu[at], field[at]
                advanced.append((at + onward, onward))
        fronts = advanced


def _notes(materials: Materials, gas_ml: float, is_cut: bool, left_out_ml: float) -> tuple[str, ...]:
    notes = []
    if is_cut:
        notes.append("The colon runs past what was imaged; only the imaged part was searched.")
    if gas_ml < 500:
        notes.append(
            f"Only {gas_ml:.0f} ml of gas was found: the colon is poorly distended or partly imaged, "
            "so a lack of marks does not exclude polyps."
        )
    if materials.untagged_mm2 > 1000:
        notes.append("Fluid is untagged or too faintly tagged in places; the wall beneath it was not searched.")
    if left_out_ml > 20:
        notes.append(f"{left_out_ml:.0f} ml of gas was taken for stomach or small bowel and not searched.")
    return tuple(notes)


def segment(volume: Volume, settings: LumenSettings = LumenSettings(), progress: Progress = silent) -> Lumen:
    """Find the colon in a working volume (Fiori et al., section II-A)."""
    progress(_STAGE, 0.2)
    materials = fit_materials(volume, fluid_hu=settings.fluid_hu or None)
    contents = classify_contents(volume, materials)
    progress(_STAGE, 0.4)
    labels, pieces = find_pieces(volume.hu, contents, materials.air_hu)
    chosen = choose_colon(pieces, labels)
    progress(_STAGE, 0.6)
    mask = _colon_mask(contents, labels, pieces, chosen)
    box = box_of(mask, MARGIN)
    gas_ml = np.count_nonzero(contents[box][mask[box]] == GAS) * volume.grid.voxel_ml
    if gas_ml < 100 and np.mean(volume.hu[::3, ::3, ::3][volume.hull] > 900) > 0.05:
        raise NoColonScan("No colon was found: the gas in this scan lies among bone, as in a head.")

    progress(_STAGE, 0.8)
    hu = volume.hu[box].copy()
    field = np.zeros(hu.shape, np.float32)
    measured = volume.hu, contents, materials.air_hu, materials.fluid_map
    rim = np.concatenate(in_threads(_fill_mask, len(field), field, corner_of(box), mask, *measured))
    _fill_slopes(field, corner_of(box), rim, *measured)
    if materials.fluid_hu is not None:
        _add_interface_confidence(field.ravel(), hu.ravel(), flat_step(hu, materials.gravity))
    seen = hu > UNSEEN
    for direction in ((1, 0, 0), (0, 1, 0), (0, 0, 1)):
        _continue_past_cuts(field.ravel(), hu.ravel(), seen.ravel(), flat_step(hu, direction))

    left_out_ml = sum(p.gas_ml for p in pieces if p not in chosen and not p.is_lung and not p.is_outside)
    notes = _notes(materials, gas_ml, any(piece.is_cut for piece in chosen), left_out_ml)
    volume_ml = np.count_nonzero((field > HALF_HEIGHT) & seen) * volume.grid.voxel_ml
    return Lumen(field, hu, seen, volume.grid.shifted(corner_of(box)), materials, volume_ml, notes)
