"""The papers' loss terms. Their weights and annealing belong to training."""

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy, logsigmoid

from rejoinder.model.batch import Batch
from rejoinder.model.constants import contrast_scale
from rejoinder.model.latents.gaussian import Gaussian
from rejoinder.model.layers import activation
from rejoinder.model.padded import Padded

_HASH_BASE = 1_000_003
_CRITIC_BOUND = 10.0  # on the critic's value, whose exponential must stay finite


def relaxed_kl(kl: Tensor, posterior: Gaussian, replies_per_context: int) -> Tensor:
    """Return the relaxed KL of Sun et al. (equations 12 and 13) for each reply: max(KL - η/n, 0).

    η is summed over dimensions, from the batch's mean μ and σ. It carries no gradient: otherwise the model could lower
    the loss by widening its own allowance.
    """
    mean = posterior.mean.mean(0)
    std = (posterior.log_variance / 2).exp().mean(0)
    allowance = ((replies_per_context - 1) * (mean / std) ** 2).log1p().sum() / 2
    return (kl - allowance.detach()).clamp(min=0)


def contrastive_loss(scores: Tensor, batch: Batch, mined_scores: Tensor | None = None) -> Tensor:
    """Return the contrastive loss of Dai et al. (equation 6) for each reply.

    `scores` is [contexts, whole batch's replies], and `mined_scores` is [contexts, hard negatives of each].
    A copy of the right reply is not counted as a negative.
    """
    ids = batch.all_replies.ids
    indices = torch.arange(len(ids), device=scores.device)
    targets = indices[batch.own]
    hashes = (ids * _HASH_BASE ** torch.arange(ids.shape[1], device=ids.device)).sum(1)  # modulo 2 ** 64
    is_copy = (hashes[batch.own, None] == hashes) & (targets[:, None] != indices)
    scores = scores.masked_fill(is_copy, -torch.inf)
    if mined_scores is not None:
        scores = torch.cat([scores, mined_scores], 1)
    return cross_entropy(scores, targets, reduction="none")


class Contrast(nn.Module):
    """The bilinear score of Dai et al. (equation 6), on a context's state in place of z.

    Trained, it estimates log p(reply | context) - log p(reply), up to a constant for each context.
    Its ONNX twin is in `engine.onnx_heads.context_head`.
    """

    def __init__(self, context_size: int, reply_size: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(context_size), nn.Linear(context_size, reply_size))
        self.scale = contrast_scale(reply_size)

    def forward(self, context_states: Tensor, reply_vectors: Tensor) -> Tensor:
        """Score every context against every reply, as [contexts, replies]."""
        return (self.project(context_states) @ reply_vectors.T).float() * self.scale

    def loss(self, context_states: Tensor, reply_vectors: Tensor, batch: Batch) -> Tensor:
        """The negatives are the batch's other replies."""
        return contrastive_loss(self(context_states, batch.gathered(reply_vectors)), batch)


class BagOfWords(nn.Module):
    """The bag-of-words loss of Zhao et al. (2017), which predicts a reply's tokens, in no order, from the latent."""

    def __init__(self, width: int, vocabulary: int) -> None:
        super().__init__()
        hidden = min(width, 400)
        self.network = nn.Sequential(nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, vocabulary))

    def forward(self, vectors: Tensor, replies: Padded) -> Tensor:
        """`vectors` is [replies, width], or [replies, length, width] if each position predicts only its own token."""
        logits = self.network(vectors).float()
        if vectors.ndim == 3:
            return replies.nll(logits)
        return -(logits.log_softmax(-1).gather(1, replies.ids) * replies.mask).sum(1)


def groupwise_loss(gain: Tensor, weights: Tensor) -> Tensor:
    """Return the group-wise contrastive loss of Cai et al. (2020): -log(1/2 + s (σ(D) - 1/2)).

    D is the gain in log-probability over the reference model, and s is a weight from -1 to 1.
    """
    as_positive = ((1 + weights) / 2).log() + logsigmoid(gain)
    as_negative = ((1 - weights) / 2).log() + logsigmoid(-gain)
    return -torch.logaddexp(as_positive, as_negative)


class Critic(nn.Module):
    """An adversary that estimates the KL between two distributions from their draws alone (Fang et al. 2019)."""

    def __init__(self, size: int, context_size: int) -> None:
        super().__init__()
        width = max(2 * size, 64)
        self.network = nn.Sequential(
            nn.Linear(size + context_size, width),
            activation(),
            nn.Linear(width, width),
            activation(),
            nn.Linear(width, 1),
        )

    def forward(self, posterior_z: Tensor, prior_z: Tensor, contexts: Tensor) -> Tensor:
        """Return 1 + v(posterior z, c) - exp v(prior z, c). Its mean is at most the KL, which the best v reaches."""
        on_posterior = self._value(posterior_z, contexts)
        on_prior = self._value(prior_z, contexts)
        return 1 + on_posterior - on_prior.exp()

    def estimate(self, posterior_z: Tensor, prior_z: Tensor, contexts: Tensor) -> Tensor:
        """Return the KL term that the samplers lower. No gradient reaches the critic.

        A KL is never negative. A negative estimate shows only that the critic lags, so that batch counts as 0:
        samplers that chased such a fault would run away.
        """
        frozen = {name: weight.detach() for name, weight in self.named_parameters()}
        estimates = functional_call(self, frozen, (posterior_z, prior_z, contexts))
        return estimates.masked_fill(estimates.mean() <= 0, 0)

    def loss(self, posterior_z: Tensor, prior_z: Tensor, contexts: Tensor) -> Tensor:
        """Return the loss that the critic lowers. No gradient reaches anything else."""
        return -self(posterior_z.detach().float(), prior_z.detach().float(), contexts.detach().float()).mean()

    def _value(self, z: Tensor, contexts: Tensor) -> Tensor:
        value = self.network(torch.cat([z, contexts], -1))[:, 0].float()
        return _CRITIC_BOUND * (value / _CRITIC_BOUND).tanh()
