"""Muon (Jordan et al. 2024) in fp32. torch's own orthogonalises in bf16, which many CPUs can only emulate."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_QUINTIC = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self.found_inf = torch.zeros(())  # 1 skips a step, as in torch's fused optimisers

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        is_skipped = self.found_inf.bool()
        for group in self.param_groups:
            for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
                velocity = self.state[matrix].setdefault("velocity", torch.zeros_like(matrix))
                gradient = torch.where(is_skipped, velocity, matrix.grad)
                velocity.lerp_(gradient, 1 - _MOMENTUM)
                direction = orthogonalise(gradient.lerp(velocity, _MOMENTUM))
                tallness = max(1.0, matrix.shape[0] / matrix.shape[1])
                change = direction.mul_(tallness**0.5).add_(matrix, alpha=group["weight_decay"])
                matrix.sub_(change.masked_fill_(is_skipped, 0), alpha=group["lr"])


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1 by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
