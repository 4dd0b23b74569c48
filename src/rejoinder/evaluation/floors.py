"""Answers that take no model. A model is only worth having if it beats these."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.metrics import Answers
from rejoinder.evaluation.neighbours import KnownReplies
from rejoinder.text.set_choice import greedy_cover, largest, overlap_matrix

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
