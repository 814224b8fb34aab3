"""Electronic cleansing: tagged fluid in the colon is shown as air."""

from dataclasses import replace

import numpy as np

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.geometry.sampling import sample
from napari_polypcad.ct.scan import Scan
from napari_polypcad.parallel.compiled import in_threads, kernel
from napari_polypcad.progress import Progress, silent

_AIR_HU, _TISSUE_HU = -1000, 60


@kernel
def _cleanse(
    start: int, stop: int, hu: np.ndarray, field: np.ndarray, zs: np.ndarray, ys: np.ndarray, xs: np.ndarray
) -> None:
    for k in range(start, stop):
        for j in range(len(ys)):
            if 0 <= zs[k] < field.shape[0] - 1 and 0 <= ys[j] < field.shape[1] - 1:
                for i in range(len(xs)):
                    if 0 <= xs[i] < field.shape[2] - 1 and hu[k, j, i] > -900:
                        openness = sample(field, zs[k], ys[j], xs[i])
                        # Only ever darker, so that wall next to air keeps its own values.
                        if openness > 0.15:
                            ceiling = _TISSUE_HU + (_AIR_HU - _TISSUE_HU) * min((openness - 0.15) / 0.8, 1.0)
                            if hu[k, j, i] > _TISSUE_HU or openness > 0.9:
                                hu[k, j, i] = min(hu[k, j, i], ceiling)


def cleansed(scan: Scan, wall: Wall, progress: Progress = silent) -> Scan:
    progress("Cleansing", 0.3)
    first = wall.grid.to_index(scan.grid.origin_lps_mm)
    lines = [
        start + np.arange(size) * step
        for start, size, step in zip(first, scan.hu.shape, scan.grid.spacing_mm, strict=True)
    ]
    hu = scan.hu.copy()
    in_threads(_cleanse, len(hu), hu, wall.field, *lines)
    return replace(scan, hu=hu)
