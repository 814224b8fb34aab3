"""The two kinds of model: the default, and the paper's."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.svm import SVC

from napari_polypcad.ct.candidates.finding import IS_PLAQUE, PAPER_FEATURES
from napari_polypcad.ct.candidates.profiles import PROFILES
from napari_polypcad.ct.candidates.texture import ABSOLUTE_TEXTURE_FEATURES
from napari_polypcad.ct.learning.examples import Examples
from napari_polypcad.ct.learning.network_fitting import fit_scoring_network, fit_sizing_network
from napari_polypcad.ct.model.scoring import Kernels, Model, Trees

# All of these were chosen on planted polyps, with patients left out.
_TREES_WEIGHT, _SVM_WEIGHT, _NETWORK_WEIGHT = 0.24, 0.25, 0.28
_TREES = {"max_iter": 400, "learning_rate": 0.05, "max_features": 0.25, "l2_regularization": 1}
SVM_C, _SVM_GAMMA, _SVM_MISS_COST = 3.0, 0.01, 1.5
GAMMA_BY_FEATURES = 0.6
"""The paper names no kernel. Its SVM here is Gaussian, with this over the number of features as γ."""
PAPER_SVM_WEIGHT = 2.0
_MAX_SVM_ROWS = 16_000
_DRAWN_BY_HARDNESS, _HARDNESS_SLOPE, _LEAST_CHANCE = 30, 0.6, 0.08  # rows below a logit of −5.6 are drawn less often
_OUTLIER_SHARE = 0.001
_FEWEST_PLAQUES = 100  # that outline a polyp well


def blank_model(name: str, features: Sequence[str], examples: Examples) -> Model:
    """A model that knows the features' ranges and has no terms yet."""
    x = np.column_stack([examples.columns[feature] for feature in features]).astype(float)
    scaling = np.array(
        [*np.quantile(x, [_OUTLIER_SHARE, 1 - _OUTLIER_SHARE], axis=0), x.mean(axis=0), x.std(axis=0) + 1e-6]
    )
    return Model(name, tuple(features), np.quantile(x[examples.is_polyp], Model.TYPICAL, axis=0), scaling, (), 0.0)


def svm_term(
    x: np.ndarray, is_polyp: np.ndarray, gamma: float, miss_cost: float, weight: float
) -> tuple[Kernels, float]:
    """A cost-sensitive SVM's kernels and intercept, times `weight`."""
    svm = SVC(C=SVM_C, gamma=gamma, class_weight={True: miss_cost, False: 1.0}, cache_size=500).fit(x, is_polyp)
    kernels = Kernels(svm.support_vectors_.astype(np.float32), weight * svm.dual_coef_[0], np.array(gamma))
    return kernels, weight * float(svm.intercept_[0])


def trees_term(x: np.ndarray, is_polyp: np.ndarray, seed: int, weight: float) -> tuple[Trees, float]:
    """Boosted trees and their intercept, times `weight`."""
    booster = HistGradientBoostingClassifier(**_TREES, early_stopping=False, random_state=seed).fit(x, is_polyp)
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
    """Boosted trees, a cost-sensitive SVM and a network that scores, and another that sizes."""
    # Absolute texture would learn the texture that the simulator invents.
    names = [name for name in examples.feature_names if name not in ABSOLUTE_TEXTURE_FEATURES]
    if examples.columns[IS_PLAQUE][examples.is_polyp].sum() < _FEWEST_PLAQUES:
        names.remove(IS_PLAQUE)  # the model then passes over plaques: a misjudged one swallows its neighbours
    model, is_polyp = blank_model("default", names, examples), examples.is_polyp
    x = model.standardise(examples.columns)
    trees, trees_bias = trees_term(x, is_polyp, seed, _TREES_WEIGHT)

    # The other two are decided by the rows near the border, which the trees can point out.
    logits = (trees(x) + trees_bias) / _TREES_WEIGHT
    hardest_first = np.argsort(np.where(is_polyp, logits, -logits))
    rows = np.concatenate([hardest_first[side[hardest_first]][: _MAX_SVM_ROWS // 2] for side in (is_polyp, ~is_polyp)])
    kernels, svm_bias = svm_term(x[rows], is_polyp[rows], _SVM_GAMMA, _SVM_MISS_COST, _SVM_WEIGHT)
    hardness = _DRAWN_BY_HARDNESS * expit(_HARDNESS_SLOPE * logits)
    chance = np.where(is_polyp, 1, np.clip(hardness, _LEAST_CHANCE, 1))
    networks = [fit_scoring_network(x, examples.columns[PROFILES], is_polyp, chance, seed)]
    networks[0].out[:] *= _NETWORK_WEIGHT

    if len(examples.log_size_factors):
        sized = examples.sized_columns
        networks.append(fit_sizing_network(model.standardise(sized), sized[PROFILES], examples.log_size_factors, seed))
    return replace(model, terms=(trees, kernels), networks=tuple(networks), bias=trees_bias + svm_bias)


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
    miss_cost = np.sum(~is_polyp) / is_polyp.sum()
    kernels, bias = svm_term(x, is_polyp, GAMMA_BY_FEATURES / len(PAPER_FEATURES), miss_cost, PAPER_SVM_WEIGHT)
    return replace(model, terms=(kernels,), bias=bias)


METHODS: dict[str, Callable[[Examples, int], Model]] = {"default": fit_default, "paper": fit_paper}
