"""Selecting among a memory's candidates: the few that together match the most of what the true reply may be."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np

from rejoinder.suggest.filters import Gate
from rejoinder.suggest.selection import best_first
from rejoinder.suggest.types import NO_REPLY, Answer, Kind, Suggestion
from rejoinder.text.set_choice import greedy_cover, overlap_matrix
from rejoinder.text.stance import Stance, stance
from rejoinder.text.words import likeness

_VARIETY = 1.0  # how strongly `greedy_cover` discounts a second wording
_MIN_GAIN = 2e-4  # a reply that adds less overlap would only be padding

# A stance is owed a place if its candidates match enough of the targets almost word for word.
_EXACTNESS_POWER = 4  # raising an overlap to this power leaves only the nearly exact matches
_MIN_STANCE_WEIGHT = 0.015
_MIN_TOTAL_WEIGHT = 0.6  # of all candidates. With less the log is freely typed, and a stance says too little
_MAX_CANDIDATE_WEIGHT = 0.4  # if one has more, the runners-up are seldom its paraphrases


@dataclass(frozen=True)
class CoverProblem:
    """Candidates, and the targets that they are to match. The targets stand for what the true reply may be."""

    texts: Sequence[str]
    overlaps: np.ndarray  # [candidates, targets]
    weights: np.ndarray  # [targets], summing to 1
    fits: np.ndarray | float = 1.0  # [candidates], up to 1, from a network. Each scales its candidate's gain

    def with_targets(self, overlaps: np.ndarray, weights: np.ndarray) -> Self:
        """Add targets, and scale the weights of the present ones down to make room."""
        scaled = np.concatenate([self.weights * (1 - weights.sum()), weights])
        return replace(self, overlaps=np.hstack([self.overlaps, overlaps]), weights=scaled)

    def with_expected(self, probabilities: Mapping[str, float]) -> Self:
        """Add the replies that a network expects as targets."""
        total = max(sum(probabilities.values()), 1)  # they may sum to more, since one can be the beginning of another
        weights = np.array(list(probabilities.values())) / total
        return self.with_targets(overlap_matrix(self.texts, list(probabilities)), weights)

    def best_texts(self, count: int) -> list[str]:
        """The candidates that the greedy choice would take first if there were no filters."""
        order = greedy_cover(self.overlaps, self.weights, None, _VARIETY, self.fits)
        return [self.texts[row] for row, _ in islice(order, count)]

    def cover(self, n: int, gate: Gate, pads: bool = False) -> Answer:
        """The set that best matches the targets. Unless it `pads`, a reply that adds next to nothing is left out."""
        owed = self._owed_stances()
        shown_stances = list[Stance]()
        shown = dict[int, str]()

        def accepts(row: int) -> bool:
            own = stance(self.texts[row])
            spare_places = n - len(shown_stances) - len(owed - set(shown_stances))
            if own in shown_stances and spare_places <= 0:
                return False
            reply = gate.admit(self.texts[row])
            if not reply:
                return False
            shown[row] = reply
            shown_stances.append(own)
            return True

        chosen = dict[int, Suggestion]()
        for row, gain in islice(greedy_cover(self.overlaps, self.weights, accepts, _VARIETY, self.fits), n):
            if chosen and gain < _MIN_GAIN and not pads:
                break
            chosen[row] = Suggestion(shown[row], gain)
        return self._answer(chosen, gate)

    def nearest(self, example: str, n: int, gate: Gate) -> Answer:
        """The candidates that share the most words with an example."""
        nearness = np.array([likeness(text, example) for text in self.texts])
        chosen = dict[int, Suggestion]()
        for row in (-nearness).argsort(kind="stable").tolist():
            if reply := gate.admit(self.texts[row]):
                chosen[row] = Suggestion(reply, float(nearness[row]))
            if len(chosen) == n:
                break
        return self._answer(chosen, gate)

    def _answer(self, chosen: Mapping[int, Suggestion], gate: Gate) -> Answer:
        """Each suggestion is also a kind, whose probability is the weight of the targets that it matches best."""
        if not chosen:
            return Answer(reason=gate.reason or NO_REPLY)
        overlaps = self.overlaps[list(chosen)]
        matched = overlaps.max(0) > 0
        probs = np.bincount(overlaps.argmax(0)[matched], self.weights[matched], len(chosen))
        kinds = [Kind(float(probability), each.text) for probability, each in zip(probs, chosen.values(), strict=True)]
        return Answer(best_first(chosen.values()), kinds=sorted(kinds, key=lambda kind: -kind.probability))

    def _owed_stances(self) -> set[Stance]:
        """The stances that get a place before a second reply of another stance does.

        Two ways of saying yes may share no word. A rarer no, or a question, should still come before the second.
        """
        if not self.texts:
            return set()
        exactness = self.overlaps.max(0) ** _EXACTNESS_POWER
        candidate_weights = np.bincount(self.overlaps.argmax(0), self.weights * exactness)
        if candidate_weights.sum() < _MIN_TOTAL_WEIGHT or candidate_weights.max() > _MAX_CANDIDATE_WEIGHT:
            return set()
        stance_weights = defaultdict[Stance, float](float)
        for row in np.flatnonzero(candidate_weights).tolist():
            stance_weights[stance(self.texts[row])] += candidate_weights[row]
        return {each for each, weight in stance_weights.items() if weight >= _MIN_STANCE_WEIGHT}
