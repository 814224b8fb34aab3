"""Which way an outlined tumour lies, and how long it is. Places and directions are in cells, in array order."""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.colon.plugs import THROUGH_MM
from napari_polypcad.ct.geometry.raycast import unit
from napari_polypcad.ct.masses.cells import CELL_MM

_HEADING_MM = 15
"""The centreline's heading is taken over so much on either side of a ring's middle."""
_PLACE_WEIGHT = 0.5
"""In telling two shoulders apart, how much a cell's place counts beside the way it faces."""
_ROD_WIDEST_MM, _ROD_LENGTH_A_WIDTH = 36, 1.5
"""A ring of this shape fills a narrow colon, and its long axis says more than its small shoulders. A wider one may be
a short ring in an oval lumen."""
_LENGTH_A_DEVIATION = np.sqrt(12)  # of points that fill a stretch evenly


@dataclass(frozen=True, eq=False)
class Extent:
    along: np.ndarray
    """The unit vector of the size."""
    size_mm: float
    towards_lumen: np.ndarray
    """The unit vector to where it is best seen from."""


def _heading(middle: np.ndarray, route: np.ndarray, in_lumen: np.ndarray) -> np.ndarray | None:
    """The centreline's in a tumour's channel; None if it has no channel, or the line passes it by."""
    gaps_mm = CELL_MM * np.linalg.norm(route - middle, axis=1)
    station = int(gaps_mm.argmin())
    if gaps_mm[station] > THROUGH_MM or not in_lumen[station]:
        return None
    before, after = np.clip([station - _HEADING_MM, station + _HEADING_MM], 0, len(route) - 1)
    return unit(route[after] - route[before])


def _shoulders(face: np.ndarray, normals: np.ndarray) -> list[np.ndarray]:
    """A ring's face in two parts that lie or look apart, the larger first. A lone shoulder is cut in half."""
    facing = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9)
    traits = np.hstack([_PLACE_WEIGHT * face / face.std(axis=0).mean(), facing])
    traits -= traits.mean(axis=0)
    main_difference = np.linalg.eigh(traits.T @ traits)[1][:, -1]
    is_first = traits @ main_difference > 0
    return sorted([face[is_first], face[~is_first]], key=len, reverse=True)


def _length_mm(body: np.ndarray, along: np.ndarray) -> float:
    """A sloping shoulder counts by half."""
    length_cells = _LENGTH_A_DEVIATION * np.std(body @ along) - 1  # the cells at both shoulders are half lumen
    return CELL_MM * float(length_cells)


def _rod_axis(body: np.ndarray) -> np.ndarray | None:
    """The long axis of a body that is narrow and long."""
    variances, axes = np.linalg.eigh(np.cov(body.T))
    width_mm, length_mm = CELL_MM * _LENGTH_A_DEVIATION * np.sqrt(variances[1:])
    return axes[:, -1] if width_mm < _ROD_WIDEST_MM and length_mm > _ROD_LENGTH_A_WIDTH * width_mm else None


def ring_extent(
    body: np.ndarray, face: np.ndarray, normals: np.ndarray, route: np.ndarray, in_lumen: np.ndarray
) -> Extent:
    """The length along the colon: along its centreline `route` where that is `in_lumen`, or else by its own shape."""
    middle = body.mean(axis=0)
    along = _heading(middle, route, in_lumen)
    if along is None:
        along = _rod_axis(body)
    if along is not None:
        to_larger_shoulder = along if normals.sum(axis=0) @ along > 0 else -along
        return Extent(along, _length_mm(body, along), to_larger_shoulder)
    to_shoulders = [shoulder.mean(axis=0) - middle for shoulder in _shoulders(face, normals)]
    # The first errs long in a short, wide ring, and the second short in one with a channel.
    by_spread_mm = np.mean([_length_mm(body, unit(way)) for way in to_shoulders])
    by_path_mm = CELL_MM * np.linalg.norm(to_shoulders, axis=1).sum()
    return Extent(unit(to_shoulders[0]), float(by_spread_mm + by_path_mm) / 2, unit(to_shoulders[0]))


def lump_extent(body: np.ndarray, normals: np.ndarray) -> Extent:
    """The length or the width, whichever is larger, of a tumour that sits on part of the wall."""
    main_axes = np.linalg.eigh(np.cov(body.T))[1]
    spans = np.ptp(body @ main_axes, axis=0)
    return Extent(main_axes[:, spans.argmax()], CELL_MM * float(spans.max()), unit(normals.sum(axis=0)))
