"""The Colon tab: the map, quality by segment, segment borders, and the fly-through's controls."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSlider, QSpinBox, QVBoxLayout, QWidget

from napari_polypcad.ct.colon import quality
from napari_polypcad.ct.colon.segments import SEGMENTS
from napari_polypcad.ct.pictures.overview import SEGMENT_RGB, Overview, draw_overview
from napari_polypcad.ct.review.marks import VERDICT_RGB
from napari_polypcad.widgets.controls import button, choice, row, text_label
from napari_polypcad.widgets.ct.keys import KEYS
from napari_polypcad.widgets.ct.state.fly_through import FlyThrough
from napari_polypcad.widgets.picture_view import PictureView

_WAYS = {"To cecum": 1, "To rectum": -1}


def _spin_box(low: int, high: int, value: float, unit: str, tooltip: str) -> QSpinBox:
    box = QSpinBox()
    box.setRange(low, high)
    box.setSingleStep(5)
    box.setValue(round(value))
    box.setSuffix(unit)
    box.setToolTip(tooltip)
    return box


class ColonPanel(QWidget):
    def __init__(self, flying: FlyThrough) -> None:
        super().__init__()
        self.flying, self.focus, self.session = flying, flying.focus, flying.session
        self._overview: Overview | None = None
        self.map = PictureView(self._picture, "The colon from the front. Click to go there.")
        self.map.setMinimumHeight(130)
        self.map.clicked.connect(self._on_map)
        self.table = QLabel()
        self.table.setToolTip("Median width, the share of tagged fluid, and stretches that are collapsed or not imaged")
        self.border = choice([f"{name.capitalize()} starts" for name in SEGMENTS[1:]], "The border to move")
        self.move_border = button("here", "Move that border to the green ring on the map", self._move_border)
        estimate = button("Reset", "Return to the estimated borders", lambda: self._set_borders(None))

        self.fly = button("Fly through", "Enter or leave the fly-through and the unrolled wall", self._toggle)
        self.play = button("", "Play or pause", flying.toggle_play)
        self.way = choice(_WAYS, "The direction of the flight", lambda name: flying.steer(way=_WAYS[name]))
        self.position = QSlider(Qt.Orientation.Horizontal)
        self.position.setToolTip("The distance from the rectum")
        self.position.actionTriggered.connect(lambda _: self._go_to(self.position.sliderPosition()))
        speed = _spin_box(5, 150, flying.speed_mm_s, " mm/s", "Speed")
        speed.valueChanged.connect(lambda value: setattr(flying, "speed_mm_s", value))
        angle = _spin_box(60, 150, flying.view_angle_deg, "°", "View angle")
        angle.valueChanged.connect(lambda value: flying.steer(view_angle_deg=value))
        self.missed = button(
            "Missed", "Go to the largest patch of wall that has not been on the screen", flying.go_to_missed
        )
        self.coverage = text_label()
        self._in_flight = row(speed, angle, self.missed, stretch=speed)

        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 4, 2, 2)
        layout.setSpacing(3)
        borders = row(self.border, self.move_border, estimate, stretch=self.border)
        for part in (
            self.map,
            self.position,
            row(self.fly, self.play, self.way),
            self._in_flight,
            self.coverage,
            self.table,
            borders,
        ):
            layout.addWidget(part, int(part is self.map))
        self.session.scan_changed.connect(self._show_colon)
        self.session.entries_changed.connect(self._show_colon)
        self.focus.moved.connect(self._follow)
        flying.changed.connect(self._show_flight)
        self._drawn_for: object = None
        self._show_flight()

    def _show_colon(self) -> None:
        scan = self.session.active
        state = (scan.found.centreline, scan.borders_mm) if scan and scan.detection else None
        self.map.redraw()
        if state == self._drawn_for:
            return
        self._drawn_for, self._overview = state, None
        if state:
            self.position.setRange(0, round(state[0].length_mm))
            rows = [
                f"<td><font color='#{bytes(colour).hex()}'>■</font> {'</td><td>'.join(part.cells())}</td>"
                for part, colour in zip(quality.segment_quality(*state), SEGMENT_RGB, strict=True)
            ]
            header = "".join(f"<th align=left>{title}&nbsp;</th>" for title in quality.HEADER)
            self.table.setText(
                f"<table width=100% style='font-size: 11px'><tr>{header}</tr><tr>{'</tr><tr>'.join(rows)}</tr></table>"
            )

    def _picture(self, width: int, height: int) -> np.ndarray | str:
        if not ((scan := self.session.active) and scan.detection):
            return ""
        if self._overview is None or self._overview.rgb.shape[:2] != (height, width):
            self._overview = draw_overview(scan.detection.centreline, scan.borders_mm, width, height)
        marks = [(entry.centre_lps_mm, VERDICT_RGB[entry.mark.verdict], entry.name) for entry in self.session.order()]
        return self._overview.with_marks(marks, self.focus.distance_mm)

    def _follow(self) -> None:
        self.position.setValue(round(self.focus.distance_mm))
        self.map.redraw()

    def _show_flight(self) -> None:
        flight = self.flying.flight
        self.fly.setText("Leave" if flight else "Fly through")
        self.play.setText(f"{'Pause' if self.flying.is_playing else 'Play'} ({KEYS['play']})")
        self.way.setCurrentIndex(int(self.flying.way < 0))
        self._in_flight.setVisible(flight is not None)
        self.coverage.setVisible(flight is not None)
        if flight:
            self.coverage.setText(
                f"{np.floor(1000 * flight.seen_share) / 10}% of the wall seen. {self.flying.missed_note}"
            )

    def _toggle(self) -> None:
        if self.flying.flight:
            self.flying.leave()
            self.session.select(self.session.current or self.session.first_waiting())
        else:
            self.flying.enter()

    def _go_to(self, distance_mm: float) -> None:
        if self.flying.flight:
            self.flying.stand_at(distance_mm)
        else:
            self.focus.look_along(distance_mm)

    def _on_map(self, x: float, y: float) -> None:
        if self._overview:
            self._go_to(self._overview.distance_at(x, y))
            self.focus.jumped.emit()

    def _move_border(self) -> None:
        """Borders that the moved one passes are pushed along, so the segments stay in order."""
        if (scan := self.session.active) and scan.detection:
            moved, here = self.border.currentIndex(), self.focus.distance_mm
            self._set_borders(
                [
                    min(mm, here) if n < moved else max(mm, here) if n > moved else here
                    for n, mm in enumerate(scan.borders_mm)
                ]
            )

    def _set_borders(self, borders_mm: list[float] | None) -> None:
        if (scan := self.session.active) and scan.detection:
            with self.session.reporting():
                scan.set_borders(borders_mm)
            self.session.renew_entries()
