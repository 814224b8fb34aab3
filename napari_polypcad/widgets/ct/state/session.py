"""What one widget has open and what its reader has chosen. Panels and layers are views of this."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from napari_polypcad.ct.colon.linking import Link, link_centrelines
from napari_polypcad.ct.model.scoring import Model, load_model
from napari_polypcad.ct.review import pairing, retraining
from napari_polypcad.ct.review.entries import MarkRow, came_and_went
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.scan_review import Edit, History
from napari_polypcad.ct.settings import DEFAULTS, Settings
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.ct.state.open_scan import OpenScan, SearchResult
from napari_polypcad.widgets.jobs import Worker

_LOOK_FOR_OTHER_WINDOWS_MS = 1500


class Session(QObject):
    scan_changed = Signal()
    """Another scan is active, or its detection is new."""
    entries_changed = Signal()
    current_changed = Signal()
    said = Signal(str)
    """An error for the reader; empty clears it."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.scans: list[OpenScan] = []
        self.active: OpenScan | None = None
        self.current: MarkRow | None = None
        self.order: Callable[[], list[MarkRow]] = list
        """The entries as the gallery lists them."""
        self.changes: tuple[list[MarkRow], list[MarkRow]] = [], []
        """The flagged marks that came and went with the last change of settings or model."""
        self.links: dict[OpenScan, Link] = {}
        self.history = History()
        self.worker = Worker(self)
        self.worker.failed.connect(self.said)
        self.model_name, self.model = "default", load_model()
        self.model_warning = ""
        try:
            self.model = load_model(chosen := retraining.chosen_model_name())
            self.model_name = chosen
        except InputError as error:
            self.model_warning = f"{error} The shipped model is used."
        self._watch = QTimer(self)
        self._watch.timeout.connect(self.refresh)
        self._watch.start(_LOOK_FOR_OTHER_WINDOWS_MS)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turn bad input, or a store that cannot be written, into a message."""
        try:
            yield
        except InputError as error:
            self.said.emit(str(error))

    @property
    def other(self) -> OpenScan | None:
        return next((scan for scan in self.scans if scan is not self.active), None)

    @property
    def partner(self) -> OpenScan | None:
        """The other scan, if it is of the same study and both are searched."""
        other = self.other
        is_ready = self.active and other and self.active.detection and other.detection
        return other if is_ready and self.active and other and not pairing.objection(self.active, other) else None

    @property
    def study(self) -> list[OpenScan]:
        return self.scans if self.partner else [self.active] if self.active else []

    @property
    def settings(self) -> Settings:
        return self.active.detection.settings if self.active and self.active.detection else DEFAULTS

    def changes_in_words(self) -> str:
        came, went = (
            ", ".join(f"{entry.name} ({entry.size_mm:.0f} mm)" for entry in side[:4])
            + (f" and {len(side) - 4} more" if len(side) > 4 else "")
            for side in self.changes
        )
        return (f"\nCame: {came}" if came else "") + (f"\nWent: {went}" if went else "")

    def link(self) -> Link | None:
        if not (self.active and (partner := self.partner)):
            return None
        if self.active not in self.links:
            self.links[self.active] = link_centrelines(self.active.found.centreline, partner.found.centreline)
        return self.links[self.active]

    def current_pair(self) -> pairing.Pair | None:
        if not (self.active and self.current and (partner := self.partner) and (link := self.link())):
            return None
        return next((pair for pair in pairing.pairs(self.active, partner, link) if pair.own is self.current), None)

    def set_scans(self, scans: list[OpenScan], active: OpenScan | None) -> None:
        for closed in set(self.scans) - set(scans):
            self.history.forget(closed)
        self.scans, self.links = scans, {}
        self.activate(active)

    def activate(self, scan: OpenScan | None, entry: MarkRow | None = None) -> None:
        self.active, self.current, self.changes = scan, None, ([], [])
        self.scan_changed.emit()
        self.entries_changed.emit()
        self.select(entry or self.first_waiting())

    def first_waiting(self) -> MarkRow | None:
        """The first listed entry without a verdict, or else the first."""
        return min(self.order(), key=lambda entry: entry.mark.verdict != Verdict.NONE, default=None)

    def select(self, entry: MarkRow | None) -> None:
        self.current = entry
        self.current_changed.emit()

    def step(self, by: int) -> None:
        listed = self.order()
        self.select(
            listed[(listed.index(self.current) + by) % len(listed)] if self.current in listed else self.first_waiting()
        )

    def renew_entries(self) -> None:
        """Entries are made anew on every change, so the current one is looked up again by its mark or place."""
        if self.active and (before := self.current):
            near = (
                e
                for e in self.active.entries
                if np.linalg.norm(e.centre_lps_mm - before.centre_lps_mm) < 2 + before.size_mm / 2
            )
            self.current = self.active.entry(before.mark.id) or next(near, None)
        self.entries_changed.emit()

    def refresh(self) -> None:
        with self.reporting():
            if any([scan.refresh() for scan in self.scans]):
                self.renew_entries()

    def apply(self, *edits: Edit) -> bool:
        try:
            self.history.apply(*edits)
        except InputError as error:
            self.said.emit(f"NOT SAVED. {error}")
            return False
        self.said.emit("")
        self.renew_entries()
        return True

    def edit(self, **fields: Any) -> bool:
        return bool(self.active and self.current and self.apply(Edit(self.active, self.current, fields)))

    def judge(self, verdict: Verdict, reason: str = "") -> None:
        """Give the current entry its verdict, and go on to the next that has none."""
        listed = self.order()
        place = listed.index(self.current) if self.current in listed else -1
        waiting = [e.mark.id for e in listed[place + 1 :] + listed[: max(place, 0)] if e.mark.verdict == Verdict.NONE]
        size = {"size_mm": self.current.candidate.size_mm} if self.current and self.current.candidate else {}
        is_first = self.current and self.current.mark.verdict == Verdict.NONE
        if self.edit(verdict=verdict, reason=reason, **(size if is_first else {})) and waiting and self.active:
            self.select(self.active.entry(waiting[0]))

    def add_polyp(self, lps_mm: np.ndarray) -> None:
        if self.active and self.active.detection:
            entry = self.active.entry_for_new_polyp(lps_mm)
            added = {} if entry in self.active.entries else {"added": True}
            if self.apply(Edit(self.active, entry, {"verdict": Verdict.POLYP, "reason": "", **added})):
                self.select(self.active.entry(entry.mark.id))

    def _go_back_or_forth(self, move: Callable[[], Edit | None]) -> None:
        with self.reporting():
            if edit := move():
                scan = next(scan for scan in self.scans if scan is edit.reading)
                if scan is not self.active:
                    self.activate(scan)
                self.renew_entries()
                self.select(scan.entry(edit.entry.mark.id) or self.current)

    def undo(self) -> None:
        self._go_back_or_forth(self.history.undo)

    def redo(self) -> None:
        self._go_back_or_forth(self.history.redo)

    def use_model(self, which: str) -> None:
        """Switch, for this window and later ones, and rank the active scan again."""
        with self.reporting():
            self.model, self.model_name, self.model_warning = retraining.choose_model(which), which, ""
            if self.active and self.active.detection:
                self.detect(self.settings)

    def set_operating_point(self, settings: Settings) -> None:
        if self.active and self.active.detection:
            before = self.active.entries
            with self.reporting():
                self.active.set_fact("operating_point", asdict(settings.operating_point))
            self.changes = came_and_went(before, self.active.entries)
            self.renew_entries()

    def detect(self, settings: Settings | None = None, scan: OpenScan | None = None) -> None:
        """Search a scan, and then the other open one if that was never searched."""
        if (target := scan or self.active) is None:
            return
        model: Model = self.model
        chosen = settings or self.settings

        def work(progress: Progress) -> SearchResult:
            prefix = "" if scan is None else "Second scan: "
            return target.detect(chosen, model, lambda stage, fraction: progress(prefix + stage, fraction))

        self.said.emit("")
        self.worker.start(work, lambda outcome: self._take(target, outcome))

    def _take(self, scan: OpenScan, outcome: SearchResult) -> None:
        before, is_first = scan.entries, scan.detection is None
        scan.take(outcome)
        self.links = {}
        if scan is not self.active:
            self.entries_changed.emit()
        elif is_first:
            self.activate(scan)
        else:
            self.changes = came_and_went(before, scan.entries)
            self.scan_changed.emit()
            self.renew_entries()
            self.select(self.current or self.first_waiting())
        if waiting := [each for each in self.scans if each.detection is None]:
            self.detect(DEFAULTS, waiting[0])
