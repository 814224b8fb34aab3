"""A label belongs to a place: which lesions are the same, whichever model, window or reader outlined them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from napari_polypcad.endoscopy.review.lesions import Details, Lesion, Review
from napari_polypcad.endoscopy.view.region import Region

_SAME_PLACE = 0.3  # of the smaller outline; polyps that touch share far less, and a poor outline of one shares more
_SAMPLED_FRAMES = 9  # of those that two tracks share


def shared_pixels(first: Region, second: Region) -> int:
    start, stop = np.maximum(first.box[:2], second.box[:2]), np.minimum(first.box[2:], second.box[2:])
    if (start >= stop).any():
        return 0

    def common_part(region: Region) -> np.ndarray:
        (row0, column0), (row1, column1) = start - region.box[:2], stop - region.box[:2]
        return region.pixels[row0:row1, column0:column1]

    return int(np.count_nonzero(common_part(first) & common_part(second)))


def same_place(first: Region, second: Region) -> bool:
    if first == second:
        return True
    shared = shared_pixels(first, second)
    return shared > 0 and shared >= _SAME_PLACE * min(first.pixels.sum(), second.pixels.sum())


def same_lesion(first: Lesion, second: Lesion) -> bool:
    """Whether they lie in the same place in at least half of the frames that show both."""
    if first.span[0] > second.span[1] or second.span[0] > first.span[1]:
        return False
    both = sorted(first.outlines.keys() & second.outlines.keys())
    sample = both[:: len(both) // _SAMPLED_FRAMES + 1]
    agreeing = sum(same_place(first.outlines[index], second.outlines[index]) for index in sample)
    return agreeing > 0 and 2 * agreeing >= len(sample)


def extended(lesion: Lesion, track: Lesion, indices: Iterable[int]) -> Lesion:
    """`lesion` with the track's outlines in those frames, except where the reader drew or erased it."""
    new = [index for index in indices if index not in lesion.outlines and index not in lesion.drawn]
    outlines = {index: track.outlines[index] for index in new} | dict(lesion.outlines)
    merits = {index: track.merits[index] for index in new if index in track.merits} | dict(lesion.merits)
    return replace(lesion, outlines=outlines, merits=merits) if new else lesion


def _frames_apart(lesion: Lesion, index: int) -> int:
    first, last = lesion.span
    return max(first - index, index - last, 0)


def with_proposals(review: Review, proposals: Iterable[Lesion]) -> Review:
    """The reader's lesions, and those of `proposals` that lie elsewhere.

    A proposal that is one of the reader's lesions, but lasts longer, lengthens it. A rejection is not stretched so
    over more frames than it covers, since the reader has not seen those and they may show a polyp.
    """
    lesions, own, elsewhere = dict(review.lesions), list(review.lesions), []
    for proposal in proposals:
        partners = [lesions[number] for number in own if same_lesion(lesions[number], proposal)]
        rest = set(proposal.outlines).difference(*(partner.outlines for partner in partners))
        if not partners:
            elsewhere.append(proposal)
        elif all(partner.rejected for partner in partners) and 2 * len(rest) > len(proposal.outlines):
            views = tuple(index for index in proposal.views if index in rest) or (min(rest),)
            elsewhere.append(replace(proposal, outlines={at: proposal.outlines[at] for at in rest}, views=views))
        else:
            nearest = {index: min(partners, key=lambda each: _frames_apart(each, index)) for index in rest}
            for partner in partners:
                indices = (index for index in rest if nearest[index] is partner)
                lesions[partner.number] = extended(partner, proposal, indices)
    highest = max([0, *lesions, *(proposal.number for proposal in elsewhere)])
    for proposal in elsewhere:
        if proposal.number in lesions:
            highest += 1
            proposal = replace(proposal, number=highest)
        lesions[proposal.number] = proposal
    return replace(review, lesions=dict(sorted(lesions.items())))


def _merged(before: Any, after: Any, stored: Any) -> Any:
    """`stored`, with whatever differs between `before` and `after` taken from `after`."""
    if before == after:
        return stored
    if isinstance(stored, Lesion | Details):
        values = (vars(before), vars(after), vars(stored))
        return type(stored)(*(_merged(*(each[part.name] for each in values)) for part in fields(stored)))
    if isinstance(stored, Mapping):
        kept = {key: value for key, value in stored.items() if key in after or key not in before}
        return kept | {key: value for key, value in after.items() if before.get(key) != value}
    if isinstance(stored, frozenset):
        return (stored - (before - after)) | (after - before)
    return after


def _merged_lesion(before: Lesion, after: Lesion, stored: Lesion) -> Lesion:
    lesion = _merged(before, after, stored)
    # A view may lie in a frame that only a proposal had added, or that another window has erased.
    missing = {at: after.outlines[at] for at in lesion.views if at in after.outlines and at not in lesion.outlines}
    outlines = (lesion.outlines | missing) if missing else lesion.outlines or after.outlines
    views = tuple(index for index in lesion.views if index in outlines) or (min(outlines),)
    return replace(lesion, number=stored.number, outlines=outlines, views=views)


@dataclass(frozen=True)
class Change:
    """One step of a reader's work, as the review that was shown before and after it, proposals included."""

    before: Review
    after: Review

    @property
    def reversed(self) -> "Change":
        return Change(self.after, self.before)

    @property
    def numbers(self) -> list[int]:
        """Of the lesions that it adds, alters or removes."""
        before, after = self.before.lesions, self.after.lesions
        return sorted(number for number in {*before, *after} if before.get(number) != after.get(number))

    def applied_to(self, stored: Review) -> Review:
        """The stored review with this step in it, and with whatever another window has done meanwhile."""
        flags = {
            part.name: _merged(*(getattr(each, part.name) for each in (self.before, self.after, stored)))
            for part in fields(Review)
            if part.name != "lesions"
        }
        result = Review(stored.lesions, **flags)
        for number in self.numbers:
            old, new = self.before.lesions.get(number), self.after.lesions.get(number)
            partner = self._stored_version(old or self.after.lesions[number], stored)
            if new and partner:
                new = _merged_lesion(old or replace(partner.unreviewed(), number=number), new, partner)
            elif new and number in result.lesions:  # another window gave this number to another polyp
                new = replace(new, number=max(result.unused_number, self.after.unused_number))
            kept = [new] if new and new.touched else []
            result = result.with_lesions(*kept, without=[partner.number] if partner else [])
        return result

    def _stored_version(self, lesion: Lesion, stored: Review) -> Lesion | None:
        """Lesions that this window shows under another number are other polyps, even if they overlap."""
        shown = {number for number, each in self.before.lesions.items() if each.touched} - {lesion.number}
        candidates = [each for each in stored.lesions.values() if each.number not in shown]
        candidates.sort(key=lambda each: each.number != lesion.number)
        return next((each for each in candidates if same_lesion(each, lesion)), None)
