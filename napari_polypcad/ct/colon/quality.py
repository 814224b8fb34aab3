"""How well each segment can be read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.colon.segments import SEGMENTS

COLLAPSED_BELOW_MM = 3.0
"""A radius. Such a lumen cannot show a polyp."""
_COLLAPSED_STRETCH_MM = 20
"""A stretch this long can hide a polyp of 10 mm."""
_TAPER_MM, _FOLD_MM = 10, 5
"""Both ends of a colon taper, and a shorter narrowing is where folds nearly meet."""
_HIDING_SHARE = 0.15
"""A pool that covers this much of a segment's wall is some 10 mm deep in places."""
_LOCATED_SHARE = 0.5


@dataclass(frozen=True)
class SegmentQuality:
    segment: str
    length_mm: int
    width_mm: float
    """The median diameter of the largest ball that fits."""
    fluid_share: float
    collapsed_mm: int
    unimaged_mm: int
    untagged_share: float = 0.0
    """Of its wall: what lies under untagged fluid."""
    is_located: bool = True
    """False if it is not known where this segment is, so that its numbers mean nothing."""

    @property
    def seen_share(self) -> float:
        """Of its wall: what was searched."""
        if not (self.is_located and self.length_mm):
            return 0.0
        return max(1 - (self.collapsed_mm + self.unimaged_mm) / self.length_mm - self.untagged_share, 0.0)

    @property
    def is_readable(self) -> bool:
        return not self.limitations()

    def limitations(self) -> list[str]:
        """A phrase for each thing that could hide a polyp of 10 mm."""
        if not (self.is_located and self.length_mm):
            return ["not identified"]
        phrases = []
        if self.collapsed_mm + self.unimaged_mm >= _COLLAPSED_STRETCH_MM:
            lost = (self.collapsed_mm, "collapsed"), (self.unimaged_mm, "not imaged")
            phrases += [f"{mm} mm {why}" for mm, why in lost if mm]
        if self.untagged_share >= _HIDING_SHARE:
            phrases.append(f"{self.untagged_share:.0%} of the wall under untagged fluid")
        return phrases

    def cells(self) -> list[str]:
        """A row under HEADER."""
        if not (self.is_located and self.length_mm):
            return [self.segment, "not identified", "", "", ""]
        return [
            self.segment,
            f"{self.length_mm} mm",
            f"{self.width_mm:.0f} mm",
            f"{self.fluid_share:.0%}",
            ", ".join(self.limitations()),
        ]


HEADER = ("Segment", "Length", "Width", "Fluid", "Hidden")


def is_collapsed(centreline: Centreline) -> np.ndarray:
    narrow = (centreline.radius_mm < COLLAPSED_BELOW_MM) & centreline.imaged
    narrow[:_TAPER_MM] = narrow[-_TAPER_MM:] = False
    return ndimage.binary_opening(narrow, np.ones(_FOLD_MM))


def segment_quality(centreline: Centreline, borders_mm: Sequence[float]) -> list[SegmentQuality]:
    """A row for each of the six segments. Borders other than the centreline's own are a reader's, and are trusted."""
    edges = [0, *(round(border) for border in borders_mm), len(centreline.radius_mm)]
    collapsed = is_collapsed(centreline)
    by_reader = tuple(borders_mm) != centreline.borders_mm
    return [
        SegmentQuality(
            segment=name,
            length_mm=len(radii := centreline.radius_mm[part]),
            width_mm=2 * float(np.median(radii)) if len(radii) else 0.0,
            fluid_share=float(centreline.fluid_ml[part].sum() / max(centreline.lumen_ml[part].sum(), 1e-9)),
            collapsed_mm=int(collapsed[part].sum()),
            unimaged_mm=int(np.sum(~centreline.imaged[part])),
            untagged_share=float(centreline.untagged_share[part].sum() / max(len(radii), 1)),
            is_located=by_reader or bool(centreline.segment_known[part].sum() > _LOCATED_SHARE * len(radii)),
        )
        for name, part in zip(SEGMENTS, map(slice, edges[:-1], edges[1:]), strict=True)
    ]


def hidden_stretches(centreline: Centreline) -> tuple[str, ...]:
    """A note for the reader if part of the colon is collapsed."""
    if not centreline.is_colonography:
        return ()
    lengths_mm = Counter[str]()
    for row in segment_quality(centreline, centreline.borders_mm):
        lengths_mm[row.segment if row.is_located else "colon"] += row.collapsed_mm
    where = [f"{mm} mm of the {name}" for name, mm in lengths_mm.items() if mm >= _COLLAPSED_STRETCH_MM]
    return (f"Collapsed or filled, so not searched: about {', '.join(where)}.",) if where else ()
