"""What became of suggestions: whether the reply that was sent used one, and how much typing that saved."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from rejoinder.text.words import ngrams, words

Outcome = Literal["taken", "edited", "ignored"]

_BLANK = re.compile(r"\[[^\[\]\n]{1,60}\]|\{\{[^{}]{1,200}\}\}")
_LONGEST_VALUE = 100  # characters that may fill a blank
_RUN = 3  # words in a row. Fewer are shared by chance
_KEPT = 0.4  # the share of a suggestion's words that an edited reply still has


class Uptake(NamedTuple):
    outcome: Outcome
    characters: int  # of the reply
    keystrokes: int  # an estimate: one for each character that no suggestion gave, and one for taking it


def uptake(shown: Sequence[str], sent: str) -> Uptake:
    """A suggestion is taken if only its blanks were filled, and edited if a good part of it was kept."""
    sent = " ".join(sent.split())
    shown = [" ".join(text.split()) for text in shown if words(_BLANK.sub(" ", text))]  # blanks alone match anything
    if given := [len(_BLANK.sub("", text)) for text in shown if fills(text, sent)]:
        return Uptake("taken", len(sent), len(sent) - max(given) + 1)
    written = words(sent)
    kept = [run for text in shown if (run := _kept_words(words(_BLANK.sub(" ", text)), written))]
    if not kept:
        return Uptake("ignored", len(sent), len(sent))
    return Uptake("edited", len(sent), max(len(sent) - max(len(" ".join(run)) for run in kept), 0) + 1)


def fills(template: str, text: str) -> bool:
    """Whether the text is the template, with a value in each of its blanks."""
    first, *pieces = _BLANK.split(template)
    if not text.startswith(first):
        return False
    position = len(first)
    for number, piece in enumerate(pieces, start=1):
        start = text.rfind(piece, position) if number == len(pieces) else text.find(piece, position)
        if not 0 <= start - position <= _LONGEST_VALUE:
            return False
        position = start + len(piece)
    return position == len(text)


def _kept_words(suggested: list[str], written: list[str]) -> list[str]:
    """The suggestion's words that the reply has in runs, or none if they are too few."""
    size = min(_RUN, len(suggested))
    if size < _RUN and written[:size] != suggested:  # "Thanks" is in many a reply that owes nothing to it
        return []
    runs = set(ngrams(written, size))
    starts = (start for start, run in enumerate(ngrams(suggested, size)) if run in runs)
    places = {start + offset for start in starts for offset in range(size)}
    is_shortened = len(places) >= len(written)
    return [suggested[place] for place in places] if is_shortened or len(places) >= _KEPT * len(suggested) else []
