"""Conversations from messages that each name the one that they answer, as tweets and forum posts do."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

_NOTHING = -1


class ReplyChains:
    """The links between a table's rows. It holds a few numbers for each, so the messages themselves may be on disk."""

    def __init__(self) -> None:
        self._ids = array("q")
        self._parent_ids = array("q")
        self._writers = array("q")
        self._messages = array("q")

    def add(self, own_id: str, parent_id: str, writer: str, message: int | None) -> None:
        """Add a row with the index of its message. One that was dropped has none, but still links its neighbours."""
        self._ids.append(_hashed(own_id))
        self._parent_ids.append(_hashed(parent_id))
        self._writers.append(hash(writer))
        self._messages.append(_NOTHING if message is None else message)

    def conversations(self, by_time: Iterable[int]) -> Iterator[list[int]]:
        """The indices of each conversation's messages, given those of all messages in the order of time.

        A message continues the conversation of the one that it answers. If somebody else has answered that already,
        it begins another with it, so that two customers under one announcement stay apart.
        """
        messages = np.array(self._messages)
        rows = np.flatnonzero(messages != _NOTHING)[np.fromiter(by_time, int)]
        is_kept = np.zeros(len(messages), bool)
        is_kept[rows] = True
        parents, depths = _kept_ancestors(self._parent_rows(), is_kept)
        parents_first = rows[depths[rows].argsort(kind="stable")]

        conversation_of = np.full(len(messages), _NOTHING)
        first_answer = np.full(len(messages), _NOTHING)  # for each row, the first that answers it and is another's
        # These two list pairs, since a message may be in several conversations.
        member_messages = array("q")
        member_conversations = array("q")
        conversation_count = 0
        for row in parents_first:
            parent = parents[row]
            writer = self._writers[row]
            has_parent = parent != _NOTHING and conversation_of[parent] != _NOTHING
            if has_parent and writer != self._writers[parent] and first_answer[parent] == _NOTHING:
                first_answer[parent] = row
            if has_parent and writer in (self._writers[parent], self._writers[first_answer[parent]]):
                conversation_of[row] = conversation_of[parent]
            else:
                conversation_of[row] = conversation_count
                conversation_count += 1
                if has_parent:
                    member_messages.append(messages[parent])
                    member_conversations.append(conversation_of[row])
            member_messages.append(messages[row])
            member_conversations.append(conversation_of[row])

        grouped = np.array(member_messages)[np.argsort(member_conversations, kind="stable")]
        boundaries = np.append(0, np.bincount(member_conversations).cumsum())
        for start, stop in pairwise(boundaries):
            yield grouped[start:stop].tolist()

    def _parent_rows(self) -> np.ndarray:
        """For each row, the row that has its parent's id, if there is one."""
        ids = np.array(self._ids)
        parent_ids = np.array(self._parent_ids)
        order = ids.argsort(kind="stable")
        nearest = order[ids.searchsorted(parent_ids, sorter=order) % len(ids)]
        return np.where((ids[nearest] == parent_ids) & (parent_ids != _NOTHING), nearest, _NOTHING)


def _hashed(cell: str) -> int:
    """The hash of an id. A spreadsheet may have saved it as `7.0`, and Reddit puts `t1_` before a parent's."""
    plain = cell.strip().removesuffix(".0").removeprefix("t1_").removeprefix("t3_")
    return hash(plain) if plain else _NOTHING


def _kept_ancestors(parents: np.ndarray, is_kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest ancestor that is kept, and how many such ancestors it has.

    Both come from pointer jumping, which ends even if the links form a ring.
    """
    rounds = len(parents).bit_length()
    for _ in range(rounds):
        parents = np.where((parents != _NOTHING) & ~is_kept[parents], parents[parents], parents)
    depths = (parents != _NOTHING).astype(int)
    ancestors = parents
    for _ in range(rounds):
        depths = np.where(ancestors != _NOTHING, depths + depths[ancestors], depths)
        ancestors = np.where(ancestors != _NOTHING, ancestors[ancestors], _NOTHING)
    return parents, depths
