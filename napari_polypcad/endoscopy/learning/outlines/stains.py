"""Paint dye, bile, blood and resection sites on training examples.

The frames at hand show few of these, so a network would take any patch of another colour for a polyp. The colours were
chosen by eye.
"""

import torch
from torch import Tensor
from torch.nn import functional

_STAINS = {
    # The share of stains, and what red, green and blue become as multiples of the mucosa's brightness.
    "indigo carmine": (0.35, (0.75, 1.08, 1.15)),
    "blanched cushion": (0.3, (1.12, 1.2, 1.15)),
    "bile or stool": (0.25, (1.45, 1.1, 0.3)),
    "blood": (0.1, (1.0, 0.25, 0.2)),
}
_DYES = 2  # the first so many are injected, and may surround a resection site
_SHARE_RESECTED, _SHARE_ON_POLYP = 0.6, 0.3
_COLOUR_SPREAD = 0.08  # in logarithms
# Of half the example's side.
_STAIN_RADII, _SITE_RADII = (0.2, 1.0), (0.06, 0.3)
_CAUTERY_RGB, _SUBMUCOSA_RGB = (0.97, 0.96, 0.88), (0.45, 0.62, 0.66)


def _uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One value for each example."""
    return low + (high - low) * torch.rand(len(like), 1, 1, 1, device=like.device)


def _waves(like: Tensor, across: int) -> Tensor:
    """Smooth noise of about unit size, with so many bumps across the picture."""
    coarse = torch.randn(len(like), 1, across, across, device=like.device)
    return functional.interpolate(coarse, like.shape[-1], mode="bicubic")


def _distance(like: Tensor) -> Tensor:
    """From a random point, stretched so that equal distances lie on an oval."""
    places = torch.linspace(-1, 1, like.shape[-1], device=like.device)
    x, y = places - _uniform(like, -0.7, 0.7), places[:, None] - _uniform(like, -0.7, 0.7)
    return torch.hypot((x + _uniform(like, -0.6, 0.6) * y) * _uniform(like, 0.7, 1.5), y)


def _with_resection_site(rgb: Tensor, distance: Tensor, allowed: Tensor) -> Tensor:
    """A ragged white rim of cautery around bare, dyed submucosa."""
    outward = distance / _uniform(rgb, *_SITE_RADII) * (1 + 0.15 * _waves(rgb, 24))
    light = (1.3 * rgb.amax(1, keepdim=True)).clamp(max=1)
    for edge, colour, grain in ((1.0, _CAUTERY_RGB, 0.05), (0.55, _SUBMUCOSA_RGB, 0.25)):
        painted = rgb.new_tensor(colour)[:, None, None] * light * (1 + grain * _waves(rgb, 56))
        rgb = torch.lerp(rgb, painted, torch.sigmoid(10 * (edge - outward)) * allowed)
    return rgb


def stained(rgb: Tensor, polyp: Tensor) -> Tensor:
    """Stain a batch (n, 3, side, side) from 0 to 1. A polyp, (n, 1, side, side), stays visible."""
    shares, colours = (rgb.new_tensor(column) for column in zip(*_STAINS.values(), strict=True))
    kind = torch.multinomial(shares, len(rgb), replacement=True)
    colour = (colours[kind] * torch.exp(_COLOUR_SPREAD * torch.randn_like(colours[kind])))[..., None, None]
    off_polyp = 1 - functional.avg_pool2d(polyp, 5, 1, 2)

    distance = _distance(rgb)
    outward = distance / _uniform(rgb, *_STAIN_RADII) * (1 + 0.12 * _waves(rgb, 7))
    cover = torch.sigmoid(_uniform(rgb, 5, 25) * (1 - outward)) * _uniform(rgb, 0.6, 1)
    # A polyp that is lifted on dye keeps most of its own colour.
    cover = cover * torch.maximum(off_polyp, 0.5 * (_uniform(rgb, 0, 1) < _SHARE_ON_POLYP))
    rgb = torch.lerp(rgb, rgb.mean(1, keepdim=True) * colour, cover)

    is_resected = (kind < _DYES)[:, None, None, None] & (_uniform(rgb, 0, 1) < _SHARE_RESECTED)
    return _with_resection_site(rgb, distance, is_resected * off_polyp).clamp(0, 1)
