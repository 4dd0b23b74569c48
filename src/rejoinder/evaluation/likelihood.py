"""Three perplexities, only one of which is never told the answer, and how much the latents carry."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.bootstrap import Estimate, Measure
from rejoinder.evaluation.cases import conversation_numbers, evenly_spaced
from rejoinder.evaluation.protocols.bleu import paper_tokens
from rejoinder.exploration.rows import tokenised_pair
from rejoinder.model.base import Evidence
from rejoinder.model.batch import Batch
from rejoinder.store.folder import Model

_MAX_REPLIES = 200  # each is scored under every code and draw
_DRAWS = 16
_MIN_ACTIVE_VARIANCE = 0.01
_MAX_NATS_PER_TOKEN = 50  # so that a perplexity cannot overflow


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
    code_shares: list[float] | None  # the fraction of the replies that each code explains best
    kl: float | None  # nats: KL of the Gaussian posterior from its prior
    active_units: int | None  # dimensions whose posterior mean varies over the replies
    reply_units: int | None  # those where it varies apart from the prior's, and so not just with the context


@dataclass(frozen=True)
class ScoredReference:
    evidence: Evidence
    tokens: int
    words: int  # as the papers count them, and one for the end
    conversation: int


def measure_likelihood(model: Model, cases: Sequence[Dialogue], seed: int) -> Likelihood:
    references = score_references(model, cases, seed, _MAX_REPLIES, _DRAWS)
    return summarise_likelihood(references, model.system.code_count > 0, model.system.noise_size > 0)


@torch.inference_mode()
def score_references(
    model: Model, cases: Sequence[Dialogue], seed: int, max_replies: int, draws: int
) -> list[ScoredReference]:
    """Score the first reference of evenly spaced cases, each cut to the model's longest reply."""
    system = model.system
    rng = torch.Generator().manual_seed(seed % 2**63)
    spaced = evenly_spaced(cases, max_replies)
    references = []
    for case, conversation in zip(spaced, conversation_numbers(spaced).tolist(), strict=True):
        context, reply = tokenised_pair(model, case, case.references[0])
        noise = torch.randn(draws, system.noise_size, generator=rng).to(system.device)
        evidence = system.evidence(Batch.of_pairs([(context, reply)], system.device), noise)
        words = len(paper_tokens(model.tokenizer.decode(reply))) + 1
        references.append(ScoredReference(evidence, len(reply), words, conversation))
    return references


def summarise_likelihood(references: Sequence[ScoredReference], has_codes: bool, has_gaussian: bool) -> Likelihood:
    evidences = [reference.evidence for reference in references]
    tokens = [reference.tokens for reference in references]
    conversations = [reference.conversation for reference in references]

    def perplexity(nats: Sequence[float]) -> Estimate:
        per_token = Measure.ratio(nats, tokens).clustered(conversations).estimate()
        ends = (per_token.value, per_token.low, per_token.high)
        return Estimate(*(math.exp(min(end, _MAX_NATS_PER_TOKEN)) for end in ends))

    true_nats = [-log_marginal(evidence).item() for evidence in evidences]
    elbo_nats = [-bound.item() for bound in map(_elbo, evidences) if bound is not None]
    reconstruction_nats = [-_log_reconstruction(evidence).item() for evidence in evidences]

    # These are [replies, codes].
    code_posteriors = torch.stack([_log_joint(evidence).logsumexp(0).softmax(0) for evidence in evidences])
    code_log_priors = torch.stack([evidence.code_log_prior for evidence in evidences])
    code_information = (code_posteriors * (code_posteriors.log() - code_log_priors)).nansum(1)
    wins_per_code = code_posteriors.argmax(1).bincount(minlength=code_posteriors.shape[1])

    kls = [evidence.kl.item() for evidence in evidences if evidence.kl is not None]
    mean_pairs = [torch.stack(evidence.means) for evidence in evidences if evidence.means]
    means = torch.stack(mean_pairs) if len(mean_pairs) > 1 else None  # [replies, posterior and prior, z]
    return Likelihood(
        perplexity=perplexity(true_nats),
        elbo_perplexity=perplexity(elbo_nats) if elbo_nats else None,
        reconstruction_perplexity=perplexity(reconstruction_nats),
        tokens_per_word=sum(tokens) / sum(reference.words for reference in references),
        nats_per_reply=Measure.mean(true_nats).clustered(conversations).estimate(),
        replies=len(references),
        code_information=code_information.mean().item() if has_codes else None,
        effective_codes=torch.special.entr(code_posteriors.mean(0)).sum().exp().item() if has_codes else None,
        code_shares=(wins_per_code / len(references)).tolist() if has_codes else None,
        kl=fmean(kls) if has_gaussian and kls else None,
        active_units=None if means is None else active_units(means[:, 0]),
        reply_units=None if means is None else active_units(means[:, 0] - means[:, 1]),
    )


def log_marginal(evidence: Evidence) -> Tensor:
    """log p(reply | context): codes summed out exactly, z by importance weighting, which errs on the low side."""
    return _log_joint(evidence).logsumexp((0, 1)) - math.log(len(evidence.log_ratio))


def active_units(means: Tensor) -> int:
    """The number of dimensions that vary over the rows."""
    return int((means.var(0) >= _MIN_ACTIVE_VARIANCE).sum())


def _log_joint(evidence: Evidence) -> Tensor:
    return evidence.log_likelihood + evidence.code_log_prior + evidence.log_ratio[:, None]


def _elbo(evidence: Evidence) -> Tensor | None:
    if evidence.kl is None:
        return None
    return (evidence.log_likelihood + evidence.code_log_prior).logsumexp(1).mean() - evidence.kl


def _log_reconstruction(evidence: Evidence) -> Tensor:
    """The reply's log-likelihood under the best code that the prior allows, averaged over the draws of z."""
    scores = evidence.log_likelihood if evidence.reconstruction is None else evidence.reconstruction
    return scores.masked_fill(evidence.code_log_prior.isinf(), -torch.inf).amax(1).mean()
