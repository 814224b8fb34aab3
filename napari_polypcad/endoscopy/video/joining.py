"""Joining the trails of one lesion, across blur, zoom, a change of light and a few seconds out of view."""

from dataclasses import dataclass, field, replace

import numpy as np

from napari_polypcad.endoscopy.outlining.quality import whitened_features
from napari_polypcad.endoscopy.video.camera import Pose
from napari_polypcad.endoscopy.video.tracking import Look, Sighting, Trail, best_looks, displacement
from napari_polypcad.endoscopy.view.crop import CROP_PX, cut_crop
from napari_polypcad.endoscopy.view.field import View

LONGEST_ABSENCE_S = 6.0

# Likeness is a cosine, measured on the histology set's videos: 99 in 100 pairs of views of different lesions stay
# below the first two figures, which most pairs of one lesion pass.
_ALIKE_WITH_SURROUNDINGS = 0.35
_ALIKE_ALONE = 0.4
_NOT_UNLIKE = 0.15
_GLIMPSE_MARGIN = 0.08  # more likeness is asked of a mark that was seen once, which is often blurred
_SAME_TINT = 0.2  # the most by which the polyp's colour against its mucosa may differ, in logarithms
_DRIFT_PER_S = 0.3  # in the lesion's sizes: zooming and turning are not followed
_GROWTH_AT_ONCE, _GROWTH_PER_S = 0.7, 1.0  # of a lesion's size, in logarithms: twice, and then as a scope can move
_MOSTLY_TOGETHER = 0.3  # marks that share this much of their frames are two things
_PLACING_SIGHTINGS = 3  # of each trail, since the outline at which a trail breaks off is often astray
_DESCRIBED_VIEWS, _SIGHTINGS_A_VIEW = 2, 10


@dataclass(frozen=True, eq=False)
class _Likeness:
    """What a trail's best views look like, apart from the light's tint."""

    polyp: np.ndarray
    surroundings: np.ndarray
    tint: np.ndarray

    @classmethod
    def of(cls, looks: list[Look]) -> "_Likeness":
        described = []
        for look in looks:
            crop = cut_crop(look.view, look.mask)
            close_up = View(crop.rgb, crop.mask | crop.rgb.any(axis=2), (0, 0, CROP_PX, CROP_PX), (CROP_PX, CROP_PX))
            polyp, whole = whitened_features(close_up), whitened_features(look.view)
            tint = np.log(crop.rgb[crop.tissue].mean(axis=0) + 1) - np.log(crop.rgb[crop.ring].mean(axis=0) + 1)
            described.append((polyp / np.linalg.norm(polyp), whole / np.linalg.norm(whole), tint - tint.mean()))
        return cls(*(np.mean(part, axis=0) for part in zip(*described, strict=True)))


def _stray(old: Sighting, old_pose: Pose, new: Sighting, new_pose: Pose) -> float:
    """How far a mark lies from where another should be. Up to 1, it is in the same place."""
    reach = max(old.size, new.size) * (0.5 + _DRIFT_PER_S * abs(new.seconds - old.seconds))
    return displacement(old, old_pose, new, new_pose) / reach


@dataclass(frozen=True, eq=False)
class _Piece:
    trail: Trail
    likeness: _Likeness

    def nearest(self, seconds: float) -> list[tuple[Sighting, Pose]]:
        """The few sightings that are nearest to a time, the nearest first."""
        gaps = [abs(seen.seconds - seconds) for seen in self.trail.sightings]
        nearest = np.argsort(gaps, kind="stable")[:_PLACING_SIGHTINGS]
        return [(self.trail.sightings[at], self.trail.poses[at]) for at in nearest]

    def affinity(self, other: "_Piece") -> float:
        """Positive if the two show one lesion, and the more so the surer that is."""
        olds = self.nearest(other.trail.sightings[0].seconds)
        old, old_pose = olds[0]
        news = other.nearest(old.seconds)
        new, new_pose = news[0]
        gap = abs(new.seconds - old.seconds)
        if gap > LONGEST_ABSENCE_S:
            return -1
        alike = float(self.likeness.polyp @ other.likeness.polyp)
        same_tint = np.linalg.norm(self.likeness.tint - other.likeness.tint) < _SAME_TINT
        if old_pose.scene != new_pose.scene:
            overall = (alike + float(self.likeness.surroundings @ other.likeness.surroundings)) / 2
            could_have_grown = abs(np.log(new.size / old.size)) < _GROWTH_AT_ONCE + _GROWTH_PER_S * gap
            possible = alike > _NOT_UNLIKE and same_tint and could_have_grown
            is_glimpse = min(len(self.trail.sightings), len(other.trail.sightings)) == 1
            return overall - _ALIKE_WITH_SURROUNDINGS - _GLIMPSE_MARGIN * is_glimpse if possible else -1
        # Within a scene the surroundings are the same for any two polyps, but the camera says where each one lies.
        strays = [_stray(*before, *after) for before in olds for after in news]
        if min(strays[0], np.median(strays)) < 1:
            return alike
        return alike - _ALIKE_ALONE if same_tint else -1


@dataclass(eq=False)
class Chain:
    """The trails that are taken for one lesion."""

    pieces: list[_Piece] = field(default_factory=list)
    seen: dict[int, Sighting] = field(default_factory=dict)
    """By frame."""
    looks: list[Look] = field(default_factory=list)

    @property
    def last_seconds(self) -> float:
        return max(piece.trail.sightings[-1].seconds for piece in self.pieces)

    def seen_beside(self, other: "Chain") -> bool:
        together = len(self.seen.keys() & other.seen.keys())
        return together > _MOSTLY_TOGETHER * min(len(self.seen), len(other.seen))

    def absorb(self, other: "Chain") -> None:
        """Where both have a mark in one frame, that of the longer chain stays."""
        shorter, longer = sorted((self.seen, other.seen), key=len)
        self.seen = shorter | longer
        self.pieces += other.pieces
        looks = [look for look in self.looks + other.looks if self.seen[look.sighting.index] is look.sighting]
        self.looks = best_looks(looks) or self.looks


class Joiner:
    """Takes trails as they end. Pixels are kept only for lesions that may still come back."""

    def __init__(self) -> None:
        self.open: list[Chain] = []

    def add(self, trail: Trail) -> None:
        described = trail.looks[: min(_DESCRIBED_VIEWS, 1 + len(trail.sightings) // _SIGHTINGS_A_VIEW)]
        piece = _Piece(replace(trail, looks=[]), _Likeness.of(described))
        new = Chain([piece], {seen.index: seen for seen in trail.sightings}, trail.looks)
        affinity = {chain: max(old.affinity(piece) for old in chain.pieces) for chain in self.open}
        for rank, chain in enumerate(sorted(self.open, key=lambda chain: -affinity[chain])):
            # A glimpse is too little evidence to tie two lesions together.
            may_bridge = rank == 0 or len(trail.sightings) >= _SIGHTINGS_A_VIEW
            if affinity[chain] > 0 and may_bridge and not new.seen_beside(chain):
                new.absorb(chain)
                self.open.remove(chain)
        self.open.append(new)

    def close_before(self, seconds: float) -> list[Chain]:
        """Remove and return the lesions that no trail which begins at that time or later can belong to."""
        gone = [chain for chain in self.open if seconds - chain.last_seconds > LONGEST_ABSENCE_S]
        self.open = [chain for chain in self.open if chain not in gone]
        return gone
