"""Replies cut into sentences and words, in such a way that they can be put together again."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import regex

from rejoinder.text.caching import cached_by_text
from rejoinder.text.placeholders import PLACEHOLDER
from rejoinder.text.words import SINGLE_CHARACTER_WORD

_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{SINGLE_CHARACTER_WORD}]"
_INSIDE = rf"[[^\s\[\]]--{SINGLE_CHARACTER_WORD}]"  # so "e-mail" and "example.com/help" are one word each
_WORD = regex.compile(
    rf"{PLACEHOLDER.pattern}|{SINGLE_CHARACTER_WORD}\p{{M}}*|{_LETTER}(?:{_INSIDE}*{_LETTER})?", regex.V1
)
_STOP = r"[.!?…؟।。！？][\"'”’)]*"
_ABBREVIATION = r"(?<![\w'’])(?:\p{L}|Mrs?|Ms|Dr|St|Nr|vs|approx|incl|bzw|ca|Sra?)\.|(?:^|[:.] )\d{1,2}\."
_SENTENCE_BREAK = regex.compile(rf"(?<={_STOP})(?<!{_ABBREVIATION}) |(?<=[。！？]) ?|\n", regex.MULTILINE)
_SENTENCE_END = regex.compile(rf"(?:{_STOP}|\p{{Extended_Pictographic}}\p{{M}}*)(?<!{_ABBREVIATION})$", regex.MULTILINE)
_LIST_ITEM = regex.compile(r"\s*(?:\d{1,2}[.)]|[-*•]) ")
_OPENING_SHARE = 0.4  # of a capitalised word's uses that must open a sentence, for it to open one wherever it stands


class Piece(NamedTuple):
    """A word with all that stands between it and the one before. A text's last piece has no word."""

    closing: str  # punctuation that belongs to the word before
    opening: str  # the space, and any punctuation that belongs to this word
    word: str

    @property
    def key(self) -> str:
        """Equal for spellings of one word."""
        return self.word.lower().replace("’", "'")

    def __str__(self) -> str:
        return "".join(self)


def pieces(text: str) -> list[Piece]:
    found, position = [], 0
    for match in _WORD.finditer(text):
        gap = text[position : match.start()]
        space = max(gap.rfind(" "), gap.rfind("\n"))
        if not position:
            found.append(Piece("", " " + gap, match[0]))
        elif space < 0:
            found.append(Piece(gap, "", match[0]))
        else:
            found.append(Piece(gap[:space], gap[space:], match[0]))
        position = match.end()
    return [*found, Piece(text[position:], "", "")]


@cached_by_text
def sentence_key(sentence: str) -> str:
    """Equal for sentences that differ only in case and punctuation. A question stays apart from a statement."""
    words = " ".join(piece.key for piece in pieces(sentence)[:-1])
    return words + "?" if is_question(sentence) else words


def is_question(sentence: str) -> bool:
    return sentence.endswith(("?", "？", "؟"))


def ends_sentence(text: str) -> bool:
    found = _SENTENCE_END.search(text, pos=max(len(text) - 8, 0))
    return found is not None and found.end() == len(text)


def whole_sentences(text: str) -> str:
    """Of a text that was cut off: as far as its last sentence's end, which may be nothing."""
    if ends_sentence(text):
        return text
    return text[: max((match.start() for match in _SENTENCE_BREAK.finditer(text)), default=0)]


@dataclass(frozen=True)
class Boundaries:
    """The words that a log's sentences open and close with. In a chat they show where a full stop was left out."""

    openers: Collection[str] = ()
    closers: Collection[str] = ()

    @classmethod
    def learn(cls, texts: Iterable[str]) -> Self:
        opening, inside, closers = Counter[str](), Counter[str](), set[str]()
        for text in texts:
            for sentence in _SENTENCE_BREAK.split(text):
                words = [word.rstrip(",.!?") for word in sentence.split()]
                opening.update(words[:1])
                inside.update(words[1:])
                closers.update(word for word in words[-1:] if not word.endswith(":"))
        usual = (word for word, count in opening.items() if count >= max(_OPENING_SHARE * (count + inside[word]), 2))
        return cls({word for word in usual if word[:1].isupper() and word[1:2].islower()}, closers)

    def sentences(self, text: str) -> list[str]:
        """One that begins a further line keeps its line break."""
        found = list[str]()
        for number, line in enumerate(text.split("\n")):
            own = [
                each for part in _SENTENCE_BREAK.split(line) for each in self._unpunctuated(part) if _WORD.search(each)
            ]
            if own and number and found:
                own[0] = "\n" + own[0]
            found += own
        return found

    def _unpunctuated(self, text: str) -> Iterator[str]:
        words = list[str]()
        for word in text.split():
            if words and words[-1] in self.closers and word.rstrip(",.!?") in self.openers:
                yield " ".join(words)
                words = []
            words.append(word)
        yield " ".join(words)


def is_list_item(sentence: str) -> bool:
    return bool(_LIST_ITEM.match(sentence))


def joined(parts: Iterable[str]) -> str:
    """Sentences as one text. A line also ends after one without a full stop."""
    text = ""
    for sentence in parts:
        if text and not sentence.startswith("\n") and not text.endswith(("。", "！", "？")):
            text += " " if ends_sentence(text) else "\n"
        text += sentence
    return text.lstrip()
