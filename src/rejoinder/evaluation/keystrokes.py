"""How much typing completions save: a simulated agent types true replies, and takes the completions that are right.

Before each word the agent sees three completions. One is taken for as many whole words as it is right, case and
punctuation aside, if that is three words or the rest of the reply. Taking costs a keystroke. A paraphrase counts for
nothing, so the figure errs low.
"""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import regex

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.metrics import Estimate, ratio_over_cases
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import LONGEST, Request

Complete = Callable[[Dialogue, str], Sequence[str]]  # a case and what is typed -> texts that begin with what is typed

SHOWN = 3  # completions
MIN_TAKEN = 3  # words

# In a script without spaces each character is a word, together with its marks and the punctuation after it.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}][\p{{M}}\p{{P}}]*|[^ {_UNSPACED}]+")
_NOT_A_LETTER = re.compile(r"\W")


@dataclass(frozen=True)
class Typed:
    """What became of one reply."""

    keystrokes: int  # without completions
    saved: int
    waits: list[float]  # seconds, for each time that completions were asked for


@dataclass(frozen=True)
class Keystrokes:
    replies: int
    saved: dict[str, Estimate]  # percent: "system", and the floor "lookup" if the training data is at hand
    lead: Estimate | None  # over that floor, paired by reply
    median_wait_ms: float = field(compare=False)  # for the system's completions
    p90_wait_ms: float = field(compare=False)


class Words:
    """A text as it is typed: on one line, a word at a time."""

    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        self.spans = [found.span() for found in _WORD.finditer(self.text)]
        self.folded = [_NOT_A_LETTER.sub("", self.text[start:end].lower()) for start, end in self.spans]

    def between(self, first: int, stop: int) -> str:
        spans = self.spans[first:stop]
        return self.text[spans[0][0] : spans[-1][1]] if spans else ""


def type_reply(case: Dialogue, complete: Complete) -> Typed:
    """The case's first reference, as far as the longest prefix that can be completed."""
    reply, done, saved, waits = Words(case.references[0][:LONGEST]), 0, 0, []
    while done < len(reply.spans):
        began = time.perf_counter()
        offers = complete(case, reply.text[: reply.spans[done][0]])
        waits.append(time.perf_counter() - began)
        rest = reply.folded[done:]
        taken = max((_words_taken(Words(offer).folded[done:], rest) for offer in offers[:SHOWN]), default=0)
        if taken:
            saved += len(reply.between(done, done + taken)) - 1
        done += taken or 1
    return Typed(len(reply.text), saved, waits)


def _words_taken(offered: Sequence[str], true: Sequence[str]) -> int:
    right = 0
    while right < min(len(offered), len(true)) and offered[right] == true[right]:
        right += 1
    return right if right >= min(MIN_TAKEN, len(true)) else 0


def completions_of(responder: Responder, seed: int = 0, method: str = "default") -> Complete:
    def complete(case: Dialogue, prefix: str) -> list[str]:
        answer = next(responder.answer([case], Request(SHOWN, seed, method, always=True, prefix=prefix)))
        return [suggestion.text for suggestion in answer]

    return complete


def summarise_typing(cases: Sequence[Dialogue], ours: Sequence[Typed], floor: Sequence[Typed] = ()) -> Keystrokes:
    """`ours` and `floor` have an entry for each case."""

    def percent(saved: list[int]) -> Estimate:
        return ratio_over_cases([100 * each for each in saved], [each.keystrokes for each in ours], cases)

    saved, lead = {"system": percent([each.saved for each in ours])}, None
    if floor:
        saved["lookup"] = percent([each.saved for each in floor])
        lead = percent([own.saved - other.saved for own, other in zip(ours, floor, strict=True)])
    median, p90 = np.quantile([1000 * wait for each in ours for wait in each.waits] or [0.0], (0.5, 0.9)).tolist()
    return Keystrokes(len(cases), saved, lead, median, p90)
