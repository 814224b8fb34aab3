"""The cluster bootstrap: whole groups are drawn, since the rows of one patient are alike."""

import numpy as np
from numpy.typing import ArrayLike


def group_resamples(groups: ArrayLike, count: int) -> np.ndarray:
    """Draw groups with replacement. The draws are seeded, so two measures of the same rows are paired.

    Parameters
    ----------
    groups : (N,) array_like
        Each row's group.
    count : int
        The number of resamples.

    Returns
    -------
    weights : (count, N) ndarray of float
        How often each row is in each resample.
    """
    names, member = np.unique(groups, return_inverse=True)
    equal_chances = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), equal_chances, count)
    return draws[:, member].astype(float)
