"""Three perplexities, only one of which is never told the answer, and how much the latents carry."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.metrics import Estimate, ratio
from rejoinder.evaluation.protocols.bleu import paper_tokens
from rejoinder.exploration.rows import tokenised_pair
from rejoinder.model.base import Evidence
from rejoinder.model.batch import Batch
from rejoinder.suggest.responder import Responder

MAX_REPLIES = 200  # each is scored under every code and draw
DRAWS = 16
_ACTIVE = 0.01


@dataclass(frozen=True)
class Likelihood:
    """Perplexities are per token, the end token included."""

    perplexity: Estimate  # importance-weighted: the true figure, or a little above it
    elbo_perplexity: Estimate | None  # an upper bound. None for a latent without a density
    reconstruction_perplexity: Estimate  # with z and the code chosen from the reply itself, as the papers report it
    tokens_per_word: float  # the power that turns a perplexity per token into one per word
    nats_per_reply: Estimate
    replies: int
    code_information: float | None  # nats: KL of p(code | context, reply) from p(code | context)
    effective_codes: float | None  # exp of the entropy of the mean posterior over codes
    code_shares: list[float] | None  # of the replies that each code explains best
    kl: float | None  # nats: KL of the Gaussian posterior from its prior
    active_units: int | None  # dimensions whose posterior mean varies over the replies
    reply_units: int | None  # those where it varies apart from the prior's, and so not just with the context


@dataclass(frozen=True)
class Scored:
    evidence: Evidence
    tokens: int
    words: int  # as the papers count them, and one for the end


def log_marginal(evidence: Evidence) -> Tensor:
    """log p(reply | context): codes summed out exactly, z by importance weighting, which errs on the low side."""
    return _log_joint(evidence).logsumexp((0, 1)) - math.log(len(evidence.log_ratio))


def elbo(evidence: Evidence) -> Tensor | None:
    if evidence.kl is None:
        return None
    return (evidence.log_likelihood + evidence.code_log_prior).logsumexp(1).mean() - evidence.kl


def reconstruction(evidence: Evidence) -> Tensor:
    scores = evidence.log_likelihood if evidence.reconstruction is None else evidence.reconstruction
    return scores.masked_fill(evidence.code_log_prior.isinf(), -torch.inf).amax(1).mean()


def active_units(means: Tensor) -> int:
    return int((means.var(0) >= _ACTIVE).sum())


def _log_joint(evidence: Evidence) -> Tensor:
    return evidence.log_likelihood + evidence.code_log_prior + evidence.log_ratio[:, None]


@torch.inference_mode()
def score_references(
    responder: Responder, cases: Sequence[Dialogue], seed: int, most: int = MAX_REPLIES, draws: int = DRAWS
) -> list[Scored]:
    """The first reference of evenly spaced cases, as far as the model's longest reply."""
    model, rng, scored = responder.model, torch.Generator().manual_seed(seed % 2**63), []
    system = model.system
    for case in cases[:: math.ceil(len(cases) / most)]:
        context, reply = tokenised_pair(model, case, case.references[0])
        pair = Batch.of_pairs([(context, reply)], system.device)
        evidence = system.evidence(pair, torch.randn(draws, system.noise_size, generator=rng).to(system.device))
        scored.append(Scored(evidence, len(reply), len(paper_tokens(model.tokenizer.decode(reply))) + 1))
    return scored


def summarise_likelihood(scored: Sequence[Scored], has_codes: bool, has_gaussian: bool) -> Likelihood:
    evidence, tokens = [each.evidence for each in scored], [each.tokens for each in scored]

    def perplexity(log_probs: Sequence[Tensor]) -> Estimate:
        nats = ratio([-value.item() for value in log_probs], tokens)
        return Estimate(*(math.exp(min(end, 50)) for end in (nats.value, nats.low, nats.high)))

    marginals, bounds = [log_marginal(e) for e in evidence], [bound for e in evidence if (bound := elbo(e)) is not None]
    posteriors = torch.stack([_log_joint(e).logsumexp(0).softmax(0) for e in evidence])
    information = (posteriors * (posteriors.log() - torch.stack([e.code_log_prior for e in evidence]))).nansum(1)
    winners = posteriors.argmax(1).bincount(minlength=posteriors.shape[1])
    kls = [e.kl.item() for e in evidence if e.kl is not None and has_gaussian]
    means = [torch.stack(e.means) for e in evidence if e.means and len(evidence) > 1]
    return Likelihood(
        perplexity=perplexity(marginals),
        elbo_perplexity=perplexity(bounds) if bounds else None,
        reconstruction_perplexity=perplexity([reconstruction(e) for e in evidence]),
        tokens_per_word=sum(tokens) / sum(each.words for each in scored),
        nats_per_reply=Estimate.of_mean([-value.item() for value in marginals]),
        replies=len(scored),
        code_information=information.mean().item() if has_codes else None,
        effective_codes=torch.special.entr(posteriors.mean(0)).sum().exp().item() if has_codes else None,
        code_shares=(winners / len(scored)).tolist() if has_codes else None,
        kl=fmean(kls) if kls else None,
        active_units=active_units(torch.stack(means)[:, 0]) if means else None,
        reply_units=active_units(torch.stack(means).diff(dim=1)[:, 0]) if means else None,
    )


def measure_likelihood(responder: Responder, cases: Sequence[Dialogue], seed: int) -> Likelihood:
    system = responder.model.system
    return summarise_likelihood(score_references(responder, cases, seed), system.code_count > 0, system.noise_size > 0)
