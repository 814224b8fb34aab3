"""Outcomes on patients left out, and FROC curves with their intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.learning.cases import Case
from napari_polypcad.ct.learning.fitting import fit_default
from napari_polypcad.ct.learning.marks import Marks, counted, logit_at, scan_count
from napari_polypcad.ct.learning.training import MARKS_A_SCAN, left_out_marks, marks_by
from napari_polypcad.ct.model.scoring import Model
from napari_polypcad.ct.truth import KnownLesion
from napari_polypcad.progress import Progress, silent
from napari_polypcad.statistics.bootstrap import group_resamples

RATES = np.array([0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10])
"""Other marks a scan."""
RESAMPLES = 300
MIN_PATIENTS_TO_RESAMPLE = 10
Selection = Callable[[KnownLesion], bool]


@dataclass(frozen=True, eq=False)
class Measured:
    cases: Sequence[Case]
    outcomes: list[Marks]
    threshold: float
    finished_model: str
    """Its name, if one was tested and none was trained."""

    @property
    def polyps(self) -> str:
        return "simulated polyps" if self.outcomes[0].case.simulated else "real polyps"


def measure(cases: Sequence[Case], seed: int, finished: Model | None = None, progress: Progress = silent) -> Measured:
    if finished:
        return Measured(cases, counted(marks_by(finished.assess, cases)), 0.0, finished.name)
    outcomes = left_out_marks(cases, fit_default, seed, progress)
    return Measured(cases, outcomes, logit_at(outcomes, MARKS_A_SCAN), "")


def from_size(low_mm: float, high_mm: float = np.inf) -> Selection:
    return lambda polyp: low_mm <= polyp.size_mm < high_mm


def polyp_logits(marks: Marks, selection: Selection) -> np.ndarray:
    return marks.polyp_logits[np.array([selection(polyp) for polyp in marks.case.polyps], bool)]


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


def resamples_patients(outcomes: Sequence[Marks]) -> bool:
    return len({marks.case.patient for marks in outcomes}) >= MIN_PATIENTS_TO_RESAMPLE


def froc(outcomes: Sequence[Marks], selection: Selection) -> Curve:
    """The bootstrap draws patients, or cases where there are too few patients to draw from."""
    by_patient = resamples_patients(outcomes)
    groups = [marks.case.patient for marks in outcomes] if by_patient else np.arange(len(outcomes))
    weights = np.vstack([np.ones(len(outcomes)), group_resamples(groups, RESAMPLES)])

    def pooled(each: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        logits, owners = np.concatenate(each), np.repeat(np.arange(len(each)), [len(own) for own in each])
        order = np.argsort(-logits, kind="stable")
        return logits[order], owners[order]

    others, other_owners = pooled([marks.other_logits for marks in outcomes])
    found, found_owners = pooled([polyp_logits(marks, selection) for marks in outcomes])
    shares = np.array([marks.case.scan_share or scan_count([marks]) for marks in outcomes])
    curves = np.full((len(weights), len(RATES)), np.nan)
    for curve, weight in zip(curves, weights, strict=True):
        first_too_many = np.searchsorted(np.cumsum(weight[other_owners]), RATES * (weight @ shares), side="right")
        thresholds = np.append(others, -np.inf)[first_too_many]
        if total := weight[found_owners].sum():
            curve[:] = (found > thresholds[:, None]) @ weight[found_owners] / total
    return Curve(len(found), curves)
