"""An evaluation as a page and as JSON."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from napari_polypcad.documents.pages import Block, Heading, Picture, Table, write_html
from napari_polypcad.endoscopy.classifier import CONFIDENT, feature_table
from napari_polypcad.endoscopy.features.blocks import FEATURE_NAMES
from napari_polypcad.endoscopy.learning.evaluation import plots
from napari_polypcad.endoscopy.learning.evaluation.experiments import (
    EXPERIMENTS,
    MODELS,
    PAPER_FEATURES,
    CrossValidation,
    Evaluation,
)
from napari_polypcad.endoscopy.learning.evaluation.metrics import (
    MEASURES,
    Estimate,
    by_group,
    confident_calls,
    estimates,
    measures,
)
from napari_polypcad.endoscopy.learning.evaluation.rivals import filter_block
from napari_polypcad.endoscopy.learning.evaluation.significance import anova, correlation, group_means, t_tests
from napari_polypcad.endoscopy.learning.fitting import DESIGNS, ClassifierDesign
from napari_polypcad.endoscopy.learning.polyp_table import PolypTable
from napari_polypcad.endoscopy.nsct import FILTER_PAIRS

_SIGNIFICANT = 0.05
_TESTED = {
    "GFD": "gfd",
    "NSCT F1": "f1",
    "NSCT F2": "f2",
    "DWT": "dwt",
    "Curvelet": "curvelet",
    "Contourlet": "contourlet",
    "Ripplet": "ripplet",
}
_STRONGEST = 12


def _named(evaluation: Evaluation, experiment: dict[str, ClassifierDesign]) -> dict[str, CrossValidation]:
    return {name: evaluation.outcomes[design] for name, design in experiment.items()}


def _experiment(outcomes: dict[str, CrossValidation]) -> Iterator[Block]:
    rows = [[name, int(np.median(each.counts)), *each.estimates.values()] for name, each in outcomes.items()]
    yield Table(["", "features", *MEASURES], rows)
    yield Picture.of_figure(plots.intervals(outcomes))


def _subsets(table: PolypTable) -> dict[str, np.ndarray]:
    """The polyps of each source and light. Serrated lesions, which look hyperplastic, also stand apart."""
    subsets = {}
    for source in np.unique(table.source):
        own = table.source == source
        subsets[source] = own
        for light in np.unique(table.light[own]) if len(set(table.light[own])) > 1 else ():
            subsets[f"{source}, {light or 'light not stated'}"] = own & (table.light == light)
        if (own & table.serrated).any():
            subsets[f"{source}, serrated only"] = own & table.serrated
            subsets[f"{source}, without serrated"] = own & ~table.serrated
    return {name: chosen for name, chosen in subsets.items() if chosen.any()}


def subset_estimates(table: PolypTable, probabilities: np.ndarray) -> dict[str, dict[str, dict[str, Estimate]]]:
    """By subset: the measures 'by polyp', and 'by group' with each group's views averaged."""
    found = {}
    for name, chosen in _subsets(table).items():
        rows = table.neoplastic[chosen], probabilities[chosen], table.group[chosen]
        found[name] = {"by polyp": estimates(*rows), "by group": estimates(*by_group(*rows))}
    return found


def _grouped_accuracy(evaluation: Evaluation, design: ClassifierDesign) -> Estimate:
    table = evaluation.table
    return estimates(*by_group(table.neoplastic, evaluation.outcomes[design].probabilities, table.group))["accuracy"]


def _default_model(evaluation: Evaluation) -> Iterator[Block]:
    table, p = evaluation.table, evaluation.outcomes[DESIGNS["default"]].probabilities
    yield Heading("Calibration and uncertain calls")
    caption = f"The dots on the right mark the plugin's rule: a class is called from probability {CONFIDENT} on."
    yield Picture.of_figure(plots.curves(table.neoplastic, _named(evaluation, MODELS)), caption)
    calls = {level: confident_calls(table.neoplastic, p, level) for level in (0.5, 0.6, CONFIDENT, 0.9, 0.95)}
    rows: list[list[object]] = [[level, f"{share:.0%}", f"{right:.1%}"] for level, (share, right) in calls.items()]
    yield Table(["Default model, called from", "share of polyps", "accuracy"], rows)
    yield Heading("The default model by source and light")
    yield "By group, the views of each class in a group are averaged. Where a group is a lesion, that is by lesion."
    counts = {name: chosen.sum() for name, chosen in _subsets(table).items()}
    rows = [
        [name, counts[name], unit, *found.values()]
        for name, units in subset_estimates(table, p).items()
        for unit, found in units.items()
    ]
    yield Table(["", "polyps", "scored", *MEASURES], rows)


def _protocols(evaluation: Evaluation) -> Iterator[Block]:
    yield Heading("The paper's protocol")
    yield (
        "The paper splits at random, so that views of one polyp lie on both sides, and reports the peak accuracy over "
        "classifiers and feature counts. Beside it is the same classifier with groups left out and every choice made "
        "inside the training folds. Only that figure says what to expect on new patients."
    )
    rows = []
    for name, peak in evaluation.peaks.items():
        design = ClassifierDesign(PAPER_FEATURES[name], peak.classifier, select=True)
        honest = evaluation.outcomes[design].estimates["accuracy"]
        figures = [f"{peak.accuracy:.3f}", honest, f"{peak.accuracy - honest.value:+.3f}"]
        rows.append([name, f"{peak.classifier}, {peak.count}", *figures, _grouped_accuracy(evaluation, design)])
    yield Table(["", "peak at", "peak accuracy", "with groups left out", "optimism", "with one call a group"], rows)
    selecting = {name: design for part in EXPERIMENTS.values() for name, design in part.items() if design.select}
    yield Picture.of_figure(plots.sweeps(_named(evaluation, selecting)))


def _paired_tests(evaluation: Evaluation) -> Iterator[Block]:
    truth, folds = evaluation.table.neoplastic, evaluation.table.folds()

    def by_fold(design: ClassifierDesign) -> np.ndarray:
        return measures(truth, evaluation.outcomes[design].probabilities, 1.0 * (folds == np.unique(folds)[:, None]))

    others = {**MODELS, **EXPERIMENTS["Representations and transforms (LS-SVM)"]}
    ours, rows = by_fold(others.pop("Default model")), []
    for name, design in others.items():
        with warnings.catch_warnings(action="ignore"):  # equal scores in every fold
            p_values = stats.ttest_rel(ours, theirs := by_fold(design), nan_policy="omit").pvalue
            gains = np.nanmean(ours - theirs, axis=0)
        rows.append([name, *(f"{gain:+.3f}, p {p:.2g}" for gain, p in zip(gains, p_values, strict=True))])
    yield Heading("Paired t-tests over the folds")
    yield "The default model's lead. Folds share training data, so these p-values are on the small side."
    yield Table(["Against", *MEASURES], rows)


def _feature_tests(table: PolypTable) -> Iterator[Block]:
    def means(*blocks: str) -> tuple[np.ndarray, np.ndarray]:
        return group_means(feature_table(table.features, blocks), table.neoplastic, table.group)

    def summary(factor: str, name: str, p_values: np.ndarray) -> list[object]:
        return [factor, name, f"{np.sum(p_values < _SIGNIFICANT)} of {len(p_values)}", f"{p_values.min():.2g}"]

    yield Heading("ANOVA, t-tests and correlation of the features")
    yield "On the mean of each class in each group, with p adjusted by Benjamini–Hochberg. No model uses these tests."
    rows = []
    for name, block in _TESTED.items():
        values, labels = means(block)
        rows.append(summary("class", name, anova([values[labels], values[~labels]])))
    rows.append(summary("filter pair", "NSCT F1", anova([means(filter_block(pair))[0] for pair in FILTER_PAIRS])))
    yield Table(["Factor", "features", f"with p < {_SIGNIFICANT}", "smallest p"], rows)
    blocks = DESIGNS["paper"].blocks
    names, (t, p_values) = [name for block in blocks for name in FEATURE_NAMES[block]], t_tests(*means(*blocks))
    strongest = np.argsort(-np.abs(t))[:_STRONGEST]
    yield Table(
        ["Strongest features", "t", "p"], [[names[at], f"{t[at]:+.1f}", f"{p_values[at]:.2g}"] for at in strongest]
    )
    sizes = {name: len(FEATURE_NAMES[block]) for name, block in _TESTED.items() if block in FEATURE_NAMES}
    matrix = correlation(feature_table(table.features, tuple(_TESTED[name] for name in sizes)))
    yield Picture.of_figure(plots.correlations(matrix, sizes), "Pearson's correlation between the features.")


def write_report(path: Path, evaluation: Evaluation) -> None:
    table = evaluation.table
    blocks: list[Block] = [
        f"{len(table.group)} polyps, {table.neoplastic.sum()} of them neoplastic, in {len(set(table.group))} groups. "
        "Five folds by group, with ranking, tuning and calibration inside the training folds. Neoplastic is the "
        "positive class, called from probability 0.5 on. In brackets are 95% intervals from resampling the groups.",
        *table.notes,
    ]
    for title, experiment in EXPERIMENTS.items():
        blocks += [Heading(title), *_experiment(_named(evaluation, experiment))]
    blocks += [*_default_model(evaluation), *_protocols(evaluation), *_paired_tests(evaluation), *_feature_tests(table)]
    write_html(path, "Evaluation of polyp classifiers", blocks)


def _record(found: dict[str, Estimate]) -> dict[str, list[float] | None]:
    return {
        measure: [round(number, 4) for number in vars(each).values()] if np.isfinite(each.value) else None
        for measure, each in found.items()
    }


def evaluation_record(evaluation: Evaluation) -> dict[str, Any]:
    """Each measure is [value, low, high]; one that is undefined is null."""
    table = evaluation.table
    results = {
        name: _record(outcome.estimates)
        for experiment in EXPERIMENTS.values()
        for name, outcome in _named(evaluation, experiment).items()
    }
    peaks = {}
    for name, peak in evaluation.peaks.items():
        grouped = _grouped_accuracy(evaluation, ClassifierDesign(PAPER_FEATURES[name], peak.classifier, select=True))
        peaks[name] = {**vars(peak), "accuracy_by_group": round(grouped.value, 4)}
    subsets = {
        name: {unit: _record(found) for unit, found in units.items()}
        for name, units in subset_estimates(table, evaluation.outcomes[DESIGNS["default"]].probabilities).items()
    }
    counts = {"polyps": len(table.group), "groups": len(set(table.group))}
    return {**counts, "notes": list(table.notes), "results": results, "subsets": subsets, "paper_protocol": peaks}
