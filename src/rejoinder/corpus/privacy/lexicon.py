"""What is common enough in a corpus to be nobody's secret. Whatever is rarer is hidden before training."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Self

import regex
from pydantic import BaseModel

from rejoinder.corpus.copies import independent, sources
from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.privacy.patterns import Span
from rejoinder.corpus.privacy.people import SPACELESS, starts_sentence
from rejoinder.corpus.privacy.placeholders import AMOUNT, NOUN, PLACEHOLDER, WORD
from rejoinder.corpus.privacy.specifics import specific_spans, standing_phrases

_FOR_A_WORD, _FOR_A_NOUN = 2, 3  # conversations
UNIT = regex.compile(rf"\d+|{SPACELESS}|[[\p{{L}}\p{{M}}]--{SPACELESS}]+", regex.V1)
_PAIR = regex.compile(rf"{SPACELESS}{{2}}")
_CAPITALISED = r"\p{Lu}(?:['’]\p{Lu})?\p{Ll}[\p{L}\p{M}]{0,40}+"
_RUN = regex.compile(rf"(?<![\p{{L}}\p{{M}}]){_CAPITALISED}(?:[ -]{_CAPITALISED})*+")
_LONGEST_NOUN = 4  # words. A longer run is just text in title case
_TITLES = {"Mr", "Mrs", "Ms", "Miss", "Dr", "Doctor", "Professor"}
_LARGE_NUMBER = regex.compile(r"\d{3,}")


def units(text: str) -> list[str]:
    return UNIT.findall(PLACEHOLDER.sub(" ", text).casefold())


def _noun_spans(text: str) -> Iterator[Span]:
    """Runs of capitalised words. One that begins a sentence has a capital anyway, and is left to the rule for words."""
    for match in _RUN.finditer(text):
        parts = match[0].replace("-", " ").split()
        skipped = len(parts[0]) + 1 if starts_sentence(text, match.start()) or parts[0] in _TITLES else 0
        span = Span(match.start() + skipped, match.end(), NOUN)
        if span.start < span.stop and len(parts) <= _LONGEST_NOUN and not _is_a_date(text[span.start : span.stop]):
            yield span


def _is_a_date(noun: str) -> bool:
    return any(span.stop - span.start == len(noun) for span in specific_spans(noun))


class Lexicon(BaseModel):
    words: list[str] = []
    nouns: list[str] = []  # capitalised, such as products and places
    standing: list[str] = []  # such as "within 30 days"

    @classmethod
    def compile(cls, dialogues: Sequence[Dialogue]) -> Self:
        dialogues, words, nouns = independent(dialogues), Counter[str](), Counter[str]()
        for texts in _by_source(dialogues):
            words.update({unit for text in texts for unit in (*units(text), *_PAIR.findall(text, overlapped=True))})
            nouns.update({text[span.start : span.stop] for text in texts for span in _noun_spans(text)})
        return cls(
            words=sorted(word for word, count in words.items() if count >= _FOR_A_WORD),
            nouns=sorted(noun for noun, count in nouns.items() if count >= _FOR_A_NOUN),
            standing=standing_phrases(dialogues),
        )

    @cached_property
    def known(self) -> frozenset[str]:
        return frozenset(self.words)

    @cached_property
    def _known_nouns(self) -> frozenset[str]:
        return frozenset(self.nouns)

    def rare_nouns(self, text: str) -> list[Span]:
        return [span for span in _noun_spans(text) if text[span.start : span.stop] not in self._known_nouns]

    def rare_values(self, text: str, _before: str = "") -> list[Span]:
        """Those that a reply may want to repeat, and that are therefore hidden in incoming conversations too."""
        figures = (match for match in _LARGE_NUMBER.finditer(text) if match[0] not in self.known)
        return self.rare_nouns(text) + [Span(match.start(), match.end(), AMOUNT) for match in figures]

    def rare_words(self, text: str, _before: str = "") -> list[Span]:
        """Where there are no spaces, a character is also rare if it is rare beside each of its neighbours."""
        pairs = defaultdict[int, list[bool]](list)
        for match in _PAIR.finditer(text, overlapped=True):
            for position in (match.start(), match.start() + 1):
                pairs[position].append(match[0] in self.known)
        return [
            Span(match.start(), match.end(), WORD)
            for match in UNIT.finditer(text)
            if not match[0].isdecimal()
            and not (match[0].casefold() in self.known and any(pairs.get(match.start(), [True])))
        ]


def _by_source(dialogues: Sequence[Dialogue]) -> Iterator[list[str]]:
    numbers = sources(dialogues)
    for _, members in groupby(numbers.argsort(), key=numbers.__getitem__):
        yield [turn.text for index in members for turn in dialogues[int(index)].turns]
