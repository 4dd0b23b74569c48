"""Hard negatives (Dai et al., section 3.3): mining them with a matcher, and training against them."""

import copy
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.spool import Spool, mapped
from rejoinder.model.base import Losses, System, Trainable
from rejoinder.model.batch import HOST, Batch
from rejoinder.model.losses import groupwise_loss
from rejoinder.model.matcher import PADDING, Matcher
from rejoinder.model.padded import Padded
from rejoinder.text.words import words
from rejoinder.training.batches import Batches

# Contexts and replies as the matcher reads them, and BM25 search among them.

_VOCABULARY = 20_000
_UNKNOWN = 1
_SATURATION, _LENGTH_EFFECT = 1.2, 0.75  # BM25's k1 and b


def common_words(dialogues: Sequence[Dialogue]) -> dict[str, int]:
    counts = Counter(word for dialogue in dialogues for turn in dialogue.turns for word in _units(turn.text))
    return {word: index for index, (word, _) in enumerate(counts.most_common(_VOCABULARY), start=_UNKNOWN + 1)}


def _units(text: str) -> list[str]:
    return words(text) + ["?"] * text.endswith("?")


class PairTable:
    """A row of word ids for each turn. Pairs are numbered as the corpus's replies are."""

    def __init__(self, dialogues: Sequence[Dialogue], vocabulary: dict[str, int], turns: int, length: int) -> None:
        self.vocabulary_size = len(vocabulary) + _UNKNOWN + 1
        self.texts = Spool(chain([""], (turn.text for d in dialogues for turn in d.turns)))  # row 0 stands for no turn
        self.turns, firsts, replies, first = turns, array("q"), array("q"), 1
        for dialogue in dialogues:
            replies.extend(first + index for index in dialogue.reply_indices())
            firsts.extend([first] * (len(replies) - len(firsts)))
            first += len(dialogue.turns)
        self.reply_rows, self.dialogue_of = (torch.from_numpy(np.asarray(rows)) for rows in (replies, firsts))
        wordings, holding = array("q"), Counter[int]()

        def ids_of(text: str) -> list[int]:
            found = [vocabulary.get(word, _UNKNOWN) for word in _units(text)[:length]]
            wordings.append(hash(tuple(found)))
            holding.update(set(found))
            self._words += sum(word > _UNKNOWN for word in found)
            return found + [PADDING] * (length - len(found))

        self._words = 0
        self._ids = mapped(map(ids_of, self.texts), np.int16).reshape(-1, length)
        self.wording = torch.from_numpy(np.asarray(wordings))[self.reply_rows]  # equal for copies of a reply
        held = np.array([holding[word] for word in range(self.vocabulary_size)])
        self._rarity = np.log1p((len(self._ids) - held + 0.5) / (held + 0.5))

    def __len__(self) -> int:
        return len(self.reply_rows)

    def context_rows(self, numbers: Tensor) -> Tensor:
        earlier = self.reply_rows[numbers][..., None] - torch.arange(self.turns, 0, -1)
        return earlier * (earlier >= self.dialogue_of[numbers][..., None])

    def contexts(self, numbers: Tensor) -> Tensor:
        return torch.tensor(self._ids[self.context_rows(numbers).numpy()], dtype=torch.long)

    def replies(self, numbers: Tensor) -> Tensor:
        return torch.tensor(self._ids[self.reply_rows[numbers].numpy()], dtype=torch.long)

    def search(self, queries: Tensor, documents: Tensor) -> Tensor:
        """[queries, documents]: BM25 scores, both being rows of the table."""
        return torch.from_numpy((self._bm25(queries).sign() @ self._bm25(documents).T).toarray())

    def _bm25(self, chosen: Tensor) -> sparse.csr_array:
        ids = self._ids[chosen.numpy()]
        rows, places = (ids > _UNKNOWN).nonzero()
        counts = sparse.csr_array(
            (np.ones(len(rows)), (rows, ids[rows, places])), (len(ids), self.vocabulary_size)
        ).tocoo()
        lengths = np.bincount(rows, minlength=len(ids)) / max(self._words / len(self._ids), 1e-9)
        damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * lengths)
        counts.data = self._rarity[counts.col] * counts.data * (_SATURATION + 1) / (counts.data + damping[counts.row])
        return counts.tocsr()


# Training the matcher, and asking it which other training pairs resemble a given one.
#
# Candidates come from a fresh sample of fixed size, so the cost for a pair does not grow with the corpus.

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


# Training a system against mined pairs. Validation sees the system alone.

_GROUP_SIZE = 6


class WithHardNegatives(Trainable):
    def __init__(self, system: System, mine: Callable[[Tensor], Tensor], batches: Batches) -> None:
        """`mine` takes the numbers of some pairs, and gives for each those of the pairs that lend it their replies."""
        super().__init__()
        self.system, self.mine, self.batches = system, mine, batches

    def forward(self, batch: Batch) -> Losses:
        if not self.training:
            return self.system(batch)
        mined = self.mine(batch.on_host.numbers).flatten().tolist()
        negatives = Padded.of([self.batches.reply(number) for number in mined], HOST)
        return self.system(batch.on_host._replace(negatives=negatives).to(self.device))


class GroupContrast(Trainable):
    """GCL (Cai et al. 2020): outdo a frozen copy of the system on matching pairs, and fall below it on others."""

    def __init__(self, system: System, miner: Miner, batches: Batches) -> None:
        super().__init__()
        self.system, self.miner, self.batches = system, miner, batches
        self.reference = copy.deepcopy(system).requires_grad_(False)

    def networks(self) -> list[nn.Module]:
        return self.system.networks()

    def forward(self, batch: Batch) -> Losses:
        self.reference.eval()
        if not self.training:
            return self._losses([batch], torch.ones(len(batch.rows), 1))
        group = self.miner.groups(batch.on_host.numbers, _GROUP_SIZE)
        members = [
            Batch.of_pairs([(self.batches.context(c), self.batches.reply(r)) for c, r in column], self.device)
            for column in torch.stack([group.contexts.T, group.replies.T], dim=-1).tolist()
        ]
        return self._losses([batch, *members], torch.cat([torch.ones(len(batch.rows), 1), group.weights], dim=1))

    def _losses(self, members: list[Batch], weights: Tensor) -> Losses:
        """The first member is the true pair."""
        ours, theirs = (torch.stack([model(m).nll for m in members], dim=1) for model in (self.system, self.reference))
        loss = groupwise_loss(theirs - ours, weights.to(self.device)).mean(1)
        return Losses({"reply": ours[:, 0], "groupwise": loss}, nll=ours[:, 0])
