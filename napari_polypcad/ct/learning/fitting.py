"""Fit a model to cases, and set its operating point on patients left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.svm import SVC

from napari_polypcad.ct.bumps import PAPER_FEATURES
from napari_polypcad.ct.learning.cases import OTHER, POLYP, UNCLEAR, Case
from napari_polypcad.ct.learning.folds import patient_folds
from napari_polypcad.ct.learning.marks import Marks, logit_at, match_marks, other_marks_a_scan, sensitivity
from napari_polypcad.ct.lesion_features import Columns
from napari_polypcad.ct.model import Kernels, Model, Trees
from napari_polypcad.ct.texture import ABSOLUTE_TEXTURE_FEATURES
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent

MARKS_A_SCAN = 3.0
"""The default operating point."""
_MIN_POLYPS = 5
_MAX_SVM_ROWS = 16_000
_FAT_CORE = -0.1  # of the feature core_hu

Scorer = Callable[[Columns], np.ndarray]


@dataclass(frozen=True)
class Examples:
    columns: Columns
    is_polyp: np.ndarray


def _stacked(cases: Sequence[Case]) -> tuple[Columns, np.ndarray]:
    columns = {name: np.concatenate([case.features[name] for case in cases]) for name in cases[0].features}
    return columns, np.concatenate([case.labels for case in cases])


def examples_of(cases: Sequence[Case], seed: int) -> Examples:
    """Labelled bumps, less the unmarked ones that look like real polyps.

    A scan with planted polyps may hold real ones too. Learning those as negatives would teach the model to tell
    real polyps from planted ones, and to miss them. They still count as false marks in every figure.
    """
    columns, labels = _stacked(cases)
    if np.sum(labels == POLYP) < _MIN_POLYPS:
        raise InputError(
            f"Too few polyps became candidates to train on; at least {_MIN_POLYPS} are needed in each fold."
        )
    x, keep = np.column_stack(list(columns.values())), labels != UNCLEAR
    patients = np.concatenate([[case.patient] * len(case.sizes_mm) for case in cases])
    unmarked = np.concatenate([[case.simulated] * len(case.sizes_mm) for case in cases]).astype(bool) & (
        labels == OTHER
    )
    for group in patient_folds(case.patient for case in cases):
        own = np.isin(patients, group)
        others = ~own & (labels != UNCLEAR)
        if (own & unmarked).any() and len(set(labels[others])) == 2:
            judge = HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=seed)
            polyp_like = judge.fit(x[others], labels[others]).predict_proba(x)[:, 1] > 0.9
            keep &= ~(own & unmarked & polyp_like & (columns["core_hu"] > _FAT_CORE))
    return Examples({name: column[keep] for name, column in columns.items()}, labels[keep] == POLYP)


def blank_model(name: str, features: Sequence[str], examples: Examples) -> Model:
    """A model that knows the features' ranges and has no terms yet."""
    x = np.column_stack([examples.columns[feature] for feature in features])
    scaling = np.array([*np.quantile(x, [0.001, 0.999], axis=0), x.mean(axis=0), x.std(axis=0) + 1e-6])
    return Model(name, tuple(features), np.quantile(x[examples.is_polyp], Model.TYPICAL, axis=0), scaling, (), 0.0)


def svm_term(
    x: np.ndarray, is_polyp: np.ndarray, gamma: float, miss_cost: float, weight: float
) -> tuple[Kernels, float]:
    """A cost-sensitive SVM's kernels and intercept, times `weight`."""
    svm = SVC(C=3.0, gamma=gamma, class_weight={True: miss_cost, False: 1.0}, cache_size=500).fit(x, is_polyp)
    kernels = Kernels(svm.support_vectors_.astype(np.float32), weight * svm.dual_coef_[0], np.array(gamma))
    return kernels, weight * float(svm.intercept_[0])


def trees_term(x: np.ndarray, is_polyp: np.ndarray, seed: int, weight: float) -> tuple[Trees, float]:
    """Boosted trees and their intercept, times `weight`."""
    booster = HistGradientBoostingClassifier(
        max_iter=400,
        learning_rate=0.05,
        max_features=0.25,
        l2_regularization=1,
        early_stopping=False,
        random_state=seed,
    ).fit(x, is_polyp)
    # scikit-learn has no public view of these trees, so the copy is checked against its predictions.
    each = [predictor.nodes for (predictor,) in booster._predictors]
    roots = np.cumsum([0, *map(len, each)])[:-1]
    nodes, first = np.concatenate(each), np.repeat(roots, list(map(len, each)))
    leaf = nodes["is_leaf"] > 0
    trees = Trees(
        roots=roots.astype(np.int32),
        feature=np.where(leaf, -1, nodes["feature_idx"]).astype(np.int32),
        value=np.where(leaf, weight * nodes["value"], nodes["num_threshold"]),
        children=(np.column_stack([nodes["left"], nodes["right"]]) + first[:, None]).astype(np.int32),
    )
    offsets = weight * booster.decision_function(x[:200]) - trees(x[:200])
    if np.ptp(offsets) > 1e-6:
        raise RuntimeError("This version of scikit-learn stores its trees in an unknown way.")
    return trees, float(offsets[0])


def fit_default(examples: Examples, seed: int) -> Model:
    """Boosted trees and a cost-sensitive SVM, on the paper's features and those of the whole lesion."""
    model = blank_model(
        "default", [name for name in examples.columns if name not in ABSOLUTE_TEXTURE_FEATURES], examples
    )
    x = model.standardise(examples.columns)
    trees, trees_bias = trees_term(x, examples.is_polyp, seed, weight=0.3)
    # An SVM is decided by the rows near its border, which the trees can point out.
    margin = np.where(examples.is_polyp, 1, -1) * (trees(x) + trees_bias)
    rows = np.concatenate(
        [
            np.flatnonzero(side)[np.argsort(margin[side])[: _MAX_SVM_ROWS // 2]]
            for side in (examples.is_polyp, ~examples.is_polyp)
        ]
    )
    kernels, svm_bias = svm_term(x[rows], examples.is_polyp[rows], gamma=0.01, miss_cost=1.5, weight=1.2)
    return replace(model, terms=(trees, kernels), bias=trees_bias + svm_bias)


def subsample(examples: Examples, seed: int) -> np.ndarray:
    """Rows few enough for a kernel method, with the classes in their proportions."""
    return np.random.default_rng(seed).permutation(len(examples.is_polyp))[:_MAX_SVM_ROWS]


def fit_paper(examples: Examples, seed: int, features: Sequence[str] = PAPER_FEATURES) -> Model:
    """The paper's classifier: a cost-sensitive SVM on twelve features."""
    model, rows = blank_model("paper", features, examples), subsample(examples, seed)
    x, is_polyp = model.standardise(examples.columns)[rows], examples.is_polyp[rows]
    kernels, bias = svm_term(x, is_polyp, 0.6 / len(features), np.sum(~is_polyp) / is_polyp.sum(), weight=2.0)
    return replace(model, terms=(kernels,), bias=bias)


METHODS: dict[str, Callable[[Examples, int], Model]] = {"default": fit_default, "paper": fit_paper}


def split_by_patient(
    cases: Sequence[Case], seed: int, progress: Progress = silent
) -> list[tuple[Examples, list[Case]]]:
    """For each fold, the examples to train on and the cases that were left out."""
    folds = patient_folds(case.patient for case in cases)
    if len(folds) < 2:
        raise InputError("Scans of at least two patients are needed, so that one can be left out.")
    splits = []
    for done, group in enumerate(folds):
        progress("Splitting by patient", done / len(folds))
        examples = examples_of([case for case in cases if case.patient not in group], seed)
        splits.append((examples, [case for case in cases if case.patient in group]))
    return splits


def left_out_marks(
    splits: Sequence[tuple[Examples, list[Case]]], fit: Callable[[Examples], Scorer], progress: Progress = silent
) -> list[Marks]:
    """Each case's outcome under a model that never saw its patient."""
    outcomes = []
    for done, (examples, left_out) in enumerate(splits):
        progress("Leaving patients out", done / len(splits))
        scorer = fit(examples)
        outcomes += [
            match_marks(case, scorer(case.features) if len(case.sizes_mm) else np.empty(0)) for case in left_out
        ]
    return outcomes


def train(cases: Sequence[Case], method: str = "default", seed: int = 0, progress: Progress = silent) -> Model:
    fit = METHODS[method]
    outcomes = left_out_marks(
        split_by_patient(cases, seed, progress), lambda examples: fit(examples, seed).logits, progress
    )
    threshold = logit_at(outcomes, MARKS_A_SCAN)
    progress("Fitting", 0.0)
    model = fit(examples_of(cases, seed), seed)
    counted = [marks for marks in outcomes if marks.case.scan_share > 0] or outcomes
    card: dict[str, Any] = {
        "seed": seed,
        "patients": len({case.patient for case in cases}),
        "cases": len(cases),
        "simulated_polyps": sum(len(case.polyps) for case in cases if case.simulated),
        "real_polyps": sum(len(case.polyps) for case in cases if not case.simulated),
        "left_out": {
            "candidates_from_6_mm": sensitivity(counted, -1e9, 6),
            "flagged_from_6_mm": sensitivity(counted, threshold, 6),
            "flagged_from_3_mm": sensitivity(counted, threshold, 3),
            "other_marks_a_scan": other_marks_a_scan(counted, threshold),
        },
    }
    return replace(model, bias=model.bias - threshold, card=card)
