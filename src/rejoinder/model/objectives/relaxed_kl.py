"""The relaxed KL divergence of Sun et al. (equations 12 and 13)."""

from torch import Tensor

from rejoinder.model.latents.gaussian import Gaussian


def relaxed_kl(kl: Tensor, posterior: Gaussian, replies_per_context: int) -> Tensor:
    """max(KL - η/n, 0), with η summed over dimensions from the batch's mean μ and σ.

    η carries no gradient: otherwise the model could lower the loss by widening its own allowance.
    """
    mean, deviation = posterior.mean.mean(0), (posterior.log_variance / 2).exp().mean(0)
    allowance = ((replies_per_context - 1) * (mean / deviation) ** 2).log1p().sum() / 2
    return (kl - allowance.detach()).clamp(min=0)
