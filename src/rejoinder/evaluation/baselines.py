"""Answers and completions that take no model. A model is only worth having if it beats these."""

import random
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

import numpy as np
from scipy import sparse

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.keystrokes import MIN_TAKEN, SHOWN, Words
from rejoinder.evaluation.metrics import Answers
from rejoinder.text.set_choice import greedy_cover, largest, overlap_matrix
from rejoinder.text.words import ngrams, words

# Finding the known replies whose contexts are like a new one, for the floors that look things up.

_TURNS = 2
_BASE_SIMILARITY = 0.1  # so that depth still counts where no word is shared


class KnownReplies:
    """Contexts are compared by TF-IDF of each of their last two turns, and by how many turns they have."""

    def __init__(self, known: Iterable[Dialogue]) -> None:
        self.replies: list[str] = []
        ids: dict[str, int] = defaultdict(lambda: len(ids))
        columns, row_starts, last_rows, depths = array("i"), [0], [], []
        for dialogue in known:
            for index in dialogue.reply_indices():
                self.replies.append(dialogue.turns[index].text)
                last_rows.append(len(row_starts) - 1 + index - 1)
                depths.append(index)
            for turn in dialogue.turns:
                columns.extend(map(ids.__getitem__, _terms(turn.text)))
                row_starts.append(len(columns))
        self._ids, self._last_rows, self._depths = dict(ids), np.array(last_rows, int), np.array(depths)
        turns = sparse.csr_array((np.ones(len(columns)), columns, row_starts), shape=(len(row_starts) - 1, len(ids)))
        self._idf = 1 + np.log(len(row_starts) / (1 + np.bincount(turns.indices, minlength=len(ids))))
        turns.data = self._idf[turns.indices]
        turns.data /= np.repeat(np.sqrt(turns.power(2).sum(1)), np.diff(row_starts))
        self._turns_by_term = turns.T.tocsr()

    def similarities(self, case: Dialogue) -> np.ndarray:
        """Of the case to the context of each reply. All are above 0."""
        total, depth = np.full(len(self.replies), _BASE_SIMILARITY), len(case.turns)
        for back, turn in enumerate(reversed(case.turns[-_TURNS:])):
            deep_enough = self._depths > back
            total[deep_enough] += self._cosines(turn.text)[self._last_rows[deep_enough] - back] / _TURNS
        return total * np.sqrt(np.minimum(self._depths, depth) / np.maximum(self._depths, depth))

    def _cosines(self, text: str) -> np.ndarray:
        """With every known turn."""
        terms = np.array([self._ids[term] for term in _terms(text) if term in self._ids], int)
        weights = self._idf[terms]
        return weights / np.linalg.norm(weights) @ self._turns_by_term[terms]


def _terms(text: str) -> Sequence[str]:
    """The distinct words and pairs of words, or the text itself if it has none."""
    run = words(text)
    return list(dict.fromkeys([*run, *ngrams(run, 2)])) or [text]


# Answers that take no model. A model is only worth having if it beats these.

_FIXED_CANDIDATES, _FIXED_TARGETS = 600, 600
_NEIGHBOURS = 60


def fixed(known_replies: Sequence[str], n: int) -> list[str]:
    """The n replies that together best match a sample of the known ones, whatever the context."""
    sampler = random.Random(0)
    targets = sampler.choices(known_replies, k=_FIXED_TARGETS)
    common = [text for text, _ in Counter(known_replies).most_common(_FIXED_CANDIDATES // 6)]
    candidates = list(dict.fromkeys(common + sampler.choices(known_replies, k=_FIXED_CANDIDATES)))
    return _best_set(candidates, Counter(targets), n)


def parrot(cases: Sequence[Dialogue], n: int) -> Answers:
    return [[turn.text for turn in case.turns[-n:]] for case in cases]


def swapped(answers: Answers) -> Answers:
    """Each answer given to a context half the file away, since neighbours often come from one conversation."""
    half = len(answers) // 2
    return [*answers[half:], *answers[:half]]


def lookup(known: Sequence[Dialogue], cases: Sequence[Dialogue], n: int) -> Answers:
    """Of the replies that followed the most similar known contexts, the n that together best match them all."""
    index, answers = KnownReplies(known), []
    for case in cases:
        similarities, votes = index.similarities(case), defaultdict[str, float](float)
        for neighbour in largest(similarities, _NEIGHBOURS):
            votes[index.replies[neighbour]] += similarities[neighbour]
        answers.append(_best_set(list(votes), votes, n))
    return answers


def _best_set(candidates: Sequence[str], targets: Mapping[str, float], n: int) -> list[str]:
    chosen = greedy_cover(overlap_matrix(candidates, list(targets)), np.array(list(targets.values())))
    return [candidates[index] for index, _ in islice(chosen, n)]


# The floor for completions: what followed the same last words in replies to similar conversations.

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
    return np.where(right >= np.minimum(is_word.sum(1), MIN_TAKEN), right, 0)
