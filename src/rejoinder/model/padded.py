"""Token ids as the networks take them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad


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
        """Cut tokens that lie end to end into rows of these lengths."""
        empty = cls(tokens.new_zeros(len(lengths), int(lengths.max())), lengths)
        return cls(empty.ids.masked_scatter(empty.mask, tokens), lengths)

    @classmethod
    def stacked(cls, parts: Sequence["Padded"]) -> "Padded":
        longest = max(part.ids.shape[1] for part in parts)
        ids = torch.cat([pad(part.ids, (0, longest - part.ids.shape[1])) for part in parts])
        return cls(ids, torch.cat([part.lengths for part in parts]))

    @property
    def mask(self) -> Tensor:
        """[rows, longest]: True at the real tokens."""
        return torch.arange(self.ids.shape[1], device=self.ids.device) < self.lengths[:, None]

    @property
    def attention_mask(self) -> Tensor:
        """The mask in the form that transformers takes without reading its values, which would wait for a GPU."""
        return as_attention_mask(self.mask)

    def select(self, rows: Tensor) -> "Padded":
        return Padded(self.ids[rows], self.lengths[rows])

    def trimmed(self) -> "Padded":
        """Drop the columns that are padding in every row."""
        return Padded(self.ids[:, : int(self.lengths.max())], self.lengths)

    def cut(self, tokens: int) -> "Padded":
        return Padded(self.ids[:, :tokens], self.lengths.clamp(max=tokens))

    def shifted(self, start: int) -> Tensor:
        """Return the ids that a decoder reads in order to predict these."""
        return pad(self.ids[:, :-1], (1, 0), value=start)

    def prepend(self, token: int) -> "Padded":
        return Padded(pad(self.ids, (1, 0), value=token), self.lengths + 1)

    def followed_by(self, other: "Padded") -> "Padded":
        """Append each row of `other` to the same row of these."""
        added = other.ids.shape[1]
        columns = self.lengths[:, None] + torch.arange(added, device=self.ids.device)
        ids = pad(self.ids, (0, added)).scatter(1, columns, other.ids)
        return Padded(ids, self.lengths + other.lengths)

    def nll(self, logits: Tensor) -> Tensor:
        """Return each row's negative log-likelihood, from the logits [rows, longest, vocabulary] that predict it."""
        log_probs = logits.log_softmax(-1).gather(-1, self.ids[..., None])[..., 0]
        return -(log_probs.float() * self.mask).sum(1)

    def mean(self, states: Tensor) -> Tensor:
        """Average states [rows, longest, width] over each row's real tokens."""
        return (states * self.mask[..., None]).sum(1) / self.lengths[:, None]

    def total(self, values: Tensor) -> Tensor:
        """Sum one value per real token, given in reading order, into one per row."""
        return values.new_zeros(self.ids.shape).masked_scatter(self.mask, values).sum(1)


def as_attention_mask(mask: Tensor) -> Tensor:
    """Turn booleans [rows, keys] into what is added to the attention's scores, [rows, 1, 1, keys]."""
    return torch.where(mask, 0.0, -torch.inf)[:, None, None]
