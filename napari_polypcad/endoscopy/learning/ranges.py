"""Learning each class's range of the paper's features, which a polyp's own are shown against."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC
from napari_polypcad.endoscopy.features.blocks import band_statistics, region_samples
from napari_polypcad.endoscopy.features.inspection import RANGE_PERCENTILES, RANGES_KIND, RANGES_VERSION
from napari_polypcad.endoscopy.gfd import gfd
from napari_polypcad.endoscopy.learning.dataset import LabelledFrame
from napari_polypcad.endoscopy.nsct import FILTER_PAIRS, nsct, ycbcr
from napari_polypcad.endoscopy.view.crop import Crop, cut_crop
from napari_polypcad.storage.archive import write_archive


def _measured(crop: Crop) -> dict[str, np.ndarray]:
    planes = ycbcr(crop.clean)
    fits = [band_statistics(region_samples(nsct(planes, filters), crop.tissue)).fit for filters in FILTER_PAIRS]
    alpha, beta = np.array([fit.alpha for fit in fits]), np.array([fit.beta for fit in fits])
    return {"alpha": alpha, "beta": beta, "gfd": gfd(crop.mask)}


def write_ranges(frames: Iterable[LabelledFrame], path: Path) -> None:
    """Write what `inspection.class_ranges` reads, for every filter pair. Both classes must be among the frames."""
    polyps: dict[bool, list[dict[str, np.ndarray]]] = {False: [], True: []}
    for frame in frames:
        for mask, neoplastic in frame.polyps:
            if neoplastic is not None:
                polyps[neoplastic].append(_measured(cut_crop(frame.view, mask)))
    arrays = {}
    for name in ("alpha", "beta", "gfd"):
        by_class = [np.percentile([each[name] for each in own], RANGE_PERCENTILES, axis=0) for own in polyps.values()]
        arrays[name] = np.moveaxis(np.array(by_class), 1, -1).astype(np.float32)
    header = {
        "classes": [NON_NEOPLASTIC, NEOPLASTIC],
        "polyps": [len(own) for own in polyps.values()],
        "filters": list(map(str, FILTER_PAIRS)),
    }
    write_archive(path, RANGES_KIND, RANGES_VERSION, header, arrays)
