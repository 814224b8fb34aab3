"""Maximum-likelihood fits of the zero-mean generalised Gaussian, many at a time."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln, polygamma

BETA_BOUNDS = (0.05, 20.0)
_TOLERANCE = 1e-4  # on a Newton step in log β, which leaves an error near its square
_MAX_STEPS = 40
_GRID = np.geomspace(0.05, 20, 200)
_MOMENT_RATIOS = np.exp(2 * gammaln(2 / _GRID) - gammaln(1 / _GRID) - gammaln(3 / _GRID))


@dataclass(frozen=True, eq=False)
class GgdFit:
    alpha: np.ndarray
    beta: np.ndarray
    at_bound: np.ndarray
    """Where the likelihood has no maximum between the bounds of β, as for flat pictures."""


def fit_ggd(samples: np.ndarray, *, beta_bounds: tuple[float, float] = BETA_BOUNDS) -> GgdFit:
    """Fit the density β / (2αΓ(1/β)) · exp(−(|x|/α)^β) to many sets of samples at once.

    It gives what `scipy.stats.gennorm.fit` does with `floc=0`, for all of a polyp's bands in one pass: Newton's method
    on log β (Do and Vetterli 2002), from the moment estimate, inside a shrinking bracket.

    Parameters
    ----------
    samples : (..., n) ndarray of float
    beta_bounds : (float, float)
        The range in which β is sought.

    Returns
    -------
    fit : GgdFit
        Its arrays have the shape (...). α has the unit of the samples.
    """
    size = np.abs(samples.reshape(-1, samples.shape[-1]), dtype=np.result_type(samples, np.float32))
    tiny, count = np.finfo(size.dtype).tiny, size.shape[1]
    largest = np.maximum(size.max(axis=1), tiny)
    size /= largest[:, None]
    size[np.arange(len(size)), size.argmax(axis=1)] = 1  # a row of zeros is then a spike like any other
    logs = np.log(np.maximum(size, tiny))
    low, high = (np.full(len(size), np.log(bound)) for bound in beta_bounds)
    start = np.interp(size.mean(axis=1) ** 2 * count / np.vecdot(size, size), _MOMENT_RATIOS, _GRID)
    log_beta = np.clip(np.log(start), low, high)

    def powers(rows: np.ndarray | slice) -> np.ndarray:
        return np.exp(np.maximum(logs[rows] * np.exp(log_beta[rows, None]).astype(size.dtype), -60))

    rows = np.arange(len(size))
    for _ in range(_MAX_STEPS):
        beta, weights, own = np.exp(log_beta[rows]), powers(rows), logs[rows]
        total = weights.sum(axis=1)
        mean, square = np.vecdot(weights, own) / total, np.vecdot(weights * own, own) / total
        shared = (digamma(1 / beta) + np.log(beta * total / count)) / beta
        score = 1 + shared - mean
        slope = 1 / beta + mean - shared - polygamma(1, 1 / beta) / beta**2 - beta * (square - mean**2)
        low[rows] = np.where(score > 0, log_beta[rows], low[rows])
        high[rows] = np.where(score > 0, high[rows], log_beta[rows])
        newton = log_beta[rows] - score / np.minimum(slope, -1e-12)
        moved = np.where((low[rows] <= newton) & (newton <= high[rows]), newton, (low[rows] + high[rows]) / 2)
        unsettled = np.abs(moved - log_beta[rows]) > _TOLERANCE
        log_beta[rows] = moved
        if not len(rows := rows[unsettled]):
            break
    beta = np.exp(log_beta)
    alpha = largest * (beta * powers(slice(None)).mean(axis=1)) ** (1 / beta)
    at_bound = np.abs(log_beta[:, None] - np.log(beta_bounds)).min(axis=1) < 10 * _TOLERANCE
    return GgdFit(*(values.reshape(samples.shape[:-1]) for values in (alpha, beta, at_bound)))
