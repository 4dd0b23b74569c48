"""The contrastive score of Dai et al. (equation 6), with the batch's other replies as negatives."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rejoinder.model.batch import Padded
from rejoinder.model.constants import contrast_scale


class Contrast(nn.Module):
    """A bilinear score. Trained, it estimates log p(reply | context) - log p(reply) up to a constant per context."""

    def __init__(self, context_size: int, reply_size: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(context_size), nn.Linear(context_size, reply_size))
        self.scale = contrast_scale(reply_size)

    def forward(self, contexts: Tensor, replies: Tensor) -> Tensor:
        """Every context against every reply."""
        return (self.project(contexts) @ replies.T).float() * self.scale

    def loss(self, contexts: Tensor, reply_vectors: Tensor, replies: Padded) -> Tensor:
        return contrastive_loss(self(contexts, reply_vectors), replies)


def contrastive_loss(scores: Tensor, replies: Padded, mined_scores: Tensor | None = None) -> Tensor:
    """From every context's score for every reply, and for its own mined ones. A copy of the right one is not wrong."""
    own = torch.arange(len(scores), device=scores.device)
    texts = replies.ids.unique(dim=0, return_inverse=True)[1]
    scores = scores.masked_fill((texts[:, None] == texts) & (own[:, None] != own), -torch.inf)
    return cross_entropy(
        scores if mined_scores is None else torch.cat([scores, mined_scores], 1), own, reduction="none"
    )
