"""A plain, wide piece of colon with lesions that the simulator did not make."""

from functools import cache

import numpy as np

from napari_polypcad.ct.colon.centreline import find_centreline
from napari_polypcad.ct.segmentation.lumen import segment
from napari_polypcad.ct.segmentation.volume import working_volume
from napari_polypcad.ct.simulation.abdomen import folded_tube, render_abdomen

Z, Y, X = np.ogrid[:150, :170, :190]
RADIUS_MM = 42
FROM_WALL_MM = (RADIUS_MM - np.sqrt((Y - 80) ** 2 + (X - 95) ** 2 + np.maximum(np.abs(Z - 75) - 20, 0) ** 2)).astype(
    "f"
)
SITE = (75, 80, 95 + RADIUS_MM)
FROM_SITE_MM = np.sqrt((Z - SITE[0]) ** 2 + (Y - SITE[1]) ** 2 + (X - SITE[2]) ** 2).astype("f")


def with_lesion(from_lesion_mm, hu=40):
    """A dry scan of the tube, given each voxel's signed distance from a lesion."""
    lumen = np.clip(0.5 + np.minimum(FROM_WALL_MM, from_lesion_mm), 0, 1)
    rng = np.random.default_rng(0)
    scan = render_abdomen(lumen, rng, fluid_share=0)
    inside = (from_lesion_mm < -1) & (FROM_WALL_MM > -2)  # down to the back of the wall
    scan.hu[inside] = rng.normal(hu, 14, inside.sum())
    return scan


@cache
def wide_tube():
    return with_lesion(np.full(FROM_WALL_MM.shape, np.inf, "f")), FROM_WALL_MM


@cache
def long_colon():
    rng = np.random.default_rng(0)
    knots = np.array([(22, 52, 60, 17), (150, 48, 66, 18), (280, 52, 60, 18), (400, 48, 62, 18)], float)
    scan = render_abdomen(folded_tube(knots, (430, 110, 130), rng), rng, fluid_share=0.15)
    lumen = segment(working_volume(scan))
    return scan, lumen, find_centreline(lumen)
