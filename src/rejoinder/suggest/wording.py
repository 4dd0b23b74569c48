"""How well each of some replies fits a message by its words alone, for wording that a model has never met."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rejoinder.corpus.privacy.rules import units

_STEM = 4  # letters, so that "cancel" finds "cancelled", in any language with suffixes
_LONG_STEM = 6  # which tells "prin" of "printer" from that of "print"
_EMPTY_WORDS = frozenset(
    """a about after again all am an and any are as at be been but by can cannot could did do does don for from get got
    had has have hello hey hi how i if in is isn it its just ll m me my need no not now of on or our please re s so
    sorry t than thank thanks that the their them then there they this to up us ve want was we were what when where
    which who why will with won would yes you your""".split()
)


def _terms(text: str) -> set[str]:
    return {word[:size] for word in units(text) if word not in _EMPTY_WORDS for size in (_STEM, _LONG_STEM)}


class WordIndex:
    def __init__(self, replies: Sequence[str]) -> None:
        self._rows = defaultdict[str, list[int]](list)
        for row, reply in enumerate(replies):
            for term in sorted(_terms(reply)):
                self._rows[term].append(row)
        self._rarities = {term: math.log((len(replies) + 1) / len(rows)) for term, rows in self._rows.items()}
        squares = np.zeros(len(replies))
        for term, rows in self._rows.items():
            squares[rows] += self._rarities[term] ** 2
        self._norms = np.sqrt(np.maximum(squares, 1e-9))

    def likeness(self, message: str) -> np.ndarray:
        """For each reply, the TF-IDF cosine with those words of the message that some reply has."""
        known = sorted(_terms(message) & self._rows.keys())
        products = np.zeros(len(self._norms))
        for term in known:
            products[self._rows[term]] += self._rarities[term] ** 2
        return products / self._norms / (math.hypot(*(self._rarities[term] for term in known)) or 1.0)
