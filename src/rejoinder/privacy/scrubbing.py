"""Replacing a conversation's private values with placeholders."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rejoinder.dialogues.customers import canonical_value
from rejoinder.dialogues.dialogue import ASSISTANT, Dialogue, Turn
from rejoinder.privacy.names import NameFinder, Person, may_have_titles, participants, titled_spans
from rejoinder.privacy.patterns import private_spans
from rejoinder.privacy.rules import Span, in_reading_order
from rejoinder.text.placeholders import NAME, PERSONAL, PLACEHOLDER, placeholder

_CONTEXT_LENGTH = 120  # characters that are kept on each side of a hidden value


class HiddenValue(NamedTuple):
    """A value that a placeholder has replaced."""

    kind: str
    value: str
    side: str  # that the value came from
    turn: int  # the index of its turn
    before: str  # the text on each side of it in that turn
    after: str


class KeepList:
    """The team's own facts, such as its phone number, which are not hidden and so may be learned."""

    def __init__(self, entries: Sequence[str] = ()) -> None:
        self._canonical_values = set(map(canonical_value, entries))
        self._protected_patterns = [PLACEHOLDER]
        literals = [entry.strip() for entry in entries if entry.strip()]
        if literals:
            alternatives = "|".join(map(re.escape, sorted(literals, key=len, reverse=True)))
            self._protected_patterns.append(re.compile(rf"(?<![A-Za-z\d])(?:{alternatives})(?![A-Za-z\d])", re.I))

    def has(self, value: str) -> bool:
        """Whether the value is on the list, however it is spelled."""
        return bool(self._canonical_values) and canonical_value(value) in self._canonical_values

    def unprotected(self, text: str, spans: Iterable[Span]) -> Iterator[Span]:
        """The spans that are to be hidden, in order and without overlaps. Entries and placeholders are left alone."""
        is_protected = bytearray(len(text))
        for pattern in self._protected_patterns:
            for match in pattern.finditer(text):
                is_protected[match.start() : match.end()] = b"\1" * len(match[0])
        position = 0
        for span in in_reading_order(spans):
            if span.start < position:
                continue
            position = span.stop
            if not self.has(text[span.start : span.stop]) and not all(is_protected[span.start : span.stop]):
                yield span


class ScrubbedDialogue:
    """A conversation with placeholders for its private values, and the values that were `found`.

    Its turns must have sides. References count as further replies.
    """

    def __init__(
        self,
        dialogue: Dialogue,
        keep: KeepList,
        people: Sequence[Person] | None = None,
        everyday: Collection[str] = (),
        other_names: Mapping[str, str] | None = None,
    ) -> None:
        """`people` are the participants, if they are known already.

        `other_names` maps parts of names from other conversations to their kinds, and `everyday` holds the parts that
        are also ordinary words, as for `NameFinder`.
        """
        extended = with_references(dialogue)
        self.dialogue = replace(dialogue, original=dialogue)
        self.found: list[HiddenValue] = []
        self.people = participants(extended) if people is None else people
        self._side_by_name: dict[str, str] = {}
        for person in reversed(self.people):  # so that the first bearer of a name keeps it
            for part in person.name.split():
                self._side_by_name[part.casefold()] = person.side
        self._side_by_value: dict[str, str] = {}

        names = NameFinder({**(other_names or {}), **dict.fromkeys(self._side_by_name, NAME)}, everyday)
        has_titles = may_have_titles(dialogue)
        spans_by_turn = []
        previous_text = ""
        for index, turn in enumerate(extended.turns):
            spans = private_spans(turn.text, previous_text) + names.spans(turn.text)
            if has_titles:
                spans += titled_spans(turn.text)
            spans_by_turn.append(spans)
            if index < len(dialogue.turns):  # every reference answers the last turn
                previous_text = turn.text
        self._replace_spans(extended.turns, spans_by_turn, keep)

    def hide(self, find: Callable[[Turn], list[Span]], keep: KeepList) -> None:
        """Also hide the spans that `find` gives for each turn."""
        turns = with_references(self.dialogue).turns
        self._replace_spans(turns, [find(turn) for turn in turns], keep)

    def _replace_spans(self, turns: Sequence[Turn], spans_by_turn: Sequence[list[Span]], keep: KeepList) -> None:
        if not any(spans_by_turn):
            return
        scrubbed = list(turns)
        for index, spans in enumerate(spans_by_turn):
            if spans:
                scrubbed[index] = self._with_placeholders(index, turns[index], spans, keep)
        turn_count = len(self.dialogue.turns)
        references = tuple(turn.text for turn in scrubbed[turn_count:])
        self.dialogue = replace(self.dialogue, turns=tuple(scrubbed[:turn_count]), references=references)

    def _with_placeholders(self, index: int, turn: Turn, spans: list[Span], keep: KeepList) -> Turn:
        text = turn.text
        pieces = []
        position = 0
        for start, stop, kind in keep.unprotected(text, spans):
            value = text[start:stop]
            side = self._origin(value, kind, turn.speaker)
            before = text[max(start - _CONTEXT_LENGTH, 0) : start]
            after = text[stop : stop + _CONTEXT_LENGTH]
            self.found.append(HiddenValue(kind, value, side, index, before, after))
            pieces += [text[position:start], placeholder(kind, theirs=side != turn.speaker)]
            position = stop
        pieces.append(text[position:])
        return Turn(turn.speaker, "".join(pieces), turn.learn)

    def _origin(self, value: str, kind: str, speaker: str) -> str:
        """A personal fact is its speaker's, a name is its bearer's, and any other value is the first giver's."""
        if kind == PERSONAL:
            return speaker
        if kind == NAME:
            first_part = re.split(r"[ -]", value)[0].casefold()
            if bearer := self._side_by_name.get(first_part):
                return bearer
        return self._side_by_value.setdefault(canonical_value(value), speaker)


def with_references(dialogue: Dialogue) -> Dialogue:
    """The dialogue with its references as further turns of the assistant."""
    if not dialogue.references:
        return dialogue
    references = tuple(Turn(ASSISTANT, text) for text in dialogue.references)
    return replace(dialogue, turns=(*dialogue.turns, *references))
