"""Learning what endoscopy frames look like, so that other pictures get no class."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.covariance import LedoitWolf

from napari_polypcad.endoscopy.learning.degrading import degraded_view
from napari_polypcad.endoscopy.outlining.quality import DOMAIN_KIND, DOMAIN_VERSION, domain_features
from napari_polypcad.endoscopy.sources.generated import generate_frame
from napari_polypcad.endoscopy.view.field import View, find_view
from napari_polypcad.storage.archive import write_archive

_GENERATED_FRAMES = 30
_MARGIN = 1.35  # on the distance that 99% of the frames stay within; other scopes need the room


def _variant(view: View, random: np.random.Generator) -> View:
    """Cropped, turned, smeared, or in the green and blue of narrow-band light."""
    rgb = np.rot90(degraded_view(view, random).rgb, int(random.integers(4)))
    if random.random() < 0.6:
        size = (random.uniform(0.35, 0.8) * np.array(rgb.shape[:2])).astype(int)
        top, left = random.integers(0, rgb.shape[:2] - size)
        rgb = rgb[top : top + size[0], left : left + size[1]]
    if random.random() < 0.3:
        rgb = rgb[..., [1, 2, 2] if random.random() < 0.7 else [1, 1, 1]]
    if random.random() < 0.3:
        rgb = ndimage.uniform_filter(rgb, (*random.integers(1, 20, 2), 1))
    return find_view(np.ascontiguousarray(rgb))


def write_domain(views: Iterable[View], path: Path) -> None:
    """Write the mean and whitening of these views' `domain_features`, for `quality.strangeness`."""
    random = np.random.default_rng(0)
    rows = [domain_features(each) for view in views for each in (view, _variant(view, random))]
    for seed in range(100, 100 + _GENERATED_FRAMES):
        rows.append(domain_features(find_view(generate_frame(seed, neoplastic=(True, False, None)[seed % 3])[0])))
    features = np.array(rows)
    centre, spread = features.mean(axis=0), features.std(axis=0)
    whitening = np.linalg.cholesky(LedoitWolf().fit((features - centre) / spread).precision_) / spread[:, None]
    whitening /= _MARGIN * np.percentile(np.linalg.norm((features - centre) @ whitening, axis=1), 99)
    arrays = {"centre": centre, "whitening": whitening.astype(np.float32)}
    write_archive(path, DOMAIN_KIND, DOMAIN_VERSION, {"pictures": len(rows)}, arrays)
