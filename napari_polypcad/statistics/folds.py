"""Cross-validation folds that keep each patient, lesion or centre on one side."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

FOLDS = 5


def group_folds(groups: ArrayLike, *, count: int = FOLDS, strata: ArrayLike | None = None) -> np.ndarray:
    """Share rows out among folds without splitting a group.

    Parameters
    ----------
    groups : (N,) array_like
        Each row's group.
    count : int
        The number of folds. With fewer groups than that, each group is a fold.
    strata : (N,) array_like, optional
        Each row's class. The folds then hold similar numbers of each.

    Returns
    -------
    folds : (N,) ndarray of int
        The fold, from 0, in which each row is left out.
    """
    groups = np.asarray(groups)
    folds = np.zeros(len(groups), int)
    count = min(count, len(np.unique(groups)))
    if count < 2:
        return folds
    splitter = GroupKFold(count) if strata is None else StratifiedGroupKFold(count, shuffle=True, random_state=0)
    for fold, (_, left_out) in enumerate(splitter.split(groups, strata, groups)):
        folds[left_out] = fold
    return folds


def left_out_groups(groups: ArrayLike) -> list[list[str]]:
    """The names of the groups that each of `group_folds` leaves out, counting every group once."""
    names = np.unique(groups)
    folds = group_folds(names)
    return [names[folds == fold].tolist() for fold in np.unique(folds)]
