"""Filling a pool on a model with acts: the likeliest few replies of each likely act, each with its fit."""

import math
from dataclasses import replace

import numpy as np

from rejoinder.dialogues.acts import ACTS
from rejoinder.engine.base import Reading
from rejoinder.model.constants import ACT_RECOGNISER, FIT_LIKELIHOOD_WEIGHT
from rejoinder.recipes.settings import ReplySettings
from rejoinder.store.folder import Model
from rejoinder.suggest.candidates import Job, Proposer
from rejoinder.suggest.decoding import Draft, Plan
from rejoinder.suggest.opening import LEAST
from rejoinder.suggest.pool import Candidate, Pool

_LEAST_PRIOR = 0.02  # a rarer act is not worth writing, unless there are too few others
_FEWEST_ACTS = 3
_WORDINGS = 12  # sampled where one act is asked for


class ActProposer(Proposer):
    acts = ACTS
    beam_margin = 3.0

    def __init__(self, model: Model, settings: ReplySettings) -> None:
        super().__init__(model, settings)
        self._recogniser = [model.weight(f"{ACT_RECOGNISER}.{part}") for part in ("weight", "bias")]

    def _plans(self, usual: Plan, job: Job, pool: Pool, ready: list[tuple[int, ...]]) -> tuple[list[Plan], list[Plan]]:
        prior, settings = np.array(pool.code_prior), job.settings
        dice = np.random.default_rng(job.own_seed)
        asked = self.code_of(job.like) if job.like and job.act is None else job.act
        if not settings.codes + settings.samples + settings.beams:  # only approved replies are wanted
            searched, sampled = [], []
        elif asked is not None:
            searched, sampled = [asked], [asked] * max(settings.samples, _WORDINGS)
        else:
            searched = self._likely_acts(prior, max(settings.codes, 1), job.prefix)
            sampled = dice.choice(len(prior), settings.samples, p=prior / prior.sum()).tolist()
        samples = [replace(usual, code=act, dice=dice.random(self.most_tokens).tolist()) for act in sampled]
        starts = [replace(usual, code=act) for act in searched]
        greedy = [] if settings.beams else starts[: settings.codes]
        return samples + greedy + self._to_score(usual, ready), starts

    def _likely_acts(self, prior: np.ndarray, count: int, prefix: str) -> list[int]:
        ranked = (-prior).argsort(kind="stable")[:count].tolist()
        likely = ranked[:_FEWEST_ACTS] + [act for act in ranked[_FEWEST_ACTS:] if prior[act] >= _LEAST_PRIOR]
        return list(dict.fromkeys([self.code_of(prefix), *likely])) if prefix else likely

    def _to_score(self, usual: Plan, replies: list[tuple[int, ...]]) -> list[Plan]:
        """Each under the act that it seems to be."""
        acts = self._encode([list(reply) for reply in replies])[1] if replies else []
        return [replace(usual, code=act, forced=reply) for act, reply in zip(acts, replies, strict=True)]

    def _candidates(self, reading: Reading, owner: int, kept: list[tuple[str, Draft]]) -> list[Candidate]:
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
