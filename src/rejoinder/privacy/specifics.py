"""Telling which of a reply's specifics are invented. Specifics are numbers, prices, dates, times, links and initials.

One is not invented if the conversation gives it, or if it is standing: the team tells customers the same unprompted.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from rejoinder.dialogues.customers import FOR_A_SPECIFIC, Customers, common
from rejoinder.dialogues.dialogue import Dialogue, reply_texts
from rejoinder.privacy.patterns import INITIALS
from rejoinder.privacy.rules import DIGIT, Rule, Rules, Span, any_of
from rejoinder.text.caching import cached_by_text
from rejoinder.text.placeholders import DATE, LINK, NAME, NUMBER, PRICE, TIME
from rejoinder.text.words import words

_ONES = "one two three four five six seven eight nine ten"
_TEENS = "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = f"{_ONES} {_TEENS} {_TENS}".split()
_DIGITS_OF_WORD = dict(zip(_NUMBER_WORDS, map(str, [*range(1, 20), *range(20, 100, 10)]), strict=True))
_SPELLED_PART = rf"(?:{'|'.join(_NUMBER_WORDS)}|hundred|thousand|million)\b"
_SPELLED = rf"\b{_SPELLED_PART}(?:[ -]{_SPELLED_PART}){{0,5}}"
_FIGURE = r"(?<![A-Za-z\d])\d{1,30}(?:[.,]\d{1,30}){0,5}"
_HAN = "[一二两三四五六七八九十百千万]{1,8}"
_AMOUNT = rf"(?:{_FIGURE}|{_SPELLED})"
_MONTHS = "january february march april june july august september october november december".split()
_SHORT_MONTHS = "may jan feb mar apr jun jul aug sep sept oct nov dec".split()
_MONTH = rf"\b(?:{'|'.join(_MONTHS + _SHORT_MONTHS)})\b"
_WEEKDAYS = list(
    """monday tuesday wednesday thursday friday saturday sunday montag dienstag mittwoch donnerstag freitag samstag
    sonntag lundi mardi mercredi jeudi vendredi samedi dimanche lunes martes miércoles jueves viernes sábado domingo
    lunedì martedì mercoledì giovedì venerdì sabato domenica maandag dinsdag woensdag donderdag vrijdag zaterdag
    zondag""".split()
)
DATE_NAMES = frozenset(_MONTHS + _WEEKDAYS)
_DAY = r"(?<![A-Za-z\d])\d{1,2}(?:st|nd|rd|th)?\b"
_CURRENCY = r"(?:[$€£¥₽₹元块]|(?:dollars?|euros?|pounds?|bucks|cents?|yuan|usd|eur|gbp|руб\w{0,4})\b)"
_COUNTED = r"(?!one\b(?![ -](?:hundred|thousand|million|hour|day|week|month|year)))"  # "which one" counts nothing
_SHAPES = {
    PRICE: [rf"[$€£¥₽₹] ?{_FIGURE}", rf"{_AMOUNT} ?{_CURRENCY}", rf"{_HAN}[元块]"],
    DATE: [
        rf"{_MONTH}\.? {_DAY}(?!:)(?:,? \d{{4}})?|{_DAY}(?: of)? {_MONTH}(?: \d{{4}})?",
        r"\b\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b|(?<=\bthe )\d\d?(?:st|nd|rd|th)\b",
        rf"\b(?:{'|'.join(_WEEKDAYS + _MONTHS)})\b",
        rf"(?:\d{{1,2}}|{_HAN})[月号日]|(?:星期|周)[一二三四五六日]",
    ],
    TIME: [
        rf"(?:\b\d\d?(?:[:.]\d\d)?|{_SPELLED}) ?(?:[ap]\.m\.|[ap]\.?m\b|o['’]clock)",
        rf"\b\d\d?:\d\d\b|\b(?:noon|midnight)\b|\d{{1,2}}点|(?!一点){_HAN}点",
    ],
    NUMBER: [rf"{_FIGURE}(?:(?:st|nd|rd|th)\b)?", _COUNTED + _SPELLED, rf"(?!一天){_HAN}(?=[天年岁]|小时|分钟)"],
}
_KINDS = "|".join(f"(?P<{kind}>{'|'.join(shapes)})" for kind, shapes in _SHAPES.items())
_SPECIFIC = re.compile(_KINDS, re.IGNORECASE)
# `_SPECIFIC` is slow, so it is tried only where one of these begins.
_FIRST_WORDS = sorted(
    DATE_NAMES | {*_NUMBER_WORDS, *_SHORT_MONTHS, "hundred", "thousand", "million", "noon", "midnight"}
)
_FIRST_SIGNS = r"[$€£¥₽₹一二两三四五六七八九十百千万星周]"
_SPECIFIC_STARTS = Rules(
    Rule(NUMBER, rf"\d+|{_FIRST_SIGNS}", hint=f"{DIGIT}|{_FIRST_SIGNS}"),
    *(Rule(NUMBER, "<cue>", word) for word in _FIRST_WORDS),
)

_LINKS = Rules(
    Rule(
        LINK,
        r"(?i)(?:\bhttps?://|\bwww\.)\S{1,2000}(?<![.,;:!?)\]>\"'])|(?<![\w@.-])(?:[a-z\d-]{1,63}\.){1,5}"
        r"(?-i:com|org|net|io|co|gov|edu|info|app|shop|ly|uk|de|fr|es|it|pt|nl|eu|br"
        r"|ch)\b(?![@-])(?:/\S{0,2000}(?<![.,;:!?)]))?",
        hint=r"[.:](?:[a-zA-Z]{2}|//)",
    )
)
_INITIALS = Rules(
    INITIALS,
    Rule(
        NAME,
        r"(?<![\w.])(?!U\. ?[SKN]|P\. ?[SMO]|[AP]\. ?M|O\. ?K|D\. ?C|L\. ?A|I\. ?[DT])(?:[A-Z]\. ?){1,2}[A-Z]\.",
        hint=r"[A-Z]\.",
    ),
    Rule(NAME, r"(?<=\b(?:Mrs?|Ms|Dr)\.? )[A-Z]\b", "mr|mrs|ms|dr"),
)
_PERIODS = "week|weekend|month|year"
_OTHER_DAYS = "|".join(
    [
        "tomorrow|the day after tomorrow|yesterday|the day before yesterday",
        *(f"{which} {period}" for which in ("next", "last") for period in _PERIODS.split("|")),
        "end of the week|end of the month|übermorgen|gestern|vorgestern|nächste woche|nächsten monat|letzte woche"
        "|demain|après-demain|la semaine prochaine|le mois prochain|pasado mañana|ayer|la próxima semana"
        "|la semana que viene|domani|dopodomani|ieri|la prossima settimana|la settimana prossima|amanhã|ontem"
        "|próxima semana|overmorgen|gisteren|volgende week|volgende maand",
    ]
)
_TODAY = (
    "today|tonight|this morning|this afternoon|this evening|this week|this weekend|this month|heute|aujourd'hui|hoy"
    "|oggi|hoje|vandaag"
)
_ARRIVES = any_of(
    "arrive|arrives|arriving|will come|should come|comes|delivered|be there|be with you|reach you|be ready|be fixed"
    "|due|shipped|ships|dispatched|receive it|get it|have it|kommt|geliefert|arrivera|livré|livrée|llegará|llega"
    "|arriverà|chegará|chega|komt|bezorgd"
)
_NOT_DENIED = r"(?<!(?i:\bnot|n['’]t|\bcannot|\bnicht|\bpas|\bniet)\b[^,.;!?\n]{0,20})"
# These mean another day each time, so they are never standing.
# "Today" is mostly an idiom, unless it says when something comes.
_RELATIVE_DATES = Rules(
    Rule(DATE, rf"{_NOT_DENIED}<cue>", _OTHER_DAYS),
    Rule(
        DATE,
        rf"{_NOT_DENIED}(?<!(?i:guten|heute|am|goede|la|esta) )(?:\bmorgen|(?i:\bmañana)|(?<=^|[.!?] )Morgen(?= ))\b",
        "morgen|mañana",
    ),
    Rule(DATE, rf"{_NOT_DENIED}(?<={_ARRIVES}[^,.;!?\n]{{1,30}})<cue>(?![^.!\n]{{0,80}}\?)", _TODAY),
)
# These do not change a value: zero minutes or cents, separators of thousands, ordinal endings and the like.
_DECORATION = re.compile(r"[.:]00\b|(?<=\d),(?=\d{3})|(?<=\d)(?:st|nd|rd|th)|\.(?=m)|\bof\b|o['’]clock")
_USUAL_SHARE = 0.7  # of a frame's uses that must have the same value, for that value to be standing


class _Value(NamedTuple):
    """A specific, however it is written."""

    kind: str
    atoms: frozenset[str]  # its figures, and the first three letters of its words


class _Use(NamedTuple):
    """A specific among its neighbouring words."""

    frame: str  # such as "within [number] days"
    phrase: str  # such as "within 30 days"


class Given:
    """The specifics that some texts state."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._texts = list(texts)
        self._indexed_count = 0
        self._by_atom = defaultdict[str, set[_Value]](set)

    def add(self, text: str) -> None:
        """The text is not read until a reply has a specific to check."""
        self._texts.append(text)

    def has_link(self, address: str) -> bool:
        return any(address in _links(text) for text in self._texts if address in text.casefold())

    def has_words(self, written: str, kind: str) -> bool:
        """A date may be in any case, and initials must be as they are written."""
        pattern = re.compile(rf"(?<!\w){re.escape(written)}(?!\w)", re.IGNORECASE if kind == DATE else re.NOFLAG)
        return any(map(pattern.search, self._texts))

    def has_value(self, text: str, span: Span) -> bool:
        """A bare number may repeat part of anything, but a price must have been given as a price, and so on."""
        self._index_new_texts()
        value = _value(text[span.start : span.stop], span.kind)
        candidates = min((self._by_atom.get(atom, set()) for atom in value.atoms), key=len, default=set[_Value]())
        return any(value.atoms <= given.atoms and value.kind in (given.kind, NUMBER) for given in candidates)

    def _index_new_texts(self) -> None:
        for text in self._texts[self._indexed_count :]:
            for span in _specific_spans(text):
                value = _value(text[span.start : span.stop], span.kind)
                for atom in value.atoms:
                    self._by_atom[atom].add(value)
        self._indexed_count = len(self._texts)


def invented_spans(reply: str, given: Given, standing: Collection[str]) -> list[Span]:
    """The reply's specifics that the conversation does not state and the team does not always say, in order."""
    link_spans = _LINKS.spans(reply)
    invented = []
    for span in _specific_spans(reply):
        is_in_link = any(link.start <= span.start < link.stop for link in link_spans)
        if not is_in_link and not given.has_value(reply, span) and _uses_at(reply, span)[0].phrase not in standing:
            invented.append(span)
    for span in link_spans:
        address = _bare_address(reply[span.start : span.stop])
        if address not in standing and not given.has_link(address):
            invented.append(span)
    for span in _RELATIVE_DATES.spans(reply) + _INITIALS.spans(reply):
        if not given.has_words(reply[span.start : span.stop], span.kind):
            invented.append(span)
    return sorted(invented)


def standing_phrases(customers: Customers) -> list[str]:
    """Links that several customers were given, and specifics that they were told unprompted with one usual value."""
    uses_by_customer = [uses for uses in customers.holdings(_uses_in_dialogue) if uses]
    frame_counts = Counter(use.frame for uses in uses_by_customer for use in uses)

    def usual(counts: dict[_Use, int]) -> set[_Use]:
        return {use for use, count in counts.items() if count >= _USUAL_SHARE * frame_counts[use.frame]}

    phrases = set[str]()
    # Only these are worth reading whole conversations for.
    candidates = usual(common(uses_by_customer, FOR_A_SPECIFIC))
    if candidates:
        unprompted = customers.common(lambda dialogue: _unprompted(dialogue, candidates), FOR_A_SPECIFIC)
        phrases = {use.phrase for use in usual(unprompted)}
    links = customers.common(lambda dialogue: _links("\n".join(reply_texts([dialogue]))), FOR_A_SPECIFIC)
    return sorted(phrases | links.keys())


def _unprompted(dialogue: Dialogue, candidates: Collection[_Use]) -> list[_Use]:
    """The candidates that a conversation's replies have, and whose value it had not stated before their first use."""
    given = Given()
    was_given: dict[_Use, bool] = {}
    for turn in dialogue.turns:
        if turn.learn:
            for span, use in _uses_in_reply(turn.text):
                if use in candidates and use not in was_given:
                    was_given[use] = given.has_value(turn.text, span)
        given.add(turn.text)
    return [use for use in was_given if not was_given[use]]


def _uses_in_dialogue(dialogue: Dialogue) -> list[_Use]:
    return [use for turn in dialogue.turns if turn.learn for _, use in _uses_in_reply(turn.text)]


@cached_by_text
def _uses_in_reply(reply: str) -> list[tuple[Span, _Use]]:
    return [(span, use) for span in _specific_spans(reply) for use in _uses_at(reply, span)]


def _uses_at(text: str, span: Span) -> list[_Use]:
    """One phrase in two frames, which have one word and four words before the specific."""
    before = words(text[max(span.start - 80, 0) : span.start])
    after = words(text[span.stop : span.stop + 30])[:1]
    phrase = " ".join([*before[-1:], text[span.start : span.stop].casefold(), *after])
    return [_Use(" ".join([*before[-count:], f"[{span.kind}]", *after]), phrase) for count in (1, 4)]


@cached_by_text
def _specific_spans(text: str) -> list[Span]:
    """The text's numbers, prices, dates and times."""
    spans: list[Span] = []
    for start, _, _ in sorted(_SPECIFIC_STARTS.spans(text)):
        if spans and start < spans[-1].stop:
            continue
        if match := _SPECIFIC.match(text, start):
            spans.append(Span(match.start(), match.end(), str(match.lastgroup)))
    return spans


@lru_cache(4096)
def _value(written: str, kind: str) -> _Value:
    plain = _DECORATION.sub("", unicodedata.normalize("NFKC", written).casefold())
    atoms = set[str]()
    for token in re.findall(r"\d+|[^\W\d]+", plain):
        atom = _DIGITS_OF_WORD.get(token, token)
        if atom.isdecimal():
            atoms.add(str(int(atom)))
            continue
        is_currency = kind == PRICE and atom.isascii() and not re.match(_SPELLED_PART, atom)
        if not is_currency:
            atoms.add(atom[:3])
    return _Value(kind, frozenset(atoms))


def _links(text: str) -> list[str]:
    return [_bare_address(text[span.start : span.stop]) for span in _LINKS.spans(text)]


def _bare_address(link: str) -> str:
    return re.sub(r"^(?:https?://)?(?:www\.)?", "", link.casefold()).rstrip("/")
