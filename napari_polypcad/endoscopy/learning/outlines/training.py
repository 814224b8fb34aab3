"""Training an outline network, on a GPU if there is one."""

import math
import time
from collections import defaultdict
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from napari_polypcad.endoscopy.learning.outlines.examples import Examples
from napari_polypcad.endoscopy.learning.outlines.network import OutlineNetwork
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.files import replacing

_GPU_BATCH, _CPU_BATCH = 32, 8
_DECODER_RATE = 2e-3
_WEIGHT_DECAY = 0.05
_WARM_UP = 0.05  # of the steps
_LOSS_PX = 160
_PEAK_WEIGHT = 0.15
_RIM_PX = 17  # round a polyp, at the loss's scale; outlines differ by about so much, and it is no false mark
_POLYP_FREE_REPEATS = 3  # in an epoch, since such frames are scarce
_CHECKPOINT_S = 60


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _resized(maps: Tensor, side: int) -> Tensor:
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
    smooth = functional.avg_pool2d(logits, 3, 1, 1, count_include_pad=False)
    false_peak = functional.softplus(smooth.masked_fill(near, -30).amax((1, 2, 3)))
    true_peak = functional.softplus(-smooth.masked_fill(~polyp, -30).amax((1, 2, 3)))
    by_example = has_polyp * (1 - dice + _PEAK_WEIGHT * true_peak) + _PEAK_WEIGHT * false_peak
    return 2 * functional.binary_cross_entropy_with_logits(logits, truth) + by_example.mean()


def _teacher_loss(logits: Tensor, taught: Tensor) -> Tensor:
    """Distillation (Hinton et al. 2015) at temperature 2, weighted towards where either network sees a polyp."""
    weight = 0.1 + torch.maximum(taught, logits.detach()).div(2).sigmoid()
    losses = functional.binary_cross_entropy_with_logits(logits / 2, (taught / 2).sigmoid(), reduction="none")
    return 4 * ((losses * weight).sum((1, 2, 3)) / weight.sum((1, 2, 3))).mean()


def _optimiser(network: OutlineNetwork) -> torch.optim.AdamW:
    groups = defaultdict(list)
    for name, weight in network.named_parameters():
        rate = network.rate_of(name) if name.startswith("encoder") else _DECODER_RATE
        groups[rate, _WEIGHT_DECAY if weight.ndim > 1 else 0.0].append(weight)
    settings = [{"params": own, "peak": rate, "weight_decay": decay} for (rate, decay), own in groups.items()]
    return torch.optim.AdamW(settings, fused=True)


def _save(path: Path, network: OutlineNetwork, optimiser: torch.optim.AdamW, steps_done: int) -> None:
    tensors = {f"network/{name}": values for name, values in network.state_dict().items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": values for name, values in state.items()}
    tensors["progress/steps"] = torch.tensor(steps_done)
    with replacing(path) as scratch:
        save_file({name: values.contiguous() for name, values in tensors.items()}, scratch)


def _resume(path: Path, network: OutlineNetwork, optimiser: torch.optim.AdamW) -> int:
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


def train_network(
    network: OutlineNetwork,
    frames: Tensor,
    *,
    epochs: int,
    teacher: OutlineNetwork | None = None,
    checkpoint: Path | None = None,
    seed: int = 0,
    bfloat16: bool = False,
    progress: Progress = silent,
) -> OutlineNetwork:
    """Fit a network to outlined frames.

    Parameters
    ----------
    network : OutlineNetwork
        Changed in place, and returned ready for use.
    frames : (n, 5, 448, 448) uint8 tensor
        Each as `examples.stored` gives it. A frame's mask may be empty.
    epochs : int
        How many examples to draw from each frame.
    teacher : OutlineNetwork, optional
        A trained network, whose output is learnt besides the masks.
    checkpoint : Path, optional
        Written every minute and at the end. If it exists, training goes on from there.
    bfloat16 : bool
        Compute in that format on a CPU too. A GPU that has it always does.
    """
    device = best_device()
    on_gpu = device.type == "cuda"
    low_precision = torch.autocast(
        device.type, torch.bfloat16, torch.cuda.is_bf16_supported(False) if on_gpu else bfloat16
    )
    examples, batch_size = Examples(frames.to(device)), _GPU_BATCH if on_gpu else _CPU_BATCH
    network.to(device).train()
    if teacher:
        teacher.to(device).eval()
    optimiser = _optimiser(network)
    epoch = torch.repeat_interleave(torch.where(examples.has_polyp, 1, _POLYP_FREE_REPEATS)).cpu()
    steps = math.ceil(epochs * len(epoch) / batch_size)
    shuffler = torch.Generator().manual_seed(seed)
    shuffles = [epoch[torch.randperm(len(epoch), generator=shuffler)] for _ in range(epochs + batch_size)]
    order = torch.cat(shuffles).to(device)
    first = _resume(checkpoint, network, optimiser) if checkpoint and checkpoint.exists() else 0
    saved_at = time.monotonic()
    for step in range(first, steps):
        done = step / steps
        progress("Training the video network" if teacher else "Training the outline network", done)
        torch.manual_seed(seed * steps + step)  # so that a resumed run draws what an unbroken one would
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * min((done + 1 / steps) / _WARM_UP, (1 - done) / (1 - _WARM_UP), 1)
        index = order[step * batch_size : (step + 1) * batch_size]
        pixels, truth = examples.draw(index, (teacher or network).side_px)
        with low_precision:
            logits = network(_resized(pixels, network.side_px).contiguous(memory_format=torch.channels_last))
            with torch.no_grad():
                taught = teacher(pixels) if teacher else None
        logits = _resized(logits, _LOSS_PX)
        loss = outline_loss(logits, _resized(truth, _LOSS_PX))
        if taught is not None:
            loss = loss + _teacher_loss(logits, _resized(taught, _LOSS_PX))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        if checkpoint and (step + 1 == steps or time.monotonic() - saved_at > _CHECKPOINT_S):
            _save(checkpoint, network, optimiser, step + 1)
            saved_at = time.monotonic()
    return network.eval()
