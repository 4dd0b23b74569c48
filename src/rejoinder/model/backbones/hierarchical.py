"""Backbones that encode each turn as a vector, combine those into the context's vector, and decode a reply from z."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from rejoinder.model.decoder import Decoder
from rejoinder.model.padded import Padded


class HierarchicalBackbone(nn.Module, ABC):
    """The encoders also take texts that are on the host, where cutting and sorting them need not wait for a GPU."""

    turn_size: int
    context_size: int
    vocabulary: int
    end: int  # the token that closes a turn

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def encode_turns(self, turns: Padded) -> Tensor:
        """Return [turns, turn size]."""

    @abstractmethod
    def combine_turns(self, vectors: Tensor, layout: Padded) -> Tensor:
        """Return [contexts, context size]. `layout` lists each context's rows of `vectors`, the oldest first."""

    @abstractmethod
    def nll(self, contexts: Padded, context_vectors: Tensor, z: Tensor, replies: Padded) -> Tensor:
        """Return -log p(reply | context, z) for each reply."""

    @abstractmethod
    def decoder(self, contexts: Padded, context_vectors: Tensor, z: Tensor) -> Decoder: ...

    def encode_contexts(self, contexts: Padded) -> Tensor:
        return self.encode_together(contexts)[0]

    def encode_together(self, contexts: Padded, *replies: Padded) -> list[Tensor]:
        """Return the contexts' vectors and then those of each set of replies, from one pass over all the turns."""
        turns, layout = split_turns(contexts, self.end)
        parts = [turns, *replies]
        vectors = self.encode_turns(Padded.stacked(parts))
        turn_vectors, *reply_vectors = vectors.split([len(part.ids) for part in parts])
        return [self.combine_turns(turn_vectors, layout), *reply_vectors]


def split_turns(contexts: Padded, end: int) -> tuple[Padded, Padded]:
    """Return all the contexts' turns, each with its end token, and a layout that lists each context's own turns."""
    body = Padded(contexts.ids[:, 1:], contexts.lengths - 1)  # without the start token
    is_last = torch.arange(body.ids.shape[1], device=body.ids.device) == body.lengths[:, None] - 1
    closes_turn = ((body.ids == end) & body.mask) | is_last
    stops = closes_turn[body.mask].nonzero()[:, 0] + 1
    turns = Padded.from_flat(body.ids[body.mask], stops.diff(prepend=stops.new_zeros(1)))
    layout = Padded.from_flat(torch.arange(len(stops), device=stops.device), closes_turn.sum(1))
    return turns, layout


def turns_back(layout: Padded) -> Tensor:
    """Return how many turns before the newest each entry of a layout lies."""
    columns = torch.arange(layout.ids.shape[1], device=layout.ids.device)
    return (layout.lengths[:, None] - 1 - columns).clamp(min=0)
