"""The phrasebook and the precedents, which folders of formats 1 to 4 hold in place of a memory."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel
from safetensors import safe_open

from rejoinder.dialogues.dialogue import Turn
from rejoinder.text.words import NGRAM_WEIGHTS, phrases

_CACHED_PHRASES = 4096

_VIEW_WEIGHTS = np.sqrt(np.array([1, 1, 0.3, 0.3, 1, 0.5]) / 4.1)  # in the order of `_views`
_MAX_CHARACTERS = 1000  # that are read of a turn
_SHARPNESS = 1.5  # the power to which a precedent's score is raised
_MAX_GUESSES = 12


class Phrasebook(BaseModel):
    """The common phrases that each kind of reply has."""

    typical_words: list[float] = []  # the median length of a reply of each kind
    shares: dict[str, dict[int, float]] = {}  # for each phrase and kind, the share of its replies that hold the phrase

    def expected_overlaps(self, text: str) -> np.ndarray:
        """About what `overlap` would give between this text and a reply of each kind."""
        overlaps = np.zeros(len(self.typical_words))
        for weight, ngrams, typical_count in zip(NGRAM_WEIGHTS, phrases(text), self._typical_counts, strict=True):
            rows = [self._shares_by_kind(phrase) for phrase in sorted(ngrams) if phrase in self.shares]
            if rows:
                overlaps += weight * 2 * np.sum(rows, axis=0) / (len(ngrams) + typical_count)
        return overlaps

    @cached_property
    def _typical_counts(self) -> np.ndarray:
        """How many phrases of each length a reply of each kind has."""
        return np.maximum(np.array(self.typical_words) - np.arange(len(NGRAM_WEIGHTS))[:, None], 0)

    @cached_property
    def _shares_by_kind(self) -> Callable[[str], np.ndarray]:
        """A cached function from a phrase to its shares as a dense array."""
        shares = self.shares
        kind_count = len(self.typical_words)

        @lru_cache(_CACHED_PHRASES)
        def as_array(phrase: str) -> np.ndarray:
            return np.bincount(list(shares[phrase]), list(shares[phrase].values()), kind_count)

        return as_array


@dataclass(frozen=True)
class Precedents:
    """A linear model from a conversation's words to the replies that recur. Formats 3 and 4 have one."""

    replies: list[str] = field(default_factory=list)
    terms: list[str] = field(default_factory=list)
    trust: float = 0.0  # the share of the probability that these replies get, beside the language model's
    rarities: np.ndarray = field(default_factory=lambda: np.zeros(0))  # the inverse document frequency of each term
    weights: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # [terms, replies]

    @classmethod
    def load(cls, path: Path) -> Self:
        with safe_open(path, framework="numpy") as file:
            arrays = {name: file.get_tensor(name) for name in ("rarities", "weights")}
            return cls(**json.loads(file.metadata()["listed"]), **arrays)

    def guess(self, turns: Sequence[Turn]) -> dict[str, float]:
        """The most probable replies, best first, with probabilities that add up to `trust`."""
        if not self.replies:
            return {}
        indices, values = self._tf_idf(_views(turns))
        scores = np.maximum(np.einsum("t,tr->r", values, self.weights[indices]), 0) ** _SHARPNESS
        best = [index for index in (-scores).argsort(kind="stable")[:_MAX_GUESSES] if scores[index] > 0]
        total = scores[best].sum()
        return {self.replies[index]: self.trust * float(scores[index] / total) for index in best}

    def _tf_idf(self, views: Sequence[set[str]]) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the known terms, and their TF-IDF, normalised within each view."""
        indices = []
        values = []
        for view, weight in zip(views, _VIEW_WEIGHTS, strict=True):
            known = np.array(sorted(self._term_indices[term] for term in view if term in self._term_indices), int)
            rarities = self.rarities[known]
            indices.append(known)
            values.append(rarities / (np.linalg.norm(rarities) or 1) * weight)
        return np.concatenate(indices), np.concatenate(values)

    @cached_property
    def _term_indices(self) -> dict[str, int]:
        return {term: index for index, term in enumerate(self.terms)}


def _views(turns: Sequence[Turn]) -> list[set[str]]:
    """The words and word pairs of each of the last four turns and of all our turns, and the words of all theirs."""
    views = []
    for distance in (1, 2, 3, 4):
        views.append(_terms([turns[-distance]] if distance <= len(turns) else [], max_words=2))
    views.append(_terms([turn for turn in turns if turn.speaker != turns[-1].speaker], max_words=2))
    views.append(_terms([turn for turn in turns if turn.speaker == turns[-1].speaker], max_words=1))
    return [{f"{number} {term}" for term in view} for number, view in enumerate(views)]


def _terms(turns: Sequence[Turn], max_words: int) -> set[str]:
    """The turns' runs of up to so many words. If they have none, the empty term stands for that."""
    terms = set[str]()
    for turn in turns:
        terms.update(*phrases(turn.text[:_MAX_CHARACTERS])[:max_words])
    return terms or {""}
