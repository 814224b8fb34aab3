"""The reader's verdicts. A key is never dropped: it is applied, kept for its frame, or refused with a message."""

from dataclasses import replace
from functools import partial

from qtpy.QtCore import QObject

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.review.editing import labelled
from napari_polypcad.endoscopy.review.lesions import Review
from napari_polypcad.widgets.endoscopy.state.history import History


class Labelling(QObject):
    def __init__(self, history: History) -> None:
        super().__init__(history)
        self.history, self.session = history, history.session
        self.waiting: dict[int, str] = {}
        """Labels that were given before their frame's result was shown, by position."""
        self.session.library.changed.connect(self._deliver)

    def label(self, label: str, *, toggle: bool = False) -> None:
        """Label the selected lesion. With `toggle` its own label is taken back; without, the next one is selected."""
        session = self.session
        session.finishing.emit()
        if session.source is None:
            return
        if not isinstance(session.source, Clip) and (session.case is None or session.pixels is None):
            self._keep(label)
        elif session.case is None or (lesion := session.lesion) is None:
            name = session.source.path.name
            session.warned.emit(f"Nothing was labelled {label} in {name}, since no polyp is outlined there.")
        else:
            own = None if toggle and lesion.label == label else label
            self.history.do(partial(labelled, number=lesion.number, label=own))
            if not toggle and not session.case.is_clip:
                self._select_unlabelled()

    def _select_unlabelled(self) -> None:
        if lesion := next((each for each in self.session.lesions_in_order() if each.awaits_label), None):
            self.session.select(lesion.number)

    def _keep(self, label: str) -> None:
        session = self.session
        if (earlier := self.waiting.get(session.position)) not in (None, label):
            session.said.emit(f"The label {label} replaces {earlier}, which was waiting for this frame's result.")
        self.waiting[session.position] = label
        session.owed = list(self.waiting)
        session.changed.emit()
        self._deliver(session.position)

    def _deliver(self, position: int) -> None:
        """Only where there is one polyp can the key have meant no other."""
        session, library = self.session, self.session.library
        case, error = library.ready(position), library.errors.get(position)
        if position not in self.waiting or not (case or error):
            return
        label, name = self.waiting.pop(position), library.batch.sources[position].path.name
        session.owed = list(self.waiting)
        polyps = [each for each in case.lesions if not each.ignorable and not each.rejected] if case else []
        if len(polyps) == 1:
            self.history.do(partial(labelled, number=polyps[0].number, label=label), position)
        else:
            cause = error or (f"It has {len(polyps)} polyps." if polyps else "No polyp was found in it.")
            session.warned.emit(f"{name} was not labelled {label}: the key came before its result. {cause}")

    def settle(self) -> None:
        """Apply the waiting keys now, before the files are closed."""
        self.session.finishing.emit()
        for position in list(self.waiting):
            self.session.library.load_now(position)

    def _is_labelled_ahead(self) -> bool:
        """Whether the reader gave their own class before the picture came. The result may have come before either."""
        session = self.session
        if session.position in self.waiting:
            return True
        case = session.case
        if case is None or case.is_clip or session.pixels is not None:
            return False
        return any(lesion.label for lesion in case.lesions)

    def accept(self) -> None:
        """Take the model's class where the reader gave none, and go on.

        In a frame this covers every polyp, and says that none is missing. In a clip it covers the selected one.
        """
        session = self.session
        session.finishing.emit()
        if session.source is None:
            return
        if self._is_labelled_ahead():
            session.next_unreviewed()
            return
        if not (case := session.case) or session.pixels is None or not (case.search.done or session.lesion):
            session.warned.emit(f"{session.source.path.name} was not accepted, since its result was not on the screen.")
            return
        covered = [each for each in case.lesions if not case.is_clip or each.number == session.selected]
        calls = {lesion.number: case.call(lesion) for lesion in covered if lesion.awaits_label}
        undecided = [number for number, call in calls.items() if call not in (NEOPLASTIC, NON_NEOPLASTIC)]

        def accepted(review: Review) -> Review:
            for number in calls.keys() - undecided:
                review = labelled(review, number, calls[number])
            is_finished = case.search.done and not any(lesion.awaits_label for lesion in review.lesions.values())
            return replace(review, accepted=True) if is_finished else review

        self.history.do(accepted)
        if undecided:
            session.select(undecided[0])
            is_pending = any(lesion.number == undecided[0] for lesion in case.unclassified)
            state = "is still being classified" if is_pending else "has no class from the model, so it needs yours"
            session.said.emit(f"Polyp {undecided[0]} {state}.")
        else:
            session.next_unreviewed()

    def reset(self) -> None:
        """Withdraw all of the reader's work on this frame or clip."""
        self.session.finishing.emit()
        if self.session.case and self.session.case.review != Review():
            self.history.do(lambda _: Review())
