"""The Tune layout's controls: every parameter that matters, applied as it changes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QInputDialog, QLabel, QSlider, QVBoxLayout, QWidget
from superqt.utils import signals_blocked

from napari_polypcad.ct.colon.wall import preview_wall
from napari_polypcad.ct.review import presets
from napari_polypcad.ct.settings import DEFAULTS, OperatingPoint, Settings
from napari_polypcad.ct.smoothing import Motion, SmoothingSettings
from napari_polypcad.widgets.controls import button, choice, delayed, row, text_label
from napari_polypcad.widgets.ct.panels.model_panel import ModelPanel
from napari_polypcad.widgets.ct.state.focus import Focus
from napari_polypcad.widgets.jobs import Worker

_PAUSE_BEFORE_RUN_MS = 350
_SCALES = ("fine", "middle", "coarse")


@dataclass(frozen=True)
class _Range:
    label: str
    low: float
    high: float
    step: float
    unit: str
    tooltip: str
    zero_means: str = ""


_SLIDERS = {
    "min_score": _Range("Flag from score", 0, 1, 0.01, "", "Candidates from this score on are flagged"),
    "min_size_mm": _Range("Flag from size", 0, 30, 0.5, " mm", "Smaller candidates are not flagged", "any"),
    "iterations": _Range("Smoothing steps", 0, 200, 1, "", "15 steps remove a bump of 1 mm radius"),
    "iso_level": _Range("Wall level", 0.3, 0.9, 0.05, "", "Where the wall is, from 0 in tissue to 1 in the lumen"),
    "fluid_hu": _Range("Tagged fluid", 0, 3000, 50, " HU", "Its value; auto measures it in the scan", "auto"),
    **{
        name: _Range(f"{name.capitalize()} scale", 0.5, 6, 0.25, " mm", "A scale at which the wall's curvature is read")
        for name in _SCALES
    },
    "index_from": _Range("Tightest patch", -0.95, -0.05, 0.05, "", "As a shape index: −1 is a dome and −0.5 a fold"),
    "index_to": _Range("Loosest patch", -0.9, 0, 0.05, "", "As a shape index: −1 is a dome and −0.5 a fold"),
}


class _Slider(QWidget):
    """With its name and value above it. It keeps a value that lies between its steps, as a preset's may."""

    def __init__(self, limits: _Range, changed: Callable[[], None]) -> None:
        super().__init__()
        self._limits, self._changed, self.value = limits, changed, float(limits.low)
        self.bar, self.shown, name = QSlider(Qt.Orientation.Horizontal), QLabel(), QLabel(limits.label)
        self.bar.setRange(0, round((limits.high - limits.low) / limits.step))
        self.bar.setPageStep(1)
        self.bar.valueChanged.connect(lambda steps: self.slide_to(round(limits.low + steps * limits.step, 4)))
        self.setToolTip(limits.tooltip)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(row(name, self.shown, stretch=name))
        layout.addWidget(self.bar)

    def show_value(self, value: float) -> None:
        self.value, limits = value, self._limits
        self.shown.setText(limits.zero_means if value == 0 and limits.zero_means else f"{value:.4g}{limits.unit}")
        with signals_blocked(self.bar):
            self.bar.setValue(round((value - limits.low) / limits.step))

    def slide_to(self, value: float) -> None:
        self.show_value(value)
        self._changed()


def _values_of(settings: Settings) -> dict[str, float]:
    scales = settings.surface.scales_mm
    return {
        "min_score": settings.operating_point.min_score,
        "min_size_mm": settings.operating_point.min_size_mm,
        "fluid_hu": settings.lumen.fluid_hu,
        "iterations": settings.smoothing.iterations,
        "iso_level": settings.surface.iso_level,
        **dict(zip(_SCALES, (scales[0], scales[len(scales) // 2], scales[-1]), strict=True)),
        **dict(zip(("index_from", "index_to"), settings.bumps.shape_index_range, strict=True)),
    }


def _with_values(settings: Settings, values: dict[str, Any], motion: Motion) -> Settings:
    """What no slider shows, such as the reader's choices of gas, stays."""
    scales = tuple(sorted(values[name] for name in _SCALES))
    has_moved_scales = any(values[name] != _values_of(settings)[name] for name in _SCALES)
    return replace(
        settings,
        lumen=replace(settings.lumen, fluid_hu=values["fluid_hu"]),
        smoothing=SmoothingSettings(motion, round(values["iterations"])),
        surface=replace(
            settings.surface,
            iso_level=values["iso_level"],
            scales_mm=scales if has_moved_scales else settings.surface.scales_mm,
        ),
        bumps=replace(settings.bumps, shape_index_range=(values["index_from"], values["index_to"])),
        operating_point=OperatingPoint(values["min_score"], values["min_size_mm"]),
    )


class TuningPanel(QWidget):
    def __init__(self, focus: Focus) -> None:
        super().__init__()
        self.focus, self.session, self.searches = focus, focus.session, focus.session.searches
        self.sliders = {name: _Slider(limits, self._on_change) for name, limits in _SLIDERS.items()}
        self.smoothing = choice([motion.value for motion in Motion], "How the wall is smoothed")
        self.smoothing.activated.connect(lambda _: self._on_change())
        self.models, self.previewer, self.status = ModelPanel(self.session), Worker(self), text_label()
        self._wanted = DEFAULTS
        self._run = delayed(self, lambda: self.searches.detect(self._wanted))
        self.presets = choice((), "Load saved settings")
        self.presets.setPlaceholderText("Presets")
        self.presets.textActivated.connect(self.load_preset)
        tooltip = "Return to the settings that the shipped model was trained with"
        self.reset = button("Reset", tooltip, lambda: self._apply_to_scan(DEFAULTS))
        keep = button("Keep…", "Keep these settings as a preset", self._ask_name)
        score, size, *others = self.sliders.values()
        smoothing = row(QLabel("Smoothing"), self.smoothing, stretch=self.smoothing)
        saving = row(self.presets, keep, self.reset, stretch=self.presets)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 2, 6, 2)
        layout.setSpacing(5)
        for part in (score, size, smoothing, *others, saving, self.models, self.status):
            layout.addWidget(part)
        layout.addStretch(1)
        self.session.scan_changed.connect(self._show_session)
        self.session.readers.changed.connect(self._show_session)
        self.session.rows_changed.connect(self._show_status)
        # A run that was cancelled or failed leaves the old result, so the controls go back to its settings.
        self._after_run = delayed(self, self._show_if_idle)
        self.searches.worker.busy_changed.connect(lambda _: self._after_run.start(0))
        self._show_session()

    @property
    def is_pending(self) -> bool:
        return self._run.isActive() or self.searches.worker.busy

    def showEvent(self, event: QEvent | None) -> None:  # type: ignore[override]
        self._list_presets()
        scan, settings = self.session.active, self.session.settings
        if scan and scan.detection and scan.lumen is None and not self.is_pending:
            # A scan that came back from disk has no lumen yet, and previews need it.
            self.searches.worker.start(
                lambda progress: scan.pipeline.lumen(settings, progress), lambda lumen: setattr(scan, "lumen", lumen)
            )

    def _list_presets(self) -> None:
        self.presets.clear()
        self.presets.addItems(presets.preset_names())

    def _show(self, settings: Settings) -> None:
        for name, value in _values_of(settings).items():
            self.sliders[name].show_value(value)
        self.smoothing.setCurrentText(settings.smoothing.motion.value)

    def _show_if_idle(self) -> None:
        if not self.is_pending and self._wanted != self.session.settings:
            self._show_session()
            self.focus.show_preview(None)

    def _show_session(self) -> None:
        self._run.stop()
        self.previewer.cancel()
        self._wanted = self.session.settings
        self._show(self._wanted)
        self._show_status()

    def _show_status(self) -> None:
        position = self.session.position
        if position is None or self.session.readers.marks_hidden:
            self.status.clear()
        else:
            self.status.setText(
                f"{sum(row.flagged for row in position.rows)} flagged.{self.searches.changes_in_words()}"
            )

    def _on_change(self) -> None:
        values = {name: slider.value for name, slider in self.sliders.items()}
        with self.session.reporting():
            self.apply(_with_values(self._wanted, values, Motion(self.smoothing.currentText())))

    def _apply_to_scan(self, settings: Settings) -> None:
        """The reader's choices of gas belong to the scan, and outlast a preset."""
        self.apply(replace(settings, lumen=replace(self._wanted.lumen, fluid_hu=settings.lumen.fluid_hu)))

    def apply(self, settings: Settings) -> None:
        before, self._wanted = self._wanted, settings
        self._show(settings)
        self.session.said.emit("")
        if settings.operating_point != self.session.settings.operating_point:
            self.searches.set_operating_point(settings)
        if replace(settings, operating_point=before.operating_point) != before:
            self._run.start(_PAUSE_BEFORE_RUN_MS)
            self.searches.worker.cancel()
            self._preview(settings)

    def _preview(self, settings: Settings) -> None:
        lumen, place = self.session.active and self.session.active.lumen, self.focus.place
        if lumen and settings.lumen == self.session.settings.lumen:
            self.previewer.start(
                lambda progress: preview_wall(lumen, place.crosshair, settings.smoothing, settings.surface.iso_level),
                lambda wall: self.focus.show_preview(wall if self.focus.place.target is place.target else None),
            )

    def load_preset(self, name: str) -> None:
        with self.session.reporting():
            self._apply_to_scan(presets.load_preset(name))

    def save_preset(self, name: str) -> None:
        with self.session.reporting():
            presets.save_preset(name, replace(self._wanted, lumen=self._wanted.lumen.without_choices()))
            self._list_presets()
            self.presets.setCurrentText(name)

    def _ask_name(self) -> None:
        name, is_given = QInputDialog.getText(self, "Keep as a preset", "Name")
        if is_given and name.strip():
            self.save_preset(name.strip())
