"""Whether a reply asks, declines or does neither: the coarsest kinds of reply."""

from enum import IntEnum

import regex

from rejoinder.text.caching import cached_by_text
from rejoinder.text.words import words

_QUESTION = regex.compile(r"[?？؟]\W*$")
# These two are for English. In other languages, refusals are told apart by what follows them (training/codes.py).
_REASSURANCE = regex.compile(r"\b(no (problem|worries|trouble)|not a problem|why not|(don't|not to) (worry|mind))\b")
_REFUSAL = regex.compile(
    r"n't\b|\b(no|nope|nah|not|never|cannot|unable|impossible|sorry|afraid|unfortunately|sadly|regret\w*|decline)\b"
)


class Stance(IntEnum):
    STATES = 0
    DECLINES = 1
    ASKS = 2


@cached_by_text
def stance(text: str) -> Stance:
    if _QUESTION.search(text[-20:]):
        return Stance.ASKS
    refuses = _REFUSAL.search(_REASSURANCE.sub("", " ".join(words(text))))
    return Stance.DECLINES if refuses else Stance.STATES
