"""Adapting a trained classifier to a few labels, without forgetting what it knew."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.special import expit

from napari_polypcad.endoscopy.classifier import FrameModel, Scorer
from napari_polypcad.endoscopy.learning.dataset import ListedFrame
from napari_polypcad.endoscopy.learning.evaluation.metrics import MEASURES, measures
from napari_polypcad.endoscopy.learning.polyp_table import PolypTable, measure_polyps
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.statistics.folds import group_folds
from napari_polypcad.statistics.kernels import gaussian_similarity

FEWEST_POLYPS = 5

# How far the labels may move the log-odds, as variances: of all polyps alike, and of those that look like one another.
_SHIFT_VARIANCE, _LOCAL_VARIANCE = 0.25, 4.0
_WIDTH = 2.0  # σ² over the number of features, at which two unrelated polyps have the similarity 1/e
_NEWTON_STEPS = 12
_LEAST_CURVATURE = 0.1  # damps the steps for a label that the old model finds nearly impossible
_COMPARED = ("AUC", "accuracy", "sensitivity", "specificity")
_FEW_POLYPS = 50


@dataclass(frozen=True, eq=False)
class Adaptation:
    model: FrameModel
    polyps: int
    groups: int
    old: dict[str, float | None]
    """AUC, accuracy, sensitivity and specificity of the model as it was; None where the labels cannot tell."""
    new: dict[str, float | None]
    """The same for adapted models, each scored on groups that it did not see."""
    notes: tuple[str, ...]


def _correction(base: FrameModel, table: PolypTable) -> Scorer:
    """What to add to the log-odds: a Gaussian process with the old model as its mean, at its most probable.

    The steps are those of Rasmussen and Williams (2006), section 3.4.
    """
    parts = (table.features, table.degraded)
    rows = np.vstack([base.scaled(part) for part in parts]).astype(np.float16).astype(np.float32)  # as they are stored
    prior = np.concatenate([base.log_odds(part) for part in parts])
    labels, say = np.tile(table.neoplastic, len(parts)), np.tile(table.weights, len(parts)) / len(parts)
    sigma2 = _WIDTH * rows.shape[1]
    covariance = _LOCAL_VARIANCE * gaussian_similarity(rows.astype(float), rows, 1 / sigma2) + _SHIFT_VARIANCE
    weights = np.zeros(len(rows))
    for _ in range(_NEWTON_STEPS):
        change = covariance @ weights
        p = expit(prior + change)
        curvature = np.maximum(p * (1 - p), _LEAST_CURVATURE)
        system = covariance + np.diag(1 / (say * curvature))
        weights = linalg.solve(system, change + (labels - p) / curvature, assume_a="pos")
    output = np.append(_LOCAL_VARIANCE * weights, _SHIFT_VARIANCE * weights.sum())
    return Scorer(rows, np.full(len(rows), sigma2), output, radial=True)


def _figures(truth: np.ndarray, log_odds: np.ndarray) -> dict[str, float | None]:
    found = dict(zip(MEASURES, measures(truth, expit(log_odds)).tolist(), strict=True))
    return {name: found[name] if np.isfinite(found[name]) else None for name in _COMPARED}


def adapt_to_table(table: PolypTable, base: FrameModel) -> Adaptation:
    """`adapt` for polyps that are already measured."""
    polyps, groups = len(table.group), len(set(table.group))
    if polyps < FEWEST_POLYPS:
        raise InputError(f"Adapting needs at least {FEWEST_POLYPS} polyps with a class, and there are {polyps}.")
    old, notes = base.log_odds(table.features), list(table.notes)
    if groups > 1:
        folds, new = group_folds(table.group), old.copy()
        for fold in np.unique(folds):
            left_out = folds == fold
            new[left_out] += _correction(base, table.rows(~left_out))(base.scaled(table.rows(left_out).features))
        new_figures = _figures(table.neoplastic, new)
    else:
        new_figures = dict.fromkeys(_COMPARED)
        notes.append("All labels are from one group, so the adapted model could not be tried on another.")
    if len(set(table.neoplastic)) == 1:
        notes.append("All labels are of one class, so the adapted model leans towards that class.")
    if polyps < _FEW_POLYPS:
        notes.append(f"With {polyps} polyps, a difference of a few right calls may be chance.")
    card = {**base.card, "method": "adapted", "adapted to": {"polyps": polyps, "groups": groups}}
    model = replace(base, scorers=(*base.scorers, _correction(base, table)), card=card)
    return Adaptation(model, polyps, groups, _figures(table.neoplastic, old), new_figures, tuple(notes))


def adapt(entries: Sequence[ListedFrame], base: FrameModel, progress: Progress = silent) -> Adaptation:
    """Move a classifier towards a reader's labels, and compare it with what it was.

    Parameters
    ----------
    entries : sequence of ListedFrame
        Frames with at least five classed polyps among them.
    base : FrameModel
        It is not changed. If it was trained or adapted on these frames, the comparison flatters both models.

    Returns
    -------
    adaptation : Adaptation
        The new model, which has learnt from all the labels, and figures from groups left out.
    """
    table = measure_polyps(entries, progress=progress, blocks=base.blocks)
    progress("Adapting", 0)
    return adapt_to_table(table, base)
