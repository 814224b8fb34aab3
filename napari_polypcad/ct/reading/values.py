"""Check that a scan's values are Hounsfield units, and undo what converters do to them."""

from dataclasses import replace

import numpy as np

from napari_polypcad.ct.reading.geometry import NOT_IMAGED
from napari_polypcad.ct.scan import UNSEEN, Scan
from napari_polypcad.errors import InputError, NoColonScan

_GAS_BELOW_HU = -700
_FAT_HU = -100
_SOFT_TISSUE_WITHIN_HU = 200
_LEAST_SHARE = 0.03  # of the voxels, for air or tissue to count as present
_LEAST_TISSUE = 0.01  # of the voxels, in anything that is a CT

_UNSIGNED_OFFSET = 1024
_SHIFTED_AIR, _SHIFTED_TISSUE = (-100, 150), (850, 1150)
_SHIFTED_VALLEY, _MOST_IN_VALLEY = (300, 700), 0.1  # between the two a CT has few values, and an MRI many
_LOWEST_SHIFTED = -500

_WALLS_IN_AIR_HU = -400  # padding above this counts as body
_SAMPLED_PLANES = 8
_LEAST_AIR = 0.1  # of a slice, or of the padding's edge; the body may fill the rest
_LEAST_VARYING_PADDING = 1e-3  # of the voxels; less is tissue that happens to have the padding's value

_SATURATED_BELOW_HU = 1500  # fluid and polyps are darker than this; scanners saturate at 3071
_SATURATED_SHARE, _FEWEST_SATURATED = 1e-4, 20
_JUST_SHORT_HU = 16
_NOISELESS_SHARE = 0.8  # of soft tissue, in one value


def _share(values: np.ndarray, low: float, high: float) -> float:
    return np.count_nonzero((values > low) & (values < high)) / max(values.size, 1)


def _sample(scan: Scan) -> np.ndarray:
    """The values of some of the voxels that were imaged."""
    values = scan.hu[::4, ::4, ::4]
    return values[values > UNSEEN]


def _undo_offset(scan: Scan) -> Scan:
    """Some converters drop the intercept, which leaves air at 0 and soft tissue near 1024."""
    values = _sample(scan)
    has_both_peaks = min(_share(values, *_SHIFTED_AIR), _share(values, *_SHIFTED_TISSUE)) >= _LEAST_SHARE
    if not has_both_peaks or values.min() < _LOWEST_SHIFTED or _share(values, *_SHIFTED_VALLEY) > _MOST_IN_VALLEY:
        return scan
    hu = np.where(scan.hu > UNSEEN, scan.hu - _UNSIGNED_OFFSET, UNSEEN).astype(np.int16)
    return replace(scan, hu=hu, notes=(*scan.notes, "The stored values were 1024 above HU and were shifted."))


def _are_blank(hu: np.ndarray) -> np.ndarray:
    """For each slice, whether it holds one value throughout, which no image of a patient does."""
    is_blank = (hu[:, ::16, ::16] == hu[:, :1, :1]).all(axis=(1, 2))
    for k in np.flatnonzero(is_blank):
        is_blank[k] = (hu[k] == hu[k, 0, 0]).all()
    return is_blank


def _unsee_blank_slices(scan: Scan) -> Scan:
    """Converters fill in missing slices, or pad the ends, with a constant. Only air beyond the ends is real."""
    hu, is_blank = scan.hu, _are_blank(scan.hu)
    if is_blank.all() or not is_blank.any():
        return scan
    first, last = np.flatnonzero(~is_blank)[[0, -1]]
    if np.mean(hu[[first, last]] < _GAS_BELOW_HU) < _LEAST_AIR:  # a phantom without noise, and without air around it
        return scan
    is_inner = np.zeros(len(hu), bool)
    is_inner[first:last] = True
    hu[is_blank & (is_inner | (hu[:, 0, 0] > _WALLS_IN_AIR_HU))] = UNSEEN
    missing = np.count_nonzero(is_blank & is_inner)
    if not missing or any(note.startswith(NOT_IMAGED) for note in scan.notes):
        return scan
    return replace(scan, notes=(*scan.notes, f"{NOT_IMAGED}: {missing} blank slice(s) within the scan."))


def _reached_from_edges(mask: np.ndarray) -> np.ndarray:
    """The part of a (..., rows, columns) mask that a straight line through the mask joins to an edge of its slice."""
    reached = np.zeros_like(mask)
    for axis in (-2, -1):
        reached |= np.logical_and.accumulate(mask, axis)
        reached |= np.flip(np.logical_and.accumulate(np.flip(mask, axis), axis), axis)
    return reached


def _grown(mask: np.ndarray) -> np.ndarray:
    grown = mask.copy()
    grown[..., 1:, :] |= mask[..., :-1, :]
    grown[..., :-1, :] |= mask[..., 1:, :]
    grown[..., 1:] |= mask[..., :-1]
    grown[..., :-1] |= mask[..., 1:]
    return grown


def _is_padding(planes: np.ndarray, region: np.ndarray, value: int) -> bool:
    """Padding ends abruptly in the air around the patient. A body of one value, as in a phantom, leaves no tissue."""
    blended = _grown(np.broadcast_to(region, planes.shape))  # resampling may mix padding into the next voxel
    edge, rest = planes[_grown(blended) & ~blended], planes[planes != value]
    ends_in_air = _share(edge, -np.inf, _GAS_BELOW_HU) >= _LEAST_AIR
    return ends_in_air and _share(rest, -_SOFT_TISSUE_WITHIN_HU, _SOFT_TISSUE_WITHIN_HU) >= _LEAST_SHARE


def _unsee_padding(scan: Scan) -> None:
    """Padding around the field of view may have a tissue's value, and would then wall in the outside air."""
    imaged = np.flatnonzero(~_are_blank(scan.hu))
    planes = scan.hu[imaged[:: len(imaged) // _SAMPLED_PLANES + 1]]
    corners = planes[:, [0, 0, -1, -1], [0, -1, 0, -1]]
    values, counts = np.unique(corners[corners > _WALLS_IN_AIR_HU], return_counts=True)
    if not counts.size or counts.max() < len(planes) / 2:
        return
    value = values[counts.argmax()]
    # Most padding is alike in every slice, and is then told exactly from tissue that has the same value.
    in_every_slice = _reached_from_edges((planes == value).all(axis=0))
    varying = _reached_from_edges(planes == value) & ~in_every_slice
    if varying.mean() > _LEAST_VARYING_PADDING and _is_padding(planes, varying, value):
        for plane in scan.hu:
            plane[_reached_from_edges(plane == value)] = UNSEEN
    elif _is_padding(planes, in_every_slice, value):
        np.copyto(scan.hu, UNSEEN, where=in_every_slice)


def _piles_up(values: np.ndarray, extreme: int) -> bool:
    """Whether far more voxels hold the highest or lowest value than lie just short of it, though there is noise."""
    tissue = values[np.abs(values) < _SOFT_TISSUE_WITHIN_HU]
    if np.bincount(tissue + _SOFT_TISSUE_WITHIN_HU).max() > _NOISELESS_SHARE * tissue.size:
        return False
    at_extreme = int(np.count_nonzero(values == extreme))
    just_short = int(np.count_nonzero(np.abs(values.astype(np.int32) - extreme) <= _JUST_SHORT_HU)) - at_extreme
    return at_extreme > max(_SATURATED_SHARE * values.size, _FEWEST_SATURATED, just_short)


def _noting_clipping(scan: Scan, values: np.ndarray) -> Scan:
    """A scan saved through a display window has lost what lay outside it."""
    lowest, highest = int(values.min()), int(values.max())
    if lowest >= _GAS_BELOW_HU:
        raise InputError(f"The values are clipped below {lowest} HU, so gas and wall cannot be told apart.")
    if highest >= _SATURATED_BELOW_HU or not _piles_up(values, highest):
        return scan
    note = f"The values are clipped at {highest} HU, as by a display window: polyps under tagged fluid may be missed."
    return replace(scan, clipped_at_hu=highest, notes=(*scan.notes, note))


def as_hounsfield(scan: Scan) -> Scan:
    """A freshly read scan, with offsets undone and padding marked unseen in place. What is no CT is refused."""
    scan = _unsee_blank_slices(_undo_offset(scan))
    _unsee_padding(scan)
    values = _sample(scan)
    has_tissue = _share(values, -_SOFT_TISSUE_WITHIN_HU, _SOFT_TISSUE_WITHIN_HU) > _LEAST_TISSUE
    has_gas = _share(values, UNSEEN, _GAS_BELOW_HU) > 0
    is_windowed = has_tissue and values.min() <= _FAT_HU and _piles_up(values, int(values.min()))
    if not (has_tissue and (has_gas or is_windowed)):
        raise NoColonScan("This is no CT in Hounsfield units: it lacks air near −1000 or soft tissue near 0.")
    return _noting_clipping(scan, values)
