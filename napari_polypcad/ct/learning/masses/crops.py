"""Training examples: cubes from simulated volumes, turned and bent."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from napari_polypcad.ct.learning.masses.volumes import TUMOUR, SimulatedVolume
from napari_polypcad.ct.masses.cells import CELL_MM, LUMEN, is_at_wall
from napari_polypcad.ct.masses.network import RING, TO_MIDDLE, TRAIT_CELLS, TRAIT_COUNT, UNIT_MM

SIDE_CELLS = 56
"""On smaller cubes the network learns to lean on their edges, and then marks the middle of a whole scan's liver."""
HIDDEN = TUMOUR + 1
"""A plane after the volume's own: tumour that hardly shows in the searched lumen, and so counts neither way."""
WEIGHT = TRAIT_COUNT
"""A plane after the traits: how much they count in each cube."""
_FEWEST_CONTACT_CELLS, _SMALLEST_MM = 6, 15
_SMALL_FAVOUR = 0.7
"""At 0 each cell of tumour counts as much as any other, and at 1 each tumour."""
_CUT_OFF_WEIGHT = 0.05
"""For the traits of a tumour that the example's edge cuts off, which can only be guessed."""
_AT_A_TUMOUR, _OFF_CENTRE_CELLS = 0.6, 12
_OBLIQUE, _LOG_SCALES = 0.6, (-0.15, 0.22)
"""The others are only mirrored and turned by right angles, which keeps them as sharp as a scan."""
_BEND_BLOB_CELLS, _BEND_CELLS = 8, 1.1


class Example(NamedTuple):
    planes: Tensor
    """(5, side, side, side)."""
    traits: Tensor
    """(5, ...), by TRAIT_CELLS."""

    def turned(self, rng: np.random.Generator) -> "Example":
        """Mirrored and turned by right angles, at random."""
        order, is_mirrored = rng.permutation(3), rng.random(3) < 0.5
        mirrored = (1 + np.flatnonzero(is_mirrored)).tolist()
        planes, traits = (part.permute(0, *(1 + order).tolist()).flip(mirrored) for part in self)
        traits[TO_MIDDLE] = traits[TO_MIDDLE][order] * torch.tensor(np.where(is_mirrored, -1, 1))[:, None, None, None]
        return Example(planes, traits)


def smooth_noise(blob_cells: float, rng: np.random.Generator) -> Tensor:
    blobs = round(SIDE_CELLS / blob_cells) + 1
    coarse = torch.from_numpy(rng.standard_normal((1, 1, blobs, blobs, blobs), np.float32))
    return functional.interpolate(coarse, SIDE_CELLS, mode="trilinear", align_corners=True)[0, 0]


def random_turn(rng: np.random.Generator) -> np.ndarray:
    return Rotation.from_quat(rng.normal(size=4)).as_matrix()


class Cubes:
    """Cuts examples from one volume."""

    def __init__(self, volume: SimulatedVolume) -> None:
        at_wall = is_at_wall(volume.planes[LUMEN])
        is_hidden = np.zeros_like(at_wall)
        self.tumours, self.faces = [], []
        for tumour in volume.tumours:
            face = tumour.cells[at_wall[*tumour.cells.T]]
            if len(face) < _FEWEST_CONTACT_CELLS or tumour.size_mm < _SMALLEST_MM:
                is_hidden[*tumour.cells.T] = True
            else:
                self.tumours.append(tumour)
                self.faces.append(face)
        self.planes = torch.from_numpy(np.concatenate([volume.planes, is_hidden[None]]))
        self.sites = np.argwhere(volume.is_site)
        self.counts = np.array([len(tumour.cells) for tumour in self.tumours], int)
        self.tumour_cells = KDTree(np.concatenate([np.empty((0, 3)), *(tumour.cells for tumour in self.tumours)]))

    def _middle(self, rng: np.random.Generator) -> np.ndarray:
        if not self.tumours or rng.random() >= _AT_A_TUMOUR:
            return rng.choice(self.sites)
        weights = np.array([len(face) for face in self.faces]) ** (1 - _SMALL_FAVOUR)
        face = self.faces[rng.choice(len(weights), p=weights / weights.sum())]
        return rng.choice(face) + rng.integers(-_OFF_CENTRE_CELLS, _OFF_CENTRE_CELLS, 3)

    def _sampled(self, places: Tensor) -> Tensor:
        """The planes at (3, ...) places."""
        low, high = places.amin((1, 2, 3)).clamp(min=0).int(), places.amax((1, 2, 3)).int() + 2
        part = self.planes[None, :, *map(slice, low.tolist(), high.tolist())].float()
        # PyTorch wants places as (x, y, z), from -1 to 1.
        grid = 2 * (places.permute(1, 2, 3, 0) - low) / (torch.tensor(part.shape[2:]) - 1) - 1
        return functional.grid_sample(part, grid.flip(-1)[None], padding_mode="border", align_corners=True)[0]

    def _traits(self, planes: Tensor, places: Tensor, turn: np.ndarray, scale: float) -> Tensor:
        """For `planes` that were sampled at `places`. A cube of cells takes after the nearest tumour."""
        shares = functional.avg_pool3d(planes[[TUMOUR]] * (1 - planes[HIDDEN]), TRAIT_CELLS)[0].numpy()
        cubes = np.argwhere(shares > 0)
        cube_places = functional.avg_pool3d(places, TRAIT_CELLS).numpy()[:, *cubes.T].T
        owners = np.searchsorted(np.cumsum(self.counts), self.tumour_cells.query(cube_places)[1], "right")
        traits = np.zeros((WEIGHT + 1, *shares.shape), np.float32)
        for number in np.unique(owners[owners < len(self.tumours)]):
            tumour, own = self.tumours[number], tuple(cubes[owners == number].T)
            to_middle_cells = scale * (tumour.cells.mean(axis=0) - cube_places[owners == number]) @ turn
            is_whole = not np.isin(own, (0, len(shares) - 1)).any()
            traits[RING, *own] = tumour.is_ring
            traits[TO_MIDDLE, *own] = to_middle_cells.T * CELL_MM / UNIT_MM
            weight = len(tumour.cells) ** -_SMALL_FAVOUR * (1 if is_whole else _CUT_OFF_WEIGHT)
            traits[WEIGHT, *own] = weight * shares[own]
        return torch.from_numpy(traits)

    def cut(self, rng: np.random.Generator) -> Example:
        turn, scale = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3), 1.0
        places = torch.from_numpy(np.indices([SIDE_CELLS] * 3, np.float32)) - (SIDE_CELLS - 1) / 2
        if rng.random() < _OBLIQUE:
            scale = np.exp(rng.uniform(*_LOG_SCALES))
            turn = random_turn(rng) @ turn
            places += _BEND_CELLS * torch.stack([smooth_noise(_BEND_BLOB_CELLS, rng) for _ in range(3)])
        places = torch.tensordot(torch.from_numpy(turn / scale).float(), places, 1)
        places += torch.from_numpy(self._middle(rng) + 0.5)[:, None, None, None]
        planes = self._sampled(places)
        return Example(planes, self._traits(planes, places, turn, scale))
