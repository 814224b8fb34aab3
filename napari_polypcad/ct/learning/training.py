"""Train a model, and set its operating point on patients left out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_polypcad.ct.candidates.lesion_features import Columns
from napari_polypcad.ct.learning.cases import Case
from napari_polypcad.ct.learning.examples import Examples, examples_of
from napari_polypcad.ct.learning.fitting import METHODS
from napari_polypcad.ct.learning.marks import Marks, counted, logit_at, match_marks, other_marks_a_scan, sensitivity
from napari_polypcad.ct.model.scoring import Model
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.statistics.folds import left_out_groups

MARKS_A_SCAN = 3.0
"""The default operating point."""
Scorer = Callable[[Columns], tuple[np.ndarray, np.ndarray]]
"""Gives each bump's logit, and the factor on its size."""


def splits(cases: Sequence[Case], seed: int, progress: Progress = silent) -> Iterator[tuple[Examples, list[Case]]]:
    """For each fold, the examples to train on and the cases that were left out. Rendered masks only ever train."""
    folds = left_out_groups([case.patient for case in cases if case.scan_share > 0])
    if len(folds) < 2:
        folds = left_out_groups([case.patient for case in cases])
    if len(folds) < 2:
        raise InputError("Scans of at least two patients are needed, so that one can be left out.")
    for done, group in enumerate(folds):
        progress("Leaving patients out", done / len(folds))
        yield (
            examples_of([case for case in cases if case.patient not in group], seed),
            [case for case in cases if case.patient in group],
        )


def marks_by(scorer: Scorer, cases: Sequence[Case]) -> list[Marks]:
    return [match_marks(case, *(scorer(case.features) if len(case.sizes_mm) else np.empty((2, 0)))) for case in cases]


def left_out_marks(
    cases: Sequence[Case], fit: Callable[[Examples, int], Model], seed: int, progress: Progress
) -> list[Marks]:
    """The marks that count, each from a model that never saw its patient."""
    each = [marks_by(fit(examples, seed).assess, left_out) for examples, left_out in splits(cases, seed, progress)]
    return counted([marks for fold in each for marks in fold])


def train(cases: Sequence[Case], method: str = "default", seed: int = 0, progress: Progress = silent) -> Model:
    fit = METHODS[method]
    outcomes = left_out_marks(cases, fit, seed, progress)
    threshold = logit_at(outcomes, MARKS_A_SCAN)
    progress("Fitting", 0.0)
    model = fit(examples_of(cases, seed), seed)
    card: dict[str, Any] = {
        "seed": seed,
        "patients": len({case.patient for case in cases}),
        "cases": len(cases),
        "simulated_polyps": sum(len(case.polyps) for case in cases if case.simulated),
        "real_polyps": sum(len(case.polyps) for case in cases if not case.simulated),
        "left_out": {
            "polyps": "simulated" if outcomes[0].case.simulated else "real",
            "candidates_from_6_mm": sensitivity(outcomes, -1e9, 6),
            "flagged_from_6_mm": sensitivity(outcomes, threshold, 6),
            "flagged_from_3_mm": sensitivity(outcomes, threshold, 3),
            "other_marks_a_scan": other_marks_a_scan(outcomes, threshold),
        },
    }
    return replace(model, bias=model.bias - threshold, card=card)
