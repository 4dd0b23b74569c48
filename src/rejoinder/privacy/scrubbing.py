"""Replacing a conversation's private values with placeholders."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rejoinder.dialogues.customers import essence
from rejoinder.dialogues.dialogue import ASSISTANT, Dialogue, Turn
from rejoinder.privacy.names import Names, Person, may_have_titles, participants, titled_spans
from rejoinder.privacy.patterns import private_spans
from rejoinder.privacy.rules import Span
from rejoinder.text.placeholders import NAME, PERSONAL, PLACEHOLDER, placeholder

Finder = Callable[[Turn], list[Span]]
_NEAR = 120  # characters


class Found(NamedTuple):
    kind: str
    value: str
    side: str  # that it came from
    turn: int
    before: str  # the words around it in its turn
    after: str


class KeepList:
    """The team's own facts, which may be learned."""

    def __init__(self, entries: Sequence[str] = ()) -> None:
        self._essences = set(map(essence, entries))
        longest_first = sorted(filter(None, map(str.strip, entries)), key=len, reverse=True)
        literal = "|".join(re.escape(entry) for entry in longest_first)
        self._pattern = re.compile(rf"(?<![A-Za-z\d])(?:{literal})(?![A-Za-z\d])", re.IGNORECASE) if literal else None

    def lists(self, value: str) -> bool:
        return bool(self._essences) and essence(value) in self._essences

    def unprotected(self, text: str, spans: Iterable[Span]) -> Iterator[Span]:
        """In order and without overlaps. A placeholder is left as it is."""
        safe = bytearray(len(text))
        for pattern in filter(None, (PLACEHOLDER, self._pattern)):
            for match in pattern.finditer(text):
                safe[match.start() : match.end()] = b"\1" * len(match[0])
        position = 0
        for span in sorted(spans, key=lambda span: (span.start, -span.stop)):
            if span.start >= position:
                position = span.stop
                if not self.lists(text[span.start : span.stop]) and not all(safe[span.start : span.stop]):
                    yield span


class Scrubbed:
    """A conversation whose turns have sides, and what has been taken out of it. References count as further replies."""

    def __init__(
        self,
        dialogue: Dialogue,
        keep: KeepList,
        people: Sequence[Person] | None = None,
        everyday: Collection[str] = (),
        others: Mapping[str, str] | None = None,
    ) -> None:
        """`people` are its participants, if they are known already. `others` is as for `Names`."""
        self.dialogue = replace(dialogue, original=dialogue)
        self.found = list[Found]()
        self.people = participants(with_references(dialogue)) if people is None else people
        self._sides = {part.casefold(): each.side for each in reversed(self.people) for part in each.name.split()}
        self._origins: dict[str, str] = {}
        names = Names({**(others or {}), **dict.fromkeys(self._sides, NAME)}, everyday)
        spans = list[list[Span]]()
        asked = ""
        has_titles = may_have_titles(dialogue)
        for index, turn in enumerate(turns := with_references(dialogue).turns):
            spans.append(private_spans(turn.text, asked) + names.spans(turn.text))
            if has_titles:
                spans[-1] += titled_spans(turn.text)
            asked = turn.text if index < len(dialogue.turns) else asked
        self._replace(turns, spans, keep)

    def hide(self, find: Finder, keep: KeepList) -> None:
        turns = with_references(self.dialogue).turns
        self._replace(turns, list(map(find, turns)), keep)

    def _replace(self, turns: Sequence[Turn], spans: Sequence[list[Span]], keep: KeepList) -> None:
        if any(spans):
            hidden = [
                self._hidden(index, turn, spans[index], keep) if spans[index] else turn
                for index, turn in enumerate(turns)
            ]
            count = len(self.dialogue.turns)
            references = tuple(turn.text for turn in hidden[count:])
            self.dialogue = replace(self.dialogue, turns=tuple(hidden[:count]), references=references)

    def _hidden(self, index: int, turn: Turn, spans: list[Span], keep: KeepList) -> Turn:
        text = turn.text
        pieces = []
        position = 0
        for start, stop, kind in keep.unprotected(text, spans):
            value = text[start:stop]
            side = turn.speaker if kind == PERSONAL else self._origin(value, kind, turn.speaker)
            self.found.append(
                Found(kind, value, side, index, text[max(start - _NEAR, 0) : start], text[stop : stop + _NEAR])
            )
            pieces += [text[position:start], placeholder(kind, theirs=side != turn.speaker)]
            position = stop
        return Turn(turn.speaker, "".join([*pieces, text[position:]]), turn.learn)

    def _origin(self, value: str, kind: str, speaker: str) -> str:
        """A name is its bearer's, and any other value belongs to the side that first gave it."""
        bearer = self._sides.get(re.split(r"[ -]", value)[0].casefold()) if kind == NAME else None
        return bearer or self._origins.setdefault(essence(value), speaker)


def with_references(dialogue: Dialogue) -> Dialogue:
    if not dialogue.references:
        return dialogue
    return replace(dialogue, turns=(*dialogue.turns, *(Turn(ASSISTANT, text) for text in dialogue.references)))
