"""Batches of similar length, in an order fixed by the seed."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, count, islice

import torch
from torch import Tensor

from rejoinder.dialogues.reply_sets import HURTFUL, UNSENDABLE, ReplySet
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.model.batch import ACCEPTED, HOST, HURTS, REJECTED, UNJUDGED, Batch, Shard
from rejoinder.model.constants import NO_CODE
from rejoinder.model.padded import Padded
from rejoinder.recipes.settings import Recipe
from rejoinder.training.examples import Example, Examples, Span

_SORTED_TOGETHER = 512  # examples
_STRIPS = 10  # into which pairs are sorted by their contexts' lengths. Each strip makes about as many batches
_VERDICTS = {None: UNJUDGED, UNSENDABLE: REJECTED, HURTFUL: HURTS}  # any other is ACCEPTED


class Batches:
    def __init__(self, examples: Iterable[Example], codes: Tensor, batch_tokens: int, seed: int) -> None:
        """`codes` has an entry for each reply of the examples."""
        self.examples = Examples(examples)
        self.codes = codes
        self.batch_tokens = batch_tokens
        self.seed = seed
        self.per_epoch = len(self._epoch(0))

    @classmethod
    def of_texts(cls, texts: Sequence[list[int]], batch_tokens: int, seed: int) -> "Batches":
        """Make batches for learning something about each text as a whole. Its first token stands in for a reply."""
        examples = (Example(tokens, [Span(0, 1, number)]) for number, tokens in enumerate(texts))
        return cls(examples, torch.full((len(texts),), NO_CODE), batch_tokens, seed)

    def context(self, number: int) -> list[int]:
        """`number` is a reply's place among all the replies."""
        tokens, span = self.examples.holding(number)
        return tokens[: span.start]

    def reply(self, number: int) -> list[int]:
        tokens, span = self.examples.holding(number)
        return tokens[span.start : span.stop]

    def endless(self, first_step: int, device: torch.device, rank: int = 0, processes: int = 1) -> Iterator[Batch]:
        """Go through epoch after epoch. Several processes each take a shard of the very batches that one would."""
        groups = (group for epoch in count() for group in self._epoch(epoch))
        return (self._shard(group, rank, processes).to(device) for group in islice(groups, first_step, None))

    def sample(self, tokens: int, device: torch.device) -> list[Batch]:
        """Give always the same batches, of about this many tokens in all."""
        return [self._collate(group).to(device) for group in self._epoch(0)[: max(tokens // self.batch_tokens, 1)]]

    def _epoch(self, epoch: int) -> list[list[int]]:
        """Give the indices of the examples in each of an epoch's batches."""
        rng = random.Random(f"{self.seed}/{epoch}")
        lengths = self.examples.lengths.tolist()
        order = rng.sample(range(len(lengths)), len(lengths))
        groups = []
        for window in _chunks(order, _SORTED_TOGETHER):
            groups += self._grouped(window, lengths)
        rng.shuffle(groups)
        return groups

    def _grouped(self, indices: list[int], lengths: list[int], extra: int = 0) -> list[list[int]]:
        """Sort by length, and cut into groups that fit a batch when each row is padded and has `extra` more tokens."""
        groups: list[list[int]] = [[]]
        for index in sorted(indices, key=lengths.__getitem__):
            if groups[-1] and (len(groups[-1]) + 1) * (lengths[index] + extra) > self.batch_tokens:
                groups.append([])
            groups[-1].append(index)
        return groups

    def _shard(self, group: list[int], rank: int, processes: int) -> Batch:
        whole = self._collate(group)
        if processes == 1:
            return whole
        start = len(group) * rank // processes
        stop = len(group) * (rank + 1) // processes
        shard = Shard(whole.replies, int((whole.rows < start).sum()), is_spare=start == stop)
        return self._collate(group[start : max(stop, start + 1)])._replace(shard=shard)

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
    """Batches of examples with one reply each, whose contexts and replies are padded apart.

    A batch's contexts are about equally long, and so are its replies. Little of the work is then padding, and lengths
    do not tell a contrastive loss which reply is whose.
    """

    def _epoch(self, epoch: int) -> list[list[int]]:
        rng = random.Random(f"{self.seed}/{epoch}")
        starts = self.examples.first_starts
        context_lengths = starts.tolist()
        reply_lengths = (self.examples.lengths - starts).tolist()
        order = rng.sample(range(len(starts)), len(starts))
        per_strip = math.ceil(_STRIPS * self.batch_tokens / self.examples.lengths.mean())
        groups = []
        for window in _chunks(order, _STRIPS * per_strip):
            for strip in _chunks(sorted(window, key=context_lengths.__getitem__), per_strip):
                longest_context = context_lengths[strip[-1]]
                rng.shuffle(strip)  # or equally long replies would stay in the order of their contexts' lengths
                groups += self._grouped(strip, reply_lengths, extra=longest_context)
        rng.shuffle(groups)
        return groups

    def _collate(self, indices: list[int]) -> Batch:
        """A batch of short replies has few tokens to learn, which must not count for more than others."""
        return super()._collate(indices)._replace(usual_tokens=self._usual_tokens)

    @cached_property
    def _usual_tokens(self) -> float:
        return float((self.examples.lengths - self.examples.first_starts).sum() / self.per_epoch)


class SetBatches(Batches):
    """Batches of reply sets, alone or mixed with a log's examples.

    A set is stored as its context followed by all its replies, each of which forks off the context's end.
    """

    def __init__(
        self,
        sets: Sequence[ReplySet],
        tokenizer: TurnTokenizer,
        recipe: Recipe,
        seed: int,
        log: Iterable[Example] = (),
    ) -> None:
        self._tokenizer = tokenizer
        self._limits = recipe.backbone
        # Each list gains an entry for each reply while the examples are read.
        self._codes: list[int] = []
        self._verdicts: list[int] = []
        self._forks: list[int] = []
        examples = chain(self._log_examples(log), map(self._set_example, sets))
        super().__init__(examples, torch.empty(0), recipe.training.batch_tokens, seed)
        self.codes = torch.tensor(self._codes)
        self.verdicts = torch.tensor(self._verdicts)
        self.forks = torch.tensor(self._forks)

    def _log_examples(self, examples: Iterable[Example]) -> Iterator[Example]:
        for example in examples:
            for span in example.replies:
                self._add_reply(NO_CODE, UNJUDGED, span.start)
            yield example

    def _set_example(self, reply_set: ReplySet) -> Example:
        context = self._tokenizer.context(reply_set.turns, self._limits.context_tokens)
        tokens = list(context)
        spans = []
        for reply in reply_set.replies:
            reply_tokens = self._tokenizer.encode(reply.text)[: self._limits.reply_tokens]
            spans.append(Span(len(tokens), len(tokens) + len(reply_tokens), len(self._codes)))
            tokens += reply_tokens
            self._add_reply(reply.code, _VERDICTS.get(reply.verdict, ACCEPTED), len(context))
        return Example(tokens, spans)

    def _add_reply(self, code: int, verdict: int, fork: int) -> None:
        self._codes.append(code)
        self._verdicts.append(verdict)
        self._forks.append(fork)

    def _collate(self, indices: list[int]) -> Batch:
        batch = super()._collate(indices)
        verdicts = self.verdicts[batch.numbers]
        written_tokens = max(int(batch.replies.lengths[verdicts == UNJUDGED].sum()), 1)  # the monitor divides by it
        return batch._replace(starts=self.forks[batch.numbers], verdicts=verdicts, reply_tokens=written_tokens)


def _chunks(items: list[int], size: int) -> Iterator[list[int]]:
    return (items[start : start + size] for start in range(0, len(items), size))
