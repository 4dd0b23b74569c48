"""Token ids as the networks take them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

_BUCKETS = 3


class Padded(NamedTuple):
    """Sequences of unequal length, padded on the right."""

    ids: Tensor  # [rows, longest]
    lengths: Tensor  # [rows]

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]], device: torch.device) -> "Padded":
        lengths = [len(sequence) for sequence in sequences]
        longest = max(lengths)
        ids = [[*sequence, *[0] * (longest - len(sequence))] for sequence in sequences]
        return cls(torch.tensor(ids, device=device), torch.tensor(lengths, device=device))

    @classmethod
    def from_flat(cls, tokens: Tensor, lengths: Tensor) -> "Padded":
        empty = cls(tokens.new_zeros(len(lengths), int(lengths.max())), lengths)
        return cls(empty.ids.masked_scatter(empty.mask, tokens), lengths)

    @property
    def mask(self) -> Tensor:
        return torch.arange(self.ids.shape[1], device=self.ids.device) < self.lengths[:, None]

    def select(self, rows: Tensor) -> "Padded":
        return Padded(self.ids[rows], self.lengths[rows])

    def trimmed(self) -> "Padded":
        return Padded(self.ids[:, : int(self.lengths.max())], self.lengths)

    def shifted(self, start: int) -> Tensor:
        """The ids that a decoder reads in order to predict these."""
        return pad(self.ids[:, :-1], (1, 0), value=start)

    def behind(self, token: int) -> "Padded":
        return Padded(pad(self.ids, (1, 0), value=token), self.lengths + 1)

    def followed_by(self, other: "Padded") -> "Padded":
        tokens = torch.cat([self.ids, other.ids], dim=1)[torch.cat([self.mask, other.mask], dim=1)]
        return Padded.from_flat(tokens, self.lengths + other.lengths)

    def in_buckets(self, encode: Callable[..., Tensor], *others: Tensor) -> Tensor:
        """One result per row, computed among rows of similar length so that little of the work is padding."""
        order = self.lengths.argsort(stable=True)
        parts = (
            encode(self.select(rows).trimmed(), *(each[rows] for each in others)) for rows in order.chunk(_BUCKETS)
        )
        return torch.cat(list(parts))[order.argsort()]

    def mean(self, states: Tensor) -> Tensor:
        """The mean of per-token states, leaving padding out."""
        return (states * self.mask[..., None]).sum(1) / self.lengths[:, None]

    def total(self, values: Tensor) -> Tensor:
        """Sum one value per real token, given in reading order, into one per row."""
        return values.new_zeros(self.ids.shape).masked_scatter(self.mask, values).sum(1)
