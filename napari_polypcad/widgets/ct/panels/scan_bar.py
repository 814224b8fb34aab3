"""Opening scans and choosing among them. napari's CT layers say which scans are open."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import napari
from napari.layers import Layer
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QMenu, QWidget

from napari_polypcad.ct.reading import ScanSource, UnknownSpacing
from napari_polypcad.ct.review.membership import find_again
from napari_polypcad.ct.review.store import ScanRecord
from napari_polypcad.ct.scan import Scan
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.controls import button, choice, delayed
from napari_polypcad.widgets.ct.keys import KEYS
from napari_polypcad.widgets.ct.panels.past_reviews import PastReviews
from napari_polypcad.widgets.ct.panels.review.readers_dialog import ReadersDialog
from napari_polypcad.widgets.ct.reader import (
    MAX_OPEN_SCANS,
    METADATA_KEY,
    Loaded,
    Plan,
    SpacingNeeded,
    ct_layers,
    load_demo,
    load_paths,
    load_plan,
    plan_for,
)
from napari_polypcad.widgets.ct.spacing import SpacingDialog
from napari_polypcad.widgets.ct.state.open_scan import Arrival, OpenScan, bring_in
from napari_polypcad.widgets.ct.state.session import Session
from napari_polypcad.widgets.jobs import Worker

Load = Callable[[Progress], list[Loaded] | SpacingNeeded]


def _read_again(records: Sequence[ScanRecord], progress: Progress) -> list[Loaded]:
    """The first of a study's other positions that is in reach."""
    for record in records:
        if found := find_again(record, progress):
            return [Loaded(found[0], found[1].description, found[1])]
    return []


class ScanBar(QWidget):
    opened = Signal()
    """Scans have arrived."""
    worklist_wanted = Signal(list)
    """With the paths that hold many studies; with none, the user is to be asked for a folder."""
    summary_wanted = Signal()

    def __init__(self, viewer: napari.Viewer, session: Session) -> None:
        super().__init__()
        self.viewer, self.session = viewer, session
        self.reader, self.adopter = Worker(self), Worker(self)
        self.spacing_dialog: SpacingDialog | None = None
        self._options: list[OpenScan | ScanSource] = []
        self._known: list[Loaded] = []
        self._wanted_source: ScanSource | None = None
        """The series that the reader chose from the list, to be shown when it has been read."""
        self._sync = delayed(self, self._adopt_layers)
        tooltip = "Open a scan, a study or a folder of studies. You can also drop them on the window."
        opener = button("Open", tooltip, lambda: None)
        self.menu = QMenu(self)
        self.menu.aboutToShow.connect(self.fill_menu)
        opener.setMenu(self.menu)
        self.scans = choice((), f"The scan that is shown; {KEYS['other scan']} goes to the other one")
        self.scans.setPlaceholderText("No scan")
        self.scans.activated.connect(self._on_choice)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(opener)
        layout.addWidget(self.scans, 1)
        for worker in (self.reader, self.adopter):
            worker.failed.connect(session.said)
        viewer.layers.events.inserted.connect(self._on_layers)
        viewer.layers.events.removed.connect(self._on_layers)
        session.scan_changed.connect(self._list_scans)
        self._on_layers()

    @property
    def busy(self) -> bool:
        return self.reader.busy or self.adopter.busy or self._sync.isActive()

    def release(self) -> None:
        self.viewer.layers.events.inserted.disconnect(self._on_layers)
        self.viewer.layers.events.removed.disconnect(self._on_layers)

    def fill_menu(self) -> None:
        menu, session = self.menu, self.session
        menu.clear()
        menu.addAction("Files or zips…", self._ask_files)
        menu.addAction("DICOM folder…", self._ask_folder)
        menu.addAction("Worklist (folder of studies)…", lambda: self.worklist_wanted.emit([]))
        menu.addAction("Generated demo", self.open_demo)
        menu.addSeparator()
        menu.addAction("Past reviews…", self.show_past_reviews)
        menu.addAction("Readers…", lambda: ReadersDialog.opened(self, session))
        menu.addAction("Summary of reviews…", lambda: self.summary_wanted.emit())
        menu.addSeparator()
        if session.active and (source := session.active.source):
            menu.addAction("State this scan's spacing or orientation…", partial(self._restate, source))
        if session.position and session.other and (session.objection or session.position.record.linked_keys):
            menu.addAction("These two scans are not one study", partial(session.declare_one_patient, are_one=False))

    def _ask_files(self) -> None:
        if names := QFileDialog.getOpenFileNames(self, "Open one scan or two")[0]:
            self.open_paths([Path(name) for name in names])

    def _ask_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Open a DICOM folder"):
            self.open_paths([Path(name)])

    def show_past_reviews(self) -> PastReviews:
        dialog = PastReviews(self, self.session.readers.name, self.open_sources)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.show()
        return dialog

    def open_paths(self, paths: list[Path]) -> None:
        self._open(partial(load_paths, paths), if_many=partial(self.worklist_wanted.emit, paths))

    def open_sources(self, sources: Sequence[ScanSource], scans: Sequence[Scan] | None = None) -> None:
        """Open one study, and search what has not been searched. `scans`, if given, are `sources` as read already."""

        def load(progress: Progress) -> list[Loaded] | SpacingNeeded:
            if scans:
                loaded = [Loaded(scan, each.description, each) for scan, each in zip(scans, sources, strict=True)]
            elif isinstance(outcome := load_plan(plan_for(sources), progress), SpacingNeeded):
                return outcome
            else:
                loaded = outcome
            return [replace(each, search_at_once=True) for each in loaded[:MAX_OPEN_SCANS]]

        self._open(load)

    def open_demo(self) -> None:
        self._open(load_demo)

    def _open(self, load: Load, keep: Loaded | None = None, if_many: Callable[[], None] | None = None) -> None:
        """What is open stays until the new scans have been read, and `keep` stays after that."""

        def done(loaded: list[Loaded] | SpacingNeeded) -> None:
            if isinstance(loaded, SpacingNeeded):
                self._ask_spacing(loaded.plan, loaded.source, loaded.question, keep)
            elif loaded:
                self._replace_layers(loaded, keep)
            elif if_many:
                if_many()

        self.session.said.emit("")
        self.reader.start(load, done)

    def _replace_layers(self, loaded: list[Loaded], keep: Loaded | None) -> None:
        """napari takes most of a second to replace a layer, so old ones are refilled. Reviews are fetched meanwhile."""
        kept = [scan for scan in self.session.scans if scan.loaded is keep]
        self._fetch(loaded, kept)
        if kept != self.session.scans:
            self.session.set_scans(kept)  # first, so that no old mark is ever shown on a new scan
        spare = [layer for layer in ct_layers(self.viewer) if not (kept and layer.metadata[METADATA_KEY] is keep)]
        refillable = [layer for layer in spare if layer.source.path is None]  # a dropped one names its file for good
        for each in loaded:
            if refillable:
                spare.remove(layer := refillable.pop(0))
                each.refill(layer)
            else:
                self.viewer.add_layer(Layer.create(*each.layer_data()))
        for layer in spare:
            self.viewer.layers.remove(layer)
        self._sync.stop()
        self._known = [layer.metadata[METADATA_KEY] for layer in ct_layers(self.viewer)]

    def _fetch(self, fresh: list[Loaded], kept: list[OpenScan]) -> None:
        self.adopter.start(partial(bring_in, fresh, kept), partial(self._welcome, kept))

    def _ask_spacing(
        self, plan: Plan, source: ScanSource, question: UnknownSpacing | None, keep: Loaded | None
    ) -> None:
        self.spacing_dialog = dialog = SpacingDialog(self, source, question)
        dialog.accepted.connect(lambda: self._open(partial(load_plan, plan.replacing(source, dialog.source)), keep))
        dialog.open()

    def _restate(self, source: ScanSource) -> None:
        other = self.session.other
        self._ask_spacing(Plan((source,)), source, None, other.loaded if other else None)

    def _on_layers(self) -> None:
        if [layer.metadata[METADATA_KEY] for layer in ct_layers(self.viewer)] != self._known:
            self._sync.start(0)

    def _adopt_layers(self) -> None:
        for surplus in ct_layers(self.viewer)[:-MAX_OPEN_SCANS]:
            self.viewer.layers.remove(surplus)
        self._sync.stop()
        self._known = list(dict.fromkeys(layer.metadata[METADATA_KEY] for layer in ct_layers(self.viewer)))
        kept = [scan for scan in self.session.scans if scan.loaded in self._known]
        fresh = [each for each in self._known if each not in [scan.loaded for scan in kept]]
        self.adopter.cancel()
        if kept != self.session.scans:
            self.session.set_scans(kept)
        if fresh:
            self._fetch(fresh, kept)

    def _welcome(self, kept: list[OpenScan], arrival: Arrival) -> None:
        session = self.session
        session.set_scans(kept, arrival)
        for layer in ct_layers(self.viewer):
            if layer.metadata[METADATA_KEY] not in [scan.loaded for scan in session.scans]:
                self.viewer.layers.remove(layer)  # a copy of an open scan
        for scan in arrival.scans:
            if scan.source and scan.source == self._wanted_source and scan is not session.active:
                session.activate(scan)
        self._wanted_source = None
        self.opened.emit()
        # A study's other position follows by itself, and is searched if its cached detection is gone.
        is_begun = any(scan.loaded.search_at_once or session.position_of(scan).is_searched for scan in session.scans)
        if is_begun:
            session.searches.detect_unsearched()
        positions = session.study.acquisitions if session.study else []
        closed = [position.record for position in positions if position.scan is None]
        if closed and arrival.scans and len(session.scans) < MAX_OPEN_SCANS:
            self._open(partial(_read_again, closed), session.scans[0].loaded)

    def _list_scans(self) -> None:
        scans = self.session.scans
        offered = [source for scan in scans for source in scan.loaded.offered]
        closed = [source for source in offered if source not in [scan.source for scan in scans]]
        self._options = [*scans, *(source for n, source in enumerate(closed) if source not in closed[:n])]
        self.scans.clear()
        for option in self._options:
            self.scans.addItem(_named(option) if isinstance(option, OpenScan) else f"Open {option.description}")
        self.scans.setCurrentIndex(scans.index(self.session.active) if self.session.active else -1)

    def _on_choice(self, index: int) -> None:
        chosen, active = self._options[index], self.session.active
        if isinstance(chosen, OpenScan):
            self.session.activate(chosen)
        elif active:
            self._list_scans()
            self._wanted_source = chosen
            self._open(partial(load_plan, Plan((chosen,), active.loaded.offered)), active.loaded)


def _named(scan: OpenScan) -> str:
    posture = scan.scan.position
    return f"{posture.capitalize()}: {scan.name}" if posture and posture not in scan.name.lower() else scan.name
