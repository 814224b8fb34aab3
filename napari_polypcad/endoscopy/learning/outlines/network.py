"""The outline network in PyTorch: a pretrained ConvNeXt encoder (Liu et al. 2022) under a feature pyramid."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from napari_polypcad.errors import InputError

ENCODER = "timm/convnext_atto.d2_in1k"
_DEPTHS = (2, 2, 6, 2)
_PYRAMID_WIDTHS = (24, 48, 64, 96)


class _ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm = nn.LayerNorm(width, 1e-6)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        change = self.mlp["fc2"](functional.gelu(self.mlp["fc1"](self.norm(self.conv_dw(x).permute(0, 2, 3, 1)))))
        return x + (change * self.gamma.to(change.dtype)).permute(0, 3, 1, 2)


class _Stage(nn.Module):
    def __init__(self, before: int, width: int, depth: int) -> None:
        super().__init__()
        shrink = [_ChannelNorm(before, 1e-6), nn.Conv2d(before, width, 2, 2)] if before != width else []
        self.downsample = nn.Sequential(*shrink)
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(self.downsample(x))


class Encoder(nn.Module):
    """Gives maps at strides 4, 8, 16 and 32. The attributes are named as in timm's weight files."""

    def __init__(self, width: int = 40) -> None:
        super().__init__()
        self.widths = [width << stage for stage in range(4)]
        self.stem = nn.Sequential(nn.Conv2d(3, width, 4, 4), _ChannelNorm(width, 1e-6))
        self.stages = nn.ModuleList(map(_Stage, [width, *self.widths], self.widths, _DEPTHS))

    @classmethod
    def pretrained(cls, name: str = ENCODER) -> "Encoder":
        try:
            weights = load_file(hf_hub_download(name, "model.safetensors"))
        except OSError as error:
            raise InputError(f"The pretrained encoder {name} could not be downloaded.") from error
        encoder = cls(len(weights["stem.0.bias"]))
        encoder.load_state_dict({key: weights[key].view_as(own) for key, own in encoder.state_dict().items()})
        return encoder

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = [self.stem(x)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


def _convolution(before: int, width: int, side: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, width, side, padding=side // 2, bias=False), nn.BatchNorm2d(width))


class OutlineNetwork(nn.Module):
    """From (n, 3, rows, columns), sides divisible by 32, to polyp logits at a quarter of that size."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        widths = _PYRAMID_WIDTHS
        self.lateral = nn.ModuleList(_convolution(a, b, 1) for a, b in zip(encoder.widths, widths, strict=True))
        self.mix = nn.ModuleList(_convolution(a, b, 3) for a, b in zip(widths, (16, *widths), strict=False))
        self.head = nn.Conv2d(16, 1, 3, padding=1)
        nn.init.constant_(self.head.bias, -3.0)  # type: ignore[arg-type]

    def forward(self, x: Tensor) -> Tensor:
        maps = self.encoder(x)
        x = self.mix[3](self.lateral[3](maps[3]).relu()).relu()
        for level in (2, 1, 0):
            x = functional.interpolate(x, scale_factor=2.0, mode="bilinear")
            x = self.mix[level]((x + self.lateral[level](maps[level])).relu()).relu()
        return self.head(x)
