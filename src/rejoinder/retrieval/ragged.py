"""Many lists of numbers in two arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Ragged:
    values: np.ndarray
    starts: np.ndarray  # of each list, and then the end of the last

    @classmethod
    def of(cls, lists: Sequence[Sequence[int]]) -> Self:
        return cls(np.fromiter(chain.from_iterable(lists), np.int32), np.cumsum([0, *map(len, lists)]))

    @classmethod
    def sorted_by_owner(cls, values: np.ndarray, owners: np.ndarray, count: int) -> Self:
        """`count` lists, each of the values that it owns, in rising order."""
        order = np.lexsort((values, owners))
        return cls(values[order].astype(np.int32), owners[order].searchsorted(np.arange(count + 1)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.values[self.starts[index] : self.starts[index + 1]]

    def lists(self) -> list[tuple[int, ...]]:
        values = self.values.tolist()
        return [tuple(values[start:stop]) for start, stop in pairwise(self.starts.tolist())]

    def renumbered(self, numbers: np.ndarray) -> Self:
        """Each value becomes its entry in `numbers`."""
        return replace(self, values=numbers[self.values].astype(np.int32))

    def owners(self) -> np.ndarray:
        """For each value, the index of its list."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))
