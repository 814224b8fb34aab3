"""The nonsubsampled contourlet transform (da Cunha, Zhou and Do 2006) at levels [1, 2, 2].

Every filter is point-symmetric, so filtering is a product with a real response: on the DCT for the pyramid, whose
boundary is a mirror, and on the DFT for the directional filters, whose boundary is periodic.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import fft


class Filters(NamedTuple):
    pyramid: str = "pyrexc"
    directional: str = "pkva"

    def __str__(self) -> str:
        return f"{self.pyramid}, {self.directional}"


PAPER_FILTERS = Filters()
FILTER_PAIRS = (PAPER_FILTERS, Filters("pyrexc", "sinc"), Filters("9-7", "pkva"), Filters("9-7", "sinc"))
CHANNELS = ("Y", "Cb", "Cr")
_WEDGES = ("0–45°", "135–180°", "45–90°", "90–135°")
BANDS = (
    "lowpass",
    "coarse vertical",
    "coarse horizontal",
    *(f"{scale} {wedge}" for scale in ("medium", "fine") for wedge in _WEDGES),
)
"""Coarse bands are named by the stripes that they pass, the others by their frequency angle."""

_BANDS_OF_STAGE = (range(7, 11), range(3, 7), range(1, 3))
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
_RGB_TO_YCBCR = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]) / 255


def ycbcr(rgb: np.ndarray) -> np.ndarray:
    """From (rows, columns, 3) in 0..255 to float32 (3, rows, columns), by BT.601."""
    planes = np.einsum("pc,cn->pn", _RGB_TO_YCBCR.astype(np.float32), rgb.reshape(-1, 3).T.astype(np.float32, "C"))
    planes += np.array([[16], [128], [128]], np.float32)
    return planes.reshape(3, *rgb.shape[:2])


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
    shape: tuple[int, int], filters: Filters, dtype: type, *, synthesis: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The pyramid's (fine, medium, coarse, lowpass) on the DCT grid, and each band's wedge on the real DFT's."""
    if filters not in FILTER_PAIRS:
        raise ValueError(f"Expected one of the filter pairs {FILTER_PAIRS}, not {filters}.")
    u, v = np.ix_(*(np.pi * np.arange(side) / side for side in shape))
    pyramid, passed = [], np.ones(shape)
    for dilation in (1, 2, 4):
        x = 2 * np.cos(dilation * u / 2) ** 2 * np.cos(dilation * v / 2) ** 2 - 1
        low, high = _pyramid_pair(filters.pyramid, x, synthesis)
        pyramid.append(passed * high)
        passed = passed * low
    u, v = 2 * u, 2 * v[:, : shape[1] // 2 + 1]
    fans = _fan_pair(filters.directional, u, v, synthesis)
    wedges = [fan * turned for fan in fans for turned in _fan_pair(filters.directional, u - v, u + v, synthesis)]
    return np.array([*pyramid, passed], dtype), np.array([np.ones_like(fans[0]), *fans, *wedges, *wedges], dtype)


def nsct(image: np.ndarray, filters: Filters = PAPER_FILTERS) -> np.ndarray:
    """From (..., rows, columns) to the subbands (..., 11, rows, columns), in the order of `BANDS`.

    float32 stays float32, which is twice as fast; anything else is transformed in float64.
    """
    dtype = np.float32 if image.dtype == np.float32 else np.float64
    shape = image.shape[-2:]
    pyramid, wedges = responses(shape, filters, dtype)
    subbands = np.empty((*image.shape[:-2], len(BANDS), *shape), dtype)

    # Band by band, so that the work stays in the processor's cache.
    def transform(plane: tuple[int, ...]) -> None:
        cosines = fft.dctn(image[plane].astype(dtype, copy=False))
        subbands[plane][0] = fft.idctn(cosines * pyramid[3], overwrite_x=True)
        for stage, bands in enumerate(_BANDS_OF_STAGE):
            spectrum = fft.rfft2(fft.idctn(cosines * pyramid[stage], overwrite_x=True))
            for band in bands:
                rows = fft.ifft(spectrum * wedges[band], axis=0, overwrite_x=True)
                subbands[plane][band] = fft.irfft(rows, shape[1], axis=1)

    with ThreadPoolExecutor() as pool:
        list((pool.map if image.size > _WORTH_THREADS else map)(transform, np.ndindex(image.shape[:-2])))
    return subbands


def inverse_nsct(subbands: np.ndarray, filters: Filters = PAPER_FILTERS) -> np.ndarray:
    """From (11, rows, columns). Exact with 'pkva'; the 'sinc' filters do not reconstruct perfectly."""
    shape = subbands.shape[1:]
    pyramid, wedges = responses(shape, filters, np.float64, synthesis=True)
    spectra = fft.rfft2(subbands) * wedges
    bandpass = [fft.irfft2(spectra[list(bands)].sum(axis=0), shape) for bands in _BANDS_OF_STAGE]
    return fft.idctn((fft.dctn([*bandpass, subbands[0]], axes=(1, 2)) * pyramid).sum(axis=0))
