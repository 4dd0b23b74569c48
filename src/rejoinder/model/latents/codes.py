"""Discrete codes for the kinds of reply: their prior, and how they steer a causal model."""

import torch
from torch import Tensor, nn

from rejoinder.model.constants import UNUSED
from rejoinder.model.layers import activation
from rejoinder.model.padded import Padded

# A reply as one vector, without its context.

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


class CodePrior(nn.Module):
    """p(code | context)."""

    intents: Tensor

    def __init__(self, width: int, codes: int) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), activation(), nn.Linear(width, codes)
        )
        self.register_buffer("intents", torch.zeros(codes, dtype=torch.long))

    def forward(self, context_states: Tensor) -> Tensor:
        return self.over_used_codes(self.network(context_states))

    def over_used_codes(self, logits: Tensor) -> Tensor:
        return logits.float().masked_fill(self.intents == UNUSED, -torch.inf).log_softmax(-1)


class Steering(nn.Module):
    """Moves the backbone's last state by a function of that state, the code and z. It starts as the identity.

    The backbone itself never sees a latent. So one pass over a dialogue trains every reply exactly as it is later
    decoded, and one decoding step gives both the steered distribution and the plain one.
    """

    def __init__(self, width: int, codes: int, noise_size: int) -> None:
        super().__init__()
        inner = 512
        self.read = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, inner))
        self.gates = nn.Embedding(codes, inner)
        self.wording = nn.Linear(noise_size, inner, bias=False) if noise_size else None
        self.activation = activation()
        self.write = nn.Linear(inner, width, bias=False)
        self.shifts = nn.Embedding(codes, width)
        nn.init.zeros_(self.write.weight)
        nn.init.zeros_(self.shifts.weight)

    def forward(self, states: Tensor, codes: Tensor, z: Tensor | None) -> Tensor:
        inner = self.read(states) + self.gates(codes)
        if self.wording is not None:
            inner = inner + self.wording(z)
        return states + self.shifts(codes) + self.write(self.activation(inner))
