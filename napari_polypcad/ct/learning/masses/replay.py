"""Show the network again, turned, the examples that it got most wrong."""

import numpy as np
from torch import Tensor

_KEPT, _FEWEST = 300, 150
_KEPT_AGAIN = 0.5
"""The chance that an example which was shown again may come once more."""
_LEAST_ERROR = 1e-4


class HardExamples:
    def __init__(self) -> None:
        self._errors: list[float] = []
        self._examples: list[Tensor] = []

    def keep(self, example: Tensor, error: float, is_new: bool, rng: np.random.Generator) -> None:
        """`example` is (planes, side, side, side). The oldest makes room."""
        if is_new or rng.random() < _KEPT_AGAIN:
            self._errors.append(error + _LEAST_ERROR)
            self._examples.append(example.half().cpu())
            del self._errors[:-_KEPT], self._examples[:-_KEPT]

    def take(self, count: int, rng: np.random.Generator) -> list[Tensor]:
        """Examples drawn by their squared error; none until there are enough to choose from."""
        taken = []
        for _ in range(count if len(self._examples) >= _FEWEST else 0):
            weights = np.square(self._errors)
            number = rng.choice(len(weights), p=weights / weights.sum())
            del self._errors[number]
            example = self._examples.pop(number).float().permute(0, *(1 + rng.permutation(3)).tolist())
            taken.append(example.flip([axis for axis in (1, 2, 3) if rng.random() < 0.5]))
        return taken
