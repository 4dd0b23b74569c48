"""What folders of formats 1 to 4 hold in place of a memory: the common phrases that each kind of reply has."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
from pydantic import BaseModel

from rejoinder.corpus.words import NGRAM_WEIGHTS, phrases

_ROWS_KEPT = 4096


class Phrasebook(BaseModel):
    typical_words: list[float] = []  # the median length of a reply of each kind
    shares: dict[str, dict[int, float]] = {}  # for each phrase and kind, the share of its replies that hold the phrase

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
