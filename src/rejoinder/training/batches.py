"""Batches of similar length, in an order fixed by the seed."""

import random
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count, islice

import torch
from torch import Tensor

from rejoinder.model.batch import Batch, Padded
from rejoinder.model.constants import NO_CODE
from rejoinder.training.examples import Example, Span

_SORTED_TOGETHER = 512  # examples


class Batches:
    def __init__(self, examples: Sequence[Example], codes: Tensor, batch_tokens: int, seed: int) -> None:
        """`codes` has an entry for each reply of the examples."""
        self.examples, self.codes, self.batch_tokens, self.seed = examples, codes, batch_tokens, seed
        self.per_epoch = len(self._epoch(0))

    @classmethod
    def of_texts(cls, texts: Sequence[list[int]], batch_tokens: int, seed: int) -> "Batches":
        """For learning something about each text as a whole. Its first token stands in for a reply."""
        examples = [Example(tokens, [Span(0, 1, number)]) for number, tokens in enumerate(texts)]
        return cls(examples, torch.full((len(texts),), NO_CODE), batch_tokens, seed)

    def context(self, number: int) -> list[int]:
        example, span = self._places[number]
        return example.tokens[: span.start]

    def reply(self, number: int) -> list[int]:
        example, span = self._places[number]
        return example.tokens[span.start : span.stop]

    @cached_property
    def _places(self) -> list[tuple[Example, Span]]:
        return [(example, span) for example in self.examples for span in example.replies]

    def endless(self, first_step: int, device: torch.device) -> Iterator[Batch]:
        groups = (group for epoch in count() for group in self._epoch(epoch))
        return (self._collate(group, device) for group in islice(groups, first_step, None))

    def sample(self, tokens: int, device: torch.device) -> list[Batch]:
        """Always the same batches, of about this many tokens in all."""
        return [self._collate(group, device) for group in self._epoch(0)[: max(tokens // self.batch_tokens, 1)]]

    def _epoch(self, epoch: int) -> list[list[Example]]:
        shuffler = random.Random(f"{self.seed}/{epoch}")
        order = shuffler.sample(self.examples, len(self.examples))
        groups: list[list[Example]] = []
        for offset in range(0, len(order), _SORTED_TOGETHER):
            groups.append([])
            for example in sorted(order[offset : offset + _SORTED_TOGETHER], key=lambda e: len(e.tokens)):
                if groups[-1] and (len(groups[-1]) + 1) * len(example.tokens) > self.batch_tokens:
                    groups.append([])
                groups[-1].append(example)
        shuffler.shuffle(groups)
        return groups

    def _collate(self, group: list[Example], device: torch.device) -> Batch:
        spans = [(row, span) for row, example in enumerate(group) for span in example.replies]
        numbers = torch.tensor([span.number for _, span in spans])
        return Batch(
            dialogues=Padded.of([example.tokens for example in group], device),
            replies=Padded.of([group[row].tokens[span.start : span.stop] for row, span in spans], device),
            rows=torch.tensor([row for row, _ in spans], device=device),
            starts=torch.tensor([span.start for _, span in spans], device=device),
            codes=self.codes[numbers].to(device),
            numbers=numbers.to(device),
        )
