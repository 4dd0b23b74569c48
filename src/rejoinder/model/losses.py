"""The papers' loss terms. Their weights and annealing belong to `training/schedule.py`."""

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy, logsigmoid

from rejoinder.model.batch import Batch
from rejoinder.model.constants import contrast_scale
from rejoinder.model.latents.gaussian import Gaussian
from rejoinder.model.layers import activation
from rejoinder.model.padded import Padded

# The relaxed KL divergence of Sun et al. (equations 12 and 13).


def relaxed_kl(kl: Tensor, posterior: Gaussian, replies_per_context: int) -> Tensor:
    """max(KL - η/n, 0), with η summed over dimensions from the batch's mean μ and σ.

    η carries no gradient: otherwise the model could lower the loss by widening its own allowance.
    """
    mean, deviation = posterior.mean.mean(0), (posterior.log_variance / 2).exp().mean(0)
    allowance = ((replies_per_context - 1) * (mean / deviation) ** 2).log1p().sum() / 2
    return (kl - allowance.detach()).clamp(min=0)


# The contrastive score of Dai et al. (equation 6), with the batch's other replies as negatives.


class Contrast(nn.Module):
    """A bilinear score. Trained, it estimates log p(reply | context) - log p(reply) up to a constant per context."""

    def __init__(self, context_size: int, reply_size: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(context_size), nn.Linear(context_size, reply_size))
        self.scale = contrast_scale(reply_size)

    def forward(self, contexts: Tensor, replies: Tensor) -> Tensor:
        """Every context against every reply."""
        return (self.project(contexts) @ replies.T).float() * self.scale

    def loss(self, contexts: Tensor, reply_vectors: Tensor, batch: Batch) -> Tensor:
        return contrastive_loss(self(contexts, batch.gathered(reply_vectors)), batch)


def contrastive_loss(scores: Tensor, batch: Batch, mined_scores: Tensor | None = None) -> Tensor:
    """From each context's score for the whole batch's replies, and for its own mined ones.

    A copy of the right reply is not wrong.
    """
    ids = batch.whole_replies.ids
    places = torch.arange(len(ids), device=scores.device)
    hashes = (ids * 1_000_003 ** torch.arange(ids.shape[1], device=ids.device)).sum(1)  # modulo 2 ** 64
    is_copy = (hashes[batch.own, None] == hashes) & (places[batch.own, None] != places)
    scores = scores.masked_fill(is_copy, -torch.inf)
    everything = scores if mined_scores is None else torch.cat([scores, mined_scores], 1)
    return cross_entropy(everything, places[batch.own], reduction="none")


# The bag-of-words loss (Zhao et al. 2017): predict a reply's tokens, in no order, from the latent.


class BagOfWords(nn.Module):
    def __init__(self, width: int, vocabulary: int) -> None:
        super().__init__()
        hidden = min(width, 400)
        self.network = nn.Sequential(nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, vocabulary))

    def forward(self, vectors: Tensor, replies: Padded) -> Tensor:
        """From a vector per reply, or from one per position, which then predicts that position's token."""
        logits = self.network(vectors).float()
        if vectors.ndim == 3:
            return replies.nll(logits)
        return -(logits.log_softmax(-1).gather(1, replies.ids) * replies.mask).sum(1)


# The group-wise contrastive loss of Cai et al. (2020).


def groupwise_loss(gain: Tensor, weights: Tensor) -> Tensor:
    """-log(1/2 + s (σ(D) - 1/2)), for a gain D in log-probability over the reference and a weight s in [-1, 1]."""
    return -torch.logaddexp(((1 + weights) / 2).log() + logsigmoid(gain), ((1 - weights) / 2).log() + logsigmoid(-gain))


# A KL divergence between two samplers, estimated by a critic (Fang et al. 2019).

_BOUND = 10.0  # on the critic's value, whose exponential must stay finite


class Critic(nn.Module):
    """1 + v(z_posterior, c) - exp v(z_prior, c). Its mean is at most the KL, and equals it for the best v."""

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

    def forward(self, posterior: Tensor, prior: Tensor, contexts: Tensor) -> Tensor:
        values = (self.network(torch.cat([z, contexts], -1))[:, 0].float() for z in (posterior, prior))
        on_posterior, on_prior = (_BOUND * (value / _BOUND).tanh() for value in values)
        return 1 + on_posterior - on_prior.exp()

    def estimate(self, posterior: Tensor, prior: Tensor, contexts: Tensor) -> Tensor:
        """For the samplers to lower. No gradient reaches the critic.

        A KL is never negative. A batch whose estimate is shows only that the critic lags, and counts as 0: samplers
        that chased such a fault would run away.
        """
        frozen = {name: weight.detach() for name, weight in self.named_parameters()}
        values = functional_call(self, frozen, (posterior, prior, contexts))
        return values * (values.mean() > 0)

    def loss(self, posterior: Tensor, prior: Tensor, contexts: Tensor) -> Tensor:
        """For the critic to lower. No gradient reaches anything else."""
        return -self(posterior.detach().float(), prior.detach().float(), contexts.detach().float()).mean()
