"""The mass network in PyTorch: a small U-Net (Ronneberger et al. 2015) in three dimensions."""

from torch import Tensor, nn
from torch.nn import functional

from napari_polypcad.ct.masses.network import TRAIT_COUNT

_WIDTHS = (16, 32, 80)
"""At 6, 12 and 24 mm."""
_PRIOR_LOGIT = -4.0


def _layer(before: int, width: int, side: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv3d(before, width, side, stride, padding=(side - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(width), nn.ReLU())


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0)


class _Refinement(nn.Sequential):
    """Layers whose result is added to their input."""

    def __init__(self, width: int, count: int = 1) -> None:
        super().__init__(*(_layer(width, width) for _ in range(count)))

    def forward(self, maps: Tensor) -> Tensor:
        for layer in self:
            maps = maps + layer(maps)
        return maps


class MassNetwork(nn.Module):
    """From cells (n, 3, z, y, x) to the logits that each is tumour, and, more coarsely, that tumour's traits."""

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = _WIDTHS
        self.fine = nn.Sequential(_layer(3, fine, 4, 2), _layer(fine, fine))
        self.middle = nn.Sequential(
            _layer(fine, 2 * middle, 2, 2), _layer(2 * middle, middle, 1), _Refinement(middle, 2)
        )
        self.coarse = nn.Sequential(_layer(middle, coarse, 2, 2), _Refinement(coarse, 3), _layer(coarse, middle, 1))
        self.back_at_middle = _Refinement(middle, 2)
        self.narrow = _layer(middle, fine, 1)
        self.back_at_fine = _layer(fine, fine)
        self.tumour = nn.ConvTranspose3d(fine, 1, 2, 2)
        self.traits = nn.Sequential(_layer(middle, 2 * middle, 1), nn.Conv3d(2 * middle, TRAIT_COUNT, 1))

    def forward(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(cells)
        middle = self.middle(fine)
        middle = self.back_at_middle(middle + _doubled(self.coarse(middle)))
        fine = self.back_at_fine(fine + _doubled(self.narrow(middle)))
        return self.tumour(fine) + _PRIOR_LOGIT, self.traits(middle)
