"""The discrete codes of the everyday system: their prior, their recogniser, and how they steer a causal model.

The codes of Sun et al.'s own system are one embedding table, in `systems/chvt.py`.
"""

import torch
from torch import Tensor, nn

from rejoinder.model.constants import UNUSED
from rejoinder.model.latents.gaussian import GaussianLatent
from rejoinder.model.layers import activation
from rejoinder.model.padded import Padded

REPLY_VECTOR_SIZE = 256
_STEERING_SIZE = 512


class ReplyEncoder(nn.Module):
    """Makes one vector of a reply without its context, from its tokens' mean, the first two and the closing one.

    Its ONNX twin is `engine.onnx_heads.reply_head`.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        size = REPLY_VECTOR_SIZE
        self.token = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, size), activation())
        self.whole = nn.Sequential(nn.Linear(4 * size, size), activation(), nn.LayerNorm(size))

    def forward(self, embeddings: Tensor, replies: Padded) -> Tensor:
        """Map [replies, length, width] to [replies, REPLY_VECTOR_SIZE]."""
        tokens = self.token(embeddings)
        rows = torch.arange(len(tokens), device=tokens.device)
        last = replies.lengths - 1
        second = tokens[rows, last.clamp(max=1)]
        before_end = tokens[rows, (last - 1).clamp(min=0)]
        return self.whole(torch.cat([replies.mean(tokens), tokens[:, 0], second, before_end], dim=-1))


class CodePrior(nn.Module):
    """The prior p(code | context). Its ONNX twin is in `engine.onnx_heads.context_head`."""

    intents: Tensor  # [K]: each code's intent, or UNUSED

    def __init__(self, width: int, codes: int) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), activation(), nn.Linear(width, codes)
        )
        self.register_buffer("intents", torch.zeros(codes, dtype=torch.long))

    def forward(self, context_states: Tensor) -> Tensor:
        """Map [contexts, width] to log-probabilities [contexts, K]."""
        return self.over_used_codes(self.network(context_states))

    def over_used_codes(self, logits: Tensor) -> Tensor:
        """Normalise logits to log-probabilities in which the unused codes are impossible."""
        return logits.float().masked_fill(self.intents == UNUSED, -torch.inf).log_softmax(-1)


class Steering(nn.Module):
    """Moves the backbone's last state by a function of that state, the code and z. It starts as the identity.

    The backbone itself never sees a latent. So one pass over a dialogue trains every reply exactly as it is later
    decoded, and one decoding step gives both the steered distribution and the unsteered one.
    Its ONNX twin is `engine.onnx_heads._steered`.
    """

    def __init__(self, width: int, codes: int, noise_size: int) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, _STEERING_SIZE))
        self.gates = nn.Embedding(codes, _STEERING_SIZE)
        self.wording = nn.Linear(noise_size, _STEERING_SIZE, bias=False) if noise_size else None
        self.activation = activation()
        self.write = nn.Linear(_STEERING_SIZE, width, bias=False)
        self.shifts = nn.Embedding(codes, width)
        nn.init.zeros_(self.write.weight)
        nn.init.zeros_(self.shifts.weight)

    def forward(self, states: Tensor, codes: Tensor, z: Tensor | None) -> Tensor:
        """Steer states [tokens, width] by codes [tokens] and z [tokens, z size]. The three may also broadcast."""
        hidden = self.read(states) + self.gates(codes)
        if self.wording is not None:
            hidden = hidden + self.wording(z)
        return states + self.shifts(codes) + self.write(self.activation(hidden))


class DiscreteLatent(nn.Module):
    """Everything that codes add to a causal backbone, with an optional Gaussian for the wording within a code."""

    def __init__(self, width: int, codes: int, noise_size: int) -> None:
        super().__init__()
        self.prior = CodePrior(width, codes)
        self.steering = Steering(width, codes, noise_size)
        self.recogniser = nn.Linear(REPLY_VECTOR_SIZE, codes)
        self.wordings = GaussianLatent(width, noise_size) if noise_size else None

    def recognise(self, reply_vectors: Tensor) -> Tensor:
        """Return log q(code | reply), [replies, K]."""
        return self.prior.over_used_codes(self.recogniser(reply_vectors))
