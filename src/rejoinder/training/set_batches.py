"""Batches of reply sets, alone or mixed with a log's dialogues."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import torch

from rejoinder.dialogues.reply_sets import HURTFUL, UNSENDABLE, ReplySet
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.model.batch import ACCEPTED, HURTS, REJECTED, UNJUDGED, Batch
from rejoinder.model.constants import NO_CODE
from rejoinder.recipes.settings import Recipe
from rejoinder.training.batches import Batches
from rejoinder.training.examples import Example, Span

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
