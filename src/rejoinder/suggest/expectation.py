"""What the true reply may look like, as weighted targets for the candidates to match."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rejoinder.recipes.settings import ReplySettings
from rejoinder.retrieval.precedents import Phrasebook
from rejoinder.suggest.guards import say_the_same
from rejoinder.suggest.pool import Pool
from rejoinder.text.placeholders import PLACEHOLDER
from rejoinder.text.words import overlap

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
        [[0.0 if say_the_same(text, turn) else overlap(text, turn) for turn in recent] for text in texts],
    ]
    surprise = np.array([-candidate.log_prob / candidate.tokens for candidate in candidates])
    blanks = np.array([len(PLACEHOLDER.findall(text)) for text in texts])
    penalties = left_over * (settings.fluency_weight * surprise + _BLANK_COST * blanks)
    return Expectation(np.hstack(overlaps), _shares(np.concatenate(weights)), exact + like, penalties)


def _shares(values: np.ndarray) -> np.ndarray:
    return values / (values.sum() or 1.0)
