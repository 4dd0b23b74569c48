"""Which optimiser trains which weights, and how fast."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from rejoinder.model.base import Trainable
from rejoinder.recipes.settings import TrainingSettings

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the coefficients of its quintic polynomial


class Muon(Optimizer):
    """Muon (Jordan et al. 2024) in fp32. torch's own orthogonalises in bf16, which many CPUs can only emulate."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self.found_inf = torch.zeros(())  # 1 skips a step, as in torch's fused optimisers

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        is_skipped = self.found_inf.bool()
        for group in self.param_groups:
            for matrix in group["params"]:
                if matrix.grad is None:
                    continue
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
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


def build_optimisers(system: Trainable, settings: TrainingSettings) -> list[Optimizer]:
    """A critic's optimiser comes last. Each parameter group remembers its full rate as `peak_lr`."""
    networks = nn.ModuleList(system.networks())
    critic = system.critic_weights()
    backbone = [weight for weight in networks.parameters() if weight.requires_grad]
    matrices = []
    if settings.matrix_learning_rate:
        embeddings = {module.weight for module in networks.modules() if isinstance(module, nn.Embedding)}
        matrices = [weight for weight in backbone if weight.ndim == 2 and weight not in embeddings]
    in_matrices = set(matrices)
    placed = {*backbone, *critic}
    others = [weight for weight in system.parameters() if weight.requires_grad and weight not in placed]
    groups = [
        {"params": [weight for weight in backbone if weight not in in_matrices], "lr": settings.learning_rate},
        {"params": others, "lr": settings.latent_learning_rate},
    ]
    optimisers: list[Optimizer] = [AdamW(groups, betas=(0.9, 0.98), weight_decay=settings.weight_decay, fused=True)]
    if matrices:
        optimisers.append(Muon(matrices, settings.matrix_learning_rate, settings.weight_decay))
    if critic:
        optimisers.append(AdamW(critic, settings.latent_learning_rate, betas=(0.5, 0.98), fused=True))
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["peak_lr"] = group["lr"]
    return optimisers
