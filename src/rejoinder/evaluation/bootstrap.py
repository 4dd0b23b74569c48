"""Figures that can be recomputed on resampled contexts, their intervals, and paired comparisons (Koehn 2004)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from rejoinder.evaluation.metrics import Estimate

_RESAMPLES = 1000
_BLOCKS = 10


@dataclass(frozen=True)
class Measure:
    """`of` takes [resamples, contexts], how often each context is drawn, and gives the figure for each resample."""

    of: Callable[[np.ndarray], np.ndarray]
    contexts: int
    # A figure that falls as text is added would be biased by drawing a context twice, so it is drawn random halves,
    # whose spread for a mean equals that of the bootstrap.
    by_halves: bool = False

    @classmethod
    def ratio(cls, totals: ArrayLike, counts: ArrayLike) -> "Measure":
        above, below = np.asarray(totals, dtype=float), np.asarray(counts, dtype=float)
        return cls(lambda draws: draws @ above / (draws @ below).clip(min=1e-12), len(above))

    @classmethod
    def mean(cls, values: ArrayLike) -> "Measure":
        """A value that is not a number is left out."""
        return cls.ratio(np.nan_to_num(values), ~np.isnan(values))

    @classmethod
    def distinct(cls, items: Sequence[Sequence[str]]) -> "Measure":
        """Different items among all those of all contexts."""
        numbers: dict[str, int] = {}
        columns = [numbers.setdefault(item, len(numbers)) for own in items for item in own]
        totals = np.array([len(own) for own in items])
        rows = np.repeat(np.arange(len(items)), totals)
        holds = sparse.csr_array((np.ones(len(rows), "f"), (rows, columns)), (len(items), max(len(numbers), 1)))
        return cls(lambda draws: (draws @ holds > 0).sum(1) / (draws @ totals).clip(min=1), len(items), by_halves=True)

    @classmethod
    def combined(cls, combine: Callable[..., np.ndarray], *parts: "Measure") -> "Measure":
        return cls(lambda draws: combine(*(part.of(draws) for part in parts)), parts[0].contexts, parts[0].by_halves)

    @classmethod
    def average(cls, parts: Sequence["Measure"]) -> "Measure":
        return cls.combined(lambda *values: np.mean(values, axis=0), *parts)

    @property
    def value(self) -> float:
        return float(self.of(np.ones((1, self.contexts)))[0])

    def resampled(self) -> np.ndarray:
        """Measures of equally many contexts get the same draws, which makes their comparison a paired one."""
        values = np.concatenate([self.of(draws) for draws in np.split(_draws(self.contexts, self.by_halves), _BLOCKS)])
        return values - values.mean() + self.value if self.by_halves else values

    def estimate(self) -> Estimate:
        return Estimate(self.value, *np.percentile(self.resampled(), [2.5, 97.5]).tolist())


@dataclass(frozen=True)
class Difference:
    lead: Estimate  # of the first over the second
    p: float  # two-sided, that there is none


def paired(first: Measure, second: Measure) -> Difference:
    lead = Measure.combined(np.subtract, first, second)
    as_far = np.abs(lead.resampled() - lead.value) >= abs(lead.value)
    return Difference(lead.estimate(), float(as_far.sum() + 1) / (_RESAMPLES + 1))


@lru_cache(maxsize=4)
def _draws(contexts: int, by_halves: bool) -> np.ndarray:
    rng = np.random.default_rng(0)
    if by_halves:
        return rng.permuted(np.tile(np.arange(1, contexts + 1) % 2, (_RESAMPLES, 1)), axis=1).astype(np.int8)
    return rng.multinomial(contexts, np.full(contexts, 1 / contexts), _RESAMPLES).astype(np.int16)
