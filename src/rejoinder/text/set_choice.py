"""Choosing replies as a set: the few that together best match what may be said (Towle and Zhou 2023)."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rejoinder.text.caching import cached_by_text
from rejoinder.text.words import NGRAM_WEIGHTS, phrases

_ROWS_AT_ONCE = 64  # which bounds the memory that long, similar texts take


class Ngrams(NamedTuple):
    """A text's different runs of one, two and three words."""

    members: tuple[np.ndarray, ...]  # as numbers. Those that no other text can have may be left out
    counts: Sequence[int]


def greedy_cover(
    overlaps: np.ndarray,
    weights: np.ndarray,
    accepts: Callable[[int], bool] | None = None,
    variety: float = 0.0,
    fits: np.ndarray | float = 1.0,
) -> Iterator[tuple[int, float]]:
    """Every candidate's index once, best first, with what it adds to the weighted sum of the targets' best overlaps.

    `overlaps` has a row for each candidate and a column for each target. Ties go to the earlier candidate. Gains are 0
    once nothing is left to cover. `accepts` is asked about a candidate only when its turn comes. `fits` scale each
    candidate's gains.

    A second wording of a likely reply often adds more than another kind of reply does. So with `variety`, a gain is
    weighed by its share of the candidate's whole worth, to that power. Without, gains never rise.
    """
    covered, taken = np.zeros(len(weights)), np.zeros(len(overlaps), dtype=bool)
    worth = np.einsum("ct,t->c", overlaps, weights)
    appeal = gains = fits * worth
    for _ in range(len(overlaps)):
        best = int(np.where(taken, -np.inf, appeal).argmax())
        taken[best] = True
        if accepts is None or accepts(best):
            yield best, float(gains[best])
            covered = np.maximum(covered, overlaps[best])
            added = np.einsum("ct,t->c", np.maximum(overlaps - covered, 0), weights)
            gains = fits * added
            appeal = gains * (added / np.maximum(worth, 1e-12)) ** variety


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The indices of the largest values, largest first, and of equal ones the earliest."""
    least = np.partition(values, -count)[-count] if len(values) > count else -np.inf
    kept = np.flatnonzero(values >= least)
    return kept[np.argsort(-values[kept], kind="stable")[:count]]


def overlap_matrix(texts: Sequence[str], others: Sequence[str]) -> np.ndarray:
    """`overlap` for every pair, with a row for each of `texts`."""
    return ngram_overlaps(list(map(_hashed_ngrams, texts)), list(map(_hashed_ngrams, others)))


def ngram_overlaps(ours: Sequence[Ngrams], theirs: Sequence[Ngrams]) -> np.ndarray:
    overlaps = np.zeros((len(ours), len(theirs)))
    for size, weight in enumerate(NGRAM_WEIGHTS if overlaps.size else ()):
        counts = np.add.outer([each.counts[size] for each in ours], [each.counts[size] for each in theirs])
        shared = _shared_counts([each.members[size] for each in ours], [each.members[size] for each in theirs])
        overlaps += weight * 2 * shared / np.maximum(counts, 1)
    return overlaps


@cached_by_text
def _hashed_ngrams(text: str) -> Ngrams:
    members = tuple(np.fromiter(map(hash, of_size), np.int64) for of_size in phrases(text))
    return Ngrams(members, list(map(len, members)))


def _shared_counts(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> np.ndarray:
    """The size of the intersection of every pair of sets, by a sorted join."""
    their_members, columns = _sorted_members(theirs)
    blocks = []
    for offset in range(0, len(ours), _ROWS_AT_ONCE):
        block = ours[offset : offset + _ROWS_AT_ONCE]
        members, rows = _sorted_members(block)
        starts = np.searchsorted(their_members, members, side="left")
        hits = np.searchsorted(their_members, members, side="right") - starts
        # Every member's range of places among theirs, laid end to end.
        places = np.arange(hits.sum()) + np.repeat(starts - (hits.cumsum() - hits), hits)
        cells = np.repeat(rows * len(theirs), hits) + columns[places]
        blocks.append(np.bincount(cells, minlength=len(block) * len(theirs)).reshape(len(block), len(theirs)))
    return np.concatenate(blocks)


def _sorted_members(sets: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The members of all the sets in order, and the index of the set that each is from."""
    members = np.concatenate(sets)
    order = members.argsort()
    return members[order], np.repeat(np.arange(len(sets)), list(map(len, sets)))[order]
