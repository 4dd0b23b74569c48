"""Generating and selecting on a model with acts, whose codes name what a reply does."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from rejoinder.dialogues.acts import ACTS, OPPOSITES
from rejoinder.engine.base import DecodingState
from rejoinder.model.constants import ACT_RECOGNISER, FIT_LIKELIHOOD_WEIGHT
from rejoinder.recipes.settings import ReplySettings
from rejoinder.store.folder import Model
from rejoinder.suggest.candidates import CandidateGenerator, Job, Specs, Written
from rejoinder.suggest.decoding import MIN_PROBABILITY, DecodeSpec
from rejoinder.suggest.duplicates import is_near_duplicate
from rejoinder.suggest.selection import best_first, first_different
from rejoinder.suggest.types import Candidate, Pool, Suggestion
from rejoinder.text.words import likeness

_MIN_PRIOR = 0.02  # a rarer act is not worth writing, unless there are too few others
_MIN_ACTS = 3
_WORDINGS = 12  # the samples where one act is asked for
_SYMPATHY_PRIOR = 0.08  # a model that gives sympathising this probability has noticed bad news

_PRIOR_WEIGHT = 0.2  # among replies that fit equally, the act that people choose more often comes first
_OPPOSITE_BONUS = 2  # whoever is offered a yes needs the no too
_LIKELIHOOD_WEIGHT = 0.3  # of a completion's log-probability, which also tells the act that the typed words began

# These two come from a logistic regression on the judged replies.
_SHARED_WORDS_WEIGHT = 6.8
_SAMENESS_BIAS = -0.85


class ActCandidateGenerator(CandidateGenerator):
    """Writes the most likely few replies of each likely act."""

    acts = ACTS
    beam_margin = 3.0

    def __init__(self, model: Model, settings: ReplySettings) -> None:
        super().__init__(model, settings)
        self._recogniser_weight = model.weight(f"{ACT_RECOGNISER}.weight")
        self._recogniser_bias = model.weight(f"{ACT_RECOGNISER}.bias")

    def _specs(self, base: DecodeSpec, job: Job, pool: Pool, ready: list[tuple[int, ...]]) -> Specs:
        settings = job.settings
        forced = self._forced_specs(base, ready)
        if not (settings.codes or settings.samples or settings.beams):  # only approved replies are wanted
            return Specs(forced, [])
        rng = np.random.default_rng(job.own_seed)
        asked = self.code_of(job.like) if job.like and job.act is None else job.act
        if asked is None:
            prior = np.array(pool.code_prior)
            searched_acts = self._likely_acts(prior, max(settings.codes, 1), job.prefix)
            sampled_acts = rng.choice(len(prior), settings.samples, p=prior / prior.sum()).tolist()
        else:
            searched_acts = [asked]
            sampled_acts = [asked] * max(settings.samples, _WORDINGS)
        sampled = [replace(base, code=act, uniforms=rng.random(self._max_tokens).tolist()) for act in sampled_acts]
        searched = [replace(base, code=act) for act in searched_acts]
        greedy = [] if settings.beams else searched[: settings.codes]
        return Specs(sampled + greedy + forced, searched)

    def _likely_acts(self, prior: np.ndarray, count: int, prefix: str) -> list[int]:
        """The acts that are worth writing. The act that a prefix reads as goes first."""
        ranked = (-prior).argsort(kind="stable")[:count].tolist()
        likely = ranked[:_MIN_ACTS] + [act for act in ranked[_MIN_ACTS:] if prior[act] >= _MIN_PRIOR]
        return list(dict.fromkeys([self.code_of(prefix), *likely])) if prefix else likely

    def _forced_specs(self, base: DecodeSpec, replies: list[tuple[int, ...]]) -> list[DecodeSpec]:
        """Each ready reply is scored under the act that it reads as."""
        if not replies:
            return []
        _, acts = self._encode([list(reply) for reply in replies])
        return [replace(base, code=act, forced=reply) for act, reply in zip(acts, replies, strict=True)]

    def _scored(self, state: DecodingState, context_index: int, written: list[Written]) -> list[Candidate]:
        """A text that several acts wrote belongs to the one that makes it most likely."""
        prior = state.code_prior[context_index].tolist()
        act_probs = self._act_probabilities([each.hypothesis.tokens for each in written])
        best = dict[str, Candidate]()
        for (candidate, hypothesis), reads_as in zip(written, act_probs, strict=True):
            act = hypothesis.spec.code
            log_prob = hypothesis.log_prob + math.log(prior[act] or MIN_PROBABILITY)
            fit = hypothesis.fit + FIT_LIKELIHOOD_WEIGHT * hypothesis.log_prob
            if candidate.text not in best or log_prob > best[candidate.text].log_prob:
                scored = replace(candidate, log_prob=log_prob, fit=fit, code=act, reads_as=tuple(reads_as))
                best[candidate.text] = scored
        return list(best.values())

    def _act_probabilities(self, replies: list[list[int]]) -> list[list[float]]:
        """For each reply, the probability of each act by its words alone."""
        vectors, _ = self._encode(replies)
        # A matrix product would use BLAS, whose threads go on spinning while the network needs the cores.
        logits = np.einsum("rv,av->ra", vectors, self._recogniser_weight) + self._recogniser_bias
        return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)).tolist()


def calls_for_sympathy(pool: Pool) -> bool:
    """Whether the prior over acts points to bad news. It never does on a model without acts."""
    return bool(pool.acts) and pool.code_prior[pool.acts.index("sympathise")] >= _SYMPATHY_PRIOR


def sendable(candidate: Candidate) -> float:
    """The probability that a person could send the candidate unchanged."""
    return _sigmoid(candidate.fit)


def choose_acts(pool: Pool, overlap: np.ndarray, n: int, least_fit: float) -> list[Suggestion]:
    """The best reply of each of up to n acts.

    A reply is useful if it can be sent and does something that none of those before it does. `overlap` gives the
    probability that replies of two acts do the same. After the first, a reply must be useful with a probability of
    `least_fit`.
    """
    usefulness = {candidate: sendable(candidate) for candidate in pool.candidates}
    chosen = dict[Candidate, float]()

    def priority(candidate: Candidate) -> float:
        weighted = usefulness[candidate] * pool.code_prior[candidate.code] ** _PRIOR_WEIGHT
        return weighted * _OPPOSITE_BONUS if any(_are_opposite(candidate, other) for other in chosen) else weighted

    while usefulness and len(chosen) < n:
        best = max(usefulness, key=priority)
        chosen[best] = usefulness[best]
        remaining = {}
        for candidate, before in usefulness.items():
            if candidate.code == best.code or is_near_duplicate(candidate.text, best.text):
                continue
            after = before * (1 - _sameness(candidate, best, overlap))
            if after >= least_fit:
                remaining[candidate] = after
        usefulness = remaining
    return _best([Suggestion(each.text, score, pool.act_of(each)) for each, score in chosen.items()], n)


def choose_wordings(pool: Pool, n: int, least_fit: float) -> list[Suggestion]:
    """The replies that fit best, where one act was asked for. After the first, each must reach `least_fit`."""
    ranked = best_first(Suggestion(each.text, sendable(each), pool.act_of(each)) for each in pool.candidates)
    return first_different(ranked[:1] + [each for each in ranked[1:] if each.score >= least_fit], n)


def choose_completions(pool: Pool, n: int) -> list[Suggestion]:
    """The best completions. Typed words can overrule the act that wrote one, so each is named by what it reads as."""
    suggestions = [
        Suggestion(each.text, each.fit + _LIKELIHOOD_WEIGHT * each.log_prob, ACTS[np.argmax(each.reads_as)])
        for each in pool.candidates
    ]
    return _best(suggestions, n)


def choose_listed(pool: Pool, n: int) -> list[Suggestion]:
    """The most likely of a team's approved replies."""
    return _best([Suggestion(each.text, math.exp(each.log_prob), pool.act_of(each)) for each in pool.candidates], n)


def _best(suggestions: Iterable[Suggestion], n: int) -> list[Suggestion]:
    return first_different(best_first(suggestions), n)


def _sameness(first: Candidate, second: Candidate, overlap: np.ndarray) -> float:
    """The probability that two replies do the same thing, by the acts that they read as and the words they share."""
    by_acts = np.clip(np.array(first.reads_as) @ overlap @ np.array(second.reads_as), 1e-6, 1 - 1e-6)
    by_words = 0.0 if _are_opposite(first, second) else likeness(first.text, second.text)
    return _sigmoid(math.log(by_acts / (1 - by_acts)) + _SHARED_WORDS_WEIGHT * by_words + _SAMENESS_BIAS)


def _are_opposite(first: Candidate, second: Candidate) -> bool:
    return {ACTS[first.code], ACTS[second.code]} in OPPOSITES


def _sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)
