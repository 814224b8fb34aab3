"""Tell apart the passes over the patient that one series may hold.

Scanners put a repeated scan in the series of the first, and anonymisers give different scans one UID. Stacked as one,
their slices would alternate, and every wall would be a comb.
"""

from collections.abc import Iterator

import numpy as np

from napari_polypcad.ct.reading.geometry import MIN_SLICES, SAME_SLICE_MM

_SHORT_GAP = 0.8  # of both gaps beside it; rounded positions vary by less
_FEWEST_DOUBLED = 4  # fewer are stray slices, or slices missing by chance
_SLAB_OVERLAP = 0.25  # of its length; a slab that overlaps the last by more starts another pass
_MOST_LEFT_OVER = 0.2  # of the slices, in no pass
_PAIR_WITHIN_MM = 0.6  # further apart, short and long gaps in turn are more likely missing slices


def _doubled(sorted_heights: np.ndarray) -> np.ndarray:
    """For each gap, whether the slices at its ends are nearly in one place."""
    gaps = np.diff(sorted_heights)
    beside = np.concatenate([[np.inf], gaps, [np.inf]])
    return (gaps < SAME_SLICE_MM) | (gaps < _SHORT_GAP * np.minimum(beside[:-2], beside[2:]))


def _is_even(heights: np.ndarray) -> bool:
    return bool(np.count_nonzero(_doubled(np.sort(heights))) < _FEWEST_DOUBLED)


def _by_value(labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _sweeps(heights: np.ndarray, ranks: np.ndarray) -> list[np.ndarray]:
    """The slices in the order of `ranks`, cut wherever the table turns back."""
    order = np.argsort(ranks, kind="stable")
    steps = np.sign(np.diff(heights[order]))
    starts = [0]
    for number in range(1, len(steps)):
        if number > starts[-1] and steps[number] != steps[starts[-1]]:
            starts.append(number + 1)
    return np.split(order, starts[1:])


def _slabs(heights: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """The stretches that numbers or times mark out, whether they change with each slab or with each slice."""
    groups = _by_value(labels)
    return _sweeps(heights, labels) if len(groups) == len(labels) else groups


def _joined(heights: np.ndarray, slabs: list[np.ndarray], overlap: float) -> list[np.ndarray]:
    """Join each slab to the one before if it carries on from there, without the slices that it repeats."""
    passes = [slabs[0]]
    for slab in slabs[1:]:
        so_far = heights[passes[-1]]
        is_repeat = (heights[slab] > so_far.min() - SAME_SLICE_MM) & (heights[slab] < so_far.max() + SAME_SLICE_MM)
        surrounds = heights[slab].min() < so_far.min() and heights[slab].max() > so_far.max()
        if is_repeat.mean() > overlap or surrounds:
            passes.append(slab)
        else:
            passes[-1] = np.concatenate([passes[-1], slab[~is_repeat]])
    return passes


def _pairs(heights: np.ndarray) -> list[np.ndarray]:
    """The lower and the upper slices of all close pairs."""
    order = np.argsort(heights)
    gaps = np.diff(heights[order])
    lower = np.flatnonzero(_doubled(heights[order]) & (gaps > SAME_SLICE_MM) & (gaps < _PAIR_WITHIN_MM))
    return [order[lower], order[lower + 1]]


def _proposals(images: np.ndarray, heights: np.ndarray, folders: np.ndarray) -> Iterator[list[np.ndarray]]:
    """Ways to split the slices, the best evidence first."""
    yield _joined(heights, _slabs(heights, images["acquisition"]), _SLAB_OVERLAP)
    if _is_even(heights):  # then folders and numbers may be in any order
        return
    yield _joined(heights, _by_value(folders), overlap=0.0)
    for labels in (images["time"], images["instance"], np.arange(len(images))):
        yield _joined(heights, _slabs(heights, labels), _SLAB_OVERLAP)
    yield _pairs(heights)


def split_passes(images: np.ndarray, heights: np.ndarray, folders: np.ndarray) -> list[np.ndarray]:
    """The indices of each pass's slices.

    Parameters
    ----------
    images : (n,) array of `IMAGE`
        In the order of their files and frames.
    heights : (n,) array
        Along the slices' normal, in mm.
    folders : (n,) array of int
        Equal for the slices in one folder.
    """
    everything = [np.arange(len(images))]
    numbering = np.diff(images["acquisition"][np.argsort(heights)])
    if _is_even(heights) and ((numbering >= 0).all() or (numbering <= 0).all()):
        return everything
    for proposal in _proposals(images, heights, folders):
        passes = [own for own in proposal if len(own) >= MIN_SLICES]
        is_whole = sum(map(len, passes)) >= (1 - _MOST_LEFT_OVER) * len(images)
        loses_sound_slices = len(passes) == 1 and _is_even(heights)
        if is_whole and not loses_sound_slices and all(_is_even(heights[own]) for own in passes):
            return [np.sort(own) for own in passes]
    return everything
