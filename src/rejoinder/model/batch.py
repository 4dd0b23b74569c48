"""Token ids as the networks take them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from rejoinder.model.collective import summed
from rejoinder.model.constants import NO_CODE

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

    def in_buckets(self, encode: Callable[["Padded"], Tensor]) -> Tensor:
        """One result per row, computed among rows of similar length so that little of the work is padding."""
        order = self.lengths.argsort(stable=True)
        return torch.cat([encode(self.select(rows).trimmed()) for rows in order.chunk(_BUCKETS)])[order.argsort()]

    def mean(self, states: Tensor) -> Tensor:
        """The mean of per-token states, leaving padding out."""
        return (states * self.mask[..., None]).sum(1) / self.lengths[:, None]

    def total(self, values: Tensor) -> Tensor:
        """Sum one value per real token, given in reading order, into one per row."""
        return values.new_zeros(self.ids.shape).masked_scatter(self.mask, values).sum(1)


class Share(NamedTuple):
    """Where one process's part stands in a batch that several have divided among them."""

    replies: Padded  # of the whole
    first: int
    is_spare: bool  # there was too little to go round, so it repeats another's work and counts for nothing


class Batch(NamedTuple):
    """Stretches of dialogue, and the replies to learn in them. Each plain tensor has an entry per reply."""

    dialogues: Padded
    replies: Padded
    rows: Tensor  # the stretch that holds the reply
    starts: Tensor  # where in it the reply begins
    codes: Tensor  # the reply's cluster, or NO_CODE
    numbers: Tensor  # its place among the replies of the corpus
    reply_tokens: int  # in all
    negatives: Padded | None = None  # mined wrong replies, equally many for each in turn
    share: Share | None = None

    @classmethod
    def of_pairs(cls, pairs: Sequence[tuple[list[int], list[int]]], device: torch.device) -> "Batch":
        """From contexts and their replies."""
        rows = torch.arange(len(pairs), device=device)
        return cls(
            dialogues=Padded.of([context + reply for context, reply in pairs], device),
            replies=Padded.of([reply for _, reply in pairs], device),
            rows=rows,
            starts=torch.tensor([len(context) for context, _ in pairs], device=device),
            codes=torch.full_like(rows, NO_CODE),
            numbers=rows,
            reply_tokens=sum(len(reply) for _, reply in pairs),
        )

    @property
    def contexts(self) -> Padded:
        return Padded(self.dialogues.ids[self.rows], self.starts).trimmed()

    @property
    def pairs(self) -> Padded:
        return Padded(self.dialogues.ids[self.rows], self.starts + self.replies.lengths)

    def repeated(self, times: int) -> "Batch":
        """A batch of one reply, that many times over."""
        first = self.rows.new_zeros(times)
        rows, starts, codes, numbers = (field[first] for field in (self.rows, self.starts, self.codes, self.numbers))
        return Batch(
            self.dialogues, self.replies.select(first), rows, starts, codes, numbers, times * self.reply_tokens
        )

    def to(self, device: torch.device) -> "Batch":
        return _moved(self, device)

    @property
    def whole_replies(self) -> Padded:
        return self.share.replies if self.share else self.replies

    @property
    def own(self) -> slice:
        """These replies' places among the whole batch's."""
        first = self.share.first if self.share else 0
        return slice(first, first + len(self.rows))

    @property
    def weight(self) -> int:
        return int(not (self.share and self.share.is_spare))

    def gathered(self, rows: Tensor) -> Tensor:
        """From a row for each of these replies to one for each of the whole batch's, with gradients."""
        if not self.share:
            return rows
        return summed(
            pad(rows.float() * self.weight, (0, 0, self.own.start, len(self.share.replies.ids) - self.own.stop))
        )

    def drawn(self, draw: Callable[..., Tensor], *shape: int) -> Tensor:
        """Random numbers for each reply, drawn for the whole batch so that no two processes use the same."""
        return draw(len(self.whole_replies.ids), *shape, device=self.rows.device)[self.own]


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, tuple):
        return type(value)(*(_moved(field, device) for field in value))
    return value.to(device, non_blocking=True) if isinstance(value, Tensor) else value
