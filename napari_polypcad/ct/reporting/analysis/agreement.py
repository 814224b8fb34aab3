"""How far two readers agree, beyond what chance would give."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from sklearn.metrics import cohen_kappa_score


@dataclass(frozen=True)
class Agreement:
    readers: tuple[str, str]
    rated: int
    """How many things both rated."""
    agreed: int
    kappa: float | None
    """Cohen's: 1 is full agreement and 0 is chance. None if both only ever gave one and the same rating."""


class Ratings:
    """Counts, for each two readers, how often each pair of ratings was given."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], Counter[tuple[str, str]]] = defaultdict(Counter)

    def add(self, by_reader: Mapping[str, str]) -> None:
        """The ratings of one thing."""
        for first, second in itertools.combinations(sorted(by_reader), 2):
            self._counts[first, second][str(by_reader[first]), str(by_reader[second])] += 1

    def agreements(self) -> list[Agreement]:
        agreements = []
        for readers, counts in sorted(self._counts.items()):
            firsts, seconds = zip(*counts, strict=True)
            varies = len({*firsts, *seconds}) > 1
            kappa = float(cohen_kappa_score(firsts, seconds, sample_weight=list(counts.values()))) if varies else None
            agreed = sum(count for (first, second), count in counts.items() if first == second)
            agreements.append(Agreement(readers, counts.total(), agreed, kappa))
        return agreements
