"""A KL divergence between two samplers, estimated by a critic (Fang et al. 2019)."""

import torch
from torch import Tensor, nn
from torch.func import functional_call

from rejoinder.model.activation import activation

_BOUND = 10.0  # on the critic's value, whose exponential must stay finite


class Critic(nn.Module):
    """1 + v(z_posterior, c) - exp v(z_prior, c). Its mean is at most the KL, and equals it for the best v."""

    def __init__(self, size: int, context_size: int) -> None:
        super().__init__()
        width = max(2 * size, 64)
        self.network = nn.Sequential(
            nn.Linear(size + context_size, width),
            activation(),
            nn.Linear(width, width),
            activation(),
            nn.Linear(width, 1),
        )

    def forward(self, posterior: Tensor, prior: Tensor, contexts: Tensor) -> Tensor:
        values = (self.network(torch.cat([z, contexts], -1))[:, 0].float() for z in (posterior, prior))
        on_posterior, on_prior = (_BOUND * (value / _BOUND).tanh() for value in values)
        return 1 + on_posterior - on_prior.exp()

    def estimate(self, posterior: Tensor, prior: Tensor, contexts: Tensor) -> Tensor:
        """For the samplers to lower. No gradient reaches the critic.

        A KL is never negative. A batch whose estimate is shows only that the critic lags, and counts as 0: samplers
        that chased such a fault would run away.
        """
        frozen = {name: weight.detach() for name, weight in self.named_parameters()}
        values = functional_call(self, frozen, (posterior, prior, contexts))
        return values * (values.mean() > 0)

    def loss(self, posterior: Tensor, prior: Tensor, contexts: Tensor) -> Tensor:
        """For the critic to lower. No gradient reaches anything else."""
        return -self(posterior.detach().float(), prior.detach().float(), contexts.detach().float()).mean()
