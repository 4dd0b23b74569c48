"""A ragged array: many rows of integers, of any lengths, held in two flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Ragged:
    values: np.ndarray
    starts: np.ndarray  # where each row begins among the values, and then where the last one ends

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> Self:
        return cls(np.fromiter(chain.from_iterable(rows), np.int32), np.cumsum([0, *map(len, rows)]))

    @classmethod
    def from_row_indices(cls, values: np.ndarray, row_indices: np.ndarray, row_count: int) -> Self:
        """Put each value into the row that its index names, and sort each row."""
        order = np.lexsort((values, row_indices))
        return cls(values[order].astype(np.int32), row_indices[order].searchsorted(np.arange(row_count + 1)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.values[self.starts[index] : self.starts[index + 1]]

    def rows(self) -> list[tuple[int, ...]]:
        values = self.values.tolist()
        return [tuple(values[start:stop]) for start, stop in pairwise(self.starts.tolist())]

    def renumbered(self, numbers: np.ndarray) -> Self:
        """A copy in which each value is replaced by its entry in `numbers`."""
        return replace(self, values=numbers[self.values].astype(np.int32))

    def row_indices(self) -> np.ndarray:
        """For each value, the index of its row."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))
