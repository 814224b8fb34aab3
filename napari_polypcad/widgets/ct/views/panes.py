"""The three slice views and the view from inside."""

import numpy as np

from napari_polypcad.ct.pictures.drawing import CROSSHAIR_RGB, PATCH_RGB, RGB, RING_RGB, Canvas
from napari_polypcad.ct.pictures.inside import ATTENUATION_RGB, InsideView, look, paint, tints_of
from napari_polypcad.ct.pictures.slices import SliceView, draw_slice
from napari_polypcad.ct.review.marks import VERDICT_RGB
from napari_polypcad.widgets.ct.state.focus import Focus
from napari_polypcad.widgets.picture_view import PictureView

_MAX_RAYS = 512 * 512
_DEGREES_A_PIXEL = 0.4
_MIN_CALIPER_MM = 1.0


def _patch_and_ring(focus: Focus) -> list[tuple[np.ndarray, RGB]]:
    candidate = focus.session.current and focus.session.current.candidate
    if not (candidate and focus.display.patches):
        return []
    return [(candidate.ring_lps_mm, RING_RGB), (candidate.patch_lps_mm, PATCH_RGB)]


class SlicePane(PictureView):
    def __init__(self, focus: Focus, plane: str) -> None:
        super().__init__(self._picture, "Click: move the crosshair. Wheel: next slice. Ctrl+wheel: zoom.")
        self.focus, self.plane = focus, plane
        self._zoom = 1.0
        self._caliper: np.ndarray | None = None
        self.pressed.connect(self._on_press)
        self.dragged.connect(self._on_drag)
        self.released.connect(self._on_release)
        self.scrolled.connect(self._on_wheel)
        focus.jumped.connect(self._drop_caliper)
        for signal in (focus.moved, focus.restyled):
            signal.connect(self.redraw)

    @property
    def view(self) -> SliceView:
        field_of_view_mm = self._zoom * (max(70, 3 * self.focus.orbit[1]) if self.focus.orbit else 150)
        view = SliceView(self.plane, self.focus.centre, self.width(), self.height(), field_of_view_mm)
        centre = np.where(view.normal > 0, self.focus.crosshair, self.focus.centre)
        return SliceView(self.plane, centre, view.width, view.height, field_of_view_mm)

    def _picture(self, width: int, height: int) -> np.ndarray | str:
        if (scan := self.focus.shown_scan) is None:
            return ""
        return draw_slice(
            scan,
            self.view,
            self.focus.display.window,
            crosshair_lps_mm=self.focus.crosshair,
            dots=_patch_and_ring(self.focus),
            caliper_lps_mm=self._caliper,
            remark="cleansed" if self.focus.is_cleansed else "",
        )

    def _drop_caliper(self) -> None:
        self._caliper = None

    def _on_press(self, x: float, y: float) -> None:
        place = self.view.to_lps(np.array([x, y]))
        self._caliper = np.array([place, place]) if self.focus.display.tool == "caliper" else None
        if self._caliper is None:
            self.focus.click(place, recentre=False)

    def _on_drag(self, x: float, y: float) -> None:
        place = self.view.to_lps(np.array([x, y]))
        if self._caliper is None:
            self.focus.point_at(place)
        else:
            self._caliper[1] = place
            self.redraw()

    def _on_release(self) -> None:
        if self._caliper is None or (length := float(np.linalg.norm(np.subtract(*self._caliper)))) < _MIN_CALIPER_MM:
            return
        session = self.focus.session
        self.focus.restyle(tool="")
        # Measuring something else in the picture must not resize the chosen candidate.
        if (
            session.current
            and np.linalg.norm(self._caliper.mean(axis=0) - session.current.centre_lps_mm)
            < 4 + max(length, session.current.size_mm) / 2
        ):
            session.edit(caliper_mm=round(length, 1))
        else:
            session.said.emit(f"{length:.1f} mm, not kept: the caliper was not on the chosen candidate.")

    def _on_wheel(self, notches: float, zooming: bool) -> None:
        self._caliper = None
        if zooming:
            self._zoom = float(np.clip(self._zoom * 0.85**notches, 0.25, 7))
            self.redraw()
        else:
            self.focus.point_at(self.focus.crosshair + notches * self.view.normal)


class InsidePane(PictureView):
    def __init__(self, focus: Focus) -> None:
        super().__init__(self._picture, "From inside the lumen. Drag: turn. Click: take the slices there.")
        self.focus = focus
        self.seen: InsideView | None = None
        """The view that was last drawn."""
        self._seen_wall: object = None
        self.dragged.connect(lambda x, y, dx, dy: focus.turn(_DEGREES_A_PIXEL * dx, _DEGREES_A_PIXEL * dy))
        self.clicked.connect(self._on_click)
        for signal in (focus.moved, focus.restyled, focus.session.entries_changed):
            signal.connect(self.redraw)

    def _picture(self, width: int, height: int) -> np.ndarray | str:
        focus, scan = self.focus, self.focus.session.active
        if not (scan and focus.camera and (wall := focus.preview or focus.wall)):
            self.seen = self._seen_wall = None
            return "No view from inside here" if focus.session.current else ""
        shrink = min(1, np.sqrt(_MAX_RAYS / (width * height)))
        shape = round(height * shrink), round(width * shrink)
        if not (
            self.seen
            and self.seen.camera is focus.camera
            and self.seen.depth.shape == shape
            and self._seen_wall is wall
        ):
            self.seen, self._seen_wall = look(wall, focus.camera, *shape[::-1]), wall
            focus.looked.emit(self.seen)
        is_circling = focus.orbit is not None and focus.preview is None
        beneath = scan.scan if focus.display.attenuation else None
        canvas = Canvas(
            paint(self.seen, beneath=beneath, tints=tints_of(_patch_and_ring(focus), 0.4) if is_circling else ())
        )
        if focus.display.patches and focus.orbit is None:
            self._ring_marks(canvas, self.seen)
        canvas.write(3, 1, "Preview" if focus.preview else f"{focus.distance_mm / 10:.0f} cm from rectum")
        for n, (name, colour) in enumerate(ATTENUATION_RGB.items() if beneath else ()):
            canvas.write(3 + (0, 28, 52, 96)[n], shape[0] - 2, name, "ld", colour)
        return canvas.pixels()

    def _ring_marks(self, canvas: Canvas, view: InsideView) -> None:
        """In a fly-through, the listed marks in sight, and the crosshair if it was put on the wall."""
        height, width = view.depth.shape
        marks = [(e.centre_lps_mm, e.size_mm, VERDICT_RGB[e.mark.verdict], e.name) for e in self.focus.session.order()]
        for centre, size_mm, colour, name in [*marks, (self.focus.crosshair, 0, CROSSHAIR_RGB, "")]:
            ((x, y),), distance = (
                view.camera.project(centre[None], width, height),
                np.linalg.norm(centre - view.camera.eye),
            )
            if 0 <= x < width and 0 <= y < height and distance < view.depth[int(y), int(x)] + size_mm + 2:
                radius = (size_mm / 2 + 2) / distance / np.linalg.norm(view.camera.steps(width, height)[1])
                canvas.circle((x, y), radius, None, colour, 2)
                canvas.write(x + radius + 3, y, name, "lm", colour)

    def _on_click(self, x: float, y: float) -> None:
        if self.seen:
            shrink = self.seen.depth.shape[1] / self.width()
            if (place := self.seen.hit(x * shrink, y * shrink)) is not None:
                self.focus.click(place, recentre=True)
