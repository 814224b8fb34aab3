"""Training an outline network, on a GPU if there is one."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from napari_polypcad.endoscopy.learning.outlines.examples import Examples
from napari_polypcad.endoscopy.learning.outlines.network import QuickNetwork
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.files import replacing

_GPU_BATCH, _CPU_BATCH = 32, 8
_ENCODER_RATE, _DECODER_RATE = 3e-4, 1.2e-3
_WEIGHT_DECAY = 0.05
_WARM_UP = 0.05  # of the steps
LOSS_PX = 56
_PEAK_WEIGHT = 0.15
_RIM_PX = 7  # round a polyp, at the loss's scale; outlines differ by about so much, and it is no false mark
_SMALL_POLYP = 0.04  # of the view; such frames, and those without a polyp, are drawn twice in an epoch
_CHECKPOINT_S = 60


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


def resized(maps: Tensor, side: int) -> Tensor:
    return functional.interpolate(maps.float(), side, mode="bilinear", antialias=side < maps.shape[-1])


def outline_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """For maps (n, 1, side, side): cross-entropy, Dice by example, and the highest logits on and off the polyps.

    Dice makes a small polyp count as much as a large one. The peaks mine each example's hardest fold, stool or glare,
    and make an outline's peak say whether it is a polyp at all.
    """
    found, polyp = logits.sigmoid(), truth > 0.5
    has_polyp = polyp.flatten(1).any(1)
    dice = (2 * (found * truth).sum((1, 2, 3)) + 1) / ((found + truth).sum((1, 2, 3)) + 1)
    near = functional.max_pool2d(truth, _RIM_PX, 1, _RIM_PX // 2) > 0.1
    false_peak = functional.softplus(logits.masked_fill(near, -30).amax((1, 2, 3)))
    true_peak = functional.softplus(-logits.masked_fill(~polyp, -30).amax((1, 2, 3)))
    by_example = has_polyp * (1 - dice + _PEAK_WEIGHT * true_peak) + _PEAK_WEIGHT * false_peak
    return 2 * functional.binary_cross_entropy_with_logits(logits, truth) + by_example.mean()


def _optimiser(network: nn.Module) -> torch.optim.AdamW:
    groups = defaultdict(list)
    for name, weight in network.named_parameters():
        rate = _ENCODER_RATE if name.startswith("encoder") else _DECODER_RATE
        groups[rate, _WEIGHT_DECAY if weight.ndim > 1 else 0.0].append(weight)
    settings = [{"params": own, "peak": rate, "weight_decay": decay} for (rate, decay), own in groups.items()]
    return torch.optim.AdamW(settings, fused=True)


def _save(path: Path, network: nn.Module, optimiser: torch.optim.AdamW, steps_done: int) -> None:
    tensors = {f"network/{name}": values for name, values in network.state_dict().items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": values for name, values in state.items()}
    tensors["progress/steps"] = torch.tensor(steps_done)
    with replacing(path) as scratch:
        save_file({name: values.contiguous() for name, values in tensors.items()}, scratch)


def _resume(path: Path, network: nn.Module, optimiser: torch.optim.AdamW) -> int:
    """Restore what `_save` wrote, and return how many steps were done."""
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, values in load_file(path).items():
        part, name = key.split("/")
        parts[part][name] = values
    network.load_state_dict(parts.pop("network"))
    steps_done = int(parts.pop("progress")["steps"])
    state = {int(number): values for number, values in parts.items()}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return steps_done


def shuffled(items: Tensor, times: int, seed: int) -> Tensor:
    """The items `times` over, in another order each time."""
    shuffler = torch.Generator().manual_seed(seed)
    return torch.cat([items[torch.randperm(len(items), generator=shuffler)] for _ in range(times)])


def one_epoch(examples: Examples) -> Tensor:
    """The frames' indices."""
    return torch.repeat_interleave(torch.where(examples.polyp_share < _SMALL_POLYP, 2, 1)).cpu()


def fit(
    network: nn.Module, draw: Callable[[Tensor], tuple[Tensor, Tensor]], epoch: Tensor, epochs: int, run: Run
) -> None:
    """Train a network in place. `draw` gives the inputs and true masks for a batch of the indices in `epoch`."""
    device = best_device()
    batch_size = _GPU_BATCH if device.type == "cuda" else _CPU_BATCH
    network.to(device).train()
    optimiser = _optimiser(network)
    steps = math.ceil(epochs * len(epoch) / batch_size)
    order = shuffled(epoch, epochs + batch_size, run.seed)
    first = _resume(run.checkpoint, network, optimiser) if run.checkpoint.exists() else 0
    saved_at = time.monotonic()
    for step in range(first, steps):
        done = step / steps
        run.progress("Training the outline network", done)
        torch.manual_seed(run.seed * steps + step)  # so that a resumed run draws what an unbroken one would
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * min((done + 1 / steps) / _WARM_UP, (1 - done) / (1 - _WARM_UP), 1)
        inputs, truth = draw(order[step * batch_size : (step + 1) * batch_size])
        with run.precision():
            logits = network(inputs.contiguous(memory_format=torch.channels_last))
        loss = outline_loss(resized(logits, LOSS_PX), resized(truth, LOSS_PX))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        if step + 1 == steps or time.monotonic() - saved_at > _CHECKPOINT_S:
            _save(run.checkpoint, network, optimiser, step + 1)
            saved_at = time.monotonic()
    network.eval()


def train_quick(network: QuickNetwork, frames: Tensor, epochs: int, run: Run) -> None:
    """Fit the network to `epochs` examples of each of `frames`, which are as `examples.stored` gives them."""
    examples = Examples(frames.to(best_device()), network.crop_px / network.side_px)

    def draw(index: Tensor) -> tuple[Tensor, Tensor]:
        return examples.draw(index.to(examples.device), network.crop_px)

    fit(network, draw, one_epoch(examples), epochs, run)
