"""Numbers, prices, dates, times, links and initials: which are standing, and which would be invented."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

from rejoinder.dialogues.customers import FOR_A_SPECIFIC, Customers, common
from rejoinder.dialogues.dialogue import Dialogue, reply_texts
from rejoinder.privacy.patterns import INITIALS
from rejoinder.privacy.rules import DIGIT, Rule, Rules, Span, any_of
from rejoinder.text.caching import cached_by_text
from rejoinder.text.placeholders import DATE, LINK, NAME, NUMBER, PRICE, TIME
from rejoinder.text.words import words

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
_COUNTED = r"(?!one\b(?![ -](?:hundred|thousand|million|hour|day|week|month|year)))"  # and not "which one"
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
_ANY = re.compile(_KINDS, re.IGNORECASE)
# `_ANY` is slow, so it is tried only where one of these begins.
_FIRST_WORDS = sorted(DATE_NAMES | {*_VALUES, *_SHORT_MONTHS, "hundred", "thousand", "million", "noon", "midnight"})
_FIRST_SIGNS = r"[$€£¥₽₹一二两三四五六七八九十百千万星周]"
_STARTS = Rules(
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
    Rule(NAME, INITIALS, hint=r"(?m)[A-Z]{2}$|\^"),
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
_USUAL = 0.7  # the share of a phrase's uses that must have the same value

_Value = tuple[str, frozenset[str]]
_Use = tuple[str, str]  # a frame, and the phrase that fills it


@cached_by_text
def specific_spans(text: str) -> list[Span]:
    """Numbers, prices, dates and times."""
    spans: list[Span] = []
    for start, _, _ in sorted(_STARTS.spans(text)):
        if (not spans or start >= spans[-1].stop) and (match := _ANY.match(text, start)):
            spans.append(Span(*match.span(), str(match.lastgroup)))
    return spans


def links(text: str) -> list[str]:
    return [_address(text[span.start : span.stop]) for span in _LINKS.spans(text)]


def _address(link: str) -> str:
    return re.sub(r"^(?:https?://)?(?:www\.)?", "", link.casefold()).rstrip("/")


def _value(text: str, span: Span) -> _Value:
    return _read(text[span.start : span.stop], span.kind)


@lru_cache(4096)
def _read(written: str, kind: str) -> _Value:
    """Its kind, and its figures and names however they are written."""
    written = unicodedata.normalize("NFKC", written).casefold()
    plain = re.sub(r"[.:]00\b|(?<=\d),(?=\d{3})|(?<=\d)(?:st|nd|rd|th)|\.(?=m)|\bof\b|o['’]clock", "", written)
    atoms = (_VALUES.get(atom, atom) for atom in re.findall(r"\d+|[^\W\d]+", plain))
    if kind == PRICE:
        atoms = (atom for atom in atoms if atom.isdecimal() or not atom.isascii() or re.match(_SPELLED_PART, atom))
    return kind, frozenset(str(int(atom)) if atom.isdecimal() else atom[:3] for atom in atoms)


class Given:
    """The specifics that some texts state."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._texts = list(texts)
        self._texts_read = 0
        self._by_atom = defaultdict[str, set[_Value]](set)

    def add(self, text: str) -> None:
        """It is read only once a reply has a specific to check."""
        self._texts.append(text)

    def has_link(self, address: str) -> bool:
        return any(address in links(text) for text in self._texts if address in text.casefold())

    def has_words(self, written: str, kind: str) -> bool:
        """A date in any case, and initials as they are written."""
        pattern = re.compile(rf"(?<!\w){re.escape(written)}(?!\w)", re.IGNORECASE if kind == DATE else re.NOFLAG)
        return any(map(pattern.search, self._texts))

    def hold(self, text: str, span: Span) -> bool:
        """A bare number may repeat part of anything, but a price must have been a price, and so on."""
        unread = self._texts[self._texts_read :]
        for value in (_value(stated, each) for stated in unread for each in specific_spans(stated)):
            for atom in value[1]:
                self._by_atom[atom].add(value)
        self._texts_read = len(self._texts)
        kind, atoms = _value(text, span)
        candidates = min((self._by_atom.get(atom, set()) for atom in atoms), key=len, default=set[_Value]())
        return any(atoms <= theirs and kind in (their_kind, NUMBER) for their_kind, theirs in candidates)


def _frames(text: str, span: Span) -> tuple[str, list[str]]:
    """The specific between its neighbours, and the same with a gap, with one word before it and with four."""
    before = words(text[max(span.start - 80, 0) : span.start])
    after = words(text[span.stop : span.stop + 30])[:1]
    phrase = " ".join([*before[-1:], text[span.start : span.stop].casefold(), *after])
    return phrase, [" ".join([*before[-count:], f"[{span.kind}]", *after]) for count in (1, 4)]


@cached_by_text
def _framed(reply: str) -> list[tuple[Span, _Use]]:
    uses: list[tuple[Span, _Use]] = []
    for span in specific_spans(reply):
        phrase, frames = _frames(reply, span)
        uses += ((span, (frame, phrase)) for frame in frames)
    return uses


def _uses(dialogue: Dialogue) -> list[_Use]:
    return [use for turn in dialogue.turns if turn.learn for _, use in _framed(turn.text)]


def _unprompted(dialogue: Dialogue, wanted: Collection[_Use]) -> list[_Use]:
    """Those of the wanted uses whose value the conversation had not stated by then."""
    given = Given()
    was_given = dict[_Use, bool]()
    for turn in dialogue.turns:
        for span, use in _framed(turn.text) if turn.learn else ():
            if use in wanted and use not in was_given:
                was_given[use] = given.hold(turn.text, span)
        given.add(turn.text)
    return [use for use in was_given if not was_given[use]]


def standing_phrases(customers: Customers) -> list[str]:
    """Links that several customers were given, and specifics that they were told unprompted with one usual value."""
    held = [uses for uses in customers.holdings(_uses) if uses]
    frames = Counter(frame for uses in held for frame, _ in uses)

    def usual(counts: dict[_Use, int]) -> set[_Use]:
        return {use for use, count in counts.items() if count >= _USUAL * frames[use[0]]}

    wanted = usual(common(held, FOR_A_SPECIFIC))  # only these are worth reading whole conversations for
    stated = usual(customers.common(lambda dialogue: _unprompted(dialogue, wanted), FOR_A_SPECIFIC)) if wanted else ()
    linked = customers.common(lambda dialogue: links("\n".join(reply_texts([dialogue]))), FOR_A_SPECIFIC)
    return sorted({phrase for _, phrase in stated} | linked.keys())


def invented_spans(reply: str, given: Given, standing: Collection[str]) -> list[Span]:
    """What the conversation does not state and the team does not always say."""
    linked = _LINKS.spans(reply)
    spans = [
        span
        for span in specific_spans(reply)
        if not any(link.start <= span.start < link.stop for link in linked)
        and not given.hold(reply, span)
        and _frames(reply, span)[0] not in standing
    ]
    for span in linked:
        if (address := _address(reply[span.start : span.stop])) not in standing and not given.has_link(address):
            spans.append(span)
    worded = _RELATIVE_DATES.spans(reply) + _INITIALS.spans(reply)
    return sorted(spans + [span for span in worded if not given.has_words(reply[span.start : span.stop], span.kind)])
