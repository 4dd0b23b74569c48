"""Finding the known replies whose contexts are like a new one, for the floors that look things up."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.text.words import ngrams, words

_TURNS = 2
_BASE_SIMILARITY = 0.1  # so that depth still counts where no word is shared


class KnownReplies:
    """Contexts are compared by TF-IDF of each of their last two turns, and by how many turns they have."""

    def __init__(self, known: Iterable[Dialogue]) -> None:
        self.replies: list[str] = []
        ids: dict[str, int] = defaultdict(lambda: len(ids))
        columns, row_starts, last_rows, depths = array("i"), [0], [], []
        for dialogue in known:
            for index in dialogue.reply_indices():
                self.replies.append(dialogue.turns[index].text)
                last_rows.append(len(row_starts) - 1 + index - 1)
                depths.append(index)
            for turn in dialogue.turns:
                columns.extend(map(ids.__getitem__, _terms(turn.text)))
                row_starts.append(len(columns))
        self._ids, self._last_rows, self._depths = dict(ids), np.array(last_rows, int), np.array(depths)
        turns = sparse.csr_array((np.ones(len(columns)), columns, row_starts), shape=(len(row_starts) - 1, len(ids)))
        self._idf = 1 + np.log(len(row_starts) / (1 + np.bincount(turns.indices, minlength=len(ids))))
        turns.data = self._idf[turns.indices]
        turns.data /= np.repeat(np.sqrt(turns.power(2).sum(1)), np.diff(row_starts))
        self._turns_by_term = turns.T.tocsr()

    def similarities(self, case: Dialogue) -> np.ndarray:
        """Of the case to the context of each reply. All are above 0."""
        total, depth = np.full(len(self.replies), _BASE_SIMILARITY), len(case.turns)
        for back, turn in enumerate(reversed(case.turns[-_TURNS:])):
            deep_enough = self._depths > back
            total[deep_enough] += self._cosines(turn.text)[self._last_rows[deep_enough] - back] / _TURNS
        return total * np.sqrt(np.minimum(self._depths, depth) / np.maximum(self._depths, depth))

    def _cosines(self, text: str) -> np.ndarray:
        """With every known turn."""
        terms = np.array([self._ids[term] for term in _terms(text) if term in self._ids], int)
        weights = self._idf[terms]
        return weights / np.linalg.norm(weights) @ self._turns_by_term[terms]


def _terms(text: str) -> Sequence[str]:
    """The distinct words and pairs of words, or the text itself if it has none."""
    run = words(text)
    return list(dict.fromkeys([*run, *ngrams(run, 2)])) or [text]
