"""A frame or clip as one reader sees it: what the models found, with the reader's work laid over it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from napari_polypcad.endoscopy.analysis import NO_POLYP, Models, judge
from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC, UNCERTAIN_BAND, Prediction, label_of
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.outlining.quality import find_flaw
from napari_polypcad.endoscopy.review import store
from napari_polypcad.endoscopy.review.lesions import CORRECTED, UNSURE, Lesion, Review, Views
from napari_polypcad.endoscopy.review.matching import Change, same_lesion, with_proposals
from napari_polypcad.endoscopy.review.migration import joined_to_tracks
from napari_polypcad.endoscopy.review.searches import Search, read_frame
from napari_polypcad.endoscopy.sources.finding import Source
from napari_polypcad.endoscopy.video import classify_views
from napari_polypcad.endoscopy.view.field import find_view
from napari_polypcad.errors import InputError


@dataclass(frozen=True)
class Viewpoint:
    """Who is reading, and how results are put to them."""

    reader: str
    band: tuple[float, float] = UNCERTAIN_BAND
    """Between these probabilities the model's call is 'uncertain'."""
    blinded: bool = False
    """Other readers' work is hidden."""


@dataclass(frozen=True, eq=False)
class Case:
    source: Source
    search: Search
    viewpoint: Viewpoint
    reviews: Mapping[str, Review] = field(default_factory=dict)
    """As stored, by reader."""
    predictions: Mapping[Views, Prediction | None] = field(default_factory=dict)
    """For outlines that are not the search's."""

    @property
    def is_clip(self) -> bool:
        return isinstance(self.source, Clip)

    @property
    def review(self) -> Review:
        return self.reviews.get(self.viewpoint.reader, Review())

    @property
    def others(self) -> dict[str, Review]:
        """The other readers' reviews, unless they are hidden."""
        names = [] if self.viewpoint.blinded else sorted(self.reviews.keys() - {self.viewpoint.reader})
        return {name: self.reviews[name] for name in names}

    @cached_property
    def shown(self) -> Review:
        """The reader's lesions, then the models', then those that only other readers have found."""
        is_closed = bool(self.review.whole_frames) and not self.is_clip
        shown = with_proposals(self.review, () if is_closed else self.search.lesions)
        for other in self.others.values():
            found = [lesion for lesion in other.lesions.values() if not lesion.rejected]
            new = [each for each in found if not any(same_lesion(each, known) for known in shown.lesions.values())]
            shown = with_proposals(shown, [lesion.unreviewed() for lesion in new])
        return shown

    @property
    def lesions(self) -> list[Lesion]:
        return list(self.shown.lesions.values())

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(note for note in self.search.notes if note != NO_POLYP or not self.lesions)

    def prediction(self, lesion: Lesion) -> Prediction | None:
        views = lesion.classified_from
        return self.search.predictions.get(views) or self.predictions.get(views)

    def call(self, lesion: Lesion) -> str | None:
        """The model's class for a lesion, which may be 'uncertain'."""
        prediction = self.prediction(lesion)
        return label_of(prediction.p_neoplastic, self.viewpoint.band) if prediction else None

    @cached_property
    def unclassified(self) -> list[Lesion]:
        """The lesions whose outlines the classifier has yet to see."""
        wanted = (lesion for lesion in self.lesions if not lesion.ignorable and not lesion.rejected)
        known = {*self.search.predictions, *self.predictions}
        return [lesion for lesion in wanted if lesion.classified_from not in known]

    def others_labels(self, lesion: Lesion) -> dict[str, str]:
        """What the other readers have said of this place."""
        return {
            name: theirs.label
            for name, review in self.others.items()
            for theirs in review.lesions.values()
            if theirs.label and same_lesion(theirs, lesion)
        }

    @cached_property
    def done(self) -> bool:
        """Whether the reader has been through it, and has left no lesion without a label."""
        is_known = self.search.done or self.review.complete
        has_work = self.review.accepted or bool(self.review.lesions)
        return is_known and has_work and not any(lesion.awaits_label for lesion in self.lesions)

    def disagrees(self, lesion: Lesion) -> bool:
        """Whether the reader gave the other class, rejected a mark that was not doubted, or added the polyp."""
        if lesion.label in (None, UNSURE):
            return False
        if lesion.rejected:
            return lesion.doubt is None
        if {lesion.label, self.call(lesion)} == {NEOPLASTIC, NON_NEOPLASTIC}:
            return True
        is_drawn = self.search.done and lesion.origin == CORRECTED
        return is_drawn and not any(same_lesion(lesion, found) for found in self.search.lesions)

    def change_to(self, edited: Review) -> Change:
        """The step from what is shown to `edited`."""
        lesions = edited.lesions.values()
        has_work = edited.accepted or any(lesion.touched for lesion in lesions)
        is_known = self.search.done or self.review.complete
        complete = is_known and has_work and all(lesion.touched or lesion.ignorable for lesion in lesions)
        return Change(self.shown, replace(edited, complete=complete))

    def changed(self, change: Change) -> "Case":
        """With the step made, but not yet stored."""
        return replace(self, reviews={**self.reviews, self.viewpoint.reader: change.applied_to(self.review)})


def open_case(source: Source, search: Search, viewpoint: Viewpoint) -> Case:
    """Read the stored reviews of a source."""
    case = Case(source, search, viewpoint, store.load_reviews(search.subject))
    if not (case.review.loose and search.done):
        return case
    join = partial(joined_to_tracks, tracks=search.lesions)
    reviews = {**case.reviews, viewpoint.reader: join(case.review)}
    with suppress(InputError):  # a read-only store is joined anew each time
        reviews = store.update_review(search.subject, viewpoint.reader, lambda old: join(old) if old.loose else old)
    return replace(case, reviews=reviews)


def save_change(case: Case, change: Change) -> dict[str, Review]:
    """Store a step, on top of whatever other windows have stored. Returns each reader's review."""
    return store.update_review(case.search.subject, case.viewpoint.reader, change.applied_to)


def training_frames(review: Review) -> set[int]:
    """The frames that a reader has vouched for: each lesion's key frame, and those that they drew."""
    vouched = (index for lesion in review.lesions.values() for index in (lesion.key_index, *lesion.drawn))
    return {*vouched, *review.whole_frames}


def keep_views(case: Case) -> None:
    """Keep the reviewed frames for training, which then needs none of the files."""
    wanted = training_frames(case.review) if case.is_clip else {0}
    for index in sorted(wanted - store.kept_views(case.search.subject).keys()):
        store.keep_view(case.search.subject, case.source, index, find_view(read_frame(case.source, index)))


def classify(case: Case, models: Models, lesions: Sequence[Lesion]) -> dict[Views, Prediction | None]:
    """The case's `predictions`, with those for `lesions` added."""
    predictions, source = dict(case.predictions), case.source
    if isinstance(source, Clip):
        for views in (lesion.classified_from for lesion in lesions):
            predictions[views] = classify_views(source, dict(views), models)
    elif lesions:
        view = find_view(source.read())
        flaw = find_flaw(view)
        for lesion in lesions:
            outlines = lesion.outlines[0].mask(view.frame_shape).astype("uint8")
            (polyp,) = judge(view, flaw, outlines, lesion.origin, models.classifier).polyps
            predictions[lesion.classified_from] = polyp.prediction
    return predictions
