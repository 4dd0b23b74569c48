"""The words that are common enough in a corpus to be nobody's secret. Whatever is rarer is hidden before training."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import regex
from pydantic import BaseModel

from rejoinder.dialogues.customers import FOR_A_NOUN, FOR_A_WORD, Customers
from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.privacy.names import starts_sentence
from rejoinder.privacy.rules import SPACELESS, UNIT, Span, units, whole_text
from rejoinder.privacy.specifics import DATE_NAMES, standing_phrases
from rejoinder.text.caching import cached_by_text
from rejoinder.text.placeholders import AMOUNT, NOUN, WORD

_SPACELESS_PAIR = regex.compile(rf"{SPACELESS}{{2}}")
_CAPITALISED = r"\p{Lu}(?:['’]\p{Lu})?\p{Ll}[\p{L}\p{M}]{0,40}+"
# The first lookahead is for speed, and the second passes over the many single words that begin a sentence.
_CAPITALISED_RUN = regex.compile(
    rf"(?=\p{{Lu}})(?<![\p{{L}}\p{{M}}])(?!(?<=^|\n|[!?] |\p{{Ll}}{{4}}\. )\p{{L}}++(?![ -]\p{{Lu}}|['’]\p{{Lu}}))"
    rf"{_CAPITALISED}(?:[ -]{_CAPITALISED})*+"
)
_MAX_NOUN_WORDS = 4  # a longer run is just text in title case
_TITLES = {"Mr", "Mrs", "Ms", "Miss", "Dr", "Doctor", "Professor"}
_FEW_WORDS = 20  # for more, it is quicker to split a text than to look for each
_LARGE_NUMBER = regex.compile(r"\d{3,}")


class Lexicon(BaseModel):
    """What enough customers' conversations share."""

    words: list[str] = []
    nouns: list[str] = []  # capitalised, such as products and places
    standing: list[str] = []  # figures and links that the team always gives, such as "within 30 days"

    @classmethod
    def compile(cls, dialogues: Sequence[Dialogue]) -> Self:
        customers = Customers(dialogues)
        return cls(
            words=sorted(customers.common(lambda dialogue: _words(whole_text(dialogue)), FOR_A_WORD)),
            nouns=sorted(customers.common(_nouns, FOR_A_NOUN)),
            standing=standing_phrases(customers),
        )

    def including(self, other: "Lexicon") -> "Lexicon":
        """The union of two lexicons. Their customers may be the same, and so are not added up."""
        return Lexicon(
            words=sorted({*self.words, *other.words}),
            nouns=sorted({*self.nouns, *other.nouns}),
            standing=sorted({*self.standing, *other.standing}),
        )

    @cached_property
    def known(self) -> frozenset[str]:
        """The words, as a set."""
        return frozenset(self.words)

    @cached_property
    def _known_nouns(self) -> frozenset[str]:
        return frozenset(self.nouns)

    def unknown(self, text: str) -> set[str]:
        """The text's words that the lexicon lacks."""
        return set(_words(text)) - self.known

    def rare_nouns(self, text: str) -> list[Span]:
        return [span for span in _noun_spans(text) if text[span.start : span.stop] not in self._known_nouns]

    def rare_values(self, text: str) -> list[Span]:
        """Rare nouns and large figures. A reply may want to repeat them, so incoming conversations hide them too."""
        spans = self.rare_nouns(text)
        for match in _LARGE_NUMBER.finditer(text):
            if match[0] not in self.known:
                spans.append(Span(match.start(), match.end(), AMOUNT))
        return spans


def unknown_spans(text: str, unknown: set[str]) -> list[Span]:
    """The text's words and large figures that are among the `unknown` ones of its conversation.

    Where there are no spaces, a character is also unknown if it is unknown beside each of its neighbours.
    """
    if not _has_any(text, unknown):
        return []
    lone_positions = _only_in_unknown_pairs(text, unknown)
    spans = []
    for match in UNIT.finditer(text):
        unit = match[0]
        if unit.casefold() not in unknown and match.start() not in lone_positions:
            continue
        if not unit.isdecimal():
            spans.append(Span(match.start(), match.end(), WORD))
        elif _LARGE_NUMBER.match(unit):
            spans.append(Span(match.start(), match.end(), AMOUNT))
    return spans


def _has_any(text: str, words: set[str]) -> bool:
    if not words:
        return False
    if len(words) <= _FEW_WORDS:
        folded = text.casefold()
        if not any(word in folded for word in words):
            return False
    return not words.isdisjoint(_words(text))


def _only_in_unknown_pairs(text: str, unknown: set[str]) -> set[int]:
    """The positions of the spaceless characters that are in an unknown pair, and in no known one."""
    if text.isascii():
        return set()
    in_unknown = set[int]()
    in_known = set[int]()
    for match in _SPACELESS_PAIR.finditer(text, overlapped=True):
        positions = in_unknown if match[0] in unknown else in_known
        positions.update((match.start(), match.start() + 1))
    return in_unknown - in_known


def _words(text: str) -> list[str]:
    """Where there are no spaces, pairs of characters count as words too."""
    if text.isascii():
        return units(text)
    return units(text) + _SPACELESS_PAIR.findall(text, overlapped=True)


def _nouns(dialogue: Dialogue) -> list[str]:
    return [turn.text[span.start : span.stop] for turn in dialogue.turns for span in _noun_spans(turn.text)]


@cached_by_text
def _noun_spans(text: str) -> list[Span]:
    """Runs of capitalised words. A sentence's first word has a capital anyway, and is left to the rule for words."""
    spans = []
    for match in _CAPITALISED_RUN.finditer(text):
        parts = match[0].replace("-", " ").split()
        start = match.start()
        if starts_sentence(text, start) or parts[0] in _TITLES:
            start += len(parts[0]) + 1
        noun = text[start : match.end()]
        if noun and len(parts) <= _MAX_NOUN_WORDS and noun.casefold() not in DATE_NAMES:
            spans.append(Span(start, match.end(), NOUN))
    return spans
