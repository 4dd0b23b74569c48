"""Fitting `Precedents` to a small, templated log, by ridge regression."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from statistics import fmean

import numpy as np
from scipy import linalg, sparse

from rejoinder.corpus.customers import FOR_A_PRECEDENT, FOR_A_TERM, Customers
from rejoinder.corpus.dialogue import Dialogue, reply_count, reply_texts
from rejoinder.corpus.precedents import Precedents, terms
from rejoinder.corpus.privacy.placeholders import has_gap
from rejoinder.corpus.words import overlap

_MOST_LEARNED = 6000  # replies. From more, the language model learns better
_MOST_REPLIES, _MOST_TERMS = 400, 10_000
_LEAST_RECURRING = 0.2  # the share of replies that makes a log templated
_ALIKE = 0.3  # the overlap at which a one-off reply counts as a use of a recurring one
_TRUST = 0.85  # if every reply recurred
_EARLIER_TURNS = 40


def fit_precedents(dialogues: Sequence[Dialogue]) -> Precedents:
    """Empty for a large log, or one whose replies seldom recur."""
    if reply_count(dialogues) > _MOST_LEARNED:
        return Precedents()
    customers = Customers(dialogues)
    dialogues = [dialogues[index] for index in sorted(chain(*customers.groups))]
    texts = list(reply_texts(dialogues))
    given = customers.common(lambda dialogue: reply_texts([dialogue]), FOR_A_PRECEDENT)
    replies = [text for text in _commonest_first(given) if not has_gap(text)][:_MOST_REPLIES]
    if not replies or (recurring := fmean(map(set(replies).__contains__, texts))) < _LEAST_RECURRING:
        return Precedents()
    nearest = {text: _nearest(text, replies) for text in set(texts)}
    views = [each for dialogue in dialogues for each in _views(dialogue)]
    shared = customers.common(lambda dialogue: chain.from_iterable(chain(*_views(dialogue))), FOR_A_TERM)
    kept = _commonest_first(shared)[:_MOST_TERMS]
    uses = Counter(chain.from_iterable(chain(*views)))
    found = Precedents(replies, kept, _TRUST * recurring, 1 + np.log([len(views) / uses[term] for term in kept]))

    usable = {row: place for row, text in enumerate(texts) if (place := nearest[text]) is not None}
    columns, values = zip(*(found.features(views[row]) for row in usable), strict=True)
    layout = np.concatenate(values), np.concatenate(columns), np.cumsum([0, *map(len, columns)])
    contexts = sparse.csr_array(layout, shape=(len(usable), len(found.terms)), dtype=np.float32)
    targets = np.eye(len(replies), dtype=np.float32)[list(usable.values())]
    kernel = (contexts @ contexts.T).toarray() + np.eye(len(usable), dtype=np.float32)
    return replace(
        found, weights=np.ascontiguousarray(contexts.T @ linalg.solve(kernel, targets, assume_a="pos"), np.float16)
    )


def _nearest(text: str, replies: list[str]) -> int | None:
    if text in replies:
        return replies.index(text)
    overlaps = [overlap(text, reply) for reply in replies]
    return int(np.argmax(overlaps)) if max(overlaps) >= _ALIKE else None


def _views(dialogue: Dialogue) -> list[list[set[str]]]:
    """The terms of what comes before each reply."""
    return [terms(dialogue.turns[max(index - _EARLIER_TURNS, 0) : index]) for index in dialogue.reply_indices()]


def _commonest_first(counts: dict[str, int]) -> list[str]:
    return sorted(counts, key=lambda text: (-counts[text], text))
