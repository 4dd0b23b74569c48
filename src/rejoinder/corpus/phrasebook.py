"""Which common phrases each kind of reply tends to hold. It keeps shares only, and no phrase that is rare."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import Self

import numpy as np
from pydantic import BaseModel

from rejoinder.corpus.customers import FOR_A_PHRASE, common
from rejoinder.corpus.words import NGRAM_WEIGHTS, phrases

_MOST_PHRASES = 20_000
_ROWS_KEPT = 4096


class Phrasebook(BaseModel):
    typical_words: list[float] = []  # the median length of a reply of each kind
    shares: dict[str, dict[int, float]] = {}  # for each phrase and kind, the share of its replies that hold the phrase

    @classmethod
    def compile(cls, customers: Sequence[Sequence[tuple[str, int]]], kinds: int) -> Self:
        """From the replies to each customer, each with its kind."""
        counts = defaultdict[int, Counter[str]](Counter)
        lengths = defaultdict[int, list[int]](list)
        for replies in customers:
            for text, kind in replies:
                by_size = phrases(text)
                lengths[kind].append(len(by_size[0]))
                counts[kind].update(chain(*by_size))
        held = ((phrase for text, _ in replies for phrase in chain(*phrases(text))) for replies in customers)
        usual = sorted((-count, phrase) for phrase, count in common(held, FOR_A_PHRASE).items())
        shares: dict[str, dict[int, float]] = {phrase: {} for _, phrase in usual[:_MOST_PHRASES]}
        for kind, seen in counts.items():
            for phrase in seen.keys() & shares.keys():
                shares[phrase][kind] = round(seen[phrase] / len(lengths[kind]), 4)
        return cls(typical_words=[float(np.median(lengths[kind] or 0)) for kind in range(kinds)], shares=shares)

    def expected_overlaps(self, text: str) -> np.ndarray:
        """About what `overlap` would give between this text and a reply of each kind."""
        typical = self._typical
        total = np.zeros(len(self.typical_words))
        for extra_words, (weight, own) in enumerate(zip(NGRAM_WEIGHTS, phrases(text), strict=True)):
            if rows := [self._row(phrase) for phrase in sorted(own) if phrase in self.shares]:
                total += weight * 2 * np.sum(rows, axis=0) / (len(own) + typical[extra_words])
        return total

    @cached_property
    def _typical(self) -> np.ndarray:
        """How many phrases of each length a reply of each kind has."""
        return np.maximum(np.array(self.typical_words) - np.arange(len(NGRAM_WEIGHTS))[:, None], 0)

    @cached_property
    def _row(self) -> Callable[[str], np.ndarray]:
        shares = self.shares
        kinds = len(self.typical_words)
        return lru_cache(_ROWS_KEPT)(lambda phrase: np.bincount([*shares[phrase]], [*shares[phrase].values()], kinds))
