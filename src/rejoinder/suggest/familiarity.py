"""How far a conversation is from those that a model learned, by the words that it has not met."""

import math
from collections.abc import Collection, Sequence

from rejoinder.dialogues.dialogue import Turn
from rejoinder.privacy.lexicon import units

_STRANGE_RATE = 0.45  # of unknown words in a turn about something else
_EARLIER_TURNS, _EARLIER_WEIGHT, _EARLIER_LIMIT = 2, 0.25, 8.0


def unknown_words(text: str, known: Collection[str]) -> list[bool]:
    return [unit not in known for unit in units(text) if not unit.isdecimal()]


def strangeness(turns: Sequence[Turn], known: Collection[str], unknown_rate: float) -> float:
    """The log-odds that the last turn is about something else. Familiar turns before it excuse an odd word or two."""
    strange_rate = max(_STRANGE_RATE, (1 + unknown_rate) / 3)
    evidence = {True: math.log(strange_rate / unknown_rate), False: math.log((1 - strange_rate) / (1 - unknown_rate))}
    *earlier, last = (
        sum(evidence[unknown] for unknown in unknown_words(turn.text, known)) for turn in turns[-1 - _EARLIER_TURNS :]
    )
    return last + _EARLIER_WEIGHT * min(max(sum(earlier), -_EARLIER_LIMIT), _EARLIER_LIMIT)
