"""Training examples, drawn from frames as other scopes, lights and distances might have shown them.

Everything works on whole batches, on the device that holds the frames. The ranges were chosen by eye, so that the
examples span what the hospitals in the training data show, and somewhat more.
"""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_polypcad.endoscopy.learning.outlines.stains import stained
from napari_polypcad.endoscopy.outlining.outlines import BALANCED_RANGE
from napari_polypcad.endoscopy.view.field import View, resize

STORED_PX = 448
_POLYP, _INSIDE = 3, 4  # the planes after red, green and blue

_SHARE_POLYP_FREE = 0.2
"""Of examples from a frame with a polyp, those that should leave it out. Few frames are free of polyps, and a network
that has seen only polyps marks the likeliest fold in every picture."""
_SHARE_CLOSE_UP = 0.06
_SHARE_MIRRORED = 0.5, 0.1  # of polyp-free examples, and of the others
_SHARE_PASTED = 0.2
_SHARE_STAINED = 0.25
_SHARE_ERASED = 0.1
_LARGEST_ERASED = 0.2  # of the example's area
_SHARE_CAMOUFLAGED, _COLOUR_LOST, _SHADING_LOST = 0.3, (0.6, 1.0), (0.0, 0.5)
_LARGEST_CHANGE = 0.3  # in logarithms; a polyp before the dark lumen would get a shadow
_DARK = 0.05  # added to both sides of a ratio of colours, which would be noise in the dark
_TRIES, _TRIAL_PX = 8, 32
_REACH = 0.55, 1.45  # an example's side over the frame's, before it is cropped
_POLYP_FREE_REACH = 0.6, 1.25
_STRETCH = 0.2  # in logarithms
_COARSE_PX = 56  # what need not be sharp is worked out at this size
_BLUR_TAPS = 11


def stored(view: View, mask: np.ndarray) -> np.ndarray:
    """A view and its boolean polyp mask as uint8 planes (5, 448, 448): red, green, blue, polyp and field of view."""
    shape = (STORED_PX, STORED_PX)
    masks = [resize(each.astype(np.uint8) * np.uint8(255), shape) for each in (mask, view.inside)]
    return np.stack([*resize(view.rgb, shape).transpose(2, 0, 1), *masks])


def stack_frames(frames: Iterable[tuple[View, np.ndarray]]) -> Tensor:
    return torch.from_numpy(np.stack([stored(view, mask) for view, mask in frames]))


def balanced(rgb: Tensor, inside: Tensor) -> Tensor:
    """As `outlining.outlines.balanced`, for a batch (n, 3, rows, columns) from 0 to 1."""
    colour = (rgb * inside).sum((2, 3), keepdim=True) / inside.sum((2, 3), keepdim=True).clamp(min=1)
    return BALANCED_RANGE * (rgb / colour.clamp(min=8 / 255) - 1)


def _filled_in(small: Tensor, hole: Tensor) -> Tensor:
    """The colours that the tissue around a hole would have within it, from planes of `_COARSE_PX`."""
    known = (1 - hole) * small[:, _INSIDE:]
    sums = torch.cat([small[:, :3] * (1 - hole), known], 1)
    spread = torch.zeros_like(sums)
    for weight, width in ((1, 5), (0.05, 9), (0.002, 21)):  # the nearest tissue counts most
        sums = functional.avg_pool2d(sums, (width, 1), 1, (width // 2, 0))
        sums = functional.avg_pool2d(sums, (1, width), 1, (0, width // 2))
        spread += weight * sums
    return spread[:, :3] / (spread[:, 3:] + 1e-9)


def _stained(planes: Tensor) -> Tensor:
    return torch.cat([stained(planes[:, :3], planes[:, _POLYP, None]), planes[:, _POLYP:]], 1)


class Examples:
    """Draws batches from `frames`, which are (n, 5, 448, 448) as `stored` gives them.

    An example shows about `crop` of a frame's side. A convolutional network learns as much from a part, at less cost.
    """

    def __init__(self, frames: Tensor, crop: float = 1.0) -> None:
        self.frames, self.device, self.crop = frames, frames.device, crop
        # Grown a little, so that a polyp-free example does not show a polyp's rim.
        self.small = torch.cat([functional.max_pool2d(part[:, _POLYP:] / 255, 8) for part in frames.split(64)])
        polyp = self.small[:, 0] > 0.5
        self.polyp_share = polyp.float().mean((1, 2))
        self.has_polyp = self.polyp_share > 0
        places = torch.linspace(-1, 1, polyp.shape[-1], device=self.device)
        spans = [polyp.any(1), polyp.any(2)]
        first = torch.stack([torch.where(span, places, 1).amin(1) for span in spans], 1)
        last = torch.stack([torch.where(span, places, -1).amax(1) for span in spans], 1)
        self.polyp_centre, self.polyp_reach = (first + last) / 2, (last - first).abs().amax(1) / 2

    def _uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(shape, device=self.device)

    def _factor(self, spread: float, count: int, channels: int = 1) -> Tensor:
        return torch.exp(spread * torch.randn(count, channels, 1, 1, device=self.device))

    def _chance(self, share: float, count: int) -> Tensor:
        return torch.rand(count, 1, 1, 1, device=self.device) < share

    def _points(self, side: int) -> Tensor:
        """(side, side, 2): each pixel's (x, y), from -1 to 1."""
        places = (torch.arange(side, device=self.device) * 2 + 1) / side - 1
        return torch.stack(torch.meshgrid(places, places, indexing="xy"), -1)

    def _placements(self, index: Tensor, polyp_free: Tensor, close_up: Tensor) -> Tensor:
        """(n, tries, 9): a 2×2 matrix, a centre, and the normal and offset of a line at which the frame is mirrored."""
        shape = (len(index), _TRIES)
        polyp_free, close_up = polyp_free[:, None], close_up[:, None]
        reach = torch.where(polyp_free, self._uniform(*_POLYP_FREE_REACH, *shape), self._uniform(*_REACH, *shape))
        reach = reach * self.crop
        centre = self._uniform(-1, 1, *shape, 2) * ((1 - reach).abs() + 0.12)[..., None]
        tight = (self.polyp_reach[index, None] * self._uniform(0.8, 1.6, *shape)).clamp(min=0.12)
        reach = torch.where(close_up, tight, reach)
        centre = torch.where(close_up[..., None], self.polyp_centre[index, None], centre)
        angle, line = self._uniform(0, 2 * math.pi, 2, *shape)
        stretch = self._uniform(-_STRETCH, _STRETCH, *shape).exp()
        across, down = reach * stretch * self._uniform(-1, 1, *shape).sign(), reach / stretch
        matrix = [across * angle.cos(), -down * angle.sin(), across * angle.sin(), down * angle.cos()]
        mirrored = self._uniform(0, 1, *shape) < torch.where(polyp_free, *_SHARE_MIRRORED)
        offset = torch.where(mirrored & ~close_up, self._uniform(-0.15, 0.5, *shape), math.inf)
        return torch.stack([*matrix, *centre.unbind(-1), line.cos(), line.sin(), offset], -1)

    def _grid(self, placements: Tensor, side: int) -> Tensor:
        """From placements (..., 9) to where each pixel lies in the frame, (..., side, side, 2)."""
        terms = placements[..., None, None, :]
        points = self._points(side)
        places = points[..., :1] * terms[..., 0:4:2] + points[..., 1:] * terms[..., 1:4:2] + terms[..., 4:6]
        normal = terms[..., 6:8]
        beyond = ((places * normal).sum(-1, keepdim=True) - terms[..., 8:]).clamp(min=0)
        return places - 2 * beyond * normal

    def _cut(self, index: Tensor, side: int) -> Tensor:
        """Planes (n, 5, side, side) from 0 to 1. Of several placements, the first that suits is taken."""
        count = len(index)
        dice = self._uniform(0, 1, count)
        polyp_free = (dice < _SHARE_POLYP_FREE) & self.has_polyp[index]
        close_up = (dice > 1 - _SHARE_CLOSE_UP) & self.has_polyp[index]
        placements = self._placements(index, polyp_free, close_up)
        trials = functional.grid_sample(
            self.small[index], self._grid(placements, _TRIAL_PX).flatten(1, 2), align_corners=False
        )
        polyp, inside = trials.unflatten(2, (_TRIES, _TRIAL_PX)).mean((3, 4)).unbind(1)
        suits = ((polyp == 0) == polyp_free[:, None]) & (inside > 0.4)
        chosen = placements[torch.arange(count, device=self.device), suits.int().argmax(1)]
        return functional.grid_sample(self.frames[index].float(), self._grid(chosen, side), align_corners=False) / 255

    def _erased(self, planes: Tensor) -> Tensor:
        """Paint over the polyp, which leaves a whole polyp-free view with its folds and lumen.

        As many examples get such a patch where there was no polyp, so that the patch itself tells nothing.
        """
        count, side = len(planes), planes.shape[-1]
        small = functional.adaptive_avg_pool2d(planes, _COARSE_PX)
        own = functional.max_pool2d(small[:, _POLYP, None], 7, 1, 3) > 0
        erase, decoy = self._chance(_SHARE_ERASED, count), self._chance(1.5 * _SHARE_ERASED, count)
        hole = torch.where(erase, own, own.roll(1, 0) & ~own & decoy).float()
        hole = hole * (hole.mean((2, 3), keepdim=True) < _LARGEST_ERASED)
        fill = functional.interpolate(_filled_in(small, hole), side, mode="bilinear")
        donor = planes.roll(2, 0)
        shading = functional.interpolate(functional.avg_pool2d(small.roll(2, 0), 3, 1, 1), side, mode="bilinear")
        mucosa = (shading[:, _INSIDE:] > 0.99) & (shading[:, _POLYP, None] == 0)
        texture = torch.where(mucosa, (donor[:, :3] + _DARK) / (shading[:, :3] + _DARK), 1)
        cover = functional.interpolate(functional.avg_pool2d(hole, 3, 1, 1), side, mode="bilinear")
        rgb = torch.lerp(planes[:, :3], (fill * texture).clamp(0, 1), cover)
        return torch.cat([rgb, planes[:, _POLYP, None] * (cover < 0.1), planes[:, _INSIDE:]], 1)

    def _camouflaged(self, planes: Tensor) -> Tensor:
        """Give the polyp the colour of the mucosa around it, and less shading. Flat, pale polyps are missed most."""
        count, side = len(planes), planes.shape[-1]
        small = functional.adaptive_avg_pool2d(planes, _COARSE_PX)
        hole = (functional.max_pool2d(small[:, _POLYP, None], 3, 1, 1) > 0).float()
        hole = hole * (hole.mean((2, 3), keepdim=True) < _LARGEST_ERASED)
        own = functional.avg_pool2d(small[:, :3], 3, 1, 1, count_include_pad=False)
        change = ((_filled_in(small, hole) + _DARK) / (own + _DARK)).log().clamp(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        of_brightness = change.mean(1, keepdim=True)
        of_colour = change - of_brightness
        change = of_colour * self._uniform(*_COLOUR_LOST, count, 1, 1, 1)
        change += of_brightness * self._uniform(*_SHADING_LOST, count, 1, 1, 1)
        change *= functional.avg_pool2d(hole, 3, 1, 1)
        rgb = planes[:, :3] * functional.interpolate(change, side, mode="bilinear").exp()
        return torch.cat([rgb.clamp(max=1), planes[:, _POLYP:]], 1)

    def _pasted(self, planes: Tensor) -> Tensor:
        """Add the next example's polyp, shrunk and in this one's light: a second, small polyp is missed most."""
        count, side = len(planes), planes.shape[-1]
        shrink = self._uniform(1.2, 3, count, 1, 1, 1)
        grid = (self._points(side) - self._uniform(-0.6, 0.6, count, 1, 1, 2)) * shrink
        donor = planes.roll(1, 0)
        border = donor[:, _POLYP].clone()
        border[:, 2:-2, 2:-2] = 0
        whole = (border.amax((1, 2)) == 0)[:, None, None, None]
        donor = functional.grid_sample(donor, grid, align_corners=False)
        donor = donor * (whole & self._chance(_SHARE_PASTED, count))
        near = functional.adaptive_max_pool2d(donor[:, _POLYP, None], _COARSE_PX)
        near = functional.avg_pool2d(functional.max_pool2d(near, 3, 1, 1), 3, 1, 1)
        near = functional.interpolate(near, side, mode="bilinear") * donor[:, _INSIDE:] * planes[:, _INSIDE:]
        rim = near * (1 - donor[:, _POLYP, None])
        here, there = ((each[:, :3] * rim).sum((2, 3), keepdim=True) + 1e-3 for each in (planes, donor))
        # A polyp that is pasted into the dark lumen could not be seen.
        near = near * (here[:, :1] > 0.25 * rim.sum((2, 3), keepdim=True))
        rgb = torch.lerp(planes[:, :3], (donor[:, :3] * here / there).clamp(max=1), near)
        polyp = torch.maximum(planes[:, _POLYP, None], donor[:, _POLYP, None] * (near > 0.5))
        return torch.cat([rgb, polyp, planes[:, _INSIDE:]], 1)

    def _field(self, count: int, side: int) -> Tensor:
        """An octagon, as most scopes show, or the whole square."""
        corner = self._uniform(1.4, 2.4, count, 1, 1, 1)
        return self._points(side).abs().sum(-1) < corner

    def _relit(self, rgb: Tensor) -> Tensor:
        count, side = len(rgb), rgb.shape[-1]
        # Narrow-band light shows the green reflectance as red, and the blue one as green and blue.
        narrow_band = torch.stack([rgb[:, 1], (rgb[:, 1] + 2 * rgb[:, 2]) / 3, rgb[:, 2]], 1) * 1.3
        rgb = torch.where(self._chance(0.12, count), narrow_band, rgb)
        mixing = torch.eye(3, device=self.device) + 0.06 * torch.randn(count, 3, 3, device=self.device)
        rgb = torch.einsum("nij,njrc->nirc", mixing, rgb)
        saturation = self._factor(0.3, count) * ~self._chance(0.04, count)
        rgb = torch.lerp(rgb.mean(1, keepdim=True), rgb, saturation).clamp(min=0)
        lamp = functional.interpolate(0.22 * torch.randn(count, 1, 3, 3, device=self.device), side, mode="bicubic")
        gamma = self._factor(0.22, count) * self._factor(0.08, count, 3)
        return (rgb**gamma * lamp.exp() * self._factor(0.18, count)).clamp(max=1)

    def _recorded(self, rgb: Tensor) -> Tensor:
        """Blurred by focus or motion, sharpened, interlaced or noisy."""
        count = len(rgb)
        taps = torch.arange(_BLUR_TAPS, device=self.device) - _BLUR_TAPS // 2
        width = self._uniform(0.4, 1.5, count, 1)
        length = width * self._uniform(0, 1, count, 1).pow(3).mul(1.2).exp()
        # Motion along the rows stands for any direction, since the frame was turned at random.
        blurred = rgb.transpose(0, 1)
        for spread, shape in ((length, (1, -1)), (width, (-1, 1))):
            kernel = torch.softmax(-((taps / spread) ** 2) / 2, 1).view(count, 1, *shape)
            blurred = functional.conv2d(blurred, kernel, padding="same", groups=count)
        blurred = blurred.transpose(0, 1)
        sharpening = self._uniform(-1.2, 0, count, 1, 1, 1) * self._chance(0.3, count)
        rgb = torch.lerp(rgb, blurred, torch.where(self._chance(0.35, count), 1, sharpening))
        odd_rows = (torch.arange(rgb.shape[2], device=self.device) % 2 == 1)[:, None]
        rgb = torch.where(self._chance(0.08, count) & odd_rows, rgb.roll(3, 3), rgb)
        # Scopes that flash red, green and blue in turn draw coloured fringes when they move.
        fringed = torch.stack([rgb[:, 0].roll(2, 1), rgb[:, 1], rgb[:, 2].roll(-2, 2)], 1)
        rgb = torch.where(self._chance(0.08, count), fringed, rgb)
        return (rgb + torch.randn_like(rgb) * self._uniform(0, 0.16, count, 1, 1, 1) ** 2).clamp(0, 1)

    def draw(self, index: Tensor, side: int) -> tuple[Tensor, Tensor]:
        """An example of each frame in `index`: the input (n, 3, side, side), and the truth (n, 1, side, side)."""
        planes = self._pasted(self._erased(self._cut(index, side)))
        for share, change in ((_SHARE_CAMOUFLAGED, self._camouflaged), (_SHARE_STAINED, _stained)):
            chosen = self._chance(share, len(index)).flatten()
            if chosen.any():
                planes[chosen] = change(planes[chosen])
        inside = planes[:, _INSIDE:] * self._field(len(index), side)
        rgb = self._recorded(self._relit(planes[:, :3])) * inside
        pixels = balanced(rgb, inside)
        tint = self._factor(0.05, len(index), 3)
        return (pixels + BALANCED_RANGE) * tint - BALANCED_RANGE, planes[:, _POLYP, None] * inside
