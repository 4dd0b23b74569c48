"""A team's list of approved replies, which the model ranks and never rewrites."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from rejoinder.corpus.dialogue import USER, Dialogue, Turn
from rejoinder.corpus.privacy.placeholders import (
    ADDRESS,
    DATE,
    EMAIL,
    LINK,
    NAME,
    NUMBER,
    PHONE,
    PRICE,
    TIME,
    WORD,
    placeholder,
)
from rejoinder.corpus.privacy.scrubbing import KeepList
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import NO_CODE
from rejoinder.store.folder import Model
from rejoinder.suggest.candidates import Proposer, Stock
from rejoinder.suggest.pool import Candidate
from rejoinder.suggest.situation import Situation
from rejoinder.suggest.wording import WordIndex

SHORTLIST = 32  # replies that get their likelihood computed, for each conversation
MOST_APPROVED = 20_000
_ALIKE = 4  # of the replies that the model reads as one, the most that are considered
_TEMPERATURE = 1.5  # a model underrates wordings that it has not met
_FLOOR = 0.01  # so that the least likely of a shortlist is still offered before nothing
_BY_WORDS = 8  # replies that join the shortlist for their words
_WORD_TRUST = 0.9  # the most of the probability that goes by words
_CLEARLY_ALIKE = 0.15  # the cosine from which words are trusted that far
_SHARPNESS = 3

# A helpdesk's variable, such as {{ticket.requester.first_name}}, and the blank that its last telling word calls for.
_VARIABLE = re.compile(r"\{\{\{?([^{}]{0,200})\}\}\}?")
_VARIABLE_KINDS = {
    "name": NAME, "firstname": NAME, "email": EMAIL, "phone": PHONE, "address": ADDRESS, "url": LINK, "link": LINK,
    "id": NUMBER, "number": NUMBER, "date": DATE, "time": TIME, "price": PRICE, "amount": PRICE, "total": PRICE,
}  # fmt: skip
_CUSTOMERS_FIRST_NAME = re.compile(r"(?:(?:ticket )?(?:requester|customer|contact|recipient|client) )?first ?name")


class Approved:
    def __init__(self, replies: Sequence[str], model: Model, proposer: Proposer, keep: KeepList) -> None:
        if not 0 < len(replies) <= MOST_APPROVED:
            raise RejoinderError(f"The list of approved replies must have from 1 to {MOST_APPROVED:,} usable entries.")
        replies = [_VARIABLE.sub(_as_blank, reply) for reply in replies]
        nothing = Dialogue((Turn(USER, ""),))
        read_as = [Situation(model, keep, nothing, reply).reply for reply in replies]
        self.stock = proposer.stock_of({text: model.stock.get(text, 1) for text in read_as})
        written = dict(zip(self.stock.texts, map(model.tokenizer.decode, self.stock.tokens), strict=True))
        self._entries = list(zip(read_as, replies, strict=True))
        self._rows = defaultdict[str, list[int]](list)  # replies that differ only in a private value read alike
        for row, text in enumerate(read_as):
            self._rows[written[text]].append(row)
        self._words = WordIndex(replies)

    def beginning(self, prefix: str) -> Stock:
        wanted = {text for text, reply in self._entries if _begins(reply, prefix)}
        rows = [row for row, text in enumerate(self.stock.texts) if text in wanted]
        texts, tokens = [self.stock.texts[row] for row in rows], [self.stock.tokens[row] for row in rows]
        return Stock(texts, tokens, self.stock.log_uses[rows], self.stock.vectors[rows])

    def shown(self, candidates: list[Candidate], situation: Situation, prefix: str) -> list[Candidate]:
        """As the list spells them, and with all probability shared among them.

        The model's ranking counts as far as it expects any of them. Of wording that it never met, it would only prefer
        the shortest, so the rest goes to those that share words with the last turn.
        """
        if not candidates:
            return []
        likeness = self._words.likeness(situation.said[-1])
        listed = self._shortlist(candidates, likeness, prefix)
        log_probs, alike = np.array([c.log_prob for c in listed.values()]), likeness[list(listed)]
        expected = min(sum(math.exp(candidate.log_prob) for candidate in candidates), 1.0)
        trust = _WORD_TRUST * (1 - expected) * min(alike.max() / _CLEARLY_ALIKE, 1.0)
        by_model = np.exp(log_probs / _TEMPERATURE - np.logaddexp.reduce(log_probs / _TEMPERATURE))
        by_words = alike**_SHARPNESS / ((alike**_SHARPNESS).sum() or 1.0)
        shares = (1 - _FLOOR) * ((1 - trust) * by_model + trust * by_words) + _FLOOR / len(listed)
        return [
            replace(c, text=situation.fill(self._entries[row][1]), log_prob=math.log(share), fit=c.fit * (1 - trust))
            for (row, c), share in zip(listed.items(), shares, strict=True)
        ]

    def _shortlist(self, candidates: list[Candidate], likeness: np.ndarray, prefix: str) -> dict[int, Candidate]:
        """By their rows: those that the model scored, and those with the best words, as its least likely."""

        def first(rows: Iterable[int], count: int) -> Iterator[int]:
            return islice((row for row in rows if _begins(self._entries[row][1], prefix)), count)

        listed = {row: candidate for candidate in candidates for row in first(self._rows[candidate.text], _ALIKE)}
        least = replace(min(candidates, key=lambda candidate: candidate.log_prob), code=NO_CODE)
        by_likeness = (-likeness).argsort(kind="stable")[: np.count_nonzero(likeness)].tolist()
        return listed | {row: least for row in first(by_likeness, _BY_WORDS) if row not in listed}


def _as_blank(variable: re.Match[str]) -> str:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", variable[1].partition("|")[0]).lower())
    kind = next((_VARIABLE_KINDS[word] for word in reversed(words) if word in _VARIABLE_KINDS), WORD)
    return placeholder(kind, theirs=bool(_CUSTOMERS_FIRST_NAME.fullmatch(" ".join(words))))


def _begins(reply: str, prefix: str) -> bool:
    return reply.casefold().startswith(prefix.casefold())
