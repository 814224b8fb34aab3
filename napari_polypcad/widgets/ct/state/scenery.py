"""What the views need beyond a detection. It is prepared when first asked for, and lasts as long as its wall."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.model.ranking import Candidate
from napari_polypcad.ct.pictures.cleansing import cleansed
from napari_polypcad.ct.pictures.surfaces import COARSE_STEP_MM, Shell, glass_colon, patch_and_ring, shell_of_mask
from napari_polypcad.ct.scan import Scan
from napari_polypcad.widgets.ct.state.focus import Focus
from napari_polypcad.widgets.ct.state.open_scan import OpenScan
from napari_polypcad.widgets.jobs import Worker


class Scenery(QObject):
    """Whatever takes long is None until `prepared` is emitted."""

    prepared = Signal()

    def __init__(self, focus: Focus) -> None:
        super().__init__(focus)
        self.focus, self.worker = focus, Worker(self)
        self.worker.failed.connect(focus.session.said)
        self._ready: WeakKeyDictionary[Wall, dict[str, Any]] = WeakKeyDictionary()
        self._shells: WeakKeyDictionary[Candidate, tuple[Shell, Shell]] = WeakKeyDictionary()

    def _get(self, scan: OpenScan, name: str, make: Callable[[Wall], Any]) -> Any:
        if scan.detection is None:
            return None
        wall = scan.detection.wall
        ready = self._ready.setdefault(wall, {})
        if name not in ready and not self.worker.busy:  # else the view asks again when that job is done
            ready[name] = None

            def done(result: Any) -> None:
                ready[name] = result
                self.prepared.emit()

            self.worker.start(lambda progress: make(wall), done)
        return ready.get(name)

    def shown(self, scan: OpenScan) -> Scan:
        """The values that slices show: cleansed if the reader asked for that and it is ready."""
        if self.focus.display.cleansing:
            return self._get(scan, "cleansed", lambda wall: cleansed(scan.scan, wall)) or scan.scan
        return scan.scan

    def glass(self, scan: OpenScan, *, coarse: bool) -> tuple[Shell, np.ndarray] | None:
        both = self._get(scan, "glass", lambda wall: (glass_colon(wall), glass_colon(wall, COARSE_STEP_MM)))
        return both[coarse] if both else None

    def lumen_mask(self, scan: OpenScan) -> np.ndarray | None:
        return self._get(scan, "lumen", Wall.lumen_mask)

    def left_out(self, scan: OpenScan) -> Shell | None:
        """The gas that was not searched."""
        gas = scan.detection.gas if scan.detection and self.focus.display.left_out else None
        return self._get(scan, "left out", lambda _: shell_of_mask(gas.left_out_mask(), gas.grid)) if gas else None

    def patch_and_ring(self, wall: Wall, candidate: Candidate) -> tuple[Shell, Shell]:
        if candidate not in self._shells:
            self._shells[candidate] = patch_and_ring(wall, candidate)
        return self._shells[candidate]
