"""Marks on patients left out, and FROC curves with their intervals.

A FROC curve gives the share of polyps that are marked at each number of false positives per scan.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.learning.cases import Case
from napari_polypcad.ct.learning.fitting import fit_default
from napari_polypcad.ct.learning.marks import Marks, Selection, by_kind, in_real_scans, logit_at, scan_count, selected
from napari_polypcad.ct.learning.training import FALSE_POSITIVES_PER_SCAN, left_out_marks, marks_by
from napari_polypcad.ct.model.scoring import Model
from napari_polypcad.progress import Progress, silent
from napari_polypcad.statistics.bootstrap import group_resamples

RATES = np.array([0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10])
"""False positives per scan."""
RESAMPLES = 300
MIN_PATIENTS_TO_RESAMPLE = 10


@dataclass(frozen=True, eq=False)
class Measured:
    """The marks on one kind of polyp."""

    polyps: str
    """"real polyps" or "simulated polyps"."""
    matched: list[Marks]
    threshold: float
    """The logit of the default operating point."""
    finished_model: str
    """Its name, if one was tested and none was trained."""

    @property
    def is_simulated(self) -> bool:
        return self.matched[0].case.simulated


def measure(
    cases: Sequence[Case], seed: int, finished: Model | None = None, progress: Progress = silent
) -> list[Measured]:
    """Test a `finished` model, or else the default method with each patient left out. Real polyps come first."""
    if finished:
        matched, threshold = in_real_scans(marks_by(finished.assess, cases)), 0.0
    else:
        matched = left_out_marks(cases, fit_default, seed, progress)
        threshold = logit_at(matched, FALSE_POSITIVES_PER_SCAN)
    name = finished.name if finished else ""
    return [Measured(f"{kind} polyps", own, threshold, name) for kind, own in by_kind(matched).items()]


@dataclass(frozen=True, eq=False)
class Curve:
    """Sensitivity at each of RATES, with its 95% interval; NaN without polyps."""

    polyps: int
    resampled: np.ndarray
    """(1 + RESAMPLES, RATES): the measured curve, then the bootstrap's. Curves of the same cases are paired."""

    @property
    def sensitivity(self) -> np.ndarray:
        return self.resampled[0]

    @property
    def interval(self) -> np.ndarray:
        return np.nanquantile(self.resampled[1:], [0.025, 0.975], axis=0) if self.polyps else self.resampled[:2]

    def at(self, rate: float) -> str:
        n = RATES.tolist().index(rate)
        low, high = 100 * self.interval[:, n]
        return f"{self.sensitivity[n]:.1%} ({low:.0f}–{high:.0f})" if self.polyps else "no polyps"


def resamples_patients(matched: Sequence[Marks]) -> bool:
    return len({marks.case.patient for marks in matched}) >= MIN_PATIENTS_TO_RESAMPLE


def _pooled(each: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The logits of all cases, highest first, and the case of each."""
    logits, owners = np.concatenate(each), np.repeat(np.arange(len(each)), [len(own) for own in each])
    order = np.argsort(-logits, kind="stable")
    return logits[order], owners[order]


def froc(matched: Sequence[Marks], selection: Selection) -> Curve:
    """The bootstrap draws patients, or cases where there are too few patients to draw from."""
    groups = [marks.case.patient for marks in matched] if resamples_patients(matched) else np.arange(len(matched))
    weights = np.vstack([np.ones(len(matched)), group_resamples(groups, RESAMPLES)])
    false, false_owners = _pooled([marks.false_logits for marks in matched])
    found, found_owners = _pooled([marks.polyp_logits[selected(marks, selection)] for marks in matched])
    shares = np.array([scan_count([marks]) for marks in matched])
    curves = np.full((len(weights), len(RATES)), np.nan)
    for curve, weight in zip(curves, weights, strict=True):
        first_too_many = np.searchsorted(np.cumsum(weight[false_owners]), RATES * (weight @ shares), side="right")
        thresholds = np.append(false, -np.inf)[first_too_many]
        if total := weight[found_owners].sum():
            curve[:] = (found > thresholds[:, None]) @ weight[found_owners] / total
    return Curve(len(found), curves)
