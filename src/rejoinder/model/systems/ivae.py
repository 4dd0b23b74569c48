"""iVAE (Fang et al. 2019): a prior and a posterior that can only be sampled, held together by a critic."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from rejoinder.model.backbones.recurrent import RecurrentBackbone
from rejoinder.model.base import Decoder, DecodingState, Evidence, Losses, SeparateRows, System
from rejoinder.model.batch import Batch
from rejoinder.model.latents.gaussian import Gaussian, GaussianNetwork
from rejoinder.model.layers import activation
from rejoinder.model.losses import Critic
from rejoinder.model.padded import Padded


class Implicit(NamedTuple):
    """A distribution that can be sampled, and has no density."""

    source: Gaussian
    network: nn.Module

    def select(self, rows: Tensor) -> "Implicit":
        return Implicit(self.source.select(rows), self.network)

    def sample(self, noise: Tensor | None = None) -> Tensor:
        z = self.network(self.source.sample(noise))
        return layer_norm(z, z.shape[-1:])  # bounded, so that the two samplers cannot outrun the critic


class Sampler(nn.Module):
    """A conditional Gaussian draw, passed through three layers."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.gaussian = GaussianNetwork(width, size, hidden_layers=1)
        self.network = nn.Sequential(
            nn.Linear(size, size), activation(), nn.Linear(size, size), activation(), nn.Linear(size, size)
        )

    def forward(self, conditions: Tensor, noise: Tensor | None = None) -> Tensor:
        return self.given(conditions).sample(noise)

    def given(self, conditions: Tensor) -> Implicit:
        return Implicit(self.gaussian(conditions), self.network)


class IvaeSystem(System):
    def __init__(self, backbone: RecurrentBackbone, size: int) -> None:
        super().__init__()
        self.backbone, self.noise_size = backbone, size
        self.prior = Sampler(backbone.context_size, size)
        self.posterior = Sampler(backbone.context_size + backbone.turn_size, size)
        self.critic = Critic(size, backbone.context_size)  # it never sees the reply

    def networks(self) -> list[nn.Module]:
        return [self.backbone]

    def critic_weights(self) -> list[nn.Parameter]:
        return list(self.critic.parameters())

    def forward(self, batch: Batch) -> Losses:
        contexts, pairs = self._encode(batch)
        nll = self.backbone.nll(batch.contexts, contexts, self.posterior(pairs), batch.replies)
        # The critic's verdict trains the two samplers, and not the encoders beneath them.
        draws = self.posterior(pairs.detach()), self.prior(contexts.detach()), contexts.detach()
        kl = self.critic.estimate(*draws)
        return Losses({"reply": nll, "kl": kl}, nll=nll + kl, critic=partial(self.critic.loss, *draws))

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        draws = pair.repeated(len(noise))
        contexts, pairs = (vectors.expand(len(noise), -1) for vectors in self._encode(pair))
        by_prior, by_posterior = (
            -self.backbone.nll(draws.contexts, contexts, z, draws.replies)[:, None]
            for z in (self.prior(contexts, noise), self.posterior(pairs, noise))
        )
        return Evidence(by_prior, noise.new_zeros(1), noise.new_zeros(len(noise)), None, reconstruction=by_posterior)

    def read(self, contexts: Padded) -> DecodingState:
        summaries = self.backbone.summarise(contexts)

        def start(owners: Tensor, _codes: Tensor, z: Tensor) -> Decoder:
            return self.backbone.decoder(contexts.select(owners), summaries[owners], z)

        return SeparateRows(contexts, start, self.prior.given(summaries))

    def infer(self, batch: Batch) -> Implicit:
        return self.posterior.given(self._encode(batch)[1])

    def _encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        contexts, replies = self.backbone.summarise_with(batch.on_host.contexts, batch.on_host.replies)
        return contexts, torch.cat([contexts, replies], dim=-1)
