"""Choosing the few replies to show from a pool."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rejoinder.corpus.words import overlap
from rejoinder.recipes.settings import ReplySettings
from rejoinder.suggest.candidates import NOTABLE_SHARE, Candidate, Pool, intent_shares
from rejoinder.suggest.guards import say_the_same

_NEGLIGIBLE = 1e-3  # a candidate less likely than this would only be padding


@dataclass(frozen=True)
class Suggestion:
    text: str
    score: float  # higher is better; comparable within one answer


_RANKINGS: dict[str, Callable[[Candidate], float]] = {
    "fit": lambda candidate: candidate.fit,
    "likelihood": lambda candidate: candidate.log_prob / candidate.tokens,
}


def choose(pool: Pool, n: int, settings: ReplySettings) -> list[Suggestion]:
    """At most n replies, best first, no two of which say the same."""
    if not pool.candidates:
        return []
    if settings.choice == "set":
        chosen = _choose_as_set(pool, n, settings.fit_weight)
    else:
        score = _RANKINGS.get(settings.choice, _RANKINGS["likelihood"])
        chosen = []
        for candidate in pool.candidates if settings.choice == "order" else sorted(pool.candidates, key=score)[::-1]:
            if len(chosen) < n and not any(say_the_same(candidate.text, other.text) for other in chosen):
                chosen.append(Suggestion(candidate.text, score(candidate)))
    return sorted(chosen, key=lambda suggestion: -suggestion.score)


def _choose_as_set(pool: Pool, n: int, fit_weight: float) -> list[Suggestion]:
    """Towle and Zhou's greedy choice: add whichever reply most raises the expected best overlap with the true one."""
    candidates = list({candidate.text: candidate for candidate in pool.candidates}.values())
    weights = weigh(candidates, pool.code_prior, fit_weight)
    overlaps = np.array([[overlap(a.text, b.text) for b in candidates] for a in candidates])
    intents = [pool.intents[candidate.code] if pool.intents else 0 for candidate in candidates]
    owed = {intent for intent, share in intent_shares(pool).items() if share >= NOTABLE_SHARE}
    covered, chosen = np.zeros(len(candidates)), list[Suggestion]()
    left = [index for index, weight in enumerate(weights) if weight >= _NEGLIGIBLE]
    while left and len(chosen) < n:
        gains = np.maximum(overlaps - covered, 0) @ weights
        best = max([index for index in left if intents[index] in owed] or left, key=gains.__getitem__)
        chosen.append(Suggestion(candidates[best].text, float(gains[best])))
        covered = np.maximum(covered, overlaps[best])
        owed.discard(intents[best])
        left = [index for index in left if not say_the_same(candidates[index].text, candidates[best].text)]
    return chosen


def weigh(candidates: list[Candidate], code_prior: list[float], fit_weight: float) -> np.ndarray:
    """How likely the true reply is to be like each candidate.

    A candidate has its own probability, plus a share of whatever probability its kind has that no candidate explains.
    The first part decides on templated logs and the second in open chat.
    """
    own = np.exp([candidate.log_prob for candidate in candidates])
    codes = np.array([candidate.code for candidate in candidates])
    same_kind = codes[:, None] == codes
    kind_shares = np.array([code_prior[code] if code >= 0 else 1.0 for code in codes])
    fits = np.array([candidate.fit for candidate in candidates])
    appeal = np.exp(fit_weight * (fits - fits.max()))
    weights = (own + np.maximum(kind_shares - same_kind @ own, 0) / same_kind.sum(1)) * appeal
    return weights / weights.sum()
