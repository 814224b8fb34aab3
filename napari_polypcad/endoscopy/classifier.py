"""A trained polyp classifier as plain arrays, and its file."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from napari_polypcad.endoscopy.features.blocks import FEATURE_NAMES, Features, measure
from napari_polypcad.endoscopy.nsct import FILTER_PAIRS, Filters
from napari_polypcad.endoscopy.view.crop import Crop
from napari_polypcad.statistics.kernels import gaussian_similarity
from napari_polypcad.storage.archive import SHIPPED_MODELS, reading_archive, write_archive

NEOPLASTIC, NON_NEOPLASTIC, UNCERTAIN = "neoplastic", "non-neoplastic", "uncertain"
CONFIDENT = 0.75
"""A class is called only if it is at least this probable."""
SHIPPED = ("default", "paper")
OUTLIER = 4.0
"""Standardised features are clipped here, so that one wild value cannot decide."""

_KIND, _FORMAT_VERSION = "endoscopy classifier", 1
_REASONS = 5


def label_of(p_neoplastic: float) -> str:
    return NEOPLASTIC if p_neoplastic >= CONFIDENT else NON_NEOPLASTIC if p_neoplastic <= 1 - CONFIDENT else UNCERTAIN


@dataclass(frozen=True)
class Prediction:
    p_neoplastic: float
    reasons: tuple[tuple[str, float], ...] = ()
    """The features that weighed most: roughly the log-odds that each adds."""

    @property
    def label(self) -> str:
        return label_of(self.p_neoplastic)


@dataclass(frozen=True, eq=False)
class Scaling:
    """Picks columns and standardises them."""

    columns: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    weight: np.ndarray

    def __call__(self, table: np.ndarray) -> np.ndarray:
        return np.clip((table[:, self.columns] - self.centre) / self.spread, -OUTLIER, OUTLIER) * self.weight


@dataclass(frozen=True, eq=False)
class Scorer:
    """LS-SVM and MLP alike are one layer of units and a weighted sum, which gives calibrated log-odds."""

    units: np.ndarray
    """(units, features): support vectors, or input weights."""
    offsets: np.ndarray
    """σ² for each support vector, or each unit's bias."""
    output: np.ndarray
    """A weight for each unit, then the bias."""
    radial: bool

    def _activations(self, rows: np.ndarray) -> np.ndarray:
        rows = rows.astype(np.float32)
        if self.radial:
            return gaussian_similarity(rows, self.units, 1 / self.offsets)
        return np.tanh(np.vecdot(rows[:, None], self.units) + self.offsets)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self._activations(rows) @ self.output[:-1] + self.output[-1]

    def effects(self, row: np.ndarray) -> np.ndarray:
        """Each feature's distance from the average, times the slope of the log-odds along it.

        The part of a radial unit's slope that only says how unusual the polyp is belongs to no class, and is left out.
        """
        active = self._activations(row[None])[0]
        slopes = 2 * active / self.offsets if self.radial else 1 - active**2
        return row * np.einsum("u,uf", (slopes * self.output[:-1]).astype(np.float32), self.units)


def feature_table(features: Features, blocks: tuple[str, ...]) -> np.ndarray:
    return np.hstack([np.atleast_2d(features[block]) for block in blocks])


@dataclass(frozen=True, eq=False)
class FrameModel:
    blocks: tuple[str, ...]
    filters: Filters
    scaling: Scaling
    scorer: Scorer
    card: dict[str, Any]
    """What it was trained on, and how."""

    @property
    def feature_names(self) -> list[str]:
        names = [name for block in self.blocks for name in FEATURE_NAMES[block]]
        return [names[column] for column in self.scaling.columns]

    def probabilities(self, features: Features) -> np.ndarray:
        """Of being neoplastic, for each row."""
        return expit(self.scorer(self.scaling(feature_table(features, self.blocks))))

    def predict(self, crop: Crop) -> Prediction:
        row = self.scaling(feature_table(measure(crop, self.blocks, self.filters), self.blocks))
        names = ["learned appearance" if name.startswith("learned") else name for name in self.feature_names]
        distinct, owner = np.unique(names, return_inverse=True)
        effects = np.bincount(owner, self.scorer.effects(row[0]))
        reasons = tuple((str(distinct[at]), float(effects[at])) for at in np.argsort(-np.abs(effects))[:_REASONS])
        return Prediction(float(expit(self.scorer(row)[0])), reasons)

    def save(self, path: Path) -> None:
        scorer = self.scorer
        header = {"blocks": self.blocks, "features": self.feature_names, "filters": self.filters, "card": self.card}
        arrays = {"units": scorer.units.astype(np.float16), "offsets": scorer.offsets, "output": scorer.output}
        write_archive(path, _KIND, _FORMAT_VERSION, {**header, "radial": scorer.radial}, vars(self.scaling) | arrays)


def _read_model(path: Path) -> FrameModel:
    with reading_archive(path, _KIND, _FORMAT_VERSION) as (header, arrays):
        scaling = Scaling(arrays["columns"], arrays["centre"], arrays["spread"], arrays["weight"])
        scorer = Scorer(arrays["units"].astype(np.float32), arrays["offsets"], arrays["output"], header["radial"])
        model = FrameModel(tuple(header["blocks"]), Filters(*header["filters"]), scaling, scorer, header["card"])
        try:
            trial = model.probabilities({block: np.zeros(len(FEATURE_NAMES[block])) for block in model.blocks})
        except IndexError as error:
            raise ValueError("unknown columns") from error
        if (
            not np.isfinite(trial).all()
            or model.filters not in FILTER_PAIRS
            or model.feature_names != header["features"]
        ):
            raise ValueError("inconsistent")
        return model


@cache
def _shipped(name: str) -> FrameModel:
    return _read_model(SHIPPED_MODELS / f"endoscopy-{name}.npz")


def load_model(name: str | Path = "default") -> FrameModel:
    """'default', 'paper' or a file."""
    return _shipped(name) if name in SHIPPED else _read_model(Path(name))
