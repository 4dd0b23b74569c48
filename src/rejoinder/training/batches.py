"""Batches of similar length, in an order fixed by the seed."""

import random
from collections.abc import Iterator, Sequence
from itertools import count, islice

import torch
from torch import Tensor

from rejoinder.model.batch import Batch, Padded
from rejoinder.training.examples import Example

_SORTED_TOGETHER = 512  # examples


class Batches:
    def __init__(self, examples: Sequence[Example], codes: Tensor, batch_tokens: int, seed: int) -> None:
        """`codes` has an entry for each reply of the examples."""
        self.examples, self.codes, self.batch_tokens, self.seed = examples, codes, batch_tokens, seed
        self.per_epoch = len(self._epoch(0))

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
        return Batch(
            dialogues=Padded.of([example.tokens for example in group], device),
            replies=Padded.of([group[row].tokens[span.start : span.stop] for row, span in spans], device),
            rows=torch.tensor([row for row, _ in spans], device=device),
            starts=torch.tensor([span.start for _, span in spans], device=device),
            codes=self.codes[[span.number for _, span in spans]].to(device),
        )
