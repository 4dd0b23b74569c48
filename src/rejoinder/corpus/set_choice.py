"""Choosing replies as a set: the few that together best match what may be said (Towle and Zhou 2023)."""

from collections.abc import Iterator, Sequence

import numpy as np

from rejoinder.corpus.caching import cached_by_text
from rejoinder.corpus.words import NGRAM_WEIGHTS, phrases

_ROWS_AT_ONCE = 64  # which bounds the memory that long, similar texts take


def greedy_cover(overlaps: np.ndarray, weights: np.ndarray) -> Iterator[tuple[int, float]]:
    """Every candidate's index once, best first, with what it adds to the weighted sum of the targets' best overlaps.

    `overlaps` has a row for each candidate and a column for each target. Ties go to the earlier candidate. Gains never
    rise, and are 0 once nothing is left to cover.
    """
    covered, taken = np.zeros(len(weights)), np.zeros(len(overlaps), dtype=bool)
    for _ in range(len(overlaps)):
        gains = np.maximum(overlaps - covered, 0) @ weights
        gains[taken] = -np.inf
        best = int(gains.argmax())
        yield best, float(gains[best])
        covered, taken[best] = np.maximum(covered, overlaps[best]), True


def overlap_matrix(texts: Sequence[str], others: Sequence[str]) -> np.ndarray:
    """`overlap` for every pair, with a row for each of `texts`."""
    overlaps = np.zeros((len(texts), len(others)))
    if not overlaps.size:
        return overlaps
    ours_by_size, theirs_by_size = (zip(*map(_hashed_phrases, side), strict=True) for side in (texts, others))
    for weight, ours, theirs in zip(NGRAM_WEIGHTS, ours_by_size, theirs_by_size, strict=True):
        sizes = np.add.outer(list(map(len, ours)), list(map(len, theirs)))
        overlaps += weight * 2 * _shared_counts(ours, theirs) / np.maximum(sizes, 1)
    return overlaps


@cached_by_text
def _hashed_phrases(text: str) -> tuple[np.ndarray, ...]:
    return tuple(np.fromiter(map(hash, of_size), np.int64) for of_size in phrases(text))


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
