"""A scan in the window, and the work on it that runs in the worker thread."""

from dataclasses import dataclass

import numpy as np
from napari.layers import Labels

from napari_polypcad.ct.colon.linking import link_centrelines
from napari_polypcad.ct.geometry.mesh import Mesh
from napari_polypcad.ct.geometry.raycast import cast
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.model.scoring import Model
from napari_polypcad.ct.pictures.camera import Camera
from napari_polypcad.ct.pictures.inside import look, paint
from napari_polypcad.ct.pipeline import Detection, Pipeline
from napari_polypcad.ct.review.detections import detection_path, save_detection
from napari_polypcad.ct.review.scan_review import ScanReview
from napari_polypcad.ct.scan import Scan, Triple
from napari_polypcad.ct.segmentation.lumen import Lumen
from napari_polypcad.ct.settings import Settings
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.ct.reader import Loaded


@dataclass(frozen=True, eq=False)
class Scene:
    """What napari's layers need of a wall."""

    mesh: Mesh
    shape_index: np.ndarray
    light: np.ndarray
    lumen_mask: np.ndarray
    origin_mm: Triple


@dataclass(frozen=True, eq=False)
class SearchResult:
    detection: Detection
    scene: Scene
    warning: str = ""


class OpenScan(ScanReview):
    def __init__(self, loaded: Loaded, progress: Progress) -> None:
        """Brings back the stored detection, if there is one."""
        progress("Looking for an earlier review", 0.0)
        super().__init__(loaded.scan, loaded.source, loaded.name)
        self.loaded, self.pipeline = loaded, Pipeline(loaded.scan)
        self.scene: Scene | None = None
        self.lumen: Lumen | None = None
        """Of the last run, for previews."""
        self.cleansed: Scan | None = None
        self.warning = ""
        sample_points(self.scan.hu, np.zeros(3))  # loads the kernel for the slice views, as in _scene
        try:
            detection = self.stored_detection()
        except InputError as error:
            detection, self.warning = None, str(error)
        if detection:
            self.take(SearchResult(detection, self._scene(detection, progress)))

    def _scene(self, detection: Detection, progress: Progress) -> Scene:
        if self.scene and self.detection and detection.wall is self.detection.wall:
            return self.scene
        progress("Preparing the views", 0.0)
        wall, points = detection.wall, detection.centreline.points_lps_mm
        # Each kernel's first call loads or compiles it, which must not happen on the GUI thread.
        paint(look(wall, Camera.facing(points[0], points[-1], 90), 4, 4))
        cast(wall.field, wall.iso_level, np.zeros(3), np.eye(3))
        detection.centreline.distance_mm(points[0])
        link_centrelines(detection.centreline, detection.centreline)
        Labels(np.zeros((2, 2, 2), np.uint8))  # napari loads its own on making the first such layer
        progress("Preparing the views", 0.3)
        return Scene(*wall.overview(), wall.lumen_mask(), wall.grid.origin_mm)

    def detect(self, settings: Settings, model: Model, progress: Progress) -> SearchResult:
        detection = self.pipeline.run(settings, model, progress)
        self.lumen = self.pipeline.lumen(settings)
        scene = self._scene(detection, progress)
        progress("Saving", 0.5)
        try:
            save_detection(detection_path(self.scan.key), detection)
        except InputError as error:
            return SearchResult(detection, scene, f"{error} The candidates will have to be found again next time.")
        return SearchResult(detection, scene)

    def take(self, outcome: SearchResult) -> None:
        if outcome.scene is not self.scene:
            self.cleansed = None
        self.scene, self.warning = outcome.scene, outcome.warning
        self.show(outcome.detection)
