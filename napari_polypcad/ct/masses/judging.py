"""Tell a cancer from what else thickens the wall.

Each sign is a measure against a limit, as the logarithm of their ratio: above 0 it speaks for a cancer. Signs that
must all hold give their least, and alternatives their greatest. The limits were set on simulated cancers, spasm and
diverticular disease in one patient.
"""

import numpy as np
from scipy.special import expit

from napari_polypcad.ct.masses.measuring import SADDLE, Thickening

_RING_SHOULDER_MM2, _RING_ML, _RING_SECTION_MM2 = 100, 2.5, 200
"""A colon in spasm or collapse is a cord about 12 mm across, which has less shoulder, bulk and section than this."""
_DIVERTICULAR_SHOULDER_MM2, _DIVERTICULAR_THICK_SHARE = 260, 0.55
"""Where the wall is thick beyond the shoulders too, they must be broader than any diverticular fold."""
_STEEPNESS, _STEEPNESS_AT_MM2 = (0.72, 0.77), (150, 400)
"""Spasm tapers: neither end is steeper than about 50°. The cells round off a small shoulder, so less is asked of it."""
_STEEPNESS_WEIGHT = 4
"""A cosine varies less than the other measures."""
_BLIND_SHOULDER_MM2, _BLIND_ML, _BLIND_MM, _BLIND_SPREAD_HU = 200, 7.0, (20, 85), 14
"""With one shoulder to go by, more is asked. Tissue that runs on farther, or is mottled, is another organ."""
_BLIND_FACE_SHARE = 0.7
"""Of the chords' cross-section. With less of a face, they start behind a thin wall and run into a neighbour."""
_SADDLE_MM, _SADDLE_ML, _RING_MM = 28, 2.5, 15
"""A smaller lump on the wall is a polyp."""
_SADDLE_SHOULDER_MM2, _SADDLE_LIPS_ML, _BROAD_LIPS_ML = 110, 0.2, 1.0
_ENCLOSED_SHARE, _SHOULDERED_ENCLOSED_SHARE, _PLAQUE_MM2 = 0.1, 0.22, 500
"""Thick tissue that ends in fat all round, and lines this much of the lumen, is the wall and no organ behind it."""
_NARROWED_SHARE = 0.7
"""Tissue that runs on into its neighbours and leaves more of the lumen than this only lies against the colon."""
_SPREAD_HU, _BULKY_ML = 18, 12
"""Stool, loops of bowel and the fatty ileocecal valve are mottled. A bulky tumour may be so too."""
_VALVE_WITHIN_MM, _VALVE_MM = 130, 38
"""Near the cecum, a smaller lump on one side of the wall may be the valve, and is left to the search for polyps."""
_LOGITS_A_RATIO = 6


def _above(value: float, limit: float) -> float:
    return float(np.log(max(value, 1e-3) / limit))


def _below(value: float, limit: float) -> float:
    return -_above(value, limit)


def _is_not_diverticular(found: Thickening) -> float:
    is_local = _below(found.thick_beyond, _DIVERTICULAR_THICK_SHARE)
    return max(is_local, _above(found.shoulder_mm2, _DIVERTICULAR_SHOULDER_MM2))


def _is_steep(found: Thickening) -> float:
    limit = float(np.interp(found.shoulder_mm2, _STEEPNESS_AT_MM2, _STEEPNESS))
    return _STEEPNESS_WEIGHT * _above(found.steepness, limit)


def _ring(found: Thickening) -> float:
    """It has a broad, steep shoulder. On a tight bend, which few chords cross, broad lips will do."""
    has_shoulder = min(
        _above(found.shoulder_mm2, _RING_SHOULDER_MM2), _above(found.crossed_ml, _RING_ML), _is_steep(found)
    )
    return min(
        max(has_shoulder, _above(found.lips_ml, 2 * _BROAD_LIPS_ML)),
        _above(found.size_mm, _RING_MM),
        _above(1000 * found.core_ml / found.size_mm, _RING_SECTION_MM2),
        _is_not_diverticular(found),
    )


def _blind_end(found: Thickening) -> float:
    shortest, longest = _BLIND_MM
    return min(
        _above(found.shoulder_mm2, _BLIND_SHOULDER_MM2),
        _above(found.crossed_ml, _BLIND_ML),
        _above(found.shoulders, 0.5),
        _above(found.surface_mm2, _BLIND_FACE_SHARE * found.shoulder_mm2),
        _below(found.spread_hu, _BLIND_SPREAD_HU),
        _above(found.size_mm, shortest),
        _below(found.size_mm, longest),
        _is_steep(found),
    )


def _saddle(found: Thickening) -> float:
    """It stands out between two shoulders, or has broad lips, or is a plaque that can only be wall."""
    has_both = found.shoulders == 2
    stands_out = min(_above(found.shoulder_mm2, _SADDLE_SHOULDER_MM2), _above(found.lips_ml, _SADDLE_LIPS_ML))
    has_lips = _above(found.lips_ml, _BROAD_LIPS_ML if has_both else 2 * _BROAD_LIPS_ML)
    is_enclosed = _below(found.open_share, _SHOULDERED_ENCLOSED_SHARE if has_both else _ENCLOSED_SHARE)
    is_plaque = min(is_enclosed, _above(found.surface_mm2, _PLAQUE_MM2), _above(found.shoulders, 0.5))
    return min(
        max(stands_out if has_both else -np.inf, has_lips, is_plaque),
        max(_below(found.lumen_share, _NARROWED_SHARE), is_enclosed),
        _above(found.core_ml, _SADDLE_ML),
        _above(found.size_mm, _VALVE_MM if found.from_end_mm < _VALVE_WITHIN_MM else _SADDLE_MM),
        _is_not_diverticular(found),
    )


def score(found: Thickening, *, blind: bool) -> float:
    """From 0 to 1. Above 0.5 every sign of a cancer holds."""
    with_two_sides = _saddle if found.shape == SADDLE else _ring
    by_shape = _blind_end(found) if blind else with_two_sides(found)
    is_solid = max(_below(found.spread_hu, _SPREAD_HU), _above(found.crossed_ml, _BULKY_ML))
    return float(expit(_LOGITS_A_RATIO * min(by_shape, is_solid)))
