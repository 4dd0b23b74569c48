"""What suggesting asks of an engine. It deals in token ids and NumPy arrays, so that torch need not be imported."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

Texts = Sequence[Sequence[int]]


class NextTokens(NamedTuple):
    """Distributions over the next token, and which of them each row has."""

    table: np.ndarray  # [distributions, vocabulary]: probabilities
    steered: np.ndarray  # [rows]: the index in `table` of the distribution under the row's latents
    plain: np.ndarray  # [rows]: the index of the distribution by which candidates are compared
    fit: np.ndarray | None = None  # [rows]: the fit head's output if the row's reply ended here

    def fit_of(self, row: int) -> float:
        return 0.0 if self.fit is None else self.fit.item(row)


class Rng(Protocol):
    """The random numbers for one conversation's replies."""

    def uniform(self, count: int) -> list[float]: ...

    def latent(self) -> np.ndarray:
        """Draw standard normal noise for z. It is empty without a z."""

    def code(self) -> int:
        """Draw a code for a decoder that cannot do without one. Any other decoder gets NO_CODE."""


class DecodingState(Protocol):
    """Contexts that have been read once, and rows of replies that are being written to them.

    It is the engines' counterpart of `model.base.DecodingState`.
    """

    code_prior: np.ndarray  # [contexts, K]

    def begin(self, context_index: np.ndarray, codes: np.ndarray, noise: np.ndarray) -> None:
        """Start new rows, each with a context, a code and noise for z. `context_index` must ascend."""

    def next_tokens(self) -> NextTokens: ...

    def advance(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        """Keep these rows, which may repeat, and append a token to each."""

    def fit(self, context_index: int, reply_vectors: np.ndarray, replies: Texts = ()) -> np.ndarray:
        """Score how well each reply suits one context. Some systems judge better if given the replies themselves."""


class Tree(Protocol):
    """Replies to one context that share their beginnings. A node is a token; node 0 is what was written already."""

    def add(self, parent: int, tokens: Sequence[int]) -> int:
        """Add these tokens after `parent`, and return the node at their end. Nothing is computed yet."""

    def next_tokens(self, nodes: Sequence[int]) -> np.ndarray:
        """Return the next token's probabilities without any latent, [nodes, vocabulary]. New nodes take one pass."""


class Engine(Protocol):
    code_count: int
    noise_size: int
    workers: int  # how many batches are worth answering at the same time
    intents: list[int]  # each code's intent. It is empty if the codes have none

    def read(self, contexts: Texts) -> DecodingState: ...

    def tree(self, context: Sequence[int], written: Sequence[int] = ()) -> Tree: ...

    def encode_replies(self, replies: Texts) -> tuple[np.ndarray, list[int]]:
        """Return a vector for each reply that depends on no context, and its code or NO_CODE."""

    def rng(self, seed: int) -> Rng: ...


class Trie:
    """The nodes of a `Tree`. They are numbered in the order in which they were added, from 0 for the root."""

    def __init__(self, root_token: int) -> None:
        self.tokens = [root_token]
        self.parents = [0]
        self._children: dict[tuple[int, int], int] = {}

    def add(self, parent: int, tokens: Sequence[int]) -> int:
        """Add these tokens after `parent`, and return the node at their end."""
        for token in tokens:
            if (parent, token) not in self._children:
                self._children[parent, token] = len(self.tokens)
                self.tokens.append(token)
                self.parents.append(parent)
            parent = self._children[parent, token]
        return parent

    def path(self, node: int) -> list[int]:
        """Return the tokens that lead from the root to this node."""
        tokens = []
        while node:
            tokens.append(self.tokens[node])
            node = self.parents[node]
        return tokens[::-1]

    def ancestry(self) -> np.ndarray:
        """Return booleans [nodes, nodes] that mark in each row the node itself and its ancestors."""
        is_ancestor = np.eye(len(self.tokens), dtype=bool)
        for node, parent in enumerate(self.parents):
            is_ancestor[node] |= is_ancestor[parent]
        return is_ancestor
