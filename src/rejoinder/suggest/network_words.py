"""A network's next-token distribution, read as a probability for each of the memory's words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.engine.base import Tree
from rejoinder.retrieval.phrases import END, Phrases
from rejoinder.text.sentences import Piece

# A closing is the punctuation between a word and the next.
_USUAL_CLOSINGS = ("", ".", ",")
_STOPS = ".?!"  # what follows a full stop is taken to follow the other two as well

# The network reads at most this many tokens of each, so that four words fit a tree.
_MAX_WORD_TOKENS = 16
_MAX_CLOSING_TOKENS = 4


class Spellings:
    """Each way to write each word, as tokens. Those with the same first token share its probability by their uses."""

    def __init__(self, phrases: Phrases, tokenizer: TurnTokenizer) -> None:
        counts = {(END, "", ""): 1, **dict(sorted(phrases.spelling_counts().items()))}
        self.tokenizer = tokenizer
        self.word_count = len(phrases.words)
        self.stop_tokens = [tokenizer.tokens_of(stop)[0] for stop in _STOPS]

        # The rest have an entry for each spelling, in the order of the words.
        self.words = np.array([word for word, _, _ in counts])
        self.pieces = [Piece("", opening, written) for _, opening, written in counts]
        self.tokens = [
            tokenizer.tokens_of(str(piece))[:_MAX_WORD_TOKENS] or [tokenizer.marks.end] for piece in self.pieces
        ]
        self.first_tokens = np.array([tokens[0] for tokens in self.tokens])
        uses = np.array(list(counts.values()))
        self.probs_given_first_token = uses / np.bincount(self.first_tokens, uses)[self.first_tokens]


class Prediction(NamedTuple):
    """The network's distribution over what follows one node."""

    word_probs: np.ndarray  # [words]
    closings: list[str]  # the punctuation that may come before the word
    nodes: list[int]  # the node after each closing
    joint_probs: np.ndarray  # [closings, spellings]


class NetworkWords:
    def __init__(self, spellings: Spellings, tree: Tree) -> None:
        self._spellings = spellings
        self._tree = tree

    def predict(self, nodes: Sequence[int], likely_closings: Sequence[str] | None) -> list[Prediction]:
        """Predict the word after each node, in one pass.

        The usual closings are tried for each node, and its own likely one. With None, no punctuation can come first.
        """
        if likely_closings is None:
            closings = [[""] for _ in nodes]
        else:
            closings = [_closings_to_try(likely) for likely in likely_closings]
        branches = [self._branches(node, own) for node, own in zip(nodes, closings, strict=True)]
        rows = iter(self._tree.next_tokens([node for own in branches for node in own]))
        predictions = []
        for own_closings, own_branches in zip(closings, branches, strict=True):
            token_probs = [next(rows) for _ in own_branches]
            predictions.append(self._prediction(own_closings, own_branches, token_probs))
        return predictions

    def spell(self, prediction: Prediction, word: int) -> tuple[Piece, int]:
        """The most likely way to write a word next, and the node after it."""
        spellings = self._spellings
        start, stop = spellings.words.searchsorted([word, word + 1])
        probs = prediction.joint_probs[:, start:stop]
        closing, offset = np.unravel_index(probs.argmax(), probs.shape)
        piece = spellings.pieces[start + offset]._replace(closing=prediction.closings[closing])
        tokens = spellings.tokens[start + offset] if piece.word else []
        return piece, self._tree.add(prediction.nodes[closing], tokens)

    def _branches(self, node: int, closings: list[str]) -> list[int]:
        tokens_of = self._spellings.tokenizer.tokens_of
        return [self._tree.add(node, tokens_of(closing)[:_MAX_CLOSING_TOKENS]) for closing in closings]

    def _prediction(self, closings: list[str], nodes: list[int], token_probs: list[np.ndarray]) -> Prediction:
        """`token_probs` has the next-token distribution after each closing. The first closing is the empty one."""
        spellings = self._spellings
        after_word = token_probs[0]
        closing_probs = [1.0]
        for closing in closings[1:]:
            tokens = spellings.stop_tokens if closing == "." else spellings.tokenizer.tokens_of(closing)[0]
            closing_probs.append(after_word[tokens].sum())
        first_token_probs = np.stack([probs[spellings.first_tokens] for probs in token_probs])
        joint_probs = first_token_probs * spellings.probs_given_first_token * np.array(closing_probs)[:, None]
        word_probs = np.bincount(spellings.words, joint_probs.sum(0), spellings.word_count)
        best_stop = _STOPS[after_word[spellings.stop_tokens].argmax()]
        return Prediction(word_probs, [best_stop if each == "." else each for each in closings], nodes, joint_probs)


def _closings_to_try(likely: str) -> list[str]:
    if likely in _USUAL_CLOSINGS or likely in _STOPS:
        return list(_USUAL_CLOSINGS)
    return [*_USUAL_CLOSINGS, likely]
