"""The floor for completions: what followed the same last words in replies to similar conversations."""

from array import array
from collections import defaultdict
from itertools import islice

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.keystrokes import FEWEST_TAKEN, SHOWN, Words
from rejoinder.evaluation.neighbours import KnownReplies
from rejoinder.text.set_choice import greedy_cover, largest

_BOUNDARY, _UNKNOWN = 0, -1  # in place of a word's id
_LOOKED_BACK, _OFFERED, _COMPARED = 6, 40, 8  # words
_VOTERS, _CANDIDATES = 300, 60


class PhraseLookup:
    """A `Complete`. It holds the words of all known replies in one row, with a boundary on each side of a reply."""

    def __init__(self, known: KnownReplies) -> None:
        self._known = known
        ids: dict[str, int] = defaultdict(lambda: len(ids) + 1)
        row, starts = array("i", [_BOUNDARY]), []
        for reply in known.replies:
            starts.append(len(row))
            row.extend([*map(ids.__getitem__, Words(reply).folded), _BOUNDARY])
        self._ids, self._row, self._starts = dict(ids), np.array(row), np.array(starts)
        self._reply_at = np.cumsum(self._row == _BOUNDARY) - 1
        self._is_word = self._row != _BOUNDARY

    def __call__(self, case: Dialogue, prefix: str) -> list[str]:
        places, weights = self._places_after(prefix, self._known.similarities(case))
        votes, place_of = defaultdict[tuple[int, ...], float](float), dict[tuple[int, ...], int]()
        for index in largest(weights, _VOTERS):
            following = [*self._row[places[index] :][:_OFFERED].tolist(), _BOUNDARY]
            rest = tuple(following[: following.index(_BOUNDARY)])
            votes[rest] += weights[index]
            place_of.setdefault(rest, places[index])
        if not votes:
            return []
        rests = sorted(votes, key=lambda rest: -votes[rest])[:_CANDIDATES]
        chosen = islice(greedy_cover(_words_taken(rests), np.array([votes[rest] for rest in rests])), SHOWN)
        return [f"{prefix} {self._text_from(place_of[rests[index]])}" for index, _ in chosen]

    def _places_after(self, prefix: str, similarities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places that follow the last typed word, and their votes. A run of one more word has twice the say."""
        last, *earlier = reversed([_BOUNDARY, *(self._ids.get(word, _UNKNOWN) for word in Words(prefix).folded)])
        places = np.flatnonzero((self._row[:-1] == last) & self._is_word[1:]) + 1
        nearness = similarities[self._reply_at[places]] ** 3
        agreeing, weights = np.arange(len(places)), nearness / nearness.sum()
        for step, word in enumerate(earlier[: _LOOKED_BACK - 1], start=1):
            agreeing = agreeing[self._row[places[agreeing] - 1 - step] == word]
            weights[agreeing] += 2**step * nearness[agreeing] / nearness[agreeing].sum()
        return places, weights

    def _text_from(self, place: int) -> str:
        reply = self._reply_at[place]
        first = place - self._starts[reply]
        return Words(self._known.replies[reply]).between(first, first + _OFFERED)


def _words_taken(rests: list[tuple[int, ...]]) -> np.ndarray:
    """How many of its first words the agent would take from each rest (row), were each other (column) the true one."""
    padded = np.array([(rest + (_BOUNDARY,) * _COMPARED)[:_COMPARED] for rest in rests])
    is_word = padded != _BOUNDARY
    right = np.logical_and.accumulate((padded[:, None] == padded) & is_word, axis=2).sum(2)
    return np.where(right >= np.minimum(is_word.sum(1), FEWEST_TAKEN), right, 0)
