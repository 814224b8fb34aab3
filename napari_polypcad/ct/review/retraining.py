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
from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.consensus import agreed_view
from napari_polypcad.ct.review.marks import CONSENSUS, Mark, Verdict
from napari_polypcad.ct.review.membership import find_again
from napari_polypcad.ct.review.opening import settings_of
from napari_polypcad.ct.review.position import Position
from napari_polypcad.ct.review.rows import blank_mark, match_by_place
from napari_polypcad.ct.review.truths import judged_studies
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.statistics.folds import left_out_groups
from napari_polypcad.storage.home import data_folder

_MARGIN_LOGITS = 1.0
_RIDGE_OF_POLYP, _RIDGE_OF_FALSE, _RIDGE_OF_ANCHOR = 0.1, 0.4, 1.0  # a miss costs more than a false mark
_MAX_ANCHORS = 1500  # the system is solved densely
_KERNEL_NARROWNESS = 1.5  # times scikit-learn's default gamma, so that a verdict moves only candidates much like it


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
    rows = [model.completed(mark.features) for mark in marks]
    return {name: np.array([row[name] for row in rows]) for name in model.inputs}


def _judged_marks(position: Position, model: Model, progress: Progress) -> list[Mark]:
    """The agreed verdicts that `model` can learn from.

    One given under another model may lack some of this one's features. The scan is then searched again if it is in
    reach; if not, the missing features take their mean in training.
    """
    marks = [mark for mark in position.marks_of(CONSENSUS).values() if mark.verdict in (Verdict.POLYP, Verdict.FALSE)]
    lacking = [
        mark for mark in marks if mark.kind == "polyp" and not mark.added and set(model.inputs) - set(mark.features)
    ]
    if lacking and (found := find_again(position.record, progress)):
        candidates = detect(found[0], settings_of(position.record), model, progress).candidates
        for index, own in match_by_place(marks, [blank_mark(candidate) for candidate in candidates]).items():
            marks[own] = marks[own].changed(features=candidates[index].features)
    return [mark for mark in marks if set(model.features) & set(mark.features)]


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
    kernels = Kernels(centres, np.zeros(len(centres)), np.array(_KERNEL_NARROWNESS / len(model.features)))
    system = kernels.similarity(centres.astype(float)) + np.diag(ridge)
    weights = linalg.solve(system, np.pad(wanted, (0, len(anchors))), assume_a="pos")
    return replace(model, name=f"{model.name} with my labels", terms=(*model.terms, replace(kernels, weights=weights)))


def retrain(which: str = "default", progress: Progress = silent) -> Retrained:
    """Correct a model by the verdicts in the store: each consensus, and those on which all readers agree.

    Parameters
    ----------
    which : str
        A shipped model's name, or a model file.
    progress : callable
        Takes a stage's name and the share of it that is done.

    Raises
    ------
    InputError
        If fewer than two patients have verdicts.
    """
    base = load_model(which)
    judged = [
        (patient, mark)
        for patient, study in judged_studies()
        for position in agreed_view(study).positions
        for mark in _judged_marks(position, base, progress)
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
    store.set_preference("model", str(which))
    return model


def chosen_model_name() -> str:
    return store.preferences().get("model", "default")
