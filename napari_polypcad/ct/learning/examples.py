"""Labelled bumps to train on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from napari_polypcad.ct.candidates.lesion_features import Columns
from napari_polypcad.ct.learning.cases import HIT_MARGIN_MM, OTHER, POLYP, UNCLEAR, Case, is_on
from napari_polypcad.errors import InputError
from napari_polypcad.statistics.folds import left_out_groups

_MIN_POLYPS = 5
_MAX_OTHERS = 250_000
_POLYP_LIKE = 0.95
_FAT_CORE = -0.1  # of the feature core_hu


@dataclass(frozen=True, eq=False)
class Examples:
    columns: Columns
    is_polyp: np.ndarray
    log_size_factors: np.ndarray

    @property
    def feature_names(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.ndim == 1]


def examples_of(cases: Sequence[Case], seed: int) -> Examples:
    """The bumps of the cases, less the unmarked ones that look like real polyps.

    A scan with planted polyps may hold real ones too. Learning those as negatives would teach the model to tell
    real polyps from planted ones, and to miss them. They still count as false marks in every figure.
    """
    rng = np.random.default_rng(seed)
    share = _MAX_OTHERS / max(sum(np.sum(case.labels == OTHER) for case in cases), 1)
    rows = [
        (case.labels != UNCLEAR) & ((case.labels == POLYP) | (rng.random(len(case.labels)) < share)) for case in cases
    ]

    def stacked(values: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([each[own] for each, own in zip(values, rows, strict=True)])

    is_polyp = stacked([case.labels == POLYP for case in cases])
    if (~is_polyp).sum() < 2:
        raise InputError("The scans hold too few candidates other than polyps to train on.")
    if is_polyp.sum() < _MIN_POLYPS:
        raise InputError(
            f"Too few polyps: {_MIN_POLYPS} must remain with any patient left out; plant some with --rounds."
        )
    columns = {name: stacked([case.features[name] for case in cases]) for name in cases[0].features}
    x = np.column_stack([column for column in columns.values() if column.ndim == 1])
    polyp_like = np.zeros(len(x), bool)
    patients = stacked([np.full(len(case.labels), case.patient) for case in cases])
    unmarked = ~is_polyp & stacked([case.simulated & ~is_on(case.decoys, case.centres_lps_mm) for case in cases])
    for group in left_out_groups([case.patient for case in cases]):
        own = np.isin(patients, group)
        others = np.flatnonzero(~own & (is_polyp | (rng.random(len(own)) < 0.3)))
        if (own & unmarked).any() and len(set(is_polyp[others])) == 2:
            judge = HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=seed)
            polyp_like[own] = judge.fit(x[others], is_polyp[others]).predict_proba(x[own])[:, 1] > _POLYP_LIKE
    polyp_like &= unmarked & (columns["core_hu"] > _FAT_CORE)
    # A lesion gives several bumps, and the poorer outlines must go with the good one.
    centres, sizes = stacked([case.centres_lps_mm for case in cases]), stacked([case.sizes_mm for case in cases])
    owners, keep = stacked([np.full(len(case.labels), n) for n, case in enumerate(cases)]), np.ones(len(x), bool)
    for row in np.flatnonzero(polyp_like):
        near = np.flatnonzero(unmarked & (owners == owners[row]))
        keep[near[np.linalg.norm(centres[near] - centres[row], axis=1) < sizes[row] / 2 + HIT_MARGIN_MM]] = False
    factors = stacked([case.log_size_factors for case in cases])
    return Examples({name: column[keep] for name, column in columns.items()}, is_polyp[keep], factors[keep])
