"""From text to a system's tokens, and rows of replies under latents that the caller chooses."""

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
    """Scrubbed and cut to length as in training."""
    recipe = model.config.recipe
    situation = ScrubbedContext(model, KeepList(recipe.privacy.keep), dialogue, reply)
    return Pair(model.context(situation.turns), model.tokenizer.encode(situation.reply)[: recipe.backbone.reply_tokens])


class ChosenLatents(TorchDecodingState):
    """For the decoding loop. A plan's `noise` is z itself, and a draft's probability is that under its latents."""

    @torch.inference_mode()
    def begin(self, owners: np.ndarray, codes: np.ndarray, noise: np.ndarray) -> None:
        self.inner.begin_at(*map(self._tensor, (owners, codes, noise)))

    def next_tokens(self) -> NextTokens:
        tokens = super().next_tokens()
        return tokens._replace(plain=tokens.steered)

    @torch.inference_mode()
    def prior_draws(self, owners: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The z that each row of noise stands for, under its context's prior. Empty rows without a z."""
        if (prior := self.inner.z_prior) is None:
            return noise
        return prior.select(self._tensor(owners)).sample(self._tensor(noise)).cpu().numpy()
