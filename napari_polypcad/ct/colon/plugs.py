"""Lead the route through the cancers that close the colon, where it would take a short cut past them.

They have no say in the order of the pieces: a cancer also touches other loops, and would draw those in.
"""

from collections.abc import Sequence

import numpy as np

from napari_polypcad.ct.segmentation.cores import CELL_MM

THROUGH_MM = 12
"""A line that comes this near to a cancer's middle runs through it."""
_AT_END_MM = 25
"""From a cancer to the end of a route that stops at its shoulder, which is about the colon's radius."""


def _gap_mm(cells: np.ndarray, place: np.ndarray) -> float:
    return CELL_MM * float(np.linalg.norm(cells - place, axis=1).min())


def _detours(stops: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """By how much each hop between two stops would grow if it went by way of `middle`."""
    to_middle = np.linalg.norm(stops - middle, axis=1)
    return to_middle[:-1] + to_middle[1:] - np.linalg.norm(np.diff(stops, axis=0), axis=1)


def through_plugs(
    crossings: list[np.ndarray], routes: list[np.ndarray], plugs: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """The crossings, with a further stop in the middle of each cancer that one of them starts or ends at.

    Parameters
    ----------
    crossings : list of (n, 3) ndarray
        The stops from the end of each piece's route to the start of the next. All places are in cells.
    routes : list of (n, 3) ndarray
        Through the pieces.
    plugs : sequence of (n, 3) ndarray
        Places that fill each cancer which goes all round the colon.
    """
    crossings = crossings.copy()
    for plug in plugs:
        middle = np.rint(plug.mean(axis=0)).astype(int)
        if _gap_mm(np.concatenate(routes), middle) < THROUGH_MM:
            continue
        detours = {
            n: _detours(stops, middle)
            for n, stops in enumerate(crossings)
            if min(_gap_mm(plug, stops[0]), _gap_mm(plug, stops[-1])) < _AT_END_MM
        }
        if detours:
            best = min(detours, key=lambda n: detours[n].min())
            crossings[best] = np.insert(crossings[best], detours[best].argmin() + 1, middle, axis=0)
    return crossings
