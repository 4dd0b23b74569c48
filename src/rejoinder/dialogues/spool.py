"""Keeping a large corpus out of memory, in temporary files that have no name and so cannot outlive the process."""

import pickle
import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import TypeVar, overload

import numpy as np

_IN_MEMORY = 2**23  # bytes
_FEW = 20_000
_Item = TypeVar("_Item")


class Spool(Sequence[_Item]):
    """A list that moves to disk once it is large. Reading an item gives a copy."""

    def __init__(self, items: Iterable[_Item] = ()) -> None:
        self._file, self._ends = SpooledTemporaryFile(_IN_MEMORY), array("q", [0])  # noqa: SIM115
        self._was_read = False
        weakref.finalize(self, self._file.close)
        for item in items:
            self.append(item)

    def append(self, item: _Item) -> None:
        if self._was_read:
            self._file.seek(self._ends[-1])
            self._was_read = False
        self._ends.append(self._ends[-1] + self._file.write(pickle.dumps(item)))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __iter__(self) -> Iterator[_Item]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> _Item: ...

    @overload
    def __getitem__(self, index: slice) -> list[_Item]: ...

    def __getitem__(self, index: int | slice) -> _Item | list[_Item]:
        if isinstance(chosen := range(len(self._ends) - 1)[index], range):
            return [self[place] for place in chosen]
        self._was_read = True
        self._file.seek(self._ends[chosen])
        return pickle.loads(self._file.read(self._ends[chosen + 1] - self._ends[chosen]))


def held(items: Iterable[_Item]) -> Sequence[_Item]:
    """A few in a list, which is faster, and many in a spool."""
    rest = iter(items)
    first = list(islice(rest, _FEW))
    return first if len(first) < _FEW else Spool(chain(first, rest))


def mapped(rows: Iterable[Sequence[int] | np.ndarray], kind: type) -> np.ndarray:
    """All the rows' numbers, one after another, in a memory-mapped file."""
    with TemporaryFile() as file:
        for row in rows:
            file.write(np.asarray(row, kind).tobytes())
        file.flush()
        return np.asarray(np.memmap(file, kind, "r")) if file.tell() else np.zeros(0, kind)
