"""Scans as napari layers: for drag and drop, sample data, and the widget's own Open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import napari

from napari_polypcad.ct.pictures.slices import window_limits
from napari_polypcad.ct.reading import ScanSource, looks_like_scan, search
from napari_polypcad.ct.scan import Scan
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.waiting import wait_for

METADATA_KEY = "polypcad"
MAX_OPEN_SCANS = 2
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

    def layer_data(self) -> LayerData:
        options = {
            "name": self.name,
            "scale": self.scan.grid.spacing_mm,
            "translate": self.scan.grid.origin_mm,
            "units": ("mm",) * 3,
            "contrast_limits": window_limits("Wide"),
            "interpolation2d": "linear",
            "rgb": False,
            "metadata": {METADATA_KEY: self},
        }
        return self.scan.hu, options, "image"


def load_paths(paths: Sequence[Path], progress: Progress) -> list[Loaded]:
    """One scan or a pair. Of more series the longest is read, and the widget offers the others."""
    offered, errors = search(paths, progress)
    is_pair = len(offered) <= MAX_OPEN_SCANS
    scans: list[tuple[Scan, ScanSource]] = []
    for source in offered if is_pair else sorted(offered, key=lambda each: -each.series.frames if each.series else 0):
        try:
            if is_pair or not scans:
                scans.append((source.read(progress), source))
        except InputError as error:
            errors.append(InputError(f"{source.description}: {error}"))
    if not scans:
        raise errors[0]
    trouble = " ".join(f"Not opened: {error}" for error in errors[:3])
    return [Loaded(scan, source.description, source, tuple(offered), trouble) for scan, source in scans]


def load_demo(progress: Progress) -> list[Loaded]:
    from napari_polypcad.ct.simulation.abdomen import demo_case

    return [Loaded(demo_case(progress=progress)[0], "Generated abdomen")]


def _as_layers(load: Callable[[Progress], list[Loaded]]) -> list[LayerData]:
    loaded = wait_for(load)
    if loaded and (viewer := napari.current_viewer()):
        # The widget sets the radiological orientation; napari's own would mirror the patient in 3D.
        viewer.window.add_plugin_dock_widget("napari-polypcad", "CT colonography")
    return [each.layer_data() for each in loaded] if loaded else [(None,)]


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    paths = [Path(each) for each in ([path] if isinstance(path, str | Path) else path)]
    if not all(map(looks_like_scan, paths)):
        return None

    def read(_: object) -> list[LayerData]:
        # Dropping all the slices of a series makes napari ask for each in turn.
        layers = viewer.layers if (viewer := napari.current_viewer()) else ()
        opened = [layer.metadata[METADATA_KEY].source for layer in layers if METADATA_KEY in layer.metadata]
        if all(any(source and source.holds(path) for source in opened) for path in paths):
            return [(None,)]
        return _as_layers(lambda progress: load_paths(paths, progress))

    return read


def demo_layers() -> list[LayerData]:
    return _as_layers(load_demo)
