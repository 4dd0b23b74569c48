"""Choosing the few replies to show from a pool."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rejoinder.recipes.settings import ReplySettings
from rejoinder.retrieval.precedents import Phrasebook
from rejoinder.suggest.guards import is_near_duplicate
from rejoinder.suggest.types import NOTABLE_SHARE, Candidate, Pool, Suggestion
from rejoinder.text.placeholders import PLACEHOLDER
from rejoinder.text.stance import Stance, stance
from rejoinder.text.words import likeness, ngrams, overlap, words

# What the true reply may look like, as weighted targets for the candidates to match.

_ECHO_SHARES = (0.65, 0.25, 0.1)  # of the last turn and the two before
_ECHO_CHARACTERS = 600
_BLANK_COST = 0.01  # in overlap, since somebody has to fill it in


class Expectation(NamedTuple):
    overlaps: np.ndarray  # [candidates, targets]
    weights: np.ndarray  # [targets], summing to 1
    plausibility: np.ndarray  # [candidates]
    penalties: np.ndarray  # [candidates], in the units of overlap


def expect(pool: Pool, turns: Sequence[str], phrasebook: Phrasebook, settings: ReplySettings) -> Expectation:
    """Each candidate is a target with its own probability. On a templated log that is nearly all there is.

    In open chat most probability is left over. It is spread over three guesses: the true reply is like some candidate,
    it holds the usual phrases of a likely kind, or it takes up the words of the last turns without
    merely repeating one.
    """
    candidates = pool.candidates
    texts = [candidate.text for candidate in candidates]
    own = np.exp([candidate.log_prob for candidate in candidates])
    left_over = max(1 - own.sum(), 0.0)
    fits = np.array([candidate.fit for candidate in candidates])
    appeal = np.exp(settings.fit_weight * (fits - fits.max()))
    exact, like = own.sum() * _shares(own * appeal), left_over * _shares(appeal)

    prior = np.array(pool.code_prior if pool.intents else [1.0])
    explained = np.bincount([max(candidate.code, 0) for candidate in candidates], own, len(prior))
    recent = [text[-_ECHO_CHARACTERS:] for text in reversed(turns[-len(_ECHO_SHARES) :])]
    like_share, phrase_share, echo_share = _shares(np.array([1, settings.phrase_weight, settings.echo_weight]))
    weights = [
        exact + like_share * like,
        phrase_share * left_over * _shares(np.maximum(prior - explained, 0)),
        echo_share * left_over * np.array(_ECHO_SHARES[: len(recent)]),
    ]
    overlaps: list[ArrayLike] = [
        [[overlap(text, other) for other in texts] for text in texts],
        [phrasebook.expected_overlaps(text) if phrasebook.typical_words else 0 * prior for text in texts],
        [[0.0 if is_near_duplicate(text, turn) else overlap(text, turn) for turn in recent] for text in texts],
    ]
    surprise = np.array([-candidate.log_prob / candidate.tokens for candidate in candidates])
    blanks = np.array([len(PLACEHOLDER.findall(text)) for text in texts])
    penalties = left_over * (settings.fluency_weight * surprise + _BLANK_COST * blanks)
    return Expectation(np.hstack(overlaps), _shares(np.concatenate(weights)), exact + like, penalties)


def _shares(values: np.ndarray) -> np.ndarray:
    return values / (values.sum() or 1.0)


_NEGLIGIBLE = 1e-3  # a candidate less plausible than this would only be padding
_DELIBERATE = 0.01
_MOSTLY_EXPLAINED = 0.6
_FLUENCY = 0.1  # the nearness that one nat of surprise per token costs

_Intent = tuple[int, Stance]  # the code's group, and the text's own stance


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
    return different((Suggestion(c.text, nearness(c)) for c in nearest if not is_near_duplicate(c.text, example)), n)


def different(suggestions: Iterable[Suggestion], n: int) -> list[Suggestion]:
    chosen: list[Suggestion] = []
    for suggestion in suggestions:
        if len(chosen) < n and not any(is_near_duplicate(suggestion.text, other.text) for other in chosen):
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
    left = [index for index in left if not _repeats_trigram(candidates[index])] or left
    while left and len(chosen) < n:
        gains = np.maximum(expected.overlaps - covered, 0) @ expected.weights - expected.penalties
        best = max(left, key=gains.__getitem__)
        if intents[best] in shown:
            owed = [index for index in left if intents[index] not in shown and intents[index] in notable]
            best = max(owed or left, key=gains.__getitem__)
        chosen.append(Suggestion(candidates[best].text, float(gains[best])))
        covered = np.maximum(covered, expected.overlaps[best])
        shown.add(intents[best])
        left = [index for index in left if not is_near_duplicate(candidates[index].text, candidates[best].text)]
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


def _repeats_trigram(candidate: Candidate) -> bool:
    """It repeats a phrase of its own, and is too unlikely for that to be how the team writes."""
    trigrams = ngrams(words(candidate.text), 3)
    return len(set(trigrams)) < len(trigrams) and candidate.log_prob < math.log(_DELIBERATE)
