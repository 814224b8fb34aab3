"""The two kinds of model: the default, and the paper's."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from napari_polypcad.ct.candidates.finding import PAPER_FEATURES
from napari_polypcad.ct.candidates.profiles import PROFILES
from napari_polypcad.ct.candidates.texture import ABSOLUTE_TEXTURE_FEATURES
from napari_polypcad.ct.learning.examples import Examples
from napari_polypcad.ct.learning.network_fitting import fit_network
from napari_polypcad.ct.model.scoring import Kernels, Model, Trees

_MAX_SVM_ROWS = 16_000
_TREES_WEIGHT, _SVM_WEIGHT, _NETWORK_WEIGHT = 0.12, 0.5, 0.28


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
    """Boosted trees, a cost-sensitive SVM and the profile network, on the paper's features and the whole lesion's."""
    names = [name for name in examples.feature_names if name not in ABSOLUTE_TEXTURE_FEATURES]
    model, is_polyp = blank_model("default", names, examples), examples.is_polyp
    x = model.standardise(examples.columns)
    trees, trees_bias = trees_term(x, is_polyp, seed, _TREES_WEIGHT)
    # The other two are decided by the rows near the border, which the trees can point out.
    logits = (trees(x) + trees_bias) / _TREES_WEIGHT
    order = np.argsort(np.where(is_polyp, logits, -logits))
    rows = np.concatenate([order[side[order]][: _MAX_SVM_ROWS // 2] for side in (is_polyp, ~is_polyp)])
    kernels, svm_bias = svm_term(x[rows], is_polyp[rows], gamma=0.01, miss_cost=1.5, weight=_SVM_WEIGHT)
    chance = np.where(is_polyp, 1, np.clip(60 * expit(0.6 * logits), 0.1, 1))
    with threadpool_limits(1):  # its matrices are small, so threads would mostly wait for each other
        network = fit_network(x, examples.columns[PROFILES], is_polyp, examples.log_size_factors, chance, seed)
    network.out[:, 0] *= _NETWORK_WEIGHT
    return replace(model, terms=(trees, kernels), networks=(network,), bias=trees_bias + svm_bias)


def subsample(examples: Examples, seed: int, count: int) -> np.ndarray:
    """Rows few enough for a kernel method. Polyps keep their share, but get a tenth of the rows if they can."""
    rng = np.random.default_rng(seed)
    polyps, others = (rng.permutation(np.flatnonzero(side)) for side in (examples.is_polyp, ~examples.is_polyp))
    polyps = polyps[: round(count * max(examples.is_polyp.mean(), 0.1))]
    return np.concatenate([polyps, others[: count - len(polyps)]])


def fit_paper(examples: Examples, seed: int) -> Model:
    """The paper's classifier: a cost-sensitive SVM on twelve features."""
    model, rows = blank_model("paper", PAPER_FEATURES, examples), subsample(examples, seed, _MAX_SVM_ROWS)
    x, is_polyp = model.standardise(examples.columns)[rows], examples.is_polyp[rows]
    kernels, bias = svm_term(x, is_polyp, 0.6 / len(PAPER_FEATURES), np.sum(~is_polyp) / is_polyp.sum(), weight=2.0)
    return replace(model, terms=(kernels,), bias=bias)


METHODS: dict[str, Callable[[Examples, int], Model]] = {"default": fit_default, "paper": fit_paper}
