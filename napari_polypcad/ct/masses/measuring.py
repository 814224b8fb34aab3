"""Which way an outlined tumour lies, and how long it is. Places and directions are in cells, in array order."""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.masses.cells import CELL_MM

_ON_ROUTE_MM, _HEADING_MM = 12, 15
"""The centreline runs this near to a ring's middle, and its heading is taken over so much on either side."""
_LENGTH_A_DEVIATION = np.sqrt(12)  # of points that fill a stretch evenly


@dataclass(frozen=True, eq=False)
class Extent:
    along: np.ndarray
    """The unit vector of the size."""
    size_mm: float
    towards_lumen: np.ndarray
    """The unit vector to where it is best seen from."""


def _heading(middle: np.ndarray, normals: np.ndarray, route: np.ndarray) -> np.ndarray:
    """The centreline's. Where that takes a short cut past the tumour, it is the way that both shoulders face."""
    gaps_mm = CELL_MM * np.linalg.norm(route - middle, axis=1)
    station = int(gaps_mm.argmin())
    if gaps_mm[station] > _ON_ROUTE_MM:
        return np.linalg.eigh(normals.T @ normals)[1][:, -1]
    before, after = np.clip([station - _HEADING_MM, station + _HEADING_MM], 0, len(route) - 1)
    return unit(route[after] - route[before])


def ring_extent(body: np.ndarray, normals: np.ndarray, route: np.ndarray) -> Extent:
    """The length along the colon, whose centreline is `route`. A sloping shoulder counts by half."""
    along = _heading(body.mean(axis=0), normals, route)
    to_larger_shoulder = along if normals.sum(axis=0) @ along > 0 else -along
    length_cells = _LENGTH_A_DEVIATION * np.std(body @ along) - 1  # the cells at both shoulders are half lumen
    return Extent(along, CELL_MM * float(length_cells), to_larger_shoulder)


def lump_extent(body: np.ndarray, normals: np.ndarray) -> Extent:
    """The length or the width, whichever is larger, of a tumour that sits on part of the wall."""
    main_axes = np.linalg.eigh(np.cov(body.T))[1]
    spans = np.ptp(body @ main_axes, axis=0)
    return Extent(main_axes[:, spans.argmax()], CELL_MM * float(spans.max()), unit(normals.sum(axis=0)))
