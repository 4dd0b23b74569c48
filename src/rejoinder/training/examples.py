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
    start: int
    stop: int
    number: int  # among all the replies of the corpus


@dataclass(frozen=True, slots=True)
class Example:
    tokens: list[int]
    replies: list[Span]


class Examples:
    """Tokenised once, into a memory-mapped file. Their replies must be numbered in order."""

    def __init__(self, examples: Iterable[Example]) -> None:
        token_ends, reply_ends, spans = array("q", [0]), array("q", [0]), array("H")

        def tokens_of(example: Example) -> list[int]:
            token_ends.append(token_ends[-1] + len(example.tokens))
            reply_ends.append(reply_ends[-1] + len(example.replies))
            spans.extend(end for span in example.replies for end in (span.start, span.stop))
            return example.tokens

        self._tokens = mapped(map(tokens_of, examples), np.int32)
        self._token_ends, self._reply_ends, self._spans = token_ends, reply_ends, spans
        self.lengths = np.diff(token_ends)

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
        """The tokens of a reply's example, and its place in them."""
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
    stream: list[int] = []
    turn_starts: list[int] = []
    stretches: list[tuple[int, list[Span]]] = []
    # A causal model learns many replies in one pass, so a new stretch leaves half its room for later ones.
    packed = is_packed(limits)
    lead = limits.context_tokens // 2 if packed else limits.context_tokens
    for index, turn in enumerate(_fairly_sided(dialogue)):
        turn_starts.append(len(stream))
        stream += tokenizer.mark(turn.speaker)
        start = len(stream)
        stream += tokenizer.encode(turn.text)
        if index and turn.learn:
            if not (packed and stretches and start - stretches[-1][0] <= limits.context_tokens):
                oldest = turn_starts[max(index - limits.context_turns, 0)] if limits.context_turns else 0
                if start - oldest > limits.context_tokens:  # the turn that is answered is still read whole
                    oldest = max(min(start - lead, turn_starts[index - 1]), start - limits.context_tokens)
                stretches.append((oldest, []))
            origin, spans = stretches[-1]
            stop = min(len(stream), start + limits.reply_tokens)
            spans.append(Span(start - origin + 1, stop - origin + 1, next(numbers)))  # + 1 for the start token
        if len(stream) - turn_starts[index] + len(tokenizer.marks.assistant) > limits.context_tokens:
            # Later replies read it shortened, as they do when answering. That fills their context, and hides the whole.
            turn_starts[index] = len(stream)
            stream += tokenizer.as_context(turn, limits.context_tokens)
    for origin, spans in stretches:
        yield Example([tokenizer.marks.start, *stream[origin : origin + spans[-1].stop - 1]], spans)


def _fairly_sided(dialogue: Dialogue) -> Sequence[Turn]:
    """Where both sides are learned, swap them in half the dialogues: the model only ever answers as the assistant."""
    turns = dialogue.turns
    both_learned = any(turn.learn and turn.speaker == USER for turn in turns)
    if both_learned and crc32("".join(turn.text for turn in turns).encode()) % 2:
        return [replace(turn, speaker=USER if turn.speaker == ASSISTANT else ASSISTANT) for turn in turns]
    return turns
