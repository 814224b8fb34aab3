"""The nonsubsampled contourlet transform (da Cunha, Zhou and Do 2006).

Every filter is point-symmetric, so filtering is a product with a real response: on the DCT for the pyramid, whose
boundary is a mirror, and on the DFT for the directional filters, whose boundary is periodic.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import fft
from skimage.color import rgb2ycbcr


class Filters(NamedTuple):
    pyramid: str = "pyrexc"
    directional: str = "pkva"

    def __str__(self) -> str:
        return f"{self.pyramid}, {self.directional}"


PAPER_FILTERS = Filters()
FILTER_PAIRS = (PAPER_FILTERS, Filters("pyrexc", "sinc"), Filters("9-7", "pkva"), Filters("9-7", "sinc"))
CHANNELS = ("Y", "Cb", "Cr")
Directions = tuple[int, ...]
"""For each of two to four scales, from coarse to fine, how often it is split by direction: 0, 1 or 2 times."""
PAPER_DIRECTIONS: Directions = (1, 2, 2)
_WEDGES = (("",), ("vertical", "horizontal"), ("0–45°", "135–180°", "45–90°", "90–135°"))
_SCALES = {2: ("medium", "fine"), 3: ("coarse", "medium", "fine"), 4: ("coarsest", "coarse", "medium", "fine")}

_WORTH_THREADS = 500_000
_ROOT2 = np.sqrt(2)
_PROTOTYPES = {
    "9-7": (
        Polynomial([0.812893066115963, 0.634912947543, -0.740873184688924, -0.134912947543, 0.427980118572962]),
        Polynomial([0.615087052457, 0.865087052457, -0.115087052457, -0.365087052457]),
    ),
    "pyrexc": (
        Polynomial([1 / _ROOT2, 0.5, (1 - _ROOT2) / 2]),
        Polynomial([1 / _ROOT2, 2 - _ROOT2, (1 - _ROOT2) / 2, _ROOT2 - 1.5]),
    ),
}
_PKVA_TAPS = (0.6300, -0.1930, 0.0972, -0.0526, 0.0272, -0.0144)
_SINC_TAPS = np.sinc(np.arange(16) / 2) * (0.54 + 0.46 * np.cos(np.pi * np.arange(16) / 15)) * [1, *[2] * 15]


def ycbcr(rgb: np.ndarray) -> np.ndarray:
    """Brightness and two colour differences, by ITU-R BT.601.

    Parameters
    ----------
    rgb : (rows, columns, 3) ndarray
        From 0 to 255.

    Returns
    -------
    planes : (3, rows, columns) ndarray of float32
        Y from 16 to 235, and Cb and Cr from 16 to 240.
    """
    return np.ascontiguousarray(rgb2ycbcr(rgb.astype(np.float32) / 255).transpose(2, 0, 1), np.float32)


def band_names(directions: Directions = PAPER_DIRECTIONS) -> tuple[str, ...]:
    """Two bands of a scale are named by the stripes that they pass, and four by their frequency angle."""
    scales = zip(_SCALES[len(directions)], directions, strict=True)
    return ("lowpass", *(f"{scale} {wedge}".strip() for scale, splits in scales for wedge in _WEDGES[splits]))


BANDS = band_names()


def _pyramid_pair(name: str, x: np.ndarray, synthesis: bool) -> tuple[np.ndarray, np.ndarray]:
    low, other = _PROTOTYPES[name][:: -1 if synthesis else 1]
    return low(x), (other if name == "9-7" else low)(-x)


def _fan_pair(name: str, u: np.ndarray, v: np.ndarray, synthesis: bool) -> tuple[np.ndarray, np.ndarray]:
    v = v + np.pi  # turns the diamond into a fan
    if name == "sinc":
        lowpass, t = Chebyshev(_SINC_TAPS / _SINC_TAPS.sum()), (np.cos(u) + np.cos(v)) / 2
        return lowpass(t), lowpass(-t)
    # cos((k + ½)ω) is the Chebyshev polynomial 2k + 1 of cos(ω/2).
    beta = Chebyshev(np.kron(_PKVA_TAPS, [0, 2]))
    s = beta(np.cos((u + v) / 2)) * beta(np.cos((u - v) / 2))
    return (1 + s * (1 - s) / 2, (1 - s) / 2) if synthesis else ((1 + s) / 2, 1 - s * (1 + s) / 2)


@lru_cache(maxsize=8)
def responses(
    shape: tuple[int, int], filters: Filters, dtype: type, *, scales: int = 3, synthesis: bool = False
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """The pyramid's responses on the DCT grid, from the lowpass to the finest; and on the real DFT's grid the wedges
    of a scale that is split 0, 1 and 2 times."""
    if filters not in FILTER_PAIRS:
        raise ValueError(f"Expected one of the filter pairs {FILTER_PAIRS}, not {filters}.")
    u, v = np.ix_(*(np.pi * np.arange(side) / side for side in shape))
    pyramid, passed = [], np.ones(shape)
    for dilation in 2 ** np.arange(scales):
        x = 2 * np.cos(dilation * u / 2) ** 2 * np.cos(dilation * v / 2) ** 2 - 1
        low, high = _pyramid_pair(filters.pyramid, x, synthesis)
        pyramid.append(passed * high)
        passed = passed * low
    u, v = 2 * u, 2 * v[:, : shape[1] // 2 + 1]
    fans = _fan_pair(filters.directional, u, v, synthesis)
    quarters = [fan * turned for fan in fans for turned in _fan_pair(filters.directional, u - v, u + v, synthesis)]
    wedges: tuple[np.ndarray, ...] = tuple(np.array(each, dtype) for each in ([np.ones_like(fans[0])], fans, quarters))
    return np.array([passed, *pyramid[::-1]], dtype), wedges


def nsct(image: np.ndarray, filters: Filters = PAPER_FILTERS, directions: Directions = PAPER_DIRECTIONS) -> np.ndarray:
    """Split pictures into bands of scale and direction, each of the picture's own size.

    Parameters
    ----------
    image : (..., rows, columns) ndarray
        float32 stays float32, which is twice as fast; anything else is transformed in float64.
    filters : Filters
        One of `FILTER_PAIRS`.
    directions : tuple of int
        For each of two to four scales, from coarse to fine, how often it is split by direction: 0, 1 or 2 times.

    Returns
    -------
    subbands : (..., bands, rows, columns) ndarray
        In the order of `band_names(directions)`: by default the 11 `BANDS`.

    References
    ----------
    da Cunha, Zhou and Do (2006), The nonsubsampled contourlet transform. IEEE Trans. Image Processing 15(10).
    """
    dtype = np.float32 if image.dtype == np.float32 else np.float64
    shape = image.shape[-2:]
    pyramid, wedges = responses(shape, filters, dtype, scales=len(directions))
    subbands = np.empty((*image.shape[:-2], len(band_names(directions)), *shape), dtype)

    # Band by band, so that the work stays in the processor's cache.
    def transform(plane: tuple[int, ...]) -> None:
        cosines, bands = fft.dctn(image[plane].astype(dtype, copy=False)), iter(subbands[plane])
        next(bands)[:] = fft.idctn(cosines * pyramid[0], overwrite_x=True)
        for scale, splits in zip(pyramid[1:], directions, strict=True):
            spectrum = fft.rfft2(fft.idctn(cosines * scale, overwrite_x=True))
            for wedge in wedges[splits]:
                rows = fft.ifft(spectrum * wedge, axis=0, overwrite_x=True)
                next(bands)[:] = fft.irfft(rows, shape[1], axis=1)

    with ThreadPoolExecutor() as pool:
        list((pool.map if image.size > _WORTH_THREADS else map)(transform, np.ndindex(image.shape[:-2])))
    return subbands


def inverse_nsct(
    subbands: np.ndarray, filters: Filters = PAPER_FILTERS, directions: Directions = PAPER_DIRECTIONS
) -> np.ndarray:
    """Put one picture together again. Exact with 'pkva'; the 'sinc' filters do not reconstruct perfectly.

    Parameters
    ----------
    subbands : (bands, rows, columns) ndarray
    filters, directions
        Those that `nsct` was given.

    Returns
    -------
    image : (rows, columns) ndarray of float64
    """
    shape = subbands.shape[1:]
    pyramid, wedges = responses(shape, filters, np.float64, scales=len(directions), synthesis=True)
    spectra, scales = iter(fft.rfft2(subbands[1:])), [subbands[0]]
    for splits in directions:
        scales.append(fft.irfft2(sum(next(spectra) * wedge for wedge in wedges[splits]), shape))
    return fft.idctn((fft.dctn(scales, axes=(1, 2)) * pyramid).sum(axis=0))
