"""A network's scores for ready replies, from one pass over their first tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rejoinder.engine.base import Tree
from rejoinder.suggest.decoding import MIN_PROBABILITY

_SCORED_TOKENS = 24  # of each reply
_MAX_NODES = 256  # in the tree, which bounds the time

# A reply's fit falls with the surprise of its opening, and with any token's surprise beyond the usual.
_OPENING_TOKENS = 6
_OPENING_WEIGHT = 0.1
_USUAL_SURPRISE = 3.0  # nats
_EXCESS_WEIGHT = 0.03


class Score(NamedTuple):
    probability: float  # that the true reply begins so. Of replies that begin alike, only the first has it
    fit: float  # up to 1. It is lower for an unlikely opening, and for words that the conversation gives no cause for


def score_replies(tree: Tree, replies: Sequence[Sequence[int]]) -> list[Score]:
    """The scores of as many of the first replies as one pass has room for."""
    paths = []
    node_count = 1
    for reply in replies:
        tokens = reply[:_SCORED_TOKENS]
        nodes = [0]
        for token in tokens[:-1]:
            nodes.append(tree.add(nodes[-1], [token]))
        paths.append((nodes, tokens))
        node_count = max(node_count, nodes[-1] + 1)
        if node_count >= _MAX_NODES:
            break

    probs = tree.next_tokens(range(node_count))
    scores = []
    seen = set()
    for nodes, tokens in paths:
        surprises = -np.log(np.maximum(probs[nodes, tokens], MIN_PROBABILITY))
        cost = _OPENING_WEIGHT * surprises[:_OPENING_TOKENS].sum()
        cost += _EXCESS_WEIGHT * np.maximum(surprises - _USUAL_SURPRISE, 0).sum()
        probability = 0.0 if tuple(tokens) in seen else float(np.exp(-surprises.sum()))
        scores.append(Score(probability, float(np.exp(-cost))))
        seen.add(tuple(tokens))
    return scores
