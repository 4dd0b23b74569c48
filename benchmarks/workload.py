"""What every engine is asked: eight candidates of 16 tokens for a conversation of 100."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rejoinder import Responder
from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.errors import RejoinderError
from rejoinder.readers import read_dialogues
from rejoinder.suggest.types import Request

CONTEXT_TOKENS, CANDIDATES, REPLY_TOKENS = 100, 8, 16


class Workload:
    def __init__(self, folder: Path, data: Path) -> None:
        sources = {
            "reply.codes": CANDIDATES // 2,
            "reply.samples": CANDIDATES // 2,
            "reply.stock": 0,
            "reply.memory": False,
        }
        self.responder = Responder.load(folder, sources)
        self.model, self.settings, proposer = self.responder.model, self.responder.settings, self.responder._generator
        self.engine = proposer.engine
        never_ending = np.append(proposer.rules.banned, proposer.rules.end)
        proposer.rules = replace(proposer.rules, banned=never_ending, most_tokens=REPLY_TOKENS)
        sided = map(self.responder.with_sides, read_dialogues([data]))
        self.dialogues = [d for d in sided if CONTEXT_TOKENS <= len(self._read(d)) <= 1.3 * CONTEXT_TOKENS]
        if not self.dialogues:
            raise RejoinderError(f"{data} has no conversation of a little over {CONTEXT_TOKENS} tokens.")

    def dialogue(self, number: int) -> Dialogue:
        return self.dialogues[number % len(self.dialogues)]

    def context(self, number: int) -> list[int]:
        return _cut(self._read(self.dialogue(number)))

    def answer(self, number: int) -> None:
        """From text to three chosen replies. The context is cut to size, and no candidate may stop early."""
        (question,) = self.responder.begin([self.dialogue(number)], Request(always=True))
        job = replace(question.job, context=_cut(question.job.context), raw=True)
        self.responder.finish([replace(question, job=job)])

    def _read(self, dialogue: Dialogue) -> list[int]:
        return self.responder.context(self.responder.situation(dialogue).turns)


def _cut(context: Sequence[int]) -> list[int]:
    return [context[0], *context[1 - CONTEXT_TOKENS :]]
