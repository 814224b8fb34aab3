"""The outline networks in PyTorch: a quick one for video, which stills join with a transformer."""

import re

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from transformers import ConvNextConfig, ConvNextModel, Dinov2Model

from napari_polypcad.endoscopy.networks import IMAGENET_MEAN, IMAGENET_SPREAD
from napari_polypcad.endoscopy.outlining.outlines import BALANCED_RANGE
from napari_polypcad.errors import InputError
from napari_polypcad.networks.training import Rates

CAREFUL_ENCODER = "facebook/dinov2-small"
QUICK_ENCODER = "timm/convnext_atto.d2_in1k"

_PRIOR_LOGIT = -3.0  # about one pixel in twenty is polyp
_DROP_PATH = 0.1
_ATTO_WIDTHS, _ATTO_DEPTHS = [40, 80, 160, 320], [2, 2, 6, 2]
_PYRAMID_WIDTHS = (24, 48, 64, 96)
_HEAD_WIDTH = 16
_TOKEN_WIDTH, _DETAIL_WIDTH = 96, 24
_TOKEN_DROPOUT = 0.15
_TAPPED_LAYERS = (6, 9, 12)
_MUCOSA_RGB = (142.8, 94.35, 71.4)  # the mean colour that a balanced picture is given back
_TIMM_NAMES = {
    r"^stem\.0": "embeddings.patch_embeddings",
    r"^stem\.1": "embeddings.layernorm",
    r"^stages": "encoder.stages",
    r"downsample": "downsampling_layer",
    r"blocks": "layers",
    r"conv_dw": "dwconv",
    r"(head)?\.norm": ".layernorm",
    r"mlp\.fc": "pwconv",
    r"gamma": "layer_scale_parameter",
    r"^\.": "",
}


def pretrained_transformer() -> Dinov2Model:
    """DINOv2-small (Oquab et al. 2024), from the Hugging Face hub."""
    try:
        return Dinov2Model.from_pretrained(CAREFUL_ENCODER)
    except OSError as error:
        raise InputError(f"The pretrained encoder {CAREFUL_ENCODER} could not be downloaded.") from error


def pretrained_convnext() -> ConvNextModel:
    """ConvNeXt-Atto (Liu et al. 2022), from the Hugging Face hub, where its weights have timm's names."""
    try:
        published = load_file(hf_hub_download(QUICK_ENCODER, "model.safetensors"))
    except OSError as error:
        raise InputError(f"The pretrained encoder {QUICK_ENCODER} could not be downloaded.") from error
    weights = {}
    for name, values in published.items():
        for pattern, replacement in _TIMM_NAMES.items():
            name = re.sub(pattern, replacement, name)
        weights[name] = values
    encoder = ConvNextModel(ConvNextConfig(hidden_sizes=_ATTO_WIDTHS, depths=_ATTO_DEPTHS, drop_path_rate=_DROP_PATH))
    encoder.load_state_dict({name: weights[name].view_as(own) for name, own in encoder.state_dict().items()})
    return encoder


def _convolution(before: int, width: int, side: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, width, side, padding=side // 2, bias=False), nn.BatchNorm2d(width))


def _head() -> nn.Module:
    head = nn.Conv2d(_HEAD_WIDTH, 1, 3, padding=1)
    head.bias = nn.Parameter(torch.tensor([_PRIOR_LOGIT]))
    return head


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0, mode="bilinear")


class OutlineNetwork(nn.Module):
    """From balanced pixels (n, 3, side, side) to polyp logits (n, 1, rows, columns) of a quarter of that side."""

    encoder_name: str
    side_px: int
    usual_calibration: tuple[float, float]
    """A `scoring.Calibration` of such a network on a hospital left out. It stands in where no group is held out."""


class TrainedNetwork(OutlineNetwork):
    """One that is trained by itself, on crops of `crop_px`. The others are put together from these."""

    crop_px: int
    rates: Rates


class _TokenHead(nn.Module):
    """From tokens (n, channels, rows, columns) to polyp logits, 2×2 for each token."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gather = nn.Sequential(nn.Dropout2d(_TOKEN_DROPOUT), _convolution(channels, _TOKEN_WIDTH, 1))
        self.mix = nn.ModuleList(_convolution(_TOKEN_WIDTH, _TOKEN_WIDTH, 3) for _ in range(2))
        self.unfold = nn.Sequential(nn.Conv2d(_TOKEN_WIDTH, 4 * _DETAIL_WIDTH, 1), nn.PixelShuffle(2))
        self.fine = _convolution(_DETAIL_WIDTH, _HEAD_WIDTH, 3)
        self.head = _head()

    def forward(self, tokens: Tensor) -> Tensor:
        maps = self.gather(tokens).relu()
        for mix in self.mix:
            maps = (maps + mix(maps)).relu()
        return self.head(self.fine(self.unfold(maps).relu()).relu())


class TokenNetwork(TrainedNetwork):
    """DINOv2 under a head on three of its layers. Those before the first of the three stay as they were published."""

    side_px, crop_px = 336, 224
    rates = (("encoder", 4e-5), ("", 1.2e-3))

    def __init__(self, encoder: Dinov2Model) -> None:
        super().__init__()
        self.encoder = encoder.requires_grad_(False)
        encoder.encoder.layer[_TAPPED_LAYERS[0] :].requires_grad_(True)
        self.head = _TokenHead(len(_TAPPED_LAYERS) * encoder.config.hidden_size)

    def forward(self, pixels: Tensor) -> Tensor:
        colours = pixels.new_tensor([_MUCOSA_RGB, IMAGENET_MEAN, IMAGENET_SPREAD])[..., None, None]
        mucosa, mean, spread = colours.unbind()
        rgb = ((pixels / BALANCED_RANGE + 1) * mucosa).clamp(0, 255)
        states = self.encoder((rgb - mean) / spread, output_hidden_states=True).hidden_states
        width, side = self.encoder.config.hidden_size, int(pixels.shape[-1]) // self.encoder.config.patch_size
        tapped = [functional.layer_norm(states[layer][:, 1:], (width,)) for layer in _TAPPED_LAYERS]
        return self.head(torch.cat(tapped, dim=-1).unflatten(1, (side, side)).permute(0, 3, 1, 2))


class QuickNetwork(TrainedNetwork):
    """A small ConvNeXt under a feature pyramid (Lin et al. 2017)."""

    encoder_name = QUICK_ENCODER
    usual_calibration = (0.988, 1.686)
    side_px, crop_px = 320, 224
    rates = (("encoder", 3e-4), ("", 1.2e-3))

    def __init__(self, encoder: ConvNextModel) -> None:
        super().__init__()
        self.encoder = encoder
        # Edges and colours need no relearning.
        for name, weight in encoder.named_parameters():
            weight.requires_grad = not (name.startswith(("embeddings", "encoder.stages.0")) or "dwconv" in name)
        widths = _PYRAMID_WIDTHS
        stages = encoder.config.hidden_sizes
        self.lateral = nn.ModuleList(_convolution(a, b, 1) for a, b in zip(stages, widths, strict=True))
        self.mix = nn.ModuleList(_convolution(a, b, 3) for a, b in zip(widths, (_HEAD_WIDTH, *widths), strict=False))
        self.head = _head()

    def forward(self, pixels: Tensor) -> Tensor:
        stages = [self.encoder.embeddings(pixels)]
        for stage in self.encoder.encoder.stages:
            stages.append(stage(stages[-1]))
        maps = self.mix[3](self.lateral[3](stages[4]).relu()).relu()
        for level in (2, 1, 0):
            maps = self.mix[level]((_doubled(maps) + self.lateral[level](stages[level + 1])).relu()).relu()
        return self.head(maps)


class TwoLooks(OutlineNetwork):
    """A trained quick network for stills: the mean of its usual look and a closer one at the picture turned round."""

    encoder_name = QUICK_ENCODER
    usual_calibration = (1.122, 1.862)
    side_px = 416

    def __init__(self, quick: QuickNetwork) -> None:
        super().__init__()
        self.quick = quick

    def forward(self, pixels: Tensor) -> Tensor:
        closer = self.quick(pixels.flip(2, 3)).flip(2, 3)
        usual = self.quick(functional.interpolate(pixels, self.quick.side_px, mode="bilinear"))
        return (closer + functional.interpolate(usual, self.side_px // 4, mode="bilinear")) / 2


class CarefulNetwork(OutlineNetwork):
    """The mean of `TwoLooks` and a trained `TokenNetwork`. The two err in different places."""

    encoder_name = f"{QUICK_ENCODER} and {CAREFUL_ENCODER}"
    usual_calibration = (0.881, 1.641)
    side_px = TwoLooks.side_px

    def __init__(self, quick: QuickNetwork, tokens: TokenNetwork) -> None:
        super().__init__()
        self.two_looks, self.tokens = TwoLooks(quick), tokens

    def forward(self, pixels: Tensor) -> Tensor:
        by_convolutions = self.two_looks(pixels)
        by_tokens = self.tokens(functional.interpolate(pixels, self.tokens.side_px, mode="bilinear"))
        by_tokens = functional.interpolate(by_tokens, self.side_px // 4, mode="bilinear")
        return (by_convolutions + by_tokens) / 2
