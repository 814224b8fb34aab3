"""Labelled rows of candidate tables, to train on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from napari_polypcad.ct.candidates.lesion_features import Columns
from napari_polypcad.ct.learning.cases import HIT_MARGIN_MM, OTHER, POLYP, Case, is_on
from napari_polypcad.ct.model.scoring import MAX_LOG_SIZE_FACTOR
from napari_polypcad.errors import InputError
from napari_polypcad.statistics.folds import left_out_groups

_MIN_POLYPS = 5
_MAX_OTHERS = 250_000  # about a gigabyte of profiles
_POLYP_LIKE = 0.95
_JUDGE_TREES, _JUDGE_SHARE_OF_OTHERS = 60, 0.3  # it need only be quick
_FAT_CORE = -0.1  # of the feature core_hu: −10 HU


@dataclass(frozen=True, eq=False)
class Examples:
    columns: Columns
    is_polyp: np.ndarray
    sized_columns: Columns
    """The rows on planted polyps, poor outlines too: any of them may become a polyp's mark, and give it its size."""
    log_size_factors: np.ndarray
    """For each of those, the log of the true size over its own."""

    @property
    def feature_names(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.ndim == 1]


def _stacked(cases: Sequence[Case], rows: Sequence[np.ndarray]) -> Columns:
    return {
        name: np.concatenate([case.features[name][own] for case, own in zip(cases, rows, strict=True)])
        for name in cases[0].features
    }


def _scalars(columns: Columns) -> np.ndarray:
    return np.column_stack([column for column in columns.values() if column.ndim == 1])


def _judge(cases: Sequence[Case], seed: int) -> HistGradientBoostingClassifier | None:
    """A quick classifier; None if the cases do not hold both kinds of row."""
    rng = np.random.default_rng(seed)
    rows = [
        (case.labels == POLYP) | ((case.labels == OTHER) & (rng.random(len(case.labels)) < _JUDGE_SHARE_OF_OTHERS))
        for case in cases
    ]
    is_polyp = np.concatenate([[], *(case.labels[own] == POLYP for case, own in zip(cases, rows, strict=True))])
    if len(set(is_polyp)) < 2:
        return None
    judge = HistGradientBoostingClassifier(max_iter=_JUDGE_TREES, early_stopping=False, random_state=seed)
    return judge.fit(_scalars(_stacked(cases, rows)), is_polyp)


def _suspects(cases: Sequence[Case], seed: int) -> dict[Case, np.ndarray]:
    """For each case that nobody annotated, the rows on what a model of other patients takes for a real polyp.

    Learning those as negatives would teach the model to tell real polyps from planted ones, and to miss them. They
    still count as false positives in every figure.
    """
    suspects = {}
    for group in left_out_groups([case.patient for case in cases]):
        unread = [case for case in cases if case.patient in group and not case.is_annotated]
        if not unread or (judge := _judge([case for case in cases if case.patient not in group], seed)) is None:
            continue
        for case in unread:
            centres = case.centres_lps_mm
            is_unmarked = (case.labels == OTHER) & ~is_on(case.decoys, centres)
            is_like = judge.predict_proba(_scalars(case.features))[:, 1] > _POLYP_LIKE
            found = np.flatnonzero(is_unmarked & is_like & (case.features["core_hu"] > _FAT_CORE))
            # The poorer outlines of a lesion must go with the good one.
            distances = np.linalg.norm(centres[:, None] - centres[found], axis=2)
            suspects[case] = (distances < case.sizes_mm[found] / 2 + HIT_MARGIN_MM).any(axis=1)
    return suspects


def examples_of(cases: Sequence[Case], seed: int) -> Examples:
    """Every row that outlines a polyp well, and as many rows away from polyps as fit in memory."""
    cases = [case for case in cases if len(case.sizes_mm)]
    polyp_count, other_count = (sum(np.sum(case.labels == label) for case in cases) for label in (POLYP, OTHER))
    if other_count < 2:
        raise InputError("The scans hold too few candidates other than polyps to train on.")
    if polyp_count < _MIN_POLYPS:
        raise InputError(
            f"Too few polyps: {_MIN_POLYPS} must remain with any patient left out; plant some with --rounds."
        )
    rng, suspects, rows = np.random.default_rng(seed), _suspects(cases, seed), []
    for case in cases:
        is_drawn = rng.random(len(case.labels)) < _MAX_OTHERS / other_count
        is_other = (case.labels == OTHER) & ~suspects.get(case, np.False_)
        rows.append((case.labels == POLYP) | (is_other & is_drawn))
    sized = [np.abs(case.log_size_factors) < MAX_LOG_SIZE_FACTOR for case in cases]
    return Examples(
        columns=_stacked(cases, rows),
        is_polyp=np.concatenate([case.labels[own] == POLYP for case, own in zip(cases, rows, strict=True)]),
        sized_columns=_stacked(cases, sized),
        log_size_factors=np.concatenate([case.log_size_factors[own] for case, own in zip(cases, sized, strict=True)]),
    )
