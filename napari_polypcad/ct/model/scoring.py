"""The model that scores bumps: a sum of simple terms, stored as plain arrays."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_polypcad.ct.candidates.profiles import PROFILES
from napari_polypcad.ct.model.network import Network
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.compiled import kernel
from napari_polypcad.statistics.kernels import gaussian_similarity
from napari_polypcad.storage.archive import SHIPPED_MODELS, reading_archive, write_archive

FORMAT, FORMAT_VERSION = "polypcad CT model", 1
SHIPPED = {"default": "ct-default.npz", "paper": "ct-paper.npz"}
NETWORK_LOGIT = "network_logit"
"""A column beside the features: what the networks made of the wall profiles."""
DEFAULT_THRESHOLD = 0.5
"""Training shifts every model's scores so that its default operating point lies here."""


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
        blocks = np.array_split(x.astype(np.float32), len(x) // 128 + 1)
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
        return sum((term(x) for term in self.terms), np.full(len(x), self.bias)) + (
            columns[NETWORK_LOGIT] if self.networks else 0
        )

    def completed(self, features: Mapping[str, float]) -> dict[str, float]:
        """A stored candidate's features as `inputs`; one that was not computed then takes its mean in training."""
        means = dict(zip(self.features, self.scaling[2].tolist(), strict=True)) | {NETWORK_LOGIT: 0.0}
        return {name: features.get(name, means[name]) for name in self.inputs}

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.features, NETWORK_LOGIT) if self.networks else self.features

    def read_profiles(self, columns: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The bumps' columns with the networks' logit in place of the profiles, and the factor on each size."""
        x = self.standardise(columns)
        outputs = sum((network(x, columns[PROFILES]) for network in self.networks), np.zeros((len(x), 2)))
        scalars = {name: column for name, column in columns.items() if name != PROFILES}
        return scalars | ({NETWORK_LOGIT: outputs[:, 0]} if self.networks else {}), np.exp(
            np.clip(outputs[:, 1], -0.5, 0.5)
        )

    def assess(self, columns: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Each bump's logit, and the factor on its size."""
        scalars, size_factors = self.read_profiles(columns)
        return self.logits(scalars), size_factors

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
    """A shipped model by its name in SHIPPED, or a model file."""
    path = SHIPPED_MODELS / SHIPPED[str(which)] if str(which) in SHIPPED else Path(which)
    with reading_archive(path, FORMAT, FORMAT_VERSION) as (header, arrays):
        features = tuple(header["features"])
        parts = [
            _PARTS[kind](*(arrays[f"{n}.{each.name}"] for each in fields(_PARTS[kind])))
            for n, kind in enumerate(header["parts"])
        ]
        for part in parts:
            part.check(len(features))
        if arrays["scaling"].shape != (4, len(features)) or not all(
            np.isfinite(array).all() for array in arrays.values()
        ):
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
