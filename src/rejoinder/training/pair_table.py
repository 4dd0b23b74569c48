"""Contexts and replies as the matcher reads them, and BM25 search among them."""

from array import array
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.spool import Spool, mapped
from rejoinder.model.matcher import PADDING
from rejoinder.text.words import words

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
