"""Searching the open scans: the model, the settings, and what the last change of either did to the list."""

from functools import partial
from typing import TYPE_CHECKING

from napari_polypcad.ct.model.scoring import Model, load_model
from napari_polypcad.ct.review import changes, retraining
from napari_polypcad.ct.review.rows import MarkRow, came_and_went, counterparts
from napari_polypcad.ct.settings import Settings
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.ct.state.open_scan import OpenScan, SearchResult
from napari_polypcad.widgets.jobs import Worker

if TYPE_CHECKING:
    from napari_polypcad.widgets.ct.state.session import Session

_NAMED_AT_MOST = 4


def _in_words(rows: list[MarkRow]) -> str:
    named = ", ".join(f"{row.name} ({row.extent_mm:.0f} mm)" for row in rows[:_NAMED_AT_MOST])
    return named + (f" and {len(rows) - _NAMED_AT_MOST} more" if len(rows) > _NAMED_AT_MOST else "")


def _chosen_model() -> tuple[str, Model | None, str]:
    """Its name, the model, and why it cannot be used."""
    try:
        name = retraining.chosen_model_name()
        return name, load_model(name), ""
    except InputError as error:
        return "", None, f"{error} The shipped model is used."


class Searches:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.worker = Worker(session)
        self.worker.failed.connect(session.said)
        self.model_name, self.model, self.model_warning = "default", load_model(), ""
        self.came: list[MarkRow] = []
        self.went: list[MarkRow] = []
        """The flagged rows that came and went with the last change of settings or model."""
        self._rows_before: list[MarkRow] = []
        session.ledger.queue.submit(_chosen_model, lambda chosen: self._take_model(*chosen))

    def _take_model(self, name: str, model: Model | None, warning: str = "") -> None:
        if model:
            self.model_name, self.model = name, model
        self.model_warning = warning
        self._session.model_changed.emit()

    def use_model(self, which: str) -> None:
        """Switch, for this window and later ones, and rank the active scan again."""

        def done(model: Model) -> None:
            self._take_model(which, model)
            if self._session.active and self._session.active.detection:
                self.detect()

        self._session.run_on_store(partial(retraining.choose_model, which), done)

    def forget_changes(self) -> None:
        self.came, self.went, self._rows_before = [], [], []

    def changes_in_words(self) -> str:
        sides = {"Came": self.came, "Went": self.went}
        return "".join(f"\n{name}: {_in_words(rows)}" for name, rows in sides.items() if rows)

    def before(self, row: MarkRow) -> MarkRow | None:
        """The row that the same candidate had before the last change of settings or model."""
        return counterparts(self._rows_before, [row]).get(row)

    def _note_changes(self, before: list[MarkRow]) -> None:
        if position := self._session.position:
            self._rows_before = before
            self.came, self.went = came_and_went(before, position.rows)

    def set_operating_point(self, settings: Settings) -> None:
        if (position := self._session.position) and position.detection:
            self._session.enter(changes.operating(position, settings.operating_point), show=False)
            self._note_changes(position.rows)
            self._session.show_rows()

    def detect(self, settings: Settings | None = None, scan: OpenScan | None = None) -> None:
        """Search a scan, by default the active one with its own settings; then the other, if it never was."""
        if (target := scan or self._session.active) is None:
            return
        position, model = self._session.position_of(target), self.model
        wanted = settings or position.settings
        prefix = "" if target is self._session.active else "Second scan: "

        def work(progress: Progress) -> SearchResult:
            # Each reader has their own operating point, so the detection that they share holds none.
            shared = changes.without_operating_point(wanted)
            return target.search(shared, model, lambda stage, fraction: progress(prefix + stage, fraction))

        if wanted.operating_point != position.settings.operating_point:
            self._session.enter(changes.operating(position, wanted.operating_point))
        self._session.said.emit("")
        self.worker.start(work, partial(self._take, target))

    def detect_unsearched(self) -> None:
        waiting = [scan for scan in self._session.scans if scan.detection is None]
        if waiting and not self.worker.busy:
            self.detect(scan=self._session.active if self._session.active in waiting else waiting[0])

    def _take(self, scan: OpenScan, result: SearchResult) -> None:
        session = self._session
        before, is_first = session.position_of(scan).rows, scan.detection is None
        scan.take(result)
        session.enter(changes.tuning(scan.key, result.detection.settings), show=False)
        if scan is not session.active:
            session.show_rows()
        elif is_first:
            session.activate(scan)
        else:
            self._note_changes(before)
            session.show_rows(is_new_search=True)
        self.detect_unsearched()
