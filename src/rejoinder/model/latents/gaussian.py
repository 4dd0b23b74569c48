"""Diagonal Gaussians, and the prior and posterior networks that produce them."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from rejoinder.model.layers import activation
from rejoinder.model.padded import Padded

_FIRST_GAIN = 4.0  # of a posterior's mean. A decoder never learns to read a z that begins as noise alone


class Gaussian(NamedTuple):
    mean: Tensor
    log_variance: Tensor

    @classmethod
    def from_joined(cls, parameters: Tensor) -> "Gaussian":
        return cls(*parameters.float().chunk(2, dim=-1))

    def select(self, rows: Tensor) -> "Gaussian":
        return Gaussian(self.mean[rows], self.log_variance[rows])

    def sample(self, noise: Tensor | None = None) -> Tensor:
        return self.mean + (self.log_variance / 2).exp() * (torch.randn_like(self.mean) if noise is None else noise)

    def kl(self, other: "Gaussian") -> Tensor:
        return self.kl_per_unit(other).sum(-1)

    def kl_per_unit(self, other: "Gaussian") -> Tensor:
        log_ratio = self.log_variance - other.log_variance
        return (log_ratio.exp() - log_ratio - 1 + (self.mean - other.mean) ** 2 / other.log_variance.exp()) / 2

    def log_ratio(self, other: "Gaussian", z: Tensor) -> Tensor:
        """The log of this density over the other's, at z."""
        ours, theirs = (g.log_variance + (z - g.mean) ** 2 / g.log_variance.exp() for g in (self, other))
        return (theirs - ours).sum(-1) / 2


class GaussianNetwork(nn.Sequential):
    """From a vector to a Gaussian, through this many hidden layers."""

    def __init__(self, width: int, size: int, hidden_layers: int) -> None:
        hidden = (layer for _ in range(hidden_layers) for layer in (nn.Linear(width, width), activation()))
        super().__init__(*hidden, nn.Linear(width, 2 * size))

    @property
    def output(self) -> nn.Linear:
        """The last layer, whose first half of rows gives the means."""
        return cast(nn.Linear, self[-1])

    def forward(self, *vectors: Tensor) -> Gaussian:
        return Gaussian.from_joined(super().forward(torch.cat(vectors, dim=-1)))


class TokenGaussians(nn.Module):
    """Sun et al., equations 2 to 4: a Gaussian per context token, mixed additively with weights 1/n."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.prior_network = nn.Linear(width, 2 * width, bias=False)
        hidden, output = nn.Linear(width, width, bias=False), nn.Linear(width, 2 * width, bias=False)
        self.recognition_network = nn.Sequential(hidden, nn.Tanh(), output)
        for layer in (self.prior_network, output):  # variances start at 1
            nn.init.zeros_(layer.weight)
        nn.init.normal_(output.weight[:width], std=_FIRST_GAIN / width**0.5)

    def prior(self, context_states: Tensor, contexts: Padded) -> Gaussian:
        return Gaussian.from_joined(contexts.mean(self.prior_network(context_states)))

    def posterior(self, pair_states: Tensor, contexts: Padded) -> Gaussian:
        """From an encoding of context and reply together, of which only the context's positions are used."""
        return Gaussian.from_joined(contexts.mean(self.recognition_network(pair_states[:, : contexts.ids.shape[1]])))


class GaussianLatent(nn.Module):
    """A Gaussian for how a reply is worded, from a causal model's states before and after the reply."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.prior_network = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * size))
        self.recognition_network = nn.Sequential(nn.LayerNorm(2 * width), nn.Linear(2 * width, 2 * size))

    def prior(self, before: Tensor) -> Gaussian:
        return Gaussian.from_joined(self.prior_network(before))

    def posterior(self, before: Tensor, after: Tensor) -> Gaussian:
        return Gaussian.from_joined(self.recognition_network(torch.cat([before, after], dim=-1)))
