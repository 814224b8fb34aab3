"""A polyp's subbands and shape descriptor, prepared for showing."""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.endoscopy.features.blocks import band_statistics, region_samples
from napari_polypcad.endoscopy.gfd import gfd, polar_raster
from napari_polypcad.endoscopy.ggd import ggd_density
from napari_polypcad.endoscopy.nsct import BANDS, Filters, nsct, ycbcr
from napari_polypcad.endoscopy.view.crop import CROP_PX, Crop, cut_crop
from napari_polypcad.endoscopy.view.field import View

_BINS = 31


@dataclass(frozen=True, eq=False)
class Band:
    name: str
    coefficients: np.ndarray
    limits: tuple[float, float]
    """The range of the histogram, and of the grey scale."""
    histogram: np.ndarray
    fitted: np.ndarray
    """The fitted density, averaged over each of the histogram's bins."""
    alpha: float
    beta: float


@dataclass(frozen=True, eq=False)
class Inspection:
    crop: Crop
    bands: tuple[Band, ...]
    polar: np.ndarray
    descriptor: np.ndarray
    scale: tuple[float, float]
    translate: tuple[float, float]
    """With `scale`, from the crop's pixel centres to the frame's."""


def _band(name: str, coefficients: np.ndarray, samples: np.ndarray, mean: float, alpha: float, beta: float) -> Band:
    reach = max(float(np.percentile(np.abs(samples - mean), 99.5)), 1e-3)
    counts, _ = np.histogram(samples.astype(float) - mean, _BINS, (-reach, reach))
    fitted = ggd_density(np.linspace(-reach, reach, 8 * _BINS), max(alpha, 1e-9), beta).reshape(_BINS, -1).mean(axis=1)
    density = counts / len(samples) * _BINS / (2 * reach)
    return Band(name, coefficients, (mean - reach, mean + reach), density, fitted, alpha, beta)


def inspect_polyp(view: View, mask: np.ndarray, filters: Filters, channel: int) -> Inspection:
    """`mask` is of the view, and `channel` counts Y, Cb, Cr."""
    crop = cut_crop(view, mask)
    subbands = nsct(ycbcr(crop.clean)[channel], filters)
    samples = region_samples(subbands, crop.tissue)
    found = band_statistics(samples[None])
    fits = (values[0].tolist() for values in (found.mean, found.fit.alpha, found.fit.beta))
    start, stop = np.reshape(view.box, (2, 2))
    zoom = (stop - start) / view.inside.shape
    scale = zoom * crop.side / CROP_PX
    translate = start + zoom * crop.corner + (scale - 1) / 2
    bands = tuple(map(_band, BANDS, subbands, samples, *fits))
    return Inspection(crop, bands, polar_raster(crop.mask), gfd(crop.mask), tuple(scale), tuple(translate))
