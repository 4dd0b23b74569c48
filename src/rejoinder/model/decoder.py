"""Decoding for systems whose latent changes the whole decoder, so that rows share only the context's encoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from rejoinder.model.base import DecodingState, Distribution
from rejoinder.model.padded import Padded


class Decoder(ABC):
    """Rows of replies that are being written, each with its own cache."""

    @abstractmethod
    def logits(self) -> Tensor:
        """Return the logits of the next token, [rows, vocabulary]."""

    @abstractmethod
    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        """Keep these rows, which may repeat, and append a token to each."""


class SeparateRows(DecodingState):
    """A decoding state that makes a new `Decoder` whenever rows begin."""

    def __init__(
        self,
        contexts: Padded,
        make_decoder: Callable[[Tensor, Tensor, Tensor], Decoder],
        z_prior: Distribution | None = None,
        codes: int = 0,
    ) -> None:
        """`make_decoder` takes the arguments of `begin_at`. The codes, if there are any, are equally likely."""
        self.contexts = contexts
        self.make_decoder = make_decoder
        self.z_prior = z_prior
        if codes:
            self.code_log_prior = torch.zeros(len(contexts.ids), codes, device=contexts.ids.device).log_softmax(-1)

    def begin_at(self, context_index: Tensor, codes: Tensor, z: Tensor) -> None:
        self.decoder = self.make_decoder(context_index, codes, z)

    def log_probs(self) -> tuple[Tensor, Tensor]:
        log_probs = self.decoder.logits().log_softmax(-1)
        return log_probs, log_probs

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.decoder.advance(rows, tokens)

    def fit(self, reply_vectors: Tensor) -> Tensor:
        return reply_vectors.new_zeros(len(self.contexts.ids), len(reply_vectors))
