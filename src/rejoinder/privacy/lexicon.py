"""What is common enough in a corpus to be nobody's secret. Whatever is rarer is hidden before training."""

from collections import defaultdict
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

_PAIR = regex.compile(rf"{SPACELESS}{{2}}")
_CAPITALISED = r"\p{Lu}(?:['’]\p{Lu})?\p{Ll}[\p{L}\p{M}]{0,40}+"
# The first lookahead is for speed, and the second passes over the many single words that begin a sentence.
_RUN = regex.compile(
    rf"(?=\p{{Lu}})(?<![\p{{L}}\p{{M}}])(?!(?<=^|\n|[!?] |\p{{Ll}}{{4}}\. )\p{{L}}++(?![ -]\p{{Lu}}|['’]\p{{Lu}}))"
    rf"{_CAPITALISED}(?:[ -]{_CAPITALISED})*+"
)
_LONGEST_NOUN = 4  # words. A longer run is just text in title case
_TITLES = {"Mr", "Mrs", "Ms", "Miss", "Dr", "Doctor", "Professor"}
_FEW_WORDS = 20  # for more, it is quicker to split a text than to look for each
_LARGE_NUMBER = regex.compile(r"\d{3,}")


@cached_by_text
def _noun_spans(text: str) -> list[Span]:
    """Runs of capitalised words. One that begins a sentence has a capital anyway, and is left to the rule for words."""
    spans = []
    for match in _RUN.finditer(text):
        parts = match[0].replace("-", " ").split()
        skipped = len(parts[0]) + 1 if starts_sentence(text, match.start()) or parts[0] in _TITLES else 0
        noun = match[0][skipped:]
        if noun and len(parts) <= _LONGEST_NOUN and noun.casefold() not in DATE_NAMES:
            spans.append(Span(match.start() + skipped, match.end(), NOUN))
    return spans


def _words(text: str) -> list[str]:
    """Where there are no spaces, pairs of characters count as words too."""
    return units(text) if text.isascii() else units(text) + _PAIR.findall(text, overlapped=True)


def _nouns(dialogue: Dialogue) -> list[str]:
    return [turn.text[span.start : span.stop] for turn in dialogue.turns for span in _noun_spans(turn.text)]


class Lexicon(BaseModel):
    words: list[str] = []
    nouns: list[str] = []  # capitalised, such as products and places
    standing: list[str] = []  # such as "within 30 days"

    @classmethod
    def compile(cls, dialogues: Sequence[Dialogue]) -> Self:
        customers = Customers(dialogues)
        return cls(
            words=sorted(customers.common(lambda dialogue: _words(whole_text(dialogue)), FOR_A_WORD)),
            nouns=sorted(customers.common(_nouns, FOR_A_NOUN)),
            standing=standing_phrases(customers),
        )

    def including(self, other: "Lexicon") -> "Lexicon":
        """What is common in either corpus. Their customers may be the same, and so are not added up."""
        return Lexicon(**{name: sorted({*own, *getattr(other, name)}) for name, own in self.model_dump().items()})

    @cached_property
    def known(self) -> frozenset[str]:
        return frozenset(self.words)

    @cached_property
    def _known_nouns(self) -> frozenset[str]:
        return frozenset(self.nouns)

    def rare_nouns(self, text: str) -> list[Span]:
        return [span for span in _noun_spans(text) if text[span.start : span.stop] not in self._known_nouns]

    def rare_values(self, text: str) -> list[Span]:
        """Those that a reply may want to repeat, and that are therefore hidden in incoming conversations too."""
        figures = (match for match in _LARGE_NUMBER.finditer(text) if match[0] not in self.known)
        return self.rare_nouns(text) + [Span(match.start(), match.end(), AMOUNT) for match in figures]

    def unknown(self, text: str) -> set[str]:
        return set(_words(text)) - self.known

    def rare_units(self, text: str, unknown: set[str]) -> list[Span]:
        """Its words and large figures that are among the `unknown` ones of its conversation.

        Where there are no spaces, a character is also rare if it is rare beside each of its neighbours.
        """
        folded = text.casefold() if unknown else ""
        if len(unknown) <= _FEW_WORDS and not any(map(folded.__contains__, unknown)):
            return []
        if unknown.isdisjoint(_words(text)):
            return []
        pairs = defaultdict[int, list[bool]](list)
        for match in () if text.isascii() else _PAIR.finditer(text, overlapped=True):
            for position in (match.start(), match.start() + 1):
                pairs[position].append(match[0] not in unknown)
        rare = (
            match
            for match in UNIT.finditer(text)
            if match[0].casefold() in unknown or (pairs and not any(pairs.get(match.start(), [True])))
        )
        return [
            Span(match.start(), match.end(), AMOUNT if match[0].isdecimal() else WORD)
            for match in rare
            if not match[0].isdecimal() or _LARGE_NUMBER.match(match[0])
        ]
