"""Token ids as the networks take them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

NO_CODE = -1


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

    @property
    def mask(self) -> Tensor:
        return torch.arange(self.ids.shape[1], device=self.ids.device) < self.lengths[:, None]

    def select(self, rows: Tensor) -> "Padded":
        return Padded(self.ids[rows], self.lengths[rows])

    def mean(self, states: Tensor) -> Tensor:
        """The mean of per-token states, leaving padding out."""
        return (states * self.mask[..., None]).sum(1) / self.lengths[:, None]

    def total(self, values: Tensor) -> Tensor:
        """Sum one value per real token, given in reading order, into one per row."""
        return values.new_zeros(self.ids.shape).masked_scatter(self.mask, values).sum(1)


class Batch(NamedTuple):
    """Stretches of dialogue, and the replies to learn in them. All fields but the first have an entry per reply."""

    dialogues: Padded
    replies: Padded
    rows: Tensor  # the stretch that holds the reply
    starts: Tensor  # where in it the reply begins
    codes: Tensor  # the reply's cluster, or NO_CODE
