"""Cutting dialogues into stretches of tokens that fit the backbone."""

from array import array
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple
from zlib import crc32

import numpy as np

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn
from rejoinder.dialogues.spool import mapped
from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.recipes.settings import BackboneSettings


class Span(NamedTuple):
    """Where a reply stands among an example's tokens."""

    start: int
    stop: int
    number: int  # its place among all the replies of the corpus


@dataclass(frozen=True, slots=True)
class Example:
    """A stretch of a dialogue, and the replies to learn in it."""

    tokens: list[int]
    replies: list[Span]


class Examples:
    """Examples whose tokens are kept in a memory-mapped file. Their replies must be numbered in order."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self._token_ends = array("q", [0])
        self._reply_ends = array("q", [0])
        self._spans = array("H")  # the start and the stop of each reply in turn
        self._tokens = mapped(map(self._index, examples), np.int32)
        self.lengths = np.diff(self._token_ends)

    def _index(self, example: Example) -> list[int]:
        """Note where an example and its replies lie, and give its tokens to be stored."""
        self._token_ends.append(self._token_ends[-1] + len(example.tokens))
        self._reply_ends.append(self._reply_ends[-1] + len(example.replies))
        for span in example.replies:
            self._spans.extend((span.start, span.stop))
        return example.tokens

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> Example:
        tokens = self._tokens[self._token_ends[index] : self._token_ends[index + 1]].tolist()
        numbers = range(self._reply_ends[index], self._reply_ends[index + 1])
        return Example(tokens, [Span(self._spans[2 * n], self._spans[2 * n + 1], n) for n in numbers])

    @property
    def first_starts(self) -> np.ndarray:
        """Where each example's first reply begins."""
        return np.asarray(self._spans, np.int64)[2 * np.asarray(self._reply_ends[:-1])]

    def holding(self, number: int) -> tuple[list[int], Span]:
        """Give the tokens of the example that holds a reply, and the reply's place in them."""
        example = self[bisect(self._reply_ends, number) - 1]
        return example.tokens, example.replies[number - example.replies[0].number]


def make_examples(
    dialogues: Iterable[Dialogue], tokenizer: TurnTokenizer, limits: BackboneSettings
) -> Iterator[Example]:
    """Each reply is learned exactly once. One over `reply_tokens` is learned as far as that, with no end token."""
    numbers = count()
    return (example for dialogue in dialogues for example in _cut(dialogue, tokenizer, limits, numbers))


def is_packed(limits: BackboneSettings) -> bool:
    """Whether an example may hold several replies."""
    return limits.kind == "causal" and not limits.context_turns


def _cut(
    dialogue: Dialogue, tokenizer: TurnTokenizer, limits: BackboneSettings, numbers: Iterator[int]
) -> Iterator[Example]:
    """Lay the turns end to end, and give the stretches of that stream which hold each reply with its context."""
    stream: list[int] = []
    turn_starts: list[int] = []
    stretches: list[tuple[int, list[Span]]] = []  # where each begins in the stream, and its replies
    packed = is_packed(limits)
    for index, turn in enumerate(_fairly_sided(dialogue)):
        turn_starts.append(len(stream))
        stream += tokenizer.mark(turn.speaker)
        start = len(stream)
        stream += tokenizer.encode(turn.text)
        if index and turn.learn:
            fits_last_stretch = packed and stretches and start - stretches[-1][0] <= limits.context_tokens
            if not fits_last_stretch:
                stretches.append((_stretch_origin(turn_starts, start, limits), []))
            origin, spans = stretches[-1]
            stop = min(len(stream), start + limits.reply_tokens)
            spans.append(Span(start - origin + 1, stop - origin + 1, next(numbers)))  # + 1 for the start token
        if len(stream) - turn_starts[index] + len(tokenizer.marks.assistant) > limits.context_tokens:
            # Later replies read it shortened, as they do when answering. That fills their context, and hides the whole.
            turn_starts[index] = len(stream)
            stream += tokenizer.as_context(turn, limits.context_tokens)
    for origin, spans in stretches:
        yield Example([tokenizer.marks.start, *stream[origin : origin + spans[-1].stop - 1]], spans)


def _stretch_origin(turn_starts: list[int], reply_start: int, limits: BackboneSettings) -> int:
    """Give the place in the stream at which a stretch begins whose first reply is the last of these turns."""
    reply_index = len(turn_starts) - 1
    origin = turn_starts[max(reply_index - limits.context_turns, 0)] if limits.context_turns else 0
    if reply_start - origin <= limits.context_tokens:
        return origin
    # A causal model learns many replies in one pass, so a new stretch leaves half its room for later ones.
    wanted = limits.context_tokens // 2 if is_packed(limits) else limits.context_tokens
    origin = min(reply_start - wanted, turn_starts[reply_index - 1])  # the turn that is answered is still read whole
    return max(origin, reply_start - limits.context_tokens)


def _fairly_sided(dialogue: Dialogue) -> Sequence[Turn]:
    """Where both sides are learned, swap them in half the dialogues: the model only ever answers as the assistant."""
    turns = dialogue.turns
    both_learned = any(turn.learn and turn.speaker == USER for turn in turns)
    if both_learned and crc32("".join(turn.text for turn in turns).encode()) % 2:
        return [replace(turn, speaker=USER if turn.speaker == ASSISTANT else ASSISTANT) for turn in turns]
    return turns
