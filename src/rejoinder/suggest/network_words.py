"""A network's next token, read as a probability for each of the memory's words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.engine.base import Tree
from rejoinder.retrieval.phrases import END, Phrases
from rejoinder.text.sentences import Piece

_STOPS = ".?!"  # what follows one is taken to follow the others too
_WORD_TOKENS, _CLOSING_TOKENS = 16, 4  # the most that the network reads of each, so that four words fit a tree
_USUAL_CLOSINGS = ("", ".", ",")


class Spellings:
    """Each way to write each word, as tokens. Those with the same first token share its probability by their uses."""

    def __init__(self, phrases: Phrases, tokenizer: TurnTokenizer) -> None:
        counts = {(END, "", ""): 1, **dict(sorted(phrases.spelling_counts().items()))}
        self.tokenizer, self.word_count = tokenizer, len(phrases.words)
        self.words = np.array([word for word, _, _ in counts])
        self.pieces = [Piece("", opening, written) for _, opening, written in counts]
        self.tokens = [tokenizer.tokens_of(str(piece))[:_WORD_TOKENS] or [tokenizer.marks.end] for piece in self.pieces]
        self.first_tokens = np.array([tokens[0] for tokens in self.tokens])
        uses = np.array(list(counts.values()))
        self.shares = uses / np.bincount(self.first_tokens, uses)[self.first_tokens]
        self.stops = [tokenizer.tokens_of(stop)[0] for stop in _STOPS]


class Prediction(NamedTuple):
    shares: np.ndarray  # of each word
    closings: list[str]  # the punctuation that may come first
    nodes: list[int]  # after each of those
    table: np.ndarray  # [closings, spellings]


class NetworkWords:
    def __init__(self, spellings: Spellings, tree: Tree) -> None:
        self._spellings, self._tree = spellings, tree

    def predict(self, nodes: Sequence[int], likely_closings: Sequence[str] | None) -> list[Prediction]:
        """The word after each node, in one pass. Without `likely_closings`, no punctuation can come first."""
        spellings, tokens_of = self._spellings, self._spellings.tokenizer.tokens_of
        closings = [[""] for _ in nodes]
        for own, likely in zip(closings, likely_closings or (), strict=False):
            own[:] = dict.fromkeys([*_USUAL_CLOSINGS, "" if likely in _STOPS else likely])
        branches = [
            [self._tree.add(node, tokens_of(each)[:_CLOSING_TOKENS]) for each in own]
            for node, own in zip(nodes, closings, strict=True)
        ]
        rows = iter(self._tree.next_tokens([node for own in branches for node in own]))
        found = []
        for own, after in zip(closings, branches, strict=True):
            direct, *others = (next(rows) for _ in own)
            chances = [1.0, *(direct[spellings.stops if each == "." else tokens_of(each)[0]].sum() for each in own[1:])]
            table = np.stack([row[spellings.first_tokens] for row in (direct, *others)])
            table = table * spellings.shares * np.array(chances)[:, None]
            stop = _STOPS[direct[spellings.stops].argmax()]
            shares = np.bincount(spellings.words, table.sum(0), spellings.word_count)
            found.append(Prediction(shares, [stop if each == "." else each for each in own], after, table))
        return found

    def spell(self, prediction: Prediction, word: int) -> tuple[Piece, int]:
        """The likeliest way to write a word next, and the node after it."""
        spellings = self._spellings
        first, stop = spellings.words.searchsorted([word, word + 1])
        closing, offset = np.unravel_index(
            prediction.table[:, first:stop].argmax(), (len(prediction.nodes), stop - first)
        )
        piece = spellings.pieces[first + offset]._replace(closing=prediction.closings[closing])
        return piece, self._tree.add(prediction.nodes[closing], spellings.tokens[first + offset] if piece.word else ())
