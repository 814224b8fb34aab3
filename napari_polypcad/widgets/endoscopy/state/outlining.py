"""The reader's changes to outlines and tracks."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtCore import QObject
from skimage.draw import ellipse

from napari_polypcad.endoscopy.analysis import refined
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.review import editing
from napari_polypcad.endoscopy.review.lesions import Lesion, Review
from napari_polypcad.endoscopy.video import follow_polyp
from napari_polypcad.endoscopy.view.crop import SMALLEST_POLYP_PX
from napari_polypcad.endoscopy.view.field import find_view
from napari_polypcad.endoscopy.view.region import Region
from napari_polypcad.widgets.endoscopy.state.history import History, Step
from napari_polypcad.widgets.jobs import Worker
from napari_polypcad.widgets.store_queue import StoreQueue


def _ellipse_in(box: np.ndarray) -> np.ndarray:
    start, stop = np.reshape(Region.of(box).box, (2, 2))
    inside = np.zeros(box.shape, bool)
    (row, column), (row_radius, column_radius) = (start + stop - 1) / 2, (stop - start) / 2
    inside[ellipse(row, column, row_radius, column_radius, box.shape)] = True
    return inside


class Outlining(QObject):
    def __init__(self, history: History) -> None:
        super().__init__(history)
        self.history, self.session = history, history.session
        self.refiner, self.follower = StoreQueue(self), Worker(self)
        self._to_follow: deque[tuple[Step, int]] = deque()
        for jobs in (self.refiner, self.follower):
            jobs.failed.connect(self.session.said)
        self.session.library.opened.connect(self.follower.cancel)

    def _put(self, mask: np.ndarray) -> tuple[Step, int] | None:
        """Outline a lesion in the frame on the screen, and select it."""
        session = self.session
        if not session.case or session.pixels is None:
            session.said.emit("The frame was still being analysed, so nothing was outlined.")
        elif np.count_nonzero(mask) < SMALLEST_POLYP_PX:
            session.said.emit("That is too small to be a polyp's outline.")
        else:
            edited, number = editing.outlined(session.case.shown, session.index, Region.of(mask))
            if step := self.history.do(lambda _: edited):
                session.select(number)
                return step, number
        return None

    def draw(self, mask: np.ndarray) -> None:
        if put := self._put(mask):
            self._follow_if_new(*put)

    def box(self, box: np.ndarray) -> None:
        """The lesion is there at once, as an ellipse, so that the next key can label it. Its true outline follows."""
        if put := self._put(_ellipse_in(box) if box.any() else box):
            self._refine(*put, box)

    def refine(self) -> None:
        session = self.session
        session.finishing.emit()
        if (lesion := session.lesion) and session.pixels is not None and session.index in lesion.outlines:
            rough = lesion.outlines[session.index].mask(session.pixels.shape)
            self._refine(self.history.begin(), lesion.number, rough)

    def _refine(self, step: Step, number: int, rough: np.ndarray) -> None:
        pixels, case = self.session.pixels, self.session.case
        assert pixels is not None and case is not None
        provisional = case.shown.lesions[number].outlines[step.index]

        def replaced(tight: np.ndarray, review: Review) -> Review:
            lesion = review.lesions.get(number)
            is_as_left = lesion is not None and lesion.outlines.get(step.index) == provisional
            return editing.reshaped(review, number, step.index, Region.of(tight)) if is_as_left else review

        def take(tight: np.ndarray) -> None:
            self.history.amend(step, partial(replaced, tight))
            self._follow_if_new(step, number)

        self.refiner.submit(lambda: refined(find_view(pixels), rough), take)

    def paint(self, numbers: np.ndarray) -> None:
        session = self.session
        known = set(session.case.shown.lesions) if session.case else set()
        if (step := self.history.do(partial(editing.painted, index=session.index, numbers=numbers))) and session.case:
            for number in session.case.shown.lesions.keys() - known:
                session.select(number)
                self._follow_if_new(step, number)

    def _lesion_at(self, step: Step, number: int) -> Lesion | None:
        case = self.session.library.cases.get(step.position) if step in self.history.done else None
        lesion = case.shown.lesions.get(number) if case and case.is_clip else None
        return lesion if lesion and step.index in lesion.outlines else None

    def _follow_if_new(self, step: Step, number: int) -> None:
        if (lesion := self._lesion_at(step, number)) and len(lesion.outlines) == 1:
            self._queue_following(step, number)

    def follow(self) -> None:
        """Follow the selected lesion from the frame on the screen, into frames that lack it."""
        self.session.finishing.emit()
        if (lesion := self.session.lesion) and self.session.index in lesion.outlines:
            self._queue_following(self.history.begin(), lesion.number)

    def _queue_following(self, step: Step, number: int) -> None:
        if not self.follower.busy:
            self._to_follow.clear()  # what is left was cancelled
        self._to_follow.append((step, number))
        self._follow_next()

    def _follow_next(self) -> None:
        library = self.session.library
        while self._to_follow and not self.follower.busy:
            step, number = self._to_follow.popleft()
            lesion, models = self._lesion_at(step, number), library.models
            if lesion and models and isinstance(clip := library.batch.sources[step.position], Clip):
                work = partial(follow_polyp, clip, step.index, lesion.outlines[step.index], models)
                self.follower.start(work, partial(self._take_followed, step, number))

    def _take_followed(self, step: Step, number: int, sightings: tuple) -> None:
        if self._lesion_at(step, number):
            self.history.amend(step, partial(editing.followed, number=number, sightings=sightings))
        self._follow_next()

    def _edit_selected(self, edit: Callable[[Review, int], Review]) -> Step | None:
        self.session.finishing.emit()
        if not (lesion := self.session.lesion):
            self.session.said.emit("Select a polyp first.")
            return None
        return self.history.do(lambda review: edit(review, lesion.number))

    def choose_key_frame(self) -> None:
        self._edit_selected(lambda review, number: editing.with_key_frame(review, number, self.session.index))

    def split(self) -> None:
        self._edit_selected(lambda review, number: editing.split(review, number, self.session.index))

    def merge(self, other: int | None = None) -> None:
        """With the lesion numbered `other`, or else with the polyp before."""
        session, lesion = self.session, self.session.lesion
        if other is None and lesion:
            earlier = [each for each in session.lesions_in_order() if each.span < lesion.span]
            other = next((each.number for each in reversed(earlier) if not each.rejected and not each.ignorable), None)
        if other is None:
            session.said.emit("Select a polyp that has another before it.")
        else:
            self._edit_selected(partial(editing.merged, other_number=other))
