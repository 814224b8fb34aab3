"""Every change to the labels goes through here, so that each can be undone, in whichever frame it was made."""

from collections.abc import Callable
from dataclasses import dataclass, field

from qtpy.QtCore import QObject, Signal

from napari_polypcad.endoscopy.review.lesions import Review
from napari_polypcad.endoscopy.review.matching import Change
from napari_polypcad.errors import InputError
from napari_polypcad.widgets.endoscopy.state.session import Session

Edit = Callable[[Review], Review]


@dataclass(eq=False)
class Step:
    """One action of the reader's. Work that it starts, such as refining a box, adds its change later."""

    position: int
    index: int
    changes: list[Change] = field(default_factory=list)


class History(QObject):
    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.session = session
        self.done: list[Step] = []
        self.undone: list[Step] = []
        session.library.opened.connect(self.forget)

    def forget(self) -> None:
        self.done, self.undone = [], []
        self.changed.emit()

    def _made(self, position: int, edit: Edit) -> Change | None:
        if not (case := self.session.library.cases.get(position)):
            return None
        try:
            edited = edit(case.shown)
        except InputError as error:
            self.session.said.emit(str(error))
            return None
        if edited == case.shown:
            return None
        self.session.saver.apply(position, change := case.change_to(edited))
        return change

    def do(self, edit: Edit, position: int | None = None) -> Step | None:
        """Edit the review on the screen, or at `position`. None if that changes nothing, or is refused."""
        session = self.session
        position = session.position if position is None else position
        if position == session.position:
            session.said.emit("")
        if not (change := self._made(position, edit)):
            return None
        step = self.begin(position)
        step.changes.append(change)
        return step

    def begin(self, position: int | None = None) -> Step:
        """A step with no change yet."""
        is_here = position in (None, self.session.position)
        step = Step(self.session.position, self.session.index) if is_here else Step(position or 0, 0)
        self.done.append(step)
        self.undone.clear()
        self.changed.emit()
        return step

    def amend(self, step: Step, edit: Edit) -> bool:
        """Add to a step, unless it has been undone."""
        change = self._made(step.position, edit) if step in self.done else None
        if change:
            step.changes.append(change)
        return change is not None

    def undo(self) -> None:
        self.session.finishing.emit()
        if self.done:
            self._replay(self.done, self.undone, [change.reversed for change in reversed(self.done[-1].changes)])
        else:
            self.session.said.emit("There is nothing to undo.")

    def redo(self) -> None:
        self.session.finishing.emit()
        if self.undone:
            self._replay(self.undone, self.done, self.undone[-1].changes)

    def _replay(self, source: list[Step], target: list[Step], changes: list[Change]) -> None:
        """Go to the step's frame, so that the reader sees what changes."""
        session, step = self.session, source[-1]
        session.go_to(step.position, step.index)
        if step.position not in session.library.cases:
            session.said.emit("The frame is still being opened; try again.")
            return
        for change in changes:
            session.saver.apply(step.position, change)
        target.append(source.pop())
        session.go_to(step.position, step.index, next((at for change in changes for at in change.numbers), None))
        self.changed.emit()
