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
from rejoinder.evaluation.faults import MIN_REPLIES, all_faults
from rejoinder.evaluation.likelihood import active_units
from rejoinder.evaluation.metrics import Estimate, conversation_starts
from rejoinder.exploration.rows import ChosenLatents, Pair, tokenised_pair
from rejoinder.model.base import System
from rejoinder.model.batch import Batch
from rejoinder.model.constants import NO_CODE
from rejoinder.model.latents.gaussian import Gaussian
from rejoinder.model.losses import contrastive_loss
from rejoinder.recipes.loading import with_overrides
from rejoinder.store.config import Diagnosis
from rejoinder.store.folder import Model
from rejoinder.suggest.candidates import decoding_rules
from rejoinder.suggest.decoding import DecodeSpec, decode

_LARGE = 20_000_000  # parameters
_REPLIES, _REPLIES_IF_LARGE = 128, 32
_GROUP_SIZE = 32  # replies that are scored together, and that lend each other contexts and codes
_SHORT_CONTEXT, _SHORT_REPLY = 48, 10  # tokens


@dataclass
class _Measures:
    """An entry for each reply, where the system has that part."""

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

        context_gain = Estimate.of_mean(self.context_gains)
        figures = Diagnosis(
            replies=len(self.context_gains),
            context_gain=context_gain.value,
            context_margin=context_gain.high - context_gain.value,
            contrastive_loss=mean(self.contrastive_losses),
            chance_loss=mean(self.chance_losses),
            commonest_code_share=max(Counter(self.codes).values()) / len(self.codes) if self.codes else None,
            code_gain=mean(self.code_gains),
            z_gain=mean(self.z_gains),
            kl=mean(self.kls),
            active_units=active_units(torch.stack(self.posterior_means)) if self.posterior_means else None,
        )
        return replace(figures, warnings=all_faults(figures))


class _Latents(NamedTuple):
    """One way to score a group's replies. Each field has an entry for each reply."""

    contexts: list[int]  # places in the group
    codes: list[int]
    z: np.ndarray


def diagnose(
    model: Model, system: System, cases: Sequence[Dialogue], seed: int = 0, quick: bool = False
) -> Diagnosis | None:
    """None if the cases are too few. `system` is the model's, in evaluation mode.

    With `quick` it stops as soon as nothing seems wrong, and tries a large network on a few short texts first.
    """
    if len(cases) < MIN_REPLIES:
        return None
    if sum(weight.numel() for weight in system.parameters()) < _LARGE:
        return _diagnose(model, system, cases, _REPLIES, seed, quick)
    if quick:
        glance = _diagnose(_with_short_texts(model), system, cases, MIN_REPLIES, seed, quick)
        if not glance.warnings:
            return glance
    return _diagnose(model, system, cases, _REPLIES_IF_LARGE, seed, quick)


def _with_short_texts(model: Model) -> Model:
    recipe = model.config.recipe
    limits = {
        "backbone.context_tokens": min(recipe.backbone.context_tokens, _SHORT_CONTEXT),
        "backbone.reply_tokens": min(recipe.backbone.reply_tokens, _SHORT_REPLY),
    }
    return replace(model, config=model.config.model_copy(update={"recipe": with_overrides(recipe, limits)}))


def _diagnose(model: Model, system: System, cases: Sequence[Dialogue], most: int, seed: int, quick: bool) -> Diagnosis:
    chosen = random.Random(0).sample(range(len(cases)), min(most, len(cases)))
    starts, measures = conversation_starts(cases), _Measures()
    with torch.random.fork_rng(devices=[]), torch.inference_mode():
        torch.manual_seed(seed % 2**63)
        for group in np.array_split(chosen, max(len(chosen) // _GROUP_SIZE, 1)):
            pairs = [tokenised_pair(model, cases[index], cases[index].references[0]) for index in group]
            _measure(model, system, pairs, np.searchsorted(starts, group, side="right").tolist(), measures)
            if quick and not measures.diagnosis().warnings:
                break
    return measures.diagnosis()


def _measure(model: Model, system: System, pairs: list[Pair], conversations: list[int], measures: _Measures) -> None:
    """Add one group's figures to `measures`."""
    batch, own = Batch.of_pairs(pairs, system.device), list(range(len(pairs)))
    reading = ChosenLatents(system, [pair.context for pair in pairs])
    if (scores := reading.inner.contrastive_scores(batch.replies)) is not None:
        measures.contrastive_losses += contrastive_loss(scores, batch).tolist()
        measures.chance_losses += contrastive_loss(torch.zeros_like(scores), batch).tolist()

    # The latents are drawn as in answering, never from the posterior, which would tell the decoder the reply under
    # any context. Both sides get the same code and the same noise, so a network that ignores the context gains 0.
    noise = torch.randn(len(pairs), system.noise_size)
    drawn = torch.randint(system.code_count, (len(pairs),)).tolist() if system.needs_code else [NO_CODE] * len(pairs)
    swapped = _next_unlike([pair.context for pair in pairs], conversations)
    prior_z, swapped_z = (reading.prior_draws(np.array(contexts), noise.numpy()) for contexts in (own, swapped))
    ways = {"own context": _Latents(own, drawn, prior_z), "other context": _Latents(swapped, drawn, swapped_z)}

    codes, z = _own_codes(system, batch) if system.code_count else drawn, prior_z
    if system.noise_size:
        posterior, prior = system.infer(batch), reading.inner.z_prior
        z = posterior.sample(noise.to(system.device)).cpu().numpy()
        ways |= {"own latents": _Latents(own, codes, z), "prior z": _Latents(own, codes, prior_z)}
        if isinstance(posterior, Gaussian) and isinstance(prior, Gaussian):
            measures.kls += posterior.kl(prior).tolist()
            measures.posterior_means += posterior.mean
    if system.code_count > 1:
        others = [codes[row] for row in _next_unlike(codes)]
        ways |= {"own latents": _Latents(own, codes, z), "other code": _Latents(own, others, z)}
        measures.codes += codes

    log_probs = dict(zip(ways, _log_probs(model, reading, pairs, list(ways.values())), strict=True))
    measures.context_gains += (log_probs["own context"] - log_probs["other context"]).tolist()
    if "prior z" in ways:
        measures.z_gains += (log_probs["own latents"] - log_probs["prior z"]).tolist()
    if "other code" in ways:
        measures.code_gains += (log_probs["own latents"] - log_probs["other code"]).tolist()


def _log_probs(model: Model, reading: ChosenLatents, pairs: list[Pair], ways: list[_Latents]) -> np.ndarray:
    """[ways, replies], in one run of the decoding loop."""
    plans = [
        DecodeSpec(way.contexts[row], way.z[row], way.codes[row], forced=pair.reply)
        for way in ways
        for row, pair in enumerate(pairs)
    ]
    order = np.argsort([plan.owner for plan in plans], kind="stable")
    drafts = decode(reading, [plans[row] for row in order], decoding_rules(model, model.config.recipe.reply))
    return np.array([draft.log_prob for draft in drafts])[order.argsort()].reshape(len(ways), -1)


def _own_codes(system: System, batch: Batch) -> list[int]:
    """The code that each reply is recognised as, or else the one that it would train."""
    codes = system.recognise(system.encode_replies(batch.replies))
    return (system(batch).codes if codes is None else codes).tolist()


def _next_unlike(*traits: Sequence[object]) -> list[int]:
    """For each row, the next one round the group that differs from it in each trait, the first counting most."""
    count = len(traits[0])
    return [
        min(
            ((row + step) % count for step in range(1, count)),
            key=lambda other: [trait[other] == trait[row] for trait in traits],
        )
        for row in range(count)
    ]
