"""Patterns that are tried only where a quick look finds their cues. Most texts have none, which makes scrubbing fast.

The patterns need lookarounds and so a backtracking engine. The quick look is one pass of RE2 for a whole set of rules.
"""

import string
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import re2
import regex

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.text.placeholders import PLACEHOLDER

SPACELESS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
UNIT = regex.compile(rf"\d+|{SPACELESS}|[[\p{{L}}\p{{M}}]--{SPACELESS}]+", regex.V1)
DIGIT = r"\p{Nd}"  # as a hint. In RE2, \d, \w and \b know only ASCII
_ONLY_LETTERS, _ONLY_DIGITS = (
    bytes(code if chr(code) in kept else ord(" ") for code in range(256))
    for kept in (string.ascii_letters, string.digits)
)


class Span(NamedTuple):
    start: int
    stop: int
    kind: str


def units(text: str) -> list[str]:
    """Its words and figures in lower case, in no order, without placeholders."""
    text = (PLACEHOLDER.sub(" ", text) if "[" in text else text).casefold().replace("’", "'")
    if not text.isascii():
        return UNIT.findall(text)
    plain = text.encode()  # several times as fast as the pattern
    return plain.translate(_ONLY_LETTERS).decode().split() + plain.translate(_ONLY_DIGITS).decode().split()


def whole_text(dialogue: Dialogue) -> str:
    """To look at all its turns and references at once."""
    return "\n".join([*[turn.text for turn in dialogue.turns], *dialogue.references])


def places(part: str, text: str) -> Iterator[int]:
    """Wherever it begins."""
    start = -1
    while (start := text.find(part, start + 1)) >= 0:
        yield start


def any_of(phrases: str) -> str:
    """A pattern for whole phrases in any case, from a list such as "pin|security code"."""
    return rf"(?<!\w)(?i:{'|'.join(map(_literal, sorted(phrases.split('|'), key=len, reverse=True)))})(?![^\W\d])"


def _literal(phrase: str) -> str:
    return phrase.replace(".", r"\.").replace("'", "['’]")


def _any_start(phrases: str) -> str:
    """For RE2: it finds whatever `any_of` does."""
    edged = (rf"\b{_literal(phrase)}" if phrase[0].isascii() else _literal(phrase) for phrase in phrases.split("|"))
    return f"(?i:{'|'.join(edged)})"


@dataclass(frozen=True)
class Rule:
    kind: str
    shape: str  # `<cue>` stands for any of the cues. The group `value`, or else the whole match, is what is found
    cues: str = ""  # phrases, one of which the text must have
    hint: str = ""  # a pattern for RE2 that the text must have. It too may hold `<cue>`

    @cached_property
    def _pattern(self) -> regex.Pattern[str]:
        return regex.compile(self.shape.replace("<cue>", any_of(self.cues)))

    def needs(self) -> list[str]:
        """Patterns for RE2, all of which match wherever the shape does."""
        if "<cue>" in self.hint:
            return [self.hint.replace("<cue>", _any_start(self.cues))]
        cue = rf"{_any_start(self.cues)}(?:[^A-Za-z]|$)" if self.cues else ""
        return [need for need in (cue, self.hint) if need]

    def spans(self, text: str) -> Iterator[Span]:
        group = "value" if "value" in self._pattern.groupindex else 0
        return (Span(match.start(group), match.end(group), self.kind) for match in self._pattern.finditer(text))


class Rules:
    def __init__(self, *rules: Rule) -> None:
        self._rules = rules
        self._needs = list(dict.fromkeys(need for rule in rules for need in rule.needs()))
        self._places = [{self._needs.index(need) for need in rule.needs()} for rule in rules]
        self._called_for = lru_cache(4096)(self._choose)

    def spans(self, text: str) -> list[Span]:
        """In the order of the rules."""
        if not (met := self._look.Match(text.encode(errors="replace"))):
            return []
        return [span for rule in self._called_for(tuple(met)) for span in rule.spans(text)]

    def may_match(self, text: str) -> bool:
        """Asked of a whole conversation, it spares most of them a look at each turn."""
        return bool(self._called_for(tuple(self._look.Match(text.encode(errors="replace")) or ())))

    @cached_property
    def _look(self) -> re2.Set:
        look = re2.Set.SearchSet()
        for need in self._needs:
            look.Add(need)
        look.Compile()
        return look

    def _choose(self, met: tuple[int, ...]) -> list[Rule]:
        return [rule for rule, places in zip(self._rules, self._places, strict=True) if places.issubset(met)]
