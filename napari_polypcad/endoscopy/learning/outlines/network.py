"""The two outline networks in PyTorch: a careful one for stills, and a quick one for video."""

import re
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from transformers import ConvNextConfig, ConvNextModel, Dinov2Model

from napari_polypcad.errors import InputError

CAREFUL_ENCODER = "facebook/dinov2-small"
QUICK_ENCODER = "timm/convnext_atto.d2_in1k"

_PRIOR_LOGIT = -3.0  # about one pixel in twenty is polyp
_STILLS_CALIBRATION, _VIDEO_CALIBRATION = (0.779, 1.778), (0.648, 1.376)  # the shipped networks', on PolypGen centre 2
_DROP_PATH = 0.1
_ATTO_WIDTHS, _ATTO_DEPTHS = [40, 80, 160, 320], [2, 2, 6, 2]
_PYRAMID_WIDTHS = (24, 48, 64, 96)
_HEAD_WIDTH = 16
_TOKEN_WIDTH, _DETAIL_WIDTH = 128, 32
_TAPPED_LAYERS = 4
_LAYER_DECAY = 0.85  # each transformer layer learns this much more slowly than the one after it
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
        return Dinov2Model.from_pretrained(CAREFUL_ENCODER, drop_path_rate=_DROP_PATH)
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
    """From balanced pixels (n, 3, side, side) to polyp logits (n, 1, rows, columns) of about a quarter of that side."""

    encoder: Any
    encoder_name: str
    usual_calibration: tuple[float, float]
    """Stands in where no group is held out; see `scoring.Calibration`."""
    side_px: int
    encoder_rate: float

    def rate_of(self, name: str) -> float:
        """The peak learning rate of the encoder's parameter of that name."""
        return self.encoder_rate


class CarefulNetwork(OutlineNetwork):
    """A vision transformer, whose tokens are unfolded to 4×4 cells and joined with the picture's own edges."""

    encoder_name = CAREFUL_ENCODER
    usual_calibration = _STILLS_CALIBRATION  # not measured for this network: hold a group out
    side_px = 392
    encoder_rate = 1e-4

    def __init__(self, encoder: Dinov2Model) -> None:
        super().__init__()
        self.encoder = encoder
        width = encoder.config.hidden_size
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(_TAPPED_LAYERS))
        self.gather = _convolution(_TAPPED_LAYERS * width, _TOKEN_WIDTH, 1)
        self.mix = _convolution(_TOKEN_WIDTH, _TOKEN_WIDTH, 3)
        self.unfold = nn.Sequential(nn.Conv2d(_TOKEN_WIDTH, 4 * _DETAIL_WIDTH, 1), nn.PixelShuffle(2))
        self.middle = _convolution(_DETAIL_WIDTH, _DETAIL_WIDTH, 3)
        self.edges = nn.Sequential(
            nn.Conv2d(3, _HEAD_WIDTH, 4, 2, 1), nn.ReLU(), _convolution(_HEAD_WIDTH, _DETAIL_WIDTH, 1)
        )
        self.fine = _convolution(_DETAIL_WIDTH, _HEAD_WIDTH, 3)
        self.head = _head()

    def rate_of(self, name: str) -> float:
        depth = self.encoder.config.num_hidden_layers
        layer = re.search(r"layers?\.(\d+)\.", name)
        layers_after = depth - 1 - int(layer[1]) if layer else depth
        return self.encoder_rate * _LAYER_DECAY**layers_after

    def forward(self, pixels: Tensor) -> Tensor:
        states = self.encoder(pixels, output_hidden_states=True).hidden_states
        step = (len(states) - 1) // _TAPPED_LAYERS
        tapped = [norm(state[:, 1:]) for norm, state in zip(self.norms, states[step::step], strict=True)]
        side = int(pixels.shape[-1]) // self.encoder.config.patch_size
        tokens = torch.cat(tapped, dim=-1).unflatten(1, (side, side)).permute(0, 3, 1, 2)
        maps = self.gather(tokens).relu()
        maps = (maps + self.mix(maps)).relu()
        maps = _doubled(self.middle(self.unfold(maps).relu()).relu())
        edges = self.edges(functional.interpolate(pixels, size=8 * side, mode="bilinear"))
        return self.head(self.fine((maps + edges).relu()).relu())


class QuickNetwork(OutlineNetwork):
    """A small ConvNeXt under a feature pyramid (Lin et al. 2017)."""

    encoder_name = QUICK_ENCODER
    usual_calibration = _VIDEO_CALIBRATION
    side_px = 320
    encoder_rate = 6e-4

    def __init__(self, encoder: ConvNextModel) -> None:
        super().__init__()
        self.encoder = encoder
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
    usual_calibration = _STILLS_CALIBRATION
    side_px = 416

    def __init__(self, quick: QuickNetwork) -> None:
        super().__init__()
        self.quick = quick

    def forward(self, pixels: Tensor) -> Tensor:
        closer = self.quick(pixels.flip(2, 3)).flip(2, 3)
        usual = self.quick(functional.interpolate(pixels, self.quick.side_px, mode="bilinear"))
        return (closer + functional.interpolate(usual, self.side_px // 4, mode="bilinear")) / 2
