"""Learn from stored verdicts, as a correction on top of a model.

A few dozen verdicts cannot replace thousands of training polyps. So the model is kept, and Gaussian kernels move
its scores near the judged candidates only, while its own hardest polyps are held where they were.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import linalg

from napari_polypcad.ct.model.scoring import Kernels, Model, load_model
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.marks import Mark, Verdict
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.statistics.folds import left_out_groups
from napari_polypcad.storage.home import data_folder

_MARGIN_LOGITS = 1.0
_RIDGE_OF_POLYP, _RIDGE_OF_FALSE, _RIDGE_OF_ANCHOR = 0.1, 0.4, 1.0  # a miss costs more than a false mark
_MAX_ANCHORS = 1500


@dataclass(frozen=True, eq=False)
class Retrained:
    model: Model
    patients: int
    polyps: int
    false_positives: int
    flagged_before: tuple[int, int]
    """Of the polyps, and of the false positives."""
    flagged_after: tuple[int, int]
    """The same, each scored by a correction that was fitted without its patient."""


def _columns(model: Model, marks: Sequence[Mark]) -> dict[str, np.ndarray]:
    return {name: np.array([mark.features[name] for mark in marks]) for name in model.inputs}


def corrected(model: Model, marks: Sequence[Mark]) -> Model:
    columns, is_polyp = _columns(model, marks), np.array([mark.verdict == Verdict.POLYP for mark in marks])
    logits = model.logits(columns)
    wanted = np.where(is_polyp, np.maximum(_MARGIN_LOGITS - logits, 0), np.minimum(-_MARGIN_LOGITS - logits, 0))
    anchors = np.concatenate([term.centres[term.weights > 0] for term in model.terms if isinstance(term, Kernels)])
    anchors = anchors[:: len(anchors) // _MAX_ANCHORS + 1]
    centres = np.concatenate([model.standardise(columns), anchors]).astype(np.float32)
    ridge = np.concatenate(
        [np.where(is_polyp, _RIDGE_OF_POLYP, _RIDGE_OF_FALSE), np.full(len(anchors), _RIDGE_OF_ANCHOR)]
    )
    kernels = Kernels(centres, np.zeros(len(centres)), np.array(1.5 / len(model.features)))
    system = kernels.similarity(centres.astype(float)) + np.diag(ridge)
    weights = linalg.solve(system, np.pad(wanted, (0, len(anchors))), assume_a="pos")
    return replace(model, name=f"{model.name} with my labels", terms=(*model.terms, replace(kernels, weights=weights)))


def retrain(which: str = "default", progress: Progress = silent) -> Retrained:
    """Correct a shipped model, or a model file, by every verdict in the store."""
    base = load_model(which)
    reviews = store.past_reviews()
    patient_by_scan = store.patients_of(reviews)
    judged = [
        (patient_by_scan[review.key], mark)
        for review in reviews
        for mark in review.marks
        if mark.verdict in (Verdict.POLYP, Verdict.FALSE) and set(base.inputs) <= set(mark.features)
    ]
    patients, marks = np.array([patient for patient, _ in judged]), [mark for _, mark in judged]
    if len(set(patients)) < 2:
        raise InputError(
            "Verdicts on at least two patients are needed, so that the new model can be tried on one left out."
        )
    is_polyp, columns = np.array([mark.verdict == Verdict.POLYP for mark in marks]), _columns(base, marks)
    before, after = base.logits(columns) >= 0, np.zeros(len(marks), bool)
    folds = left_out_groups(patients.tolist())
    for done, group in enumerate(folds):
        progress("Leaving patients out", done / (len(folds) + 1))
        own = np.isin(patients, group)
        after[own] = corrected(base, [marks[n] for n in np.flatnonzero(~own)]).logits(columns)[own] >= 0

    def counts(flagged: np.ndarray) -> tuple[int, int]:
        return int(np.sum(flagged & is_polyp)), int(np.sum(flagged & ~is_polyp))

    model = replace(corrected(base, marks), card={**base.card, "corrects": which, "verdicts": len(marks)})
    return Retrained(model, len(set(patients)), *counts(np.ones(len(marks), bool)), counts(before), counts(after))


def own_models() -> list[Path]:
    """Oldest first."""
    return sorted((data_folder() / "models").glob("ct-*.npz"), key=lambda path: path.stat().st_mtime)


def keep_model(model: Model) -> Path:
    model.save(path := data_folder() / "models" / f"ct-{model.fingerprint}.npz")
    return path


def choose_model(which: str | Path) -> Model:
    """Make a shipped model or a file the one that the widget uses from now on."""
    model = load_model(which)
    store.set_fact(store.EVERY_SCAN, "model", str(which))
    return model


def chosen_model_name() -> str:
    return store.load(store.EVERY_SCAN)[1].get("model", "default")
