"""Beam search, plain or diverse (Vijayakumar et al. 2018, with one beam per group and the Hamming penalty)."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rejoinder.engine.base import DecodingState
from rejoinder.suggest.decoding import DecodeSpec, GenerationConfig, Hypothesis, allowed_next, begin, likeliest


class _Step(NamedTuple):
    log_prob: float  # of the whole draft with this token
    row: int
    token: int


def beam_search(
    reading: DecodingState,
    plans: Sequence[DecodeSpec],
    rules: GenerationConfig,
    width: int,
    diversity: float,
    margin: float = math.inf,
) -> list[Hypothesis]:
    """Up to `width` drafts for each plan, which must differ in owner or code.

    A beam that ends keeps its place, so the search narrows as it goes. One that falls `margin` nats behind an ended
    one is given up, even if it has ended too.
    """
    starts = [plan for plan in plans for _ in range(width if diversity else 1)]
    live, done = [Hypothesis(plan) for plan in starts], []
    ended = defaultdict[tuple[int, int], list[float]](list)  # each search's log-probabilities
    begin(reading, starts)
    for step in range(rules.most_tokens):
        found = allowed_next(reading, live, rules)
        shares = found.table[found.steered]
        best, ids = (part.tolist() for part in likeliest(shares, min(width, shares.shape[1] - len(rules.banned) - 1)))
        options = [
            [_Step(draft.log_prob + gain, row, token) for gain, token in zip(best[row], ids[row], strict=True)]
            for row, draft in enumerate(live)
        ]
        going = []
        searches = [(draft.plan.owner, draft.plan.code) for draft in live]
        for search, rows in groupby(range(len(live)), key=searches.__getitem__):
            own = [options[row] for row in rows]
            for taken in _diverse(own, diversity) if diversity else _best(own, width - len(ended[search])):
                parent = live[taken.row]
                draft = Hypothesis(parent.plan, [*parent.tokens, taken.token], taken.log_prob, found.fit_of(taken.row))
                if taken.token == rules.end or step + 1 == rules.most_tokens:
                    done.append(draft)
                    ended[search].append(draft.log_prob)
                elif draft.log_prob >= max(ended[search], default=-math.inf) - margin:
                    going.append((taken, draft))
        if not going:
            break
        live = [draft for _, draft in going]
        reading.advance(*np.array([(taken.row, taken.token) for taken, _ in going]).T)
    return [draft for draft in done if draft.log_prob >= max(ended[draft.plan.owner, draft.plan.code]) - margin]


def _best(options: list[list[_Step]], count: int) -> list[_Step]:
    return sorted((step for row in options for step in row if step.log_prob > -np.inf), reverse=True)[:count]


def _diverse(options: list[list[_Step]], penalty: float) -> list[_Step]:
    used, taken = Counter[int](), []
    for row in options:
        taken.append(max(row, key=lambda step: step.log_prob - penalty * used[step.token]))
        used[taken[-1].token] += 1
    return taken
