"""The Muon optimiser (Jordan et al. 2024), which gives every direction of a layer's step the same length.

PyTorch's own takes no convolutions, and computes in bfloat16, which most CPUs only emulate.
"""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_ITERATIONS, _COEFFICIENTS = 5, (3.4445, -4.775, 2.0315)
"""Of the paper's polynomial, which takes every singular value to about 1."""
_ADAM_STEP = 0.2
"""The root mean square of a typical step of AdamW, so that both take the same rates."""
_NARROWEST = 16


def is_matrix(weight: Tensor) -> bool:
    """Whether a weight has enough inputs and outputs for Muon."""
    return weight.ndim > 1 and min(len(weight), weight[0].numel()) >= _NARROWEST


def orthogonalised(matrix: Tensor) -> Tensor:
    """About the nearest matrix whose singular values are all 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _COEFFICIENTS
    matrix = matrix / (matrix.norm() + torch.finfo(matrix.dtype).tiny)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    """Each of its groups needs an `lr` and a `weight_decay`."""

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                step = orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                step *= _ADAM_STEP * max(step.shape) ** 0.5
                weight -= group["lr"] * (step.reshape(weight.shape) + group["weight_decay"] * weight)
