"""What folders of formats 1 to 4 hold in place of a memory."""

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

# What folders of formats 1 to 4 hold in place of a memory: the common phrases that each kind of reply has.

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


# What folders of formats 3 and 4 hold in place of a memory: a linear model from words to the replies that recur.

_VIEW_WEIGHTS = np.sqrt(np.array([1, 1, 0.3, 0.3, 1, 0.5]) / 4.1)
_CHARACTERS = 1000  # the most of a turn that is looked at
_SHARPNESS = 1.5
_MAX_GUESSES = 12


def terms(turns: Sequence[Turn]) -> list[set[str]]:
    """Words and word pairs of each of the last four turns, of all our turns, and the words of all theirs."""

    def held(chosen: Sequence[Turn], longest: int = 2) -> set[str]:
        return set[str]().union(*(run for turn in chosen for run in phrases(turn.text[:_CHARACTERS])[:longest])) or {""}

    ours, theirs = ([turn for turn in turns if (turn.speaker == turns[-1].speaker) == same] for same in (False, True))
    views = [
        *(held(turns[-back:][:1] if back <= len(turns) else ()) for back in (1, 2, 3, 4)),
        held(ours),
        held(theirs, 1),
    ]
    return [{f"{number} {term}" for term in view} for number, view in enumerate(views)]


@dataclass(frozen=True)
class Precedents:
    replies: list[str] = field(default_factory=list)
    terms: list[str] = field(default_factory=list)
    trust: float = 0.0  # the share of the probability that these replies get, beside the language model's
    rarities: np.ndarray = field(default_factory=lambda: np.zeros(0))  # of each term
    weights: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # [terms, replies]

    def features(self, views: Sequence[set[str]]) -> tuple[np.ndarray, np.ndarray]:
        """The known terms' places, and their TF-IDF within each view."""
        places = [np.array(sorted(self._places[term] for term in view if term in self._places), int) for view in views]
        values = (self.rarities[each] / (np.linalg.norm(self.rarities[each]) or 1) for each in places)
        return np.concatenate(places), np.concatenate(list(map(np.multiply, values, _VIEW_WEIGHTS)))

    def guess(self, turns: Sequence[Turn]) -> dict[str, float]:
        """The likeliest replies, best first, with shares that add up to `trust`."""
        if not self.replies:
            return {}
        places, values = self.features(terms(turns))
        scores = np.maximum(np.einsum("t,tr->r", values, self.weights[places]), 0) ** _SHARPNESS
        best = [place for place in (-scores).argsort(kind="stable")[:_MAX_GUESSES] if scores[place] > 0]
        return {self.replies[place]: self.trust * float(scores[place] / scores[best].sum()) for place in best}

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.terms)}

    @classmethod
    def load(cls, path: Path) -> Self:
        with safe_open(path, framework="numpy") as file:
            arrays = {name: file.get_tensor(name) for name in ("rarities", "weights")}
            return cls(**json.loads(file.metadata()["listed"]), **arrays)
