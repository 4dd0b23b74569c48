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
from rejoinder.evaluation.bootstrap import Estimate, Measure, paired
from rejoinder.evaluation.cases import conversation_numbers
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import LONGEST, Request

Complete = Callable[[Dialogue, str], Sequence[str]]  # from a case and what is typed to texts that begin with it

SHOWN_COMPLETIONS = 3
MIN_WORDS_TAKEN = 3

# In a script without spaces each character is a word, together with its marks and the punctuation after it.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}][\p{{M}}\p{{P}}]*|[^ {_UNSPACED}]+")
_NOT_A_LETTER = re.compile(r"\W")


@dataclass(frozen=True)
class TypedReply:
    keystrokes: int  # that it would take without completions
    saved: int
    waits: list[float]  # seconds, for each time that completions were asked for


@dataclass(frozen=True)
class Keystrokes:
    replies: int
    saved: dict[str, Estimate]  # percent: "system", and the baseline "lookup" if the training data is at hand
    lead: Estimate | None  # over that baseline, paired by reply
    median_wait_ms: float = field(compare=False)  # for the system's completions
    p90_wait_ms: float = field(compare=False)


class Words:
    """A text as it is typed: on one line, a word at a time."""

    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        self.spans = [match.span() for match in _WORD.finditer(self.text)]
        self.folded = [_NOT_A_LETTER.sub("", self.text[start:end].lower()) for start, end in self.spans]

    def between(self, first: int, stop: int) -> str:
        """The text from the word at `first` up to the one at `stop`, which is not included."""
        spans = self.spans[first:stop]
        return self.text[spans[0][0] : spans[-1][1]] if spans else ""


def type_reply(case: Dialogue, complete: Complete) -> TypedReply:
    """Type the case's first reference, as far as the longest prefix that can be completed."""
    reply = Words(case.references[0][:LONGEST])
    words_done = 0
    saved = 0
    waits = []
    while words_done < len(reply.spans):
        prefix = reply.text[: reply.spans[words_done][0]]
        began = time.perf_counter()
        completions = complete(case, prefix)
        waits.append(time.perf_counter() - began)
        offers = [Words(completion).folded[words_done:] for completion in completions[:SHOWN_COMPLETIONS]]
        taken = max((_words_taken(offer, reply.folded[words_done:]) for offer in offers), default=0)
        if taken:
            saved += len(reply.between(words_done, words_done + taken)) - 1
            words_done += taken
        else:
            words_done += 1
    return TypedReply(len(reply.text), saved, waits)


def _words_taken(offered: Sequence[str], true: Sequence[str]) -> int:
    right = 0
    while right < min(len(offered), len(true)) and offered[right] == true[right]:
        right += 1
    return right if right >= min(MIN_WORDS_TAKEN, len(true)) else 0


def completions_of(responder: Responder, seed: int = 0, method: str = "default") -> Complete:
    def complete(case: Dialogue, prefix: str) -> list[str]:
        request = Request(SHOWN_COMPLETIONS, seed, method, always=True, prefix=prefix)
        return [suggestion.text for suggestion in next(responder.answer([case], request))]

    return complete


def summarise_typing(
    cases: Sequence[Dialogue], by_system: Sequence[TypedReply], by_lookup: Sequence[TypedReply] = ()
) -> Keystrokes:
    """`by_system` has an entry for each case, and so has `by_lookup` if it is given."""
    conversations = conversation_numbers(cases)

    def percent_saved(replies: Sequence[TypedReply]) -> Measure:
        measure = Measure.ratio([100 * reply.saved for reply in replies], [reply.keystrokes for reply in replies])
        return measure.clustered(conversations)

    saved = {"system": percent_saved(by_system).estimate()}
    lead = None
    if by_lookup:
        saved["lookup"] = percent_saved(by_lookup).estimate()
        lead = paired(percent_saved(by_system), percent_saved(by_lookup)).lead
    waits_ms = [1000 * wait for reply in by_system for wait in reply.waits]
    median, p90 = np.quantile(waits_ms or [0.0], (0.5, 0.9)).tolist()
    return Keystrokes(len(cases), saved, lead, median, p90)
