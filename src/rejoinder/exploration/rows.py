"""Tokenised pairs of a context and a reply, and decoding under latents that the caller chooses."""

from typing import NamedTuple

import numpy as np
import torch

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.engine.base import NextTokens
from rejoinder.engine.torch_engine import TorchDecodingState
from rejoinder.privacy.scrubbing import KeepList
from rejoinder.store.folder import Model
from rejoinder.suggest.situation import ScrubbedContext


class Pair(NamedTuple):
    context: list[int]
    reply: list[int]


def tokenised_pair(model: Model, dialogue: Dialogue, reply: str) -> Pair:
    """The pair is scrubbed and cut to length as in training."""
    recipe = model.config.recipe
    scrubbed = ScrubbedContext(model, KeepList(recipe.privacy.keep), dialogue, reply)
    return Pair(model.context(scrubbed.turns), model.tokenizer.encode(scrubbed.reply)[: recipe.backbone.reply_tokens])


class ChosenLatents(TorchDecodingState):
    """A decoding state that takes a row's `noise` as z itself, and scores each reply under its own latents."""

    @torch.inference_mode()
    def begin(self, context_index: np.ndarray, codes: np.ndarray, noise: np.ndarray) -> None:
        self.inner.begin_at(self._tensor(context_index), self._tensor(codes), self._tensor(noise))

    def next_tokens(self) -> NextTokens:
        tokens = super().next_tokens()
        return tokens._replace(plain=tokens.steered)

    @torch.inference_mode()
    def prior_draws(self, context_index: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Turn each row of noise into a z from its context's prior. Without a z, the rows are empty."""
        prior = self.inner.z_prior
        if prior is None:
            return noise
        return prior.select(self._tensor(context_index)).sample(self._tensor(noise)).cpu().numpy()
