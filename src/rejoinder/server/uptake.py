"""What became of suggestions: whether the reply that was sent used one, and how much typing that saved."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from rejoinder.text.words import ngrams, words

Outcome = Literal["taken", "edited", "ignored"]

_BLANK = re.compile(r"\[[^\[\]\n]{1,60}\]|\{\{[^{}]{1,200}\}\}")
_MAX_VALUE_LENGTH = 100  # characters that may fill a blank
_MIN_RUN = 3  # words in a row. Fewer are shared by chance
_MIN_KEPT_SHARE = 0.4  # of a suggestion's words that an edited reply still has


class Uptake(NamedTuple):
    outcome: Outcome
    characters: int  # of the reply
    keystrokes: int  # an estimate: one for each character that no suggestion gave, and one for taking it


def measure_uptake(shown: Sequence[str], sent: str) -> Uptake:
    """A suggestion is taken if only its blanks were filled, and edited if a good part of it was kept."""
    sent = " ".join(sent.split())
    # A suggestion of blanks alone would match anything.
    suggestions = [" ".join(text.split()) for text in shown if _words_outside_blanks(text)]

    taken = [text for text in suggestions if fills_template(text, sent)]
    if taken:
        saved = max(len(_BLANK.sub("", text)) for text in taken)
        return Uptake("taken", len(sent), len(sent) - saved + 1)

    sent_words = words(sent)
    kept = [_kept_words(_words_outside_blanks(text), sent_words) for text in suggestions]
    if any(kept):
        saved = max(len(" ".join(kept_words)) for kept_words in kept)
        return Uptake("edited", len(sent), max(len(sent) - saved, 0) + 1)
    return Uptake("ignored", len(sent), len(sent))


def fills_template(template: str, text: str) -> bool:
    """Whether the text is the template, with a value in each of its blanks."""
    first, *pieces = _BLANK.split(template)
    if not text.startswith(first):
        return False
    position = len(first)
    for number, piece in enumerate(pieces, start=1):
        is_last = number == len(pieces)
        start = text.rfind(piece, position) if is_last else text.find(piece, position)
        if not 0 <= start - position <= _MAX_VALUE_LENGTH:
            return False
        position = start + len(piece)
    return position == len(text)


def _words_outside_blanks(text: str) -> list[str]:
    return words(_BLANK.sub(" ", text))


def _kept_words(suggested: list[str], sent: list[str]) -> list[str]:
    """The suggestion's words that the reply has in runs, or none if they are too few."""
    size = min(_MIN_RUN, len(suggested))
    if size < _MIN_RUN and sent[:size] != suggested:  # "Thanks" is in many a reply that owes nothing to it
        return []
    sent_runs = set(ngrams(sent, size))
    positions = set[int]()
    for start, run in enumerate(ngrams(suggested, size)):
        if run in sent_runs:
            positions.update(range(start, start + size))
    was_only_shortened = len(positions) >= len(sent)
    if was_only_shortened or len(positions) >= _MIN_KEPT_SHARE * len(suggested):
        return [suggested[position] for position in sorted(positions)]
    return []
