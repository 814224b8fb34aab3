"""From simulated volumes to the mass network's file."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_polypcad.ct.learning.masses.crops import HIDDEN, SIDE_CELLS, WEIGHT, Cubes
from napari_polypcad.ct.learning.masses.network import MassNetwork
from napari_polypcad.ct.learning.masses.organs import in_another_patient
from napari_polypcad.ct.learning.masses.replay import HardExamples
from napari_polypcad.ct.learning.masses.volumes import TUMOUR
from napari_polypcad.ct.masses.cells import LUMEN, is_at_wall
from napari_polypcad.ct.masses.network import FORMAT_VERSION, KIND, RING, TO_MIDDLE, TRAIT_CELLS
from napari_polypcad.networks.export import export_network
from napari_polypcad.networks.training import Run, best_device, fit

_RATE = 4e-3
_NEW_A_BATCH = 4
_SMALL_TUMOUR_CELLS = 2000
"""Weighted as the loss weighs them. An example's error is relative to its tumour, and this much more."""
_CELLS_WEIGHT, _FALSE_WEIGHT = 4, 0.15
_RING_WEIGHT, _MIDDLE_WEIGHT = 0.15, 0.3
_LEAST_TRAIT_WEIGHT = 0.02
"""Keeps a batch with only a scrap of tumour from counting in full."""
_WALL_WEIGHT, _WALL_GAIN = 7, 1.5
"""The truth at the wall is raised, since there the scan's blur gives some of the tumour to the lumen."""
_FALSE_CELLS = 40
_INNER = slice(3, -3)
"""Cells nearer to an example's edge see too little to be sure."""


def _truth_and_weights(planes: Tensor) -> tuple[Tensor, Tensor]:
    at_wall = is_at_wall(planes[:, LUMEN])
    share_of_rest = planes[:, TUMOUR] / (1 - planes[:, LUMEN]).clamp(min=0.1)
    truth = (share_of_rest * torch.where(at_wall, _WALL_GAIN, 1)).clamp(max=1)
    return truth, (1 - planes[:, HIDDEN]) * torch.where(at_wall, _WALL_WEIGHT, 1)


def _errors(logits: Tensor, planes: Tensor) -> list[float]:
    """How wrong each example is."""
    truth, weights = _truth_and_weights(planes)
    wrong = (weights * (logits.sigmoid() - truth) ** 2).sum((1, 2, 3))
    return (wrong / ((weights * truth).sum((1, 2, 3)) + _SMALL_TUMOUR_CELLS)).tolist()


def _outline_loss(logits: Tensor, planes: Tensor) -> Tensor:
    """Cross-entropy and Dice, and each example's highest logits on a wall that is far from any tumour."""
    truth, weights = _truth_and_weights(planes)
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, truth, weights)
    found = logits.sigmoid()
    dice = 2 * (weights * found * truth).sum() / ((weights * (found + truth)).sum() + 1)

    coarse = functional.avg_pool3d(planes[:, [TUMOUR]], TRAIT_CELLS)
    is_near = functional.interpolate(functional.max_pool3d(coarse, 3, 1, 1), SIDE_CELLS)[:, 0] > 0
    false_logits = logits.masked_fill(is_near | ~is_at_wall(planes[:, LUMEN]), -math.inf)
    false_logits = false_logits[:, _INNER, _INNER, _INNER].flatten(1)
    false_peak = functional.softplus(false_logits.topk(_FALSE_CELLS).values).mean()
    return _CELLS_WEIGHT * cross_entropy + 1 - dice + _FALSE_WEIGHT * false_peak


def _trait_loss(found: Tensor, traits: Tensor) -> Tensor:
    """Averaged over the tumours in a batch."""
    ring = functional.binary_cross_entropy_with_logits(found[:, RING], traits[:, RING], reduction="none")
    middle = torch.linalg.vector_norm(found[:, TO_MIDDLE] - traits[:, TO_MIDDLE], dim=1)
    losses, weights = _RING_WEIGHT * ring + _MIDDLE_WEIGHT * middle, traits[:, WEIGHT]
    return (weights * losses).sum() / (weights.sum() + _LEAST_TRAIT_WEIGHT)


def fit_masses(network: MassNetwork, volumes: Sequence[Cubes], examples: int, run: Run) -> None:
    """Train on so many new `examples`, and as many hard ones again."""
    hard = HardExamples()

    def loss_of(index: Tensor) -> Tensor:
        rng = np.random.default_rng(torch.initial_seed())
        cubes = [volumes[number].cut(rng) for number in index.tolist()]
        new = [
            cube._replace(planes=in_another_patient(cube.planes, cubes[n - 1].planes, rng))
            for n, cube in enumerate(cubes)
        ]
        batch = new + hard.take(len(new), rng)
        planes, traits = (torch.stack(part).to(best_device()) for part in zip(*batch, strict=True))
        with run.precision():
            logits, found_traits = network(planes[:, :TUMOUR].contiguous(memory_format=torch.channels_last_3d))
        logits = logits[:, 0].float()
        for n, error in enumerate(_errors(logits.detach(), planes)):
            hard.keep(batch[n], error, n < len(new), rng)
        return _outline_loss(logits, planes) + _trait_loss(found_traits.float(), traits)

    fit(network, loss_of, torch.ones(len(volumes)), examples, [("", _RATE)], run, _NEW_A_BATCH, with_muon=True)


def export_masses(network: MassNetwork, path: Path, card: dict[str, int]) -> None:
    export_network(network, path, (KIND, FORMAT_VERSION), card, (TUMOUR, None, None, None))
