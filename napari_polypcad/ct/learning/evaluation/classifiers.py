"""The classifiers that the paper compares. Each is fitted to standardised features and returns its scoring function."""

from collections.abc import Callable

import numpy as np
from imblearn.over_sampling import SMOTE
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from napari_polypcad.ct.learning.fitting import GAMMA_BY_FEATURES, PAPER_SVM_WEIGHT, SVM_C
from napari_polypcad.ct.model.scoring import Kernels

Decision = Callable[[np.ndarray], np.ndarray]
Classifier = Callable[[np.ndarray, np.ndarray, int], Decision]


def _svm(x: np.ndarray, is_polyp: np.ndarray, class_weight: str | None = None) -> Decision:
    svm = SVC(C=SVM_C, gamma=GAMMA_BY_FEATURES / x.shape[1], class_weight=class_weight, cache_size=500).fit(x, is_polyp)
    kernels = Kernels(svm.support_vectors_, svm.dual_coef_[0], np.array(svm.gamma))  # far quicker than libsvm's own
    return lambda rows: PAPER_SVM_WEIGHT * (kernels(rows) + svm.intercept_[0])


def cost_sensitive_svm(x: np.ndarray, is_polyp: np.ndarray, seed: int) -> Decision:
    return _svm(x, is_polyp, "balanced")


def plain_svm(x: np.ndarray, is_polyp: np.ndarray, seed: int) -> Decision:
    return _svm(x, is_polyp)


def smote_svm(x: np.ndarray, is_polyp: np.ndarray, seed: int) -> Decision:
    neighbours = min(5, int(np.bincount(is_polyp).min()) - 1)  # SMOTE's usual five, if there are so many
    return _svm(*SMOTE(k_neighbors=neighbours, random_state=seed).fit_resample(x, is_polyp))


def metacost_svm(x: np.ndarray, is_polyp: np.ndarray, seed: int) -> Decision:
    """Domingos's relabelling: each row gets the class of least expected cost under bagged trees."""
    bagged = BaggingClassifier(DecisionTreeClassifier(min_samples_leaf=3), n_estimators=20, random_state=seed)
    relabelled = bagged.fit(x, is_polyp).predict_proba(x)[:, 1] > is_polyp.mean()
    return _svm(x, relabelled if 0 < relabelled.mean() < 1 else is_polyp)


def adaboost(x: np.ndarray, is_polyp: np.ndarray, seed: int) -> Decision:
    """With entropy trees, scikit-learn's nearest to the paper's C4.5."""
    trees = DecisionTreeClassifier(criterion="entropy", max_depth=4)
    booster = AdaBoostClassifier(trees, n_estimators=60, random_state=seed).fit(x, is_polyp)
    return lambda rows: 8 * booster.decision_function(rows)  # about as wide as logits, for merging


def naive_bayes(x: np.ndarray, is_polyp: np.ndarray, seed: int) -> Decision:
    bayes = GaussianNB().fit(x, is_polyp)
    return lambda rows: np.diff(bayes.predict_joint_log_proba(rows), axis=1)[:, 0]


CLASSIFIERS: dict[str, Classifier] = {
    "cost-sensitive SVM": cost_sensitive_svm,
    "SVM with SMOTE": smote_svm,
    "SVM with MetaCost": metacost_svm,
    "AdaBoost": adaboost,
    "naive Bayes": naive_bayes,
    "plain SVM": plain_svm,
}
