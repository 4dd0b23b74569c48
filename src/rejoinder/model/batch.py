"""A training batch, and one process's shard of it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed
from torch.nn.functional import pad

from rejoinder.model.constants import NO_CODE
from rejoinder.model.padded import Padded

HOST = torch.device("cpu")

# The verdicts on replies. Only generated replies are judged.
UNJUDGED = -1
REJECTED = 0
ACCEPTED = 1
HURTS = 2


class Shard(NamedTuple):
    """The place of one process's part in a batch that several processes have divided among them."""

    replies: Padded  # all those of the whole batch
    first: int  # the index among them of this part's first reply
    is_spare: bool  # the batch was too small to go round, so this part repeats another and counts for nothing


class Batch(NamedTuple):
    """Stretches of dialogue, and the replies to learn in them. Each plain tensor has an entry per reply."""

    dialogues: Padded
    replies: Padded
    rows: Tensor  # the row of `dialogues` that holds the reply
    starts: Tensor  # the position in that row at which the reply begins
    codes: Tensor  # the reply's cluster, or NO_CODE
    numbers: Tensor  # the reply's index in the corpus
    reply_tokens: int  # the number of tokens in all the replies
    negatives: Padded | None = None  # mined wrong replies, equally many for each reply in turn
    shard: Shard | None = None
    verdicts: Tensor | None = None
    usual_tokens: float = 0  # the reply tokens of an average batch. If set, the loss is divided by this number
    original: "Batch | None" = None  # the batch on the host, if this is its copy on another device

    @classmethod
    def of_pairs(cls, pairs: Sequence[tuple[list[int], list[int]]], device: torch.device) -> "Batch":
        """Make a batch from pairs of a context and its reply."""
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
        """The batch on the CPU. Whatever decides a shape is read from it, since reading from a GPU means waiting."""
        return self.original or self

    @property
    def contexts(self) -> Padded:
        """Each reply's context."""
        longest = int(self.on_host.starts.max())
        return Padded(self.dialogues.ids[self.rows, :longest], self.starts)

    @property
    def pairs(self) -> Padded:
        """Each context followed by its reply."""
        return Padded(self.dialogues.ids[self.rows], self.starts + self.replies.lengths)

    def repeated(self, times: int) -> "Batch":
        """Repeat a batch of one reply."""
        first = self.rows.new_zeros(times)
        return Batch(
            dialogues=self.dialogues,
            replies=self.replies.select(first),
            rows=self.rows[first],
            starts=self.starts[first],
            codes=self.codes[first],
            numbers=self.numbers[first],
            reply_tokens=times * self.reply_tokens,
        )

    def to(self, device: torch.device) -> "Batch":
        if device == HOST:
            return self.on_host
        return to_device(self.on_host, device)._replace(original=self.on_host)

    @property
    def all_replies(self) -> Padded:
        """The replies of the whole batch, including those of other processes."""
        return self.shard.replies if self.shard else self.replies

    @property
    def own(self) -> slice:
        """The place of this process's replies among `all_replies`."""
        first = self.shard.first if self.shard else 0
        return slice(first, first + len(self.rows))

    @property
    def weight(self) -> int:
        """The factor on this process's loss, which is 0 for a spare shard."""
        return 0 if self.shard and self.shard.is_spare else 1

    def gathered(self, rows: Tensor) -> Tensor:
        """Gather [replies, size] from every process into [whole replies, size]. Gradients pass through."""
        if not self.shard:
            return rows
        rows_after = len(self.shard.replies.ids) - self.own.stop
        return _AllReduce.apply(pad(rows.float() * self.weight, (0, 0, self.own.start, rows_after)))

    def sample_noise(self, draw: Callable[..., Tensor], *shape: int) -> Tensor:
        """Draw [replies, *shape]. The draw is made for the whole batch, so that no two processes use the same."""
        return draw(len(self.all_replies.ids), *shape, device=self.rows.device)[self.own]


def to_device(value: Any, device: torch.device) -> Any:
    """Move a tensor, or the tensors in lists and named tuples, without waiting for the device."""
    if isinstance(value, Tensor):
        return value.to(device, non_blocking=True)
    if isinstance(value, list):
        return [to_device(item, device) for item in value]
    if isinstance(value, tuple):
        return type(value)(*(to_device(field, device) for field in value))
    return value


class _AllReduce(torch.autograd.Function):
    """The sum of a tensor over all processes, through which gradients can pass."""

    @staticmethod
    def forward(_context: Any, local: Tensor) -> Tensor:
        total = local.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(_context: Any, *gradients: Tensor) -> Tensor:
        return _AllReduce.apply(gradients[0])
