"""The paper's ranking and classifiers, as scikit-learn estimators."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import linalg
from scipy.special import entr, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neural_network import MLPClassifier
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

_EPSILON = 2.0**-52


def fuzzy_information(features: np.ndarray, labels: np.ndarray, fuzzifier: float = 1.52) -> np.ndarray:
    """Khushaba's fuzzy mutual information between each column and the class, in nats."""
    features = np.asarray(features, float)
    varies = np.ptp(features, axis=0) > 0
    standard = (features - features.mean(axis=0)) / np.where(varies, features.std(axis=0), 1)
    members = np.unique(labels)[:, None] == labels
    centres = members @ standard / members.sum(axis=1, keepdims=True)
    distance = np.abs(standard - centres[:, None]) + _EPSILON
    relative = distance / distance.max(axis=1, keepdims=True) + _EPSILON
    joint = members @ softmax(-2 / (fuzzifier - 1) * np.log(relative), axis=0) / len(labels)
    marginals = entr(joint.sum(axis=0)).sum(axis=0) + entr(joint.sum(axis=1)).sum(axis=0)
    return np.where(varies, marginals - entr(joint).sum(axis=(0, 1)), 0)


def fuzzy_selector(count: int) -> SelectKBest:
    """Select features as the paper does, by their fuzzy mutual information with the class (Khushaba 2009).

    Parameters
    ----------
    count : int
        How many to keep.

    Returns
    -------
    selector : sklearn.feature_selection.SelectKBest
    """
    return SelectKBest(fuzzy_information, k=count)


def sweep_counts(features: int) -> list[int]:
    """6, 12, ... and all."""
    return [*range(6, features, 6), features]


class _Binary(ClassifierMixin, BaseEstimator):
    def _encoded(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported. The labels hold {len(self.classes_)} class(es)."
            )
        return X, codes

    def _checked(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def predict(self, X: Any) -> np.ndarray:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class LSSVM(_Binary):
    """Suykens' least-squares SVM with the kernel exp(−‖x − x′‖² / σ²), for two classes and standardised features.

    Parameters
    ----------
    gamma : float
        The regularisation: more follows the training data more closely.
    width : float
        σ² over the number of features.

    References
    ----------
    Suykens and Vandewalle (1999), Least squares support vector machine classifiers. Neural Processing Letters 9.
    """

    def __init__(self, gamma: float = 3.0, width: float = 4.0) -> None:
        self.gamma = gamma
        self.width = width

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A sample of weight 2 counts as two."""
        X, codes = self._encoded(X, y)
        weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
        if weights.shape != codes.shape or not (counts := weights > 0).any():
            raise ValueError("Expected one weight for each sample, and not all weights zero.")
        self.support_, codes, weights = X[counts], codes[counts], weights[counts]
        self.sigma2_ = self.width * self.n_features_in_
        system = rbf_kernel(self.support_, gamma=1 / self.sigma2_) + np.diag(1 / (self.gamma * weights))
        # Eliminating the bias leaves a positive definite system with two right-hand sides.
        sides = np.column_stack([np.ones(len(codes)), 2.0 * codes - 1])
        for_bias, for_labels = linalg.cho_solve(linalg.cho_factor(system, overwrite_a=True), sides).T
        self.intercept_ = for_labels.sum() / for_bias.sum()
        self.dual_coef_ = for_labels - self.intercept_ * for_bias
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        return rbf_kernel(self._checked(X), self.support_, gamma=1 / self.sigma2_) @ self.dual_coef_ + self.intercept_


class MLP(_Binary):
    """A perceptron with one hidden layer of tanh units, for two classes and standardised features.

    Parameters
    ----------
    hidden : int
        The number of units.
    alpha : float
        The weight decay at 1000 samples.
    steps : int
        The most steps of L-BFGS.
    random_state : int
        Seeds the first weights.
    """

    def __init__(self, hidden: int = 12, alpha: float = 15.0, steps: int = 60, random_state: int = 0) -> None:
        self.hidden = hidden
        self.alpha = alpha
        self.steps = steps
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, codes = self._encoded(X, y)
        # The decay is stated for 1000 samples; unscaled, it would flatten the network on a small data set.
        decay = self.alpha * np.sqrt(len(codes) / 1000)
        network = MLPClassifier(
            (self.hidden,), "tanh", solver="lbfgs", alpha=decay, max_iter=self.steps, random_state=self.random_state
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit(X, codes)
        self.coefs_, self.intercepts_ = network.coefs_, network.intercepts_
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        hidden = np.tanh(self._checked(X) @ self.coefs_[0] + self.intercepts_[0])
        return (hidden @ self.coefs_[1] + self.intercepts_[1])[:, 0]
