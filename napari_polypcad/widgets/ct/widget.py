"""The CT colonography widget: open a scan, press one button, review."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QMainWindow, QScrollArea, QTabWidget, QWidget

from napari_polypcad.ct.pictures.slices import WINDOWS
from napari_polypcad.ct.review.marks import REASONS, Verdict
from napari_polypcad.widgets.controls import button, delayed
from napari_polypcad.widgets.ct.canvas.layers import Layers
from napari_polypcad.widgets.ct.keys import bind_keys
from napari_polypcad.widgets.ct.panels.colon_panel import ColonPanel
from napari_polypcad.widgets.ct.panels.notices import Notices
from napari_polypcad.widgets.ct.panels.report_panel import ReportPanel
from napari_polypcad.widgets.ct.panels.review_panel import ReviewPanel
from napari_polypcad.widgets.ct.panels.scan_bar import ScanBar
from napari_polypcad.widgets.ct.panels.tuning_panel import TuningPanel
from napari_polypcad.widgets.ct.panels.why_panel import WhyPanel
from napari_polypcad.widgets.ct.state.fly_through import FlyThrough
from napari_polypcad.widgets.ct.state.focus import Focus
from napari_polypcad.widgets.ct.state.session import Session
from napari_polypcad.widgets.ct.views.dock import Views
from napari_polypcad.widgets.jobs import WorkerBar
from napari_polypcad.widgets.plugin_widget import PluginWidget

_WIDTH = 340
_REVIEW_SHARE, _FLIGHT_SHARE = 0.36, 0.9  # of the window's height, for the views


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
        self.review = ReviewPanel(session)
        self.flying = FlyThrough(self.focus)
        self.layers = Layers(self.viewer, self.focus)
        self.scan_bar, self.notices = ScanBar(self.layers), Notices(session)
        self.why, self.tuning = WhyPanel(session), TuningPanel(self.focus)
        self.colon, self.report = ColonPanel(self.flying), ReportPanel(session)
        self.views = Views(self.focus, self.flying)
        self.find_button = button(
            "Find polyps", "Segment the colon, smooth its wall and rank the candidates", session.detect
        )
        self.find_button.setMinimumHeight(30)
        self.tabs = QTabWidget()
        for name, panel in {
            "Review": self.review,
            "Why": self.why,
            "Tune": _scrolling(self.tuning),
            "Colon": _scrolling(self.colon),
            "Report": self.report,
        }.items():
            self.tabs.addTab(panel, name)
        self._filler = QWidget()
        self._workers = (
            self.scan_bar.reader,
            self.scan_bar.adopter,
            session.worker,
            self.focus.worker,
            self.flying.worker,
            self.tuning.models.worker,
            self.report.worker,
        )
        for part in (
            self.scan_bar,
            self.find_button,
            *map(WorkerBar, self._workers),
            self.notices,
            self.tabs,
            self._filler,
        ):
            self.stack.addWidget(part, int(part in (self.tabs, self._filler)))
        bind_keys(self, self._key_actions())
        session.scan_changed.connect(self._show_stage)
        session.worker.busy_changed.connect(self._show_stage)
        session.current_changed.connect(self._dock_views)
        self._after_layout = delayed(self, self._size_views)
        self.flying.toggled.connect(lambda: self._after_layout.start(30))
        self._show_stage()

    def open_paths(self, paths: list[Path]) -> None:
        self.scan_bar.open_paths(paths)

    def open_demo(self) -> None:
        self.scan_bar.open_demo()

    @property
    def busy(self) -> bool:
        """Whether anything that the reader asked for is still on its way to the screen."""
        workers = (*self._workers, self.review.gallery.worker, self.tuning.previewer)
        return (
            any(w.busy for w in workers) or self.scan_bar.busy or self.tuning.is_pending or not self.layers.is_settled
        )

    def release(self) -> None:
        self.review.save_comment()
        self.session.blockSignals(True)
        for worker in self._workers:
            worker.cancel()
        self.scan_bar.release()
        self.layers.release()
        if self.views.parent():
            self.viewer.window.remove_dock_widget(self.views)
        self.views.deleteLater()

    def _key_actions(self) -> dict[str, Callable[[], object]]:
        session, focus = self.session, self.focus
        following = dict(zip(WINDOWS, [*list(WINDOWS)[1:], next(iter(WINDOWS))], strict=True))
        return {
            **{str(v): partial(session.judge, v) for v in (Verdict.POLYP, Verdict.FALSE, Verdict.UNSURE)},
            **{reason: partial(session.judge, Verdict.FALSE, reason) for reason in REASONS},
            "next": partial(session.step, 1),
            "previous": partial(session.step, -1),
            "undo": session.undo,
            "redo": session.redo,
            "comment": self._start_comment,
            "patches": lambda: focus.restyle(patches=not focus.display.patches),
            "cleansing": lambda: focus.restyle(cleansing=not focus.display.cleansing),
            "window": lambda: focus.restyle(window=following[focus.display.window]),
            "play": self.flying.toggle_play,
            "other scan": self.go_to_other_scan,
            "slice up": lambda: focus.go_to(focus.crosshair + np.array([0, 0, 1])),
            "slice down": lambda: focus.go_to(focus.crosshair - np.array([0, 0, 1])),
        }

    def go_to_other_scan(self) -> None:
        """To the chosen candidate's partner, or else to the same place along the colon."""
        session = self.session
        if session.other is None:
            return
        pair, link = session.current_pair(), session.link()
        there_mm = link(self.focus.distance_mm) if link else None
        session.activate(session.other, pair.other if pair else None)
        if there_mm is not None and not pair:
            self.focus.look_along(there_mm)
            self.flying.stand_at(there_mm)
            self.focus.jumped.emit()

    def _start_comment(self) -> None:
        self.tabs.setCurrentWidget(self.review)
        self.review.comment.setFocus()

    def _show_stage(self) -> None:
        scan = self.session.active
        detection = scan and scan.detection
        is_current = detection and detection.model_fingerprint == self.session.model.fingerprint
        self.find_button.setVisible(not is_current and not self.session.worker.busy)
        self.find_button.setEnabled(scan is not None)
        self.find_button.setText("Find polyps again, with the present model" if detection else "Find polyps")
        self.tabs.setVisible(bool(detection))
        self._filler.setVisible(not detection)
        self._dock_views()

    def _dock_views(self) -> None:
        """Also after the reader closed them: no candidate can be judged without its pictures."""
        if self.session.active and self.views.parent() is None:
            self.viewer.window.add_dock_widget(self.views, name="CT views", area="bottom", add_vertical_stretch=False)
            self._size_views()

    def _size_views(self) -> None:
        if isinstance(dock := self.views.parent(), QDockWidget) and isinstance(window := dock.parent(), QMainWindow):
            window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
            window.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
            share = _FLIGHT_SHARE if self.flying.flight else _REVIEW_SHARE
            window.resizeDocks([dock], [round(share * window.height())], Qt.Orientation.Vertical)
            self.layers.refit()
