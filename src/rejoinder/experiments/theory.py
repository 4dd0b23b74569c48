"""Theorem 1 and Proposition 1 of Sun et al., checked on random posteriors and measured on trained ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rejoinder.model.latents.gaussian import Gaussian

_TRIALS = 1000
_REPLIES = 8
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class TheoryCheck:
    claim: str
    case: str
    holds: float  # the fraction of trials
    largest_error: float  # nats


@dataclass(frozen=True)
class Thresholds:
    """The figures are in nats per reply, summed over z's dimensions and averaged over contexts with several replies."""

    kl: float  # from the model's own prior
    xi: float  # ξ/n, from each context's own replies
    eta: float  # η/n, likewise
    batch_eta: float  # η/n as the relaxed KL estimates it, from a batch of unrelated pairs
    xi_within_eta: float  # the fraction of contexts
    xi_within_batch_eta: float
    negative_means: float  # the fraction that break Proposition 1's condition


def xi(means: Tensor, deviations: Tensor) -> Tensor:
    """Equation 11. Each row holds the posteriors of one context's replies."""
    return means.shape[1] / 2 * (means.var(1, correction=0) / deviations.mean(1) ** 2).log1p()


def eta(means: Tensor, deviations: Tensor, n: int) -> Tensor:
    """Equation 12, for n replies whose mean μ and σ are taken to be those of each row."""
    return n / 2 * ((n - 1) * (means.mean(1) / deviations.mean(1)) ** 2).log1p()


def measure_thresholds(
    posteriors: Sequence[Gaussian], priors: Sequence[Gaussian], batch_size: int, assumed_replies: int
) -> Thresholds:
    """Each context has the posteriors of its replies, and a prior of one row."""

    def by_dimension(gaussians: Gaussian) -> tuple[Tensor, Tensor]:
        """The means and the deviations, with a row for each dimension of z."""
        return gaussians.mean.T, (gaussians.log_variance.T / 2).exp()

    def eta_per_reply(gaussians: Gaussian, n: int) -> Tensor:
        return eta(*by_dimension(gaussians), n).sum() / n

    xis = torch.stack([xi(*by_dimension(replies)).sum() / len(replies.mean) for replies in posteriors])
    etas = torch.stack([eta_per_reply(replies, len(replies.mean)) for replies in posteriors])
    pooled = Gaussian(*map(torch.cat, zip(*posteriors, strict=True)))
    order = torch.randperm(len(pooled.mean), generator=torch.Generator().manual_seed(0))
    batches = order.tensor_split(max(len(order) // batch_size, 1))
    batch_eta = torch.stack([eta_per_reply(pooled.select(rows), assumed_replies) for rows in batches]).mean()
    kls = [replies.kl(prior).mean() for replies, prior in zip(posteriors, priors, strict=True)]
    return Thresholds(
        kl=torch.stack(kls).mean().item(),
        xi=xis.mean().item(),
        eta=etas.mean().item(),
        batch_eta=batch_eta.item(),
        xi_within_eta=(xis <= etas).float().mean().item(),
        xi_within_batch_eta=(xis <= batch_eta).float().mean().item(),
        negative_means=(pooled.mean < 0).float().mean().item(),
    )


def least_kl(means: Tensor, deviations: Tensor) -> Tensor:
    """For each row, the least sum of KL divergences that any prior reaches, found by descent and not by formula."""
    posteriors = Gaussian(means, 2 * deviations.log())
    prior = means.new_zeros(2, len(means), 1, requires_grad=True)  # its mean and its log-variance
    descent = torch.optim.LBFGS([prior], max_iter=500, tolerance_change=1e-14, line_search_fn="strong_wolfe")

    def total() -> Tensor:
        descent.zero_grad()
        loss = posteriors.kl(Gaussian(*prior)).sum()
        loss.backward()
        return loss

    descent.step(total)
    return posteriors.kl(Gaussian(*prior.detach()))


def check_theory() -> list[TheoryCheck]:
    rng = torch.Generator().manual_seed(0)
    means, spread = torch.randn(2, _TRIALS, _REPLIES, generator=rng, dtype=torch.float64)
    unequal = (spread / 2).exp()
    equal = unequal[:, :1].expand_as(unequal)

    def check(claim: str, case: str, errors: Tensor) -> TheoryCheck:
        holds = (errors <= _TOLERANCE).double().mean().item()
        return TheoryCheck(claim, case, holds, largest_error=errors.clamp(min=0).max().item())

    theorem = "Theorem 1: the least KL is ξ"
    bound = "The least KL is at least ξ"
    proposition = "Proposition 1: ξ ≤ η"
    gap = least_kl(means, unequal) - xi(means, unequal)
    return [
        check(theorem, "equal variances", (least_kl(means, equal) - xi(means, equal)).abs()),
        check(theorem, "unequal variances", gap.abs()),
        check(bound, "unequal variances", -gap),
        check(proposition, "no mean below 0", xi(means.abs(), equal) - eta(means.abs(), equal, _REPLIES)),
        check(proposition, "means of either sign", xi(means, equal) - eta(means, equal, _REPLIES)),
    ]
