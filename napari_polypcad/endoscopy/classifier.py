"""A trained polyp classifier as plain arrays, its account of each class, and its file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import comb, expit

from napari_polypcad.endoscopy.features.blocks import FEATURE_NAMES, Features, measure
from napari_polypcad.endoscopy.features.groups import GROUP_MEANINGS, group_of
from napari_polypcad.endoscopy.nsct import FILTER_PAIRS, Filters
from napari_polypcad.endoscopy.view.crop import Crop
from napari_polypcad.statistics.kernels import gaussian_similarity
from napari_polypcad.storage.archive import SHIPPED_MODELS, reading_archive, write_archive

NEOPLASTIC, NON_NEOPLASTIC, UNCERTAIN = "neoplastic", "non-neoplastic", "uncertain"
CONFIDENT = 0.75
"""A class is called only if it is at least this probable."""
UNCERTAIN_BAND = (1 - CONFIDENT, CONFIDENT)
SHIPPED = ("default", "paper")
OUTLIER = 4.0
"""Standardised features are clipped here, so that one wild value cannot decide."""

_KIND, _FORMAT_VERSION = "endoscopy classifier", 2


def label_of(p_neoplastic: float, band: tuple[float, float] = UNCERTAIN_BAND) -> str:
    """'neoplastic', 'non-neoplastic', or 'uncertain' for a probability strictly inside `band`."""
    if p_neoplastic >= band[1]:
        return NEOPLASTIC
    return NON_NEOPLASTIC if p_neoplastic <= band[0] else UNCERTAIN


@dataclass(frozen=True)
class Prediction:
    """A probability with its account: `baseline` and the `reasons` add up to its log-odds."""

    p_neoplastic: float
    reasons: tuple[tuple[str, float], ...] = ()
    """The log-odds that each group of `GROUP_MEANINGS` adds, the strongest first. Positive is towards neoplastic."""
    baseline: float = 0.0
    """The log-odds of a polyp of which nothing is known."""

    @classmethod
    def summed(cls, baseline: float, effects: dict[str, float]) -> "Prediction":
        reasons = sorted(effects.items(), key=lambda reason: -abs(reason[1]))
        return cls(float(expit(baseline + sum(effects.values()))), tuple(reasons), baseline)

    @property
    def label(self) -> str:
        return label_of(self.p_neoplastic)


def pooled(views: Sequence[Prediction]) -> Prediction | None:
    """One polyp's class from its views. They are no independent evidence, so log-odds are averaged and not added."""
    if not views:
        return None
    effects = {group: float(np.mean([dict(view.reasons)[group] for view in views])) for group, _ in views[0].reasons}
    return Prediction.summed(float(np.mean([view.baseline for view in views])), effects)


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

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        rows = rows.astype(np.float32)
        if self.radial:
            activations = gaussian_similarity(rows, self.units, 1 / self.offsets)
        else:
            activations = np.tanh(np.vecdot(rows[:, None], self.units) + self.offsets)
        return activations @ self.output[:-1] + self.output[-1]

    def knowing(self, row: np.ndarray, variance: np.ndarray, members: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The log-odds of `row` when only some groups of its features are known.

        `members` (groups, features) and `known` (cases, groups) are boolean. An unknown feature, of mean 0 and the
        given `variance`, gives each unit the input that it has on average.
        """
        sums = self.units @ (members * row).T.astype(np.float32)  # (units, groups)
        if self.radial:
            unknown_distance = np.vecdot(self.units, self.units) + variance.sum()
            change = members @ (row**2 - variance) - 2 * sums
            activations = np.exp(-(unknown_distance + known @ change.T) / self.offsets)
        else:
            activations = np.tanh(known @ sums.T + self.offsets)
        return activations @ self.output[:-1] + self.output[-1]


@cache
def _shapley_weights(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Every subset of `count` groups, from none to all, and the matrix from their values to each group's share.

    A group's share is what knowing it adds, averaged over all orders of getting to know them (Shapley 1953).
    """
    known = np.array(list(product((False, True), repeat=count)))
    others = known.sum(axis=1, keepdims=True) - known
    return known, (np.where(known, 1, -1) / (count * comb(count - 1, others))).T


def feature_table(features: Features, blocks: tuple[str, ...]) -> np.ndarray:
    return np.hstack([np.atleast_2d(features[block]) for block in blocks])


@dataclass(frozen=True, eq=False)
class FrameModel:
    blocks: tuple[str, ...]
    filters: Filters
    scaling: Scaling
    scorers: tuple[Scorer, ...]
    """Their log-odds add up: the trained one, and one more for each time that it was adapted."""
    card: dict[str, Any]
    """What it was trained on, and how."""

    @cached_property
    def _features(self) -> list[tuple[str, str]]:
        names = [(block, name) for block in self.blocks for name in FEATURE_NAMES[block]]
        return [names[column] for column in self.scaling.columns]

    @property
    def feature_names(self) -> list[str]:
        return [name for _, name in self._features]

    @cached_property
    def _groups(self) -> tuple[list[str], np.ndarray]:
        """The groups that it has features of, and which features belong to each."""
        owners = np.array([group_of(*feature) for feature in self._features])
        groups = [group for group in GROUP_MEANINGS if group in owners]
        return groups, np.array(groups)[:, None] == owners

    @cached_property
    def name(self) -> str:
        """Its method and a digest of its weights, as in "default 1a2b3c4d"."""
        digest = hashlib.sha256(b"".join(scorer.output.tobytes() for scorer in self.scorers)).hexdigest()
        return f"{self.card.get('method', 'classifier')} {digest[:8]}"

    def scaled(self, features: Features) -> np.ndarray:
        return self.scaling(feature_table(features, self.blocks))

    def log_odds(self, features: Features) -> np.ndarray:
        """Of being neoplastic, for each row."""
        rows = self.scaled(features)
        return np.sum([scorer(rows) for scorer in self.scorers], axis=0)

    def probabilities(self, features: Features) -> np.ndarray:
        return expit(self.log_odds(features))

    def predict(self, crop: Crop) -> Prediction:
        """Classify one polyp, and share its log-odds out among the groups of features by their Shapley values."""
        row = self.scaled(measure(crop, self.blocks, self.filters))[0]
        groups, members = self._groups
        known, weights = _shapley_weights(len(groups))
        variance = self.scaling.weight**2
        log_odds = np.sum([scorer.knowing(row, variance, members, known) for scorer in self.scorers], axis=0)
        return Prediction.summed(float(log_odds[0]), dict(zip(groups, (weights @ log_odds).tolist(), strict=True)))

    def save(self, path: Path) -> None:
        header = {"blocks": self.blocks, "features": self.feature_names, "filters": self.filters, "card": self.card}
        arrays = dict(vars(self.scaling))
        for number, scorer in enumerate(self.scorers):
            own = {"units": scorer.units.astype(np.float16), "offsets": scorer.offsets, "output": scorer.output}
            arrays |= {f"{name}{number or ''}": values for name, values in own.items()}
        write_archive(
            path, _KIND, _FORMAT_VERSION, {**header, "radial": [each.radial for each in self.scorers]}, arrays
        )


def _read_model(path: Path) -> FrameModel:
    with reading_archive(path, _KIND, _FORMAT_VERSION) as (header, arrays):
        scaling = Scaling(arrays["columns"], arrays["centre"], arrays["spread"], arrays["weight"])
        scorers = []
        for number, radial in enumerate([header["radial"]] if header["version"] == 1 else header["radial"]):
            units, offsets, output = (arrays[f"{name}{number or ''}"] for name in ("units", "offsets", "output"))
            scorers.append(Scorer(units.astype(np.float32), offsets, output, radial))
        model = FrameModel(
            tuple(header["blocks"]), Filters(*header["filters"]), scaling, tuple(scorers), header["card"]
        )
        trial = model.probabilities({block: np.zeros(len(FEATURE_NAMES[block])) for block in model.blocks})
        known_features = model.filters in FILTER_PAIRS and model.feature_names == header["features"]
        if not (scorers and known_features and np.isfinite(trial).all()):
            raise ValueError("inconsistent")
        return model


@cache
def _shipped(name: str) -> FrameModel:
    return _read_model(SHIPPED_MODELS / f"endoscopy-{name}.npz")


def load_model(name: str | Path = "default") -> FrameModel:
    """'default', 'paper' or a file that `polypcad train frames` wrote."""
    return _shipped(name) if name in SHIPPED else _read_model(Path(name))
