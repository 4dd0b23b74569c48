"""Mining hard negatives (Dai et al., section 3.3) and GCL's groups: training a matcher, and asking it for pairs.

Candidates come from a fresh sample of fixed size, so the cost for a pair does not grow with the corpus.
"""

from array import array
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.spool import Spool, mapped
from rejoinder.model.base import Losses, Trainable
from rejoinder.model.batch import Batch
from rejoinder.model.matcher import PADDING, Matcher
from rejoinder.text.words import words

_VOCABULARY = 20_000
_UNKNOWN = 1  # the id of any other word
_BM25_K1 = 1.2
_BM25_B = 0.75
_DISTRACTORS = 2  # per context, in training the matcher
_RECALL_CONTEXTS = 1000
_RECALL_DISTRACTORS = 9
_RECALL_BATCH = 50  # contexts
_SEARCHED = 4096  # pairs
_SCORED_AT_ONCE = 128  # pairs
_GROUP_SIDE = 3  # GCL's positives, and its negatives, on each side of a pair


def common_words(dialogues: Sequence[Dialogue]) -> dict[str, int]:
    """Give the matcher's vocabulary, with each word's id."""
    counts = Counter(word for dialogue in dialogues for turn in dialogue.turns for word in _tokens(turn.text))
    return {word: index for index, (word, _) in enumerate(counts.most_common(_VOCABULARY), start=_UNKNOWN + 1)}


def _tokens(text: str) -> list[str]:
    """A closing question mark counts as a word."""
    return [*words(text), "?"] if text.endswith("?") else words(text)


class PairTable:
    """Contexts and replies as the matcher reads them, and BM25 search among them.

    There is a row of word ids for each turn, and row 0 stands for no turn. Pairs are numbered as the corpus's replies.
    """

    def __init__(self, dialogues: Sequence[Dialogue], vocabulary: dict[str, int], turns: int, length: int) -> None:
        """A context has `turns` rows, and a row `length` words."""
        self.vocabulary_size = len(vocabulary) + _UNKNOWN + 1
        self.turns = turns
        self.texts = Spool(chain([""], (turn.text for dialogue in dialogues for turn in dialogue.turns)))
        self.reply_rows, self.first_rows = _pair_rows(dialogues)

        row_hashes = array("q")
        document_frequency = Counter[int]()
        self._known_words = 0

        def ids_of(text: str) -> list[int]:
            ids = [vocabulary.get(word, _UNKNOWN) for word in _tokens(text)[:length]]
            row_hashes.append(hash(tuple(ids)))
            document_frequency.update(set(ids))
            self._known_words += sum(word > _UNKNOWN for word in ids)
            return ids + [PADDING] * (length - len(ids))

        self._ids = mapped(map(ids_of, self.texts), np.int16).reshape(-1, length)
        self.reply_hashes = torch.from_numpy(np.asarray(row_hashes))[self.reply_rows]  # equal for copies of a reply
        frequency = np.array([document_frequency[word] for word in range(self.vocabulary_size)])
        self._idf = np.log1p((len(self._ids) - frequency + 0.5) / (frequency + 0.5))

    def __len__(self) -> int:
        return len(self.reply_rows)

    def context_rows(self, numbers: Tensor) -> Tensor:
        """Give the rows before each pair's reply, with 0 for those that lie before its conversation."""
        earlier = self.reply_rows[numbers][..., None] - torch.arange(self.turns, 0, -1)
        return earlier.where(earlier >= self.first_rows[numbers][..., None], 0)

    def contexts(self, numbers: Tensor) -> Tensor:
        return torch.tensor(self._ids[self.context_rows(numbers).numpy()], dtype=torch.long)

    def replies(self, numbers: Tensor) -> Tensor:
        return torch.tensor(self._ids[self.reply_rows[numbers].numpy()], dtype=torch.long)

    def search(self, queries: Tensor, documents: Tensor) -> Tensor:
        """Give BM25 scores of the shape [queries, documents]. Both are rows of the table."""
        return torch.from_numpy((self._bm25(queries).sign() @ self._bm25(documents).T).toarray())

    def _bm25(self, rows: Tensor) -> sparse.csr_array:
        """Give each word's weight in each of these rows."""
        ids = self._ids[rows.numpy()]
        documents, places = (ids > _UNKNOWN).nonzero()
        shape = len(ids), self.vocabulary_size
        counts = sparse.csr_array((np.ones(len(documents)), (documents, ids[documents, places])), shape).tocoo()
        mean_length = max(self._known_words / len(self._ids), 1e-9)
        relative_lengths = np.bincount(documents, minlength=len(ids)) / mean_length
        damping = _BM25_K1 * (1 - _BM25_B + _BM25_B * relative_lengths)
        counts.data = self._idf[counts.col] * counts.data * (_BM25_K1 + 1) / (counts.data + damping[counts.row])
        return counts.tocsr()


def _pair_rows(dialogues: Sequence[Dialogue]) -> tuple[Tensor, Tensor]:
    """Give for each pair the row of its reply, and the first row of its conversation."""
    reply_rows = array("q")
    first_rows = array("q")
    first = 1
    for dialogue in dialogues:
        for index in dialogue.reply_indices():
            reply_rows.append(first + index)
            first_rows.append(first)
        first += len(dialogue.turns)
    return torch.from_numpy(np.asarray(reply_rows)), torch.from_numpy(np.asarray(first_rows))


class MatcherTraining(Trainable):
    """Teaches the matcher to tell each context's true reply from random ones."""

    def __init__(self, matcher: Matcher, train: PairTable, valid: PairTable) -> None:
        super().__init__()
        self.matcher = matcher
        self.train_table = train
        self.valid_table = valid

    def networks(self) -> list[nn.Module]:
        return [self.matcher]

    def forward(self, batch: Batch) -> Losses:
        table = self.train_table if self.training else self.valid_table
        logits = self._logits(table, batch.on_host.numbers, _DISTRACTORS)
        return Losses({"matching": -logsigmoid(logits[:, 0]) - logsigmoid(-logits[:, 1:]).mean(1)})

    @torch.no_grad()
    def recall(self) -> float:
        """Measure how often a held-out context's true reply is the best of ten."""
        self.eval()
        parts = torch.randperm(len(self.valid_table))[:_RECALL_CONTEXTS].split(_RECALL_BATCH)
        logits = torch.cat([self._logits(self.valid_table, numbers, _RECALL_DISTRACTORS) for numbers in parts])
        return (logits[:, 0] > logits[:, 1:].amax(1)).float().mean().item()

    def _logits(self, table: PairTable, numbers: Tensor, distractors: int) -> Tensor:
        """The first column is that of the true reply."""
        replies = torch.cat([numbers[:, None], torch.randint(len(table), (len(numbers), distractors))], dim=1)
        return self.matcher(table.contexts(numbers).to(self.device), table.replies(replies).to(self.device))


class Group(NamedTuple):
    """GCL's mined pairs. Each field has the shape [true pairs, members]."""

    contexts: Tensor  # the number of the pair that lends its context
    replies: Tensor  # the number of the pair that lends its reply
    weights: Tensor  # from -1 for a clear mismatch to 1 for a clear match


class Miner:
    """Asks a trained matcher which other training pairs resemble a given one, among `pool` candidates."""

    def __init__(self, matcher: Matcher, table: PairTable, pool: int) -> None:
        self.matcher = matcher.eval()
        self.table = table
        self.pool = pool

    def hard_negatives(self, numbers: Tensor, count: int) -> Tensor:
        """Give for each pair the `count` others whose replies score highest for its context."""
        candidates = self._candidates(numbers, self.table.reply_rows[numbers] - 1, turns_back=0)
        return candidates.gather(1, self.scores(numbers, candidates).topk(count).indices)

    def groups(self, numbers: Tensor, size: int) -> Group:
        """Draw for each pair from the best and worst matches that swap its reply or its context."""
        reply_rows = self.table.reply_rows[numbers]
        own = numbers[:, None].expand(-1, self.pool)
        other_replies = self._candidates(numbers, reply_rows - 1, turns_back=1)
        other_contexts = self._candidates(numbers, reply_rows, turns_back=0)
        reply_scores = self.scores(numbers, other_replies)
        context_scores = self.scores(other_contexts.flatten(), own.reshape(-1, 1)).view_as(own)

        # The candidates that swap the reply stand in the first `pool` columns, and the others after them.
        contexts = torch.cat([own, other_contexts], dim=1)
        replies = torch.cat([other_replies, own], dim=1)
        weights = torch.cat([2 * reply_scores.sigmoid() - 1, 2 * context_scores.sigmoid() - 1], dim=1)
        extremes = torch.cat([_worst_and_best(reply_scores), _worst_and_best(context_scores) + self.pool], dim=1)
        drawn = extremes.gather(1, torch.rand(extremes.shape).argsort(1)[:, :size])
        return Group(contexts.gather(1, drawn), replies.gather(1, drawn), weights.gather(1, drawn))

    @torch.no_grad()
    def scores(self, contexts: Tensor, replies: Tensor) -> Tensor:
        """Give the matcher's logits for each context and its row of replies. Both are numbers of pairs."""
        device = self.matcher.words.weight.device
        at_once = max(_SCORED_AT_ONCE // replies.shape[1], 1)
        context_parts = self.table.contexts(contexts).split(at_once)
        reply_parts = self.table.replies(replies).split(at_once)
        logits = [
            self.matcher(context_ids.to(device), reply_ids.to(device))
            for context_ids, reply_ids in zip(context_parts, reply_parts, strict=True)
        ]
        return torch.cat(logits).cpu()

    def _candidates(self, numbers: Tensor, queries: Tensor, turns_back: int) -> Tensor:
        """Find half by BM25 on their reply or the turn before it, and half at random.

        None is from the same conversation or has the same reply, if that can be avoided.
        """
        table = self.table
        sample = torch.randint(len(table), (max(_SEARCHED, self.pool),))
        same_reply = table.reply_hashes[numbers, None] == table.reply_hashes[sample]
        same_dialogue = table.first_rows[numbers, None] == table.first_rows[sample]
        unwanted = same_reply | same_dialogue
        bm25 = table.search(queries, table.reply_rows[sample] - turns_back).masked_fill(unwanted, -1)
        by_search = bm25.topk(self.pool // 2).indices
        # One that search has found is taken again only in place of an unwanted one.
        draws = torch.rand(unwanted.shape).masked_fill(unwanted, -1).scatter(1, by_search, -0.5)
        by_chance = draws.topk(self.pool - self.pool // 2).indices
        return sample[torch.cat([by_search, by_chance], dim=1)]


def _worst_and_best(scores: Tensor) -> Tensor:
    """Give the columns of each row's lowest and highest scores."""
    order = scores.argsort(1)
    return torch.cat([order[:, :_GROUP_SIDE], order[:, -_GROUP_SIDE:]], dim=1)
