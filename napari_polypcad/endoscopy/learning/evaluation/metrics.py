"""How good probabilities are. Neoplastic is the positive class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit
from sklearn.calibration import calibration_curve

from napari_polypcad.statistics.bootstrap import group_resamples

MEASURES = ("AUC", "accuracy", "sensitivity", "specificity", "precision", "F-score", "G-mean")
_RESAMPLES = 1000


def measures(truth: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """`MEASURES` along the last axis, calling from one half on. `weights` may hold many resamples, as (..., polyps)."""
    weights = np.ones(len(truth)) if weights is None else weights
    called = probabilities >= 0.5
    positives, negatives = weights @ truth, weights @ ~truth
    hits, false_alarms = weights @ (called & truth), weights @ (called & ~truth)
    beats = (1 + np.sign(probabilities[truth][:, None] - probabilities[~truth])) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        auc = np.vecdot(weights[..., truth] @ beats, weights[..., ~truth]) / (positives * negatives)
        sensitivity, specificity = hits / positives, 1 - false_alarms / negatives
        accuracy = (hits + negatives - false_alarms) / (positives + negatives)
        precision, f_score = hits / (hits + false_alarms), 2 * hits / (hits + false_alarms + positives)
    values = (auc, accuracy, sensitivity, specificity, precision, f_score, np.sqrt(sensitivity * specificity))
    return np.stack(values, axis=-1)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.2f}–{self.high:.2f})" if np.isfinite(self.value) else "none"


def estimates(truth: np.ndarray, probabilities: np.ndarray, groups: np.ndarray) -> dict[str, Estimate]:
    """Each measure with its 95% interval."""
    values, drawn = measures(truth, probabilities), measures(truth, probabilities, group_resamples(groups, _RESAMPLES))
    result = {}
    for name, value, column in zip(MEASURES, values, drawn.T, strict=True):
        defined = column[np.isfinite(column)]
        low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
        result[name] = Estimate(float(value), float(low), float(high))
    return result


def confident_calls(truth: np.ndarray, probabilities: np.ndarray, level: float) -> tuple[float, float]:
    """The share of polyps whose likelier class is at least `level` probable, and the accuracy on those."""
    called = np.maximum(probabilities, 1 - probabilities) >= level
    right = (probabilities >= 0.5) == truth
    return float(called.mean()), float(right[called].mean()) if called.any() else np.nan


def reliability(truth: np.ndarray, probabilities: np.ndarray, bins: int = 10) -> tuple[np.ndarray, np.ndarray]:
    """The mean probability and the share of neoplastic polyps, in bins of equal count."""
    share, stated = calibration_curve(truth, probabilities, n_bins=bins, strategy="quantile")
    return stated, share


def by_group(truth: np.ndarray, probabilities: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, ...]:
    """The same three arrays with one row for each class in each group, its log-odds averaged: for a lesion, one row."""
    names, member = np.unique(groups, return_inverse=True)
    cells, cell = np.unique(2 * member + truth, return_inverse=True)
    log_odds = np.bincount(cell, logit(np.clip(probabilities, 1e-6, 1 - 1e-6))) / np.bincount(cell)
    return cells % 2 == 1, expit(log_odds), names[cells // 2]
