"""Choosing replies as a set: the few that together best match what may be said (Towle and Zhou 2023)."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rejoinder.text.caching import cached_by_text
from rejoinder.text.words import NGRAM_WEIGHTS, phrases

_ROWS_AT_ONCE = 64  # This bounds the memory that long, similar texts take.


class Ngrams(NamedTuple):
    """A text's distinct unigrams, bigrams and trigrams."""

    members: tuple[np.ndarray, ...]  # Their ids, for each size. Those that no other text can have may be left out.
    counts: Sequence[int]  # How many there are of each size, with those left out.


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

    A second wording of a likely reply often adds more than another kind of reply does. So candidates are ranked by
    `gain * novelty ** variety`, where novelty is the share of a candidate's weighted overlap that is not yet covered.
    Without `variety`, gains never rise.
    """
    covered = np.zeros(len(weights))
    taken = np.zeros(len(overlaps), dtype=bool)
    totals = np.einsum("ct,t->c", overlaps, weights)
    gains = fits * totals
    priorities = gains
    for _ in range(len(overlaps)):
        best = int(np.where(taken, -np.inf, priorities).argmax())
        taken[best] = True
        if accepts is not None and not accepts(best):
            continue
        yield best, float(gains[best])
        covered = np.maximum(covered, overlaps[best])
        uncovered = np.einsum("ct,t->c", np.maximum(overlaps - covered, 0), weights)
        gains = fits * uncovered
        novelty = uncovered / np.maximum(totals, 1e-12)
        priorities = gains * novelty**variety


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The indices of the `count` largest values, largest first. Ties go to the earlier index."""
    threshold = np.partition(values, -count)[-count] if len(values) > count else -np.inf
    kept = np.flatnonzero(values >= threshold)
    return kept[np.argsort(-values[kept], kind="stable")[:count]]


def overlap_matrix(texts: Sequence[str], others: Sequence[str]) -> np.ndarray:
    """The `words.overlap` of every pair, with a row for each of `texts` and a column for each of `others`."""
    return ngram_overlaps(list(map(_hashed_ngrams, texts)), list(map(_hashed_ngrams, others)))


def ngram_overlaps(rows: Sequence[Ngrams], columns: Sequence[Ngrams]) -> np.ndarray:
    """The same matrix for texts whose n-grams are numbered already."""
    overlaps = np.zeros((len(rows), len(columns)))
    if overlaps.size == 0:
        return overlaps
    for size, weight in enumerate(NGRAM_WEIGHTS):
        counts = np.add.outer([row.counts[size] for row in rows], [column.counts[size] for column in columns])
        shared = _intersection_sizes([row.members[size] for row in rows], [column.members[size] for column in columns])
        overlaps += weight * 2 * shared / np.maximum(counts, 1)
    return overlaps


@cached_by_text
def _hashed_ngrams(text: str) -> Ngrams:
    members = tuple(np.fromiter(map(hash, of_size), np.int64) for of_size in phrases(text))
    return Ngrams(members, list(map(len, members)))


def _intersection_sizes(row_sets: Sequence[np.ndarray], column_sets: Sequence[np.ndarray]) -> np.ndarray:
    """The size of the intersection of every pair of sets, by a sorted join."""
    width = len(column_sets)
    column_members, columns = _sorted_members(column_sets)
    blocks = []
    for offset in range(0, len(row_sets), _ROWS_AT_ONCE):
        block = row_sets[offset : offset + _ROWS_AT_ONCE]
        row_members, rows = _sorted_members(block)
        starts = np.searchsorted(column_members, row_members, side="left")
        hits = np.searchsorted(column_members, row_members, side="right") - starts
        # Each row member matches a range of `column_members`. These are all the ranges, laid end to end.
        positions = np.arange(hits.sum()) + np.repeat(starts - (hits.cumsum() - hits), hits)
        cells = np.repeat(rows * width, hits) + columns[positions]
        blocks.append(np.bincount(cells, minlength=len(block) * width).reshape(len(block), width))
    return np.concatenate(blocks)


def _sorted_members(sets: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The members of all the sets in order, and the index of the set that each is from."""
    members = np.concatenate(sets)
    set_indices = np.repeat(np.arange(len(sets)), list(map(len, sets)))
    order = members.argsort()
    return members[order], set_indices[order]
