"""Training examples: cubes from simulated volumes, turned and bent, and with other organs around the colon."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.learning.masses.volumes import RING, TUMOUR, SimulatedVolume
from napari_polypcad.ct.masses.cells import DENSITY, HU_A_DENSITY, LUMEN, TISSUE, is_at_wall
from napari_polypcad.ct.scan import box_around, corner_of

SIDE_CELLS = 56
"""On smaller cubes the network learns to lean on their edges, and then marks the middle of a whole scan's liver."""
HIDDEN = RING + 1
"""A plane after the volume's own: tumour that hardly touches the searched lumen, and so counts neither way."""
_FEWEST_CONTACT_CELLS = 6
_SMALL_FAVOUR = 0.7
"""At 0 each cell of tumour is drawn as often as any other, and at 1 each tumour."""
_AT_A_TUMOUR, _OFF_CENTRE_CELLS = 0.6, 12
_OBLIQUE, _LOG_SCALE = 0.6, 0.15
"""The others are only mirrored and turned by right angles, which keeps them as sharp as a scan."""
_BEND_BLOB_CELLS, _BEND_CELLS = 8, 1.1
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


def _smooth_noise(blob_cells: float, rng: np.random.Generator) -> Tensor:
    blobs = round(SIDE_CELLS / blob_cells) + 1
    coarse = torch.from_numpy(rng.standard_normal((1, 1, blobs, blobs, blobs), np.float32))
    return functional.interpolate(coarse, SIDE_CELLS, mode="trilinear", align_corners=True)[0, 0]


def _random_turn(rng: np.random.Generator) -> np.ndarray:
    return Rotation.from_quat(rng.normal(size=4)).as_matrix()


def _texture_hu(rng: np.random.Generator) -> Tensor:
    grain = torch.from_numpy(rng.standard_normal([SIDE_CELLS] * 3, np.float32)) * rng.uniform(0, _NOISE_HU)
    return grain + _smooth_noise(_UNEVEN_BLOB_CELLS, rng) * _UNEVEN_HU * rng.random() ** 2


def _fill(planes: Tensor, where: Tensor, filling: _Filling, rng: np.random.Generator) -> None:
    if rng.random() < filling.chance:
        depth = _smooth_noise(filling.blob_cells, rng) - rng.uniform(*_EDGE_LEVELS)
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
        half_axes, turn = rng.uniform(*_OVOID_CELLS, 3), _random_turn(rng)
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


class Cubes:
    """Cuts examples from one volume."""

    def __init__(self, volume: SimulatedVolume) -> None:
        planes = volume.planes
        at_wall = is_at_wall(planes[LUMEN])
        numbers, count = ndimage.label(planes[TUMOUR] > 0)
        contact = np.bincount(numbers[at_wall], minlength=count + 1)
        is_hidden = (contact < _FEWEST_CONTACT_CELLS)[numbers] & (numbers > 0)
        self.planes = torch.from_numpy(np.concatenate([planes, is_hidden[None]]))
        self.sites = np.argwhere(volume.is_site)
        self.tumour = np.argwhere(at_wall & (numbers > 0) & ~is_hidden)
        weights = contact[numbers[tuple(self.tumour.T)]] ** -_SMALL_FAVOUR
        self.chances = weights / weights.sum()

    def _middle(self, rng: np.random.Generator) -> np.ndarray:
        if len(self.tumour) and rng.random() < _AT_A_TUMOUR:
            return rng.choice(self.tumour, p=self.chances) + rng.integers(-_OFF_CENTRE_CELLS, _OFF_CENTRE_CELLS, 3)
        return rng.choice(self.sites)

    def cut(self, rng: np.random.Generator) -> Tensor:
        """Planes (6, side, side, side)."""
        turn, scale = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3), 1.0
        places = torch.from_numpy(np.indices([SIDE_CELLS] * 3, np.float32)) - (SIDE_CELLS - 1) / 2
        if rng.random() < _OBLIQUE:
            scale = np.exp(rng.uniform(-_LOG_SCALE, _LOG_SCALE))
            turn = _random_turn(rng) @ turn
            places += _BEND_CELLS * torch.stack([_smooth_noise(_BEND_BLOB_CELLS, rng) for _ in range(3)])
        places = torch.tensordot(torch.from_numpy(turn / scale).float(), places, 1)
        places += torch.from_numpy(self._middle(rng) + 0.5)[:, None, None, None]

        low, high = places.amin((1, 2, 3)).clamp(min=0).int(), places.amax((1, 2, 3)).int() + 2
        part = self.planes[None, :, *map(slice, low.tolist(), high.tolist())].float()
        # PyTorch wants places as (x, y, z), from -1 to 1.
        grid = 2 * (places.permute(1, 2, 3, 0) - low) / (torch.tensor(part.shape[2:]) - 1) - 1
        return functional.grid_sample(part, grid.flip(-1)[None], padding_mode="border", align_corners=True)[0]
