"""The route from rectum to cecum on a grid of cells.

A step costs the inverse fourth power of the distance to the wall. That keeps the route in the middle, and makes a
pinhole between two touching loops dearer than the whole way round. Separate stretches are chained end to end.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.colon.routes import Tree, cheapest_routes
from napari_polypcad.ct.scan import box_around, corner_of
from napari_polypcad.ct.segmentation.cores import CELL_MM

_CORE_MM = 2.5
_MIN_STRETCH_CELLS = 120
_MAX_STRETCHES = 9
_ILEUM_MM = 9.0  # the route gains by going on only where the bowel is wider than this
_CECUM_MM = 60.0
_MAX_GAP_MM = 170.0
_TISSUE_COST = 0.2


@dataclass(frozen=True, eq=False)
class _Stretch:
    corner: np.ndarray
    radius_mm: np.ndarray
    """In its bounding box; 0 outside the stretch."""

    def routes_from(self, cell: np.ndarray) -> tuple[Tree, np.ndarray]:
        """The tree in the whole grid's indices, and the radius at each of its cells."""
        tree = cheapest_routes(_cost(self.radius_mm, 0.0), cell - self.corner)
        return Tree(tree.cells + self.corner, tree.parents), self.radius_mm[tuple(tree.cells.T)]

    def longest_from(self, cell: np.ndarray, narrowest_mm: float = _CORE_MM) -> np.ndarray:
        return _longest(*self.routes_from(cell), narrowest_mm)

    @property
    def cells(self) -> np.ndarray:
        return np.argwhere(self.radius_mm > 0) + self.corner


def _longest(tree: Tree, radii: np.ndarray, narrowest_mm: float) -> np.ndarray:
    return tree.route_to(int(tree.totals(np.minimum(radii, 2 * _ILEUM_MM) - narrowest_mm).argmax()))


def _to_the_pole(tree: Tree, radii: np.ndarray) -> np.ndarray:
    """The longest wide route curls up inside the cecum, so its end is moved to the far wall."""
    route = _longest(tree, radii, _ILEUM_MM)
    back = max(len(route) - round(2 * _CECUM_MM / CELL_MM), 0)
    lengths = tree.totals(np.ones(len(radii)))
    is_onward = lengths >= np.linalg.norm(np.diff(route[: back + 1], axis=0), axis=1).sum()
    is_near = CELL_MM * np.linalg.norm(tree.cells - route[-1], axis=1) < _CECUM_MM
    rows = np.flatnonzero(is_onward & is_near & (radii >= _ILEUM_MM / 2))
    return tree.route_to(rows[np.linalg.norm(tree.cells[rows] - route[back], axis=1).argmax()]) if len(rows) else route


def _cost(radius_mm: np.ndarray, in_tissue: float) -> np.ndarray:
    squared = np.maximum(radius_mm, CELL_MM) ** 2
    return np.where(radius_mm > 0, 1 / (squared * squared), np.float32(in_tissue))


def _stretches(radius_mm: np.ndarray) -> list[_Stretch]:
    core = radius_mm > min(_CORE_MM, radius_mm.max() / 2)
    labels, _ = ndimage.label(core)
    sizes = np.bincount(labels[core])
    boxes = ndimage.find_objects(labels)
    return [
        _Stretch(corner_of(box := boxes[label - 1]), np.where(labels[box] == label, radius_mm[box], 0))
        for label in np.argsort(-sizes, kind="stable")[:_MAX_STRETCHES]
        if sizes[label] >= min(_MIN_STRETCH_CELLS, sizes.max())
    ]


def _anus(stretches: list[_Stretch]) -> tuple[int, np.ndarray]:
    """The stretch and cell that lie lowest and nearest the midline: a cecum or sigmoid loop can hang as low."""
    each = [stretch.cells for stretch in stretches]
    cells = np.concatenate(each)
    low, high = np.quantile(cells[:, 2], [0.01, 0.99])
    row = int((cells[:, 0] + 0.5 * np.maximum(np.abs(cells[:, 2] - (low + high) / 2) - 40 / CELL_MM, 0)).argmin())
    return int(np.searchsorted(np.cumsum([len(own) for own in each]), row, side="right")), cells[row]


def _best_chain(
    end: np.ndarray, routes: dict[int, np.ndarray], worth: dict[int, float]
) -> tuple[float, list[tuple[int, int]]]:
    """The order and direction of the stretches that covers the most bowel for the least gap."""
    known: dict[tuple[int, int, frozenset[int]], tuple[float, list[tuple[int, int]]]] = {}

    def onward(at: np.ndarray, left: frozenset[int]) -> tuple[float, list[tuple[int, int]]]:
        best: tuple[float, list[tuple[int, int]]] = (0.0, [])
        for n in left:
            for way in (1, -1):
                route = routes[n][::way]
                if (gap_mm := CELL_MM * float(np.linalg.norm(route[0] - at))) < _MAX_GAP_MM:
                    if (key := (n, way, left)) not in known:
                        known[key] = onward(route[-1], left - {n})
                    gain = worth[n] - gap_mm * (0.3 + gap_mm / 80) + known[key][0]
                    if gain > best[0]:
                        best = gain, [(n, way), *known[key][1]]
        return best

    return onward(end, frozenset(routes))


def _bridge(radius_mm: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Across a collapsed stretch, by way of whatever thread of lumen is left."""
    box = box_around((start + end) / 2, np.abs(start - end) / 2 + 6, radius_mm.shape)
    corner = corner_of(box)
    # Capping the radius keeps the bridge from doubling back through the wide bowel at either end.
    tree = cheapest_routes(_cost(np.minimum(radius_mm[box], _CORE_MM), _TISSUE_COST), start - corner)
    return tree.route_to(int(np.abs(tree.cells - (end - corner)).sum(axis=1).argmin()))[1:-1] + corner


def trace_colon(radius_mm: np.ndarray) -> np.ndarray:
    """(n, 3) cells from the rectum on. `radius_mm` is each cell's distance to the wall, and 0 in tissue."""
    stretches = _stretches(radius_mm)
    first, anus = _anus(stretches)
    from_anus = stretches[first].routes_from(anus)
    parts = [_longest(*from_anus, _CORE_MM)]
    routes = {
        n: stretch.longest_from(stretch.longest_from(stretch.cells[0])[-1])
        for n, stretch in enumerate(stretches)
        if n != first
    }
    worth = {n: CELL_MM * float(np.sum(radius_mm[tuple(route.T)] / _ILEUM_MM - 0.3)) for n, route in routes.items()}
    _, chain = _best_chain(parts[0][-1], routes, worth)
    parts += [routes[n][::way] for n, way in chain]

    # Leave out ileum: stretches after the last wide one, and a narrow branch from it.
    widths = [float(np.quantile(radius_mm[tuple(part.T)], 0.8)) for part in parts]
    if max(widths) > 1.5 * _ILEUM_MM:
        last = max(n for n, width in enumerate(widths) if width > 1.2 * _ILEUM_MM)
        tree = stretches[chain[last - 1][0]].routes_from(parts[last][0]) if last else from_anus
        parts[last:] = [_to_the_pole(*tree)]
    route = parts[0]
    for part in parts[1:]:
        route = np.concatenate([route, _bridge(radius_mm, route[-1], part[0]), part])
    return route
