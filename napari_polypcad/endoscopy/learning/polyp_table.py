"""The features of every labelled polyp, with the groups that keep patients apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from napari_polypcad.endoscopy.features.blocks import Features, measure
from napari_polypcad.endoscopy.learning.dataset import ListedFrame
from napari_polypcad.endoscopy.learning.degrading import degraded_outline, degraded_view
from napari_polypcad.endoscopy.view.crop import Crop, cut_crop
from napari_polypcad.endoscopy.view.field import resize
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.threads import ordered_map
from napari_polypcad.progress import Progress, silent
from napari_polypcad.statistics.folds import FOLDS, group_folds

MAX_POLYPS = 6000
"""The LS-SVM's matrix grows with the square of this."""

_THUMBNAIL_PX = 16
_ALIKE = 0.9


@dataclass(frozen=True, eq=False)
class PolypTable:
    """Every array has one row a polyp."""

    features: Features
    degraded: Features
    """Of a degraded copy of each polyp, which models also train on."""
    neoplastic: np.ndarray
    group: np.ndarray
    light: np.ndarray
    entry: np.ndarray
    """The index of its frame among the entries."""
    notes: tuple[str, ...] = ()

    def rows(self, chosen: np.ndarray) -> "PolypTable":
        features, degraded = ({block: part[block][chosen] for block in part} for part in (self.features, self.degraded))
        columns = (self.neoplastic, self.group, self.light, self.entry)
        return PolypTable(features, degraded, *(column[chosen] for column in columns))

    def require_groups(self, count: int) -> None:
        fewest = min(len(set(self.group[self.neoplastic == kind])) for kind in (False, True))
        if fewest < count:
            raise InputError(f"Each class needs polyps from at least {count} patients or groups, and one has {fewest}.")

    def folds(self, count: int = FOLDS) -> np.ndarray:
        """Each polyp's fold. No group is split, and the folds hold similar numbers of frames of each class."""
        _, first, frame = np.unique(self.entry, return_index=True, return_inverse=True)
        neoplastic = np.bincount(frame, self.neoplastic) > 0
        strata = neoplastic if np.bincount(neoplastic, minlength=2).min() >= count else np.zeros(len(first), bool)
        return group_folds(self.group[first], count=count, strata=strata)[frame]


@dataclass(frozen=True, eq=False)
class _Measured:
    key: str
    thumbnail: np.ndarray
    outlined: bool
    polyps: list[tuple[Features, Features, bool]]


def _groups(entries: Sequence[ListedFrame], frames: Sequence[_Measured]) -> np.ndarray:
    """The stated groups, joined where they share a frame. A frame without one joins those that look like it."""
    names = np.array([entry.group for entry in entries])
    _, keys = np.unique([frame.key for frame in frames], return_inverse=True)
    linked = (keys[:, None] == keys) | ((names[:, None] == names) & (names != ""))
    if (unknown := names == "").any():
        linked[unknown] |= np.nan_to_num(np.atleast_2d(np.corrcoef([f.thumbnail for f in frames]))[unknown]) > _ALIKE
    _, component = connected_components(linked, directed=False)
    own = [name or f"~{index}" for index, name in enumerate(names)]
    first = {part: name for name, part in sorted(zip(own, component, strict=True), reverse=True)}
    return np.array([first[part] for part in component])


def _notes(entries: Sequence[ListedFrame], frames: Sequence[_Measured]) -> tuple[str, ...]:
    counted = {
        "frames have no group. Those that look alike were kept together, but other views of one patient may lie "
        "on both sides of a split, which flatters every figure.": sum(not entry.group for entry in entries),
        "frames have no mask; the surest automatic outline took their label.": sum(not f.outlined for f in frames),
        "frames were left out, since they have no outlined polyp with a class.": sum(not f.polyps for f in frames),
    }
    return tuple(f"{count} {text}" for text, count in counted.items() if count)


def _stacked(rows: Sequence[Features]) -> Features:
    return {block: np.array([row[block] for row in rows], np.float32) for block in rows[0]}


def measure_polyps(
    entries: Sequence[ListedFrame], more: Callable[[Crop], Features] | None = None, progress: Progress = silent
) -> PolypTable:
    """`more` adds blocks of features. Of two entries with the same pixels, the later counts."""
    if len(entries) > MAX_POLYPS:
        raise InputError(f"There are {len(entries)} frames; training takes at most {MAX_POLYPS} polyps.")

    def measured(index: int) -> _Measured:
        frame, random, polyps = entries[index].load(), np.random.default_rng(index), []
        worse = degraded_view(frame.view, random)
        for mask, neoplastic in frame.polyps:
            if neoplastic is not None:
                crop, copy = cut_crop(frame.view, mask), cut_crop(worse, degraded_outline(mask, random))
                polyps.append((measure(crop) | (more(crop) if more else {}), measure(copy), neoplastic))
        grey = resize(frame.view.rgb, (_THUMBNAIL_PX, _THUMBNAIL_PX)).mean(axis=2)
        # Gradients of the middle, since every frame shares its vignette and its surround.
        return _Measured(frame.key, np.ravel(np.gradient(grey[3:-3, 3:-3])), frame.outlined, polyps)

    frames = []
    for frame in ordered_map(measured, range(len(entries))):
        frames.append(frame)
        progress("Measuring polyps", len(frames) / len(entries))
    latest = {frame.key: index for index, frame in enumerate(frames)}
    rows = [(index, *polyp) for index in sorted(latest.values()) for polyp in frames[index].polyps]
    if not 0 < len(rows) <= MAX_POLYPS:
        raise InputError(f"There are {len(rows)} outlined polyps with a class; training takes 1 to {MAX_POLYPS}.")
    index, features, degraded, neoplastic = zip(*rows, strict=True)
    entry, lights = np.array(index), np.array([entry.light for entry in entries])
    columns = (np.array(neoplastic), _groups(entries, frames)[entry], lights[entry], entry)
    return PolypTable(_stacked(features), _stacked(degraded), *columns, _notes(entries, frames))
