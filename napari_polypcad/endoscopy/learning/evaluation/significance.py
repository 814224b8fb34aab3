"""The paper's tests on features: ANOVA, t-tests and correlation.

Polyps of one group are no independent samples, so the tests run on the mean of each class in each group.
"""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import stats


def group_means(rows: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One row and label for each class in each group."""
    cells, member = np.unique(2 * np.unique(groups, return_inverse=True)[1] + labels, return_inverse=True)
    return np.array([rows[member == cell].mean(axis=0, dtype=float) for cell in range(len(cells))]), cells % 2 == 1


def _adjusted(p_values: np.ndarray) -> np.ndarray:
    return stats.false_discovery_control(np.nan_to_num(p_values, nan=1.0))


def anova(levels: Sequence[np.ndarray]) -> np.ndarray:
    """For each column, the p-value of a one-way ANOVA between the tables, adjusted by Benjamini–Hochberg."""
    with warnings.catch_warnings(action="ignore"):  # constant columns, which get p = 1
        return _adjusted(stats.f_oneway(*levels).pvalue)


def t_tests(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Welch's t for each column, positive where neoplastic polyps have more, and its adjusted p-value."""
    with warnings.catch_warnings(action="ignore"):
        result = stats.ttest_ind(rows[labels], rows[~labels], equal_var=False)
    return np.nan_to_num(result.statistic), _adjusted(result.pvalue)


def correlation(rows: np.ndarray) -> np.ndarray:
    """Pearson's r between the columns; 0 for constant ones."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(np.corrcoef(rows.T))
