"""Following polyps from frame to frame, by their boxes."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from napari_polypcad.endoscopy.analysis import Box
from napari_polypcad.endoscopy.view.region import Region

LONGEST_GAP_S = 1.0

_DRIFT_PER_S = 1.5  # how fast the search round a lost polyp widens, in its own sizes
_MAX_GROWTH = 2.0  # strict, since one polyp listed twice is better than two listed as one
_COASTING_S = 0.2  # for how long a lost polyp is assumed to keep its speed
_IMPOSSIBLE = 1e6


@dataclass(frozen=True, slots=True)
class Sighting:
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
        return complex(self.box[1] + self.box[3], self.box[0] + self.box[2]) / 2

    @property
    def size(self) -> float:
        return float(np.sqrt((self.box[2] - self.box[0]) * (self.box[3] - self.box[1])))


@dataclass(eq=False)
class Trail:
    sightings: list[Sighting] = field(default_factory=list)

    def mismatch(self, new: Sighting) -> float:
        """The cost of taking `new` for this polyp."""
        earlier, last = self.sightings[-3:][0], self.sightings[-1]
        gap = new.seconds - last.seconds
        speed = (last.centre - earlier.centre) / max(last.seconds - earlier.seconds, 1e-3)
        distance = min(abs(new.centre - last.centre - speed * ahead) for ahead in (0, min(gap, _COASTING_S)))
        moved = distance / (min(new.size, last.size) * (1 + _DRIFT_PER_S * gap))
        usual_size = np.median([seen.size for seen in self.sightings[-5:]])
        grown = abs(np.log(new.size / usual_size)) / np.log(_MAX_GROWTH)
        return (moved + grown + gap / LONGEST_GAP_S) / 2 if max(moved, grown) < 1 else _IMPOSSIBLE


class Tracker:
    def __init__(self) -> None:
        self.open: list[Trail] = []

    def close_before(self, seconds: float) -> list[Trail]:
        """Remove and return the trails that have been lost for too long by then."""
        lost = [trail for trail in self.open if seconds - trail.sightings[-1].seconds > LONGEST_GAP_S]
        self.open = [trail for trail in self.open if trail not in lost]
        return lost

    def follow(self, sightings: list[Sighting]) -> list[Trail]:
        """Add one frame's sightings, and return the trail that each went to."""
        costs = np.array([[trail.mismatch(new) for trail in self.open] for new in sightings])
        costs = costs.reshape(len(sightings), len(self.open))
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        matched = {new: self.open[old] for new, old in pairs if costs[new, old] < _IMPOSSIBLE}
        trails = [matched.get(new) or Trail() for new in range(len(sightings))]
        for trail, sighting in zip(trails, sightings, strict=True):
            if not trail.sightings:
                self.open.append(trail)
            trail.sightings.append(sighting)
        return trails
