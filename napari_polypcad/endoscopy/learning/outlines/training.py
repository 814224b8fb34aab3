"""What an outline network is trained on, and for."""

import torch
from torch import Tensor
from torch.nn import functional

from napari_polypcad.endoscopy.learning.outlines.examples import Examples
from napari_polypcad.endoscopy.learning.outlines.network import TrainedNetwork
from napari_polypcad.networks.training import Run, best_device, fit

_LOSS_PX = 56
_PEAK_WEIGHT = 0.15
_RIM_PX = 7  # round a polyp, at the loss's scale; outlines differ by about so much, and it is no false mark
_SMALL_POLYP = 0.04  # of the view; such frames, and those without a polyp, start out as hard
_FIRST_HARD, _FIRST_EASY = 0.5, 0.25
_HARDNESS_RANGE = 0.06, 0.9
"""A frame is drawn in proportion to its recent loss, within these: an easy one is not forgotten, and a wrongly
outlined one does not take over."""
_NEWEST_SHARE = 0.5  # of a frame's recent loss


def resized(maps: Tensor, side: int) -> Tensor:
    return functional.interpolate(maps.float(), side, mode="bilinear", antialias=side < maps.shape[-1])


def outline_losses(logits: Tensor, truth: Tensor) -> Tensor:
    """For each of maps (n, 1, side, side): cross-entropy, Dice, and the highest logits on and off the polyps.

    Dice makes a small polyp count as much as a large one. The peaks mine each example's hardest fold, stool or glare,
    and make an outline's peak say whether it is a polyp at all.
    """
    found, polyp = logits.sigmoid(), truth > 0.5
    has_polyp = polyp.flatten(1).any(1)
    dice = (2 * (found * truth).sum((1, 2, 3)) + 1) / ((found + truth).sum((1, 2, 3)) + 1)
    near = functional.max_pool2d(truth, _RIM_PX, 1, _RIM_PX // 2) > 0.1
    false_peak = functional.softplus(logits.masked_fill(near, -30).amax((1, 2, 3)))
    true_peak = functional.softplus(-logits.masked_fill(~polyp, -30).amax((1, 2, 3)))
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean((1, 2, 3))
    return 2 * cross_entropy + has_polyp * (1 - dice + _PEAK_WEIGHT * true_peak) + _PEAK_WEIGHT * false_peak


def train_network(network: TrainedNetwork, frames: Tensor, epochs: int, run: Run) -> None:
    """Fit the network to `epochs` times as many examples as `frames`, which are as `examples.stored` gives them."""
    examples = Examples(frames.to(best_device()), network.crop_px / network.side_px)
    hardness = torch.where(examples.polyp_share < _SMALL_POLYP, _FIRST_HARD, _FIRST_EASY).cpu()

    def loss_of(index: Tensor) -> Tensor:
        pixels, truth = examples.draw(index.to(examples.device), network.crop_px)
        with run.precision():
            logits = network(pixels.contiguous(memory_format=torch.channels_last))
        losses = outline_losses(resized(logits, _LOSS_PX), resized(truth, _LOSS_PX))
        hardness[index] = hardness[index].lerp(losses.detach().cpu(), _NEWEST_SHARE).clamp(*_HARDNESS_RANGE)
        return losses.mean()

    fit(network, loss_of, hardness, epochs * len(frames), network.rates, run)
