"""How well a frame shows a polyp, and one class from several such views."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage

from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.classifier import Prediction, pooled
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.outlining.outlines import SURE_CONFIDENCE
from napari_polypcad.endoscopy.outlining.quality import find_flaw, halved, sharpness
from napari_polypcad.endoscopy.video.tracking import Look, Sighting
from napari_polypcad.endoscopy.view.crop import cut_crop, measurable_mask
from napari_polypcad.endoscopy.view.field import View, find_view, resize_mask
from napari_polypcad.endoscopy.view.region import Region

_WELL_EXPOSED = 50, 235  # grey levels
_NEAR_PX = 9  # the polyp's rim counts for its sharpness
_WHOLE_PICTURE = 0.6  # of the field; hardly a polyp in the training frames fills more
_SWOLLEN, _AROUND_S = 1.4, 0.6  # an outline has leaked if it is this many times as wide as in the frames around it
_BEYOND_DOUBT = 0.97  # a track this sure is spared the second look, which takes as long as ten frames
_SAME_MARK = 0.3  # the share of the smaller of two outlines that lies in the other
_SUREST_SHARE = 0.75  # the quantile of a lesion's confidences that stands for it: many views of any polyp are poor


def view_merit(view: View, mask: np.ndarray) -> float:
    """A view is good if the polyp is sharp, well exposed and whole, and large but with mucosa round it.

    `mask` is of the view. The size term is highest for a polyp that fills a fifth of the field.
    """
    grey, core = halved(view)
    own = resize_mask(mask, grey.shape)
    if not own.any():
        return 0.0
    share = np.count_nonzero(mask) / np.count_nonzero(view.inside)
    usable = (core & (grey > _WELL_EXPOSED[0]) & (grey < _WELL_EXPOSED[1]))[own].mean()
    crispness = sharpness(grey, ndimage.maximum_filter(own, _NEAR_PX) & core)
    return float(np.sqrt(share) * (1 - share) ** 2 * crispness * usable)


def has_leaked(look: Look, sightings: Sequence[Sighting]) -> bool:
    """Whether an outline has run over the mucosa: it covers most of the picture, or has swollen for a moment."""
    around = [seen.size for seen in sightings if abs(seen.seconds - look.sighting.seconds) <= _AROUND_S]
    share = np.count_nonzero(look.mask) / np.count_nonzero(look.view.inside)
    return bool(share > _WHOLE_PICTURE or look.sighting.size > _SWOLLEN * np.median(around))


def second_look(looks: Sequence[Look], sightings: Sequence[Sighting], models: Models) -> float:
    """The probability that a lesion is a polyp.

    Unless the quick network leaves no doubt, it is the careful one's, in the first best view that makes it sure.
    """
    at_first = float(np.quantile([seen.confidence for seen in sightings], _SUREST_SHARE))
    if at_first > _BEYOND_DOUBT or models.outliner.careful is models.outliner.quick:
        return at_first
    confidence = 0.0
    for look in looks:
        for outline in models.outlines(look.view):
            smaller = min(np.count_nonzero(outline.mask), np.count_nonzero(look.mask))
            if np.count_nonzero(outline.mask & look.mask) > _SAME_MARK * smaller:
                confidence = max(confidence, outline.confidence)
        if confidence >= SURE_CONFIDENCE:
            break
    return confidence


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
