"""Diagonal Gaussians, and the prior and posterior networks that produce them."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from rejoinder.model.layers import activation
from rejoinder.model.padded import Padded


class Gaussian(NamedTuple):
    """A diagonal Gaussian for each row."""

    mean: Tensor  # [rows, z size]
    log_variance: Tensor  # [rows, z size]

    @classmethod
    def from_joined(cls, parameters: Tensor) -> "Gaussian":
        """Split [rows, 2 * z size] into the means and the log-variances."""
        return cls(*parameters.float().chunk(2, dim=-1))

    def select(self, rows: Tensor) -> "Gaussian":
        return Gaussian(self.mean[rows], self.log_variance[rows])

    def sample(self, noise: Tensor | None = None) -> Tensor:
        """Draw z = μ + σ ε by reparameterisation (Dai et al., equation 4). `noise` is ε."""
        if noise is None:
            noise = torch.randn_like(self.mean)
        return self.mean + (self.log_variance / 2).exp() * noise

    def kl(self, other: "Gaussian") -> Tensor:
        """Return KL(self || other) for each row, in nats."""
        return self.kl_per_unit(other).sum(-1)

    def kl_per_unit(self, other: "Gaussian") -> Tensor:
        log_ratio = self.log_variance - other.log_variance
        return (log_ratio.exp() - log_ratio - 1 + (self.mean - other.mean) ** 2 / other.log_variance.exp()) / 2

    def log_ratio(self, other: "Gaussian", z: Tensor) -> Tensor:
        """Return the log of this density over the other's, at z."""
        ours = self.log_variance + (z - self.mean) ** 2 / self.log_variance.exp()
        theirs = other.log_variance + (z - other.mean) ** 2 / other.log_variance.exp()
        return (theirs - ours).sum(-1) / 2


class GaussianNetwork(nn.Sequential):
    """A prior or posterior network, which maps vectors of `width` in all to a Gaussian of `size`."""

    def __init__(self, width: int, size: int, hidden_layers: int) -> None:
        layers: list[nn.Module] = []
        for _ in range(hidden_layers):
            layers += [nn.Linear(width, width), activation()]
        super().__init__(*layers, nn.Linear(width, 2 * size))

    @property
    def output(self) -> nn.Linear:
        """The last layer, whose first half of rows gives the means."""
        return cast(nn.Linear, self[-1])

    def forward(self, *vectors: Tensor) -> Gaussian:
        return Gaussian.from_joined(super().forward(torch.cat(vectors, dim=-1)))


class TokenGaussians(nn.Module):
    """The prior and posterior of Sun et al. (equations 2 to 4).

    Each context token has a Gaussian, and they are mixed additively with weights 1/n. z is as wide as the states.
    """

    def __init__(self, width: int, first_gain: float) -> None:
        """`first_gain` sets the size of the posterior's first means, against noise of size 1."""
        super().__init__()
        self.prior_network = nn.Linear(width, 2 * width, bias=False)
        hidden = nn.Linear(width, width, bias=False)
        output = nn.Linear(width, 2 * width, bias=False)
        self.recognition_network = nn.Sequential(hidden, nn.Tanh(), output)
        # The prior starts as a standard normal, and the posterior with unit variance.
        nn.init.zeros_(self.prior_network.weight)
        nn.init.zeros_(output.weight)
        nn.init.normal_(output.weight[:width], std=first_gain / width**0.5)

    def prior(self, context_states: Tensor, contexts: Padded) -> Gaussian:
        """Return p(z | context) from the encoder's states, [contexts, length, width]."""
        return Gaussian.from_joined(contexts.mean(self.prior_network(context_states)))

    def posterior(self, pair_states: Tensor, contexts: Padded) -> Gaussian:
        """Return q(z | context, reply) from an encoding of both together. Only the context's positions are used."""
        context_states = pair_states[:, : contexts.ids.shape[1]]
        return Gaussian.from_joined(contexts.mean(self.recognition_network(context_states)))


class GaussianLatent(nn.Module):
    """The everyday system's z, which stands for a reply's wording.

    `before` and `after` are a causal model's states just before the reply and at its end, [replies, width] each.
    """

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.prior_network = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * size))
        self.recognition_network = nn.Sequential(nn.LayerNorm(2 * width), nn.Linear(2 * width, 2 * size))

    def prior(self, before: Tensor) -> Gaussian:
        return Gaussian.from_joined(self.prior_network(before))

    def posterior(self, before: Tensor, after: Tensor) -> Gaussian:
        return Gaussian.from_joined(self.recognition_network(torch.cat([before, after], dim=-1)))
