"""Opening frames, and stepping through them."""

from functools import partial
from pathlib import Path

import numpy as np
from napari.layers import Image
from qtpy.QtWidgets import QFileDialog, QMenu, QPushButton, QVBoxLayout, QWidget

from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.review.preferences import Visit
from napari_polypcad.endoscopy.sources.finding import ArrayFrame
from napari_polypcad.widgets.controls import button, choice, row
from napari_polypcad.widgets.endoscopy.canvas.layers import Layers
from napari_polypcad.widgets.endoscopy.state.opening import Opener


def menu_button(text: str, tooltip: str) -> tuple[QPushButton, QMenu]:
    control = QPushButton(text)
    control.setToolTip(tooltip)
    control.setMenu(menu := QMenu(control))
    return control, menu


def visit_name(visit: Visit) -> str:
    """With its folder, since many folders are called `frames`."""
    first, more = Path(visit.paths[0]), len(visit.paths) - 1
    return f"{first.parent.name}/{first.name}" + (f" and {more} more" if more else "")


class SourceBar(QWidget):
    def __init__(self, opener: Opener, layers: Layers, beside: list[QWidget]) -> None:
        super().__init__()
        self.opener, self.layers, self.session = opener, layers, opener.session
        session = self.session
        self.open_button, self.menu = menu_button(
            "Open", "Open PNG, JPEG, TIFF, BMP, DICOM or video; or drop files and folders on this panel"
        )
        self.names = choice([], "The file on the screen (Page Up, Page Down)")
        self.back = button("◀", "The frame before (Left)", lambda: session.step(-1))
        self.forward = button("▶", "The next frame (Right)", lambda: session.step(1))
        self._stepping = row(self.back, self.names, self.forward, stretch=self.names)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addWidget(row(self.open_button, *beside))
        layout.addWidget(self._stepping)
        self.menu.aboutToShow.connect(self._fill_menu)
        self.names.activated.connect(session.go_to)
        session.library.opened.connect(self._list)
        session.moved.connect(self._show_place)
        self._list()

    def _fill_menu(self) -> None:
        menu, opener, batch = self.menu, self.opener, self.session.library.batch
        menu.clear()
        menu.addAction("Pictures or videos…", self._choose_files)
        menu.addAction("A folder…", self._choose_folder)
        menu.addAction("The selected image layer", self._open_selected_layer)
        menu.addAction("Generated frames and clip", opener.open_demo)
        if batch.sources:
            menu.addSeparator()
            menu.addAction("Outlines: a folder of masks or labelme files…", self._choose_masks)
            menu.addAction("Outlines: a COCO file…", self._choose_coco)
        if batch.masks:
            menu.addAction("Outlines: back to automatic", partial(opener.open_masks, None))
        if visits := opener.preferences.visits:
            menu.addSeparator()
            for visit in visits:
                menu.addAction(visit_name(visit).replace("&", "&&"), partial(self.reopen, visit))
            menu.addAction("Forget this list", opener.forget_visits)

    def reopen(self, visit: Visit) -> None:
        self.opener.open_paths([Path(path) for path in visit.paths])

    def open_layer(self, layer: Image) -> None:
        stack = layer.data[0] if layer.multiscale else layer.data
        places = list(np.ndindex(stack.shape[: -3 if layer.rgb else -2]))
        frames = [ArrayFrame(Path(layer.name), at if place else None, stack, place) for at, place in enumerate(places)]
        layer.visible = False
        self.opener.open_batch(Batch(frames))

    def _open_selected_layer(self) -> None:
        layer = self.layers.viewer.layers.selection.active
        if isinstance(layer, Image) and not self.layers.owns(layer):
            self.open_layer(layer)
        else:
            self.session.said.emit("Select one of your image layers in the layer list first.")

    def _choose_files(self) -> None:
        if names := QFileDialog.getOpenFileNames(self, "Open endoscopy frames or videos")[0]:
            self.opener.open_paths([Path(name) for name in names])

    def _choose_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Open a folder of endoscopy frames"):
            self.opener.open_paths([Path(name)])

    def _choose_masks(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "Open a folder of masks or labelme files"):
            self.opener.open_masks(Path(name))

    def _choose_coco(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Open COCO outlines", filter="COCO (*.json)")[0]:
            self.opener.open_masks(Path(name))

    def _list(self) -> None:
        sources = self.session.library.batch.sources
        self.names.clear()
        self.names.addItems([f"{at}/{len(sources)}  {Path(each.name).name}" for at, each in enumerate(sources, 1)])
        self._stepping.setVisible(bool(sources))

    def _show_place(self) -> None:
        session = self.session
        self.names.setCurrentIndex(session.position)
        self.back.setEnabled(session.position > 0 or session.index > 0)
        self.forward.setEnabled(session.position + 1 < self.names.count() or session.index + 1 < len(session.seconds))
