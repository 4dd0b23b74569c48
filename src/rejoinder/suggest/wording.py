"""How well each of some replies fits a message by its words alone, for wording that a model has never met."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence, Set

import numpy as np

from rejoinder.privacy.rules import units
from rejoinder.text.placeholders import PLACEHOLDER
from rejoinder.text.words import ngrams, words

_STEM = 4  # letters, so that "cancel" finds "cancelled", in any language with suffixes
_LONG_STEM = 6  # which tells "prin" of "printer" from that of "print"
_EMPTY_WORDS = frozenset(
    """a about after again all am an and any are as at be been but by can cannot could did do does don for from get got
    had has have hello hey hi how i if in is isn it its just ll m me my need no not now of on or our please re s so
    sorry t than thank thanks that the their them then there they this to up us ve want was we were what when where
    which who why will with won would yes you your""".split()
)


def stems(text: str) -> set[str]:
    return {word[:size] for word in units(text) if word not in _EMPTY_WORDS for size in (_STEM, _LONG_STEM)}


def words_and_pairs(text: str) -> set[str]:
    run = words(PLACEHOLDER.sub(" ", text))
    return {*run, *ngrams(run, 2)}


class WordIndex:
    def __init__(self, replies: Sequence[str], terms: Callable[[str], Set[str]] = stems) -> None:
        self._terms = terms
        self._rows = defaultdict[str, list[int]](list)
        for row, reply in enumerate(replies):
            for term in sorted(terms(reply)):
                self._rows[term].append(row)
        self._rarities = {term: math.log((len(replies) + 1) / len(rows)) for term, rows in self._rows.items()}
        squares = np.zeros(len(replies))
        for term, rows in self._rows.items():
            squares[rows] += self._rarities[term] ** 2
        self._norms = np.sqrt(np.maximum(squares, 1e-9))

    def likeness(self, message: str) -> np.ndarray:
        """For each reply, the TF-IDF cosine with the message. A term that no reply has counts as half a rare one."""
        terms = sorted(self._terms(message))
        unknown = math.log(len(self._norms) + 1) / 2
        length = math.hypot(*(self._rarities.get(term, unknown) for term in terms))
        return self._products(terms) / self._norms / (length or 1.0)

    def share_in(self, text: str) -> np.ndarray:
        """For each reply, how much of it the text holds, from 0 to 1. What many replies share counts for little."""
        return self._products(sorted(self._terms(text))) / self._norms**2

    def _products(self, terms: Sequence[str]) -> np.ndarray:
        products = np.zeros(len(self._norms))
        for term in filter(self._rarities.__contains__, terms):
            products[self._rows[term]] += self._rarities[term] ** 2
        return products
