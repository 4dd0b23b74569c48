"""Training the matcher, and asking it which other training pairs resemble a given one.

Candidates come from a fresh sample of fixed size, so the cost for a pair does not grow with the corpus.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from rejoinder.model.base import Losses, Trainable
from rejoinder.model.batch import Batch
from rejoinder.model.matcher import Matcher
from rejoinder.training.pair_table import PairTable

_SEARCHED = 4096  # pairs
_RECALLED = 1000  # contexts
_DISTRACTORS = 2  # per context, in training the matcher
_GROUP_SIDE = 3  # GCL's positives, and its negatives, on each side of a pair


class MatcherTraining(Trainable):
    """Tells each context's true reply from random ones."""

    def __init__(self, matcher: Matcher, train: PairTable, valid: PairTable) -> None:
        super().__init__()
        self.matcher, self.tables = matcher, {True: train, False: valid}

    def networks(self) -> list[nn.Module]:
        return [self.matcher]

    def forward(self, batch: Batch) -> Losses:
        logits = self._logits(self.tables[self.training], batch.on_host.numbers, _DISTRACTORS)
        return Losses({"matching": -logsigmoid(logits[:, 0]) - logsigmoid(-logits[:, 1:]).mean(1)})

    @torch.no_grad()
    def recall(self) -> float:
        """How often a held-out context's true reply is the best of ten."""
        self.eval()
        parts = torch.randperm(len(self.tables[False]))[:_RECALLED].split(50)
        logits = torch.cat([self._logits(self.tables[False], numbers, 9) for numbers in parts])
        return (logits[:, 0] > logits[:, 1:].amax(1)).float().mean().item()

    def _logits(self, table: PairTable, numbers: Tensor, distractors: int) -> Tensor:
        replies = torch.cat([numbers[:, None], torch.randint(len(table), (len(numbers), distractors))], dim=1)
        return self.matcher(table.contexts(numbers).to(self.device), table.replies(replies).to(self.device))


class Group(NamedTuple):
    """[pairs, members] each."""

    contexts: Tensor  # the number of the pair that lends its context
    replies: Tensor
    weights: Tensor  # from -1 for a clear mismatch to 1 for a clear match


class Miner:
    def __init__(self, matcher: Matcher, table: PairTable, pool: int) -> None:
        self.matcher, self.table, self.pool = matcher.eval(), table, pool

    def hard_negatives(self, numbers: Tensor, count: int) -> Tensor:
        """[pairs, count]: the pairs whose replies score highest for each context without being its own."""
        table = self.table
        candidates = self._candidates(numbers, table.reply_rows[numbers] - 1, turns_back=0)
        return candidates.gather(1, self.scores(numbers, candidates).topk(count).indices)

    def groups(self, numbers: Tensor, size: int) -> Group:
        """For each pair, a draw from the best and worst matches that swap its reply or its context."""
        table, own = self.table, numbers[:, None].expand(-1, self.pool)
        replies = self._candidates(numbers, table.reply_rows[numbers] - 1, turns_back=1)
        contexts = self._candidates(numbers, table.reply_rows[numbers], turns_back=0)
        scores = self.scores(numbers, replies), self.scores(contexts.flatten(), own.reshape(-1, 1)).view_as(own)
        extremes = [*range(_GROUP_SIDE), *range(-_GROUP_SIDE, 0)]
        members = torch.cat([side.argsort(1)[:, extremes] + i * self.pool for i, side in enumerate(scores)], dim=1)
        drawn = members.gather(1, torch.rand(members.shape).argsort(1)[:, :size])
        fields = (own, contexts), (replies, own), tuple(2 * side.sigmoid() - 1 for side in scores)
        return Group(*(torch.cat(field, dim=1).gather(1, drawn) for field in fields))

    @torch.no_grad()
    def scores(self, contexts: Tensor, replies: Tensor) -> Tensor:
        device, at_once = self.matcher.words.weight.device, max(128 // replies.shape[1], 1)
        parts = zip(
            self.table.contexts(contexts).split(at_once), self.table.replies(replies).split(at_once), strict=True
        )
        return torch.cat([self.matcher(ours.to(device), theirs.to(device)) for ours, theirs in parts]).cpu()

    def _candidates(self, numbers: Tensor, queries: Tensor, turns_back: int) -> Tensor:
        """Half at random, and half by BM25 on their reply or the turn before it.

        Never from the same conversation or with the same reply, if avoidable.
        """
        table, searched = self.table, torch.randint(len(self.table), (max(_SEARCHED, self.pool),))
        own = (table.wording[numbers, None] == table.wording[searched]) | (
            table.dialogue_of[numbers, None] == table.dialogue_of[searched]
        )
        found = (
            table.search(queries, table.reply_rows[searched] - turns_back)
            .masked_fill(own, -1)
            .topk(self.pool // 2)
            .indices
        )
        by_chance = torch.rand(own.shape).masked_fill(own, -1).scatter(1, found, -0.5).topk(self.pool - self.pool // 2)
        return searched[torch.cat([found, by_chance.indices], dim=1)]
