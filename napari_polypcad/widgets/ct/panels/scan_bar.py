"""Opening scans and choosing among them. napari's CT layers say which scans are open."""

from collections.abc import Callable
from pathlib import Path

from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QMenu, QWidget

from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.controls import button, choice, delayed
from napari_polypcad.widgets.ct.canvas.layers import Layers
from napari_polypcad.widgets.ct.keys import KEYS
from napari_polypcad.widgets.ct.panels.past_reviews import PastReviews
from napari_polypcad.widgets.ct.reader import MAX_OPEN_SCANS, METADATA_KEY, Loaded, load_demo, load_paths
from napari_polypcad.widgets.ct.state.open_scan import OpenScan
from napari_polypcad.widgets.jobs import Worker


class ScanBar(QWidget):
    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.layers, self.viewer, self.session = layers, layers.viewer, layers.session
        self.reader, self.adopter = Worker(self), Worker(self)
        self._options: list[OpenScan | ScanSource] = []
        self._known: list[Loaded] = []
        self._sync = delayed(self, self._adopt_layers)
        opener, menu = (
            button(
                "Open ▾",
                "Open a scan, or the two positions of a study. You can also drop them on the window.",
                lambda: None,
            ),
            QMenu(self),
        )
        menu.addAction("Files or zips…", self._ask_files)
        menu.addAction("DICOM folder…", self._ask_folder)
        menu.addAction("Past reviews…", self.show_past_reviews)
        menu.addAction("Generated demo", self.open_demo)
        opener.setMenu(menu)
        self.scans = choice((), f"The scan that is shown; {KEYS['other scan']} goes to the other one")
        self.scans.setPlaceholderText("No scan")
        self.scans.activated.connect(self._on_choice)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(opener)
        layout.addWidget(self.scans, 1)
        for worker in (self.reader, self.adopter):
            worker.failed.connect(self.session.said)
        self.viewer.layers.events.inserted.connect(self._on_layers)
        self.viewer.layers.events.removed.connect(self._on_layers)
        self.session.scan_changed.connect(self._list_scans)
        self._on_layers()

    @property
    def busy(self) -> bool:
        return self.reader.busy or self.adopter.busy or self._sync.isActive()

    def release(self) -> None:
        self.viewer.layers.events.inserted.disconnect(self._on_layers)
        self.viewer.layers.events.removed.disconnect(self._on_layers)

    def _ask_files(self) -> None:
        if names := QFileDialog.getOpenFileNames(self, "Open one scan or two")[0]:
            self.open_paths([Path(name) for name in names])

    def _ask_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Open a DICOM folder"):
            self.open_paths([Path(name)])

    def show_past_reviews(self) -> PastReviews:
        dialog = PastReviews(self, self.open_paths)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.show()
        return dialog

    def open_paths(self, paths: list[Path]) -> None:
        self._open(lambda progress: load_paths(paths, progress))

    def open_demo(self) -> None:
        self._open(load_demo)

    def _open(self, load: Callable[[Progress], list[Loaded]], keep: Loaded | None = None) -> None:
        """What is open stays until the new scan has been read."""

        def done(loaded: list[Loaded]) -> None:
            for layer in self.layers.ct_layers():
                if layer.metadata[METADATA_KEY] is not keep:
                    self.viewer.layers.remove(layer)
            for each in loaded:
                self.viewer.add_layer(Layer.create(*each.layer_data()))

        self.session.said.emit("")
        self.reader.start(load, done)

    def _on_layers(self) -> None:
        if [layer.metadata[METADATA_KEY] for layer in self.layers.ct_layers()] != self._known:
            self._sync.start(0)

    def _adopt_layers(self) -> None:
        for surplus in self.layers.ct_layers()[:-MAX_OPEN_SCANS]:
            self.viewer.layers.remove(surplus)
        self._sync.stop()
        self._known = loaded = list(dict.fromkeys(layer.metadata[METADATA_KEY] for layer in self.layers.ct_layers()))
        kept = [scan for scan in self.session.scans if scan.loaded in loaded]
        fresh = [each for each in loaded if each not in [scan.loaded for scan in kept]]
        self.adopter.cancel()
        if kept != self.session.scans:
            self.session.worker.cancel()
        if fresh:
            self.session.set_scans(kept, None)
            self.adopter.start(
                lambda progress: [OpenScan(each, progress) for each in fresh],
                lambda new: self.session.set_scans(kept + new, new[0]),
            )
        else:
            self.session.set_scans(kept, self.session.active if self.session.active in kept else next(iter(kept), None))

    def _list_scans(self) -> None:
        scans = self.session.scans
        offered = [
            source for scan in scans for source in scan.loaded.offered if source not in [s.source for s in scans]
        ]
        self._options = [*scans, *(source for n, source in enumerate(offered) if source not in offered[:n])]
        self.scans.clear()
        self.scans.addItems(
            [each.name if isinstance(each, OpenScan) else f"Open {each.description}" for each in self._options]
        )
        self.scans.setCurrentIndex(scans.index(self.session.active) if self.session.active else -1)

    def _on_choice(self, index: int) -> None:
        chosen, active = self._options[index], self.session.active
        if isinstance(chosen, OpenScan):
            self.session.activate(chosen)
        elif active:
            self._list_scans()
            offered = active.loaded.offered
            self._open(
                lambda progress: [Loaded(chosen.read(progress), chosen.description, chosen, offered)], active.loaded
            )
