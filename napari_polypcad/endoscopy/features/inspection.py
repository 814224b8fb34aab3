"""A polyp's subbands and shape descriptor, prepared for showing."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.stats import gennorm

from napari_polypcad.endoscopy.features.blocks import band_statistics, region_samples
from napari_polypcad.endoscopy.gfd import gfd, polar_raster
from napari_polypcad.endoscopy.nsct import PAPER_DIRECTIONS, Directions, Filters, band_names, nsct, ycbcr
from napari_polypcad.endoscopy.view.crop import CROP_PX, Crop, cut_crop
from napari_polypcad.endoscopy.view.field import View
from napari_polypcad.storage.archive import SHIPPED_MODELS, reading_archive

LEVEL_CHOICES: tuple[Directions, ...] = (PAPER_DIRECTIONS, (0, 1, 1), (2, 2), (0, 1, 2, 2))
"""Decompositions that are worth a look. The classifiers and `class_ranges` use the first."""
RANGES_FILE, RANGES_KIND, RANGES_VERSION = SHIPPED_MODELS / "endoscopy-ranges.npz", "endoscopy class ranges", 1
RANGE_PERCENTILES = (10, 50, 90)

_BINS = 31


@dataclass(frozen=True, eq=False)
class Ranges:
    """What one class's training polyps show. The last axis holds the `RANGE_PERCENTILES`."""

    alpha: np.ndarray
    """(3 channels, 11 bands, 3), in grey levels."""
    beta: np.ndarray
    gfd: np.ndarray
    """(4, 9, 3)."""


@cache
def class_ranges(filters: Filters) -> dict[str, Ranges] | None:
    """The shipped ranges by class, for the paper's levels; None for filters that have none."""
    with reading_archive(RANGES_FILE, RANGES_KIND, RANGES_VERSION) as (header, arrays):
        if str(filters) not in header["filters"]:
            return None
        pair = header["filters"].index(str(filters))
        return {
            label: Ranges(arrays["alpha"][at, pair], arrays["beta"][at, pair], arrays["gfd"][at])
            for at, label in enumerate(header["classes"])
        }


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
    counts, edges = np.histogram(samples.astype(float) - mean, _BINS, (-reach, reach))
    fitted = np.diff(gennorm.cdf(edges, beta, scale=max(alpha, 1e-9))) / np.diff(edges)
    density = counts / len(samples) * _BINS / (2 * reach)
    return Band(name, coefficients, (mean - reach, mean + reach), density, fitted, alpha, beta)


def inspect_polyp(
    view: View, mask: np.ndarray, filters: Filters, channel: int, directions: Directions = PAPER_DIRECTIONS
) -> Inspection:
    """`mask` is of the view, and `channel` counts Y, Cb, Cr."""
    crop = cut_crop(view, mask)
    subbands = nsct(ycbcr(crop.clean)[channel], filters, directions)
    samples = region_samples(subbands, crop.tissue)
    found = band_statistics(samples[None])
    fits = (values[0].tolist() for values in (found.mean, found.fit.alpha, found.fit.beta))
    start, stop = np.reshape(view.box, (2, 2))
    zoom = (stop - start) / view.inside.shape
    scale = zoom * crop.side / CROP_PX
    translate = start + zoom * crop.corner + (scale - 1) / 2
    bands = tuple(map(_band, band_names(directions), subbands, samples, *fits))
    return Inspection(crop, bands, polar_raster(crop.mask), gfd(crop.mask), tuple(scale), tuple(translate))
