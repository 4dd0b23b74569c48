"""Choosing the replies to show on a model with acts."""

import math

import numpy as np

from rejoinder.corpus.acts import OPPOSITES
from rejoinder.suggest.choice import Suggestion, different
from rejoinder.suggest.guards import say_the_same
from rejoinder.suggest.pool import Candidate, Pool

_PRIOR_WEIGHT = 0.2  # among replies that fit equally, the act that people choose more often comes first
_OTHER_SIDE = 2  # whoever is offered a yes needs the no too
_LIKELIHOOD_WEIGHT = 0.3  # of a completion's log-probability, which also tells the act that the typed words began


def sendable(candidate: Candidate) -> float:
    """The chance that a person could send it unchanged."""
    return 0.5 + 0.5 * math.tanh(candidate.fit / 2)


def choose_acts(pool: Pool, overlap: np.ndarray, n: int, least_fit: float) -> list[Suggestion]:
    """The best reply of each of up to n acts.

    A reply is useful if it can be sent and does something that none of those before it does. `overlap` gives the
    chance that replies of two acts do the same. After the first, a reply must be useful with a chance of `least_fit`.
    """
    chosen, novelty, left = list[Suggestion](), np.ones(len(overlap)), pool.candidates

    def useful(candidate: Candidate) -> float:
        return sendable(candidate) * novelty.item(candidate.code)

    def gain(candidate: Candidate) -> float:
        is_other_side = any({shown.act, pool.act_of(candidate)} in OPPOSITES for shown in chosen)
        appeal = pool.code_prior[candidate.code] ** _PRIOR_WEIGHT * (_OTHER_SIDE if is_other_side else 1)
        return useful(candidate) * appeal

    while left and len(chosen) < n:
        best = max(left, key=gain)
        chosen.append(Suggestion(best.text, useful(best), pool.act_of(best)))
        novelty *= 1 - overlap[best.code]
        left = [c for c in _unlike(best.text, left) if c.code != best.code and useful(c) >= least_fit]
    return sorted(chosen, key=lambda suggestion: -suggestion.score)


def choose_wordings(pool: Pool, n: int, least_fit: float, example: str = "") -> list[Suggestion]:
    """The replies that fit best, where one act was asked for. None repeats the example or another."""
    ranked = sorted(_unlike(example, pool.candidates), key=sendable, reverse=True)
    fitting = ranked[:1] + [candidate for candidate in ranked[1:] if sendable(candidate) >= least_fit]
    return different((Suggestion(c.text, sendable(c), pool.act_of(c)) for c in fitting), n)


def choose_completions(pool: Pool, n: int) -> list[Suggestion]:
    scored = (Suggestion(c.text, c.fit + _LIKELIHOOD_WEIGHT * c.log_prob, pool.act_of(c)) for c in pool.candidates)
    return different(sorted(scored, key=lambda suggestion: -suggestion.score), n)


def choose_listed(pool: Pool, n: int, act: str | None, example: str) -> list[Suggestion]:
    """The likeliest of a team's approved replies, of one act if that is given."""
    wanted = (c for c in _unlike(example, pool.candidates) if not act or pool.act_of(c) == act)
    scored = (Suggestion(c.text, math.exp(c.log_prob), pool.act_of(c)) for c in wanted)
    return different(sorted(scored, key=lambda suggestion: -suggestion.score), n)


def _unlike(example: str, candidates: list[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if not (example and say_the_same(candidate.text, example))]
