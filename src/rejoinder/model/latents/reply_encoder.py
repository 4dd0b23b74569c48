"""A reply as one vector, without its context."""

import torch
from torch import Tensor, nn

from rejoinder.model.activation import activation
from rejoinder.model.padded import Padded

SIZE = 256


class ReplyEncoder(nn.Module):
    """A small network over token embeddings: their mean, the opening two and the closing one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.token = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, SIZE), activation())
        self.whole = nn.Sequential(nn.Linear(4 * SIZE, SIZE), activation(), nn.LayerNorm(SIZE))

    def forward(self, embeddings: Tensor, replies: Padded) -> Tensor:
        tokens = self.token(embeddings)
        rows, last = torch.arange(len(tokens), device=tokens.device), replies.lengths - 1
        second, before_end = tokens[rows, last.clamp(max=1)], tokens[rows, (last - 1).clamp(min=0)]
        return self.whole(torch.cat([replies.mean(tokens), tokens[:, 0], second, before_end], dim=-1))
