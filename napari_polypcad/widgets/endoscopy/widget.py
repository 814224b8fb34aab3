"""The endoscopy widget: open frames or a clip, and each polyp is outlined and classified, for the reader to review."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QResizeEvent
from qtpy.QtWidgets import QTabWidget

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC
from napari_polypcad.endoscopy.review.lesions import LABELS
from napari_polypcad.widgets.controls import button
from napari_polypcad.widgets.endoscopy.canvas.layers import Layers
from napari_polypcad.widgets.endoscopy.canvas.screen import Screen
from napari_polypcad.widgets.endoscopy.canvas.tools import BOX, BRUSH, DRAW, ERASE, Tools
from napari_polypcad.widgets.endoscopy.features.inspector import Inspector
from napari_polypcad.widgets.endoscopy.features.shape_panel import ShapePanel
from napari_polypcad.widgets.endoscopy.features.subband_panel import SubbandPanel
from napari_polypcad.widgets.endoscopy.features.window import FeatureWindow
from napari_polypcad.widgets.endoscopy.keys import KEYS, REPEATING
from napari_polypcad.widgets.endoscopy.panels.exporting import Exporter
from napari_polypcad.widgets.endoscopy.panels.messages import Messages
from napari_polypcad.widgets.endoscopy.panels.polyp_panel import PolypPanel
from napari_polypcad.widgets.endoscopy.panels.results_panel import ResultsPanel
from napari_polypcad.widgets.endoscopy.panels.source_bar import SourceBar
from napari_polypcad.widgets.endoscopy.panels.tuning_panel import TuningPanel
from napari_polypcad.widgets.endoscopy.panels.welcome import Welcome
from napari_polypcad.widgets.endoscopy.reader import SAMPLE
from napari_polypcad.widgets.endoscopy.state.history import History
from napari_polypcad.widgets.endoscopy.state.labelling import Labelling
from napari_polypcad.widgets.endoscopy.state.opening import Opener
from napari_polypcad.widgets.endoscopy.state.outlining import Outlining
from napari_polypcad.widgets.endoscopy.state.player import Player
from napari_polypcad.widgets.endoscopy.state.session import Session
from napari_polypcad.widgets.endoscopy.strip.dock import Strip
from napari_polypcad.widgets.jobs import Worker, WorkerBar
from napari_polypcad.widgets.keys import bind_keys
from napari_polypcad.widgets.plugin_widget import PluginWidget
from napari_polypcad.widgets.store_queue import StoreQueue

_WIDTH = 380


class EndoscopyWidget(PluginWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, _WIDTH)
        self.session = session = Session(self)
        self.library, self.history, self.player = session.library, History(session), Player(session)
        self.labelling, self.outlining = Labelling(self.history), Outlining(self.history)
        self.opener = Opener(self.labelling, self.outlining)
        self.layers = Layers(self.viewer, self.player)
        self.layers.on_stage = self.on_stage
        self.tools, self.inspector = Tools(self.layers, self.outlining), Inspector(self.player)
        self.exporter, self.strip = Exporter(self.opener, self.inspector), Strip(self.player, self.outlining)
        self.screen_for_video: Screen | None = None
        self._lay_out()
        self.stage_areas.append(self.strip)
        self.keys = bind_keys(self, KEYS, self._actions(), repeating=REPEATING, also=[self.strip])
        self.setAcceptDrops(True)
        self.exporter.written.connect(self.messages.say)
        self.library.opened.connect(self._show_opened)
        session.pictured.connect(self._show_strip)
        self.viewer.layers.events.inserted.connect(self._layer_added)
        for layer in self.viewer.layers:
            self._open_if_sample(layer)

    def _lay_out(self) -> None:
        self.classify_button = button("Classify all", "Outline and classify every frame and video", self.classify_all)
        self.sources = SourceBar(self.opener, self.layers, [self.classify_button, self.exporter.button])
        self.welcome, self.messages = Welcome(self.sources), Messages(self.session)
        self.features = FeatureWindow(self.inspector, self)
        self.polyps, self.table = PolypPanel(self.labelling, self.tools), ResultsPanel(self.session)
        self.subbands, self.shape = SubbandPanel(self.features, self.layers), ShapePanel(self.features)
        self.tuning, self.tabs = TuningPanel(self.opener, self.history), QTabWidget()
        panels = (self.polyps, self.subbands, self.shape, self.tuning, self.table)
        for name, panel in zip(("Polyps", "Subbands", "Shape", "Tune", "All"), panels, strict=True):
            self.tabs.addTab(panel, name)
        jobs = (self.opener.worker, self.library.searcher, self.outlining.follower, self.exporter.worker)
        bars = map(WorkerBar, (*jobs, self.tuning.models.worker))
        # What comes and goes is below the tabs, so that no button moves under the pointer.
        for part in (self.sources, self.welcome, self.tabs, *bars, self.messages):
            self.stack.addWidget(part, int(part in (self.welcome, self.tabs)))
        self.tabs.hide()
        for control in (self.classify_button, self.exporter.button):
            control.setEnabled(False)

    def _actions(self) -> dict[str, Callable[[], Any]]:
        session, labelling, outlining = self.session, self.labelling, self.outlining
        actions: dict[str, Callable[[], Any]] = {
            "accept": labelling.accept,
            "accept, on the keypad": labelling.accept,
            "next unreviewed": session.next_unreviewed,
            "undo": self.history.undo,
            "redo": self.history.redo,
            "escape": self._escape,
            "hide outlines": lambda: self.layers.show_marks(not self.player.shows_marks),
            "play": self.player.toggle,
            "key frame": outlining.choose_key_frame,
            "split": outlining.split,
            "merge": outlining.merge,
            "zoom in": partial(self.strip.timeline.zoom, 1),
            "zoom out": partial(self.strip.timeline.zoom, -1),
        }
        for way, by in (("back", -1), ("forward", 1)):
            actions[way] = actions[f"{way}, with Alt"] = partial(session.step, by)
            actions[f"second {way}"] = partial(session.skip, by)
            actions[f"file {way}"] = partial(session.step_file, by)
            actions[f"polyp {way}"] = partial(session.step_lesion, by)
        for label in (NON_NEOPLASTIC, NEOPLASTIC):
            actions[f"toggle {label}"] = partial(labelling.label, label, toggle=True)
        actions |= {label: partial(labelling.label, label) for label in LABELS}
        return actions | {tool: partial(self.tools.use, tool) for tool in (BOX, DRAW, BRUSH, ERASE)}

    def open_paths(self, paths: list[Path]) -> None:
        self.opener.open_paths(paths)

    def open_demo(self) -> None:
        self.opener.open_demo()

    def classify_all(self) -> None:
        self.library.search(range(len(self.library.batch.sources)))
        self.tabs.setCurrentWidget(self.table)

    @property
    def busy(self) -> bool:
        """Whether any work is still on its way to the screen or to the store."""
        workers, queues = self.findChildren(Worker), self.findChildren(StoreQueue)
        return any(worker.busy for worker in workers) or any(queue.busy for queue in queues)

    def _show_opened(self) -> None:
        self.welcome.hide()
        self.tabs.show()
        for control in (self.classify_button, self.exporter.button):
            control.setEnabled(True)
        if window := self.window():
            window.installEventFilter(self)
        self.take_stage()
        self.keys.take()

    def _show_strip(self) -> None:
        """Its dock comes back with the next frame if the user has closed it."""
        is_wanted = self.on_stage and self.strip.has_content
        if is_wanted and self.strip.parentWidget() is None:
            window: Any = self.viewer.window.add_dock_widget(self.strip, name="Frames", area="bottom").parentWidget()
            window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)  # or it shortens this
            self.screen_for_video = self.screen_for_video or Screen(self.viewer, self.player, window)
        if (dock := self.strip.parentWidget()) and dock.isHidden() == is_wanted:
            dock.setVisible(is_wanted)

    def _escape(self) -> None:
        self.messages.dismiss() if self.messages.warnings else self.tools.use(None)

    def set_on_stage(self, on: bool) -> None:
        self.session.finishing.emit()
        self._show_strip()
        self.layers.set_on_stage(on)
        self.subbands.show_layers()
        self.tools.apply()

    def _layer_added(self, event: Any) -> None:
        self._open_if_sample(event.value)

    def _open_if_sample(self, layer: Any) -> None:
        if layer.metadata.get(SAMPLE):
            self.sources.open_layer(layer)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self.polyps.fit_into(self.height())

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and (data := event.mimeData()) and any(url.isLocalFile() for url in data.urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        if event and (data := event.mimeData()):
            self.open_paths([Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()])

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.Close:  # of the main window
            self._store_everything()
        return False

    def _store_everything(self) -> None:
        self.opener.close()
        self.session.saver.flush()

    def release(self) -> None:
        self.viewer.layers.events.inserted.disconnect(self._layer_added)
        self._store_everything()
        for worker in self.findChildren(Worker):
            worker.cancel()
        self.layers.release()
        self.features.close()
        if self.strip.parentWidget():
            self.viewer.window.remove_dock_widget(self.strip)
        self.strip.deleteLater()
        if self.screen_for_video:
            self.screen_for_video.release()
