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
        rng, lengths = random.Random(f"{self.seed}/{epoch}"), self.examples.lengths.tolist()
        order = rng.sample(range(len(lengths)), len(lengths))
        groups: list[list[int]] = []
        for window in _parts(order, _SORTED_TOGETHER):
            groups.append([])
            for index in sorted(window, key=lengths.__getitem__):
                if groups[-1] and (len(groups[-1]) + 1) * lengths[index] > self.batch_tokens:
                    groups.append([])
                groups[-1].append(index)
        rng.shuffle(groups)
        return groups

    def _part(self, group: list[int], part: int, parts: int) -> Batch:
        whole = self._collate(group)
        if parts == 1:
            return whole
        start, stop = (len(group) * end // parts for end in (part, part + 1))
        share = Shard(whole.replies, int((whole.rows < start).sum()), is_spare=start == stop)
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
        rng, starts = random.Random(f"{self.seed}/{epoch}"), self.examples.first_starts
        contexts, replies = starts.tolist(), (self.examples.lengths - starts).tolist()
        order = rng.sample(range(len(contexts)), len(contexts))
        per_strip = math.ceil(_STRIPS * self.batch_tokens / self.examples.lengths.mean())
        groups: list[list[int]] = []
        for window in _parts(order, _STRIPS * per_strip):
            for strip in _parts(sorted(window, key=contexts.__getitem__), per_strip):
                groups.append([])
                longest = contexts[strip[-1]]
                rng.shuffle(strip)  # or equally long replies would stay in the order of their contexts' lengths
                for index in sorted(strip, key=replies.__getitem__):
                    width = longest + replies[index]
                    if groups[-1] and (len(groups[-1]) + 1) * width > self.batch_tokens:
                        groups.append([])
                    groups[-1].append(index)
        rng.shuffle(groups)
        return groups

    def _collate(self, indices: list[int]) -> Batch:
        """A batch of short replies has few tokens to learn, which must not count for more than others."""
        return super()._collate(indices)._replace(usual_tokens=self._usual_tokens)

    @cached_property
    def _usual_tokens(self) -> float:
        return float((self.examples.lengths - self.examples.first_starts).sum() / self.per_epoch)


def _parts(items: list[int], size: int) -> Iterator[list[int]]:
    return (items[start : start + size] for start in range(0, len(items), size))


# Batches of reply sets, alone or mixed with a log's dialogues.

_VERDICTS = {None: UNJUDGED, UNSENDABLE: REJECTED, HURTFUL: HURTS}


class SetBatches(Batches):
    """A set is stored as its context followed by all its replies, each of which forks off the context's end."""

    def __init__(
        self,
        sets: Sequence[ReplySet],
        tokenizer: TurnTokenizer,
        recipe: Recipe,
        seed: int,
        log: Iterable[Example] = (),
    ) -> None:
        self._tokenizer, self._limits = tokenizer, recipe.backbone
        self._codes, self._verdicts, self._forks = list[int](), list[int](), list[int]()
        examples = chain(self._of_log(log), map(self._of_set, sets))
        super().__init__(examples, torch.empty(0), recipe.training.batch_tokens, seed)
        self.codes, self.verdicts, self.forks = map(torch.tensor, (self._codes, self._verdicts, self._forks))

    def _of_log(self, examples: Iterable[Example]) -> Iterator[Example]:
        for example in examples:
            for span in example.replies:
                self._note(NO_CODE, UNJUDGED, span.start)
            yield example

    def _of_set(self, found: ReplySet) -> Example:
        context = self._tokenizer.context(found.turns, self._limits.context_tokens)
        tokens, spans = list(context), []
        for reply in found.replies:
            own = self._tokenizer.encode(reply.text)[: self._limits.reply_tokens]
            spans.append(Span(len(tokens), len(tokens) + len(own), len(self._codes)))
            tokens += own
            self._note(reply.code, _VERDICTS.get(reply.verdict, ACCEPTED), len(context))
        return Example(tokens, spans)

    def _note(self, code: int, verdict: int, fork: int) -> None:
        self._codes.append(code)
        self._verdicts.append(verdict)
        self._forks.append(fork)

    def _collate(self, indices: list[int]) -> Batch:
        batch = super()._collate(indices)
        verdicts = self.verdicts[batch.numbers]
        written_tokens = max(int(batch.replies.lengths[verdicts == UNJUDGED].sum()), 1)  # the log divides by it
        return batch._replace(starts=self.forks[batch.numbers], verdicts=verdicts, reply_tokens=written_tokens)
