"""Training the outline network."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch import Tensor
from torch.nn import functional

from napari_polypcad.endoscopy.learning.outlines.network import Encoder, OutlineNetwork
from napari_polypcad.endoscopy.outlining.outlines import balanced, mean_colour
from napari_polypcad.endoscopy.view.field import VIEW_SIDE_PX, View
from napari_polypcad.progress import Progress, silent

NETWORK_SIDE_PX = 336
_CROP_PX = 224
_BATCH = 8
_SHARE_NEAR_POLYP = 0.75
_ENCODER_RATE, _DECODER_RATE = 5e-4, 3e-3


class _Example:
    """One frame, from which crops are drawn as other scopes, lights and recorders might have shown them."""

    def __init__(self, view: View, mask: np.ndarray) -> None:
        self.picture, self.mask = Image.fromarray(view.rgb), Image.fromarray(mask.astype(np.uint8) * np.uint8(255))
        self.colour = mean_colour(view.rgb, view.inside)
        self.polyp_points = np.argwhere(mask[::4, ::4])[:, ::-1] * 4

    def _placement(self, random: np.random.Generator) -> np.ndarray:
        """The affine map from a crop's (x, y, 1) to the view."""
        angle, zoom = random.uniform(0, 2 * np.pi), np.exp(random.uniform(-0.4, 0.4) + random.uniform(-0.12, 0.12, 2))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = turn * zoom * (random.choice([-1, 1]), 1) * VIEW_SIDE_PX / NETWORK_SIDE_PX
        centre = random.uniform(0.2, 0.8, 2) * self.picture.size
        if len(self.polyp_points) and random.random() < _SHARE_NEAR_POLYP:
            near = random.choice(self.polyp_points) + linear @ random.uniform(-0.3, 0.3, 2) * _CROP_PX
            centre = 0.8 * near + 0.2 * centre
        return np.column_stack([linear, centre - linear @ np.full(2, _CROP_PX / 2)])

    def draw(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        placement = self._placement(random)

        def cut(image: Image.Image, side: int) -> Image.Image:
            terms = (placement * (_CROP_PX / side, _CROP_PX / side, 1)).ravel().tolist()
            return image.transform((side, side), Image.Transform.AFFINE, terms, Image.Resampling.BILINEAR)

        crop = cut(self.picture, 3 * _CROP_PX // 2).resize((_CROP_PX, _CROP_PX), Image.Resampling.BILINEAR)
        if (dice := random.random()) < 0.25:
            crop = crop.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.3)))
        elif dice < 0.45:
            crop = crop.filter(ImageFilter.UnsharpMask(random.uniform(1, 3), int(random.integers(30, 130)), 0))
        gamma, gain = np.exp(random.normal(0, 0.2) + random.normal(0, 0.08, 3)), np.exp(random.normal(0.03, 0.15))
        tones = np.minimum(255 * gain * (np.arange(256) / 255) ** gamma[:, None], 255)
        colour = np.minimum(255 * gain * (self.colour / 255) ** gamma, 255) * np.exp(random.normal(0, 0.06, 3))
        pixels = balanced(np.asarray(crop.point(tones.astype(int).ravel().tolist())), colour)
        saturation = 0 if random.random() < 0.05 else np.exp(random.normal(0, 0.3))
        mixing = saturation * np.eye(3) + (1 - saturation) / 3
        return pixels @ mixing.astype(np.float32), np.asarray(cut(self.mask, _CROP_PX // 2), np.float32) / 255


def _loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy, and Dice by crop so that a small polyp counts as much as a large one."""
    logits = functional.interpolate(logits.float(), scale_factor=2.0, mode="bilinear")[:, 0]
    found = logits.sigmoid()
    dice = (2 * (found * truth).sum((1, 2)) + 10) / ((found + truth).sum((1, 2)) + 10)
    return 2 * functional.binary_cross_entropy_with_logits(logits, truth) + 1 - dice.mean()


def train_network(
    frames: Sequence[tuple[View, np.ndarray]],
    encoder: Encoder,
    *,
    epochs: int,
    seed: int = 0,
    bfloat16: bool = False,
    progress: Progress = silent,
) -> OutlineNetwork:
    """Fit to views and their boolean polyp masks, which may be empty. An epoch draws one crop a frame."""
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    examples = [_Example(view, mask) for view, mask in frames]
    network = OutlineNetwork(encoder).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    # The gradients of the depthwise filters and the first stage would take more than half of a CPU's time.
    for name, weight in encoder.named_parameters():
        weight.requires_grad = not ("conv_dw" in name or name.startswith(("stem", "stages.0")))
    decoder = [weight for name, weight in network.named_parameters() if not name.startswith("encoder")]
    groups = [{"params": [weight for weight in encoder.parameters() if weight.requires_grad]}, {"params": decoder}]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.03, fused=True)
    order = np.concatenate([random.permutation(len(examples)) for _ in range(epochs)])
    batches = np.resize(order, (-(-len(order) // _BATCH), _BATCH))
    for step, batch in enumerate(batches):
        done = step / len(batches)
        progress("Training the outline network", done)
        for group, rate in zip(optimiser.param_groups, (_ENCODER_RATE, _DECODER_RATE), strict=True):
            group["lr"] = rate * min(0.05 + done / 0.06, (1 - done) / 0.94)
        drawn = [examples[index].draw(random) for index in batch]
        crops, truth = (torch.from_numpy(np.stack(part)) for part in zip(*drawn, strict=True))
        with torch.autocast("cpu", enabled=bfloat16):
            logits = network(crops.permute(0, 3, 1, 2))
        optimiser.zero_grad()
        _loss(logits, truth).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
    return network.eval()
