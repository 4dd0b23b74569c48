"""What training, decoding and evaluation ask of every system."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from rejoinder.model.batch import Batch
from rejoinder.model.latents.gaussian import Gaussian
from rejoinder.model.padded import Padded


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class Losses:
    """A batch's loss terms by name, unweighted and in nats. Weights and annealing belong to the trainer."""

    terms: dict[str, Tensor]  # [replies] each
    nll: Tensor | None = None  # [replies]: the negative log-likelihood or a bound on it, for validation
    codes: Tensor | None = None  # [replies]: the code that each reply trained
    critic: Callable[[], Tensor] | None = None  # computes the loss of an adversary, which has its own optimiser


@dataclass(frozen=True)
class Evidence:
    """One reply scored under S posterior draws of z and K codes. Without that latent, S or K is 1."""

    log_likelihood: Tensor  # [S, K]: log p(reply | context, z, code)
    code_log_prior: Tensor  # [K]
    log_ratio: Tensor  # [S]: log p(z | context) - log q(z | context, reply)
    kl: Tensor | None  # a scalar, or None for a z without a density, whose draws then come from the prior
    means: tuple[Tensor, Tensor] | None = None  # [z size] each: the posterior's mean and the prior's
    reconstruction: Tensor | None = None  # [S, K]: under posterior draws, if `log_likelihood` is under the prior's

    @classmethod
    def without_z(cls, log_likelihood: Tensor, code_log_prior: Tensor | None = None) -> Self:
        """Without `code_log_prior`, the codes are equally likely."""
        if code_log_prior is None:
            code_log_prior = _uniform_code_prior(log_likelihood)
        return cls(log_likelihood, code_log_prior, log_likelihood.new_zeros(1), kl=log_likelihood.new_zeros(()))

    @classmethod
    def with_gaussian(
        cls,
        log_likelihood: Tensor,
        prior: Gaussian,
        posterior: Gaussian,
        z: Tensor,
        code_log_prior: Tensor | None = None,
    ) -> Self:
        """The two Gaussians have one row each, and `z` holds the posterior's S draws."""
        return cls(
            log_likelihood,
            _uniform_code_prior(log_likelihood) if code_log_prior is None else code_log_prior,
            log_ratio=prior.log_ratio(posterior, z),
            kl=posterior.kl(prior)[0],
            means=(posterior.mean[0], prior.mean[0]),
        )


def _uniform_code_prior(log_likelihood: Tensor) -> Tensor:
    return torch.zeros_like(log_likelihood[0]).log_softmax(0)


class Distribution(Protocol):
    """A distribution over z, with a row for each context or pair. Most are Gaussians."""

    def select(self, rows: Tensor) -> "Distribution": ...

    def sample(self, noise: Tensor) -> Tensor:
        """Turn standard normal noise into z. Both are [rows, z size]."""


class DecodingState(ABC):
    """Contexts that have been read once, and rows of replies that are being written to them a token at a time."""

    code_log_prior: Tensor | None = None  # [contexts, K]
    z_prior: Distribution | None = None

    def begin(self, context_index: Tensor, codes: Tensor, noise: Tensor) -> None:
        """Start new rows, each with a context, a code and standard normal noise for a draw from z's prior.

        `context_index` gives each row's context, and must ascend.
        """
        z = noise if self.z_prior is None else self.z_prior.select(context_index).sample(noise)
        self.begin_at(context_index, codes, z)

    @abstractmethod
    def begin_at(self, context_index: Tensor, codes: Tensor, z: Tensor) -> None:
        """Start new rows as `begin` does, from z itself."""

    @abstractmethod
    def log_probs(self) -> tuple[Tensor, Tensor]:
        """Return two distributions of the next token, [rows, vocabulary] each.

        The first is under the row's latents, and the second is the one by which candidates are compared.
        """

    def fit_so_far(self) -> Tensor | None:
        """Return the fit head's output for each row if its reply ended here, or None without that head."""
        return None

    @abstractmethod
    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        """Keep these rows, which may repeat, and append a token to each."""

    @abstractmethod
    def fit(self, reply_vectors: Tensor) -> Tensor:
        """Score how well each reply suits each context, as [contexts, replies] on the system's own scale."""

    def fit_to(self, context_index: int, replies: Padded, reply_vectors: Tensor) -> Tensor:
        """Score the replies against one context. Some systems read the replies themselves for this."""
        return self.fit(reply_vectors)[context_index]

    def contrastive_scores(self, replies: Padded) -> Tensor | None:
        """Return the logits of the contrastive loss, [contexts, replies], or None without that loss."""
        return None


class Trainable(nn.Module, ABC):
    """What the training loop takes: a system, or something that is learned on the way to one."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def forward(self, batch: Batch) -> Losses: ...

    def networks(self) -> list[nn.Module]:
        """Return the parts that train at the backbone's rate, and that a base model's adapters go on."""
        return list(_outermost_networks(self))

    def critic_weights(self) -> list[nn.Parameter]:
        return []


def _outermost_networks(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        if isinstance(child, PreTrainedModel):
            yield child
        elif isinstance(child, Trainable):
            yield from child.networks()
        else:
            yield from _outermost_networks(child)


class System(Trainable):
    """A dialogue model, which can be trained, can score a reply and can write one."""

    code_count = 0  # K, or 0 without codes
    noise_size = 0  # the size of z, or 0 without one
    needs_code = False  # True if the decoder was never trained without a code
    has_z_per_token = False  # if so, z is given in units of each token's prior, which depends on the tokens before

    @abstractmethod
    def read(self, contexts: Padded) -> DecodingState:
        """Encode the contexts and compute their priors, ready for decoding."""

    @abstractmethod
    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        """Score a batch of one reply. `noise` is [S, z size], standard normal."""

    def infer(self, batch: Batch) -> Distribution:
        """Return the posterior q(z | context, reply). Only a system with a z has one."""
        raise NotImplementedError

    def encode_replies(self, replies: Padded) -> Tensor:
        """Return a vector for each reply that depends on no context. It is empty if the system has none."""
        return torch.zeros(len(replies.ids), 0, device=self.device)

    def recognise(self, reply_vectors: Tensor) -> Tensor | None:
        """Return each reply's code, or None if the system cannot tell it from the reply alone."""
        return None

    def intents(self) -> Tensor | None:
        """Return each code's intent: the number of a group of codes that do the same thing in other words."""
        return None
