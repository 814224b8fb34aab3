"""The features that the shipped ones are compared with: other NSCT filters, and the paper's four other transforms."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pywt
from curvelets.numpy import UDCT
from scipy import fft, ndimage

from napari_polypcad.endoscopy.features.blocks import Features, band_statistics, region_samples
from napari_polypcad.endoscopy.nsct import (
    FILTER_PAIRS,
    PAPER_DIRECTIONS,
    PAPER_FILTERS,
    Filters,
    nsct,
    responses,
    ycbcr,
)
from napari_polypcad.endoscopy.view.crop import Crop
from napari_polypcad.endoscopy.view.field import resize

_SAMPLES = 512
_SCALES = 3
_RIPPLET_DEGREE = 4  # the curvelet has 2; the ripplet's authors found 4 good for natural pictures
_RIPPLET_FIRST_SCALE = 2


def filter_block(filters: Filters) -> str:
    return "f1" if filters == PAPER_FILTERS else f"f1 {filters}"


def wavelet_bands(plane: np.ndarray) -> list[np.ndarray]:
    lowpass, *levels = pywt.wavedec2(plane, "db4", "periodization", level=_SCALES)
    return [lowpass, *(band for level in levels for band in level)]


@cache
def _curvelets(shape: tuple[int, ...]) -> UDCT:
    return UDCT(shape, num_scales=_SCALES, wedges_per_direction=3)


def curvelet_bands(plane: np.ndarray) -> list[np.ndarray]:
    scales = _curvelets(plane.shape).forward(plane)
    return [wedge.real for scale in scales for direction in scale for wedge in direction]


def _smoothed(plane: np.ndarray, taps: list[float]) -> np.ndarray:
    kernel = np.trim_zeros(np.array(taps))
    return ndimage.convolve1d(ndimage.convolve1d(plane, kernel, 0, mode="mirror"), kernel, 1, mode="mirror")


def contourlet_bands(plane: np.ndarray) -> list[np.ndarray]:
    """The contourlet transform (Do and Vetterli 2005) of a plane whose sides are divisible by 8, in NSCT's order.

    A Laplacian pyramid with the 9-7 filters, and NSCT's directional filters, each band kept at its critical rate.
    """
    nine_seven = pywt.Wavelet("bior4.4")
    bands: list[np.ndarray] = []
    for splits in reversed(PAPER_DIRECTIONS):
        coarse = _smoothed(plane, nine_seven.dec_lo)[::2, ::2]
        spread = np.zeros_like(plane)
        spread[::2, ::2] = coarse
        detail = fft.rfft2(plane - _smoothed(spread, nine_seven.rec_lo))
        wedges = fft.irfft2(detail * responses(plane.shape, PAPER_FILTERS, np.float32)[1][splits], plane.shape)
        if splits == 1:
            chequers = np.indices(plane.shape).sum(axis=0) % 2 == 0
            bands[:0] = wedges[:, chequers].reshape(2, len(plane), -1)
        else:
            bands[:0] = wedges[:, ::2, ::2]
        plane = coarse
    return [plane, *bands]


def _meyer_fall(x: np.ndarray) -> np.ndarray:
    """From 1 at x ≤ 0 to 0 at x ≥ 1, such that fall(x)² + fall(1 − x)² = 1."""
    x = np.clip(x, 0, 1)
    return np.cos(np.pi / 2 * x**2 * (3 - 2 * x))


@cache
def _ripplet_windows(shape: tuple[int, ...]) -> np.ndarray:
    u, v = np.ix_(fft.fftfreq(shape[0]), fft.rfftfreq(shape[1]))
    octave, turn = np.log2(np.maximum(np.hypot(u, v), 1e-9)), np.arctan2(u, v) / np.pi
    below = [_meyer_fall(octave + _SCALES + 1.5 - scale) for scale in range(_SCALES)] + [np.ones_like(octave)]
    windows = [below[0]]
    for scale in range(_SCALES):
        ring = np.sqrt(np.maximum(below[scale + 1] ** 2 - below[scale] ** 2, 0))
        count = 2 ** int((_RIPPLET_FIRST_SCALE + scale) * (1 - 1 / _RIPPLET_DEGREE))
        for direction in range(count):
            away = np.abs((turn - direction / count + 0.5) % 1 - 0.5)
            windows.append(ring * _meyer_fall(count * away))
    return np.array(windows, np.float32)


def ripplet_bands(plane: np.ndarray) -> list[np.ndarray]:
    """The ripplet transform of type I (Xu, Yang and Wu 2010) with support 1, as a tight frame without decimation.

    Scale j has 2^⌊j(1 − 1/d)⌋ directions for the degree d: here 2, 4 and 8.
    """
    return list(fft.irfft2(fft.rfft2(plane) * _ripplet_windows(plane.shape), plane.shape))


TRANSFORMS: dict[str, Callable[[np.ndarray], list[np.ndarray]]] = {
    "dwt": wavelet_bands,
    "curvelet": curvelet_bands,
    "contourlet": contourlet_bands,
    "ripplet": ripplet_bands,
}


def _f1(channels: list[list[np.ndarray]], region: np.ndarray) -> np.ndarray:
    """F1 of bands of any size, the lowpass first, from the coefficients over `region`."""
    samples = []
    for bands in zip(*channels, strict=True):
        cover = resize(region.astype(np.float32), bands[0].shape)
        inside = region_samples(np.array(bands, np.float32), cover >= cover.max() / 2)
        samples.append(inside[:, np.linspace(0, inside.shape[1] - 1, _SAMPLES).astype(int)])
    return band_statistics(np.stack(samples, axis=1)).f1


def rival_features(crop: Crop) -> Features:
    planes = ycbcr(crop.clean)
    features = {
        filter_block(filters): band_statistics(region_samples(nsct(planes, filters), crop.tissue)).f1
        for filters in FILTER_PAIRS[1:]
    }
    return features | {name: _f1(list(map(bands, planes)), crop.tissue) for name, bands in TRANSFORMS.items()}
