"""The model that scores candidates: a sum of simple terms, stored as plain arrays."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_polypcad.ct.candidates.finding import IS_PLAQUE
from napari_polypcad.ct.candidates.profiles import PROFILES
from napari_polypcad.ct.model.network import LOG_SIZE_FACTOR, LOGIT, Network
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.compiled import kernel
from napari_polypcad.statistics.kernels import gaussian_similarity
from napari_polypcad.storage.archive import SHIPPED_MODELS, reading_archive, write_archive

FORMAT, FORMAT_VERSION = "polypcad CT model", 2
SHIPPED = {"default": "ct-default.npz", "paper": "ct-paper.npz"}
NETWORK_LOGIT = "network_logit"
"""A column beside the features: what the networks made of the wall profiles."""
DEFAULT_THRESHOLD = 0.5
"""Training shifts every model's scores so that its default operating point lies here."""
MAX_LOG_SIZE_FACTOR = 0.8
"""A network may correct a size by a factor of about two: it sees the wall out to twice the outline's radius."""
# Blur widens a steep edge, but not one that slopes by less than this (radians), so its outline is hardly shrunk.
# Chosen on planted flat polyps.
_GENTLE_RISE, _LEAST_GENTLE_FACTOR = 0.8, 0.94
_ROWS_A_BLOCK = 128


class Assessment(NamedTuple):
    """A model's verdict on each row of a candidate table."""

    columns: dict[str, np.ndarray]
    """The features, with the networks' logit in place of the profiles."""
    logits: np.ndarray
    size_factors: np.ndarray


@dataclass(frozen=True, eq=False)
class Kernels:
    """Gaussian kernels, as in an SVM's decision function."""

    centres: np.ndarray
    weights: np.ndarray
    gamma: np.ndarray

    def similarity(self, x: np.ndarray) -> np.ndarray:
        return gaussian_similarity(x, self.centres, self.gamma)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """In single precision and in blocks, which stay in the processor's cache."""
        blocks = np.array_split(x.astype(np.float32), len(x) // _ROWS_A_BLOCK + 1)
        return np.concatenate(
            [self.similarity(block) @ self.weights.astype(np.float32) for block in blocks], dtype=float
        )

    def check(self, feature_count: int) -> None:
        if self.centres.shape != (len(self.weights), feature_count):
            raise ValueError("kernels of the wrong shape")


@kernel
def _sum_trees(
    x: np.ndarray, roots: np.ndarray, feature: np.ndarray, value: np.ndarray, children: np.ndarray
) -> np.ndarray:
    total = np.zeros(len(x))
    for root in roots:
        for n in range(len(x)):
            node = root
            while feature[node] >= 0:
                node = children[node, int(x[n, feature[node]] > value[node])]
            total[n] += value[node]
    return total


@dataclass(frozen=True, eq=False)
class Trees:
    """Boosted trees. `value` is a node's threshold or, where `feature` is −1, a leaf's output."""

    roots: np.ndarray
    feature: np.ndarray
    value: np.ndarray
    children: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return _sum_trees(x, self.roots, self.feature, self.value, self.children)

    def check(self, feature_count: int) -> None:
        """The kernel checks no bounds, so a damaged file must not reach it."""
        count, splits = len(self.feature), np.flatnonzero(self.feature >= 0)
        shaped = self.children.shape == (count, 2) and self.value.shape == (count,)
        if not shaped or self.feature.max() >= feature_count or not 0 <= self.roots.min() <= self.roots.max() < count:
            raise ValueError("trees of the wrong shape")
        if not ((splits[:, None] < self.children[splits]) & (self.children[splits] < count)).all():
            raise ValueError("trees that loop")


_PARTS: dict[str, type[Kernels | Trees | Network]] = {"Kernels": Kernels, "Trees": Trees, "Network": Network}


@dataclass(frozen=True, eq=False)
class Model:
    """A trained CT model; `load_model` reads one."""

    name: str
    features: tuple[str, ...]
    quantiles: np.ndarray
    """(5, features): of the training polyps, at TYPICAL. They show a reader what is typical."""
    scaling: np.ndarray
    """(4, features): the lowest, highest, mean and standard deviation in training."""
    terms: tuple[Kernels | Trees, ...]
    bias: float
    networks: tuple[Network, ...] = ()
    """Their outputs are summed."""
    card: dict[str, Any] = field(default_factory=dict)
    """What it was trained on, with which settings, and how it did."""

    TYPICAL = (0.05, 0.25, 0.5, 0.75, 0.95)

    def standardise(self, columns: Mapping[str, Any]) -> np.ndarray:
        """Values beyond the training range are clipped to it: a lesion must not score low for being extreme."""
        if missing := [name for name in self.features if name not in columns]:
            raise InputError(
                f"The model {self.name} needs the feature {missing[0]}, which this version does not compute."
            )
        lowest, highest, mean, deviation = self.scaling
        return (np.clip(np.column_stack([columns[name] for name in self.features]), lowest, highest) - mean) / deviation

    def logits(self, columns: Mapping[str, Any]) -> np.ndarray:
        """From `inputs`, as stored with a verdict. They rank; they are not the log-odds of a polyp."""
        x = self.standardise(columns)
        of_terms = sum((term(x) for term in self.terms), np.full(len(x), self.bias))
        return of_terms + columns[NETWORK_LOGIT] if self.networks else of_terms

    def completed(self, features: Mapping[str, float]) -> dict[str, float]:
        """A stored candidate's features as `inputs`; one that was not computed then takes its mean in training."""
        means = dict(zip(self.features, self.scaling[2].tolist(), strict=True)) | {NETWORK_LOGIT: 0.0}
        return {name: features.get(name, means[name]) for name in self.inputs}

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.features, NETWORK_LOGIT) if self.networks else self.features

    def assess(self, table_features: Mapping[str, np.ndarray]) -> Assessment:
        """Score the rows of a candidate table, from their features and wall profiles."""
        x = self.standardise(table_features)
        outputs = sum((network(x, table_features[PROFILES]) for network in self.networks), np.zeros((len(x), 2)))
        columns = {name: column for name, column in table_features.items() if name != PROFILES}
        if self.networks:
            columns[NETWORK_LOGIT] = outputs[:, LOGIT]
        logits = self.logits(columns)
        if (
            IS_PLAQUE not in self.features
        ):  # it would judge the bulge at a plaque's centre, and give it the plaque's size
            logits[columns[IS_PLAQUE] > 0] = -np.inf
        log_factors = np.clip(outputs[:, LOG_SIZE_FACTOR], -MAX_LOG_SIZE_FACTOR, MAX_LOG_SIZE_FACTOR)
        is_gentle = (columns["measured_rise"] < _GENTLE_RISE) & (columns[IS_PLAQUE] == 0)
        return Assessment(columns, logits, np.maximum(np.exp(log_factors), _LEAST_GENTLE_FACTOR * is_gentle))

    def _arrays(self) -> dict[str, np.ndarray]:
        parts = enumerate((*self.terms, *self.networks))
        of_parts = {f"{n}.{each.name}": getattr(part, each.name) for n, part in parts for each in fields(part)}
        return {"quantiles": self.quantiles, "scaling": self.scaling, **of_parts}

    @cached_property
    def fingerprint(self) -> str:
        content = b"".join(array.tobytes() for array in self._arrays().values())
        return hashlib.sha256(content + repr(self.bias).encode()).hexdigest()[:12]

    def save(self, path: Path) -> None:
        parts = [type(part).__name__ for part in (*self.terms, *self.networks)]
        header = {"name": self.name, "features": self.features, "parts": parts, "bias": self.bias, "card": self.card}
        write_archive(path, FORMAT, FORMAT_VERSION, header, self._arrays())


def load_model(which: str | Path = "default") -> Model:
    """Read a CT model.

    Parameters
    ----------
    which : str or Path
        "default" or "paper" for a shipped model, or the path of a file that `polypcad train ct` wrote.

    Returns
    -------
    model : Model

    Raises
    ------
    InputError
        If the file is missing, damaged or from a newer release.
    """
    path = SHIPPED_MODELS / SHIPPED[str(which)] if str(which) in SHIPPED else Path(which)
    with reading_archive(path, FORMAT, FORMAT_VERSION) as (header, arrays):
        features = tuple(header["features"])
        parts = [
            _PARTS[kind](*(arrays[f"{n}.{each.name}"] for each in fields(_PARTS[kind])))
            for n, kind in enumerate(header["parts"])
        ]
        for part in parts:
            part.check(len(features))
        is_finite = all(np.isfinite(array).all() for array in arrays.values())
        if arrays["scaling"].shape != (4, len(features)) or not is_finite:
            raise ValueError("impossible values")
        terms = tuple(part for part in parts if not isinstance(part, Network))
        networks = tuple(part for part in parts if isinstance(part, Network))
        return Model(
            header["name"],
            features,
            arrays["quantiles"],
            arrays["scaling"],
            terms,
            float(header["bias"]),
            networks,
            header["card"],
        )
