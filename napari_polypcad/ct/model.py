"""The model that scores bumps: a sum of simple terms, stored as plain arrays."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from napari_polypcad.archive import SHIPPED_MODELS, reading_archive, write_archive
from napari_polypcad.compiled import kernel
from napari_polypcad.errors import InputError

FORMAT, FORMAT_VERSION = "polypcad CT model", 1
SHIPPED = {"default": "ct-default.npz", "paper": "ct-paper.npz"}
DEFAULT_THRESHOLD = 0.5
"""Training shifts every model's scores so that its default operating point lies here."""


@dataclass(frozen=True, eq=False)
class Kernels:
    """Gaussian kernels, as in an SVM's decision function."""

    centres: np.ndarray
    weights: np.ndarray
    gamma: np.ndarray

    def similarity(self, x: np.ndarray) -> np.ndarray:
        centres = self.centres.astype(float)
        return np.exp(-self.gamma * ((x**2).sum(axis=1)[:, None] - 2 * x @ centres.T + (centres**2).sum(axis=1)))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.similarity(x) @ self.weights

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


_TERMS: dict[str, type[Kernels] | type[Trees]] = {"Kernels": Kernels, "Trees": Trees}


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    features: tuple[str, ...]
    quantiles: np.ndarray
    """(5, features): of the training polyps, at TYPICAL. They show a reader what is typical."""
    scaling: np.ndarray
    """(4, features): the lowest, highest, mean and standard deviation in training."""
    terms: tuple[Kernels | Trees, ...]
    bias: float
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
        x = self.standardise(columns)
        return sum((term(x) for term in self.terms), np.full(len(x), self.bias))

    def scores(self, columns: Mapping[str, Any]) -> np.ndarray:
        """From 0 to 1. They rank; they are not the probability of a polyp."""
        return expit(self.logits(columns))

    def _arrays(self) -> dict[str, np.ndarray]:
        of_terms = {
            f"{n}.{part.name}": getattr(term, part.name) for n, term in enumerate(self.terms) for part in fields(term)
        }
        return {"quantiles": self.quantiles, "scaling": self.scaling, **of_terms}

    @cached_property
    def fingerprint(self) -> str:
        content = b"".join(array.tobytes() for array in self._arrays().values())
        return hashlib.sha256(content + repr(self.bias).encode()).hexdigest()[:12]

    def save(self, path: Path) -> None:
        terms = [type(term).__name__ for term in self.terms]
        header = {"name": self.name, "features": self.features, "terms": terms, "bias": self.bias, "card": self.card}
        write_archive(path, FORMAT, FORMAT_VERSION, header, self._arrays())


def load_model(which: str | Path = "default") -> Model:
    """A shipped model by its name in SHIPPED, or a model file."""
    path = SHIPPED_MODELS / SHIPPED[str(which)] if str(which) in SHIPPED else Path(which)
    with reading_archive(path, FORMAT, FORMAT_VERSION) as (header, arrays):
        terms = tuple(
            _TERMS[kind](*(arrays[f"{n}.{part.name}"] for part in fields(_TERMS[kind])))
            for n, kind in enumerate(header["terms"])
        )
        for term in terms:
            term.check(len(header["features"]))
        return Model(
            header["name"],
            tuple(header["features"]),
            arrays["quantiles"],
            arrays["scaling"],
            terms,
            header["bias"],
            header["card"],
        )
