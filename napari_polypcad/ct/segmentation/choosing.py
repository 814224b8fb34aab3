"""Decide which regions are colon. In doubt one is kept: small bowel costs a false mark, and lost colon a polyp.

1. Regions that open lumen joins, however narrowly, form a group, which is kept or left as one.
2. Wide and large groups are colon, unless one lies where only the stomach can.
3. Smaller groups are colon if they continue it: beyond a loose end, beside a narrow stretch, or below all of it.
4. So are the smallest right beside its wall: diverticula, and bubbles behind folds.
5. A group with no gas at all is colon if it is roomy, and leads from one piece of colon to another.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from napari_polypcad.ct.segmentation.regions import BOWEL, LUNG, Region, Regions
from napari_polypcad.errors import NoColonScan

COLON, STOMACH, SMALL_BOWEL = "colon", "stomach", "small bowel"

_WIDE_MM = 11.0
"""A core's depth beyond what small bowel reaches."""
_LARGE_ML = 20.0
"""Of gas. Undistended small bowel holds bubbles of a few millilitres."""
_BOWEL_MM = 5.5
"""A core's depth in the narrowest colon that is taken for one on its own."""
_TELLING_ML = 100.0
"""Less colon than this is too little to tell small bowel by, so that every pocket is kept."""
_MIN_SHARE_OF_LUNG = 0.1
"""With less gas in bowel than this, against lung, the scan is of the chest."""
_LUNG_TIP_VOXELS = 50
"""A small region with this much open contact with lung is lung."""

_LOOSE_END_MM = 50.0
"""The longest closed stretch, from a core's end, beyond which small pockets are looked for."""
_BEAD_GAP_MM = 25.0
"""The longest gap between the beads of gas in a narrow or collapsed stretch."""
_BESIDE_MM, _BESIDE_ML = 5.0, 1.0
"""A diverticulum lies within a wall's thickness of the lumen, and is small."""
_ROOMY_MM, _NARROW_FROM_MM = 6.0, 16.0
"""Lumen that is farther than the second from any core as deep as the first is a narrow stretch."""
_WHOLE_ML = 800.0
"""One piece with this much gas is taken for a whole colon."""
_FLOODED_CECUM_MM, _FLOODED_GAS_SHARE = 9.0, 0.1
"""A flooded cecum behind a fold has a deeper core than the ileum."""
_FLOODED_GAP_MM = 80.0
"""The longest closed stretch, from core to core, on either side of a piece that is full of fluid."""
_JOINT_MM = 30.0
"""A core's end this near to where it opens into another core is no loose end."""
_ASCENDING_MM, _ASCENDING_REACH_MM = 100.0, 50.0
"""The cecum is the end farthest right, with colon rising this far above it, within this reach sideways."""
_POINTS_A_GROUP, _THINNING = 40, 16
"""Distances are measured between some of the points of each surface."""

_UPPER_ABDOMEN_MM = 160
_FLEXURES_APART_MM = 170
_STOMACH_FROM_FLEXURES_MM = (70, 20)
_STOMACH_BELOW_TOP_MM = (120, 190)
"""Where the stomach's gas lies against a whole colon: from the right and left flexure, and its middle and lowest
point below the colon's top. Set on the real scans, with room to spare."""


@dataclass(frozen=True, eq=False)
class Group:
    members: list[Region]
    regions: Regions

    @cached_property
    def gas_ml(self) -> float:
        return sum(member.gas_ml for member in self.members)

    @property
    def radius_mm(self) -> float:
        return max(member.radius_mm for member in self.members)

    @cached_property
    def points(self) -> np.ndarray:
        """(n, 3) indices of some of its surface."""
        rim = np.concatenate([member.rim for member in self.members])
        return self.regions.indices(rim[:: int(np.clip(len(rim) // _POINTS_A_GROUP, 1, _THINNING))])


def _groups(regions: Regions) -> list[Group]:
    """The groups of bowel, those with most gas first."""
    count = max((member.label for member in regions.members), default=0) + 1
    lungs = [member.label for member in regions.members if member.kind == LUNG]
    met_lung = np.bincount(regions.meetings[np.isin(regions.meetings[:, 1], lungs), 0], minlength=count)
    bowel = {
        member.label: member
        for member in regions.members
        if member.kind == BOWEL
        and len(member.rim)
        and (met_lung[member.label] < _LUNG_TIP_VOXELS or member.gas_ml > _LARGE_ML)
    }
    joined = DisjointSet(bowel)
    for one, other in regions.joined_labels:
        if one in bowel and other in bowel:
            joined.merge(one, other)
    groups = [Group([bowel[label] for label in sorted(labels)], regions) for labels in joined.subsets()]
    return sorted(groups, key=lambda group: -group.gas_ml)


def _is_stomach(group: Group, largest: Group) -> bool:
    """A high pocket between the two flexures of a colon that is whole there has no place in that colon."""
    top = largest.points[:, 0].max()
    upper_x = largest.points[largest.points[:, 0] > top - _UPPER_ABDOMEN_MM, 2]
    if group is largest or np.ptp(upper_x) < _FLEXURES_APART_MM:
        return False
    z, _, x = group.points.mean(axis=0)
    from_right, from_left = _STOMACH_FROM_FLEXURES_MM
    middle_below, lowest_below = _STOMACH_BELOW_TOP_MM
    is_between = upper_x.min() + from_right < x < upper_x.max() - from_left
    is_high = z > top - middle_below and group.points[:, 0].min() > top - lowest_below
    if not (is_between and is_high):
        return False
    # If the colon stops up here, the pocket may be its splenic flexure, between two closed stretches.
    return bool((_loose_ends([largest], largest.regions)[:, 0] < top - lowest_below).all())


def _is_colon_by_itself(group: Group) -> bool:
    is_cut = any(member.is_cut for member in group.members)
    return group.radius_mm >= _WIDE_MM or group.gas_ml > _LARGE_ML or (is_cut and group.radius_mm >= _BOWEL_MM)


def _is_whole(colon: list[Group]) -> bool:
    return len(colon) == 1 and colon[0].gas_ml > _WHOLE_ML


def _without_ileum(colon: Group) -> Group:
    """A whole colon less its side branches that are narrow and full of fluid. A flooded stretch has gas beyond it."""
    branches = {
        member.label
        for member in colon.members
        if member.radius_mm < _FLOODED_CECUM_MM and member.gas_ml < _FLOODED_GAS_SHARE * member.ml
    }
    neighbours = {member.label: set[int]() for member in colon.members}
    for one, other in colon.regions.joined_labels:
        if one in neighbours and other in neighbours:
            neighbours[one].add(other)
    kept = set(neighbours)
    while tips := {label for label in branches & kept if len(neighbours[label] & kept) < 2}:
        kept -= tips
    return Group([member for member in colon.members if member.label in kept], colon.regions)


def _within(points: np.ndarray, others: np.ndarray, reach_mm: float) -> np.ndarray:
    """Which of `points` have one of `others` within reach."""
    tree = KDTree(others, balanced_tree=False, compact_nodes=False)
    return np.isfinite(tree.query(points, distance_upper_bound=reach_mm)[0])


def _loose_ends(colon: list[Group], regions: Regions) -> np.ndarray:
    """Where the colon stops, other than at the cecum: what continues that is ileum."""
    cored = {member.label: member.core for group in colon for member in group.members if member.core}
    joints = regions.meetings[np.isin(regions.meetings[:, :2], list(cored)).all(axis=1), 2]
    ends = np.concatenate([core.ends_mm for core in cored.values()] or [np.empty((0, 3), int)])
    ends = ends[~_within(ends, regions.indices(joints), _JOINT_MM)]
    if len(ends) == 0:
        return ends
    z, _, x = ends[rightmost := ends[:, 2].argmin()]
    points = np.concatenate([group.points for group in colon])
    has_colon_above = points[np.abs(points[:, 2] - x) < _ASCENDING_REACH_MM, 0].max(initial=0) > z + _ASCENDING_MM
    is_on_the_right = x < np.median(points[:, 2]) - _ASCENDING_REACH_MM / 2
    return np.delete(ends, rightmost, axis=0) if has_colon_above and is_on_the_right else ends


def _narrow_stretches(colon: list[Group]) -> np.ndarray:
    cores = [member.core for group in colon for member in group.members if member.core]
    # Only the outer layer of the roomy part can be nearest to a wall.
    layers = [core.cells_mm[(core.depth_mm >= _ROOMY_MM) & (core.depth_mm < _ROOMY_MM + 2)] for core in cores]
    roomy = np.concatenate([np.empty((0, 3), int), *layers])
    points = np.concatenate([group.points for group in colon])
    return points[~_within(points, roomy[::3], _NARROW_FROM_MM)]


def _may_be_rectum(group: Group, colon_points: np.ndarray) -> bool:
    """No small bowel lies below the rectum, so a roomy pocket there is colon, however far it is from the rest."""
    return bool(group.radius_mm >= _BOWEL_MM and group.points[:, 0].min() < colon_points[:, 0].min())


def _continuations(colon: list[Group], others: list[Group], regions: Regions) -> list[Group]:
    """Those of `others` that steps 3 and 4 make colon."""
    points = np.concatenate([group.points for group in others])
    owners = np.repeat(np.arange(len(others)), [len(group.points) for group in others])
    colon_points = np.concatenate([group.points for group in colon])
    is_kept = np.zeros(len(others), bool)
    reached = _within(points, _loose_ends(colon, regions), _LOOSE_END_MM)
    reached |= np.array([_may_be_rectum(group, colon_points) for group in others])[owners]
    # In a whole colon, what lies beside a narrow part lies beside the ileum or the rectal tube.
    if not _is_whole(colon):
        reached |= _within(points, _narrow_stretches(colon), _BEAD_GAP_MM)
    while len(fresh := np.unique(owners[reached & ~is_kept[owners]])):
        is_kept[fresh] = True
        reached = _within(points, points[np.isin(owners, fresh)], _BEAD_GAP_MM)
    beside = owners[_within(points, colon_points, _BESIDE_MM)]
    is_kept[[n for n in np.unique(beside) if sum(member.ml for member in others[n].members) < _BESIDE_ML]] = True
    return [group for group, kept in zip(others, is_kept, strict=True) if kept]


def _links_two_pieces(group: Group, loose_ends: list[np.ndarray]) -> bool:
    """Whether each end of its widest core lies near a different piece of colon, of which the loose ends are given."""
    cores = [member.core for member in group.members if member.core]
    widest = max(cores, key=lambda core: core.depth_mm.max())
    is_reached = [_within(widest.ends_mm, ends, _FLOODED_GAP_MM) for ends in loose_ends]
    return any(one[0] and other[1] for one, other in itertools.permutations(is_reached, 2))


def _flooded_pieces(colon: list[Group], flooded: list[Group], regions: Regions) -> list[Group]:
    """Those of `flooded` that step 5 makes colon."""
    pieces = [group for group in colon if group.radius_mm >= _BOWEL_MM]
    loose_ends = [_loose_ends([piece], regions) for piece in pieces]
    return [group for group in flooded if _links_two_pieces(group, loose_ends)]


def choose_colon(regions: Regions) -> tuple[dict[int, str], list[Group]]:
    """What each region of bowel is taken for (COLON, STOMACH or SMALL_BOWEL, by label), and the colon's groups.

    Raises
    ------
    NoColonScan
        If there is no gas as wide as a bowel, or next to none beside the lungs.
    """
    every_group = _groups(regions)
    groups = [group for group in every_group if group.gas_ml > 0]
    flooded = [group for group in every_group if group.gas_ml == 0 and group.radius_mm >= _BOWEL_MM]
    bowels = [group for group in groups if group.radius_mm >= _BOWEL_MM or group.gas_ml > _LARGE_ML / 2]
    lung_ml = sum(member.gas_ml for member in regions.members if member.kind == LUNG)
    if sum(group.gas_ml for group in bowels) < _MIN_SHARE_OF_LUNG * lung_ml:
        raise NoColonScan("No colon was found: the gas in this scan is lung.")
    if not bowels:
        raise NoColonScan("No colon was found: the body holds no pocket of gas as wide as a bowel.")

    stomach = [group for group in bowels if _is_stomach(group, bowels[0])]
    bowels = [group for group in bowels if group not in stomach]
    colon = [group for group in bowels if _is_colon_by_itself(group)]
    if sum(group.gas_ml for group in colon) < _TELLING_ML:
        colon = [group for group in groups if group not in stomach and group.gas_ml > _BESIDE_ML] or bowels
    others = [group for group in groups if group not in colon and group not in stomach]
    if _is_whole(colon):
        colon = [_without_ileum(colon[0])]
    if others:
        colon += _continuations(colon, others, regions)
    colon += _flooded_pieces(colon, flooded, regions)
    organs: dict[int, str] = {}
    for organ, its_groups in ((SMALL_BOWEL, groups + flooded), (STOMACH, stomach), (COLON, colon)):
        organs |= {member.label: organ for group in its_groups for member in group.members}
    return organs, colon
