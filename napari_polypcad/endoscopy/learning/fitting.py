"""Fitting a classifier. Scaling, ranking, tuning and calibration see only the polyps that are passed in."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC, FrameModel, Scaling, Scorer, feature_table
from napari_polypcad.endoscopy.estimators import LSSVM, MLP, fuzzy_information, sweep_counts
from napari_polypcad.endoscopy.learning.polyp_table import FOLDS, PolypTable
from napari_polypcad.endoscopy.nsct import PAPER_FILTERS

INNER_FOLDS = 3
_SETTINGS: dict[str, list[dict[str, Any]]] = {
    "LS-SVM": [
        {"gamma": gamma, "width": width} for gamma, width in ((3, 4), (1, 1), (3, 2), (3, 8), (15, 8), (30, 40))
    ],
    "MLP": [{"alpha": alpha} for alpha in (15, 5, 40)],
}
_LEAST_SLOPE = 1e-3


@dataclass(frozen=True)
class ClassifierDesign:
    blocks: tuple[str, ...]
    classifier: str = "LS-SVM"
    select: bool = False
    """Keep only the best 6, 12, ... features by fuzzy entropy."""
    degraded: bool = False
    """Train on the degraded copies too."""


# Neither sees the polyp's size in the view, which would make a polyp neoplastic by moving the scope closer.
DESIGNS = {
    "default": ClassifierDesign(("gfd", "f1", "f2", "contrast", "learned"), degraded=True),
    "paper": ClassifierDesign(("gfd", "f1", "colour", "contrast"), "MLP", select=True, degraded=True),
}


class Training:
    """One set of polyps, from which classifiers with any number of features can be fitted."""

    def __init__(self, table: PolypTable, design: ClassifierDesign) -> None:
        parts = (table.features, table.degraded) if design.degraded else (table.features,)
        self.rows = np.vstack([feature_table(part, design.blocks) for part in parts])
        self.labels, self.design = np.tile(table.neoplastic, len(parts)), design
        self.say = np.tile(table.weights, len(parts))
        self.order = np.flatnonzero(np.ptp(self.rows, axis=0) > 0)
        if design.select:
            self.order = self.order[
                np.argsort(-fuzzy_information(self.rows[:, self.order], self.labels), kind="stable")
            ]
        # The learned features outnumber the others, and together get the same say.
        learned = np.repeat(
            [block == "learned" for block in design.blocks], [parts[0][b].shape[1] for b in design.blocks]
        )
        shares = 1 / np.bincount(learned)[learned.astype(int)]
        self.weights = np.sqrt(shares / shares.mean())

    def fit(self, count: int, settings: dict[str, Any]) -> tuple[Scaling, Scorer]:
        columns = self.order[:count] if len(self.order) else np.array([0])
        kept = self.rows[:, columns]
        scaling = Scaling(columns, kept.mean(axis=0), kept.std(axis=0) + 1e-9, self.weights[columns])
        rows = scaling(self.rows).astype(np.float16).astype(np.float32)  # as a model file stores them
        if self.design.classifier == "LS-SVM":
            svm = LSSVM(**settings).fit(rows, self.labels, self.say)
            return scaling, Scorer(
                rows, np.full(len(rows), svm.sigma2_), np.append(svm.dual_coef_, svm.intercept_), True
            )
        mlp = MLP(**settings).fit(rows, self.labels)
        units = mlp.coefs_[0].T.astype(np.float16).astype(np.float32)
        return scaling, Scorer(units, mlp.intercepts_[0], np.append(mlp.coefs_[1], mlp.intercepts_[1]), False)


def _calibrated(scorer: Scorer, scores: np.ndarray, labels: np.ndarray, say: np.ndarray) -> Scorer:
    """Platt's method, whose softened targets keep a small, separable set from claiming certainty."""
    positives, negatives = labels.sum(), (~labels).sum()
    targets = np.where(labels, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    line = LogisticRegression(C=1e4).fit(
        np.tile(scores, 2)[:, None],
        np.repeat([1, 0], len(labels)),
        np.concatenate([say * targets, say * (1 - targets)]),
    )
    slope, intercept = line.coef_.item(), line.intercept_.item()
    if slope < _LEAST_SLOPE:  # no better than chance
        slope, intercept = _LEAST_SLOPE, logit(labels.mean())
    return replace(scorer, output=np.append(slope * scorer.output[:-1], slope * scorer.output[-1] + intercept))


@dataclass(frozen=True, eq=False)
class Fitted:
    scaling: Scaling
    scorer: Scorer
    settings: dict[str, Any]
    sweep: dict[int, float]
    """The inner folds' AUC by the number of features."""


def fit(table: PolypTable, design: ClassifierDesign) -> Fitted:
    """Choose the number of features and then the settings by AUC on inner folds, and calibrate on those folds."""
    table.require_groups(INNER_FOLDS)
    folds, rows = table.folds(INNER_FOLDS), feature_table(table.features, design.blocks)
    usable = [fold for fold in np.unique(folds) if len(set(table.neoplastic[folds != fold])) == 2]
    inner = [(folds == fold, Training(table.rows(folds != fold), design)) for fold in usable]

    def held_out(count: int, settings: dict[str, Any]) -> np.ndarray:
        scores = np.zeros(len(rows))
        for test, training in inner:
            scaling, scorer = training.fit(count, settings)
            scores[test] = scorer(scaling(rows[test]))
        return scores

    first, *others = options = _SETTINGS[design.classifier]
    counts = sweep_counts(rows.shape[1]) if design.select else [rows.shape[1]]
    swept = {count: held_out(count, first) for count in counts}
    sweep = {count: float(roc_auc_score(table.neoplastic, scores)) for count, scores in swept.items()}
    count = max(sweep, key=sweep.__getitem__)
    tuned = [swept[count], *(held_out(count, settings) for settings in others)]
    best = int(np.argmax([roc_auc_score(table.neoplastic, scores) for scores in tuned]))
    scaling, scorer = Training(table, design).fit(count, options[best])
    return Fitted(scaling, _calibrated(scorer, tuned[best], table.neoplastic, table.weights), options[best], sweep)


def cross_validate(table: PolypTable, design: ClassifierDesign) -> tuple[np.ndarray, list[Fitted]]:
    """Each polyp's probability from a model that saw nothing of its group, and those models."""
    table.require_groups(FOLDS + 1)
    folds, rows = table.folds(), feature_table(table.features, design.blocks)
    probabilities, models = np.zeros(len(rows)), []
    for fold in np.unique(folds):
        models.append(model := fit(table.rows(folds != fold), design))
        probabilities[folds == fold] = expit(model.scorer(model.scaling(rows[folds == fold])))
    return probabilities, models


def train(table: PolypTable, method: str = "default") -> FrameModel:
    """Fit a classifier to measured polyps.

    Parameters
    ----------
    table : PolypTable
        With each class in at least three groups.
    method : {'default', 'paper'}

    Returns
    -------
    model : FrameModel
        Its card holds counts only, never a name or a path.
    """
    design = DESIGNS[method]
    fitted = fit(table, design)
    card = {
        "method": method,
        "classifier": design.classifier,
        "settings": fitted.settings,
        "features": len(fitted.scaling.columns),
        "polyps": {NEOPLASTIC: int(table.neoplastic.sum()), NON_NEOPLASTIC: int((~table.neoplastic).sum())},
        "serrated": int(table.serrated.sum()),
        "groups": len(set(table.group)),
        "lights": dict(Counter(light if light in ("WL", "NBI", "FICE") else "other" for light in table.light.tolist())),
        "notes": list(table.notes),
    }
    return FrameModel(design.blocks, PAPER_FILTERS, fitted.scaling, (fitted.scorer,), card)
