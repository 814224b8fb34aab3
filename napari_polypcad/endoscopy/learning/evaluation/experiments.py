"""The paper's experiments, with groups left out; and once under the paper's own protocol."""

from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import StratifiedKFold

from napari_polypcad.endoscopy.classifier import feature_table
from napari_polypcad.endoscopy.estimators import sweep_counts
from napari_polypcad.endoscopy.learning.evaluation.metrics import Estimate, estimates
from napari_polypcad.endoscopy.learning.evaluation.rivals import filter_block
from napari_polypcad.endoscopy.learning.fitting import DESIGNS, ClassifierDesign, Training, cross_validate
from napari_polypcad.endoscopy.learning.polyp_table import FOLDS, PolypTable
from napari_polypcad.endoscopy.nsct import FILTER_PAIRS
from napari_polypcad.progress import Progress, silent

PAPER_FEATURES = {"GFD": ("gfd",), "NSCT": ("f1",), "GFD + NSCT": ("gfd", "f1")}
CLASSIFIERS = ("LS-SVM", "MLP")
MODELS = {
    "Default model": DESIGNS["default"],
    "Paper's model": DESIGNS["paper"],
    "Size alone": ClassifierDesign(("size",)),
}
EXPERIMENTS = {
    "Models": MODELS,
    "Features, classifiers and selection": {
        f"{name}, {classifier}, {'selected' if select else 'all'}": ClassifierDesign(blocks, classifier, select)
        for name, blocks in PAPER_FEATURES.items()
        for classifier in CLASSIFIERS
        for select in (False, True)
    },
    "Filter pairs (F1, LS-SVM)": {str(filters): ClassifierDesign((filter_block(filters),)) for filters in FILTER_PAIRS},
    "Representations and transforms (LS-SVM)": {
        "NSCT F1": ClassifierDesign(("f1",)),
        "NSCT F2": ClassifierDesign(("f2",)),
        "DWT (db4) F1": ClassifierDesign(("dwt",)),
        "Curvelet F1": ClassifierDesign(("curvelet",)),
        "Contourlet F1": ClassifierDesign(("contourlet",)),
        "Ripplet F1": ClassifierDesign(("ripplet",)),
        "NSCT F1, colour and contrast": ClassifierDesign(("f1", "colour", "contrast")),
        "Learned features alone": ClassifierDesign(("learned",)),
    },
}


@dataclass(frozen=True, eq=False)
class CrossValidation:
    probabilities: np.ndarray
    estimates: dict[str, Estimate]
    counts: list[int]
    """The number of features that each fold kept."""
    sweep: dict[int, float]
    """The inner folds' mean AUC by the number of features."""


@dataclass(frozen=True)
class Peak:
    accuracy: float
    classifier: str
    count: int


@dataclass(frozen=True, eq=False)
class Evaluation:
    table: PolypTable
    outcomes: dict[ClassifierDesign, CrossValidation]
    peaks: dict[str, Peak]


def outcome(table: PolypTable, design: ClassifierDesign) -> CrossValidation:
    probabilities, models = cross_validate(table, design)
    sweep = {count: float(np.mean([model.sweep[count] for model in models])) for count in models[0].sweep}
    counts = [len(model.scaling.columns) for model in models]
    return CrossValidation(probabilities, estimates(table.neoplastic, probabilities, table.group), counts, sweep)


def peak_accuracy(table: PolypTable, blocks: tuple[str, ...]) -> Peak:
    """The paper's protocol: rank on all polyps, split at random, and keep the best classifier and feature count."""
    rows, truth, peaks = feature_table(table.features, blocks), table.neoplastic, []
    ranking = Training(table, ClassifierDesign(blocks, select=True)).order
    splits = list(StratifiedKFold(FOLDS, shuffle=True, random_state=table.seed).split(rows, truth))
    for classifier in CLASSIFIERS:
        right = dict.fromkeys(sweep_counts(rows.shape[1]), 0)
        for train, test in splits:
            training = Training(table.rows(train), ClassifierDesign(blocks, classifier))
            training.order = ranking
            for count in right:
                scaling, scorer = training.fit(count, {})
                right[count] += int(np.sum((scorer(scaling(rows[test])) > 0) == truth[test]))
        peaks += [Peak(hits / len(truth), classifier, count) for count, hits in right.items()]
    return max(peaks, key=lambda peak: peak.accuracy)


def evaluate(table: PolypTable, progress: Progress = silent) -> Evaluation:
    """`table` must have been measured with `rival_features`."""
    designs = dict.fromkeys(design for experiment in EXPERIMENTS.values() for design in experiment.values())
    outcomes, peaks = {}, {}
    for done, design in enumerate(designs):
        progress("Cross-validating", done / len(designs))
        outcomes[design] = outcome(table, design)
    for done, (name, blocks) in enumerate(PAPER_FEATURES.items()):
        progress("Following the paper's protocol", done / len(PAPER_FEATURES))
        peaks[name] = peak_accuracy(table, blocks)
    return Evaluation(table, outcomes, peaks)
