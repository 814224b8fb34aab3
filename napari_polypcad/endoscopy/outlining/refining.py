"""From a rough outline or a box to the polyp, by k-means."""

import numpy as np
from scipy import ndimage
from scipy.cluster.vq import kmeans2
from skimage.color import rgb2lab

from napari_polypcad.endoscopy.view.crop import cut_crop
from napari_polypcad.endoscopy.view.field import View, bounding_box, resize, resize_mask

_WORK_PX = 112
_CLUSTERS = 12
_DEPTH_WEIGHT = 0.5
_BOX_FILL = 0.97


def is_box(mask: np.ndarray) -> bool:
    row0, column0, row1, column1 = bounding_box(mask)
    return bool(mask[row0:row1, column0:column1].mean() > _BOX_FILL) and not mask.all()


def _depth(rough: np.ndarray) -> np.ndarray:
    """1 at the middle of the rough outline, 0 on it and negative outside. A box stands for the ellipse inside it."""
    if is_box(rough):
        row0, column0, row1, column1 = bounding_box(rough)
        rows, columns = np.indices(rough.shape) + 0.5
        return 1 - np.hypot(
            (2 * rows - row0 - row1) / (row1 - row0), (2 * columns - column0 - column1) / (column1 - column0)
        )
    inward = ndimage.distance_transform_edt(rough)
    return (inward - ndimage.distance_transform_edt(~rough)) / inward.max()


def refine_outline(view: View, rough: np.ndarray) -> np.ndarray:
    """The part of `rough`, a mask of the view, that is polyp.

    Pixels in and round the outline are clustered by colour and by their depth inside it. Clusters that reach well
    outside are mucosa; of the rest, the largest connected piece is the polyp.
    """
    crop = cut_crop(view, rough)
    drawn = resize_mask(crop.mask, (_WORK_PX, _WORK_PX))
    if not drawn.any():
        return rough
    depth = np.maximum(_depth(drawn), -1)
    near = depth > -0.4
    colour = ndimage.gaussian_filter(rgb2lab(resize(crop.clean, drawn.shape)), (1, 1, 0))[near]
    points = np.column_stack([colour / (colour.std(axis=0) + 1), _DEPTH_WEIGHT * depth[near] / depth[near].std()])
    points += np.random.default_rng(0).normal(0, 1e-3, points.shape)  # flat pictures have too few distinct points
    _, clusters = kmeans2(points, _CLUSTERS, minit="++", seed=0)
    share_inside = np.bincount(clusters, depth[near] > 0) / np.maximum(np.bincount(clusters), 1)
    votes = np.zeros(drawn.shape, np.float32)
    votes[near] = share_inside[clusters]
    votes = resize(ndimage.gaussian_filter(votes, 2), (crop.side, crop.side))
    in_view = ndimage.affine_transform(votes, [1, 1], -np.array(crop.corner), rough.shape, order=0)
    parts, count = ndimage.label((in_view > 0.6) & rough)
    return ndimage.binary_fill_holes(parts == np.bincount(parts.ravel())[1:].argmax() + 1) if count else rough
