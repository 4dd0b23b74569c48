"""Rules that find spans of text, and the small text helpers that all of scrubbing shares.

The rules' patterns need lookarounds, and so a backtracking engine, which is slow. A prefilter therefore comes first:
one pass of RE2 tells which rules of a whole set could match. For most texts none could, which makes scrubbing fast.
"""

import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import re2
import regex

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.text.placeholders import PLACEHOLDER

SPACELESS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"  # a character of a script that has no spaces between words
UNIT = regex.compile(rf"\d+|{SPACELESS}|[[\p{{L}}\p{{M}}]--{SPACELESS}]+", regex.V1)
DIGIT = r"\p{Nd}"  # for hints, since RE2's \d, \w and \b know only ASCII

# These tables for `bytes.translate` turn every other byte into a space.
_ONLY_LETTERS = bytes(code if chr(code) in string.ascii_letters else ord(" ") for code in range(256))
_ONLY_DIGITS = bytes(code if chr(code) in string.digits else ord(" ") for code in range(256))


class Span(NamedTuple):
    """A part of a text, and the kind of value that it holds."""

    start: int
    stop: int
    kind: str


def in_reading_order(spans: Iterable[Span]) -> list[Span]:
    """Sort spans by their start. Of those that start together, the longest comes first."""
    return sorted(spans, key=lambda span: (span.start, -span.stop))


def units(text: str) -> list[str]:
    """The text's words, runs of digits and spaceless characters, in lower case, in no order, without placeholders."""
    if "[" in text:
        text = PLACEHOLDER.sub(" ", text)
    text = text.casefold().replace("’", "'")
    if not text.isascii():
        return UNIT.findall(text)
    encoded = text.encode()  # translating bytes is several times as fast as the pattern
    return encoded.translate(_ONLY_LETTERS).decode().split() + encoded.translate(_ONLY_DIGITS).decode().split()


def whole_text(dialogue: Dialogue) -> str:
    """All of a dialogue's turns and references as one text."""
    texts = [turn.text for turn in dialogue.turns]
    return "\n".join([*texts, *dialogue.references])


def find_all(part: str, text: str) -> Iterator[int]:
    """Every position at which `part` begins in the text."""
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + 1)


def any_of(phrases: str) -> str:
    """A pattern for whole phrases in any case, from a list such as "pin|security code"."""
    longest_first = sorted(phrases.split("|"), key=len, reverse=True)
    alternatives = "|".join(map(_escaped, longest_first))
    return rf"(?<!\w)(?i:{alternatives})(?![^\W\d])"


def _any_of_for_re2(phrases: str) -> str:
    """A pattern for RE2 that matches at least wherever `any_of` does."""
    alternatives = []
    for phrase in phrases.split("|"):
        boundary = r"\b" if phrase[0].isascii() else ""
        alternatives.append(boundary + _escaped(phrase))
    return f"(?i:{'|'.join(alternatives)})"


def _escaped(phrase: str) -> str:
    return phrase.replace(".", r"\.").replace("'", "['’]")


@dataclass(frozen=True)
class Rule:
    """A pattern for one kind of value. Its group `value` is the span, or else the whole match is."""

    kind: str
    pattern: str  # in which `<cue>` stands for any of the cues
    cues: str = ""  # phrases separated by `|`, one of which the text must have
    hint: str = ""  # a pattern for RE2 that the text must match. It too may hold `<cue>`

    @cached_property
    def _compiled(self) -> regex.Pattern[str]:
        return regex.compile(self.pattern.replace("<cue>", any_of(self.cues)))

    def conditions(self) -> list[str]:
        """Patterns for RE2, all of which match any text that the rule does."""
        if "<cue>" in self.hint:
            return [self.hint.replace("<cue>", _any_of_for_re2(self.cues))]
        conditions = []
        if self.cues:
            conditions.append(rf"{_any_of_for_re2(self.cues)}(?:[^A-Za-z]|$)")
        if self.hint:
            conditions.append(self.hint)
        return conditions

    def spans(self, text: str) -> Iterator[Span]:
        group = "value" if "value" in self._compiled.groupindex else 0
        return (Span(match.start(group), match.end(group), self.kind) for match in self._compiled.finditer(text))


class Rules:
    """A set of rules behind one prefilter."""

    def __init__(self, *rules: Rule) -> None:
        self._rules = rules
        self._conditions = list(dict.fromkeys(condition for rule in rules for condition in rule.conditions()))
        self._required = [set(map(self._conditions.index, rule.conditions())) for rule in rules]
        self._rules_to_try = lru_cache(4096)(self._rules_satisfied_by)

    def spans(self, text: str) -> list[Span]:
        """The spans of all the rules, in the order of the rules."""
        met = self._prefilter.Match(text.encode(errors="replace"))
        if not met:
            return []
        return [span for rule in self._rules_to_try(tuple(met)) for span in rule.spans(text)]

    def may_match(self, text: str) -> bool:
        """Run the prefilter alone. On a whole conversation, that mostly saves a look at each turn."""
        met = self._prefilter.Match(text.encode(errors="replace")) or ()
        return bool(self._rules_to_try(tuple(met)))

    @cached_property
    def _prefilter(self) -> re2.Set:
        prefilter = re2.Set.SearchSet()
        for condition in self._conditions:
            prefilter.Add(condition)
        prefilter.Compile()
        return prefilter

    def _rules_satisfied_by(self, met: tuple[int, ...]) -> list[Rule]:
        """`met` holds the indices of the conditions that a text meets."""
        return [rule for rule, required in zip(self._rules, self._required, strict=True) if required.issubset(met)]
