"""Scans as napari layers: for drag and drop, sample data, and the widget's own Open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import napari
from napari.layers import Image
from qtpy.QtWidgets import QApplication

from napari_polypcad.ct.pictures.slices import window_limits
from napari_polypcad.ct.reading import (
    ScanSource,
    UnknownSpacing,
    group_studies,
    looks_like_scan,
    one_per_position,
    search,
)
from napari_polypcad.ct.scan import Scan
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.ct.spacing import SpacingDialog
from napari_polypcad.widgets.waiting import wait_for

METADATA_KEY = "polypcad"
MAX_OPEN_SCANS = 2
_ERRORS_NAMED = 3
LayerData = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Loaded:
    """What a CT layer carries for the widget."""

    scan: Scan
    name: str
    source: ScanSource | None = None
    offered: tuple[ScanSource, ...] = ()
    """All the series that were found with it."""
    trouble: str = ""
    search_at_once: bool = False

    def layer_data(self) -> LayerData:
        options = {
            "name": self.name,
            "scale": self.scan.grid.spacing_mm,
            "translate": self.scan.grid.origin_mm,
            "units": ("mm",) * 3,
            "contrast_limits": window_limits("Wide"),
            "interpolation2d": "linear",
            "rgb": False,
            "visible": False,  # the widget shows it in 2D alone: drawn as a volume, it costs seconds
            "metadata": {METADATA_KEY: self},
        }
        return self.scan.hu, options, "image"

    def refill(self, layer: Image) -> None:
        """Make another scan's layer this one's."""
        hu, options, _ = self.layer_data()
        layer.visible = False
        layer.data = hu
        for name in ("name", "scale", "translate", "metadata"):
            setattr(layer, name, options[name])


def ct_layers(viewer: napari.Viewer) -> list[Image]:
    return [layer for layer in viewer.layers if METADATA_KEY in layer.metadata]


@dataclass(frozen=True)
class Plan:
    """What to open of the series that were found."""

    chosen: tuple[ScanSource, ...]
    """Empty if they are many studies, which belong in a worklist."""
    offered: tuple[ScanSource, ...] = ()
    errors: tuple[InputError, ...] = ()

    def replacing(self, old: ScanSource, new: ScanSource) -> "Plan":
        chosen, offered = (tuple(new if each == old else each for each in side) for side in (self.chosen, self.offered))
        return replace(self, chosen=chosen, offered=offered)


@dataclass(frozen=True)
class SpacingNeeded:
    """The plan can go on once the user has stated this scan's spacing."""

    plan: Plan
    source: ScanSource
    question: UnknownSpacing


def plan_for(sources: Sequence[ScanSource], errors: Sequence[InputError] = ()) -> Plan:
    """The best series of each position. Two scans are opened together even if their files do not join them."""
    if not sources:
        raise errors[0]
    studies = group_studies(sources)
    if len(studies) > 1 and len(sources) > MAX_OPEN_SCANS:
        return Plan(())
    chosen = [source for study in studies for source in one_per_position(study)]
    return Plan(tuple(chosen), tuple(sources), tuple(errors))


def load_plan(plan: Plan, progress: Progress) -> list[Loaded] | SpacingNeeded:
    """Read the first two of the chosen series that can be read. The widget offers the others."""
    scans: dict[str, tuple[Scan, ScanSource]] = {}
    errors = list(plan.errors)
    for source in plan.chosen:
        if len(scans) == MAX_OPEN_SCANS:
            break
        try:
            scan = source.read(progress)
        except UnknownSpacing as question:
            return SpacingNeeded(plan, source, question)
        except InputError as error:
            errors.append(InputError(f"{source.description}: {error}"))
            continue
        if source.stated:
            source.remember_stated()
        scans.setdefault(scan.key, (scan, source))
    if errors and not scans:
        raise errors[0]
    trouble = " ".join(f"Not opened: {error}" for error in errors[:_ERRORS_NAMED])
    return [Loaded(scan, source.description, source, plan.offered, trouble) for scan, source in scans.values()]


def load_paths(paths: Sequence[Path], progress: Progress) -> list[Loaded] | SpacingNeeded:
    """An empty list if the paths hold many studies."""
    return load_plan(plan_for(*search(paths, progress)), progress)


def load_demo(progress: Progress) -> list[Loaded]:
    from napari_polypcad.ct.simulation.demo import demo_study

    return [Loaded(scan, f"Generated abdomen, {scan.position}", search_at_once=True) for scan in demo_study(progress)]


def _as_layers(load: Callable[[Progress], list[Loaded] | SpacingNeeded], paths: Sequence[Path] = ()) -> list[LayerData]:
    loaded = wait_for(load)
    while isinstance(loaded, SpacingNeeded):
        if QApplication.instance() is None:
            raise loaded.question
        dialog = SpacingDialog(QApplication.activeWindow(), loaded.source, loaded.question)
        is_stated = dialog.exec()
        dialog.deleteLater()
        loaded = (
            wait_for(partial(load_plan, loaded.plan.replacing(loaded.source, dialog.source))) if is_stated else None
        )
    if loaded is not None and (viewer := napari.current_viewer()):
        # The widget sets the radiological orientation; napari's own would mirror the patient in 3D.
        _, widget = viewer.window.add_plugin_dock_widget("napari-polypcad", "CT colonography")
        if not loaded:
            widget.scan_bar.worklist_wanted.emit(list(paths))
    return [each.layer_data() for each in loaded] if loaded else [(None,)]


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    paths = [Path(each) for each in ([path] if isinstance(path, str | Path) else path)]
    if not all(map(looks_like_scan, paths)):
        return None

    def read(_: object) -> list[LayerData]:
        # Dropping all the slices of a series makes napari ask for each in turn.
        layers = ct_layers(viewer) if (viewer := napari.current_viewer()) else []
        opened = [layer.metadata[METADATA_KEY].source for layer in layers]
        if all(any(source and source.holds(path) for source in opened) for path in paths):
            return [(None,)]
        return _as_layers(partial(load_paths, paths), paths)

    return read


def demo_layers() -> list[LayerData]:
    return _as_layers(load_demo)
