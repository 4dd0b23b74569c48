"""A team's list of approved replies, which the model ranks and never rewrites."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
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

SHORTLIST = 32  # the replies whose likelihood is computed for each conversation
_SHORTLIST_BY_MEANING = 8  # the further replies that join the shortlist for their meaning
_MAX_ALIKE = 4  # the most that are considered of the replies that the model reads as one
_TEMPERATURE = 1.5  # above 1, since a model underrates wordings that it has not met
_UNIFORM_WEIGHT = 0.01  # so that the least likely of a shortlist is still offered before nothing
_MIN_MODEL_WEIGHT = 0.02  # the weight of a model's ranking where it expects none of the replies


class Approved:
    """A prepared list. The memory ranks it if the model has one, and otherwise the network does."""

    def __init__(
        self,
        macros: Sequence[Macro],
        model: Model,
        generator: CandidateGenerator | None,
        keep: KeepList,
        by_memory: bool,
    ) -> None:
        self._model = model
        self._generator = generator
        self._index = MacroIndex(macros)
        self.replies = [macro.text for macro in macros]
        if not self.replies:
            raise RejoinderError("The list of approved replies has no usable entries.")
        empty = Dialogue((Turn(USER, ""),))
        self.scrubbed = [ScrubbedContext(model, keep, empty, tidy(reply)).reply for reply in self.replies]
        self.ngrams = model.memory.ngrams_of(self.scrubbed) if model.memory else []
        if generator and not by_memory:
            _ = self._rows  # computed now, so that the first answer need not wait for the network to read the list

    def chances(self, situation: ScrubbedContext) -> np.ndarray:
        """For each reply, the probability that it answers the customer, judged by its meaning."""
        return self._index.chances(situation.with_rare_words)

    def rows_beginning_with(self, prefix: str) -> list[int]:
        return [row for row in range(len(self.replies)) if self._index.begins_with(row, prefix)]

    def stock(self, prefix: str) -> Stock:
        """The replies that begin with the prefix, for the network to score."""
        wanted = {self.scrubbed[row] for row in self.rows_beginning_with(prefix)}
        return self._stock.subset([row for row, text in enumerate(self._stock.texts) if text in wanted])

    def shown(self, candidates: list[Candidate], situation: ScrubbedContext, prefix: str) -> list[Candidate]:
        """The network's scored candidates as the list spells them, with probabilities that sum to 1.

        The model's ranking counts as far as it expects any of them. Of wordings that it never met, it would only prefer
        the shortest, so the rest of the probability goes to those that answer the customer by their meaning.
        """
        if not candidates:
            return []
        chances = self.chances(situation)
        shortlist = self._shortlist(candidates, chances, prefix)
        log_probs = np.array([candidate.log_prob for candidate in shortlist.values()]) / _TEMPERATURE
        expected = min(sum(math.exp(candidate.log_prob) for candidate in candidates), 1.0)
        by_model = (expected + _MIN_MODEL_WEIGHT) * np.exp(log_probs - np.logaddexp.reduce(log_probs))
        by_meaning = (1 - expected) * chances[list(shortlist)]
        total = by_model.sum() + by_meaning.sum()
        probs = (1 - _UNIFORM_WEIGHT) * (by_model + by_meaning) / total + _UNIFORM_WEIGHT / len(shortlist)
        model_weight = float(by_model.sum() / total)
        shown = []
        for (row, candidate), probability in zip(shortlist.items(), probs, strict=True):
            text = situation.fill(self.replies[row])
            fit = candidate.fit * model_weight
            shown.append(replace(candidate, text=text, log_prob=math.log(probability), fit=fit))
        return shown

    def _shortlist(self, candidates: list[Candidate], chances: np.ndarray, prefix: str) -> dict[int, Candidate]:
        """A candidate for each row that the network scored, and for the rows with the best chances.

        The network has not scored the latter, so they get the scores of its least likely candidate.
        """

        def first_completing(rows: Iterable[int], count: int) -> list[int]:
            return list(islice((row for row in rows if self._index.begins_with(row, prefix)), count))

        shortlist = dict[int, Candidate]()
        for candidate in candidates:
            for row in first_completing(self._rows[candidate.text], _MAX_ALIKE):
                shortlist[row] = candidate
        least_likely = replace(min(candidates, key=lambda candidate: candidate.log_prob), code=NO_CODE)
        by_chance = (-chances).argsort(kind="stable")[: np.count_nonzero(chances)].tolist()
        for row in first_completing(by_chance, _SHORTLIST_BY_MEANING):
            shortlist.setdefault(row, least_likely)
        return shortlist

    @cached_property
    def _stock(self) -> Stock:
        assert self._generator
        return self._generator.stock_of({text: self._model.stock.get(text, 1) for text in self.scrubbed})

    @cached_property
    def _rows(self) -> dict[str, list[int]]:
        """The rows for each text that the network gives back. Replies that differ in a private value share one."""
        decoded = dict(zip(self._stock.texts, map(self._model.tokenizer.decode, self._stock.tokens), strict=True))
        rows = defaultdict[str, list[int]](list)
        for row, text in enumerate(self.scrubbed):
            rows[decoded[text]].append(row)
        return rows
