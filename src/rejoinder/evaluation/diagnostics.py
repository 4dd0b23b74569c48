"""Whether a network uses its context, its contrastive score and its latents, measured on held-out replies.

Each reply is scored twice with one thing changed: the context, the code or z. What the change costs is its gain.
"""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.cases import conversation_numbers
from rejoinder.evaluation.faults import MIN_REPLIES, all_faults
from rejoinder.evaluation.likelihood import active_units
from rejoinder.exploration.rows import ChosenLatents, Pair, tokenised_pair
from rejoinder.model.base import System
from rejoinder.model.batch import Batch
from rejoinder.model.constants import NO_CODE
from rejoinder.model.latents.gaussian import Gaussian
from rejoinder.model.losses import contrastive_loss
from rejoinder.recipes.loading import with_overrides
from rejoinder.store.config import Diagnosis
from rejoinder.store.folder import Model
from rejoinder.suggest.candidates import generation_config
from rejoinder.suggest.decoding import DecodeSpec, decode

_LARGE_PARAMETERS = 20_000_000
_MAX_REPLIES = 128
_MAX_REPLIES_IF_LARGE = 32
_GROUP_SIZE = 32  # replies that are scored together, and that lend each other contexts and codes
_SHORT_CONTEXT_TOKENS = 48
_SHORT_REPLY_TOKENS = 10


@dataclass
class _Observations:
    """Each list has an entry for each reply, or is empty if the system lacks that part."""

    conversations: list[int] = field(default_factory=list)
    context_gains: list[float] = field(default_factory=list)
    contrastive_losses: list[float] = field(default_factory=list)
    chance_losses: list[float] = field(default_factory=list)
    codes: list[int] = field(default_factory=list)
    code_gains: list[float] = field(default_factory=list)
    z_gains: list[float] = field(default_factory=list)
    kls: list[float] = field(default_factory=list)
    posterior_means: list[Tensor] = field(default_factory=list)

    def diagnosis(self) -> Diagnosis:
        def mean(values: list[float]) -> float | None:
            return fmean(values) if values else None

        context_gain = Measure.mean(self.context_gains).clustered(self.conversations).estimate()
        diagnosis = Diagnosis(
            replies=len(self.context_gains),
            context_gain=context_gain.value,
            context_margin=context_gain.margin,
            contrastive_loss=mean(self.contrastive_losses),
            chance_loss=mean(self.chance_losses),
            commonest_code_share=max(Counter(self.codes).values()) / len(self.codes) if self.codes else None,
            code_gain=mean(self.code_gains),
            z_gain=mean(self.z_gains),
            kl=mean(self.kls),
            active_units=active_units(torch.stack(self.posterior_means)) if self.posterior_means else None,
        )
        return replace(diagnosis, warnings=all_faults(diagnosis))


class _Condition(NamedTuple):
    """What a group's replies are scored under. Each field has an entry for each reply."""

    contexts: list[int]  # indices into the group
    codes: list[int]
    z: np.ndarray


def diagnose(
    model: Model, system: System, cases: Sequence[Dialogue], seed: int = 0, quick: bool = False
) -> Diagnosis | None:
    """Measure the model's `system`, which must be in evaluation mode. Gives None if the cases are too few.

    With `quick` it stops as soon as nothing seems wrong, and tries a large network on a few short texts first.
    """
    if len(cases) < MIN_REPLIES:
        return None
    if sum(weight.numel() for weight in system.parameters()) < _LARGE_PARAMETERS:
        return _diagnose(model, system, cases, _MAX_REPLIES, seed, quick)
    if quick:
        glance = _diagnose(_with_short_texts(model), system, cases, MIN_REPLIES, seed, quick)
        if not glance.warnings:
            return glance
    return _diagnose(model, system, cases, _MAX_REPLIES_IF_LARGE, seed, quick)


def _with_short_texts(model: Model) -> Model:
    recipe = model.config.recipe
    limits = {
        "backbone.context_tokens": min(recipe.backbone.context_tokens, _SHORT_CONTEXT_TOKENS),
        "backbone.reply_tokens": min(recipe.backbone.reply_tokens, _SHORT_REPLY_TOKENS),
    }
    return replace(model, config=model.config.model_copy(update={"recipe": with_overrides(recipe, limits)}))


def _diagnose(
    model: Model, system: System, cases: Sequence[Dialogue], max_replies: int, seed: int, quick: bool
) -> Diagnosis:
    indices = random.Random(0).sample(range(len(cases)), min(max_replies, len(cases)))
    conversations = conversation_numbers(cases)
    observations = _Observations()
    with torch.random.fork_rng(devices=[]), torch.inference_mode():
        torch.manual_seed(seed % 2**63)
        for group in np.array_split(indices, max(len(indices) // _GROUP_SIZE, 1)):
            pairs = [tokenised_pair(model, cases[index], cases[index].references[0]) for index in group]
            _observe(model, system, pairs, conversations[group].tolist(), observations)
            if quick and not observations.diagnosis().warnings:
                break
    return observations.diagnosis()


def _observe(
    model: Model, system: System, pairs: list[Pair], conversations: list[int], observations: _Observations
) -> None:
    """Add one group's figures to `observations`."""
    observations.conversations += conversations
    batch = Batch.of_pairs(pairs, system.device)
    contexts = [pair.context for pair in pairs]
    state = ChosenLatents(system, contexts)
    scores = state.inner.contrastive_scores(batch.replies)
    if scores is not None:
        observations.contrastive_losses += contrastive_loss(scores, batch).tolist()
        observations.chance_losses += contrastive_loss(torch.zeros_like(scores), batch).tolist()

    # The latents are drawn as in answering, never from the posterior, which would tell the decoder the reply under
    # any context. Both sides get the same code and the same noise, so a network that ignores the context gains 0.
    noise = torch.randn(len(pairs), system.noise_size)
    drawn_codes = [NO_CODE] * len(pairs)
    if system.needs_code:
        drawn_codes = torch.randint(system.code_count, (len(pairs),)).tolist()
    own_contexts = list(range(len(pairs)))
    other_contexts = _next_unlike(contexts, conversations)
    prior_z = state.prior_draws(np.array(own_contexts), noise.numpy())
    other_prior_z = state.prior_draws(np.array(other_contexts), noise.numpy())
    conditions = {
        "own context": _Condition(own_contexts, drawn_codes, prior_z),
        "other context": _Condition(other_contexts, drawn_codes, other_prior_z),
    }

    own_codes = _own_codes(system, batch) if system.code_count else drawn_codes
    own_z = prior_z
    if system.noise_size:
        posterior = system.infer(batch)
        prior = state.inner.z_prior
        own_z = posterior.sample(noise.to(system.device)).cpu().numpy()
        conditions["own latents"] = _Condition(own_contexts, own_codes, own_z)
        conditions["prior z"] = _Condition(own_contexts, own_codes, prior_z)
        if isinstance(posterior, Gaussian) and isinstance(prior, Gaussian):
            observations.kls += posterior.kl(prior).tolist()
            observations.posterior_means += posterior.mean
    if system.code_count > 1:
        other_codes = [own_codes[row] for row in _next_unlike(own_codes)]
        conditions["own latents"] = _Condition(own_contexts, own_codes, own_z)
        conditions["other code"] = _Condition(own_contexts, other_codes, own_z)
        observations.codes += own_codes

    log_probs = _log_probs(model, state, pairs, conditions)
    observations.context_gains += (log_probs["own context"] - log_probs["other context"]).tolist()
    if "prior z" in conditions:
        observations.z_gains += (log_probs["own latents"] - log_probs["prior z"]).tolist()
    if "other code" in conditions:
        observations.code_gains += (log_probs["own latents"] - log_probs["other code"]).tolist()


def _log_probs(
    model: Model, state: ChosenLatents, pairs: list[Pair], conditions: dict[str, _Condition]
) -> dict[str, np.ndarray]:
    """Every reply's log-probability under each condition, from one run of the decoding loop."""
    specs = [
        DecodeSpec(condition.contexts[row], condition.z[row], condition.codes[row], forced=pair.reply)
        for condition in conditions.values()
        for row, pair in enumerate(pairs)
    ]
    # The loop takes its rows in the order of their contexts.
    order = np.argsort([context for condition in conditions.values() for context in condition.contexts], kind="stable")
    hypotheses = decode(state, [specs[row] for row in order], generation_config(model, model.config.recipe.reply))
    log_probs = np.array([hypothesis.log_prob for hypothesis in hypotheses])[order.argsort()]
    return dict(zip(conditions, log_probs.reshape(len(conditions), -1), strict=True))


def _own_codes(system: System, batch: Batch) -> list[int]:
    """The code that each reply is recognised as, or else the one that it would train."""
    codes = system.recognise(system.encode_replies(batch.replies))
    return (system(batch).codes if codes is None else codes).tolist()


def _next_unlike(*traits: Sequence[object]) -> list[int]:
    """For each row, the next one round the group that differs from it in each trait, the first counting most."""
    count = len(traits[0])

    def partner(row: int) -> int:
        following = [(row + step) % count for step in range(1, count)]
        return min(following, key=lambda other: [trait[other] == trait[row] for trait in traits])

    return [partner(row) for row in range(count)]
