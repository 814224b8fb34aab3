"""Splitting by patient."""

from collections.abc import Iterable

MAX_FOLDS = 5


def patient_folds(patients: Iterable[str]) -> list[list[str]]:
    """The patients to leave out in each fold: one each, until there are more than MAX_FOLDS."""
    distinct = list(dict.fromkeys(patients))
    return [distinct[first::MAX_FOLDS] for first in range(min(MAX_FOLDS, len(distinct)))]
