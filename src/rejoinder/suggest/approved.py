"""A team's list of approved replies, which the model ranks and never rewrites."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from rejoinder.corpus.dialogue import USER, Dialogue, Turn
from rejoinder.corpus.privacy.scrubbing import KeepList
from rejoinder.errors import RejoinderError
from rejoinder.store.folder import Model
from rejoinder.suggest.candidates import Proposer, Stock
from rejoinder.suggest.pool import Candidate
from rejoinder.suggest.situation import Situation

SHORTLIST = 32  # replies that get their likelihood computed, for each conversation
MOST_APPROVED = 20_000
_ALIKE = 4  # of the replies that the model reads as one, the most that are considered
_TEMPERATURE = 1.5  # a model underrates wordings that it has not met
_FLOOR = 0.01  # so that the least likely of a shortlist is still offered before nothing


class Approved:
    def __init__(self, replies: Sequence[str], model: Model, proposer: Proposer, keep: KeepList) -> None:
        if not 0 < len(replies) <= MOST_APPROVED:
            raise RejoinderError(f"The list of approved replies must have from 1 to {MOST_APPROVED:,} usable entries.")
        nothing = Dialogue((Turn(USER, ""),))
        read_as = [Situation(model, keep, nothing, reply).reply for reply in replies]
        self.stock = proposer.stock_of({text: model.stock.get(text, 1) for text in read_as})
        written = dict(zip(self.stock.texts, map(model.tokenizer.decode, self.stock.tokens), strict=True))
        self._entries = list(zip(read_as, replies, strict=True))
        self._originals = defaultdict[str, list[str]](list)  # replies that differ only in a private value read alike
        for text, reply in self._entries:
            self._originals[written[text]].append(reply)

    def beginning(self, prefix: str) -> Stock:
        wanted = {text for text, reply in self._entries if _begins(reply, prefix)}
        rows = [row for row, text in enumerate(self.stock.texts) if text in wanted]
        texts, tokens = [self.stock.texts[row] for row in rows], [self.stock.tokens[row] for row in rows]
        return Stock(texts, tokens, self.stock.log_uses[rows], self.stock.vectors[rows])

    def shown(self, candidates: list[Candidate], situation: Situation, prefix: str) -> list[Candidate]:
        """As the list spells them, and with all probability shared among them."""
        tempered = np.array([candidate.log_prob for candidate in candidates]) / _TEMPERATURE
        shares = (1 - _FLOOR) * np.exp(tempered - np.logaddexp.reduce(tempered)) if candidates else tempered
        return [
            replace(candidate, text=situation.fill(reply), log_prob=math.log(share + _FLOOR / len(candidates)))
            for candidate, share in zip(candidates, shares, strict=True)
            for reply in islice((each for each in self._originals[candidate.text] if _begins(each, prefix)), _ALIKE)
        ]


def _begins(reply: str, prefix: str) -> bool:
    return reply.casefold().startswith(prefix.casefold())
