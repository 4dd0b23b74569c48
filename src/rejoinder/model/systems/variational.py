"""What conditional VAEs with one Gaussian latent have in common: the ELBO (Dai et al., equation 5)."""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from rejoinder.model.base import Evidence, Losses, System
from rejoinder.model.batch import Batch
from rejoinder.model.latents.gaussian import Gaussian


class Encoded(NamedTuple):
    prior: Gaussian  # p(z | context)
    posterior: Gaussian  # q(z | context, reply)
    states: tuple[Tensor, ...]  # whatever else the system's losses need, each with a row per reply


class VariationalSystem(System):
    @abstractmethod
    def encode(self, batch: Batch) -> Encoded: ...

    @abstractmethod
    def nll(self, batch: Batch, states: tuple[Tensor, ...], z: Tensor) -> Tensor:
        """Return -log p(reply | context, z) for each reply. `states` are those that `encode` gave."""

    def further_terms(self, batch: Batch, encoded: Encoded, z: Tensor) -> dict[str, Tensor]:
        """Return the system's loss terms beside the ELBO's two. `z` is the posterior's draw."""
        return {}

    def forward(self, batch: Batch) -> Losses:
        encoded = self.encode(batch)
        noise = batch.sample_noise(torch.randn, encoded.posterior.mean.shape[1])
        z = encoded.posterior.sample(noise)
        kl = encoded.posterior.kl(encoded.prior)
        nll = self.nll(batch, encoded.states, z)
        return Losses({"reply": nll, "kl": kl} | self.further_terms(batch, encoded, z), nll=nll + kl)

    def infer(self, batch: Batch) -> Gaussian:
        return self.encode(batch).posterior

    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        prior, posterior, states = self.encode(pair)
        z = posterior.sample(noise[:, : posterior.mean.shape[1]])
        states_per_draw = tuple(state.repeat_interleave(len(z), 0) for state in states)
        nll = self.nll(pair.repeated(len(z)), states_per_draw, z)
        return Evidence.with_gaussian(-nll[:, None], prior, posterior, z)
