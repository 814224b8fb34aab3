"""Gaussian kernels for scoring stored models, without the second that importing scikit-learn takes."""

import numpy as np


def gaussian_similarity(rows: np.ndarray, centres: np.ndarray, gamma: float | np.ndarray) -> np.ndarray:
    """exp(−γ |row − centre|²) for every pair.

    Parameters
    ----------
    rows : (N, F) ndarray of float
        Their precision is that of the result.
    centres : (M, F) ndarray
    gamma : float or (M,) ndarray

    Returns
    -------
    similarity : (N, M) ndarray
    """
    centres = centres.astype(rows.dtype, copy=False)
    # For one row, a matrix product would cost more in waking BLAS threads than they save.
    exponents = np.vecdot(rows[:, None], centres) if len(rows) == 1 else rows @ centres.T
    exponents -= (rows**2).sum(axis=1)[:, None] / 2
    exponents -= np.einsum("ij,ij->i", centres, centres) / 2
    exponents *= np.asarray(2 * gamma, rows.dtype)
    return np.exp(exponents, out=exponents)
