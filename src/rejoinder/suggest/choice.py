"""Choosing the few replies to show from a pool."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rejoinder.recipes.settings import ReplySettings
from rejoinder.retrieval.precedents import Phrasebook
from rejoinder.suggest.expectation import Expectation, expect
from rejoinder.suggest.guards import say_the_same
from rejoinder.suggest.pool import NOTABLE_SHARE, Candidate, Pool
from rejoinder.text.stance import Stance, stance
from rejoinder.text.words import likeness, ngrams, words

_NEGLIGIBLE = 1e-3  # a candidate less plausible than this would only be padding
_DELIBERATE = 0.01
_MOSTLY_EXPLAINED = 0.6
_FLUENCY = 0.1  # the nearness that one nat of surprise per token costs

_Intent = tuple[int, Stance]  # the code's group, and the text's own stance


@dataclass(frozen=True)
class Suggestion:
    text: str
    score: float  # higher is better; comparable within one answer
    act: str | None = None  # what it does, such as "decline". None on a model whose codes have no names
    saved: bool = False  # it is one of the team's macros or approved replies


_RANKINGS: dict[str, Callable[[Candidate], float]] = {
    "fit": lambda candidate: candidate.fit,
    "likelihood": lambda candidate: candidate.log_prob / candidate.tokens,
}


def choose(
    pool: Pool, turns: Sequence[str], phrasebook: Phrasebook, n: int, settings: ReplySettings
) -> list[Suggestion]:
    """At most n replies, best first, no two of which say the same."""
    if not pool.candidates:
        return []
    if settings.choice == "set":
        pool = replace(pool, candidates=list({candidate.text: candidate for candidate in pool.candidates}.values()))
        chosen = _choose_as_set(pool, expect(pool, turns, phrasebook, settings), n)
    else:
        chosen = different(ranked(pool, settings), n)
    return sorted(chosen, key=lambda suggestion: -suggestion.score)


def choose_like(pool: Pool, example: str, code: int, n: int) -> list[Suggestion]:
    """The replies nearest to an example in kind and wording, without being it or each other."""

    def nearness(candidate: Candidate) -> float:
        same_intent = bool(pool.intents) and pool.intents[candidate.code] == pool.intents[code]
        agreements = (candidate.code == code) + same_intent + (stance(candidate.text) == stance(example))
        return agreements / 4 + likeness(candidate.text, example) + _FLUENCY * candidate.log_prob / candidate.tokens

    nearest = sorted(pool.candidates, key=nearness, reverse=True)
    return different((Suggestion(c.text, nearness(c)) for c in nearest if not say_the_same(c.text, example)), n)


def different(suggestions: Iterable[Suggestion], n: int) -> list[Suggestion]:
    chosen: list[Suggestion] = []
    for suggestion in suggestions:
        if len(chosen) < n and not any(say_the_same(suggestion.text, other.text) for other in chosen):
            chosen.append(suggestion)
    return chosen


def ranked(pool: Pool, settings: ReplySettings) -> list[Suggestion]:
    """The whole pool, repeats included, in the order that a recipe without set choice prefers."""
    score = _RANKINGS.get(settings.choice, _RANKINGS["likelihood"])
    candidates = pool.candidates if settings.choice == "order" else sorted(pool.candidates, key=score)[::-1]
    return [Suggestion(candidate.text, score(candidate), pool.act_of(candidate)) for candidate in candidates]


def _choose_as_set(pool: Pool, expected: Expectation, n: int) -> list[Suggestion]:
    """Towle and Zhou's greedy choice: add whichever reply most raises the expected best overlap with the true one.

    A second wording of an intent gives way to a notable intent that is not shown yet.
    """
    candidates = pool.candidates
    intents = [(pool.intents[c.code] if pool.intents else 0, stance(c.text)) for c in candidates]
    notable = _notable(pool, intents)
    covered, chosen, shown = np.zeros(len(expected.weights)), list[Suggestion](), set()
    left = np.flatnonzero(expected.plausibility >= _NEGLIGIBLE).tolist()
    left = [index for index in left if not _rambles(candidates[index])] or left
    while left and len(chosen) < n:
        gains = np.maximum(expected.overlaps - covered, 0) @ expected.weights - expected.penalties
        best = max(left, key=gains.__getitem__)
        if intents[best] in shown:
            owed = [index for index in left if intents[index] not in shown and intents[index] in notable]
            best = max(owed or left, key=gains.__getitem__)
        chosen.append(Suggestion(candidates[best].text, float(gains[best])))
        covered = np.maximum(covered, expected.overlaps[best])
        shown.add(intents[best])
        left = [index for index in left if not say_the_same(candidates[index].text, candidates[best].text)]
    return chosen


def _notable(pool: Pool, intents: list[_Intent]) -> set[_Intent]:
    """By the candidates' probabilities, or by the prior, which learns a rare intent's share sooner.

    The prior counts only where the pool explains most of what may be said, so that a kind stands for a definite reply.
    It vouches only for a group's likeliest stance, since a candidate of another is probably garbled.
    """
    shares = defaultdict[_Intent, float](float)
    for intent, candidate in zip(intents, pool.candidates, strict=True):
        shares[intent] += math.exp(candidate.log_prob)
    by_prior = pool.intent_prior() if sum(shares.values()) >= _MOSTLY_EXPLAINED else defaultdict(float)
    likeliest_stance = dict(sorted(shares, key=shares.__getitem__))  # of each group: the last entry wins
    vouched = {(group, taken) for group, taken in likeliest_stance.items() if by_prior[group] >= NOTABLE_SHARE}
    return vouched | {intent for intent, share in shares.items() if share >= NOTABLE_SHARE}


def _rambles(candidate: Candidate) -> bool:
    """It repeats a phrase of its own, and is too unlikely for that to be how the team writes."""
    trigrams = ngrams(words(candidate.text), 3)
    return len(set(trigrams)) < len(trigrams) and candidate.log_prob < math.log(_DELIBERATE)
