"""Answers that take no model. A model is only worth having if it beats these."""

import random
from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from rejoinder.corpus.dialogue import Dialogue, Turn
from rejoinder.corpus.words import ngrams, overlap, words
from rejoinder.evaluation.metrics import Answers

_FIXED_CANDIDATES, _FIXED_TARGETS = 600, 600
_NEIGHBOURS = 20


def fixed(known_replies: Sequence[str], n: int) -> list[str]:
    """The n replies that together best match a sample of the known ones, whatever the context."""
    sampler = random.Random(0)
    targets = sampler.choices(known_replies, k=_FIXED_TARGETS)
    common = [text for text, _ in Counter(known_replies).most_common(_FIXED_CANDIDATES // 6)]
    candidates = list(dict.fromkeys(common + sampler.choices(known_replies, k=_FIXED_CANDIDATES)))
    overlaps = np.array([[overlap(candidate, target) for target in targets] for candidate in candidates])
    covered, chosen = np.zeros(len(targets)), []
    for _ in range(n):
        best = int(np.maximum(overlaps, covered).sum(1).argmax())
        covered = np.maximum(covered, overlaps[best])
        chosen.append(candidates[best])
    return list(dict.fromkeys(chosen))


def parrot(cases: Sequence[Dialogue], n: int) -> Answers:
    return [[turn.text for turn in case.turns[-n:]] for case in cases]


def swapped(answers: Answers) -> Answers:
    """Each answer given to a context half the file away, since neighbours often come from one conversation."""
    half = len(answers) // 2
    return [*answers[half:], *answers[:half]]


def lookup(known: Sequence[Dialogue], cases: Sequence[Dialogue], n: int) -> Answers:
    """The replies that followed the most similar known contexts, by TF-IDF."""
    pairs = [(_recent(d.turns[max(i - 3, 0) : i]), d.turns[i].text) for d in known for i in d.reply_indices()]
    vectoriser = TfidfVectorizer(analyzer=_terms, sublinear_tf=True)
    contexts = vectoriser.fit_transform([context for context, _ in pairs]).T.tocsr()
    answers = []
    for query in vectoriser.transform([_recent(case.turns) for case in cases]):
        similarities, votes = query @ contexts, dict[str, float]()
        for place in np.argsort(-similarities.data, kind="stable")[:_NEIGHBOURS]:
            reply = pairs[similarities.indices[place]][1]
            votes[reply] = votes.get(reply, 0.0) + similarities.data[place] ** 2
        answers.append(sorted(votes, key=lambda reply: -votes[reply])[:n])
    return answers


def _recent(turns: Sequence[Turn]) -> str:
    """The last three turns, with the last counted twice."""
    return " ".join(turn.text for turn in (*turns[-3:], turns[-1]))


def _terms(text: str) -> list[str]:
    run = words(text)
    return [*run, *ngrams(run, 2)] or [text]
