"""What a network makes of ready replies, from one pass over their first tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rejoinder.engine.base import Tree
from rejoinder.suggest.opening import LEAST

_TOKENS = 24  # of each reply
_MOST_NODES = 256  # which bounds the time
_OPENING_TOKENS, _OPENING_WEIGHT = 6, 0.1
_USUAL_SURPRISE, _SURPRISE_WEIGHT = 3.0, 0.03  # nats of one token, and the weight of what exceeds that


class Score(NamedTuple):
    probability: float  # that the true reply begins so. Of replies that begin alike, only the first has it
    fit: float  # up to 1. It is lower for an unlikely opening, and for words that the conversation gives no cause for


def score_replies(tree: Tree, replies: Sequence[Sequence[int]]) -> list[Score]:
    """For as many of the first replies as one pass has room for."""
    paths, count = list[tuple[list[int], Sequence[int]]](), 1
    for reply in replies:
        tokens, nodes = reply[:_TOKENS], [0]
        for token in tokens[:-1]:
            nodes.append(tree.add(nodes[-1], [token]))
        paths.append((nodes, tokens))
        if (count := max(count, nodes[-1] + 1)) >= _MOST_NODES:
            break
    table, scores, seen = tree.next_tokens(range(count)), [], set()
    for nodes, tokens in paths:
        surprises = -np.log(np.maximum(table[nodes, tokens], LEAST))
        cost = _OPENING_WEIGHT * surprises[:_OPENING_TOKENS].sum()
        cost += _SURPRISE_WEIGHT * np.maximum(surprises - _USUAL_SURPRISE, 0).sum()
        probability = 0.0 if tuple(tokens) in seen else float(np.exp(-surprises.sum()))
        scores.append(Score(probability, float(np.exp(-cost))))
        seen.add(tuple(tokens))
    return scores
