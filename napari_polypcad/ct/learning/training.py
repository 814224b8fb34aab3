"""Train a model, and set its operating point on patients left out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_polypcad.ct.candidates.lesion_features import Columns
from napari_polypcad.ct.learning.cases import Case
from napari_polypcad.ct.learning.examples import Examples, examples_of
from napari_polypcad.ct.learning.fitting import METHODS
from napari_polypcad.ct.learning.marks import (
    ANY_CANDIDATE,
    Marks,
    by_kind,
    false_positives_per_scan,
    in_real_scans,
    logit_at,
    match_marks,
    sensitivity,
)
from napari_polypcad.ct.model.scoring import Assessment, Model
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.statistics.folds import left_out_groups

FALSE_POSITIVES_PER_SCAN = 4.0
"""The default operating point, past the knee of the FROC curve. Marks on planted decoys and stalks count too."""
Scorer = Callable[[Columns], Assessment]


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
    matched = []
    for case in cases:
        scored = scorer(case.features) if len(case.sizes_mm) else Assessment({}, np.empty(0), np.empty(0))
        matched.append(match_marks(case, scored.logits, scored.size_factors))
    return matched


def left_out_marks(
    cases: Sequence[Case], fit: Callable[[Examples, int], Model], seed: int, progress: Progress
) -> list[Marks]:
    """The marks that count, each from a model that never saw its patient."""
    each = [marks_by(fit(examples, seed).assess, left_out) for examples, left_out in splits(cases, seed, progress)]
    return in_real_scans([marks for fold in each for marks in fold])


def _figures(kind: str, matched: Sequence[Marks], threshold: float) -> dict[str, Any]:
    return {
        "polyps": kind,
        "candidates_from_6_mm": sensitivity(matched, ANY_CANDIDATE, 6),
        "flagged_from_6_mm": sensitivity(matched, threshold, 6),
        "flagged_from_3_mm": sensitivity(matched, threshold, 3),
        "other_marks_a_scan": false_positives_per_scan(matched, threshold),
    }


def with_operating_point(model: Model, cases: Sequence[Case], left_out: Sequence[Marks], seed: int) -> Model:
    """The model with its scores shifted to put the default operating point at 0.5, and with its card."""
    threshold = logit_at(left_out, FALSE_POSITIVES_PER_SCAN)
    first, *simulated = (_figures(kind, own, threshold) for kind, own in by_kind(left_out).items())
    card: dict[str, Any] = {
        "seed": seed,
        "patients": len({case.patient for case in cases}),
        "cases": len(cases),
        "simulated_polyps": sum(len(case.polyps) for case in cases if case.simulated),
        "real_polyps": sum(len(case.polyps) for case in cases if not case.simulated),
        "left_out": first,
    }
    if simulated:
        card["left_out_simulated"] = simulated[0]
    return replace(model, bias=model.bias - threshold, card=card)


def train(cases: Sequence[Case], method: str = "default", seed: int = 0, progress: Progress = silent) -> Model:
    """Fit a model to all cases, after setting its operating point with each patient left out in turn.

    Parameters
    ----------
    cases : sequence of Case
        Of two patients or more.
    method : {"default", "paper"}
    seed : int
    progress : callable, optional

    Returns
    -------
    model : Model
    """
    left_out = left_out_marks(cases, METHODS[method], seed, progress)
    progress("Fitting", 0.0)
    return with_operating_point(METHODS[method](examples_of(cases, seed), seed), cases, left_out, seed)
