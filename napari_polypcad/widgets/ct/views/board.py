"""The layouts: which views are shown, and where."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QRect, Signal
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QResizeEvent
from qtpy.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from napari_polypcad.ct.pictures.slices import PLANES
from napari_polypcad.widgets.ct.state.display import Layout
from napari_polypcad.widgets.ct.state.fly_through import FlyThrough
from napari_polypcad.widgets.ct.state.open_scan import OpenScan
from napari_polypcad.widgets.ct.state.scenery import Scenery
from napari_polypcad.widgets.ct.views.bars import FlightBar, ToolBar
from napari_polypcad.widgets.ct.views.colon_panes import MapPane, UnrolledPane
from napari_polypcad.widgets.ct.views.inside_pane import InsidePane, TuningPane
from napari_polypcad.widgets.ct.views.pane import Pane
from napari_polypcad.widgets.ct.views.slice_pane import SlicePane

Cell = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the board."""
_GAP_PX = 3
_UPPER = 0.6  # of the height, for the 3D views


def _side_by_side(widgets: list[QWidget], top: float, bottom: float) -> dict[QWidget, Cell]:
    return {each: (n / len(widgets), top, (n + 1) / len(widgets), bottom) for n, each in enumerate(widgets)}


class Board(QWidget):
    def __init__(self, scenery: Scenery, flying: FlyThrough) -> None:
        super().__init__()
        self.focus, self.session = scenery.focus, scenery.focus.session
        self.overlay = QWidget()
        """Holds napari's canvas."""
        self._holder = QVBoxLayout(self.overlay)
        self._holder.setContentsMargins(0, 0, 0, 0)
        self._holder.setSizeConstraint(QVBoxLayout.SizeConstraint.SetNoConstraint)
        self.slices = {plane: SlicePane(scenery, plane) for plane in PLANES}
        self.inside, self.unrolled = InsidePane(scenery, flying), UnrolledPane(scenery, flying)
        self.map = MapPane(scenery, flying)
        self.before, self.after = (TuningPane(scenery, flying, before=before) for before in (True, False))
        sides = [partial(self._scan_on, side) for side in (0, 1)]
        self.whole_slices = [SlicePane(scenery, "Axial", scan_of, whole=True) for scan_of in sides]
        self.whole_slices[0].twin, self.whole_slices[1].twin = self.whole_slices[::-1]
        self.compared_inside = [InsidePane(scenery, flying, scan_of) for scan_of in sides]
        self.compared_slices = [SlicePane(scenery, plane, scan_of) for scan_of in sides for plane in list(PLANES)[:2]]
        self.panes: list[Pane] = [
            *(*self.slices.values(), self.inside, self.unrolled, self.map, self.before, self.after),
            *(*self.whole_slices, *self.compared_inside, *self.compared_slices),
        ]
        self._enlarged: QWidget | None = None
        self._arranged_for: object = None
        self.overlay.setParent(self)
        for pane in self.panes:
            pane.setParent(self)
            pane.enlarged.connect(partial(self.enlarge, pane))
        self.setMinimumSize(320, 240)
        for signal in (self.focus.restyled, self.session.scan_changed, self.session.rows_changed):
            signal.connect(self._follow)
        self._follow()

    def hold(self, canvas: QWidget) -> None:
        self._holder.addWidget(canvas)

    @property
    def shows_chosen_mark(self) -> bool:
        """A mark that has been paged or panned out of every view must not take a verdict."""
        scan, row = self.session.active, self.session.current
        panes = (pane for pane in self.panes if pane.isVisible() and pane.scan is scan)
        if scan is None or row is None:
            return False
        return self.overlay.isVisible() or any(pane.shows(scan, row) for pane in panes)

    def _scan_on(self, side: int) -> OpenScan | None:
        """Supine on the left and prone on the right, whichever is active."""
        active, beside = self.session.active, self.focus.beside
        if active is None or beside is None:
            return active
        return sorted(self.session.scans, key=lambda scan: self.session.position_of(scan).posture != "supine")[side]

    def _cells(self) -> dict[QWidget, Cell]:
        axial, coronal, _ = self.slices.values()
        if self._enlarged:
            return {self._enlarged: (0, 0, 1, 1)}
        match self.focus.display.layout:
            case Layout.READ:
                return _side_by_side([*self.whole_slices], 0, 1)
            case Layout.FLIGHT:
                beside: dict[QWidget, Cell] = {axial: (0.72, 0, 1, 0.39), self.map: (0.72, 0.39, 1, 0.72)}
                return {self.inside: (0, 0, 0.72, 0.72), self.unrolled: (0, 0.72, 1, 1), **beside}
            case Layout.COMPARE:
                count = 2 if self.focus.beside else 1
                upper = _side_by_side([*self.compared_inside[:count]], 0, _UPPER)
                return upper | _side_by_side([*self.compared_slices[: 2 * count]], _UPPER, 1)
            case Layout.TUNE:
                return _side_by_side([self.before, self.after], 0, _UPPER) | _side_by_side([axial, coronal], _UPPER, 1)
        return _side_by_side([self.overlay, self.inside], 0, _UPPER) | _side_by_side([*self.slices.values()], _UPPER, 1)

    def _follow(self) -> None:
        display = self.focus.display
        wanted = display.layout, display.read_plane, self.focus.beside is None
        if wanted == self._arranged_for:
            return
        self._arranged_for, self._enlarged = wanted, None
        # With one position, the second view shows another plane of it.
        second = "Coronal" if display.read_plane == "Axial" else "Axial"
        self.whole_slices[0].plane = display.read_plane
        self.whole_slices[1].plane = display.read_plane if self.focus.beside else second
        self._arrange()

    def enlarge(self, view: QWidget | None) -> None:
        """Give one view the whole board; or, if it has that, go back to the layout."""
        self._enlarged = None if self._enlarged is view else view
        self._arrange()

    def _arrange(self) -> None:
        cells, width, height = self._cells(), self.width() + _GAP_PX, self.height() + _GAP_PX
        for view in (self.overlay, *self.panes):
            if view not in cells:
                if view.hasFocus():
                    self.setFocus()  # or Qt would hand it on, perhaps to a text field
                view.hide()
        for view, (left, top, right, bottom) in cells.items():
            x, y = round(left * width), round(top * height)
            view.setGeometry(QRect(x, y, round(right * width) - x - _GAP_PX, round(bottom * height) - y - _GAP_PX))
            view.show()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self._arrange()


class Workstation(QWidget):
    """The board with its bars. It takes the middle of napari's window while a scan is open."""

    dropped = Signal(list)
    """With the paths."""

    def __init__(self, scenery: Scenery, flying: FlyThrough, tuning: QWidget) -> None:
        super().__init__()
        self.focus, self._tuning = scenery.focus, tuning
        self.tool_bar, self.board, self.flight_bar = ToolBar(self.focus), Board(scenery, flying), FlightBar(flying)
        middle = QHBoxLayout()
        middle.addWidget(tuning)
        middle.addWidget(self.board, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(self.tool_bar)
        layout.addLayout(middle, 1)
        layout.addWidget(self.flight_bar)
        self.focus.restyled.connect(self._show_bars)
        self._show_bars()
        self.setAcceptDrops(True)

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and (data := event.mimeData()) and data.hasUrls():
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        if event and (data := event.mimeData()):
            self.dropped.emit([Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()])

    def _show_bars(self) -> None:
        self._tuning.setVisible(self.focus.display.layout == Layout.TUNE)
        self.flight_bar.setVisible(self.focus.display.layout == Layout.FLIGHT)
