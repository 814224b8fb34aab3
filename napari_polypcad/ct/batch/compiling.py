"""Compile the kernels ahead of the first search, by running each stage on a small generated scan.

numba compiles one kernel at a time in a process, so the stages are shared between two processes. It keeps the results
on disk, where every later process finds them.
"""

import numpy as np

from napari_polypcad.ct.candidates.finding import find_candidates
from napari_polypcad.ct.candidates.surface import extract_surface
from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.masses import find_centreline_and_masses
from napari_polypcad.ct.model.ranking import rank
from napari_polypcad.ct.model.scoring import load_model
from napari_polypcad.ct.pictures.warm_up import warm_up
from napari_polypcad.ct.pipeline import Detection, Pipeline, detect
from napari_polypcad.ct.scan import Scan
from napari_polypcad.ct.segmentation.lumen import Lumen
from napari_polypcad.ct.segmentation.materials import Materials
from napari_polypcad.ct.settings import DEFAULTS
from napari_polypcad.ct.simulation.abdomen import folded_tube, render_abdomen
from napari_polypcad.ct.simulation.planting import plant_polyps
from napari_polypcad.ct.smoothing import smooth
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.cohort import Runner
from napari_polypcad.progress import Progress, silent

_KNOTS = np.array([(24, 62, 44, 15), (52, 58, 46, 17), (78, 52, 70, 16), (66, 54, 104, 16), (34, 60, 112, 17)], float)
_SHAPE = (112, 120, 160)


def _small_scan() -> tuple[Scan, Lumen]:
    """A bent, folded tube, and a lumen that takes no segmentation to make."""
    rng = np.random.default_rng(0)
    tube = folded_tube(_KNOTS, _SHAPE, rng)
    scan = render_abdomen(tube, rng)
    materials = Materials(-1000.0, 600.0, np.empty(0), (0, 1, 0), np.empty((0, 3)))
    return scan, Lumen(tube, scan.hu, np.ones(_SHAPE, bool), scan.grid, materials, 0.0, (), (0.0, 0.0, 0.0))


def _colon_and_pictures(progress: Progress) -> None:
    scan, _ = _small_scan()
    lumen = Pipeline(scan).lumen()
    wall = Wall(lumen.field, lumen.seen, lumen.grid, DEFAULTS.surface.iso_level)
    centreline, _ = find_centreline_and_masses(scan, lumen)
    warm_up(scan, Detection([], wall, centreline, 0.0, (), DEFAULTS, "", "", {}))


def _candidates(progress: Progress) -> None:
    _, lumen = _small_scan()
    field = smooth(lumen.field)
    surface = extract_surface(field, lumen.seen, DEFAULTS.surface)
    rank(find_candidates(lumen, field, surface, DEFAULTS.bumps), surface, lumen.grid, load_model())


def compile_kernels(progress: Progress = silent) -> None:
    """Compile what a search, the viewers and the demo need. Kernels that are compiled already are only loaded."""
    scan, lumen = _small_scan()  # both processes need its kernels, which they should not both write
    for result in Runner().run([_colon_and_pictures, _candidates], progress):
        if isinstance(result, InputError):
            raise result
    scan, _ = plant_polyps(scan, lumen, 2, np.random.default_rng(0), wanted=[("sessile", 10.0), ("flat", 10.0)])
    warm_up(scan, detect(scan))
