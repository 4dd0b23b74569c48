"""A training batch, and one process's share of it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed
from torch.nn.functional import pad

from rejoinder.model.constants import NO_CODE
from rejoinder.model.padded import Padded

# Adding a tensor up over all processes, in a way that gradients can pass through.


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, own: Tensor) -> Tensor:
        distributed.all_reduce(total := own.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(_context: Any, *gradients: Tensor) -> Tensor:
        return summed(gradients[0])


def summed(own: Tensor) -> Tensor:
    return _Sum.apply(own)


HOST = torch.device("cpu")
UNJUDGED, REJECTED, ACCEPTED, HURTS = -1, 0, 1, 2  # the verdicts on generated replies


class Shard(NamedTuple):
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
    share: Shard | None = None
    verdicts: Tensor | None = None
    usual_tokens: float = 0  # of replies in a batch, on average. If set, the loss is divided by this, not by its own
    original: "Batch | None" = None  # on the host, if this is its copy on another device

    @classmethod
    def of_pairs(cls, pairs: Sequence[tuple[list[int], list[int]]], device: torch.device) -> "Batch":
        """From contexts and their replies."""
        rows = torch.arange(len(pairs))
        return cls(
            dialogues=Padded.of([context + reply for context, reply in pairs], HOST),
            replies=Padded.of([reply for _, reply in pairs], HOST),
            rows=rows,
            starts=torch.tensor([len(context) for context, _ in pairs]),
            codes=torch.full_like(rows, NO_CODE),
            numbers=rows,
            reply_tokens=sum(len(reply) for _, reply in pairs),
        ).to(device)

    @property
    def on_host(self) -> "Batch":
        """Whatever decides a tensor's shape is read from here, since reading from a GPU would wait for it."""
        return self.original or self

    @property
    def contexts(self) -> Padded:
        return Padded(self.dialogues.ids[self.rows, : int(self.on_host.starts.max())], self.starts)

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
        return self.on_host if device == HOST else moved(self.on_host, device)._replace(original=self.on_host)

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

    def sample_noise(self, draw: Callable[..., Tensor], *shape: int) -> Tensor:
        """Random numbers for each reply, drawn for the whole batch so that no two processes use the same."""
        return draw(len(self.whole_replies.ids), *shape, device=self.rows.device)[self.own]


def moved(value: Any, device: torch.device) -> Any:
    """A tensor, or lists and named tuples of them, on that device."""
    if isinstance(value, list):
        return [moved(each, device) for each in value]
    if isinstance(value, tuple):
        return type(value)(*(moved(field, device) for field in value))
    return value.to(device, non_blocking=True) if isinstance(value, Tensor) else value
