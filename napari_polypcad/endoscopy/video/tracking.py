"""Following marks from frame to frame by their place, with the camera's motion taken out."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from napari_polypcad.endoscopy.analysis import Box
from napari_polypcad.endoscopy.video.camera import Pose
from napari_polypcad.endoscopy.view.field import View
from napari_polypcad.endoscopy.view.region import Region

LONGEST_GAP_S = 0.5
"""After this a mark's place says too little, and its looks must tell whether it has come back."""

_DRIFT_PER_S = 1.0  # how fast the search round a lost mark widens, in its own sizes
_MAX_GROWTH = 2.0  # strict, since one polyp listed twice is better than two listed as one
_RECENT = 5  # sightings, whose median size is a mark's size
_MOMENT_S = 0.2  # views closer in time than this are the same view
_KEPT_VIEWS = 8
_IMPOSSIBLE = 1e6


@dataclass(frozen=True, slots=True)
class Sighting:
    """A polyp's outline in one frame of a clip."""

    index: int
    seconds: float
    region: Region
    confidence: float = 1.0
    merit: float = 0.0
    """How good a view of the polyp this is; more is better."""

    @property
    def box(self) -> Box:
        return self.region.box

    @property
    def centre(self) -> complex:
        """Column + i·row."""
        return complex(self.box[1] + self.box[3], self.box[0] + self.box[2]) / 2

    @property
    def size(self) -> float:
        return float(np.sqrt((self.box[2] - self.box[0]) * (self.box[3] - self.box[1])))


@dataclass(frozen=True, eq=False)
class Look:
    """A sighting with its pixels."""

    sighting: Sighting
    view: View
    mask: np.ndarray


def best_looks(looks: list[Look]) -> list[Look]:
    """The best few, each of another moment, the best first."""
    kept: list[Look] = []
    for look in sorted(looks, key=lambda look: -look.sighting.merit):
        if all(abs(look.sighting.seconds - other.sighting.seconds) >= _MOMENT_S for other in kept):
            kept.append(look)
    return kept[:_KEPT_VIEWS]


def displacement(old: Sighting, old_pose: Pose, new: Sighting, new_pose: Pose) -> float:
    """How far `new` lies from where `old` should now be, in pixels. The poses must be of one scene.

    The endoscopist keeps a polyp in the middle while the wall slides past, so standing still counts too.
    """
    moved = new.centre - old.centre
    return min(abs(moved), abs(moved - (new_pose.offset - old_pose.offset)))


@dataclass(eq=False)
class Trail:
    """A mark that was followed without a break."""

    sightings: list[Sighting] = field(default_factory=list)
    poses: list[Pose] = field(default_factory=list)
    looks: list[Look] = field(default_factory=list)
    """The best views, with their pixels."""

    def mismatch(self, new: Sighting, pose: Pose) -> float:
        """The cost of taking `new` for this mark."""
        last = self.sightings[-1]
        gap = new.seconds - last.seconds
        reach = min(new.size, last.size) * (1 + _DRIFT_PER_S * gap)
        moved = displacement(last, self.poses[-1], new, pose) / reach
        usual_size = np.median([seen.size for seen in self.sightings[-_RECENT:]])
        grown = abs(np.log(new.size / usual_size)) / np.log(_MAX_GROWTH)
        return moved + grown + gap / LONGEST_GAP_S if max(moved, grown) < 1 else _IMPOSSIBLE


class Tracker:
    def __init__(self) -> None:
        self.open: list[Trail] = []

    def close(self, seconds: float, pose: Pose) -> list[Trail]:
        """Remove and return the trails that cannot go on at that time and in that scene."""
        lost = [
            trail
            for trail in self.open
            if seconds - trail.sightings[-1].seconds > LONGEST_GAP_S or trail.poses[-1].scene != pose.scene
        ]
        self.open = [trail for trail in self.open if trail not in lost]
        return lost

    def follow(self, looks: list[Look], pose: Pose) -> None:
        """Add one frame's marks, each to the trail that it fits best or to a new one."""
        costs = np.array([[trail.mismatch(look.sighting, pose) for trail in self.open] for look in looks])
        costs = costs.reshape(len(looks), len(self.open))
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        matched = {new: self.open[old] for new, old in pairs if costs[new, old] < _IMPOSSIBLE}
        for new, look in enumerate(looks):
            if (trail := matched.get(new)) is None:
                self.open.append(trail := Trail())
            trail.sightings.append(look.sighting)
            trail.poses.append(pose)
            trail.looks = best_looks([*trail.looks, look])
