"""Conversations from messages that each name the one that they answer, as tweets and forum posts do."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

_NOTHING = -1


class Chains:
    """It holds a few numbers for each row, so the messages themselves may be on disk."""

    def __init__(self) -> None:
        self._ids, self._parents, self._writers, self._messages = (array("q") for _ in range(4))

    def add(self, own_id: str, parent_id: str, writer: str, message: int | None) -> None:
        """A row that was dropped has no message, and still links its neighbours."""
        self._ids.append(_hashed(own_id))
        self._parents.append(_hashed(parent_id))
        self._writers.append(hash(writer))
        self._messages.append(_NOTHING if message is None else message)

    def runs(self, by_time: Iterable[int]) -> Iterator[list[int]]:
        """The numbers of each conversation's messages.

        A message continues the conversation of the one that it answers. If somebody else has answered that already,
        it begins another with it, so that two customers under one announcement stay apart.
        """
        messages = np.array(self._messages)
        parents = self._parent_rows()
        rows = np.flatnonzero(messages != _NOTHING)[np.fromiter(by_time, int)]
        is_kept = np.zeros(len(messages), bool)
        is_kept[rows] = True
        parents, depths = _kept_ancestors(parents, is_kept)
        conversation, answerer = np.full(len(messages), _NOTHING), np.full(len(messages), _NOTHING)
        members = array("q")
        owners = array("q")
        count = 0
        for row in rows[depths[rows].argsort(kind="stable")]:
            parent = parents[row]
            writer = self._writers[row]
            has_parent = parent != _NOTHING and conversation[parent] != _NOTHING
            if has_parent and writer != self._writers[parent] and answerer[parent] == _NOTHING:
                answerer[parent] = row
            if has_parent and writer in (self._writers[parent], self._writers[answerer[parent]]):
                conversation[row] = conversation[parent]
            else:
                conversation[row] = count
                count = count + 1
                if has_parent:
                    members.append(messages[parent])
                    owners.append(conversation[row])
            members.append(messages[row])
            owners.append(conversation[row])
        ordered = np.array(members)[np.argsort(owners, kind="stable")]
        for start, stop in pairwise(np.append(0, np.bincount(owners).cumsum())):
            yield ordered[start:stop].tolist()

    def _parent_rows(self) -> np.ndarray:
        ids, wanted = np.array(self._ids), np.array(self._parents)
        order = ids.argsort(kind="stable")
        found = order[ids.searchsorted(wanted, sorter=order) % len(ids)]
        return np.where((ids[found] == wanted) & (wanted != _NOTHING), found, _NOTHING)


def _hashed(cell: str) -> int:
    """A spreadsheet may have saved an id as `7.0`, and Reddit puts `t1_` before a parent's."""
    plain = cell.strip().removesuffix(".0").removeprefix("t1_").removeprefix("t3_")
    return hash(plain) if plain else _NOTHING


def _kept_ancestors(parents: np.ndarray, is_kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest ancestor that is kept, and how many it has. Pointer jumping ends even if links form a ring."""
    rounds = len(parents).bit_length()
    for _ in range(rounds):
        parents = np.where((parents != _NOTHING) & ~is_kept[parents], parents[parents], parents)
    depths = (parents != _NOTHING).astype(int)
    above = parents
    for _ in range(rounds):
        depths = np.where(above != _NOTHING, depths + depths[above], depths)
        above = np.where(above != _NOTHING, above[above], _NOTHING)
    return parents, depths
