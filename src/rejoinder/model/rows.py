"""Answering with systems whose latent changes the whole decoder, so that rows can share nothing but an encoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from rejoinder.model.interface import Reading
from rejoinder.model.padded import Padded


class Decoder(ABC):
    @abstractmethod
    def logits(self) -> Tensor:
        """For each row's next token."""

    @abstractmethod
    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        """Keep these rows, which may repeat, and append a token to each."""


class SeparateRows(Reading):
    def __init__(self, contexts: Padded, start: Callable[[Tensor, Tensor, Tensor], Decoder], codes: int = 0) -> None:
        """`start` takes the arguments of `begin`. Any codes are equally likely."""
        self.contexts, self.start = contexts, start
        if codes:
            self.code_log_prior = torch.zeros(len(contexts.ids), codes, device=contexts.ids.device).log_softmax(-1)

    def begin(self, owners: Tensor, codes: Tensor, noise: Tensor) -> None:
        self.decoder = self.start(owners, codes, noise)

    def log_probs(self) -> tuple[Tensor, Tensor]:
        log_probs = self.decoder.logits().log_softmax(-1)
        return log_probs, log_probs

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.decoder.advance(rows, tokens)

    def fit(self, reply_vectors: Tensor) -> Tensor:
        return reply_vectors.new_zeros(len(self.contexts.ids), len(reply_vectors))
