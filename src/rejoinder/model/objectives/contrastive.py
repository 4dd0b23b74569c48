"""The contrastive score of Dai et al. (equation 6), with the batch's other replies as negatives."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rejoinder.model.batch import Batch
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
