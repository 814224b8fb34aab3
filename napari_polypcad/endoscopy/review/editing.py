"""What a reader can do to a review. Each function takes the review that is shown, and returns the new one."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_polypcad.endoscopy.review.lesions import CORRECTED, NOT_A_POLYP, Details, Lesion, Review
from napari_polypcad.endoscopy.review.matching import same_place, shared_pixels
from napari_polypcad.endoscopy.video.tracking import Sighting
from napari_polypcad.endoscopy.view.crop import SMALLEST_POLYP_PX
from napari_polypcad.endoscopy.view.region import Region
from napari_polypcad.errors import InputError

_VIEWS = 5  # as many as the search classifies a track from


def _with_best_views(lesion: Lesion, first: Iterable[int] = ()) -> Lesion:
    """Its views are `first`, then the frames that the reader drew, then those of the highest merit."""
    by_merit = sorted(lesion.outlines, key=lambda index: -lesion.merits.get(index, 0))
    ranked = dict.fromkeys([*first, *sorted(lesion.drawn), *by_merit])
    return replace(lesion, views=tuple(index for index in ranked if index in lesion.outlines)[:_VIEWS])


def labelled(review: Review, number: int, label: str | None) -> Review:
    """A lesion has one label, whichever of its frames is on the screen."""
    return review.with_lesions(replace(review.lesions[number], label=label))


def described(review: Review, number: int, details: Details) -> Review:
    return review.with_lesions(replace(review.lesions[number], details=details))


def _redrawn(lesion: Lesion, index: int, region: Region) -> Lesion:
    label = None if lesion.rejected else lesion.label
    outlines = {**lesion.outlines, index: region}
    changed = replace(lesion, outlines=outlines, drawn=lesion.drawn | {index}, origin=CORRECTED, label=label)
    return _with_best_views(changed, lesion.views[:1])


def _erased(lesion: Lesion, index: int) -> Lesion:
    outlines = {at: region for at, region in lesion.outlines.items() if at != index}
    if not outlines:  # the place is kept, or the model would propose it again
        return replace(lesion, label=NOT_A_POLYP)
    return _with_best_views(replace(lesion, outlines=outlines, drawn=lesion.drawn | {index}), lesion.views)


def _new_lesion(number: int, index: int, region: Region) -> Lesion:
    return Lesion(number, {index: region}, (index,), CORRECTED, drawn=frozenset([index]))


def outlined(review: Review, index: int, region: Region) -> tuple[Review, int]:
    """Put an outline into a frame, and return its lesion's number too.

    It replaces the outlines in its place, and keeps the number and label of the one that it covers most.
    """
    covered = [lesion for lesion in review.seen_in(index) if same_place(lesion.outlines[index], region)]
    if not covered:
        return review.with_lesions(_new_lesion(review.unused_number, index, region)), review.unused_number
    covered.sort(key=lambda lesion: (lesion.rejected, -shared_pixels(lesion.outlines[index], region)))
    kept, *others = covered
    shortened = [_erased(lesion, index) for lesion in others if len(lesion.outlines) > 1]
    gone = [lesion.number for lesion in others]
    return review.with_lesions(_redrawn(kept, index, region), *shortened, without=gone), kept.number


def reshaped(review: Review, number: int, index: int, region: Region) -> Review:
    """Give a lesion another outline in one frame, and keep its label."""
    lesion = review.lesions[number]
    return review.with_lesions(replace(_redrawn(lesion, index, region), label=lesion.label))


def _pieces(mask: np.ndarray) -> list[Region]:
    """Largest first, with holes filled and without specks."""
    parts, _ = ndimage.label(mask, np.ones((3, 3)))
    sizes = np.bincount(parts.ravel())
    pieces = []
    for part, place in sorted(enumerate(ndimage.find_objects(parts), 1), key=lambda found: -sizes[found[0]]):
        piece = np.zeros(mask.shape, bool)
        piece[place] = ndimage.binary_fill_holes(parts[place] == part)
        if np.count_nonzero(piece[place]) >= SMALLEST_POLYP_PX:
            pieces.append(Region.of(piece))
    return pieces


def painted(review: Review, index: int, numbers: np.ndarray) -> Review:
    """Take a frame's numbered outlines as the reader painted them. Each separate piece is a lesion of its own."""
    before = review.numbers(index, numbers.shape)
    changed = before != numbers
    for number in np.setdiff1d(np.union1d(before[changed], numbers[changed]), [0]).tolist():
        pieces, lesion = _pieces(numbers == number), review.lesions.get(number)
        if lesion and pieces:
            review = review.with_lesions(_redrawn(lesion, index, pieces.pop(0)))
        elif lesion and index in lesion.outlines:
            review = review.with_lesions(_erased(lesion, index))
        for piece in pieces:
            review = review.with_lesions(_new_lesion(review.unused_number, index, piece))
    return review


def followed(review: Review, number: int, sightings: Iterable[Sighting]) -> Review:
    """Lengthen a lesion by the frames in which it was followed, except where another of the reader's lies."""
    lesion = review.lesions[number]
    others = [each for each in review.lesions.values() if each.touched and each is not lesion]
    outlines, merits = dict(lesion.outlines), dict(lesion.merits)
    for seen in sightings:
        taken = (each.outlines[seen.index] for each in others if seen.index in each.outlines)
        if seen.index not in lesion.drawn and not any(same_place(region, seen.region) for region in taken):
            outlines[seen.index], merits[seen.index] = seen.region, seen.merit
    return review.with_lesions(_with_best_views(replace(lesion, outlines=outlines, merits=merits), lesion.views))


def with_key_frame(review: Review, number: int, index: int) -> Review:
    lesion = review.lesions[number]
    if index not in lesion.outlines:
        raise InputError(f"Polyp {number} has no outline in this frame, so this cannot be its key frame.")
    return review.with_lesions(_with_best_views(replace(lesion, arranged=True), [index, *lesion.views]))


def split(review: Review, number: int, index: int) -> Review:
    """From frame `index` on, the lesion is a new one. The part with the key frame keeps the label and details."""
    lesion = review.lesions[number]
    first, last = lesion.span
    if not first < index <= last:
        raise InputError(f"To split polyp {number}, go to the frame within it at which the other polyp begins.")

    def part(new_number: int, indices: set[int]) -> Lesion:
        source = lesion if lesion.key_index in indices else lesion.unreviewed()
        outlines = {at: lesion.outlines[at] for at in sorted(indices)}
        merits = {at: merit for at, merit in lesion.merits.items() if at in indices}
        piece = replace(source, number=new_number, outlines=outlines, merits=merits, drawn=lesion.drawn & indices)
        return _with_best_views(replace(piece, arranged=True), lesion.views)

    earlier = {at for at in lesion.outlines if at < index}
    return review.with_lesions(part(number, earlier), part(review.unused_number, set(lesion.outlines) - earlier))


def _union(first: Region, second: Region) -> Region:
    shape = tuple(np.maximum(first.box[2:], second.box[2:]))
    return Region.of(first.mask(shape) | second.mask(shape))


def _agreed(what: str, first: object, second: object) -> object:
    if first and second and first != second:
        raise InputError(f"The two differ in {what} ({first} and {second}); make them agree, then merge.")
    return first or second


def _joined_outlines(first: Mapping[int, Region], second: Mapping[int, Region]) -> dict[int, Region]:
    both = {index: _union(first[index], second[index]) for index in first.keys() & second.keys()}
    return dict(sorted({**first, **second, **both}.items()))


def merged(review: Review, number: int, other_number: int) -> Review:
    """Make two lesions one, with the lower number. They must not contradict each other."""
    kept, other = (review.lesions[each] for each in sorted((number, other_number)))
    _agreed("label", kept.label, other.label)
    comment = "; ".join(dict.fromkeys(each.details.comment for each in (kept, other) if each.details.comment))
    details = {
        name: _agreed(name.removesuffix("_mm"), value, getattr(other.details, name))
        for name, value in vars(kept.details).items()
        if name != "comment"
    }
    lesion = replace(
        kept,
        outlines=_joined_outlines(kept.outlines, other.outlines),
        merits={**other.merits, **kept.merits},
        origin=CORRECTED if other.origin == CORRECTED else kept.origin,
        drawn=kept.drawn | other.drawn,
        arranged=True,
        label=kept.label or other.label,
        details=replace(Details(comment=comment), **details),  # type: ignore[arg-type]
    )
    chosen_key = [each.key_index for each in (kept, other) if each.arranged]
    return review.with_lesions(_with_best_views(lesion, chosen_key[:1]), without=[other.number])
