"""Batches of similar length, in an order fixed by the seed."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count, islice

import torch
from torch import Tensor

from rejoinder.model.batch import HOST, Batch, Share
from rejoinder.model.constants import NO_CODE
from rejoinder.model.padded import Padded
from rejoinder.training.examples import Example, Examples, Span

_SORTED_TOGETHER = 512  # examples
_STRIPS = 10  # of context length, each of about as many batches


class Batches:
    def __init__(self, examples: Iterable[Example], codes: Tensor, batch_tokens: int, seed: int) -> None:
        """`codes` has an entry for each reply of the examples."""
        self.examples, self.codes, self.batch_tokens, self.seed = Examples(examples), codes, batch_tokens, seed
        self.per_epoch = len(self._epoch(0))

    @classmethod
    def of_texts(cls, texts: Sequence[list[int]], batch_tokens: int, seed: int) -> "Batches":
        """For learning something about each text as a whole. Its first token stands in for a reply."""
        examples = (Example(tokens, [Span(0, 1, number)]) for number, tokens in enumerate(texts))
        return cls(examples, torch.full((len(texts),), NO_CODE), batch_tokens, seed)

    def context(self, number: int) -> list[int]:
        tokens, span = self.examples.holding(number)
        return tokens[: span.start]

    def reply(self, number: int) -> list[int]:
        tokens, span = self.examples.holding(number)
        return tokens[span.start : span.stop]

    def endless(self, first_step: int, device: torch.device, part: int = 0, parts: int = 1) -> Iterator[Batch]:
        """Several processes each take their part of the very batches that one would take."""
        groups = (group for epoch in count() for group in self._epoch(epoch))
        return (self._part(group, part, parts).to(device) for group in islice(groups, first_step, None))

    def sample(self, tokens: int, device: torch.device) -> list[Batch]:
        """Always the same batches, of about this many tokens in all."""
        return [self._collate(group).to(device) for group in self._epoch(0)[: max(tokens // self.batch_tokens, 1)]]

    def _epoch(self, epoch: int) -> list[list[int]]:
        shuffler, lengths = random.Random(f"{self.seed}/{epoch}"), self.examples.lengths.tolist()
        order = shuffler.sample(range(len(lengths)), len(lengths))
        groups: list[list[int]] = []
        for window in _parts(order, _SORTED_TOGETHER):
            groups.append([])
            for index in sorted(window, key=lengths.__getitem__):
                if groups[-1] and (len(groups[-1]) + 1) * lengths[index] > self.batch_tokens:
                    groups.append([])
                groups[-1].append(index)
        shuffler.shuffle(groups)
        return groups

    def _part(self, group: list[int], part: int, parts: int) -> Batch:
        whole = self._collate(group)
        if parts == 1:
            return whole
        start, stop = (len(group) * end // parts for end in (part, part + 1))
        share = Share(whole.replies, int((whole.rows < start).sum()), is_spare=start == stop)
        return self._collate(group[start : max(stop, start + 1)])._replace(share=share)

    def _collate(self, indices: list[int]) -> Batch:
        group = [self.examples[index] for index in indices]
        spans = [(row, span) for row, example in enumerate(group) for span in example.replies]
        numbers = torch.tensor([span.number for _, span in spans])
        return Batch(
            dialogues=Padded.of([example.tokens for example in group], HOST),
            replies=Padded.of([group[row].tokens[span.start : span.stop] for row, span in spans], HOST),
            rows=torch.tensor([row for row, _ in spans]),
            starts=torch.tensor([span.start for _, span in spans]),
            codes=self.codes[numbers],
            numbers=numbers,
            reply_tokens=sum(span.stop - span.start for _, span in spans),
        )


class PairBatches(Batches):
    """For examples of one reply each, whose contexts and replies are padded apart.

    A batch's contexts are about equally long, and so are its replies. Little of the work is then padding, and lengths
    do not tell a contrastive loss which reply is whose.
    """

    def _epoch(self, epoch: int) -> list[list[int]]:
        shuffler, starts = random.Random(f"{self.seed}/{epoch}"), self.examples.first_starts
        contexts, replies = starts.tolist(), (self.examples.lengths - starts).tolist()
        order = shuffler.sample(range(len(contexts)), len(contexts))
        per_strip = math.ceil(_STRIPS * self.batch_tokens / self.examples.lengths.mean())
        groups: list[list[int]] = []
        for window in _parts(order, _STRIPS * per_strip):
            for strip in _parts(sorted(window, key=contexts.__getitem__), per_strip):
                groups.append([])
                longest = contexts[strip[-1]]
                shuffler.shuffle(strip)  # or equally long replies would stay in the order of their contexts' lengths
                for index in sorted(strip, key=replies.__getitem__):
                    width = longest + replies[index]
                    if groups[-1] and (len(groups[-1]) + 1) * width > self.batch_tokens:
                        groups.append([])
                    groups[-1].append(index)
        shuffler.shuffle(groups)
        return groups

    def _collate(self, indices: list[int]) -> Batch:
        """A batch of short replies has few tokens to learn, which must not count for more than others."""
        return super()._collate(indices)._replace(usual_tokens=self._usual_tokens)

    @cached_property
    def _usual_tokens(self) -> float:
        return float((self.examples.lengths - self.examples.first_starts).sum() / self.per_epoch)


def _parts(items: list[int], size: int) -> Iterator[list[int]]:
    return (items[start : start + size] for start in range(0, len(items), size))
