"""Cutting dialogues into stretches of tokens that fit the backbone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple
from zlib import crc32

from rejoinder.corpus.dialogue import ASSISTANT, USER, Dialogue, Turn
from rejoinder.corpus.tokens import TurnTokenizer
from rejoinder.recipes.settings import BackboneSettings


class Span(NamedTuple):
    start: int
    stop: int
    number: int  # among all the replies of the corpus


@dataclass(frozen=True, slots=True)
class Example:
    tokens: list[int]
    replies: list[Span]


def make_examples(dialogues: Sequence[Dialogue], tokenizer: TurnTokenizer, limits: BackboneSettings) -> list[Example]:
    """Each reply is learned exactly once. One over `reply_tokens` is learned as far as that, with no end token."""
    numbers = count()
    return [example for dialogue in dialogues for example in _cut(dialogue, tokenizer, limits, numbers)]


def _cut(
    dialogue: Dialogue, tokenizer: TurnTokenizer, limits: BackboneSettings, numbers: Iterator[int]
) -> Iterator[Example]:
    stream: list[int] = []
    turn_starts: list[int] = []
    stretches: list[tuple[int, list[Span]]] = []
    # A causal model learns many replies in one pass, so a new stretch leaves half its room for later ones.
    packed = limits.kind == "causal" and not limits.context_turns
    lead = limits.context_tokens // 2 if packed else limits.context_tokens
    for index, turn in enumerate(_fairly_sided(dialogue)):
        turn_starts.append(len(stream))
        stream += tokenizer.mark(turn.speaker)
        start = len(stream)
        stream += tokenizer.encode(turn.text)
        if not (index and turn.learn):
            continue
        if not (packed and stretches and start - stretches[-1][0] <= limits.context_tokens):
            oldest = turn_starts[max(index - limits.context_turns, 0)] if limits.context_turns else 0
            stretches.append((oldest if start - oldest <= limits.context_tokens else start - lead, []))
        origin, spans = stretches[-1]
        stop = min(len(stream), start + limits.reply_tokens)
        spans.append(Span(start - origin + 1, stop - origin + 1, next(numbers)))  # + 1 for the start token
    for origin, spans in stretches:
        yield Example([tokenizer.marks.start, *stream[origin : origin + spans[-1].stop - 1]], spans)


def _fairly_sided(dialogue: Dialogue) -> Sequence[Turn]:
    """Where both sides are learned, swap them in half the dialogues: the model only ever answers as the assistant."""
    turns = dialogue.turns
    both_learned = any(turn.learn and turn.speaker == USER for turn in turns)
    if both_learned and crc32("".join(turn.text for turn in turns).encode()) % 2:
        return [replace(turn, speaker=USER if turn.speaker == ASSISTANT else ASSISTANT) for turn in turns]
    return turns
