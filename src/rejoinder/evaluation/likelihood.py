"""A perplexity that is never told the answer, and how much the latents carry."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.evaluation.metrics import Estimate, ratio
from rejoinder.model.batch import NO_CODE, Batch, Padded
from rejoinder.model.interface import Evidence
from rejoinder.suggest.responder import Responder

_MOST_REPLIES = 200  # each is scored under every code and draw
_DRAWS = 16


@dataclass(frozen=True)
class Likelihood:
    perplexity: Estimate  # per token, the end token included
    nats_per_reply: Estimate
    replies: int
    code_information: float | None  # nats: KL of p(code | context, reply) from p(code | context)
    effective_codes: float | None  # exp of the entropy of the mean posterior over codes
    kl: float | None  # nats: KL of the Gaussian posterior from its prior


def log_marginal(evidence: Evidence) -> Tensor:
    """log p(reply | context): codes summed out exactly, z by importance weighting, which errs on the low side."""
    return _log_joint(evidence).logsumexp((0, 1)) - math.log(len(evidence.log_ratio))


def _log_joint(evidence: Evidence) -> Tensor:
    return evidence.log_likelihood + evidence.code_log_prior + evidence.log_ratio[:, None]


@torch.inference_mode()
def measure_likelihood(responder: Responder, cases: Sequence[Dialogue], seed: int) -> Likelihood:
    """On the first reference of evenly spaced cases, as far as the model's longest reply."""
    system, dice = responder.model.system, torch.Generator().manual_seed(seed % 2**63)
    nats, lengths, kls, posteriors, information = [], [], [], [], []
    for case in cases[:: math.ceil(len(cases) / _MOST_REPLIES)]:
        pair = _pair(responder, case)
        evidence = system.evidence(pair, torch.randn(_DRAWS, system.noise_size, generator=dice).to(system.device))
        posterior = _log_joint(evidence).logsumexp(0).softmax(0)
        nats.append(-log_marginal(evidence).item())
        lengths.append(int(pair.replies.lengths))
        kls.append(evidence.kl.item())
        posteriors.append(posterior)
        information.append((posterior * (posterior.log() - evidence.code_log_prior)).nansum().item())
    per_token, count = ratio(nats, lengths), len(nats)
    code_entropy = torch.special.entr(torch.stack(posteriors).mean(0)).sum().item()
    return Likelihood(
        perplexity=Estimate(*(math.exp(min(end, 50)) for end in (per_token.value, per_token.low, per_token.high))),
        nats_per_reply=Estimate.of_mean(nats),
        replies=count,
        code_information=sum(information) / count if system.code_count else None,
        effective_codes=math.exp(code_entropy) if system.code_count else None,
        kl=sum(kls) / count if system.noise_size else None,
    )


def _pair(responder: Responder, case: Dialogue) -> Batch:
    model, context = responder.model, responder.context(case.turns)
    reply = model.tokenizer.encode(case.references[0])[: model.config.recipe.backbone.reply_tokens]
    device = model.system.device
    row, start, code = torch.tensor([[0], [len(context)], [NO_CODE]], device=device)
    return Batch(Padded.of([context + reply], device), Padded.of([reply], device), row, start, code)
