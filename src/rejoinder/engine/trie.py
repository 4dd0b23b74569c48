"""Runs of tokens that share their beginnings."""

from collections.abc import Sequence

import numpy as np


class Trie:
    """Nodes are numbered in the order in which they were added, from 0 for the root."""

    def __init__(self, root_token: int) -> None:
        self.tokens, self.parents = [root_token], [0]
        self._children: dict[tuple[int, int], int] = {}

    def add(self, parent: int, tokens: Sequence[int]) -> int:
        """The node at the end of these tokens after `parent`."""
        for token in tokens:
            if (parent, token) not in self._children:
                self._children[parent, token] = len(self.tokens)
                self.tokens.append(token)
                self.parents.append(parent)
            parent = self._children[parent, token]
        return parent

    def path(self, node: int) -> list[int]:
        """The tokens that lead to it from the root."""
        tokens = []
        while node:
            tokens.append(self.tokens[node])
            node = self.parents[node]
        return tokens[::-1]

    def ancestry(self) -> np.ndarray:
        """For each node, which nodes lie on the way to it, itself included."""
        found = np.eye(len(self.tokens), dtype=bool)
        for node, parent in enumerate(self.parents):
            found[node] |= found[parent]
        return found
