"""Frames as a worse recorder, another scope or a less careful outline would have given them."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

from napari_polypcad.endoscopy.view.crop import SMALLEST_POLYP_PX
from napari_polypcad.endoscopy.view.field import View

_DISTANT_POLYP_PX = 30, 160  # across; nine in ten of NeoPolyp's non-neoplastic polyps lie between these


def degraded_view(view: View, random: np.random.Generator, polyp: np.ndarray | None = None) -> View:
    """With another tint, fewer pixels and JPEG's blocks.

    If a `polyp`'s mask is given, it keeps no more pixels than a small, distant one has. Small polyps are mostly not
    neoplastic, and a classifier must not learn that from their lack of detail.
    """
    picture = Image.fromarray(view.rgb)
    gain = np.exp(random.normal(0, 0.1) + random.normal(0, 0.05, (3, 1)))
    tones = np.minimum(255 * gain * (np.arange(256) / 255) ** np.exp(random.normal(0, 0.1)), 255)
    scale = random.uniform(0.45, 1.1)
    if polyp is not None:
        across = np.exp(random.uniform(*np.log(_DISTANT_POLYP_PX)))
        scale = min(scale, across / np.sqrt(np.count_nonzero(polyp)))
    small = picture.point(tones.astype(int).ravel().tolist()).resize(
        (round(scale * picture.width), round(scale * picture.height)), Image.Resampling.BILINEAR
    )
    if random.random() < 0.3:
        small = small.filter(ImageFilter.UnsharpMask(random.uniform(1, 2), int(random.integers(40, 120)), 0))
    small.save(stream := io.BytesIO(), "JPEG", quality=int(random.integers(65, 98)))
    rgb = np.asarray(Image.open(stream).resize(picture.size, Image.Resampling.BICUBIC))
    return replace(view, rgb=rgb * view.inside[..., None])


def degraded_outline(mask: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rounded off, and a little too large or too small."""
    reach = 1 + 2 * round(random.uniform(0.05, 0.15) * np.sqrt(np.count_nonzero(mask)))
    changed = ndimage.uniform_filter(mask.astype(np.float32), reach) > random.uniform(0.3, 0.7)
    return changed if np.count_nonzero(changed) >= SMALLEST_POLYP_PX else mask
