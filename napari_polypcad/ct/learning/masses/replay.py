"""Show the network again, turned, the examples that it got most wrong."""

import numpy as np

from napari_polypcad.ct.learning.masses.crops import Example

_KEPT, _FEWEST = 300, 150
_KEPT_AGAIN = 0.5
"""The chance that an example which was shown again may come once more."""
_LEAST_ERROR = 1e-4


class HardExamples:
    def __init__(self) -> None:
        self._errors: list[float] = []
        self._examples: list[Example] = []

    def keep(self, example: Example, error: float, is_new: bool, rng: np.random.Generator) -> None:
        """The oldest makes room."""
        if is_new or rng.random() < _KEPT_AGAIN:
            self._errors.append(error + _LEAST_ERROR)
            self._examples.append(example)
            del self._errors[:-_KEPT], self._examples[:-_KEPT]

    def take(self, count: int, rng: np.random.Generator) -> list[Example]:
        """Examples drawn by their squared error; none until there are enough to choose from."""
        taken = []
        for _ in range(count if len(self._examples) >= _FEWEST else 0):
            weights = np.square(self._errors)
            number = rng.choice(len(weights), p=weights / weights.sum())
            del self._errors[number]
            taken.append(self._examples.pop(number).turned(rng))
        return taken
