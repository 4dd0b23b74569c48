"""The contrastive score of Dai et al. (equation 6), with the batch's other replies as negatives."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rejoinder.model.batch import Padded


class Contrast(nn.Module):
    """A bilinear score. Trained, it estimates log p(reply | context) - log p(reply) up to a constant per context."""

    def __init__(self, context_size: int, reply_size: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(context_size), nn.Linear(context_size, reply_size))
        self.scale = 1 / reply_size**0.5 / 4

    def forward(self, contexts: Tensor, replies: Tensor) -> Tensor:
        """Every context against every reply."""
        return (self.project(contexts) @ replies.T).float() * self.scale

    def loss(self, contexts: Tensor, reply_vectors: Tensor, replies: Padded) -> Tensor:
        """A copy of the right reply is not counted as a wrong one."""
        own = torch.arange(len(contexts), device=contexts.device)
        texts = replies.ids.unique(dim=0, return_inverse=True)[1]
        copies = (texts[:, None] == texts) & (own[:, None] != own)
        return cross_entropy(self(contexts, reply_vectors).masked_fill(copies, -torch.inf), own, reduction="none")
