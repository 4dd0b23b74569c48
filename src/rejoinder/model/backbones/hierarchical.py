"""Backbones that make a vector of each turn, a vector of those, and a reply from z."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from rejoinder.model.base import Decoder
from rejoinder.model.padded import Padded


class HierarchicalBackbone(nn.Module, ABC):
    """Its encoders take their texts on the host too, where cutting and sorting them need not wait for a GPU."""

    turn_size: int
    context_size: int
    vocabulary: int
    end: int

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def encode_turns(self, turns: Padded) -> Tensor: ...

    @abstractmethod
    def combine_turns(self, vectors: Tensor, layout: Padded) -> Tensor:
        """`layout` lists each context's turns among the vectors, the oldest first."""

    @abstractmethod
    def nll(self, contexts: Padded, summaries: Tensor, z: Tensor, replies: Padded) -> Tensor: ...

    @abstractmethod
    def decoder(self, contexts: Padded, summaries: Tensor, z: Tensor) -> Decoder: ...

    def summarise(self, contexts: Padded) -> Tensor:
        return self.summarise_with(contexts)[0]

    def summarise_with(self, contexts: Padded, *replies: Padded) -> list[Tensor]:
        """The contexts' vectors, and then those of each set of replies, from one pass over all the turns."""
        turns, layout = split_turns(contexts, self.end)
        parts = [turns, *replies]
        of_turns, *of_replies = self.encode_turns(Padded.stacked(parts)).split([len(part.ids) for part in parts])
        return [self.combine_turns(of_turns, layout), *of_replies]


def split_turns(contexts: Padded, end: int) -> tuple[Padded, Padded]:
    """All the contexts' turns, each with its end token, and for each context the places of its own among them."""
    body = Padded(contexts.ids[:, 1:], contexts.lengths - 1)  # after the start token
    last = torch.arange(body.ids.shape[1], device=body.ids.device) == body.lengths[:, None] - 1
    closes = ((body.ids == end) & body.mask) | last
    stops = closes[body.mask].nonzero()[:, 0] + 1
    turns = Padded.from_flat(body.ids[body.mask], stops.diff(prepend=stops.new_zeros(1)))
    return turns, Padded.from_flat(torch.arange(len(stops), device=stops.device), closes.sum(1))


def turns_back(layout: Padded) -> Tensor:
    """For each place in a row, how many turns before the newest it lies."""
    return (layout.lengths[:, None] - 1 - torch.arange(layout.ids.shape[1], device=layout.ids.device)).clamp(min=0)
