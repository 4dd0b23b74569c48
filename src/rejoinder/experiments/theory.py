"""Theorem 1 and Proposition 1 of Sun et al., checked on random posteriors."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rejoinder.model.latents.gaussian import Gaussian

_TRIALS, _REPLIES = 1000, 8
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Check:
    claim: str
    case: str
    holds: float  # the share of trials
    largest_error: float  # nats


def xi(means: Tensor, deviations: Tensor) -> Tensor:
    """Equation 11. Each row holds the posteriors of one context's replies."""
    return means.shape[1] / 2 * (means.var(1, correction=0) / deviations.mean(1) ** 2).log1p()


def eta(means: Tensor, deviations: Tensor) -> Tensor:
    """Equation 12."""
    return means.shape[1] / 2 * ((means.shape[1] - 1) * (means.mean(1) / deviations.mean(1)) ** 2).log1p()


def least_kl(means: Tensor, deviations: Tensor) -> Tensor:
    """For each row, the least sum of KL divergences that any prior reaches, found by descent and not by formula."""
    posteriors, prior = Gaussian(means, 2 * deviations.log()), means.new_zeros(2, len(means), 1, requires_grad=True)
    descent = torch.optim.LBFGS([prior], max_iter=500, tolerance_change=1e-14, line_search_fn="strong_wolfe")

    def total() -> Tensor:
        descent.zero_grad()
        loss = posteriors.kl(Gaussian(*prior)).sum()
        loss.backward()
        return loss

    descent.step(total)
    return posteriors.kl(Gaussian(*prior.detach()))


def check_theory() -> list[Check]:
    dice = torch.Generator().manual_seed(0)
    means, spread = torch.randn(2, _TRIALS, _REPLIES, generator=dice, dtype=torch.float64)
    unequal = (spread / 2).exp()
    equal = unequal[:, :1].expand_as(unequal)

    def check(claim: str, case: str, errors: Tensor) -> Check:
        return Check(claim, case, (errors <= _TOLERANCE).double().mean().item(), errors.clamp(min=0).max().item())

    theorem, bound, proposition = "Theorem 1: the least KL is ξ", "The least KL is at least ξ", "Proposition 1: ξ ≤ η"
    gap = least_kl(means, unequal) - xi(means, unequal)
    return [
        check(theorem, "equal variances", (least_kl(means, equal) - xi(means, equal)).abs()),
        check(theorem, "unequal variances", gap.abs()),
        check(bound, "unequal variances", -gap),
        check(proposition, "no mean below 0", xi(means.abs(), equal) - eta(means.abs(), equal)),
        check(proposition, "means of either sign", xi(means, equal) - eta(means, equal)),
    ]
