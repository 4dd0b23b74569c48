"""A team's list of approved replies, which the model ranks and never rewrites."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from rejoinder.dialogues.dialogue import USER, Dialogue, Turn, tidy
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import NO_CODE
from rejoinder.privacy.scrubbing import KeepList
from rejoinder.readers.macros import Macro
from rejoinder.store.folder import Model
from rejoinder.suggest.candidates import CandidateGenerator, Stock
from rejoinder.suggest.macros import MacroIndex
from rejoinder.suggest.situation import ScrubbedContext
from rejoinder.suggest.types import Candidate

SHORTLIST = 32  # replies that get their likelihood computed, for each conversation
_ALIKE = 4  # of the replies that the model reads as one, the most that are considered
_TEMPERATURE = 1.5  # a model underrates wordings that it has not met
_FLOOR = 0.01  # so that the least likely of a shortlist is still offered before nothing
_BY_MEANING = 8  # replies that join the shortlist for their meaning
_MIN_SAY = 0.02  # the weight of a model's ranking where it expects none of the replies


class Approved:
    """Ranked by a memory if the model has one, and otherwise by the network."""

    def __init__(
        self,
        listed: Sequence[Macro],
        model: Model,
        proposer: CandidateGenerator | None,
        keep: KeepList,
        by_memory: bool,
    ) -> None:
        self._index = MacroIndex(listed)
        self.replies = [macro.text for macro in self._index.macros]
        if not self.replies:
            raise RejoinderError("The list of approved replies has no usable entries.")
        nothing = Dialogue((Turn(USER, ""),))
        self.read_as = [ScrubbedContext(model, keep, nothing, tidy(reply)).reply for reply in self.replies]
        self.ngrams = model.memory.ngrams_of(self.read_as) if model.memory else []
        self._model, self._generator = model, proposer
        if proposer and not by_memory:
            _ = self._rows  # now, so that the first answer need not wait for the network to read them all

    def chances(self, situation: ScrubbedContext) -> np.ndarray:
        """For each, that it answers the customer, by its meaning."""
        return self._index.chances(situation.worded)

    def beginning_with(self, prefix: str) -> list[int]:
        return [row for row in range(len(self.replies)) if self._index.begins(row, prefix)]

    def stock(self, prefix: str) -> Stock:
        """Those that begin with the prefix, for the network to score."""
        whole, wanted = self._stock, {self.read_as[row] for row in self.beginning_with(prefix)}
        rows = [row for row, text in enumerate(whole.texts) if text in wanted]
        texts, tokens = [whole.texts[row] for row in rows], [whole.tokens[row] for row in rows]
        return Stock(texts, tokens, whole.log_uses[rows], whole.vectors[rows])

    @cached_property
    def _stock(self) -> Stock:
        assert self._generator
        return self._generator.stock_of({text: self._model.stock.get(text, 1) for text in self.read_as})

    @cached_property
    def _rows(self) -> dict[str, list[int]]:
        """By the text that the network gives back. Replies that differ only in a private value read alike."""
        written = dict(zip(self._stock.texts, map(self._model.tokenizer.decode, self._stock.tokens), strict=True))
        rows = defaultdict[str, list[int]](list)
        for row, text in enumerate(self.read_as):
            rows[written[text]].append(row)
        return rows

    def shown(self, candidates: list[Candidate], situation: ScrubbedContext, prefix: str) -> list[Candidate]:
        """As the list spells them, and with all probability shared among them.

        The model's ranking counts as far as it expects any of them. Of wording that it never met, it would only prefer
        the shortest, so the rest goes to those that answer the customer by their meaning.
        """
        if not candidates:
            return []
        chances = self.chances(situation)
        listed = self._shortlist(candidates, chances, prefix)
        log_probs = np.array([candidate.log_prob for candidate in listed.values()]) / _TEMPERATURE
        expected = min(sum(math.exp(candidate.log_prob) for candidate in candidates), 1.0)
        by_model = (expected + _MIN_SAY) * np.exp(log_probs - np.logaddexp.reduce(log_probs))
        by_meaning = (1 - expected) * chances[list(listed)]
        total = by_model.sum() + by_meaning.sum()
        shares = (1 - _FLOOR) * (by_model + by_meaning) / total + _FLOOR / len(listed)
        models_say = float(by_model.sum() / total)
        return [
            replace(c, text=situation.fill(self.replies[row]), log_prob=math.log(share), fit=c.fit * models_say)
            for (row, c), share in zip(listed.items(), shares, strict=True)
        ]

    def _shortlist(self, candidates: list[Candidate], chances: np.ndarray, prefix: str) -> dict[int, Candidate]:
        """By their rows: those that the model scored, and those with the best chances, as its least likely."""

        def first(rows: Iterable[int], count: int) -> Iterator[int]:
            return islice((row for row in rows if self._index.begins(row, prefix)), count)

        listed = {row: candidate for candidate in candidates for row in first(self._rows[candidate.text], _ALIKE)}
        least = replace(min(candidates, key=lambda candidate: candidate.log_prob), code=NO_CODE)
        by_chance = (-chances).argsort(kind="stable")[: np.count_nonzero(chances)].tolist()
        return listed | {row: least for row in first(by_chance, _BY_MEANING) if row not in listed}
