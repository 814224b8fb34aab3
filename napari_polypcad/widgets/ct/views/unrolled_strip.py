"""The unrolled wall with the marks on it. It scrolls with the reader's place."""

import numpy as np
from qtpy.QtWidgets import QScrollArea

from napari_polypcad.ct.colon.segments import SEGMENTS
from napari_polypcad.ct.pictures.drawing import CROSSHAIR_RGB, Canvas
from napari_polypcad.ct.pictures.unrolled import DIRECTIONS
from napari_polypcad.ct.review.marks import VERDICT_RGB
from napari_polypcad.widgets.ct.state.fly_through import FlyThrough
from napari_polypcad.widgets.picture_view import PictureView

_HEIGHT = DIRECTIONS


class UnrolledStrip(QScrollArea):
    def __init__(self, flying: FlyThrough) -> None:
        super().__init__()
        self.flying, self.focus = flying, flying.focus
        self._marked: np.ndarray | None = None
        self.picture = PictureView(self._picture, "The whole wall laid flat, from the rectum on. Click to go there.")
        self.picture.clicked.connect(self._on_click)
        self.setWidget(self.picture)
        self.setFixedHeight(_HEIGHT + 18)
        for signal in (flying.toggled, flying.session.entries_changed):
            signal.connect(self._renew)
        self.focus.moved.connect(self._follow)

    def _renew(self) -> None:
        self._marked = None
        if unrolled := self.flying.unrolled:
            self.picture.setFixedSize(unrolled.rgb.shape[1], _HEIGHT)
            self._follow()

    def _follow(self) -> None:
        if self.flying.unrolled:
            self.ensureVisible(round(self.focus.distance_mm), 0, self.width() // 3, 0)
            self.picture.redraw()

    def _picture(self, width: int, height: int) -> np.ndarray | str:
        unrolled, scan = self.flying.unrolled, self.flying.session.active
        if not (unrolled and scan):
            return ""
        if self._marked is None:
            canvas = Canvas(unrolled.rgb)
            for name, border in zip(SEGMENTS, (0, *scan.borders_mm), strict=True):
                canvas.line((border, 0, border, len(unrolled.rgb)), (255, 255, 255, 130))
                canvas.write(border + 3, 1, name, colour=(255, 255, 255))
            for entry in self.flying.session.order():
                x, y = unrolled.pixel_of(entry.centre_lps_mm, scan.distance_mm(entry))
                canvas.circle(
                    (x, y), radius := 5 + entry.size_mm / 2, None, colour := VERDICT_RGB[entry.mark.verdict], 2
                )
                canvas.write(x + radius + 2, float(np.clip(y, 8, _HEIGHT - 8)), entry.name, "lm", colour)
            self._marked = canvas.pixels()
        rgb = self._marked.copy()
        rgb[:, min(round(self.focus.distance_mm), rgb.shape[1] - 1)] = CROSSHAIR_RGB
        return rgb

    def _on_click(self, x: float, y: float) -> None:
        if unrolled := self.flying.unrolled:
            self.flying.pause()
            place = unrolled.wall_lps_mm[int(y * len(unrolled.rgb) / _HEIGHT), int(x)].astype(float)
            if np.isnan(place).any():
                self.flying.stand_at(x)
            elif self.focus.display.tool == "add":
                self.focus.click(place, recentre=True)
            else:
                self.focus.look_at(place)
