"""How well a frame shows a polyp, and one class from several such views."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.classifier import Prediction, pooled
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.outlining.quality import find_flaw, halved, sharpness
from napari_polypcad.endoscopy.view.crop import cut_crop, measurable_mask
from napari_polypcad.endoscopy.view.field import View, find_view, resize_mask
from napari_polypcad.endoscopy.view.region import Region


def view_merit(view: View, mask: np.ndarray) -> float:
    """A view is good if the polyp is large, sharp, well exposed and whole."""
    grey, core = halved(view)
    own = resize_mask(mask, grey.shape)
    usable = (core & (grey > 50) & (grey < 235))[own].mean() if own.any() else 0
    return float(np.sqrt(own.sum()) * sharpness(grey, ndimage.maximum_filter(own, 9) & core) * usable)


def classify_views(clip: Clip, views: Mapping[int, Region], models: Models) -> Prediction | None:
    """One class for a polyp from its outlines in several frames.

    Parameters
    ----------
    clip : Clip
    views : mapping of int to Region
        The polyp's outline by frame index. Frames with a flaw are passed over.
    models : Models

    Returns
    -------
    prediction : Prediction or None
        None if no view can be judged.
    """
    predictions = []
    for index, region in views.items():
        view = find_view(clip.read(index))
        mask = measurable_mask(view, region.mask(view.frame_shape))
        if mask is not None and find_flaw(view) is None:
            predictions.append(models.classifier.predict(cut_crop(view, mask)))
    return pooled(predictions)
