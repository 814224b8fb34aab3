"""Scans as napari layers: for drag and drop, sample data, and the widget's own Open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import napari

from napari_polypcad.ct.pictures.slices import window_limits
from napari_polypcad.ct.reading import ScanSource, find_all_scans, looks_like_scan
from napari_polypcad.ct.scan import Scan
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

    def layer_data(self) -> LayerData:
        options = {
            "name": self.name,
            "scale": self.scan.grid.spacing_mm,
            "translate": self.scan.grid.origin_mm,
            "units": ("mm",) * 3,
            "contrast_limits": window_limits("Polyp"),
            "interpolation2d": "linear",
            "rgb": False,
            "metadata": {METADATA_KEY: self},
        }
        return self.scan.hu, options, "image"


def load_paths(paths: Sequence[Path], progress: Progress) -> list[Loaded]:
    """One scan or a pair. Of more series the longest is read, and the widget offers the others."""
    offered = tuple(find_all_scans(paths, progress))
    longest = max(offered, key=lambda source: source.series.frames if source.series else 0)
    chosen = offered if len(offered) <= MAX_OPEN_SCANS else (longest,)
    return [Loaded(source.read(progress), source.description, source, offered) for source in chosen]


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
    return lambda _: _as_layers(lambda progress: load_paths(paths, progress))


def demo_layers() -> list[LayerData]:
    return _as_layers(load_demo)
