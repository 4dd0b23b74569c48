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
# A capitalised word opens a sentence wherever it stands if it does so in this share of its uses, and this often.
_MIN_OPENING_SHARE = 0.4
_MIN_OPENINGS = 2


class Piece(NamedTuple):
    """A word with all that stands between it and the one before. A text's last piece has no word."""

    closing: str  # punctuation that belongs to the word before
    opening: str  # the space, and any punctuation that belongs to this word
    word: str

    @property
    def key(self) -> str:
        """The word in a form that is equal for all its spellings."""
        return self.word.lower().replace("’", "'")

    def __str__(self) -> str:
        return "".join(self)


def pieces(text: str) -> list[Piece]:
    result = []
    position = 0
    for match in _WORD.finditer(text):
        gap = text[position : match.start()]
        space = max(gap.rfind(" "), gap.rfind("\n"))
        if position == 0:
            result.append(Piece("", " " + gap, match[0]))
        elif space < 0:
            result.append(Piece(gap, "", match[0]))
        else:
            result.append(Piece(gap[:space], gap[space:], match[0]))
        position = match.end()
    result.append(Piece(text[position:], "", ""))
    return result


@cached_by_text
def sentence_key(sentence: str) -> str:
    """A key that ignores case and punctuation, but keeps a question apart from a statement."""
    words = " ".join(piece.key for piece in pieces(sentence)[:-1])
    return words + "?" if is_question(sentence) else words


def is_question(sentence: str) -> bool:
    return sentence.endswith(("?", "？", "؟"))


def is_list_item(sentence: str) -> bool:
    return bool(_LIST_ITEM.match(sentence))


def ends_sentence(text: str) -> bool:
    match = _SENTENCE_END.search(text, pos=max(len(text) - 8, 0))
    return match is not None and match.end() == len(text)


def whole_sentences(text: str) -> str:
    """The text up to the end of its last whole sentence. It is empty if there is none."""
    if ends_sentence(text):
        return text
    end = max((match.start() for match in _SENTENCE_BREAK.finditer(text)), default=0)
    return text[:end]


def joined(parts: Iterable[str]) -> str:
    """Sentences as one text. A sentence without a full stop ends its line."""
    text = ""
    for sentence in parts:
        if text and not sentence.startswith("\n") and not text.endswith(("。", "！", "？")):
            text += " " if ends_sentence(text) else "\n"
        text += sentence
    return text.lstrip()


@dataclass(frozen=True)
class Boundaries:
    """The words that a log's sentences open and close with. In a chat they show where a full stop was left out."""

    openers: Collection[str] = ()
    closers: Collection[str] = ()

    @classmethod
    def learn(cls, texts: Iterable[str]) -> Self:
        opening_counts = Counter[str]()
        inner_counts = Counter[str]()
        closers = set[str]()
        for text in texts:
            for sentence in _SENTENCE_BREAK.split(text):
                words = [word.rstrip(",.!?") for word in sentence.split()]
                if not words:
                    continue
                opening_counts[words[0]] += 1
                inner_counts.update(words[1:])
                if not words[-1].endswith(":"):
                    closers.add(words[-1])
        openers = set[str]()
        for word, count in opening_counts.items():
            is_capitalised = word[:1].isupper() and word[1:2].islower()
            if is_capitalised and count >= max(_MIN_OPENING_SHARE * (count + inner_counts[word]), _MIN_OPENINGS):
                openers.add(word)
        return cls(openers, closers)

    def sentences(self, text: str) -> list[str]:
        """The text's sentences. One that begins a further line keeps its line break."""
        sentences: list[str] = []
        for line in text.split("\n"):
            in_line = [
                sentence
                for part in _SENTENCE_BREAK.split(line)
                for sentence in self._split_unpunctuated(part)
                if _WORD.search(sentence)
            ]
            if in_line and sentences:
                in_line[0] = "\n" + in_line[0]
            sentences += in_line
        return sentences

    def _split_unpunctuated(self, text: str) -> Iterator[str]:
        """Split wherever an opener follows a closer."""
        words: list[str] = []
        for word in text.split():
            if words and words[-1] in self.closers and word.rstrip(",.!?") in self.openers:
                yield " ".join(words)
                words = []
            words.append(word)
        yield " ".join(words)
