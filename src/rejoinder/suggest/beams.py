"""Beam search, plain or diverse (Vijayakumar et al. 2018, with one beam per group and the Hamming penalty)."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rejoinder.engine.base import DecodingState, NextTokens
from rejoinder.suggest.decoding import (
    DecodeSpec,
    GenerationConfig,
    Hypothesis,
    begin_rows,
    constrained_next_tokens,
    top_k,
)


class _Extension(NamedTuple):
    """A beam with one more token."""

    log_prob: float  # of the whole beam with this token
    row: int
    token: int


def beam_search(
    state: DecodingState,
    specs: Sequence[DecodeSpec],
    config: GenerationConfig,
    width: int,
    diversity: float,
    margin: float = math.inf,
) -> list[Hypothesis]:
    """Up to `width` hypotheses for each spec. The specs must differ in context or code.

    A beam that ends keeps its place, so the search narrows as it goes. One that falls `margin` nats behind an ended
    one is given up, even if it has ended too.
    """
    groups = width if diversity else 1
    starts = [spec for spec in specs for _ in range(groups)]
    live = [Hypothesis(spec) for spec in starts]
    finished = []
    ended = defaultdict[tuple[int, int], list[float]](list)  # the log-probabilities of each search's ended beams
    begin_rows(state, starts)
    for step in range(config.max_tokens):
        distributions = constrained_next_tokens(state, live, config)
        extensions = _extensions(distributions, live, width, config)
        searches = [_search_of(beam) for beam in live]
        taken = list[_Extension]()
        longer = list[Hypothesis]()
        for search, rows in groupby(range(len(live)), key=searches.__getitem__):
            options = [extensions[row] for row in rows]
            chosen = _diverse(options, diversity) if diversity else _best(options, width - len(ended[search]))
            for extension in chosen:
                log_prob, row, token = extension
                beam = Hypothesis(live[row].spec, [*live[row].tokens, token], log_prob, distributions.fit_of(row))
                if token == config.end or step + 1 == config.max_tokens:
                    finished.append(beam)
                    ended[search].append(log_prob)
                elif log_prob >= max(ended[search], default=-math.inf) - margin:
                    taken.append(extension)
                    longer.append(beam)
        if not longer:
            break
        live = longer
        state.advance(np.array([each.row for each in taken]), np.array([each.token for each in taken]))
    return [beam for beam in finished if beam.log_prob >= max(ended[_search_of(beam)]) - margin]


def _search_of(beam: Hypothesis) -> tuple[int, int]:
    """Beams compete with those of the same context and code."""
    return beam.spec.context_index, beam.spec.code


def _extensions(
    distributions: NextTokens, live: Sequence[Hypothesis], width: int, config: GenerationConfig
) -> list[list[_Extension]]:
    """Each beam's best extensions."""
    probs = distributions.table[distributions.steered]
    usable_tokens = probs.shape[1] - len(config.banned) - 1  # the end is banned at the first step
    log_probs, tokens = top_k(probs, min(width, usable_tokens))
    extensions = []
    for row, beam in enumerate(live):
        options = zip(log_probs[row].tolist(), tokens[row].tolist(), strict=True)
        extensions.append([_Extension(beam.log_prob + log_prob, row, token) for log_prob, token in options])
    return extensions


def _best(options: list[list[_Extension]], count: int) -> list[_Extension]:
    possible = [extension for row in options for extension in row if extension.log_prob > -math.inf]
    return sorted(possible, reverse=True)[:count]


def _diverse(options: list[list[_Extension]], penalty: float) -> list[_Extension]:
    """Each beam's best extension, after a penalty for every earlier beam that took the same token."""
    uses = Counter[int]()
    taken = []
    for row in options:
        best = max(row, key=lambda extension: extension.log_prob - penalty * uses[extension.token])
        taken.append(best)
        uses[best.token] += 1
    return taken
