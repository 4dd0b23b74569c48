"""What is common enough in a corpus to be nobody's secret. Whatever is rarer is hidden before training."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import regex
from pydantic import BaseModel

from rejoinder.corpus.dialogue import ASSISTANT, Dialogue
from rejoinder.corpus.loading import Corpus
from rejoinder.corpus.privacy.patterns import Span
from rejoinder.corpus.privacy.people import name_parts, starts_sentence
from rejoinder.corpus.privacy.placeholders import AMOUNT, NOUN, PLACEHOLDER, WORD
from rejoinder.corpus.privacy.scrubbing import KeepList, Scrubbed
from rejoinder.corpus.privacy.specifics import specific_spans, standing_phrases

_FOR_A_WORD, _FOR_A_NOUN = 2, 3  # conversations
_SINGLE = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_UNIT = regex.compile(rf"\d+|{_SINGLE}|[[\p{{L}}\p{{M}}]--{_SINGLE}]+", regex.V1)
_CAPITALISED = r"\p{Lu}(?:['’]\p{Lu})?\p{Ll}[\p{L}\p{M}]{0,40}+"
_RUN = regex.compile(rf"(?<![\p{{L}}\p{{M}}]){_CAPITALISED}(?:[ -]{_CAPITALISED})*+")
_LONGEST_NOUN = 4  # words. A longer run is just text in title case
_TITLES = {"Mr", "Mrs", "Ms", "Miss", "Dr", "Doctor", "Professor"}
_SMALL_NUMBER = 2  # digits


def units(text: str) -> list[str]:
    return _UNIT.findall(PLACEHOLDER.sub(" ", text).casefold())


def _noun_spans(text: str) -> Iterator[Span]:
    """Runs of capitalised words. One that begins a sentence has a capital anyway, and is left to the rule for words."""
    for match in _RUN.finditer(text):
        parts = regex.split("[ -]", match[0])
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
        dialogues, words, nouns = _independent(dialogues), Counter[str](), Counter[str]()
        for dialogue in dialogues:
            texts = [turn.text for turn in dialogue.turns]
            words.update({unit for text in texts for unit in units(text)})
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
        figures = (
            match for match in regex.finditer(rf"\d{{{_SMALL_NUMBER + 1},}}", text) if match[0] not in self.known
        )
        return self.rare_nouns(text) + [Span(match.start(), match.end(), AMOUNT) for match in figures]

    def rare_words(self, text: str, _before: str = "") -> list[Span]:
        rare = (match for match in _UNIT.finditer(text) if match[0].casefold() not in self.known)
        return [Span(match.start(), match.end(), WORD) for match in rare if not match[0].isdecimal()]


def _independent(dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    """Without copies, and without those that are only the beginning of another."""
    beginnings, whole = set[int](), dict[int, Dialogue]()
    for dialogue in dialogues:
        so_far = 0
        for turn in (dialogue.original or dialogue).turns:
            beginnings.add(so_far)
            so_far = hash((so_far, turn.text))
        whole[so_far] = dialogue
    return [dialogue for key, dialogue in whole.items() if key not in beginnings]


def scrub_all(dialogues: Sequence[Dialogue], keep: KeepList) -> list[Scrubbed]:
    """A participant's name is hidden in the other conversations too, where it is capitalised."""
    ours = {name for dialogue in dialogues for name, side in dialogue.people if side == ASSISTANT}
    team = frozenset(part.casefold() for name in ours for part in name_parts(name))
    scrubbed = [Scrubbed(dialogue, keep, team) for dialogue in dialogues]
    anyone = {part.casefold() for each in scrubbed for name, _ in each.people for part in name.split()}

    def mentions(text: str, _before: str) -> Iterator[Span]:
        return (s for s in _noun_spans(text) if not anyone.isdisjoint(units(text[s.start : s.stop])))

    for each in scrubbed if anyone else ():
        each.hide(mentions)
    return scrubbed


def hide_rare(scrubbed: Sequence[Scrubbed], lexicon: Lexicon) -> None:
    for each in scrubbed:
        each.hide(lexicon.rare_values)
        each.hide(lexicon.rare_words)


def scrub_corpus(corpus: Corpus, keep: KeepList) -> tuple[Corpus, Lexicon]:
    scrubbed, count = scrub_all(corpus.train + corpus.valid, keep), len(corpus.train)
    lexicon = Lexicon.compile([each.dialogue for each in scrubbed[:count]])
    hide_rare(scrubbed, lexicon)
    dialogues = [each.dialogue for each in scrubbed]
    return replace(corpus, train=dialogues[:count], valid=dialogues[count:]), lexicon
