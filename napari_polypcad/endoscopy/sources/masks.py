"""Outlines that users bring: what in a mask is polyp, and what is background or to be ignored."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import measure

from napari_polypcad.endoscopy.pictures import Picture, open_picture
from napari_polypcad.endoscopy.sources.polygons import CocoImage, draw_outlines
from napari_polypcad.endoscopy.view.field import resize_mask
from napari_polypcad.errors import InputError

MAX_POLYPS = 200
Mask = Path | CocoImage
"""A picture, a labelme file, or one frame of a COCO file."""

_FAINT = 32  # values below this are class or polyp numbers, never shades
_RINGING = 0.15  # of the brightest value; what JPEG leaves round an edge
_SPECK_PX = 16
_SAME_ASPECT = 0.03
_IGNORE_VALUES = (255, 65535)  # beside small class numbers, as in Pascal VOC and most training code
_MOST_LABELS = 8  # with more values than this, some are shades and none is a rim
_RIM_LINES_SHARE = 0.6  # of the outline of the polyps that it touches
_WIDEST_RIM = 0.04  # of the mask's longer side
_LARGEST_INVERTED_POLYP = 0.5  # of the mask
_CORNERS = ([0, 0, -1, -1], [0, -1, 0, -1])


def mask_file(mask: Mask) -> Path:
    return mask.path if isinstance(mask, CocoImage) else mask


def _solid_values(values: np.ndarray) -> np.ndarray:
    """Those that fill a block of 3×3 pixels somewhere. Others only line edges, as after JPEG or smooth scaling."""
    return np.unique(values[ndimage.minimum_filter(values, 3) == ndimage.maximum_filter(values, 3)])


def _sharpened(strength: np.ndarray) -> np.ndarray:
    """Cut each blob at half of its own height, so that a grey polyp survives beside a white one."""
    blobs, _ = ndimage.label(strength > _RINGING * strength.max())
    sharp = np.zeros(strength.shape, bool)
    for number, place in enumerate(ndimage.find_objects(blobs), 1):
        own = blobs[place] == number
        if own.sum() >= _SPECK_PX and (height := np.median(strength[place][own])) > 1.5 * _RINGING * strength.max():
            sharp[place] |= own & (strength[place] > height / 2)
    parts, _ = ndimage.label(sharp, np.ones((3, 3)))
    return (sharp & (np.bincount(parts.ravel()) >= _SPECK_PX)[parts]).astype(np.int32)


def _channels(picture: Picture) -> np.ndarray:
    """(rows, columns, 1 or 3). What is transparent is black; a mask drawn in black on nothing is its alpha."""
    pixels = np.nan_to_num(np.atleast_3d(picture.colours)).astype(np.float32)
    if pixels.shape[2] in (2, 4):
        colour, alpha = pixels[..., :-1], pixels[..., -1:]
        is_one_colour = (colour == colour[0, 0]).all()
        if alpha.min() == alpha.max():  # opaque, or left at zero by a program that knows no alpha
            pixels = colour * (alpha.any() or not is_one_colour)
        else:
            pixels = alpha if is_one_colour or not (colour * alpha).any() else colour * (alpha > 0)
    is_grey = (pixels == pixels[..., :1]).all()
    return np.maximum(pixels[..., :1] if is_grey else pixels, 0)


def _labels(picture: Picture, channels: np.ndarray) -> np.ndarray:
    """One whole number for each colour, 0 for black; or a palette's indices, since its colours may repeat."""
    if picture.palette is not None and np.ptp(picture.values):
        return picture.values.astype(np.int32)
    if channels.shape[2] == 3:
        in_bytes = np.rint(channels * (1 if channels.max() in range(256) else 255 / channels.max()))
        return in_bytes.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    grey = channels[..., 0]
    return grey.astype(np.int32) if (grey == np.rint(grey)).all() else np.searchsorted(np.union1d(grey, 0), grey)


def _border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _without_background(name: str, labels: np.ndarray, present: np.ndarray, has_colours: bool) -> np.ndarray:
    """The background is what surrounds everything: in an endoscope's frame no polyp reaches three corners."""
    on_border, counts = np.unique(_border(labels), return_counts=True)
    corners = labels[_CORNERS]
    outer = on_border[counts.argmax()] if np.ptp(corners) else corners[0]
    if outer == 0 or (0 in present and np.count_nonzero(corners == outer) < 3):
        return labels
    if len(present) == 1:
        if outer in _IGNORE_VALUES or has_colours:  # a tight crop that is all polyp, or an empty colour map
            return labels * (not has_colours)
        raise InputError(f"The mask {name} is {outer} throughout, which may mean all polyp or none; use 255 or 0.")
    is_zero, is_outer = labels == 0, labels == outer
    zero_share = is_zero.mean()
    if zero_share > np.mean(~is_zero & ~is_outer) > 0 and (outer in _IGNORE_VALUES or zero_share > is_outer.mean()):
        return np.where(is_outer, 0, labels)  # it marks what lies outside the field of view
    if zero_share > _LARGEST_INVERTED_POLYP:
        raise InputError(f"The mask {name} may be inverted or empty: its background must be zero, or black.")
    return np.select([is_outer, is_zero], [0, outer if outer not in _IGNORE_VALUES else 1], labels)


def _is_rim(labels: np.ndarray, value: int) -> bool:
    """Whether the value forms a thin band between polyps and the background."""
    rim, others = labels == value, (labels > 0) & (labels != value)
    patches, _ = ndimage.label(others)
    beside_rim = ndimage.binary_dilation(rim)
    touched = np.isin(patches, patches[others & beside_rim])
    around = ndimage.binary_dilation(touched) & ~others
    meets_background = (labels[beside_rim] == 0).any()
    if not around.any() or rim[around].mean() < _RIM_LINES_SHARE or not meets_background:
        return False
    return bool(np.quantile(ndimage.distance_transform_edt(~touched)[rim], 0.9) <= _WIDEST_RIM * max(labels.shape))


def _without_ignored(labels: np.ndarray) -> np.ndarray:
    """A rim marks where the true outline is unsure, so the outline is put along its middle."""
    values = np.setdiff1d(labels, 0).tolist()
    if not 2 <= len(values) <= _MOST_LABELS:
        return labels
    has_numbers = values[-2] < _FAINT and np.isin(values[:-1], _solid_values(labels)).any()
    is_beside_numbers = has_numbers and values[-1] in _IGNORE_VALUES
    ignored = values[-1] if is_beside_numbers else next((value for value in values if _is_rim(labels, value)), None)
    if ignored is None:
        return labels
    nearest = ndimage.distance_transform_edt(labels == ignored, return_distances=False, return_indices=True)
    filled = labels[tuple(nearest)]
    # An ignored area, such as an instrument, is no rim and adds nothing to a polyp that it touches.
    to_polyp = ndimage.distance_transform_edt((labels == 0) | (labels == ignored))
    return filled * (to_polyp <= _WIDEST_RIM / 2 * max(labels.shape))


def _shaded(name: str, picture: Picture, channels: np.ndarray) -> np.ndarray:
    """The polyps of a mask with soft edges: wherever it departs from its background's colour."""
    background = np.median(_border(channels), axis=0)
    departures = np.abs(channels - background).max(axis=2)
    surrounds = np.count_nonzero(departures[_CORNERS] <= _RINGING * departures.max()) >= 3
    strength = departures if surrounds and background.max() > _RINGING * channels.max() else channels.max(axis=2)
    if picture.is_lossy and 0 < channels.max() < _FAINT:
        raise InputError(f"The mask {name} is too faint to have survived JPEG; save it as PNG.")
    is_plain_colour = picture.is_lossy and channels.shape[2] == 3 and departures.max() < _FAINT
    if not departures.any() or is_plain_colour:
        return np.full(strength.shape, channels.shape[2] == 1 and channels.any(), np.int32)
    return _sharpened(strength)


def _picture_values(path: Path) -> np.ndarray:
    picture = open_picture(path)
    channels = _channels(picture)
    if picture.is_lossy:
        return _shaded(path.name, picture, channels)
    labels = _labels(picture, channels)
    present = np.unique(labels)
    may_be_shades = channels.max() >= _FAINT or not (channels == np.rint(channels)).all()
    if len(present) > _MOST_LABELS and may_be_shades and not np.isin(present, _solid_values(labels)).all():
        return _shaded(path.name, picture, channels)
    values = _without_ignored(_without_background(path.name, labels, present, channels.shape[2] == 3))
    has_soft_edges = may_be_shades and not np.isin(values[values > 0], _solid_values(values)).all()
    return _shaded(path.name, picture, channels) if has_soft_edges else values


def _stretched(name: str, values: np.ndarray, height: int, width: int) -> np.ndarray:
    own_aspect, aspect = np.log(values.shape[0] / values.shape[1]), np.log(height / width)
    # Masks made for networks are often square. Any other change of shape means a turn or a crop.
    if abs(own_aspect - aspect) > _SAME_ASPECT and own_aspect != 0:
        raise InputError(
            f"The mask {name} is {values.shape[1]}×{values.shape[0]} and its frame {width}×{height}, "
            "so one of them was turned or cropped."
        )
    spread = np.where(values > 0, values, ndimage.maximum_filter(values, 3)).astype(np.int32)
    stretched = np.asarray(Image.fromarray(spread).resize((width, height), Image.Resampling.NEAREST))
    return stretched * resize_mask(values > 0, (height, width))


def read_mask(mask: Mask, frame_shape: tuple[int, ...]) -> np.ndarray:
    """Read a frame's outlines.

    Parameters
    ----------
    mask : Path or CocoImage
        A picture or a labelme file, or what `match_masks` found in a COCO file.
    frame_shape : tuple of int
        The frame's rows and columns. A mask of another size is stretched to it.

    Returns
    -------
    (rows, columns) ndarray of int
        Zero where there is no polyp. Polyps keep the mask's own values.
    """
    height, width = frame_shape[:2]
    if isinstance(mask, CocoImage) or mask.suffix.lower() == ".json":
        values = draw_outlines(mask, (height, width))
    else:
        values = _picture_values(mask)
    return values if values.shape == (height, width) else _stretched(mask.name, values, height, width)


def split_polyps(mask: np.ndarray) -> np.ndarray:
    """Number the polyps from 1, as uint8. A polyp is a connected patch of one value, with its holes filled."""
    parts, count = measure.label(mask, connectivity=2, return_num=True)
    if count > MAX_POLYPS:
        raise InputError(f"The mask holds {count} separate patches; the limit is {MAX_POLYPS}.")
    numbers = parts.astype(np.uint8)
    for number, place in enumerate(ndimage.find_objects(numbers), 1):
        numbers[place][ndimage.binary_fill_holes(parts[place] == number) & (parts[place] == 0)] = number
    return numbers
