"""Run the mass network: once on the whole abdomen, and three times more, mirrored and turned, around what it suspects.

Its errors differ from view to view, so the mean outlines a tumour more truly. A healthy colon needs the first alone.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.masses.cells import BLOCK_CELLS, LUMEN, is_at_wall
from napari_polypcad.ct.masses.network import TO_MIDDLE, TRAIT_CELLS, load_mass_network

Box = tuple[slice, ...]

_SUSPECT_LOGIT, _SUSPECT_WALL_CELLS = -2.0, 8
"""An outline at this low level is looked at again if so many of its cells lie at the wall."""
_RIM_CELLS, _CONTEXT_CELLS = 2, 12
"""Around a suspect: how far the further views count, and how far they see."""
_FURTHER_VIEWS = ((False, (-3, -1)), (True, (-3,)), (True, (-1,)))
"""Whether z and x are swapped, and the axes that are then mirrored."""


def _grown(box: Box, margin: int, multiple: int, shape: tuple[int, ...]) -> Box:
    """A box with at least `margin` around it, whose corners are multiples of `multiple`, as is `shape`."""
    starts = [max(side.start - margin, 0) // multiple * multiple for side in box]
    stops = [-(-(side.stop + margin) // multiple) * multiple for side in box]
    return tuple(slice(start, min(stop, size)) for start, stop, size in zip(starts, stops, shape, strict=True))


def _suspects(logits: np.ndarray, lumen: np.ndarray) -> Iterator[Box]:
    numbers, count = ndimage.label(logits > _SUSPECT_LOGIT)
    wall_cells = np.bincount(numbers[is_at_wall(lumen)], minlength=count + 1)
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        if wall_cells[number] >= _SUSPECT_WALL_CELLS:
            yield box


def _seen_in_view(planes: np.ndarray, is_swapped: bool, mirrored: tuple[int, ...]) -> list[np.ndarray]:
    """The network's outputs for one view, turned back."""
    other_axis = -1 if is_swapped else -3
    outputs = load_mass_network().run(np.flip(planes.swapaxes(-3, other_axis), mirrored))
    logits, traits = (np.flip(output, mirrored).swapaxes(-3, other_axis) for output in outputs)
    ways = traits[TO_MIDDLE].copy()
    ways[list(mirrored)] *= -1
    traits[TO_MIDDLE] = ways[::-1] if is_swapped else ways
    return [logits, traits]


def _in_steps(box: Box, origin: Box, step: int) -> Box:
    """A box of cells, counted from the corner of `origin` in an output that has one value for `step` cells."""
    return tuple(
        slice((side.start - outer.start) // step, (side.stop - outer.start) // step)
        for side, outer in zip(box, origin, strict=True)
    )


def tumour_logits(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the `planes` of `Cells`: the logits that each is tumour, and, by TRAIT_CELLS, that tumour's traits."""
    shape = planes.shape[1:]
    whole = tuple(slice(0, size) for size in shape)
    first = _seen_in_view(planes, False, ())
    means = [output.copy() for output in first]
    for suspect in _suspects(first[0][0], planes[LUMEN]):
        counted = _grown(suspect, _RIM_CELLS, TRAIT_CELLS, shape)
        seen = _grown(suspect, _CONTEXT_CELLS, BLOCK_CELLS, shape)
        further = [_seen_in_view(planes[:, *seen], *view) for view in _FURTHER_VIEWS]
        for n, step in enumerate((1, TRAIT_CELLS)):
            in_whole, in_crop = _in_steps(counted, whole, step), _in_steps(counted, seen, step)
            views = [first[n][:, *in_whole], *(view[n][:, *in_crop] for view in further)]
            means[n][:, *in_whole] = np.mean(views, axis=0)
    return means[0][0], means[1]
