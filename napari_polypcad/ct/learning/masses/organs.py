"""Other organs around the colon of a training example."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.learning.masses.crops import random_turn, smooth_noise
from napari_polypcad.ct.learning.masses.volumes import TUMOUR
from napari_polypcad.ct.masses.cells import DENSITY, HU_A_DENSITY, LUMEN, TISSUE, is_at_wall
from napari_polypcad.ct.scan import box_around, corner_of

_EDGE_LEVELS = (-0.1, 0.8)
"""Of smooth noise, above which an organ lies."""
_NOISE_HU, _UNEVEN_HU, _UNEVEN_BLOB_CELLS = 12, 25, 3.5
_SMOOTHED = 0.35
"""The share of examples whose tumours lose their noise, which would otherwise tell them from denoised organs."""
_WHOLE_CELL = 0.9
_TRANSPLANTED = 0.2
_OVOIDS, _OVOID_CELLS, _OVOID_HU, _OVOID_TRIES = 3, (6, 17), (15, 110), 10
"""How many an example gets at most, the range of their half axes, and how many places are tried for them."""
_OVOID_GAP = (0.9, 1.3)
"""From the wall to its middle, over its radius that way."""
_OVOID_IN_LUMEN, _OVOID_FAT_CELLS = 0.02, (-1, 4)
"""The share of one that may dent the colon, and the fat around it, of which there is none below 0."""
_CLEAR_OF_LUMEN = 1 / 3
"""An organ is painted into the wall's cells too, up to this share of lumen."""


@dataclass(frozen=True)
class _Filling:
    blob_cells: float
    hu: tuple[int, int]
    chance: float


_FAT = _Filling(10, (-115, -60), 0.3)
_ORGANS = (_Filling(20, (20, 110), 0.25), _Filling(10, (20, 110), 0.2), _Filling(4.5, (5, 70), 0.25))


def _texture_hu(rng: np.random.Generator) -> Tensor:
    uneven = smooth_noise(_UNEVEN_BLOB_CELLS, rng) * _UNEVEN_HU * rng.random() ** 2
    return uneven + torch.randn(uneven.shape) * rng.uniform(0, _NOISE_HU)


def _fill(planes: Tensor, where: Tensor, filling: _Filling, rng: np.random.Generator) -> None:
    if rng.random() < filling.chance:
        depth = smooth_noise(filling.blob_cells, rng) - rng.uniform(*_EDGE_LEVELS)
        cover = (filling.blob_cells * depth).clamp(0, 1) * where
        hu = rng.uniform(*filling.hu) + _texture_hu(rng)
        planes[DENSITY].lerp_(planes[TISSUE] * hu / HU_A_DENSITY, cover)


def _smoothed_within(values: Tensor, mask: Tensor) -> Tensor:
    sums, counts = (torch.from_numpy(ndimage.uniform_filter(each.float().numpy())) for each in (values * mask, mask))
    return torch.where(mask, sums / counts, values)


def _add_ovoids(planes: Tensor, rng: np.random.Generator) -> None:
    """Bodies like a kidney. Only the lumen's shape tells them from an obstructing tumour."""
    wanted = rng.integers(_OVOIDS + 1)
    wall = np.argwhere(is_at_wall(planes[LUMEN].numpy()))
    for _ in range(_OVOID_TRIES):
        if not wanted or not len(wall):
            return
        half_axes, turn = rng.uniform(*_OVOID_CELLS, 3), random_turn(rng)
        middle = rng.choice(wall) + turn @ (half_axes * unit(rng.normal(size=3))) * rng.uniform(*_OVOID_GAP)
        box = box_around(middle, half_axes.max() + _OVOID_FAT_CELLS[1], planes.shape[1:])
        part = planes[:, *box]
        offsets = np.moveaxis(np.indices(part.shape[1:], np.float32), 0, -1) + (corner_of(box) - middle)
        radii = np.linalg.norm(offsets @ (turn / half_axes), axis=-1)
        depth = torch.from_numpy((1 - radii) * half_axes.mean()).float()
        body = (depth + 0.5).clamp(0, 1)
        if (body * part[LUMEN]).sum() > _OVOID_IN_LUMEN * body.sum() or (body * part[TUMOUR]).any():
            continue
        is_free = (part[LUMEN] == 0) & (part[TUMOUR] == 0)
        fat = (depth + rng.uniform(*_OVOID_FAT_CELLS)).clamp(0, 1) * is_free
        part[DENSITY].lerp_(part[TISSUE] * rng.uniform(*_FAT.hu) / HU_A_DENSITY, fat)
        hu = rng.uniform(*_OVOID_HU) + rng.uniform(0, _NOISE_HU) * torch.randn(body.shape)
        part[:TUMOUR].lerp_(torch.stack([0 * hu, torch.ones_like(hu), hu / HU_A_DENSITY]), body)
        wanted -= 1


def in_another_patient(planes: Tensor, donor: Tensor, rng: np.random.Generator) -> Tensor:
    """An example with fat, made-up organs, or the soft tissue of another example around its colon.

    With few patients to learn from, the network would take any soft tissue beside the colon for a tumour.
    """
    planes, no_tumour = planes.clone(), 1 - planes[TUMOUR]
    if rng.random() < _SMOOTHED:
        planes[DENSITY] = _smoothed_within(planes[DENSITY], planes[TUMOUR] * planes[TISSUE] > _WHOLE_CELL)
    beside_lumen = torch.from_numpy(ndimage.maximum_filter(planes[LUMEN].numpy() > 0, 3))
    _fill(planes, no_tumour * ~beside_lumen, _FAT, rng)
    up_to_lumen = no_tumour * (1 - planes[LUMEN] / _CLEAR_OF_LUMEN).clamp(min=0)
    if rng.random() < _TRANSPLANTED:
        denser = torch.maximum(planes[DENSITY], planes[TISSUE] * donor[DENSITY])
        planes[DENSITY].lerp_(denser, up_to_lumen * donor[TISSUE])
    for organ in _ORGANS:
        _fill(planes, up_to_lumen, organ, rng)
    _add_ovoids(planes, rng)
    planes[DENSITY] += planes[TISSUE] * _texture_hu(rng) / HU_A_DENSITY
    return planes
