"""The Tune tab: every parameter that matters, applied as it changes."""

from dataclasses import replace
from typing import Any

from magicgui import widgets as gui
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QInputDialog, QLabel, QVBoxLayout, QWidget

from napari_polypcad.ct.candidates.bumps import BumpSettings
from napari_polypcad.ct.candidates.surface import SurfaceSettings
from napari_polypcad.ct.colon.wall import preview_wall
from napari_polypcad.ct.review import presets
from napari_polypcad.ct.segmentation.lumen import LumenSettings
from napari_polypcad.ct.settings import DEFAULTS, OperatingPoint, Settings
from napari_polypcad.ct.smoothing import Motion, SmoothingSettings
from napari_polypcad.widgets.controls import button, choice, delayed, row, text_label
from napari_polypcad.widgets.ct.panels.model_panel import ModelPanel
from napari_polypcad.widgets.ct.state.focus import Focus
from napari_polypcad.widgets.jobs import Worker

_PAUSE_BEFORE_RUN_MS = 250
_SCALES = ("fine", "middle", "coarse")


def _number(name: str, label: str, low: float, high: float, step: float, tooltip: str) -> gui.Widget:
    kind = gui.SpinBox if isinstance(step, int) else gui.FloatSpinBox
    control = kind(name=name, label=label, value=low, min=low, max=high, step=step, tooltip=tooltip)  # type: ignore[arg-type]
    control.native.setKeyboardTracking(False)
    return control


def _controls() -> gui.Container:
    score = "The operating point: candidates from this score on are flagged"
    motions = [(motion.value, motion) for motion in Motion]
    return gui.Container(
        widgets=[
            _number("min_score", "Flag from score", 0, 1, 0.05, score),
            _number("min_size_mm", "Flag from size (mm)", 0, 30, 0.5, "Smaller candidates are not flagged"),
            _number(
                "fluid_hu", "Fluid level (HU)", 0, 3000, 50, "The value of tagged fluid; 0 measures it in the scan"
            ),
            gui.ComboBox(
                name="motion", label="Motion", choices=motions, tooltip="The curvature motion that smooths the wall"
            ),
            _number("iterations", "Iterations", 0, 200, 1, "Smoothing steps of 0.055; 15 remove a bump of 1 mm radius"),
            _number("iso_level", "Iso-level", 0.3, 0.9, 0.05, "Where the wall is, from 0 in tissue to 1 in the lumen"),
            *(
                _number(n, f"{n.capitalize()} scale (mm)", 0.5, 6, 0.25, "A Gaussian scale of curvature")
                for n in _SCALES
            ),
            _number(
                "index_from", "Shape index from", -0.95, -0.05, 0.05, "The tightest patch; −1 is a cap and −0.5 a fold"
            ),
            _number("index_to", "Shape index to", -0.9, 0, 0.05, "The loosest patch that is tried"),
        ]
    )


def _values_of(settings: Settings) -> dict[str, Any]:
    scales = settings.surface.scales_mm
    return {
        "min_score": settings.operating_point.min_score,
        "min_size_mm": settings.operating_point.min_size_mm,
        "fluid_hu": settings.lumen.fluid_hu,
        "motion": settings.smoothing.motion,
        "iterations": settings.smoothing.iterations,
        "iso_level": settings.surface.iso_level,
        **dict(zip(_SCALES, (scales[0], scales[len(scales) // 2], scales[-1]), strict=True)),
        **dict(zip(("index_from", "index_to"), settings.bumps.shape_index_range, strict=True)),
    }


def _settings_of(values: dict[str, Any]) -> Settings:
    v: dict[str, Any] = {name: round(value, 4) if isinstance(value, float) else value for name, value in values.items()}
    return Settings(
        LumenSettings(v["fluid_hu"]),
        SmoothingSettings(Motion(v["motion"]), v["iterations"]),
        SurfaceSettings(v["iso_level"], tuple(sorted(v[name] for name in _SCALES))),
        BumpSettings((v["index_from"], v["index_to"])),
        OperatingPoint(v["min_score"], v["min_size_mm"]),
    )


class TuningPanel(QWidget):
    def __init__(self, focus: Focus) -> None:
        super().__init__()
        self.focus, self.session = focus, focus.session
        self.controls, self.models, self.previewer = _controls(), ModelPanel(self.session), Worker(self)
        self.controls.margins = (0, 0, 0, 0)
        self.controls.native.layout().setSpacing(1)
        for label in self.controls.native.findChildren(QLabel):
            label.setFixedWidth(150)
        self._wanted, self._is_showing = DEFAULTS, False
        self._run = delayed(self, lambda: self.session.detect(self._wanted))
        self.presets, self.status = choice((), "Load saved settings"), text_label()
        self.presets.setPlaceholderText("Presets")
        self.presets.textActivated.connect(self.load_preset)
        self.reset = button(
            "Reset", "Return to the settings that the shipped model was trained with", lambda: self.apply(DEFAULTS)
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 4, 2, 2)
        layout.setSpacing(3)
        saving = row(
            self.presets,
            button("Save as…", "Keep these settings under a name", self._ask_name),
            self.reset,
            stretch=self.presets,
        )
        for part in (self.controls.native, saving, self.models, self.status):
            layout.addWidget(part)
        layout.addStretch(1)
        self.controls.changed.connect(self._on_change)
        self.session.scan_changed.connect(self._show_session)
        self.session.entries_changed.connect(self._show_status)
        # A run that was cancelled or failed leaves the old result, so the controls go back to its settings.
        self._after_run = delayed(self, self._show_if_idle)
        self.session.worker.busy_changed.connect(lambda _: self._after_run.start(0))
        self._show_session()

    @property
    def is_pending(self) -> bool:
        return self._run.isActive() or self.session.worker.busy

    def showEvent(self, event: QShowEvent | None) -> None:
        self._list_presets()
        scan, settings = self.session.active, self.session.settings
        if scan and scan.detection and scan.lumen is None and not self.is_pending:
            # A scan that came back from disk has no lumen yet, and previews need it.
            self.session.worker.start(
                lambda progress: scan.pipeline.lumen(settings, progress), lambda lumen: setattr(scan, "lumen", lumen)
            )

    def _list_presets(self) -> None:
        self.presets.clear()
        self.presets.addItems(presets.preset_names())

    def _show(self, settings: Settings) -> None:
        self._is_showing = True
        for name, value in _values_of(settings).items():
            self.controls[name].value = value
        self._is_showing = False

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
        scan = self.session.active
        flagged = sum(entry.flagged for entry in scan.entries) if scan else 0
        self.status.setText(f"{flagged} flagged.{self.session.changes_in_words()}")

    def _on_change(self) -> None:
        if not self._is_showing:
            with self.session.reporting():
                self.apply(_settings_of(self.controls.asdict()))

    def apply(self, settings: Settings) -> None:
        before, self._wanted = self._wanted, settings
        self._show(settings)
        self.session.said.emit("")
        if settings.operating_point != self.session.settings.operating_point:
            self.session.set_operating_point(settings)
        if replace(settings, operating_point=before.operating_point) != before:
            self._run.start(_PAUSE_BEFORE_RUN_MS)
            self.session.worker.cancel()
            self._preview(settings)

    def _preview(self, settings: Settings) -> None:
        lumen, place = self.session.active and self.session.active.lumen, self.focus.centre
        if lumen and settings.lumen == self.session.settings.lumen:
            self.previewer.start(
                lambda progress: preview_wall(lumen, place, settings.smoothing, settings.surface.iso_level),
                lambda wall: self.focus.show_preview(wall if self.focus.centre is place else None),
            )

    def load_preset(self, name: str) -> None:
        with self.session.reporting():
            self.apply(presets.load_preset(name))

    def save_preset(self, name: str) -> None:
        with self.session.reporting():
            presets.save_preset(name, self._wanted)
            self._list_presets()
            self.presets.setCurrentText(name)

    def _ask_name(self) -> None:
        name, is_given = QInputDialog.getText(self, "Save preset", "Name")
        if is_given and name.strip():
            self.save_preset(name.strip())
