"""What training, decoding and evaluation ask of every system."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rejoinder.model.batch import Batch, Padded


@dataclass(frozen=True)
class Losses:
    """Unweighted, in nats per reply. Weights and annealing belong to the trainer."""

    terms: dict[str, Tensor]
    nll: Tensor  # the negative log-likelihood or a bound on it, for validation
    codes: Tensor | None = None  # the code that each reply trained


@dataclass(frozen=True)
class Evidence:
    """One reply scored under S posterior draws and K codes. Without that latent, S or K is 1."""

    log_likelihood: Tensor  # [S, K]  log p(reply | context, z, code)
    code_log_prior: Tensor  # [K]
    log_ratio: Tensor  # [S]  log p(z | context) - log q(z | context, reply)
    kl: Tensor  # []


class Reading(ABC):
    """Contexts that have been read once, and rows of replies being written to them a token at a time."""

    code_log_prior: Tensor | None = None  # [contexts, K]

    @abstractmethod
    def begin(self, owners: Tensor, codes: Tensor, noise: Tensor) -> None:
        """Start afresh with these rows: each one's context (ascending), its code, and standard normal noise for z."""

    @abstractmethod
    def log_probs(self) -> tuple[Tensor, Tensor]:
        """Each row's next token under its latent, and the distribution by which candidates are compared."""

    @abstractmethod
    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        """Keep these rows, which may repeat, and append a token to each."""

    @abstractmethod
    def fit(self, reply_vectors: Tensor) -> Tensor:
        """[contexts, replies]: how well each reply suits each context, on the system's own scale."""


class System(nn.Module, ABC):
    backbone: nn.Module
    code_count = 0
    noise_size = 0
    needs_code = False  # True where the decoder was never trained without one

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def forward(self, batch: Batch) -> Losses: ...

    @abstractmethod
    def read(self, contexts: Padded) -> Reading: ...

    @abstractmethod
    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        """Score a batch of one reply, with a row of standard normal noise for each posterior draw."""

    @abstractmethod
    def encode_replies(self, replies: Padded) -> Tensor:
        """A vector per reply that does not depend on any context."""

    def recognise(self, reply_vectors: Tensor) -> Tensor | None:
        """The code of each reply, where the system can tell it from the reply alone."""
        return None

    def intents(self) -> Tensor | None:
        """For each code, the group of codes that do the same thing in other words."""
        return None
