"""The mass network in PyTorch: a small U-Net (Ronneberger et al. 2015) in three dimensions."""

from torch import Tensor, nn
from torch.nn import functional

_WIDTHS = (16, 32, 48)
"""At 6, 12 and 24 mm."""
_PRIOR_LOGIT = -4.0


def _layer(before: int, width: int, side: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv3d(before, width, side, stride, padding=(side - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(width), nn.ReLU())


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0)


class MassNetwork(nn.Module):
    """From cells (n, 3, z, y, x) to the logits that each is tumour, and, more coarsely, that this goes all round."""

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = _WIDTHS
        self.fine = nn.Sequential(_layer(3, fine, 4, 2), _layer(fine, fine))
        self.middle = nn.Sequential(_layer(fine, middle, 4, 2), _layer(middle, middle))
        self.coarse = nn.Sequential(
            _layer(middle, coarse, 2, 2), _layer(coarse, coarse), _layer(coarse, coarse), _layer(coarse, middle, 1)
        )
        self.back_at_middle = nn.Sequential(_layer(middle, middle), _layer(middle, middle))
        self.narrow = _layer(middle, fine, 1)
        self.back_at_fine = _layer(fine, fine)
        self.tumour, self.ring = nn.ConvTranspose3d(fine, 1, 2, 2), nn.Conv3d(middle, 1, 1)

    def forward(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(cells)
        middle = self.middle(fine)
        middle = self.back_at_middle(middle + _doubled(self.coarse(middle)))
        fine = self.back_at_fine(fine + _doubled(self.narrow(middle)))
        return self.tumour(fine) + _PRIOR_LOGIT, self.ring(middle)
