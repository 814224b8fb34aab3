"""The Colon tab: the map, how well each segment can be read, and the borders between segments."""

from html import escape

from qtpy.QtWidgets import QLabel, QVBoxLayout, QWidget

from napari_polypcad.ct.colon.quality import HEADER, SegmentQuality
from napari_polypcad.ct.colon.segments import SEGMENTS
from napari_polypcad.ct.pictures.overview import SEGMENT_RGB
from napari_polypcad.widgets.controls import button, choice, row, text_label
from napari_polypcad.widgets.ct.state.fly_through import FlyThrough
from napari_polypcad.widgets.ct.state.scenery import Scenery
from napari_polypcad.widgets.ct.views.colon_panes import MapPane


def _table(quality: list[SegmentQuality]) -> str:
    header = "".join(f"<th align=left>{title}&nbsp;</th>" for title in HEADER)
    rows = []
    for part, colour in zip(quality, SEGMENT_RGB, strict=True):
        name, *cells = map(escape, part.cells())
        swatch = f"<font color='#{bytes(colour).hex()}'>■</font>&nbsp;"
        rows.append("".join(f"<td>{cell}</td>" for cell in (swatch + name, *cells)))
    return f"<table width=100% style='font-size: 11px'><tr>{header}</tr><tr>{'</tr><tr>'.join(rows)}</tr></table>"


class ColonPanel(QWidget):
    def __init__(self, scenery: Scenery, flying: FlyThrough) -> None:
        super().__init__()
        self.focus, self.session = flying.focus, flying.session
        self.map = MapPane(scenery, flying)
        self.map.setMinimumHeight(170)
        self.table, self.coverage = QLabel(), text_label()
        self.table.setWordWrap(True)
        self.table.setToolTip("Median width, the share of tagged fluid, and what could hide a polyp")
        self.border = choice([f"{name.capitalize()} starts" for name in SEGMENTS[1:]], "The border to move")
        self.move_border = button("here", "Move that border to the green ring on the map", self._move_border)
        estimate = button(
            "Estimate", "Return to the estimated borders", lambda: self.session.verdicts.set_borders(None)
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 4, 2, 2)
        borders = row(self.border, self.move_border, estimate, stretch=self.border)
        for part in (self.map, self.table, self.coverage, borders):
            layout.addWidget(part, int(part is self.map))
        self.session.rows_changed.connect(self._show)

    def _show(self) -> None:
        position = self.session.position
        self.table.setText(_table(position.quality) if position and position.quality else "")
        share = position.coverage if position else None
        self.coverage.setText(f"Your fly-through has shown {int(100 * share)}% of the wall." if share else "")

    def _move_border(self) -> None:
        """Borders that the moved one passes are pushed along, so the segments stay in order."""
        if (position := self.session.position) and position.detection:
            moved, here, borders = self.border.currentIndex(), self.focus.place.station_mm, position.borders_mm
            before, after = [min(mm, here) for mm in borders[:moved]], [max(mm, here) for mm in borders[moved + 1 :]]
            self.session.verdicts.set_borders([*before, here, *after])
