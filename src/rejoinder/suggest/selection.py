"""Selecting the few replies to show from a network's pool, as a set or by rank."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rejoinder.recipes.settings import ReplySettings
from rejoinder.retrieval.precedents import Phrasebook
from rejoinder.suggest.duplicates import is_near_duplicate
from rejoinder.suggest.filters import FilterContext, Stage, apply_filters
from rejoinder.suggest.types import NOTABLE_PROBABILITY, Candidate, Pool, Suggestion
from rejoinder.text.stance import Stance, stance
from rejoinder.text.words import likeness, overlap

_ECHO_WEIGHTS = (0.65, 0.25, 0.1)  # of the last turn and the two before it
_ECHO_CHARACTERS = 600  # the end of each turn that is read
_FLUENCY_WEIGHT = 0.1  # the nearness to an example that one nat of surprise per token costs


class _Intent(NamedTuple):
    group: int  # the intent of the candidate's code
    stance: Stance  # the stance of its text


class _Targets(NamedTuple):
    """What the true reply may look like, as weighted pseudo-references for the candidates to match."""

    overlaps: np.ndarray  # [candidates, targets]
    weights: np.ndarray  # [targets], summing to 1
    plausibility: np.ndarray  # [candidates]: the probability that the true reply is, or is like, each
    penalties: np.ndarray  # [candidates], in the units of overlap


def choose(
    pool: Pool, turns: Sequence[str], phrasebook: Phrasebook, n: int, settings: ReplySettings
) -> list[Suggestion]:
    """At most n replies, best first, no two of which say the same."""
    if not pool.candidates:
        return []
    if settings.choice != "set":
        return best_first(first_different(ranked(pool, settings), n))
    pool = replace(pool, candidates=list({candidate.text: candidate for candidate in pool.candidates}.values()))
    return best_first(_choose_as_set(pool, _targets(pool, turns, phrasebook, settings), n))


def choose_like(pool: Pool, example: str, code: int, n: int) -> list[Suggestion]:
    """The different replies that are nearest in kind and wording to an example, which has the given code."""

    def nearness(candidate: Candidate) -> float:
        agreements = [
            candidate.code == code,
            bool(pool.intents) and pool.intents[candidate.code] == pool.intents[code],
            stance(candidate.text) == stance(example),
        ]
        fluency = _FLUENCY_WEIGHT * candidate.log_prob / candidate.tokens
        return agreements.count(True) / 4 + likeness(candidate.text, example) + fluency

    return first_different(best_first(Suggestion(each.text, nearness(each)) for each in pool.candidates), n)


def ranked(pool: Pool, settings: ReplySettings) -> list[Suggestion]:
    """The whole pool, repeats included, in the order that a recipe without set choice prefers."""

    def score(candidate: Candidate) -> float:
        return candidate.fit if settings.choice == "fit" else candidate.log_prob / candidate.tokens

    candidates = pool.candidates if settings.choice == "order" else sorted(pool.candidates, key=score)[::-1]
    return [Suggestion(candidate.text, score(candidate), pool.act_of(candidate)) for candidate in candidates]


def best_first(suggestions: Iterable[Suggestion]) -> list[Suggestion]:
    return sorted(suggestions, key=lambda suggestion: -suggestion.score)


def first_different(suggestions: Iterable[Suggestion], n: int) -> list[Suggestion]:
    """The first n suggestions that do not repeat an earlier one."""
    chosen = list[Suggestion]()
    for suggestion in suggestions:
        if len(chosen) < n and not any(is_near_duplicate(suggestion.text, other.text) for other in chosen):
            chosen.append(suggestion)
    return chosen


def _targets(pool: Pool, turns: Sequence[str], phrasebook: Phrasebook, settings: ReplySettings) -> _Targets:
    """Each candidate is a target with its own probability. On a templated log that is nearly all there is.

    In open chat most probability is left over. It is spread over three guesses: the true reply is like some candidate,
    it holds the usual phrases of a likely code, or it echoes the words of the last turns without merely repeating one.
    """
    candidates = pool.candidates
    texts = [candidate.text for candidate in candidates]
    probs = np.exp([candidate.log_prob for candidate in candidates])
    left_over = max(1 - probs.sum(), 0.0)
    fits = np.array([candidate.fit for candidate in candidates])
    tilt = np.exp(settings.fit_weight * (fits - fits.max()))
    exact = probs.sum() * _normalised(probs * tilt)
    similar = left_over * _normalised(tilt)

    prior = np.array(pool.code_prior if pool.intents else [1.0])
    explained = np.bincount([max(candidate.code, 0) for candidate in candidates], probs, len(prior))
    recent = [text[-_ECHO_CHARACTERS:] for text in reversed(turns[-len(_ECHO_WEIGHTS) :])]
    similar_weight, phrase_weight, echo_weight = _normalised(
        np.array([1, settings.phrase_weight, settings.echo_weight])
    )
    weights = [
        exact + similar_weight * similar,
        phrase_weight * left_over * _normalised(np.maximum(prior - explained, 0)),
        echo_weight * left_over * np.array(_ECHO_WEIGHTS[: len(recent)]),
    ]
    overlaps: list[ArrayLike] = [
        [[overlap(text, other) for other in texts] for text in texts],
        [phrasebook.expected_overlaps(text) if phrasebook.typical_words else np.zeros_like(prior) for text in texts],
        [[0.0 if is_near_duplicate(text, turn) else overlap(text, turn) for turn in recent] for text in texts],
    ]

    surprise = np.array([-candidate.log_prob / candidate.tokens for candidate in candidates])
    penalties = left_over * settings.fluency_weight * surprise
    return _Targets(np.hstack(overlaps), _normalised(np.concatenate(weights)), exact + similar, penalties)


def _choose_as_set(pool: Pool, targets: _Targets, n: int) -> list[Suggestion]:
    """Towle and Zhou's greedy choice: add whichever reply most raises the expected best overlap with the true one.

    A second wording of an intent gives way to a notable intent that is not shown yet. The texts must all differ.
    """
    texts = [candidate.text for candidate in pool.candidates]
    context = FilterContext(plausibility=dict(zip(texts, targets.plausibility.tolist(), strict=True)))
    eligible = apply_filters(Stage.SELECTING, pool.candidates, context).candidates
    left = [texts.index(candidate.text) for candidate in eligible]

    intents = [_Intent(pool.intents[each.code] if pool.intents else 0, stance(each.text)) for each in pool.candidates]
    notable = _notable_intents(pool, intents)
    shown_intents = set[_Intent]()
    covered = np.zeros(len(targets.weights))
    chosen = list[Suggestion]()
    while left and len(chosen) < n:
        gains = np.maximum(targets.overlaps - covered, 0) @ targets.weights - targets.penalties
        gains = gains.round(9)  # or a tie would be decided by the last digits, which depend on the batch
        best = max(left, key=gains.__getitem__)
        if intents[best] in shown_intents:
            missing = notable - shown_intents
            best = max((index for index in left if intents[index] in missing), key=gains.__getitem__, default=best)
        chosen.append(Suggestion(texts[best], float(gains[best])))
        covered = np.maximum(covered, targets.overlaps[best])
        shown_intents.add(intents[best])
        left = [index for index in left if not is_near_duplicate(texts[index], texts[best])]
    return chosen


def _notable_intents(pool: Pool, intents: list[_Intent]) -> set[_Intent]:
    """The intents whose candidates have a notable probability together."""
    probs = defaultdict[_Intent, float](float)
    for intent, candidate in zip(intents, pool.candidates, strict=True):
        probs[intent] += math.exp(candidate.log_prob)
    return {intent for intent, probability in probs.items() if probability >= NOTABLE_PROBABILITY}


def _normalised(values: np.ndarray) -> np.ndarray:
    """The values scaled to sum to 1, unless they are all 0."""
    return values / (values.sum() or 1.0)
