"""Fitting `Precedents` to a small, templated log, by ridge regression."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from scipy import linalg, sparse

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.precedents import Precedents, terms
from rejoinder.corpus.privacy.lexicon import independent
from rejoinder.corpus.stock import stock_replies
from rejoinder.corpus.words import overlap

_MOST_LEARNED = 6000  # replies. From more, the language model learns better
_MOST_REPLIES, _MOST_TERMS = 400, 10_000
_FEWEST_CONVERSATIONS = 2
_LEAST_RECURRING = 0.2  # the share of replies that makes a log templated
_ALIKE = 0.3  # the overlap at which a one-off reply counts as a use of a recurring one
_TRUST = 0.85  # if every reply recurred
_EARLIER_TURNS = 40


def fit_precedents(dialogues: Sequence[Dialogue]) -> Precedents:
    """Empty for a large log, or one whose replies seldom recur."""
    if sum(len(dialogue.reply_indices()) for dialogue in dialogues) > _MOST_LEARNED:
        return Precedents()
    dialogues = list(independent(dialogues))
    places = [(dialogue, index) for dialogue in dialogues for index in dialogue.reply_indices()]
    texts = [dialogue.turns[index].text for dialogue, index in places]
    replies = list(stock_replies(dialogues, _FEWEST_CONVERSATIONS))[:_MOST_REPLIES]
    if (recurring := float(np.isin(texts, replies).mean())) < _LEAST_RECURRING:
        return Precedents()
    nearest = {text: _nearest(text, replies) for text in set(texts)}
    views = [terms(dialogue.turns[max(index - _EARLIER_TURNS, 0) : index]) for dialogue, index in places]
    found = _with_terms(Precedents(replies, trust=_TRUST * recurring), views, [id(dialogue) for dialogue, _ in places])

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


def _with_terms(found: Precedents, views: Sequence[list[set[str]]], conversations: Sequence[int]) -> Precedents:
    """The commonest terms, and none that is in only one conversation."""
    uses = Counter(chain.from_iterable(chain(*views)))
    sightings = {(term, number) for each, number in zip(views, conversations, strict=True) for term in chain(*each)}
    spread = Counter(term for term, _ in sightings)
    common = sorted((term for term in spread if spread[term] >= _FEWEST_CONVERSATIONS), key=lambda t: (-spread[t], t))
    kept = common[:_MOST_TERMS]
    return replace(found, terms=kept, rarities=1 + np.log(len(views) / np.array([uses[term] for term in kept], float)))
