"""Replacing a conversation's private values with placeholders, and filling those of a reply from it again."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rejoinder.corpus.dialogue import USER, Dialogue, Turn
from rejoinder.corpus.privacy.patterns import Span, private_spans
from rejoinder.corpus.privacy.people import TITLE, Names, name_parts, participants
from rejoinder.corpus.privacy.placeholders import AMOUNT, CARD, KEY, NAME, NOUN, NUMBER, PLACEHOLDER, blank, placeholder

Finder = Callable[[str, str], list[Span]]  # from a turn's text and the one before
_NATIONAL_DIGITS = 9
_CUE_CHARACTERS = 40
_EMPTY_WORDS = set("a an the my your is was it s i you we and for of yes sure ok number no id please have".split())
_CONTACTED = re.compile(r"(?i)\b(?:e-?mailed|wrote to|called|rang|phoned|tried) $")  # what follows is not their own


class Found(NamedTuple):
    kind: str
    value: str
    side: str  # that it came from
    lead: str  # the words before it, or the question that it answers


def essence(value: str) -> str:
    """Equal for two spellings of one value, such as a phone number with and without its country."""
    plain = re.sub(r"[\W_]", "", value.casefold())
    return plain[-_NATIONAL_DIGITS:] if plain.isdecimal() and len(plain) <= 13 else plain


def _cues(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]+|[$€£¥]", PLACEHOLDER.sub("", text).casefold())) - _EMPTY_WORDS


class KeepList:
    """The team's own facts, which may be learned."""

    def __init__(self, entries: Sequence[str] = ()) -> None:
        self._essences = set(map(essence, entries))
        longest_first = sorted(filter(None, map(str.strip, entries)), key=len, reverse=True)
        literal = "|".join(re.escape(entry) for entry in longest_first)
        self._pattern = re.compile(rf"(?<![A-Za-z\d])(?:{literal})(?![A-Za-z\d])", re.IGNORECASE) if literal else None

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
                if (
                    not all(safe[span.start : span.stop])
                    and essence(text[span.start : span.stop]) not in self._essences
                ):
                    yield span


class Scrubbed:
    """A conversation whose turns have sides, and what has been taken out of it."""

    def __init__(
        self, dialogue: Dialogue, keep: KeepList, team: Collection[str] = (), everyday: Collection[str] = ()
    ) -> None:
        """`team` holds parts of the names of the replying side, in lower case, which are hidden wherever they occur."""
        self.dialogue, self.found = replace(dialogue, original=dialogue), list[Found]()
        self.people = participants(dialogue)
        self._sides = {part.casefold(): side for name, side in reversed(self.people) for part in name.split()}
        self._origins: dict[str, str] = {}
        names = Names(self._sides, team, everyday)
        self.hide(lambda text, before: [*private_spans(text, before), *names.spans(text)], keep)

    def hide(self, find: Finder, keep: KeepList) -> None:
        turns = self.dialogue.turns
        befores = ["", *(turn.text for turn in turns)]
        hidden = (
            self._hidden(turn, find(turn.text, text), text, keep) for turn, text in zip(turns, befores, strict=False)
        )
        self.dialogue = replace(self.dialogue, turns=tuple(hidden))

    def _hidden(self, turn: Turn, spans: list[Span], before: str, keep: KeepList) -> Turn:
        pieces, position = [], 0
        for start, stop, kind in keep.unprotected(turn.text, spans) if spans else ():
            value, lead = turn.text[start:stop], turn.text[max(start - _CUE_CHARACTERS, 0) : start]
            owner = self._sides.get(re.split(r"[ -]", value)[0].casefold()) if kind == NAME else None
            side = owner or self._origins.setdefault(essence(value), turn.speaker)
            self.found.append(Found(kind, value, side, lead if _cues(lead) else before[-3 * _CUE_CHARACTERS :]))
            pieces += [turn.text[position:start], placeholder(kind, theirs=side != turn.speaker)]
            position = stop
        return Turn(turn.speaker, "".join([*pieces, turn.text[position:]]), turn.learn)

    def fill(self, reply: str) -> str:
        """A placeholder for the other side's value gets it if they gave just one that fits. Any other is a blank."""

        def value_of(match: re.Match[str]) -> str:
            (theirs, kind), before = match.groups(), reply[: match.start()]
            values = [] if not theirs else self._ways_to_address(before) if kind == NAME else self._given(kind, before)
            return values[0] if len(values) == 1 else blank(kind)

        return PLACEHOLDER.sub(value_of, reply)

    def _given(self, kind: str, before: str) -> list[str]:
        """A number or a noun could be anything, so it must have come with a word that the reply also has before it."""
        given = [found for found in self.found if found.kind == kind and found.side == USER and kind not in (KEY, CARD)]
        if kind in (NUMBER, NOUN, AMOUNT):
            given = [found for found in given if _cues(found.lead) & _cues(before[-_CUE_CHARACTERS // 2 :])]
        return list(
            {essence(found.value): found.value for found in given if not _CONTACTED.search(found.lead)}.values()
        )

    def _ways_to_address(self, before: str) -> list[str]:
        """By first name, or after a title by surname. Nothing unless the other side is one person."""
        names = [name_parts(name) for name, side in self.people if side == USER]
        fullest = max(names, key=len, default=[])
        if any(not {part.casefold() for part in name} <= {part.casefold() for part in fullest} for name in names):
            return []
        chosen = fullest[1:][-1:] if re.search(rf"{TITLE}$", before) else fullest[:1]
        return [part.capitalize() if part.islower() or part.isupper() else part for part in chosen]
