"""The paper's comparisons of smoothing motions, features and classifiers, and whether its claims hold."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from napari_polypcad.ct.candidates.finding import PAPER_FEATURES
from napari_polypcad.ct.candidates.patches import GEOMETRIC_FEATURES
from napari_polypcad.ct.candidates.texture import ABSOLUTE_TEXTURE_FEATURES, TEXTURE_FEATURES
from napari_polypcad.ct.learning.cases import Case
from napari_polypcad.ct.learning.evaluation.classifiers import CLASSIFIERS, Classifier, cost_sensitive_svm
from napari_polypcad.ct.learning.evaluation.measuring import RATES, Curve, Measured, froc, from_size
from napari_polypcad.ct.learning.evaluation.plots import froc_blocks
from napari_polypcad.ct.learning.examples import Examples
from napari_polypcad.ct.learning.fitting import blank_model, subsample
from napari_polypcad.ct.learning.marks import Marks, counted
from napari_polypcad.ct.learning.training import Scorer, marks_by, splits
from napari_polypcad.ct.smoothing import Motion
from napari_polypcad.documents.pages import Block, Heading, Table
from napari_polypcad.progress import Progress, silent

ROUNDS_A_MOTION = 2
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


def _scorer(examples: Examples, variant: Variant, seed: int) -> Scorer:
    features, classifier = variant
    standardise, rows = blank_model("", features, examples).standardise, subsample(examples, seed, _ROWS)
    decide = classifier(standardise(examples.columns)[rows], examples.is_polyp[rows], seed)
    return lambda columns: (logits := decide(standardise(columns)), np.ones(len(logits)))


def _curves(cases: Sequence[Case], variants: dict[str, Variant], seed: int, progress: Progress) -> dict[str, Curve]:
    outcomes: dict[Variant, list[Marks]] = defaultdict(list)
    for examples, left_out in splits(cases, seed, progress):
        for variant in dict.fromkeys(variants.values()):
            outcomes[variant] += marks_by(_scorer(examples, variant, seed), left_out)
    return {name: froc(counted(outcomes[variant]), from_size(3)) for name, variant in variants.items()}


def _claims(curves: dict[str, Curve]) -> list[tuple[str, str, str, str]]:
    """The first curve is the paper's choice. The bootstrap is paired: the curves come from the same draws."""
    (choice, best), *rivals = curves.items()
    rows, n = [], RATES.tolist().index(_CLAIM_RATE)
    for name, curve in rivals:
        gains = 100 * (best.resampled[:, n] - curve.resampled[:, n])
        low, high = np.nanquantile(gains[1:], [0.025, 0.975])
        verdict = (
            "holds" if low > 0 else "DOES NOT HOLD: the reverse" if high < 0 else "DOES NOT HOLD: no clear difference"
        )
        rows.append((choice, name, f"{gains[0]:+.1f} ({low:+.1f} to {high:+.1f})", verdict))
    return rows


def comparison_blocks(
    measured: Measured, by_motion: Sequence[Case], seed: int, progress: Progress = silent
) -> list[Block]:
    """`by_motion` holds some of the cases again, once for each motion."""
    paper: Variant = PAPER_FEATURES, cost_sensitive_svm
    variants: dict[str, Variant] = {name: (features, cost_sensitive_svm) for name, features in _FEATURE_SETS.items()}
    variants |= {name: (PAPER_FEATURES, classifier) for name, classifier in CLASSIFIERS.items()}
    curves = _curves(measured.cases, variants, seed, progress)
    groups = {
        "Smoothing motions": {
            motion.value: _curves([case for case in by_motion if case.motion == motion], {"": paper}, seed, progress)[
                ""
            ]
            for motion in Motion
        },
        "Features": {name: curves[name] for name in _FEATURE_SETS},
        "Classifiers": {name: curves[name] for name in CLASSIFIERS},
    }
    if not curves["plain SVM"].polyps:
        return []
    methods = {
        "the default method": froc(measured.outcomes, from_size(3)),
        "the paper's SVM": curves["cost-sensitive SVM"],
    }
    header = ("The paper prefers", "to", f"Gain at {_CLAIM_RATE} marks, in points", "Here the claim")
    return [
        Heading("The paper's comparisons"),
        f"On {measured.polyps} of 3 mm or more. All but the default method use the paper's features on the same "
        f"candidates, with at most {_ROWS} training rows and untuned parameters. Motions are compared on the first "
        f"{ROUNDS_A_MOTION} rounds of each scan.",
        Table(header, [row for group in groups.values() for row in _claims(group)]),
        *(
            block
            for title, group in {"Methods": methods, **groups}.items()
            for block in froc_blocks(title, group, measured.polyps)
        ),
    ]
