"""Pools of untagged fluid, which fill the lumen as a tumour does, and which the network cannot always tell from one."""

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.masses.cells import DENSITY, HU_A_DENSITY, TISSUE, Cells
from napari_polypcad.ct.segmentation.materials import Materials

_WATER_HU = 25
"""Fluid measures up to 20 HU, and tumour mostly over 30."""
_PROBE_CELLS, _DEEPEST_CELLS, _EDGE_CELLS = 2, 20, 2
"""A pool is tested so far down, reaches at most so far, and is grown by so much to take in its blurred edge."""


def _levels(cells: Cells, materials: Materials) -> np.ndarray:
    """The cells of each level that has water beneath it. A tumour's flat shoulder can pass for a level too."""
    places = np.rint(cells.grid.to_index(materials.untagged_lps_mm)).astype(int)
    is_level = np.zeros(cells.planes.shape[1:], bool)
    is_level[*places.T] = True
    numbers, count = ndimage.label(is_level, np.ones((3, 3, 3)))
    beneath = places + _PROBE_CELLS * np.array(materials.gravity)
    hu = HU_A_DENSITY * sample_points(cells.planes[DENSITY], beneath)
    medians = ndimage.median(hu, numbers[*places.T], np.arange(1, count + 1))
    return np.append(False, medians <= _WATER_HU)[numbers]


def untagged_pools(cells: Cells, materials: Materials) -> np.ndarray:
    """Whether each cell lies beneath a level of untagged fluid, with nothing denser than water between."""
    if not len(materials.untagged_lps_mm):
        return np.zeros(cells.planes.shape[1:], bool)
    tissue, density = (ndimage.uniform_filter(cells.planes[plane]) for plane in (TISSUE, DENSITY))
    is_watery = HU_A_DENSITY * density <= _WATER_HU * tissue
    downwards = np.zeros((3, 3, 3), bool)
    downwards[1, 1, 1] = downwards[*np.add(materials.gravity, 1)] = True
    beneath = ndimage.binary_dilation(_levels(cells, materials) & is_watery, downwards, _DEEPEST_CELLS, is_watery)
    return ndimage.binary_dilation(beneath, iterations=_EDGE_CELLS, mask=is_watery)
