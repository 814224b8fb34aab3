"""What is measured on a polyp, in named blocks."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from napari_polypcad.endoscopy.gfd import ANGULAR_FREQUENCIES, RADIAL_FREQUENCIES, gfd
from napari_polypcad.endoscopy.ggd import GgdFit, fit_ggd
from napari_polypcad.endoscopy.networks import appearance_maps
from napari_polypcad.endoscopy.nsct import BANDS, CHANNELS, PAPER_FILTERS, Filters, nsct, ycbcr
from napari_polypcad.endoscopy.view.crop import Crop

Features = dict[str, np.ndarray]
"""By block. The last axis runs over the block's features."""

_SUBBANDS = [f"{channel} {band}" for channel in CHANNELS for band in BANDS]
_COLOURS = ("brightness", "blueness", "redness")
FEATURE_NAMES = {
    "gfd": [f"GFD ρ={rho} φ={phi}" for rho in range(RADIAL_FREQUENCIES) for phi in range(ANGULAR_FREQUENCIES)],
    "f1": [f"{band} {value}" for band in _SUBBANDS for value in ("α", "β")],
    "f2": [f"{band} {value}" for band in _SUBBANDS for value in ("mean", "variance")],
    "colour": list(_COLOURS),
    "contrast": [f"{name} against mucosa" for name in (*_SUBBANDS, *_COLOURS)],
    "size": ["size in the view"],
    "learned": [f"learned {index}" for index in range(480)],
}

_SAMPLES = 4096  # of a region's pixels; neighbours are so alike that more would add nothing
_FLOOR = 1e-3  # grey levels; keeps the logarithms of flat bands finite
_LITERAL_BETA_BOUNDS = (0.05, 1000.0)


@dataclass(frozen=True, eq=False)
class BandStatistics:
    """Of the coefficients inside one region. Each array is (channels, bands)."""

    fit: GgdFit
    mean: np.ndarray
    variance: np.ndarray

    @property
    def f1(self) -> np.ndarray:
        return np.log(np.stack([self.fit.alpha + _FLOOR**2, self.fit.beta], axis=-1)).ravel()

    @property
    def f2(self) -> np.ndarray:
        return np.stack([self.mean, np.log(self.variance + _FLOOR**2)], axis=-1).ravel()

    @property
    def log_width(self) -> np.ndarray:
        """Of the fitted density's mean magnitude, which unlike α does not swing with β."""
        beta = self.fit.beta
        return np.log(self.fit.alpha * np.exp(gammaln(2 / beta) - gammaln(1 / beta)) + _FLOOR).ravel()


def region_samples(subbands: np.ndarray, region: np.ndarray) -> np.ndarray:
    """From (..., rows, columns) to evenly spread coefficients (..., n) inside the boolean `region`."""
    pixels = np.flatnonzero(region)
    spread = pixels[np.linspace(0, len(pixels) - 1, min(len(pixels), _SAMPLES)).astype(int)]
    return subbands.reshape(*subbands.shape[:-2], -1).take(spread, axis=-1)


def band_statistics(samples: np.ndarray, *, centre_lowpass: bool = True) -> BandStatistics:
    """The paper's two descriptions of subbands: a generalised Gaussian (F1), and mean and variance (F2).

    Parameters
    ----------
    samples : (channels, bands, n) ndarray of float
        Coefficients in grey levels, with the lowpass band first.
    centre_lowpass : bool
        Without it a zero-mean density is fitted to the lowpass band too, as the paper has it.

    Returns
    -------
    statistics : BandStatistics
    """
    mean = np.zeros(samples.shape[:2], samples.dtype)  # a bandpass has none; its estimate would be noise
    mean[:, 0] = samples[:, 0].mean(axis=1)
    centred = samples - mean[..., None]
    fit = fit_ggd(centred) if centre_lowpass else fit_ggd(samples, beta_bounds=_LITERAL_BETA_BOUNDS)
    return BandStatistics(fit, mean, np.vecdot(centred, centred) / samples.shape[-1])


def texture_features(crop: Crop, filters: Filters = PAPER_FILTERS) -> Features:
    subbands = nsct(ycbcr(crop.clean), filters)
    polyp, mucosa = (band_statistics(region_samples(subbands, region)) for region in (crop.tissue, crop.ring))
    contrast = np.concatenate([polyp.log_width - mucosa.log_width, (polyp.mean - mucosa.mean)[:, 0]])
    return {"f1": polyp.f1, "f2": polyp.f2, "colour": polyp.mean[:, 0], "contrast": contrast}


def learned_features(crop: Crop) -> np.ndarray:
    """The appearance network's maps, averaged inside the outline and outside it."""
    averages = []
    for maps in appearance_maps(crop.rgb):
        side = maps.shape[-1]
        cover = crop.mask.reshape(side, -1, side, len(crop.mask) // side).mean(axis=(1, 3), dtype=np.float32).ravel()
        averages += [maps.reshape(len(maps), -1) @ weights / weights.sum() for weights in (cover, 1 - cover)]
    return np.concatenate(averages)


def measure(crop: Crop, blocks: Iterable[str] = FEATURE_NAMES, filters: Filters = PAPER_FILTERS) -> Features:
    """At least the named blocks of one polyp."""
    features = {"gfd": gfd(crop.mask).ravel(), "size": np.log([crop.area_share]), **texture_features(crop, filters)}
    if "learned" in blocks:
        features["learned"] = learned_features(crop)
    return features
