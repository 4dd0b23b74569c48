"""Keeping a large corpus out of memory, in temporary files that have no name and so cannot outlive the process."""

import pickle
import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import TypeVar, overload

import numpy as np

_MAX_BYTES_IN_MEMORY = 2**23
_MAX_ITEMS_IN_LIST = 20_000

_Item = TypeVar("_Item")


class Spool(Sequence[_Item]):
    """A list that moves to disk once it is large. Reading an item gives a copy."""

    def __init__(self, items: Iterable[_Item] = ()) -> None:
        self._file = SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        self._offsets = array("q", [0])  # Item i is pickled between offsets i and i + 1.
        self._was_read = False
        weakref.finalize(self, self._file.close)
        for item in items:
            self.append(item)

    def append(self, item: _Item) -> None:
        if self._was_read:
            self._file.seek(self._offsets[-1])
            self._was_read = False
        size = self._file.write(pickle.dumps(item))
        self._offsets.append(self._offsets[-1] + size)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[_Item]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> _Item: ...

    @overload
    def __getitem__(self, index: slice) -> list[_Item]: ...

    def __getitem__(self, index: int | slice) -> _Item | list[_Item]:
        position = range(len(self._offsets) - 1)[index]  # This resolves slices and negative indices, and checks bounds.
        if isinstance(position, range):
            return [self[each] for each in position]
        start = self._offsets[position]
        self._was_read = True
        self._file.seek(start)
        return pickle.loads(self._file.read(self._offsets[position + 1] - start))


def held(items: Iterable[_Item]) -> Sequence[_Item]:
    """The items in a list if they are few, since that is faster, and otherwise in a spool."""
    rest = iter(items)
    first = list(islice(rest, _MAX_ITEMS_IN_LIST))
    return first if len(first) < _MAX_ITEMS_IN_LIST else Spool(chain(first, rest))


def mapped(rows: Iterable[Sequence[int] | np.ndarray], dtype: type) -> np.ndarray:
    """All the rows' numbers, one after another, in a memory-mapped file."""
    with TemporaryFile() as file:
        for row in rows:
            file.write(np.asarray(row, dtype).tobytes())
        file.flush()
        if file.tell() == 0:  # An empty file cannot be mapped.
            return np.zeros(0, dtype)
        return np.asarray(np.memmap(file, dtype, "r"))
