"""Check that a scan's values are Hounsfield units, and undo what converters do to them."""

from dataclasses import replace

import numpy as np

from napari_polypcad.ct.scan import UNSEEN, Scan
from napari_polypcad.errors import NoColonScan

_UNSIGNED_OFFSET = 1024


def _undo_offset(scan: Scan) -> Scan:
    """Some converters drop the intercept, which leaves air at 0 and soft tissue near 1024."""
    values = scan.hu[::4, ::4, ::4]
    values = values[values > UNSEEN]
    shares = [np.mean((values > low) & (values < high)) for low, high in ((-3000, -500), (-100, 150), (850, 1150))]
    if values.size == 0 or shares[0] > 0 or min(shares[1:]) < 0.03 or np.mean((values > 300) & (values < 700)) > 0.1:
        return scan
    hu = np.where(scan.hu > UNSEEN, scan.hu - _UNSIGNED_OFFSET, UNSEEN).astype(np.int16)
    return replace(scan, hu=hu, notes=(*scan.notes, "The stored values were 1024 above HU and were shifted."))


def _blank_corners(scan: Scan) -> Scan:
    """Padding outside the round field of view may have a tissue's value, and would then wall in the outside air."""
    planes = scan.hu[:: len(scan.hu) // 8 + 1]
    y, x = (np.linspace(-1, 1, size) for size in planes.shape[1:])
    radius = np.hypot(y[:, None], x)
    is_filled = (planes == planes[0, 0, 0]).all(axis=0) & (radius > 0.9)
    rim = planes[:, (radius > 0.85) & ~is_filled]
    if planes[0, 0, 0] < -400 or is_filled[radius > 1.1].mean() < 0.99 or not rim.size or np.mean(rim < -700) < 0.1:
        return scan
    return replace(scan, hu=np.where(is_filled, np.int16(UNSEEN), scan.hu))


def as_hounsfield(scan: Scan) -> Scan:
    scan = _blank_corners(_undo_offset(scan))
    values = scan.hu[::4, ::4, ::4]
    has_gas, has_tissue = ((values > UNSEEN) & (values < -700)).any(), np.mean(np.abs(values) < 200) > 0.01
    if not (has_gas and has_tissue):
        raise NoColonScan("This is no CT in Hounsfield units: it lacks air near −1000 or soft tissue near 0.")
    return scan
