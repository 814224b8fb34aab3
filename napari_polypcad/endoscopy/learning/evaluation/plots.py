"""The evaluation report's figures."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from napari_polypcad.endoscopy.classifier import CONFIDENT
from napari_polypcad.endoscopy.learning.evaluation.experiments import CrossValidation
from napari_polypcad.endoscopy.learning.evaluation.metrics import confident_calls, reliability


def curves(truth: np.ndarray, outcomes: dict[str, CrossValidation]) -> Figure:
    figure = Figure((10, 3.3), layout="constrained")
    roc, calibration, calls = figure.subplots(1, 3)
    for name, outcome in outcomes.items():
        p = outcome.probabilities
        (line,) = roc.plot(*roc_curve(truth, p)[:2], label=name)
        calibration.plot(*reliability(truth, p), "o-", markersize=3)
        calls.plot(*np.transpose([confident_calls(truth, p, level) for level in np.linspace(0.5, 0.95, 46)]))
        calls.plot(*confident_calls(truth, p, CONFIDENT), "o", color=line.get_color())
    for axes in (roc, calibration):
        axes.plot([0, 1], [0, 1], ":", color="grey")
    roc.set(xlabel="1 − specificity", ylabel="Sensitivity")
    roc.legend(frameon=False)
    calibration.set(xlabel="Stated probability", ylabel="Share neoplastic")
    calls.set(xlabel="Share of polyps called", ylabel="Accuracy of those calls")
    return figure


def intervals(outcomes: dict[str, CrossValidation]) -> Figure:
    figure = Figure((9, 0.7 + 0.26 * len(outcomes)), layout="constrained")
    for axes, measure in zip(figure.subplots(1, 2, sharey=True), ("AUC", "accuracy"), strict=True):
        found = [outcome.estimates[measure] for outcome in outcomes.values()]
        axes.hlines(list(outcomes), [each.low for each in found], [each.high for each in found])
        axes.plot([each.value for each in found], list(outcomes), "o")
        axes.set(xlabel=measure, ylim=(len(outcomes) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.3)
    return figure


def sweeps(outcomes: dict[str, CrossValidation]) -> Figure:
    figure = Figure((8, 3.2), layout="constrained")
    axes = figure.subplots()
    for name, outcome in outcomes.items():
        axes.plot(list(outcome.sweep), list(outcome.sweep.values()), "o-", markersize=3, label=name)
    axes.set(xlabel="Features kept, by fuzzy entropy", ylabel="AUC in the inner folds")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def correlations(matrix: np.ndarray, sizes: dict[str, int]) -> Figure:
    figure = Figure((5.4, 4.4), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(np.abs(matrix), cmap="Greys", vmin=0, vmax=1), label="|r|")
    ends = np.cumsum(list(sizes.values()))
    middles = ends - np.array(list(sizes.values())) / 2
    axes.set_xticks(middles, sizes)
    axes.set_yticks(middles, sizes)
    for end in ends[:-1] - 0.5:
        axes.axhline(end, linewidth=0.8)
        axes.axvline(end, linewidth=0.8)
    return figure
