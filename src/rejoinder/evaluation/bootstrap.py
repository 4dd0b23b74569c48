"""The source of every interval and test: a percentile bootstrap, with paired comparisons (Koehn 2004)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

_RESAMPLES = 1000
_BLOCK_SIZE = 100  # resamples that are computed at once, which bounds the memory


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def margin(self) -> float:
        """Half the interval's width."""
        return (self.high - self.low) / 2


@dataclass(frozen=True, eq=False)
class Measure:
    """A figure that can be recomputed on any resample of the items that it covers, which are usually contexts."""

    # Takes [resamples, items], how often each item is drawn, and gives the figure for each resample.
    compute: Callable[[np.ndarray], np.ndarray]
    size: int  # the number of items
    # A figure that falls as text is added would be biased by drawing an item twice. It is computed on random halves
    # instead, whose spread for a mean equals that of the bootstrap.
    by_halves: bool = False
    clusters: np.ndarray | None = None  # each item's cluster, numbered from 0. None if the items are independent

    @classmethod
    def ratio(cls, totals: ArrayLike, counts: ArrayLike) -> "Measure":
        """The sum of the totals over the sum of the counts, or 0 if nothing is counted."""
        numerators = np.asarray(totals, dtype=float)
        denominators = np.asarray(counts, dtype=float)
        return cls(lambda draws: draws @ numerators / (draws @ denominators).clip(min=1e-12), len(numerators))

    @classmethod
    def mean(cls, values: ArrayLike) -> "Measure":
        """A value that is not a number is left out."""
        return cls.ratio(np.nan_to_num(values), ~np.isnan(values))

    @classmethod
    def pooled_mean(cls, groups: Sequence[Sequence[float]]) -> "Measure":
        """The mean of all values, where each item has any number of them."""
        return cls.ratio([sum(group) for group in groups], [len(group) for group in groups])

    @classmethod
    def distinct(cls, groups: Sequence[Sequence[str]]) -> "Measure":
        """The fraction of all texts that are different, where each item has any number of them."""
        ids: dict[str, int] = {}
        columns = [ids.setdefault(text, len(ids)) for group in groups for text in group]
        sizes = np.array([len(group) for group in groups])
        rows = np.repeat(np.arange(len(groups)), sizes)
        shape = (len(groups), max(len(ids), 1))
        occurrences = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)

        def compute(draws: np.ndarray) -> np.ndarray:
            return (draws @ occurrences > 0).sum(1) / (draws @ sizes).clip(min=1)

        return cls(compute, len(groups), by_halves=True)

    @classmethod
    def combined(cls, combine: Callable[..., np.ndarray], *parts: "Measure") -> "Measure":
        """A function of several measures of the same items."""
        return replace(parts[0], compute=lambda draws: combine(*(part.compute(draws) for part in parts)))

    @classmethod
    def average(cls, parts: Sequence["Measure"]) -> "Measure":
        return cls.combined(lambda *values: np.mean(values, axis=0), *parts)

    def clustered(self, labels: ArrayLike) -> "Measure":
        """The same figure, with the items of equal label drawn together, as the turns of a conversation must be.

        A single cluster has no spread, so then the items stay independent.
        """
        distinct_labels, clusters = np.unique(labels, return_inverse=True)
        return replace(self, clusters=clusters) if len(distinct_labels) > 1 else self

    @property
    def value(self) -> float:
        return float(self.compute(np.ones((1, self.size)))[0])

    def resampled(self) -> np.ndarray:
        """The figure on each resample. Measures of the same items get the same draws."""
        clusters = np.arange(self.size) if self.clusters is None else self.clusters
        blocks = _draws(int(clusters.max()) + 1, self.by_halves)
        values = np.concatenate([self.compute(draws[:, clusters]) for draws in blocks])
        if self.by_halves:
            return values - values.mean() + self.value
        return values

    def estimate(self) -> Estimate:
        return _estimate(self.value, self.resampled())


@dataclass(frozen=True)
class Difference:
    lead: Estimate  # of the first measure over the second
    p: float  # two-sided, for the hypothesis that they do not differ


def paired(first: Measure, second: Measure) -> Difference:
    """Compare two measures of the same items."""
    lead = Measure.combined(np.subtract, first, second)
    resampled = lead.resampled()
    as_extreme = np.count_nonzero(np.abs(resampled - lead.value) >= abs(lead.value))
    return Difference(_estimate(lead.value, resampled), float(as_extreme + 1) / (_RESAMPLES + 1))


def _estimate(value: float, resampled: np.ndarray) -> Estimate:
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    return Estimate(value, low, high)


@lru_cache(maxsize=4)
def _draws(clusters: int, by_halves: bool) -> list[np.ndarray]:
    """How often each cluster is drawn, in blocks of [resamples, clusters]."""
    rng = np.random.default_rng(0)
    blocks = []
    for _ in range(_RESAMPLES // _BLOCK_SIZE):
        if by_halves:
            every_other = np.arange(1, clusters + 1) % 2
            block = rng.permuted(np.tile(every_other, (_BLOCK_SIZE, 1)), axis=1)
        else:
            block = rng.multinomial(clusters, np.full(clusters, 1 / clusters), _BLOCK_SIZE)
        blocks.append(block.astype(np.int16))
    return blocks
