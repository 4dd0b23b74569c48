"""A pointer into the context. A small model would otherwise need hours to learn to repeat a name or a topic."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from rejoinder.model.constants import POINTER_BIAS, POINTER_BONUS, POINTER_KEY_SIZE

_NEVER = -1e4  # finite, so that a softmax over nothing but excluded places still has a gradient


class Places(NamedTuple):
    """For each token to predict, the context that it may be copied from."""

    keys: Tensor  # [contexts, length, key size]
    ids: Tensor  # [contexts, length]
    rows: Tensor  # [tokens]  which context, ascending
    lengths: Tensor  # [tokens]  how much of it precedes the reply
    previous: Tensor  # [tokens]  the token before
    most: int = 0  # tokens that one context has, if that is known without asking the device

    def select(self, tokens: Tensor) -> "Places":
        return Places(self.keys, self.ids, self.rows[tokens], self.lengths[tokens], self.previous[tokens])


class Pointer(nn.Module):
    """Scores the context's positions, which share one softmax with the vocabulary."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(2 * width, POINTER_KEY_SIZE)
        self.query = nn.Linear(width, POINTER_KEY_SIZE + 2)
        self.embedding_norm = nn.LayerNorm(width)

    def keys(self, states: Tensor, embeddings: Tensor) -> Tensor:
        """A position is known by its token and by the state that predicted it."""
        return self.key(torch.cat([pad(states[:, :-1], (0, 0, 1, 0)), self.embedding_norm(embeddings)], dim=-1))

    def forward(self, states: Tensor, places: Places) -> Tensor:
        """[tokens, length]. A position that continues the phrase being written gets a learned bonus."""
        queries, bias, bonus = self.query(states).float().split([POINTER_KEY_SIZE, 1, 1], dim=-1)
        slots = torch.arange(len(states), device=states.device) - torch.searchsorted(places.rows, places.rows)
        grid = queries.new_zeros(len(places.ids), places.most or int(slots.max()) + 1, POINTER_KEY_SIZE).index_put(
            (places.rows, slots), queries
        )
        scores = (grid @ places.keys.mT)[places.rows, slots] / POINTER_KEY_SIZE**0.5
        continues = places.ids.roll(1, dims=1)[places.rows] == places.previous[:, None]
        offsets = torch.arange(places.ids.shape[1], device=states.device)
        excluded = (offsets == 0) | (offsets >= places.lengths[:, None])
        return (scores + bias + POINTER_BIAS + (bonus + POINTER_BONUS) * continues).masked_fill(excluded, _NEVER)
