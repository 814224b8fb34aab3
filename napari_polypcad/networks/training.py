"""Training a network, on a GPU if there is one."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from napari_polypcad.networks.muon import Muon, is_matrix
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.files import replacing

_GPU_BATCHES = 4  # a GPU takes so many of a CPU's batches at once
_WEIGHT_DECAY = 0.05
_WARM_UP = 0.05  # of the steps
_CHECKPOINT_S = 60

Rates = Sequence[tuple[str, float]]
"""The start of a weight's name, and its peak learning rate. The first that fits counts."""


@dataclass(frozen=True)
class Run:
    """What one stage of training needs beside its data."""

    checkpoint: Path
    """Written every minute and at the end. If it exists, training goes on from there."""
    seed: int = 0
    bfloat16: bool = False
    """Compute in that format on a CPU too. A GPU that has it always does."""
    progress: Progress = silent

    def precision(self) -> torch.autocast:
        is_low = torch.cuda.is_bf16_supported(False) if best_device().type == "cuda" else self.bfloat16
        return torch.autocast(best_device().type, torch.bfloat16, is_low)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _groups(weights: dict[str, nn.Parameter], rates: Rates) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for name, weight in weights.items():
        rate = next(rate for start, rate in rates if name.startswith(start))
        groups[rate, _WEIGHT_DECAY if weight.ndim > 1 else 0.0].append(weight)
    return [{"params": own, "peak": rate, "weight_decay": decay} for (rate, decay), own in groups.items()]


def _optimisers(network: nn.Module, rates: Rates, with_muon: bool) -> list[Optimizer]:
    weights = dict(network.named_parameters())
    matrices = {name: weights.pop(name) for name in list(weights) if with_muon and is_matrix(weights[name])}
    adam = torch.optim.AdamW(_groups(weights, rates), fused=True)
    return [adam, Muon(_groups(matrices, rates))] if matrices else [adam]


def _states(optimisers: list[Optimizer]) -> list[dict[str, Tensor]]:
    """What the optimisers remember of each weight."""
    return [each.state[weight] for each in optimisers for group in each.param_groups for weight in group["params"]]


def _save(path: Path, network: nn.Module, optimisers: list[Optimizer], weights: Tensor, steps_done: int) -> None:
    tensors = {f"network/{name}": values for name, values in network.state_dict().items()}
    for number, state in enumerate(_states(optimisers)):
        tensors |= {f"{number}/{name}": values for name, values in state.items()}
    tensors |= {"progress/steps": torch.tensor(steps_done), "progress/weights": weights}
    with replacing(path) as scratch:
        save_file({name: values.contiguous() for name, values in tensors.items()}, scratch)


def _resume(path: Path, network: nn.Module, optimisers: list[Optimizer], weights: Tensor) -> int:
    """Restore what `_save` wrote, and return how many steps were done."""
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, values in load_file(path, str(best_device())).items():
        part, name = key.split("/")
        parts[part][name] = values
    network.load_state_dict(parts["network"])
    weights.copy_(parts["progress"]["weights"])
    for number, state in enumerate(_states(optimisers)):
        state.update(parts[str(number)])
    return int(parts["progress"]["steps"])


def fit(
    network: nn.Module,
    loss_of: Callable[[Tensor], Tensor],
    weights: Tensor,
    examples: int,
    rates: Rates,
    run: Run,
    batch_size: int = 8,
    with_muon: bool = False,
) -> None:
    """Train a network in place on so many `examples`. `loss_of` gives its loss on a batch of indices.

    An index is drawn in proportion to its entry in `weights`, which `loss_of` may change as it goes. The optimiser
    is AdamW; `with_muon`, Muon takes over the layers' matrices.
    """
    device = best_device()
    if device.type == "cuda":
        batch_size *= _GPU_BATCHES
    network.to(device).train()
    optimisers = _optimisers(network, rates, with_muon)
    steps = math.ceil(examples / batch_size)
    first = _resume(run.checkpoint, network, optimisers, weights) if run.checkpoint.exists() else 0
    saved_at = time.monotonic()
    for step in range(first, steps):
        done = step / steps
        run.progress("Training the network", done)
        torch.manual_seed(run.seed * steps + step)  # so that a resumed run draws what an unbroken one would
        loss = loss_of(torch.multinomial(weights, batch_size, replacement=True))
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * min((done + 1 / steps) / _WARM_UP, (1 - done) / (1 - _WARM_UP), 1)
            optimiser.step()
        if step + 1 == steps or time.monotonic() - saved_at > _CHECKPOINT_S:
            _save(run.checkpoint, network, optimisers, weights, step + 1)
            saved_at = time.monotonic()
    network.eval()
