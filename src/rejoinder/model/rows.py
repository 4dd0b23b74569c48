"""Answering with systems whose latent changes the whole decoder, so that rows can share nothing but an encoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from rejoinder.model.interface import Distribution, Reading
from rejoinder.model.padded import Padded


class Decoder(ABC):
    @abstractmethod
    def logits(self) -> Tensor:
        """For each row's next token."""

    @abstractmethod
    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        """Keep these rows, which may repeat, and append a token to each."""


class SeparateRows(Reading):
    def __init__(
        self,
        contexts: Padded,
        start: Callable[[Tensor, Tensor, Tensor], Decoder],
        z_prior: Distribution | None = None,
        codes: int = 0,
    ) -> None:
        """`start` takes the arguments of `begin_at`. Any codes are equally likely."""
        self.contexts, self.start, self.z_prior = contexts, start, z_prior
        if codes:
            self.code_log_prior = torch.zeros(len(contexts.ids), codes, device=contexts.ids.device).log_softmax(-1)

    def begin_at(self, owners: Tensor, codes: Tensor, z: Tensor) -> None:
        self.decoder = self.start(owners, codes, z)

    def log_probs(self) -> tuple[Tensor, Tensor]:
        log_probs = self.decoder.logits().log_softmax(-1)
        return log_probs, log_probs

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.decoder.advance(rows, tokens)

    def fit(self, reply_vectors: Tensor) -> Tensor:
        return reply_vectors.new_zeros(len(self.contexts.ids), len(reply_vectors))
