"""Opening frames, and stepping through them."""

import tempfile
from pathlib import Path

import napari
import numpy as np
from napari.layers import Image
from qtpy.QtWidgets import QFileDialog, QMenu, QPushButton, QVBoxLayout, QWidget

from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.sources.finding import ArrayFrame, find_sources
from napari_polypcad.endoscopy.sources.generated import write_demo
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.controls import button, choice, row
from napari_polypcad.widgets.endoscopy.layers import Layers


class SourceBar(QWidget):
    def __init__(self, viewer: napari.Viewer, layers: Layers, beside: QWidget) -> None:
        super().__init__()
        self.viewer, self.layers, self.session = viewer, layers, layers.session
        session, menu = self.session, QMenu(self)
        menu.addAction("Pictures or videos…", self._choose_files)
        menu.addAction("A folder…", self._choose_folder)
        menu.addAction("The selected image layer", self._open_selected_layer)
        menu.addAction("Generated frames and clip", self.open_demo)
        self.open_button = QPushButton("Open")
        self.open_button.setToolTip(
            "Open PNG, JPEG, TIFF, BMP, DICOM or video; or drop files and folders on this panel"
        )
        self.open_button.setMenu(menu)
        self.masks = button("Masks…", "Choose a folder of masks that are named as the frames", self._choose_masks)
        self.names = choice([], "The file on the screen")
        self.back = button("◀", "The frame before (Alt+Left)", lambda: session.step(-1))
        self.forward = button("▶", "The next frame (Alt+Right)", lambda: session.step(1))
        self._stepping = row(self.back, self.names, self.forward, stretch=self.names)

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(row(self.open_button, self.masks, beside))
        layout.addWidget(self._stepping)
        self._demo: tempfile.TemporaryDirectory[str] | None = None
        self.names.activated.connect(session.go_to)
        session.opened.connect(self._list)
        session.moved.connect(self._show_place)
        self._list()

    def open_paths(self, paths: list[Path]) -> None:
        self.session.open(lambda progress: Batch(find_sources(paths, progress)))

    def open_masks(self, folder: Path) -> None:
        batch = self.session.batch
        self.session.open(lambda _: batch.with_masks(folder))

    def open_layer(self, layer: Image) -> None:
        stack = layer.data[0] if layer.multiscale else layer.data
        places = list(np.ndindex(stack.shape[: -3 if layer.rgb else -2]))
        frames = [ArrayFrame(Path(layer.name), at if place else None, stack, place) for at, place in enumerate(places)]
        layer.visible = False
        self.session.open(lambda _: Batch(frames))

    def open_demo(self) -> None:
        self._demo = self._demo or tempfile.TemporaryDirectory(prefix="polypcad-")
        folder = Path(self._demo.name)

        def generated(progress: Progress) -> Batch:
            progress("Drawing frames", 0)
            write_demo(folder)
            return Batch(find_sources([folder]))

        self.session.open(generated)

    def _open_selected_layer(self) -> None:
        layer = self.viewer.layers.selection.active
        if isinstance(layer, Image) and not self.layers.owns(layer):
            self.open_layer(layer)
        else:
            self.session.said.emit("Select one of your image layers in the layer list first.")

    def _choose_files(self) -> None:
        if names := QFileDialog.getOpenFileNames(self, "Open endoscopy frames or videos")[0]:
            self.open_paths([Path(name) for name in names])

    def _choose_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Open a folder of endoscopy frames"):
            self.open_paths([Path(name)])

    def _choose_masks(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Open a folder of masks"):
            self.open_masks(Path(name))

    def _list(self) -> None:
        sources = self.session.batch.sources
        self.names.clear()
        self.names.addItems([f"{at}/{len(sources)}  {Path(each.name).name}" for at, each in enumerate(sources, 1)])
        self.masks.setEnabled(bool(sources))
        self._stepping.setVisible(bool(sources))

    def _show_place(self) -> None:
        session = self.session
        self.names.setCurrentIndex(session.position)
        self.back.setEnabled(session.position > 0 or session.index > 0)
        self.forward.setEnabled(session.position + 1 < self.names.count() or session.index + 1 < len(session.seconds))
