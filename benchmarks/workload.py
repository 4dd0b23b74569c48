"""What every engine is asked: eight candidates of 16 tokens, for a conversation of a fixed length."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import nn

from rejoinder import Responder
from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import NETWORK
from rejoinder.readers import read_dialogues
from rejoinder.suggest.candidates import Job
from rejoinder.suggest.types import Request

CANDIDATES = 8
REPLY_TOKENS = 16
_MAX_EXCESS = 1.3  # a conversation may be this many times the wanted length before it is cut
_SETTINGS = {"reply.codes": CANDIDATES // 2, "reply.samples": CANDIDATES // 2, "reply.stock": 0, "reply.memory": False}


class Workload:
    def __init__(self, folder: Path, data: Path, context_tokens: int) -> None:
        self.context_tokens = context_tokens
        self.responder = Responder.load(folder, _SETTINGS)
        self.model = self.responder.model
        self.settings = self.responder.settings
        generator = self.responder._generator
        self.engine = generator.engine
        # With the end token banned, every candidate has the full length.
        banned = np.append(generator.rules.banned, generator.rules.end)
        generator.rules = replace(generator.rules, banned=banned, max_tokens=REPLY_TOKENS)

        self.dialogues = [
            dialogue
            for dialogue in map(self.responder.with_sides, read_dialogues([data]))
            if context_tokens <= len(self._tokens(dialogue)) <= _MAX_EXCESS * context_tokens
        ]
        if not self.dialogues:
            raise RejoinderError(f"{data} has no conversation of a little over {context_tokens} tokens.")
        self._contexts = [self._cut(self._tokens(dialogue)) for dialogue in self.dialogues]

    @property
    def network(self) -> nn.Module:
        """The backbone's stock transformers model."""
        return self.model.system.get_submodule(NETWORK)

    def dialogue(self, number: int) -> Dialogue:
        return self.dialogues[number % len(self.dialogues)]

    def context(self, number: int) -> list[int]:
        return self._contexts[number % len(self._contexts)]

    def answer(self, number: int) -> None:
        """Go from text to three chosen replies. The context is cut to size, and no candidate may stop early."""
        (question,) = self.responder.begin([self.dialogue(number)], Request(always=True))
        self.responder.finish([replace(question, job=self._job(number))])

    def write(self, number: int) -> None:
        """Do only what the peers do, which is to write the candidates, and score them too."""
        self.responder._generator.propose([self._job(number)])

    def _job(self, number: int) -> Job:
        return Job(self.context(number), self.settings, seed=number, raw=True)

    def _tokens(self, dialogue: Dialogue) -> list[int]:
        return self.model.context(self.responder.situation(dialogue).turns)

    def _cut(self, context: Sequence[int]) -> list[int]:
        """Keep the start token and the newest others."""
        return [context[0], *context[1 - self.context_tokens :]]
