"""The CT colonography widget: the list and its panels in the dock, and the workstation in the window's middle."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QScrollArea, QTabWidget, QWidget

from napari_polypcad.widgets.controls import button
from napari_polypcad.widgets.ct.canvas.canvas_pane import CanvasPane
from napari_polypcad.widgets.ct.canvas.layers import Layers
from napari_polypcad.widgets.ct.canvas.stage import Stage
from napari_polypcad.widgets.ct.keys import KEYS, REPEATING
from napari_polypcad.widgets.ct.panels.colon_panel import ColonPanel
from napari_polypcad.widgets.ct.panels.notices import Notices, PatientLine
from napari_polypcad.widgets.ct.panels.report_panel import ReportPanel
from napari_polypcad.widgets.ct.panels.review.panel import ReviewPanel
from napari_polypcad.widgets.ct.panels.scan_bar import ScanBar
from napari_polypcad.widgets.ct.panels.tuning_panel import TuningPanel
from napari_polypcad.widgets.ct.panels.why_panel import WhyPanel
from napari_polypcad.widgets.ct.reader import ct_layers
from napari_polypcad.widgets.ct.state.display import Layout, Tool
from napari_polypcad.widgets.ct.state.fly_through import FlyThrough
from napari_polypcad.widgets.ct.state.focus import Focus
from napari_polypcad.widgets.ct.state.scenery import Scenery
from napari_polypcad.widgets.ct.state.session import Session
from napari_polypcad.widgets.ct.views.board import Workstation
from napari_polypcad.widgets.ct.worklist.bar import WorklistBar
from napari_polypcad.widgets.jobs import WorkerBar
from napari_polypcad.widgets.keys import bind_keys
from napari_polypcad.widgets.plugin_widget import PluginWidget

_WIDTH, _TUNING_WIDTH = 340, 262


def _scrolling(panel: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(panel)
    area.setWidgetResizable(True)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area


class ColonographyWidget(PluginWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, _WIDTH)
        self.session = session = Session(self)
        self.focus = Focus(session)
        self.scenery, self.flying = Scenery(self.focus), FlyThrough(self.focus)
        self._make_workstation()
        self._make_dock()
        self.stage_areas.append(self.views)
        self.keys = bind_keys(self, KEYS, self._key_actions(), repeating=REPEATING, also=[self.views])
        self.scan_bar.opened.connect(self.take_stage)
        self.scan_bar.opened.connect(self.keys.take)
        self.focus.moved.connect(session.readers.note_activity)
        session.verdicts.is_on_screen = lambda: self.board.shows_chosen_mark
        for signal in (session.scan_changed, session.model_changed, session.searches.worker.busy_changed):
            signal.connect(self._show_progress)
        session.scan_changed.connect(self._set_stage)
        self._show_progress()

    def _make_workstation(self) -> None:
        self.layers, self.tuning = Layers(self.viewer, self.scenery), TuningPanel(self.focus)
        tuning = _scrolling(self.tuning)
        tuning.setFixedWidth(_TUNING_WIDTH)
        self.views, self.canvas = Workstation(self.scenery, self.flying, tuning), CanvasPane(self.layers)
        self.board, self._stage = self.views.board, Stage(self, self.views, self.canvas)
        self.canvas.enlarged.connect(partial(self.board.enlarge, self.board.overlay))
        self.views.dropped.connect(self.open_paths)

    def _make_dock(self) -> None:
        session = self.session
        self.scan_bar, self.patient, self.notices = (
            ScanBar(self.viewer, session),
            PatientLine(session),
            Notices(session),
        )
        self.worklist = WorklistBar(session, self.scan_bar.open_sources)
        self.scan_bar.worklist_wanted.connect(self.worklist.open_paths)
        self.scan_bar.summary_wanted.connect(self.worklist.show_summary)
        self.review, self.why = ReviewPanel(session), WhyPanel(session)
        self.colon, self.report = ColonPanel(self.scenery, self.flying), ReportPanel(self.focus)
        tooltip = "Segment the colon, smooth its wall and rank the candidates"
        self.find_button = button("Find polyps", tooltip, session.searches.detect)
        self.find_button.setMinimumHeight(30)
        self.tabs, self._filler = QTabWidget(), QWidget()
        panels = {
            "Marks": self.review,
            "Why": self.why,
            "Colon": _scrolling(self.colon),
            "Report": _scrolling(self.report),
        }
        for name, panel in panels.items():
            self.tabs.addTab(panel, name)
        self._workers = (
            *(self.scan_bar.reader, self.scan_bar.adopter, session.searches.worker),
            *(self.flying.worker, self.tuning.models.worker, self.report.worker),
        )
        bars = map(WorkerBar, self._workers)
        for part in (self.scan_bar, self.worklist, self.patient, self.find_button, *bars, self.notices):
            self.stack.addWidget(part)
        self.stack.addWidget(self.tabs, 1)
        self.stack.addWidget(self._filler, 1)

    def open_paths(self, paths: list[Path]) -> None:
        self.scan_bar.open_paths(paths)

    def open_demo(self) -> None:
        self.scan_bar.open_demo()

    @property
    def busy(self) -> bool:
        """Whether anything that the reader asked for is still on its way to the screen."""
        workers = (*self._workers, self.review.gallery.worker, self.tuning.previewer, self.scenery.worker)
        is_settled = self.layers.is_settled and self.canvas.is_settled and not self.tuning.is_pending
        return not is_settled or any(each.busy for each in (*workers, self.scan_bar, self.session, self.worklist))

    def release(self) -> None:
        self.review.save_comment()
        self.report.save_texts()
        self.worklist.release()
        self.flying.leave()
        self.session.release()
        self.session.blockSignals(True)
        for worker in (*self._workers, self.scenery.worker):
            worker.cancel()
        self.scan_bar.release()
        self._stage.take_down()
        self.layers.release()

    def set_on_stage(self, on: bool) -> None:
        if on:
            self.keys.take()
        else:
            self.flying.pause()
        self._set_stage()

    def _set_stage(self) -> None:
        """The workstation takes the middle of the window while this widget is in use and has a scan."""
        is_wanted = self.on_stage and bool(ct_layers(self.viewer))
        if is_wanted == self._stage.is_set or self._stage.is_gone:
            return
        if is_wanted:
            self._stage.set_up()
            self.layers.set_on_stage(True)
            self.layers.set_flat(False)
        else:
            self._stage.take_down()
            self.layers.set_on_stage(False)
            self.viewer.dims.ndisplay = 2

    def _key_actions(self) -> dict[str, Callable[[], object]]:
        tool_bar = self.views.tool_bar
        return {
            **self.review.key_actions(),
            **{layout: partial(self.focus.restyle, layout=layout) for layout in Layout},
            **{tool: partial(self.focus.toggle_tool, tool) for tool in Tool},
            **{name: partial(tool_bar.flip, name) for name in tool_bar.switches},
            "comment": self._start_comment,
            "window": tool_bar.next_window,
            "play": self.flying.toggle_play,
            "other scan": self.focus.go_to_other_scan,
            "slice up": partial(self._page, 1),
            "slice down": partial(self._page, -1),
            "next study": self.worklist.open_next_unread,
        }

    def _page(self, slices: int) -> None:
        if scan := self.session.active:
            self.focus.page(scan, np.array([0, 0, 1.0]), slices)

    def _start_comment(self) -> None:
        self.tabs.setCurrentWidget(self.review)
        self.review.comment.setFocus()

    def _show_progress(self) -> None:
        """The button until the scan is searched, and the tabs from then on."""
        scan, searches = self.session.active, self.session.searches
        detection = scan and scan.detection
        is_current = detection and detection.model_fingerprint == searches.model.fingerprint
        self.find_button.setVisible(not is_current and not searches.worker.busy)
        self.find_button.setEnabled(scan is not None)
        self.find_button.setText("Find polyps again, with the present model" if detection else "Find polyps")
        self.tabs.setVisible(bool(detection))
        self._filler.setVisible(not detection)
