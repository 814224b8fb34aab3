"""The features of every labelled polyp, with the groups that keep patients apart."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from napari_polypcad.endoscopy.features.blocks import FEATURE_NAMES, Features, measure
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
    frame: np.ndarray
    """The index of its frame among the entries."""
    serrated: np.ndarray
    source: np.ndarray
    notes: tuple[str, ...] = ()
    seed: int = 0
    """Decides which groups share a fold."""

    def rows(self, chosen: np.ndarray) -> "PolypTable":
        features, degraded = ({block: part[block][chosen] for block in part} for part in (self.features, self.degraded))
        columns = {name: values[chosen] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return PolypTable(features, degraded, **columns, seed=self.seed)

    @property
    def weights(self) -> np.ndarray:
        """Each polyp's say in training, 1 on average. A group's views are alike: n of them count as √n."""
        _, member, sizes = np.unique(self.group, return_inverse=True, return_counts=True)
        weights = 1 / np.sqrt(sizes[member])
        return weights / weights.mean()

    def require_groups(self, count: int) -> None:
        fewest = min(len(set(self.group[self.neoplastic == kind])) for kind in (False, True))
        if fewest < count:
            raise InputError(f"Each class needs polyps from at least {count} patients or groups, and one has {fewest}.")

    def folds(self, count: int = FOLDS) -> np.ndarray:
        """Each polyp's fold. No group is split, and the folds hold similar numbers of frames of each class."""
        _, first, frame = np.unique(self.frame, return_index=True, return_inverse=True)
        neoplastic = np.bincount(frame, self.neoplastic) > 0
        strata = neoplastic if np.bincount(neoplastic, minlength=2).min() >= count else np.zeros(len(first), bool)
        names, member = np.unique(self.group[first], return_inverse=True)
        shuffled = np.random.default_rng(self.seed).permutation(len(names))[member] if self.seed else member
        return group_folds(shuffled, count=count, strata=strata)[frame]


@dataclass(frozen=True, eq=False)
class _Measured:
    key: str
    thumbnail: np.ndarray
    outlined: bool
    polyps: list[tuple[Features, Features, bool]]


def _groups(entries: Sequence[ListedFrame], frames: Sequence[_Measured]) -> np.ndarray:
    """Each frame's group.

    Stated groups are joined only where they list the same frame, and a frame that has one keeps it. The other frames
    are joined by their guessed group, or without one by their looks; they then go with a stated group that is among
    them, but never join two.
    """
    names = np.array([entry.group for entry in entries])
    stated = np.array([entry.stated and entry.group != "" for entry in entries])
    _, keys = np.unique([frame.key for frame in frames], return_inverse=True)
    same_frame = keys[:, None] == keys
    same_name = (names[:, None] == names) & (names != "") & (stated[:, None] == stated)
    _, firm = connected_components(same_frame | (same_name & stated), directed=False)
    guessed = same_frame | same_name
    if (unknown := names == "").any():
        likeness = np.nan_to_num(np.atleast_2d(np.corrcoef([frame.thumbnail for frame in frames])))
        guessed[unknown] |= likeness[unknown] > _ALIKE
    _, loose = connected_components(guessed, directed=False)
    groups = []
    for index in range(len(entries)):
        for kin in ((firm == firm[index]) & stated, (loose == loose[index]) & stated, loose == loose[index]):
            if kin.any():
                break
        first = int(kin.argmax())
        groups.append(names[first] if stated[first] else f"~{first}")
    return np.array(groups)


def _notes(entries: Sequence[ListedFrame], frames: Sequence[_Measured]) -> tuple[str, ...]:
    counted = {
        "frames have no group. Those that look alike were kept together, but other views of one patient may lie "
        "on both sides of a split, which flatters every figure.": sum(not entry.group for entry in entries),
        "frames have no mask; the surest automatic outline took their label.": sum(
            bool(f.polyps) and not f.outlined for f in frames
        ),
        "frames were left out, since they have no outlined polyp with a class.": sum(not f.polyps for f in frames),
    }
    return tuple(f"{count} {text}" for text, count in counted.items() if count)


def _stacked(rows: Sequence[Features]) -> Features:
    return {block: np.array([row[block] for row in rows], np.float32) for block in rows[0]}


def measure_polyps(
    entries: Sequence[ListedFrame],
    more: Callable[[Crop], Features] | None = None,
    progress: Progress = silent,
    *,
    blocks: Collection[str] = tuple(FEATURE_NAMES),
) -> PolypTable:
    """Measure the named `blocks`, and those that `more` gives. Of two entries with equal pixels, the later counts."""
    if len(entries) > MAX_POLYPS:
        raise InputError(f"There are {len(entries)} frames; training takes at most {MAX_POLYPS} polyps.")

    def measured(index: int) -> _Measured:
        frame, random, polyps = entries[index].load(), np.random.default_rng(index), []
        for mask, neoplastic in frame.polyps:
            if neoplastic is not None:
                worse = degraded_view(frame.view, random, mask)
                crop, copy = cut_crop(frame.view, mask), cut_crop(worse, degraded_outline(mask, random))
                polyps.append((measure(crop, blocks) | (more(crop) if more else {}), measure(copy, blocks), neoplastic))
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
    listed = [entries[at] for at in index]
    return PolypTable(
        _stacked(features),
        _stacked(degraded),
        neoplastic=np.array(neoplastic),
        group=_groups(entries, frames)[list(index)],
        light=np.array([each.light for each in listed]),
        frame=np.array(index),
        serrated=np.array([each.serrated for each in listed]),
        source=np.array([each.source for each in listed]),
        notes=_notes(entries, frames),
    )
