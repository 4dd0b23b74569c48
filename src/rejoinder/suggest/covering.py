"""Choosing among a memory's candidates: the few that together match the most of what the true reply may be."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np

from rejoinder.suggest.filters import Gate
from rejoinder.suggest.types import NO_REPLY, Answer, Kind, Suggestion
from rejoinder.text.set_choice import greedy_cover, overlap_matrix
from rejoinder.text.stance import Stance, stance
from rejoinder.text.words import likeness

_VARIETY = 1.0
_NEGLIGIBLE = 2e-4  # a reply that adds less overlap would only be padding
_NOTABLE = 0.015  # the share of replies that a stance must have, almost word for word, to be owed a place
_TEMPLATED = 0.6  # the share that all must have together. In free typing a stance says too little
_MANY_WORDINGS = 0.4  # and the most that one may have. Otherwise the runners-up are seldom its paraphrases
_WORD_FOR_WORD = 4  # the power of an overlap by which it counts so


@dataclass(frozen=True)
class Field:
    """Candidates, and the targets that they are to match."""

    texts: Sequence[str]
    overlaps: np.ndarray  # [candidates, targets]
    weights: np.ndarray  # of the targets, summing to 1
    fits: np.ndarray  # of the candidates, up to 1

    def with_targets(self, overlaps: np.ndarray, weights: np.ndarray) -> Self:
        """Further ones, for which the present ones make room."""
        scaled = np.concatenate([self.weights * (1 - weights.sum()), weights])
        return replace(self, overlaps=np.hstack([self.overlaps, overlaps]), weights=scaled)

    def expecting(self, shares: Mapping[str, float]) -> Self:
        """With these texts as further targets."""
        return self.with_targets(overlap_matrix(self.texts, list(shares)), np.array(list(shares.values())))

    def best_rows(self, count: int) -> list[int]:
        return [row for row, _ in islice(greedy_cover(self.overlaps, self.weights, None, _VARIETY, self.fits), count)]

    def cover(self, n: int, gate: Gate, pads: bool = False) -> Answer:
        """The set that best matches the targets. Unless it `pads`, a reply that adds next to nothing is left out."""
        owed, stances = self._notable_stances(), list[Stance]()
        shown = dict[int, str]()

        def accepts(row: int) -> bool:
            own = stance(self.texts[row])
            if own in stances and len(stances) + len(owed - set(stances)) >= n:
                return False
            if text := gate.admit(self.texts[row]):
                shown[row] = text
                stances.append(own)
            return row in shown

        chosen = dict[int, Suggestion]()
        for row, gain in islice(greedy_cover(self.overlaps, self.weights, accepts, _VARIETY, self.fits), n):
            if chosen and gain < _NEGLIGIBLE and not pads:
                break
            chosen[row] = Suggestion(shown[row], gain)
        return self._answer(chosen, gate)

    def nearest(self, example: str, n: int, gate: Gate) -> Answer:
        nearness = np.array([likeness(text, example) for text in self.texts])
        ranked = (-nearness).argsort(kind="stable").tolist()
        admitted = ((row, shown) for row in ranked if (shown := gate.admit(self.texts[row])))
        return self._answer({row: Suggestion(shown, float(nearness[row])) for row, shown in islice(admitted, n)}, gate)

    def _answer(self, chosen: Mapping[int, Suggestion], gate: Gate) -> Answer:
        """Each suggestion is also a kind, with the share of the targets that it matches best."""
        if not chosen:
            return Answer(reason=gate.reason or NO_REPLY)
        overlaps = self.overlaps[list(chosen)]
        matched = overlaps.max(0) > 0
        shares = np.bincount(overlaps.argmax(0)[matched], self.weights[matched], len(chosen))
        kinds = [Kind(float(share), each.text) for share, each in zip(shares, chosen.values(), strict=True)]
        best_first = sorted(chosen.values(), key=lambda suggestion: -suggestion.score)
        return Answer(best_first, kinds=sorted(kinds, key=lambda kind: -kind.probability))

    def _notable_stances(self) -> set[Stance]:
        """Two ways of saying yes may share no word. A rarer no, or question, should still come before the second."""
        if not self.texts:
            return set()
        exact = np.bincount(self.overlaps.argmax(0), self.weights * self.overlaps.max(0) ** _WORD_FOR_WORD)
        if exact.sum() < _TEMPLATED or exact.max() > _MANY_WORDINGS:
            return set()
        shares = defaultdict[Stance, float](float)
        for row in np.flatnonzero(exact).tolist():
            shares[stance(self.texts[row])] += exact[row]
        return {each for each, share in shares.items() if share >= _NOTABLE}
