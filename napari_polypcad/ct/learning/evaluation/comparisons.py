"""The paper's comparisons of smoothing motions, features and classifiers, and whether its claims hold."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_polypcad.ct.candidates.finding import IS_PLAQUE, PAPER_FEATURES
from napari_polypcad.ct.candidates.lesion_features import Columns
from napari_polypcad.ct.candidates.patches import GEOMETRIC_FEATURES
from napari_polypcad.ct.candidates.texture import ABSOLUTE_TEXTURE_FEATURES, TEXTURE_FEATURES
from napari_polypcad.ct.learning.cases import Case
from napari_polypcad.ct.learning.evaluation.classifiers import CLASSIFIERS, Classifier, cost_sensitive_svm
from napari_polypcad.ct.learning.evaluation.measuring import RATES, Curve, Measured, froc
from napari_polypcad.ct.learning.evaluation.plots import froc_blocks
from napari_polypcad.ct.learning.examples import Examples
from napari_polypcad.ct.learning.fitting import blank_model, subsample
from napari_polypcad.ct.learning.marks import Marks, from_size, in_real_scans
from napari_polypcad.ct.learning.recipes import CaseRecipe
from napari_polypcad.ct.learning.training import Scorer, marks_by, splits
from napari_polypcad.ct.model.scoring import Assessment
from napari_polypcad.ct.smoothing import Motion
from napari_polypcad.documents.pages import Block, Heading, Table
from napari_polypcad.progress import Progress, silent

_ROUNDS_A_MOTION = 2
_ROWS = 8000
_CLAIM_RATE = 3
_FEATURE_SETS = {
    "all twelve, with differential texture": PAPER_FEATURES,
    "with absolute texture": GEOMETRIC_FEATURES + ABSOLUTE_TEXTURE_FEATURES,
    "geometry alone": GEOMETRIC_FEATURES,
    "texture alone": TEXTURE_FEATURES,
    "without L1 and KL": PAPER_FEATURES[2:],
}
Variant = tuple[Sequence[str], Classifier]


def motion_recipes(recipes: Sequence[CaseRecipe]) -> list[CaseRecipe]:
    """The first rounds of each scan, once for each smoothing motion."""
    first = [recipe for recipe in recipes if (recipe.round or 0) < _ROUNDS_A_MOTION]
    return [replace(recipe, motion=motion) for recipe in first for motion in Motion]


def _scorer(examples: Examples, variant: Variant, seed: int) -> Scorer:
    features, classifier = variant
    standardise, rows = blank_model("", features, examples).standardise, subsample(examples, seed, _ROWS)
    decide = classifier(standardise(examples.columns)[rows], examples.is_polyp[rows], seed)

    def assess(columns: Columns) -> Assessment:
        logits = np.where(columns[IS_PLAQUE] > 0, -np.inf, decide(standardise(columns)))
        return Assessment(columns, logits, np.ones(len(logits)))

    return assess


def _curves(
    cases: Sequence[Case], variants: dict[str, Variant], is_simulated: bool, seed: int, progress: Progress
) -> dict[str, Curve]:
    matched: dict[Variant, list[Marks]] = defaultdict(list)
    for examples, left_out in splits(cases, seed, progress):
        counted = [case for case in left_out if case.simulated == is_simulated]
        for variant in dict.fromkeys(variants.values()):
            matched[variant] += marks_by(_scorer(examples, variant, seed), counted)
    return {name: froc(in_real_scans(matched[variant]), from_size(3)) for name, variant in variants.items()}


def _verdict(low: float, high: float) -> str:
    """From the interval of the gain."""
    if low > 0:
        return "holds"
    return "DOES NOT HOLD: the reverse" if high < 0 else "DOES NOT HOLD: no clear difference"


def _claims(curves: dict[str, Curve]) -> list[tuple[str, str, str, str]]:
    """The first curve is the paper's choice. The bootstrap is paired: the curves come from the same draws."""
    (choice, best), *rivals = curves.items()
    rows, n = [], RATES.tolist().index(_CLAIM_RATE)
    for name, curve in rivals:
        gains = 100 * (best.resampled[:, n] - curve.resampled[:, n])
        low, high = np.nanquantile(gains[1:], [0.025, 0.975])
        rows.append((choice, name, f"{gains[0]:+.1f} ({low:+.1f} to {high:+.1f})", _verdict(low, high)))
    return rows


def comparison_blocks(
    measured: Measured, cases: Sequence[Case], by_motion: Sequence[Case], seed: int, progress: Progress = silent
) -> list[Block]:
    """On the kind of polyp that was `measured`. `by_motion` holds the cases of `motion_recipes`."""
    variants: dict[str, Variant] = {name: (features, cost_sensitive_svm) for name, features in _FEATURE_SETS.items()}
    variants |= {name: (PAPER_FEATURES, classifier) for name, classifier in CLASSIFIERS.items()}
    curves = _curves(cases, variants, measured.is_simulated, seed, progress)
    if not curves["plain SVM"].polyps:
        return []
    motions: dict[str, Curve] = {}
    for motion in Motion:
        own = [case for case in by_motion if case.motion == motion]
        motions |= _curves(own, {motion.value: variants["cost-sensitive SVM"]}, measured.is_simulated, seed, progress)
    groups = {
        "Smoothing motions": motions,
        "Features": {name: curves[name] for name in _FEATURE_SETS},
        "Classifiers": {name: curves[name] for name in CLASSIFIERS},
    }
    methods = {
        "the default method": froc(measured.matched, from_size(3)),
        "the paper's SVM": curves["cost-sensitive SVM"],
    }
    header = ("The paper prefers", "to", f"Gain at {_CLAIM_RATE} false positives, in points", "Here the claim")
    blocks: list[Block] = [
        Heading("The paper's comparisons"),
        f"On {measured.polyps} of 3 mm or more. All but the default method use the paper's features on the same "
        f"candidates, with at most {_ROWS} training rows and untuned parameters. Motions are compared on the first "
        f"{_ROUNDS_A_MOTION} rounds of each scan.",
        Table(header, [row for group in groups.values() for row in _claims(group)]),
    ]
    for title, group in {"Methods": methods, **groups}.items():
        blocks += froc_blocks(title, group, measured.polyps)
    return blocks
