"""A window with large figures: one subband with its axes, or α, β and the GFD against each class's range."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QResizeEvent, QShowEvent
from qtpy.QtWidgets import QLabel, QSizePolicy, QTabBar, QVBoxLayout, QWidget
from superqt.utils import signals_blocked

from napari_polypcad.endoscopy.features.inspection import class_ranges
from napari_polypcad.endoscopy.nsct import CHANNELS
from napari_polypcad.endoscopy.reporting.features import Decomposition
from napari_polypcad.storage.home import now
from napari_polypcad.widgets.controls import button, choice, pixmap, row
from napari_polypcad.widgets.endoscopy.features.inspector import Inspector
from napari_polypcad.widgets.endoscopy.pacing import after_quiet
from napari_polypcad.widgets.endoscopy.panels.exporting import ask_for_file
from napari_polypcad.widgets.jobs import Worker

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUBBAND, RANGES = 0, 1
_SIZE = (960, 640)
_REDRAW_MS = 30


def pin_button(inspector: Inspector) -> QWidget:
    control = button("Pin", "Keep this polyp, to see it side by side with another", inspector.toggle_pin)
    inspector.inspected.connect(lambda: control.setText("Unpin" if inspector.selected in inspector.pinned else "Pin"))
    return control


class FeatureWindow(QWidget):
    def __init__(self, inspector: Inspector, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Tool)
        self.inspector, self.worker, self.writer = inspector, Worker(self), Worker(self)
        self.setWindowTitle("Features")
        self.resize(*_SIZE)
        self.kinds, self.picture = QTabBar(), QLabel()
        for name in ("Subband", "Against each class"):
            self.kinds.addTab(name)
        self.picture.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.picture.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.bands = choice([], "The subband that is enlarged")
        self.bands.setMinimumContentsLength(16)
        self.unpin = button("Unpin all", "Show only the selected polyp", inspector.unpin_all)
        save = button(
            "Export figure…", "As PNG, SVG or PDF. The numbers are under Export in the widget.", self._choose_file
        )
        gap, layout = QWidget(), QVBoxLayout(self)
        layout.setContentsMargins(6, 6, 6, 6)
        layout.addWidget(row(self.kinds, self.bands, gap, pin_button(inspector), self.unpin, save, stretch=gap))
        layout.addWidget(self.picture, 1)
        self.redraw_soon = after_quiet(_REDRAW_MS, self._redraw, self)
        self.kinds.currentChanged.connect(self.redraw_soon)
        self.bands.activated.connect(inspector.choose_band)
        inspector.lookers.append(self.isVisible)
        inspector.inspected.connect(self.redraw_soon)
        for worker in (self.worker, self.writer):
            worker.failed.connect(inspector.session.said)

    def open(self, kind: int) -> None:
        self.kinds.setCurrentIndex(kind)
        self.show()
        self.raise_()

    def showEvent(self, event: QShowEvent | None) -> None:
        self.inspector.renew()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self.redraw_soon()

    def _figure_maker(self) -> Callable[[], "Figure"]:
        """What is on the screen now, to be drawn in a thread."""
        inspector, library = self.inspector, self.inspector.session.library
        polyps, band, channel, decomposition = (
            inspector.compared,
            inspector.band,
            inspector.channel,
            inspector.decomposition,
        )
        size, kind = (self.picture.width(), self.picture.height()), self.kinds.currentIndex()
        origin = f"Model {library.models.name if library.models else ''}; {library.viewpoint.reader}, {now()[:10]}."

        def make() -> "Figure":
            from napari_polypcad.endoscopy.reporting import figures  # matplotlib takes a while to load

            footnote = f"Channel {CHANNELS[channel]}; {decomposition}. {origin}"
            if kind == SUBBAND:
                return figures.subband_figure(polyps, band, size, footnote)
            ranges = class_ranges(decomposition.filters) if decomposition.levels == Decomposition().levels else None
            lacking = "" if ranges else "The classes' ranges are not known for these filters and levels.\n"
            return figures.ranges_figure(polyps, ranges, channel, size, lacking + footnote)

        return make

    def _redraw(self) -> None:
        inspector = self.inspector
        if not self.isVisible() or inspector.worker.busy:
            return
        self.bands.setVisible(self.kinds.currentIndex() == SUBBAND)
        self.unpin.setEnabled(bool(inspector.pinned))
        if not inspector.compared:
            self.worker.cancel()
            self.picture.setText("No frame is on the screen.")
            return
        with signals_blocked(self.bands):
            self.bands.clear()
            self.bands.addItems([band.name for band in inspector.compared[0][1].bands])
            self.bands.setCurrentIndex(inspector.band)
        make = self._figure_maker()

        def draw(_: object) -> np.ndarray:
            from napari_polypcad.endoscopy.reporting.figures import figure_pixels

            return figure_pixels(make())

        self.worker.start(draw, lambda pixels: self.picture.setPixmap(pixmap(pixels)))

    def export(self, path: Path) -> None:
        from napari_polypcad.endoscopy.reporting.figures import save_figure

        if self.inspector.compared:
            make, said = self._figure_maker(), self.inspector.session.said
            self.writer.start(lambda _: save_figure(path, make()), lambda _: said.emit(f"The figure is {path}."))

    def _choose_file(self) -> None:
        kinds = {".png": "Picture", ".svg": "Drawing", ".pdf": "PDF"}
        if path := ask_for_file(self, "Export the figure", "features.png", kinds):
            self.export(path)
