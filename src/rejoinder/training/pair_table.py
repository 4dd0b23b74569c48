"""Contexts and replies as the matcher reads them, and BM25 search among them."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.words import words
from rejoinder.model.matcher import PADDING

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
        self.texts, firsts, replies = [""], list[int](), list[int]()  # row 0 stands for no turn
        for dialogue in dialogues:
            replies += (len(self.texts) + index for index in dialogue.reply_indices())
            firsts += [len(self.texts)] * (len(replies) - len(firsts))
            self.texts += (turn.text for turn in dialogue.turns)
        ids = np.full((len(self.texts), length), PADDING)
        for row, text in enumerate(self.texts):
            found = [vocabulary.get(word, _UNKNOWN) for word in _units(text)[:length]]
            ids[row, : len(found)] = found
        self.ids, self.reply_rows, self.dialogue_of = torch.from_numpy(ids), torch.tensor(replies), torch.tensor(firsts)
        earlier = self.reply_rows[:, None] - torch.arange(turns, 0, -1)
        self.context_rows = earlier * (earlier >= self.dialogue_of[:, None])
        self.wording = self.ids[self.reply_rows].unique(dim=0, return_inverse=True)[1]  # equal for copies of a reply

    def __len__(self) -> int:
        return len(self.reply_rows)

    def contexts(self, numbers: Tensor) -> Tensor:
        return self.ids[self.context_rows[numbers]]

    def replies(self, numbers: Tensor) -> Tensor:
        return self.ids[self.reply_rows[numbers]]

    def search(self, queries: Tensor, documents: Tensor) -> Tensor:
        """[queries, documents]: BM25 scores, both being rows of the table."""
        asked = self._bm25[queries.numpy()].sign()
        return torch.from_numpy((asked @ self._bm25[documents.numpy()].T).toarray())

    @cached_property
    def _bm25(self) -> sparse.csr_array:
        rows, places = (self.ids > _UNKNOWN).numpy().nonzero()
        shape = len(self.ids), self.vocabulary_size
        counts = sparse.csr_array((np.ones(len(rows)), (rows, self.ids.numpy()[rows, places])), shape).tocoo()
        lengths, holding = np.bincount(rows, minlength=shape[0]), np.bincount(counts.col, minlength=shape[1])
        rarity = np.log1p((shape[0] - holding + 0.5) / (holding + 0.5))
        damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * lengths / max(lengths.mean(), 1e-9))
        counts.data = rarity[counts.col] * counts.data * (_SATURATION + 1) / (counts.data + damping[counts.row])
        return counts.tocsr()
