"""iVAE (Fang et al. 2019): a prior and a posterior that can only be sampled, held together by a critic."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from rejoinder.model.backbones.recurrent import RecurrentBackbone
from rejoinder.model.base import DecodingState, Evidence, Losses, System
from rejoinder.model.batch import Batch
from rejoinder.model.decoder import Decoder, SeparateRows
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
        self.backbone = backbone
        self.noise_size = size
        self.prior = Sampler(backbone.context_size, size)
        self.posterior = Sampler(backbone.context_size + backbone.turn_size, size)
        self.critic = Critic(size, backbone.context_size)  # it never sees the reply

    def networks(self) -> list[nn.Module]:
        return [self.backbone]

    def critic_weights(self) -> list[nn.Parameter]:
        return list(self.critic.parameters())

    def forward(self, batch: Batch) -> Losses:
        context_vectors, pair_vectors = self._encode(batch)
        nll = self.backbone.nll(batch.contexts, context_vectors, self.posterior(pair_vectors), batch.replies)
        # The critic's estimate trains the two samplers, and not the encoders beneath them.
        conditions = context_vectors.detach()
        posterior_z = self.posterior(pair_vectors.detach())
        prior_z = self.prior(conditions)
        kl = self.critic.estimate(posterior_z, prior_z, conditions)
        critic_loss = partial(self.critic.loss, posterior_z, prior_z, conditions)
        return Losses({"reply": nll, "kl": kl}, nll=nll + kl, critic=critic_loss)

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        """Without densities there are no importance weights, so the likelihood is taken under the prior's draws."""
        copies = pair.repeated(len(noise))
        context_vectors, pair_vectors = (vectors.expand(len(noise), -1) for vectors in self._encode(pair))

        def log_likelihood(z: Tensor) -> Tensor:
            return -self.backbone.nll(copies.contexts, context_vectors, z, copies.replies)[:, None]

        return Evidence(
            log_likelihood(self.prior(context_vectors, noise)),
            code_log_prior=noise.new_zeros(1),
            log_ratio=noise.new_zeros(len(noise)),
            kl=None,
            reconstruction=log_likelihood(self.posterior(pair_vectors, noise)),
        )

    def read(self, contexts: Padded) -> DecodingState:
        context_vectors = self.backbone.encode_contexts(contexts)

        def make_decoder(context_index: Tensor, _codes: Tensor, z: Tensor) -> Decoder:
            return self.backbone.decoder(contexts.select(context_index), context_vectors[context_index], z)

        return SeparateRows(contexts, make_decoder, self.prior.given(context_vectors))

    def infer(self, batch: Batch) -> Implicit:
        _, pair_vectors = self._encode(batch)
        return self.posterior.given(pair_vectors)

    def _encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return what the prior and the posterior are given: the context's vector, and that with the reply's."""
        context_vectors, reply_vectors = self.backbone.encode_together(batch.on_host.contexts, batch.on_host.replies)
        return context_vectors, torch.cat([context_vectors, reply_vectors], dim=-1)
