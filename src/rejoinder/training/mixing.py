"""A balanced mix of public corpora, as the starter model learns it."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn
from rejoinder.dialogues.speakers import EVERYONE, take_sides
from rejoinder.suggest.offence import Offence
from rejoinder.text.words import detokenise

_STRETCH_TURNS = 4, 10  # fewest and most
_LONGEST_TURN = 40  # words
_USES_OF_A_TEMPLATE, _TEMPLATED_SHARE = 20, 0.2
_UNUSABLE = re.compile(r"[\[\]{}<>*]|__|https?:|www\.|\w@\w")  # placeholders, stage directions and addresses
_NEEDS_CAPITAL = re.compile(r"(?:^|(?<=[.!?] ))[a-z]|\bi\b(?![.-]\w)")


def balanced_mix(corpora: Sequence[Sequence[Dialogue]], words_each: int, seed: int) -> list[Dialogue]:
    """About equally many words of each corpus, in short stretches, since people ask for replies in mid-conversation."""
    shuffler, mix = random.Random(seed), list[Dialogue]()
    for corpus in corpora:
        stretches = (part for dialogue in shuffler.sample(corpus, len(corpus)) for part in _cut(dialogue, shuffler))
        words = 0
        while words < words_each and (texts := next(stretches, None)):
            words += sum(len(text.split()) for text in texts)
            mix.append(Dialogue(tuple(Turn((USER, ASSISTANT)[i % 2], text) for i, text in enumerate(texts))))
    shuffler.shuffle(mix)
    return mix


def is_templated(corpus: Sequence[Dialogue]) -> bool:
    """Much of its text is in turns that recur word for word."""
    uses = Counter(turn.text for dialogue in corpus for turn in dialogue.turns)
    templated = sum(len(text) * count for text, count in uses.items() if count >= _USES_OF_A_TEMPLATE)
    return templated > _TEMPLATED_SHARE * sum(len(text) * count for text, count in uses.items())


def _cut(dialogue: Dialogue, shuffler: random.Random) -> Iterator[list[str]]:
    """Stretches without a turn that is offensive, very long or not plain speech."""
    offence = Offence(polite=True, blocked=())

    def is_usable(text: str) -> bool:
        return len(text.split()) <= _LONGEST_TURN and not _UNUSABLE.search(text) and not offence.found_in(text)

    texts = (_as_typed(turn.text) for turn in take_sides(dialogue, [EVERYONE]).turns)
    for left in (list(run) for usable, run in groupby(texts, key=is_usable) if usable):
        while len(left) >= _STRETCH_TURNS[0]:
            size = shuffler.randint(*_STRETCH_TURNS)
            yield left[:size]
            left = left[size:]


def _as_typed(text: str) -> str:
    """Some corpora are in lower case, with spaces around punctuation."""
    return _NEEDS_CAPITAL.sub(lambda match: match[0].upper(), detokenise(text))
