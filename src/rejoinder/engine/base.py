"""What suggesting asks of an engine. It deals in token ids and NumPy arrays, so that torch need not be imported."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

TREE_DEPTH = 96  # the most tokens that a tree may have beyond the longest reply

Texts = Sequence[Sequence[int]]


class NextTokens(NamedTuple):
    """Distributions over the next token, and which of them each row has."""

    table: np.ndarray  # [distributions, vocabulary]
    steered: np.ndarray  # under the row's latent
    plain: np.ndarray  # by which candidates are compared
    fit: np.ndarray | None = None  # for each row, the fit head's output if its reply ended here

    def fit_of(self, row: int) -> float:
        return 0.0 if self.fit is None else self.fit.item(row)


class Rng(Protocol):
    def uniform(self, count: int) -> list[float]: ...

    def latent(self) -> np.ndarray:
        """Standard normal noise for z. Empty without a Gaussian."""

    def code(self) -> int:
        """Any code, for a decoder that cannot do without one."""


class DecodingState(Protocol):
    """An engine's counterpart of a system's `DecodingState`: contexts read once, and rows of replies being written."""

    code_prior: np.ndarray  # [contexts, K]

    def begin(self, owners: np.ndarray, codes: np.ndarray, noise: np.ndarray) -> None:
        """Start afresh with these rows: each one's context (ascending), its code and its noise."""

    def next_tokens(self) -> NextTokens: ...

    def advance(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        """Keep these rows, which may repeat, and append a token to each."""

    def fit(self, owner: int, reply_vectors: np.ndarray, replies: Texts = ()) -> np.ndarray:
        """How well each reply suits one context. Some systems judge better if given the replies themselves."""


class Tree(Protocol):
    """Replies to one context that share their beginnings. A node is a token; node 0 is what was written already."""

    def add(self, parent: int, tokens: Sequence[int]) -> int:
        """The node at the end of these tokens after `parent`. Nothing is computed yet."""

    def next_tokens(self, nodes: Sequence[int]) -> np.ndarray:
        """The probabilities of the token after each node, without any latent. All new nodes take one pass."""


class Engine(Protocol):
    code_count: int
    noise_size: int
    workers: int  # the batches that are worth answering at the same time
    intents: list[int]  # of each code; empty where codes have none

    def read(self, contexts: Texts) -> DecodingState: ...

    def tree(self, context: Sequence[int], written: Sequence[int] = ()) -> Tree: ...

    def encode_replies(self, replies: Texts) -> tuple[np.ndarray, list[int]]:
        """A vector for each that does not depend on any context, and its code where that can be told."""

    def rng(self, seed: int) -> Rng: ...


# Runs of tokens that share their beginnings.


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
