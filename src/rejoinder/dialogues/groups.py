"""Joining numbered things into groups."""

from collections import defaultdict


class DisjointSets:
    """Union-find over the numbers below `size`. SciPy has one, but takes longer to import than `inspect` to run."""

    def __init__(self, size: int) -> None:
        self._parents = list(range(size))

    def root(self, index: int) -> int:
        parents = self._parents
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    def join(self, first: int, second: int) -> None:
        self._parents[self.root(first)] = self.root(second)

    def groups(self) -> list[list[int]]:
        """The members of each set, in the order of the sets' first members."""
        members = defaultdict(list)
        for index in range(len(self._parents)):
            members[self.root(index)].append(index)
        return list(members.values())
