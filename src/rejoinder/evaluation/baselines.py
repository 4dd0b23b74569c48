"""Answers and completions that take no model. A model is only worth having if it beats these."""

import random
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import sparse

from rejoinder.dialogues.dialogue import Dialogue, reply_texts
from rejoinder.evaluation.keystrokes import MIN_WORDS_TAKEN, SHOWN_COMPLETIONS, Words
from rejoinder.evaluation.metrics import Answers
from rejoinder.text.set_choice import greedy_cover, largest, overlap_matrix
from rejoinder.text.words import ngrams, words

FIXED_SENTENCE = "Yes, I think it is a good idea. What do you want to do?"

# A fixed set is chosen among the commonest replies and a sample of all, to match another sample.
_FIXED_COMMONEST = 100
_FIXED_SAMPLE = 600

# Lookup of whole replies.
_COMPARED_TURNS = 2
_BASE_SIMILARITY = 0.1  # so that depth still counts where no word is shared
_NEIGHBOURS = 60

# Lookup of phrases.
_BOUNDARY_ID = 0
_UNKNOWN_ID = -1
_MATCHED_WORDS = 6  # of those typed last
_OFFERED_WORDS = 40
_COMPARED_WORDS = 8  # of two completions, when choosing a set
_VOTERS = 300
_CANDIDATES = 60


@dataclass(frozen=True)
class BaselineInputs:
    cases: Sequence[Dialogue]
    known: Sequence[Dialogue]  # the training data, which is empty if it is not at hand
    n: int  # replies for each case. The best of more is better by chance alone, so this is the system's number
    copies: int = 1  # how often a baseline that has only one reply gives it
    system_answers: Answers = ()


@dataclass(frozen=True)
class Baseline:
    name: str  # its key in a report's scores and leads
    label: str  # the heading of its row in a table
    description: str  # what follows "It beats" in a verdict
    answer: Callable[[BaselineInputs], Answers]
    needs_training_data: bool = False
    is_rival: bool = True  # False for a ceiling, which no system is expected to beat


def _fixed_set_answers(inputs: BaselineInputs) -> Answers:
    """Without training data the set is picked from the references themselves, which favours it."""
    replies = list(reply_texts(inputs.known)) or [reference for case in inputs.cases for reference in case.references]
    return [fixed_set(replies, inputs.n)] * len(inputs.cases)


def _random_answers(inputs: BaselineInputs) -> Answers:
    """The replies are drawn from the training data, or else from the references."""
    replies = list(reply_texts(inputs.known)) or [case.references[0] for case in inputs.cases]
    rng = random.Random(0)
    return [rng.choices(replies, k=inputs.n) for _ in inputs.cases]


# What a team could do in place of training a model.
EVERYDAY_BASELINES = (
    Baseline(
        name="fixed",
        label="the best fixed set",
        description="giving the same fixed replies every time",
        answer=_fixed_set_answers,
    ),
    Baseline(
        name="parrot",
        label="the last turns repeated",
        description="repeating the last turns",
        answer=lambda inputs: parrot(inputs.cases, inputs.n),
    ),
    Baseline(
        name="swapped",
        label="its own replies, swapped",
        description="its own replies given to other conversations",
        answer=lambda inputs: swapped(inputs.system_answers),
    ),
    Baseline(
        name="lookup",
        label="lookup",
        description="looking up similar training conversations",
        answer=lambda inputs: lookup(inputs.known, inputs.cases, inputs.n),
        needs_training_data=True,
    ),
)

# What a paper's figures come to without any skill, and for the true replies.
CHANCE_BASELINES = (
    Baseline(
        name="random",
        label="random replies",
        description="replies drawn at random",
        answer=_random_answers,
    ),
    Baseline(
        name="fixed",
        label="one fixed sentence",
        description="giving one fixed sentence every time",
        answer=lambda inputs: [[FIXED_SENTENCE] * inputs.copies for _ in inputs.cases],
    ),
    Baseline(
        name="echo",
        label="the last turn echoed",
        description="repeating the last turn",
        answer=lambda inputs: [[case.turns[-1].text] * inputs.copies for case in inputs.cases],
    ),
    Baseline(
        name="truth",
        label="the true replies",
        description="the true replies",
        answer=lambda inputs: [[case.references[0]] * inputs.copies for case in inputs.cases],
        is_rival=False,
    ),
)


def baseline_answers(baselines: Sequence[Baseline], inputs: BaselineInputs) -> dict[str, Answers]:
    """The answers of each baseline that has what it needs, by its name."""
    return {
        baseline.name: baseline.answer(inputs)
        for baseline in baselines
        if inputs.known or not baseline.needs_training_data
    }


def fixed_set(known_replies: Sequence[str], n: int) -> list[str]:
    """The n replies that together best match a sample of the known ones, whatever the context."""
    rng = random.Random(0)
    targets = rng.choices(known_replies, k=_FIXED_SAMPLE)
    commonest = [text for text, _ in Counter(known_replies).most_common(_FIXED_COMMONEST)]
    candidates = list(dict.fromkeys(commonest + rng.choices(known_replies, k=_FIXED_SAMPLE)))
    return _best_set(candidates, Counter(targets), n)


def parrot(cases: Sequence[Dialogue], n: int) -> Answers:
    return [[turn.text for turn in case.turns[-n:]] for case in cases]


def swapped(answers: Answers) -> Answers:
    """Each answer given to a context half the file away, since neighbours often come from one conversation."""
    half = len(answers) // 2
    return [*answers[half:], *answers[:half]]


def lookup(known: Sequence[Dialogue], cases: Sequence[Dialogue], n: int) -> Answers:
    """Of the replies that followed the most similar known contexts, the n that together best match them all."""
    index = KnownReplies(known)
    answers = []
    for case in cases:
        similarities = index.similarities(case)
        votes: dict[str, float] = defaultdict(float)
        for neighbour in largest(similarities, _NEIGHBOURS):
            votes[index.replies[neighbour]] += similarities[neighbour]
        answers.append(_best_set(list(votes), votes, n))
    return answers


def _best_set(candidates: Sequence[str], target_weights: Mapping[str, float], n: int) -> list[str]:
    overlaps = overlap_matrix(candidates, list(target_weights))
    ranking = greedy_cover(overlaps, np.array(list(target_weights.values())))
    return [candidates[index] for index, _ in islice(ranking, n)]


class KnownReplies:
    """An index of replies by their contexts, which are compared by TF-IDF of their last two turns and by depth."""

    def __init__(self, known: Iterable[Dialogue]) -> None:
        self.replies: list[str] = []
        term_ids: dict[str, int] = defaultdict(lambda: len(term_ids))
        # The matrix has a row for every known turn and a column for every term.
        columns = array("i")
        row_starts = [0]
        last_rows = []  # for each reply, the row of the turn before it
        depths = []  # for each reply, the number of turns before it
        for dialogue in known:
            first_row = len(row_starts) - 1
            for index in dialogue.reply_indices():
                self.replies.append(dialogue.turns[index].text)
                last_rows.append(first_row + index - 1)
                depths.append(index)
            for turn in dialogue.turns:
                columns.extend([term_ids[term] for term in _terms(turn.text)])
                row_starts.append(len(columns))
        self._term_ids = dict(term_ids)
        self._last_rows = np.array(last_rows, int)
        self._depths = np.array(depths)

        turn_count = len(row_starts) - 1
        turns = sparse.csr_array((np.ones(len(columns)), columns, row_starts), shape=(turn_count, len(term_ids)))
        self._idf = 1 + np.log((1 + turn_count) / (1 + np.bincount(turns.indices, minlength=len(term_ids))))
        turns.data = self._idf[turns.indices]
        turns.data /= np.repeat(np.sqrt(turns.power(2).sum(1)), np.diff(row_starts))
        self._turns_by_term = turns.T.tocsr()

    def similarities(self, case: Dialogue) -> np.ndarray:
        """The similarity of the case to the context of each reply. All are above 0."""
        total = np.full(len(self.replies), _BASE_SIMILARITY)
        for turns_back, turn in enumerate(reversed(case.turns[-_COMPARED_TURNS:])):
            deep_enough = self._depths > turns_back
            rows = self._last_rows[deep_enough] - turns_back
            total[deep_enough] += self._cosines(turn.text)[rows] / _COMPARED_TURNS
        depth = len(case.turns)
        return total * np.sqrt(np.minimum(self._depths, depth) / np.maximum(self._depths, depth))

    def _cosines(self, text: str) -> np.ndarray:
        """The cosine of the text with every known turn."""
        terms = np.array([self._term_ids[term] for term in _terms(text) if term in self._term_ids], int)
        weights = self._idf[terms]
        return weights / np.linalg.norm(weights) @ self._turns_by_term[terms]


def _terms(text: str) -> Sequence[str]:
    """The distinct words and pairs of words, or the text itself if it has none."""
    tokens = words(text)
    return list(dict.fromkeys([*tokens, *ngrams(tokens, 2)])) or [text]


class PhraseLookup:
    """The baseline for completions: what followed the same last words in the replies to similar conversations.

    It holds the words of all known replies in one array of ids, with a boundary on each side of a reply.
    """

    def __init__(self, known: KnownReplies) -> None:
        self._known = known
        word_ids: dict[str, int] = defaultdict(lambda: len(word_ids) + 1)
        ids = array("i", [_BOUNDARY_ID])
        reply_starts = []
        for reply in known.replies:
            reply_starts.append(len(ids))
            ids.extend([word_ids[word] for word in Words(reply).folded])
            ids.append(_BOUNDARY_ID)
        self._word_ids = dict(word_ids)
        self._ids = np.array(ids)
        self._reply_starts = np.array(reply_starts)
        self._reply_at = np.cumsum(self._ids == _BOUNDARY_ID) - 1
        self._is_word = self._ids != _BOUNDARY_ID

    def __call__(self, case: Dialogue, prefix: str) -> list[str]:
        positions, weights = self._positions_after(prefix, self._known.similarities(case))
        votes: dict[tuple[int, ...], float] = defaultdict(float)
        position_of: dict[tuple[int, ...], int] = {}
        for index in largest(weights, _VOTERS):
            continuation = self._continuation_at(positions[index])
            votes[continuation] += weights[index]
            position_of.setdefault(continuation, positions[index])
        if not votes:
            return []
        candidates = sorted(votes, key=lambda continuation: -votes[continuation])[:_CANDIDATES]
        ranking = greedy_cover(_words_taken(candidates), np.array([votes[candidate] for candidate in candidates]))
        chosen = [candidates[index] for index, _ in islice(ranking, SHOWN_COMPLETIONS)]
        return [f"{prefix} {self._text_at(position_of[continuation])}" for continuation in chosen]

    def _positions_after(self, prefix: str, similarities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions that follow the last typed word, and their votes.

        Each further typed word that matches adds votes, twice as many as the word after it did.
        """
        typed = [_BOUNDARY_ID, *(self._word_ids.get(word, _UNKNOWN_ID) for word in Words(prefix).folded)]
        last, *earlier = reversed(typed[-_MATCHED_WORDS:])
        positions = np.flatnonzero((self._ids[:-1] == last) & self._is_word[1:]) + 1
        nearness = similarities[self._reply_at[positions]] ** 3
        weights = nearness / nearness.sum()
        matching = np.arange(len(positions))
        for words_back, word in enumerate(earlier, start=1):
            matching = matching[self._ids[positions[matching] - 1 - words_back] == word]
            weights[matching] += 2**words_back * nearness[matching] / nearness[matching].sum()
        return positions, weights

    def _continuation_at(self, position: int) -> tuple[int, ...]:
        following = [*self._ids[position : position + _OFFERED_WORDS].tolist(), _BOUNDARY_ID]
        return tuple(following[: following.index(_BOUNDARY_ID)])

    def _text_at(self, position: int) -> str:
        reply = self._reply_at[position]
        first = position - self._reply_starts[reply]
        return Words(self._known.replies[reply]).between(first, first + _OFFERED_WORDS)


def _words_taken(continuations: list[tuple[int, ...]]) -> np.ndarray:
    """How many words the agent would take from each continuation (row), were each other (column) the true one."""
    padding = (_BOUNDARY_ID,) * _COMPARED_WORDS
    padded = np.array([(continuation + padding)[:_COMPARED_WORDS] for continuation in continuations])
    is_word = padded != _BOUNDARY_ID
    right = np.logical_and.accumulate((padded[:, None] == padded) & is_word, axis=2).sum(2)
    return np.where(right >= np.minimum(is_word.sum(1), MIN_WORDS_TAKEN), right, 0)
