"""The features that the shipped ones are compared with: other NSCT filters, wavelets and curvelets."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import pywt
from curvelets.numpy import UDCT

from napari_polypcad.endoscopy.features.blocks import Features, band_statistics, region_samples
from napari_polypcad.endoscopy.nsct import FILTER_PAIRS, PAPER_FILTERS, Filters, nsct, ycbcr
from napari_polypcad.endoscopy.view.crop import CROP_PX, Crop
from napari_polypcad.endoscopy.view.field import resize

_SAMPLES = 512


def filter_block(filters: Filters) -> str:
    return "f1" if filters == PAPER_FILTERS else f"f1 {filters}"


@cache
def _curvelets() -> UDCT:
    return UDCT((CROP_PX, CROP_PX), num_scales=3, wedges_per_direction=3)


def _decimated_f1(channels: Iterable[list[np.ndarray]], region: np.ndarray) -> np.ndarray:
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
    wavelets = (pywt.wavedec2(plane, "db4", "periodization", level=3) for plane in planes)
    curvelets = (_curvelets().forward(plane) for plane in planes)
    return features | {
        "dwt": _decimated_f1(
            ([low, *(band for level in rest for band in level)] for low, *rest in wavelets), crop.tissue
        ),
        "curvelet": _decimated_f1(
            ([wedge.real for scale in scales for direction in scale for wedge in direction] for scales in curvelets),
            crop.tissue,
        ),
    }
