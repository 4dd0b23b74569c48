"""Answering on a model with acts."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from rejoinder.dialogues.acts import ACTS, OPPOSITES
from rejoinder.engine.base import DecodingState
from rejoinder.model.constants import ACT_RECOGNISER, FIT_LIKELIHOOD_WEIGHT
from rejoinder.recipes.settings import ReplySettings
from rejoinder.store.folder import Model
from rejoinder.suggest.candidates import CandidateGenerator, Job
from rejoinder.suggest.decoding import LEAST, DecodeSpec, Hypothesis
from rejoinder.suggest.guards import is_near_duplicate
from rejoinder.suggest.selection import different
from rejoinder.suggest.types import Candidate, Pool, Suggestion
from rejoinder.text.words import likeness

# Filling a pool on a model with acts: the likeliest few replies of each likely act, each with its fit.

_MIN_PRIOR = 0.02  # a rarer act is not worth writing, unless there are too few others
_MIN_ACTS = 3
_WORDINGS = 12  # sampled where one act is asked for


class ActCandidateGenerator(CandidateGenerator):
    acts = ACTS
    beam_margin = 3.0

    def __init__(self, model: Model, settings: ReplySettings) -> None:
        super().__init__(model, settings)
        self._recogniser = [model.weight(f"{ACT_RECOGNISER}.{part}") for part in ("weight", "bias")]

    def _plans(
        self, usual: DecodeSpec, job: Job, pool: Pool, ready: list[tuple[int, ...]]
    ) -> tuple[list[DecodeSpec], list[DecodeSpec]]:
        prior, settings = np.array(pool.code_prior), job.settings
        rng = np.random.default_rng(job.own_seed)
        asked = self.code_of(job.like) if job.like and job.act is None else job.act
        if not settings.codes + settings.samples + settings.beams:  # only approved replies are wanted
            searched, sampled = [], []
        elif asked is not None:
            searched, sampled = [asked], [asked] * max(settings.samples, _WORDINGS)
        else:
            searched = self._likely_acts(prior, max(settings.codes, 1), job.prefix)
            sampled = rng.choice(len(prior), settings.samples, p=prior / prior.sum()).tolist()
        samples = [replace(usual, code=act, rng=rng.random(self.most_tokens).tolist()) for act in sampled]
        starts = [replace(usual, code=act) for act in searched]
        greedy = [] if settings.beams else starts[: settings.codes]
        return samples + greedy + self._to_score(usual, ready), starts

    def _likely_acts(self, prior: np.ndarray, count: int, prefix: str) -> list[int]:
        ranked = (-prior).argsort(kind="stable")[:count].tolist()
        likely = ranked[:_MIN_ACTS] + [act for act in ranked[_MIN_ACTS:] if prior[act] >= _MIN_PRIOR]
        return list(dict.fromkeys([self.code_of(prefix), *likely])) if prefix else likely

    def _to_score(self, usual: DecodeSpec, replies: list[tuple[int, ...]]) -> list[DecodeSpec]:
        """Each under the act that it seems to be."""
        acts = self._encode([list(reply) for reply in replies])[1] if replies else []
        return [replace(usual, code=act, forced=reply) for act, reply in zip(acts, replies, strict=True)]

    def _candidates(self, reading: DecodingState, owner: int, kept: list[tuple[str, Hypothesis]]) -> list[Candidate]:
        """A text that several acts wrote belongs to the one that makes it likeliest."""
        prior, best = reading.code_prior[owner].tolist(), dict[str, Candidate]()
        for (text, draft), reads_as in zip(kept, self._read_acts([draft.tokens for _, draft in kept]), strict=True):
            act = draft.plan.code
            log_prob = draft.log_prob + math.log(prior[act] or LEAST)
            if text not in best or log_prob > best[text].log_prob:
                fit = draft.fit + FIT_LIKELIHOOD_WEIGHT * draft.log_prob
                best[text] = Candidate(text, log_prob, len(draft.tokens), fit, act, tuple(reads_as))
        return list(best.values())

    def _read_acts(self, replies: list[list[int]]) -> list[list[float]]:
        if not replies:
            return []
        weight, bias = self._recogniser
        logits = np.einsum("rv,av->ra", self._encode(replies)[0], weight) + bias  # BLAS's threads would go on spinning
        return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)).tolist()


# Choosing the replies to show on a model with acts.

_PRIOR_WEIGHT = 0.2  # among replies that fit equally, the act that people choose more often comes first
_OTHER_SIDE = 2  # whoever is offered a yes needs the no too
_SHARED_WORDS_WEIGHT, _SAMENESS_BIAS = 6.8, -0.85  # from a logistic regression on the judged replies
_LIKELIHOOD_WEIGHT = 0.3  # of a completion's log-probability, which also tells the act that the typed words began


def sendable(candidate: Candidate) -> float:
    """The chance that a person could send it unchanged."""
    return _sigmoid(candidate.fit)


def choose_acts(pool: Pool, overlap: np.ndarray, n: int, least_fit: float) -> list[Suggestion]:
    """The best reply of each of up to n acts.

    A reply is useful if it can be sent and does something that none of those before it does. `overlap` gives the
    chance that replies of two acts do the same. After the first, a reply must be useful with a chance of `least_fit`.
    """
    chosen = dict[Candidate, float]()
    useful = {candidate: sendable(candidate) for candidate in pool.candidates}

    def gain(candidate: Candidate) -> float:
        appeal = useful[candidate] * pool.code_prior[candidate.code] ** _PRIOR_WEIGHT
        return appeal * _OTHER_SIDE if any(_are_opposite(candidate, shown) for shown in chosen) else appeal

    while useful and len(chosen) < n:
        best = max(useful, key=gain)
        chosen[best] = useful[best]
        left = (candidate for candidate in _unlike(best.text, list(useful)) if candidate.code != best.code)
        useful = {candidate: useful[candidate] * (1 - _sameness(candidate, best, overlap)) for candidate in left}
        useful = {candidate: chance for candidate, chance in useful.items() if chance >= least_fit}
    return _best_first((Suggestion(c.text, chance, pool.act_of(c)) for c, chance in chosen.items()), n)


def _sameness(first: Candidate, second: Candidate, overlap: np.ndarray) -> float:
    """The chance that they do the same thing, by the acts that they read as and the words that they share."""
    by_acts = np.clip(np.array(first.reads_as) @ overlap @ np.array(second.reads_as), 1e-6, 1 - 1e-6)
    by_words = 0.0 if _are_opposite(first, second) else likeness(first.text, second.text)
    return _sigmoid(math.log(by_acts / (1 - by_acts)) + _SHARED_WORDS_WEIGHT * by_words + _SAMENESS_BIAS)


def _are_opposite(first: Candidate, second: Candidate) -> bool:
    return {ACTS[first.code], ACTS[second.code]} in OPPOSITES


def choose_wordings(pool: Pool, n: int, least_fit: float, example: str = "") -> list[Suggestion]:
    """The replies that fit best, where one act was asked for. None repeats the example or another."""
    ranked = sorted(_unlike(example, pool.candidates), key=sendable, reverse=True)
    fitting = ranked[:1] + [candidate for candidate in ranked[1:] if sendable(candidate) >= least_fit]
    return different((Suggestion(c.text, sendable(c), pool.act_of(c)) for c in fitting), n)


def choose_completions(pool: Pool, n: int) -> list[Suggestion]:
    """Typed words can overrule the act that goes on from them, so each is named by what it reads as."""
    scored = (
        Suggestion(c.text, c.fit + _LIKELIHOOD_WEIGHT * c.log_prob, ACTS[np.argmax(c.reads_as)])
        for c in pool.candidates
    )
    return _best_first(scored, n)


def choose_listed(pool: Pool, n: int, act: str | None, example: str) -> list[Suggestion]:
    """The likeliest of a team's approved replies, of one act if that is given."""
    wanted = (c for c in _unlike(example, pool.candidates) if not act or pool.act_of(c) == act)
    scored = (Suggestion(c.text, math.exp(c.log_prob), pool.act_of(c)) for c in wanted)
    return _best_first(scored, n)


def _unlike(example: str, candidates: list[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if not (example and is_near_duplicate(candidate.text, example))]


def _best_first(suggestions: Iterable[Suggestion], n: int) -> list[Suggestion]:
    return different(sorted(suggestions, key=lambda suggestion: -suggestion.score), n)


def _sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)
