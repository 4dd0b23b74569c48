"""Numbers, prices, dates and times: which are a standing part of a team's replies, and which would be invented."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.privacy.patterns import Span
from rejoinder.corpus.privacy.placeholders import DATE, NUMBER, PRICE, TIME
from rejoinder.corpus.words import words

_UNITS = "one two three four five six seven eight nine ten"
_TEENS = "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = dict(zip(f"{_UNITS} {_TEENS} {_TENS}".split(), map(str, [*range(1, 20), *range(20, 100, 10)]), strict=True))
_SPELLED_PART = rf"(?:{'|'.join(_VALUES)}|hundred|thousand|million)\b"
_SPELLED = rf"\b{_SPELLED_PART}(?:[ -]{_SPELLED_PART}){{0,5}}"
_FIGURE = r"(?<![A-Za-z\d])\d{1,30}(?:[.,]\d{1,30}){0,5}"
_HAN = "[一二两三四五六七八九十百千万]{1,8}"
_AMOUNT = rf"(?:{_FIGURE}|{_SPELLED})"
_MONTHS = "january february march april june july august september october november december".split()
_MONTH = rf"\b(?:{'|'.join(_MONTHS)}|may|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b"
_DAY = r"(?<![A-Za-z\d])\d{1,2}(?:st|nd|rd|th)?\b"
_CURRENCY = r"(?:[$€£¥₽₹元块]|(?:dollars?|euros?|pounds?|bucks|cents?|yuan|usd|eur|gbp|руб\w{0,4})\b)"
_COUNTED = r"(?!one\b(?![ -](?:hundred|thousand|million|hour|day|week|month|year)))"  # and not "which one"
_SHAPES = {
    PRICE: [rf"[$€£¥₽₹] ?{_FIGURE}", rf"{_AMOUNT} ?{_CURRENCY}", rf"{_HAN}[元块]"],
    DATE: [
        rf"{_MONTH}\.? {_DAY}(?!:)(?:,? \d{{4}})?|{_DAY}(?: of)? {_MONTH}(?: \d{{4}})?",
        r"\b\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b|(?<=\bthe )\d\d?(?:st|nd|rd|th)\b",
        rf"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|{'|'.join(_MONTHS)})\b",
        rf"(?:\d{{1,2}}|{_HAN})[月号日]|(?:星期|周)[一二三四五六日]",
    ],
    TIME: [
        rf"(?:\b\d\d?(?:[:.]\d\d)?|{_SPELLED}) ?(?:[ap]\.m\.|[ap]\.?m\b|o['’]clock)",
        rf"\b\d\d?:\d\d\b|\b(?:noon|midnight)\b|\d{{1,2}}点|(?!一点){_HAN}点",
    ],
    NUMBER: [rf"{_FIGURE}(?:(?:st|nd|rd|th)\b)?", _COUNTED + _SPELLED, rf"(?!一天){_HAN}(?=[天年岁]|小时|分钟)"],
}
_MAY_BEGIN = r"(?!\B[a-z]| )"  # which spares most places the search for every shape
_KINDS = "|".join(f"(?P<{kind}>{'|'.join(shapes)})" for kind, shapes in _SHAPES.items())
_ANY = re.compile(f"{_MAY_BEGIN}(?:{_KINDS})", re.IGNORECASE)
_FEWEST_CONVERSATIONS = 3
_USUAL = 0.7  # the share of a phrase's uses that must have the same value

_Value = tuple[str, frozenset[str]]


def specific_spans(text: str) -> Iterator[Span]:
    return (Span(*match.span(), str(match.lastgroup)) for match in _ANY.finditer(text))


def _value(text: str, span: Span) -> _Value:
    """Its kind, and its figures and names however they are written."""
    written = unicodedata.normalize("NFKC", text[span.start : span.stop]).casefold()
    plain = re.sub(r"[.:]00\b|(?<=\d),(?=\d{3})|(?<=\d)(?:st|nd|rd|th)|\.(?=m)|\bof\b|o['’]clock", "", written)
    atoms = (_VALUES.get(atom, atom) for atom in re.findall(r"\d+|[^\W\d]+", plain))
    if span.kind == PRICE:
        atoms = (atom for atom in atoms if atom.isdecimal() or not atom.isascii() or re.match(_SPELLED_PART, atom))
    return span.kind, frozenset(str(int(atom)) if atom.isdecimal() else atom[:3] for atom in atoms)


class Given:
    """The specifics that some texts state."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._unread, self._by_atom = list(texts), defaultdict[str, set[_Value]](set)

    def add(self, text: str) -> None:
        """It is read only once a reply has a specific to check."""
        self._unread.append(text)

    def hold(self, text: str, span: Span) -> bool:
        """A bare number may repeat part of anything, but a price must have been a price, and so on."""
        for value in (_value(stated, each) for stated in self._unread for each in specific_spans(stated)):
            for atom in value[1]:
                self._by_atom[atom].add(value)
        self._unread.clear()
        kind, atoms = _value(text, span)
        candidates = min((self._by_atom.get(atom, set()) for atom in atoms), key=len, default=set[_Value]())
        return any(atoms <= theirs and kind in (their_kind, NUMBER) for their_kind, theirs in candidates)


def _frames(text: str, span: Span) -> tuple[str, list[str]]:
    """The specific between its neighbours, and the same with a gap, with one word before it and with four."""
    before, after = words(text[max(span.start - 80, 0) : span.start]), words(text[span.stop : span.stop + 30])[:1]
    phrase = " ".join([*before[-1:], text[span.start : span.stop].casefold(), *after])
    return phrase, [" ".join([*before[-count:], f"[{span.kind}]", *after]) for count in (1, 4)]


def standing_phrases(dialogues: Sequence[Dialogue]) -> list[str]:
    """Those that replies state unprompted, in several conversations, and nearly always with the same value."""
    uses, stated = Counter[str](), Counter[tuple[str, str]]()
    for dialogue in dialogues:
        given, own = Given(), dict[tuple[str, str], bool]()
        for turn in dialogue.turns:
            for span in specific_spans(turn.text) if turn.learn else ():
                phrase, frames = _frames(turn.text, span)
                for frame in frames:
                    own.setdefault((frame, phrase), not given.hold(turn.text, span))
            given.add(turn.text)
        uses.update(frame for frame, _ in own)
        stated.update(key for key, unprompted in own.items() if unprompted)
    usual = (key for key, count in stated.items() if count >= max(_FEWEST_CONVERSATIONS, _USUAL * uses[key[0]]))
    return sorted({phrase for _, phrase in usual})


def invented_spans(reply: str, given: Given, standing: Collection[str]) -> Iterator[Span]:
    return (s for s in specific_spans(reply) if not given.hold(reply, s) and _frames(reply, s)[0] not in standing)
