"""The endoscopy widget: open frames or a clip, and each polyp is outlined and classified."""

from functools import partial
from pathlib import Path
from typing import Any

import napari
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from qtpy.QtWidgets import QShortcut, QTabWidget  # type: ignore[attr-defined]

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC
from napari_polypcad.widgets.controls import ERROR_STYLE, NOTE_STYLE, button, text_label
from napari_polypcad.widgets.endoscopy.layers import Layers
from napari_polypcad.widgets.endoscopy.panels.polyp_panel import PolypPanel
from napari_polypcad.widgets.endoscopy.panels.results_panel import ResultsPanel
from napari_polypcad.widgets.endoscopy.panels.shape_panel import ShapePanel
from napari_polypcad.widgets.endoscopy.panels.source_bar import SourceBar
from napari_polypcad.widgets.endoscopy.panels.subband_panel import SubbandPanel
from napari_polypcad.widgets.endoscopy.panels.timeline import Timeline
from napari_polypcad.widgets.endoscopy.reader import SAMPLE
from napari_polypcad.widgets.endoscopy.results import Results
from napari_polypcad.widgets.endoscopy.session import Session
from napari_polypcad.widgets.jobs import Worker, WorkerBar
from napari_polypcad.widgets.plugin_widget import PluginWidget

_WIDTH = 380
_WELCOME = "Open frames, a folder or a video, or drop them here."


class EndoscopyWidget(PluginWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer, _WIDTH)
        self.session = session = Session(self)
        self.results = Results(session)
        self.layers = Layers(self.viewer, self.results)
        self.classify_button = button("Classify all", "Outline and classify every frame and video", self.classify_all)
        self.sources, self.timeline = SourceBar(self.viewer, self.layers, self.classify_button), Timeline(self.results)
        self.polyps, self.subbands = PolypPanel(self.layers), SubbandPanel(self.layers)
        self.table = ResultsPanel(self.results)
        self.error, self.notes = text_label(), text_label()
        self.error.setStyleSheet(ERROR_STYLE)
        self.notes.setStyleSheet(NOTE_STYLE)
        self.tabs = QTabWidget()
        panels = {
            "Polyps": self.polyps,
            "Subbands": self.subbands,
            "Shape": ShapePanel(self.subbands),
            "All": self.table,
        }
        for name, panel in panels.items():
            self.tabs.addTab(panel, name)
        # What comes and goes is below the tabs, so that no button moves under the pointer.
        bars = (WorkerBar(session.opener), WorkerBar(self.results.worker))
        for part in (self.sources, self.timeline, self.tabs, *bars, self.error, self.notes):
            self.stack.addWidget(part, int(part is self.tabs))
        self.setAcceptDrops(True)
        self._bind_keys()
        session.said.connect(self._say)
        for signal in (session.frame_changed, session.moved, self.results.changed):
            signal.connect(self._show_notes)
        self._say("")
        self._show_notes()
        self.viewer.layers.events.inserted.connect(self._layer_added)
        for layer in self.viewer.layers:
            self._open_if_sample(layer)

    def open_paths(self, paths: list[Path]) -> None:
        self.sources.open_paths(paths)

    def open_demo(self) -> None:
        self.sources.open_demo()

    def classify_all(self) -> None:
        self.results.classify_all()
        self.tabs.setCurrentWidget(self.table)

    @property
    def _workers(self) -> tuple[Worker, ...]:
        session, results = self.session, self.results
        return (
            session.opener,
            session.reader,
            results.worker,
            results.renewer,
            self.layers.refiner,
            self.subbands.worker,
        )

    @property
    def busy(self) -> bool:
        """Whether anything that the reader asked for is still on its way to the screen."""
        return any(worker.busy for worker in self._workers) or self.table.refresh.isActive()

    def _bind_keys(self) -> None:
        actions = {
            "Alt+Left": partial(self.session.step, -1),
            "Alt+Right": partial(self.session.step, 1),
            "Alt+1": partial(self.polyps.toggle, NON_NEOPLASTIC),
            "Alt+2": partial(self.polyps.toggle, NEOPLASTIC),
        }
        for key, action in actions.items():
            shortcut = QShortcut(QKeySequence(key), self)
            shortcut.setAutoRepeat(not key[-1].isdigit())
            shortcut.activated.connect(action)

    def _say(self, sentence: str) -> None:
        self.error.setText(sentence)
        self.error.setVisible(bool(sentence))

    def _show_notes(self) -> None:
        session = self.session
        clip, is_open = self.results.clips.get(session.position), bool(session.batch.sources)
        notes = [*(session.frame.analysis.notes if session.frame else ()), *(clip.notes if clip else ())]
        self.notes.setText(" ".join(dict.fromkeys(notes)) if is_open else _WELCOME)
        self.notes.setVisible(bool(self.notes.text()))
        self.classify_button.setEnabled(is_open)

    def _layer_added(self, event: Any) -> None:
        self._open_if_sample(event.value)

    def _open_if_sample(self, layer: Any) -> None:
        if layer.metadata.get(SAMPLE):
            self.sources.open_layer(layer)

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and (data := event.mimeData()) and any(url.isLocalFile() for url in data.urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        if event and (data := event.mimeData()):
            self.open_paths([Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()])

    def release(self) -> None:
        self.viewer.layers.events.inserted.disconnect(self._layer_added)
        self.layers.release()
        for worker in self._workers:
            worker.cancel()
