"""Outlines that users bring: mask files, and which frame each belongs to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import measure

from napari_polypcad.endoscopy.pictures import PICTURE_SUFFIXES, opened_picture, stored_pixels
from napari_polypcad.endoscopy.view.field import resize_mask
from napari_polypcad.errors import InputError

MASK_ENDING = re.compile(r"[ _.-](mask|gt|seg|segmentation)$", re.IGNORECASE)
MAX_POLYPS = 200

_FAINT = 32  # values below this are class or polyp numbers, never shades
_RINGING = 0.15  # of the brightest value; what JPEG leaves round an edge
_SPECK_PX = 16
_SAME_ASPECT = 0.03


def _has_soft_edges(values: np.ndarray) -> bool:
    """Whether some values only line the edges of others, as after JPEG or smooth scaling."""
    solid = ndimage.minimum_filter(values, 3) == ndimage.maximum_filter(values, 3)
    return not np.isin(values[values > 0], values[solid]).all()


def _sharpened(strength: np.ndarray) -> np.ndarray:
    """Cut each blob at half of its own height, so that a grey polyp survives beside a white one."""
    blobs, _ = ndimage.label(strength > _RINGING * strength.max())
    sharp = np.zeros(strength.shape, bool)
    for number, place in enumerate(ndimage.find_objects(blobs), 1):
        own = blobs[place] == number
        if own.sum() >= _SPECK_PX and (height := np.median(strength[place][own])) > 1.5 * _RINGING * strength.max():
            sharp[place] |= own & (strength[place] > height / 2)
    parts, _ = ndimage.label(sharp, np.ones((3, 3)))
    return sharp & (np.bincount(parts.ravel()) >= _SPECK_PX)[parts]


def _values(path: Path) -> np.ndarray:
    with opened_picture(path) as picture:
        lossy, pixels = picture.format == "JPEG", stored_pixels(picture)
    if pixels.ndim == 3 and pixels.shape[2] == 4:
        colour, alpha = pixels[..., :3], pixels[..., 3]
        pixels = alpha if alpha.min() < alpha.max() and not colour[alpha > 0].any() else colour * (alpha[..., None] > 0)
    strength = pixels.max(axis=2) if pixels.ndim == 3 else np.maximum(np.nan_to_num(pixels), 0)
    values = pixels.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32) if pixels.ndim == 3 else strength
    if lossy and 0 < strength.max() < _FAINT:
        raise InputError(f"The mask {path.name} is too faint to have survived JPEG; save it as PNG.")
    shaded = strength.max() >= _FAINT or strength.dtype.kind == "f"
    if lossy or (shaded and _has_soft_edges(values)):
        return _sharpened(strength).astype(np.uint8)
    return values.astype(np.int32) if values.dtype.kind != "f" else np.searchsorted(np.union1d(values, 0), values)


def read_mask(path: Path, frame_shape: tuple[int, ...]) -> np.ndarray:
    """Integers of the frame's size, zero where there is no polyp. A mask of another size is stretched."""
    values = _values(path)
    if values[[0, 0, -1, -1], [0, -1, 0, -1]].all() and not values.all():
        raise InputError(f"The mask {path.name} seems inverted: its background must be zero, or black.")
    height, width = frame_shape[:2]
    if values.shape == (height, width):
        return values
    own_aspect, aspect = np.log(values.shape[0] / values.shape[1]), np.log(height / width)
    # Masks made for networks are often square. Any other change of shape means a turn or a crop.
    if abs(own_aspect - aspect) > _SAME_ASPECT and own_aspect != 0:
        raise InputError(
            f"The mask {path.name} is {values.shape[1]}×{values.shape[0]} and its frame {width}×{height}, "
            "so one of them was turned or cropped."
        )
    spread = ndimage.maximum_filter(values.astype(np.int32), 3)
    spread = np.where(values > 0, values, spread).astype(np.int32)
    stretched = np.asarray(Image.fromarray(spread).resize((width, height), Image.Resampling.NEAREST))
    return stretched * resize_mask(values > 0, (height, width))


def split_polyps(mask: np.ndarray) -> np.ndarray:
    """Number the polyps from 1, as uint8. A polyp is a connected patch of one value, with its holes filled."""
    parts, count = measure.label(mask, connectivity=2, return_num=True)
    if count > MAX_POLYPS:
        raise InputError(f"The mask holds {count} separate patches; the limit is {MAX_POLYPS}.")
    numbers = parts.astype(np.uint8)
    for number, place in enumerate(ndimage.find_objects(numbers), 1):
        numbers[place][ndimage.binary_fill_holes(parts[place] == number) & (parts[place] == 0)] = number
    return numbers


def _shared_folders(frame: Path, mask: Path) -> int:
    """How many folder names the two paths have in common."""
    return len(set(frame.absolute().parent.parts) & set(mask.absolute().parent.parts))


def _nearest(path: Path, others: list[Path]) -> list[Path]:
    most = max(_shared_folders(path, other) for other in others)
    return [other for other in others if _shared_folders(path, other) == most]


def match_masks(frames: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """Each frame's mask: the picture under `folder` with its stem, in any case, perhaps followed by `_mask`.

    Where stems repeat, as with one folder a patient, the names of the folders decide.
    """
    if not folder.is_dir():
        raise InputError(f"There is no folder of masks named {folder.name}.")
    masks, namesakes, own = defaultdict(list), defaultdict(list), {frame.resolve() for frame in frames}
    for path in sorted(folder.rglob("[!.]*")):
        if path.suffix.lower() in PICTURE_SUFFIXES and path.resolve() not in own:
            for stem in {path.stem, MASK_ENDING.sub("", path.stem)}:
                masks[stem.casefold()].append(path)
    for frame in dict.fromkeys(frames):
        namesakes[frame.stem.casefold()].append(frame)
    matched, mirrored = {}, {mask.parent.name for paths in masks.values() for mask in paths if mask.parent != folder}
    for stem in namesakes.keys() & masks.keys():
        for frame in namesakes[stem]:
            nearest = [mask for mask in _nearest(frame, masks[stem]) if frame in _nearest(mask, namesakes[stem])]
            if (home := frame.absolute().parent.name) in mirrored:
                nearest = [mask for mask in nearest if mask.parent == folder or mask.parent.name == home]
            if not nearest:
                continue
            if len(nearest) > 1 or len({rival.parent for rival in _nearest(nearest[0], namesakes[stem])}) > 1:
                raise InputError(f"Several frames or masks are named {frame.stem}; put them in folders that match.")
            matched[frame] = nearest[0]
    if not matched:
        raise InputError(f"No picture in {folder.name} has the name of one of the frames.")
    return matched
