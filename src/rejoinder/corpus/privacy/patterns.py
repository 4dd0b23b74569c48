"""Private values that can be told by their shape. Every repetition is bounded or anchored, so time stays linear."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import regex

from rejoinder.corpus.privacy.placeholders import ADDRESS, CARD, EMAIL, KEY, LINK, NUMBER, PHONE


class Span(NamedTuple):
    start: int
    stop: int
    kind: str


_STREETS = (
    "street|st|road|rd|avenue|ave|lane|ln|boulevard|blvd|drive|dr|court|ct|place|pl|square|sq|terrace|crescent|close|way"
    "|row|highway|hwy|parkway|pkwy|gardens|grove|circle|alley|mews|trail|plaza|walk|loop"
)
_PLAIN_STREETS = "street|st|road|rd|avenue|ave|lane|ln|boulevard|blvd|crescent|terrace"  # seldom anything else
_NOT_A_STREET = (
    r"(?!(?:the|an?|to|[oi]n|at|of|for|from|and|or|down|up|we|is|minutes?|hours?|miles?|meters?|blocks?|[ap]m)\b)"
)
_PROPER = r"(?:(?![KMGT]B\b)\p{Lu}[\p{L}'’.-]{0,30}|\d{1,3}(?:st|nd|rd|th))"
_HOUSE = r"\d{1,6}(?:-\d{1,4})?[A-Za-z]?"
_FLAT = r"(?:,? (?i:apt|apartment|flat|suite|unit|#)\.? ?#?\d{1,5}[A-Za-z]?)?"
_ADDRESSES = [
    rf"\b{_HOUSE},? (?:{_PROPER} ){{1,4}}(?i:{_STREETS})\b{_FLAT}",
    rf"\b{_HOUSE} (?:{_PROPER} ){{0,3}}{_PROPER}, (?:{_PROPER},? ){{1,4}}\d{{5}}\b",  # told by its ZIP code
    rf"(?i:\b{_HOUSE},? (?:{_NOT_A_STREET}[\w'’-]{{1,30}} ){{1,3}}(?:{_PLAIN_STREETS}|close)\b){_FLAT}",
    r"(?i:\bP\.? ?O\.? Box \d{1,6})",
    rf"\b\p{{Lu}}[\p{{L}}-]{{1,30}}(?: ?(?i:straße|strasse|str\.|gasse|allee|platz|straat|gatan)|weg|laan) {_HOUSE}\b",
    rf"\b{_HOUSE},? (?i:rue|avenue|boulevard|chemin|allée|impasse) "
    rf"(?:d[eu']s? ?(?:la |l')?)?{_PROPER}(?: {_PROPER}){{0,2}}",
    rf"\b(?:Calle|Avenida|Rua|Via|Viale|Piazza) (?:\p{{L}}{{1,30}} ){{0,3}}\p{{L}}{{1,30}},? {_HOUSE}\b",
    r"(?i:\b(?:ул\.|улиц[аеуы]|проспект|пр-т|переулок|пер\.) ?"
    r"[\p{L}-]{2,30}(?: [\p{L}-]{3,30})?,? (?:д\. ?|дом )?\d{1,4})",
    r"\p{Han}{2,8}[路街道巷]\d{1,5}[号號](?:\d{1,5}[室楼])?",
    r"(?:\d{1,5} )?شارع \p{L}{2,30}(?: \p{L}{2,30})?(?: \d{1,5})?",
    r"\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b",  # a British postcode
]
_TOKEN = r"[A-Za-z0-9_+/=-]"
_MAIL = r"\p{Latin}\p{Cyrillic}\d"
_DATE_OR_TIME = r"(?i:\d\d?(?:h\d\d\b|(?:st|nd|rd|th|[ap]m|-[a-z]{3})-))"
_TOLD = r"(?: (?:is|was))?[ :=#]{1,4}"
_SECRET = r"(?i:\b(?:password|passcode|passwd|pwd|secret|token|api[ _-]?key|пароль))"
_EDGE = r"(?<![A-Za-z\d])"
_SHAPES = {
    KEY: [
        r"-----BEGIN [A-Z ]{1,40}-----[A-Za-z0-9+/=\s]{1,8000}(?:-----END [A-Z ]{1,40}-----)?",
        rf"{_EDGE}(?:[sprx]k[-_]|gh[pousr]_|xox[a-z]-|AKIA|AIza|eyJ){_TOKEN}{{12,}}+(?:\.{_TOKEN}++){{0,2}}",
        rf"(?<!{_TOKEN})(?={_TOKEN}{{0,200}}?\d[A-Za-z])(?={_TOKEN}{{0,200}}?[A-Za-z]\d){_TOKEN}{{20,}}+",
        rf"{_SECRET}(?: ?[:=]\s?(?=\S{{3,200}}(?:\n|$))|{_TOLD}(?=\S{{0,60}}(?:\d|[_!@#$%&*]\w))"
        r"| is (?=\p{Lu}\p{Ll}))\K[^\s\[]\S{2,200}(?<![.,])",
        rf"(?i:\b(?:pin|cv[vc]|security code)(?: number| code)?{_TOLD})\K\d{{3,8}}\b",
    ],
    LINK: [r"(?i:\b(?:https?://|www\.))(?=\S{0,2000}?(?:[?@]\S|\d{4}|[A-Za-z]\d[A-Za-z]))\S{1,2000}(?<![.,;:!?)])"],
    EMAIL: [
        rf"(?<![{_MAIL}_.+'%-])[{_MAIL}_.+'%-]{{1,64}}"
        rf"(?:[@＠]| @ (?=\S{{2,63}}\.[a-z]{{2}})| ?[\[(]at[\])] ?)"
        rf"[{_MAIL}-]{{1,63}}(?:(?:\.| ?[\[(]dot[\])] ?)[{_MAIL}-]{{1,63}}){{1,8}}"
    ],
    ADDRESS: _ADDRESSES,
    NUMBER: [
        rf"(?i:\bsort code{_TOLD})\K\d\d[ -]\d\d[ -]\d\d\b",
        r"(?i:\b[A-Z]{2}\d{2})(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?\b",  # an IBAN
        rf"{_EDGE}(?<!-)(?=(?:[A-Za-z-]{{0,20}}\d){{3}})[A-Za-z]{{1,20}}-?\d[A-Za-z\d-]{{0,40}}(?<!-)",
        rf"{_EDGE}(?!{_DATE_OR_TIME})\d{{1,12}}-?[A-Za-z]{{1,8}}-?\d{{2}}[A-Za-z\d]{{0,20}}",
        r"(?i:(?:\b(?:code|account|acct|order|invoice|ticket|booking|reference|policy|member|id"
        rf"|ending(?: in| with)?)(?: (?:number|no\.?|id))?{_TOLD}|#))\K\d{{3,6}}(?![\d]|[ .,:/-]\d)",
    ],
    "digits": [
        r"(?<![\d$€£¥])(?<!(?<!\d{4})\d[.,:])\+?\(?\d(?:(?:[ ().\-‐-–/]{0,2}| [-–] )\d){5,30}+(?!(?<!\d{4})[:,]\d)"
    ],
}
_ANY = regex.compile("|".join(f"(?P<{kind}>{'|'.join(shapes)})" for kind, shapes in _SHAPES.items()))
_WORTH_A_LOOK = re.compile(r"(?i)[\d@＠=:_-]|[\[(]at|pass|secret|token|key|www|شارع|[A-Za-z]{16}")
_NOT_PRIVATE = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2})(?: \d\d?(?:\.\d\d)?)?"  # dates
    r"|(?:19|20)\d\d ?[-–/] ?(?:19|20)?\d\d|\d\d?\.\d\d ?[-–] ?\d\d?\.\d\d"  # ranges of years and times
    r"|[1-9]\d{0,2}(?:[ .]\d00)?(?:[ .]000)+|[1-9]\d{0,5}\.\d\d?|[1-9]\d?0+ ?[-–] ?[1-9]\d?0+"  # amounts, ranges
)
_ABOUT_PHONES = re.compile(r"(?i)phone|call|mobile|cell|\btel\b|text me|whatsapp|reach|телефон|电话|手机|هاتف")


def private_spans(text: str, asked: str = "") -> Iterator[Span]:
    """`asked` is the turn before, which may tell a bare phone number from another number."""
    if not _WORTH_A_LOOK.search(text):
        return
    for match in _ANY.finditer(text):
        kind = next(kind for kind in _SHAPES if match[kind] is not None)
        if kind != "digits":
            yield Span(match.start(), match.end(), kind)
        elif not _NOT_PRIVATE.fullmatch(match[0]):
            yield Span(
                match.start(),
                match.end(),
                _kind_of_digits(match[0], text[max(match.start() - 40, 0) : match.start()] or asked[-80:]),
            )


def _kind_of_digits(written: str, before: str) -> str:
    digits = [int(char) for char in written if char.isdecimal()]
    checksum = sum(digits[-1::-2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[-2::-2])  # Luhn's
    if 13 <= len(digits) <= 19 and written[0] != "+" and (checksum % 10 == 0 or len(digits) == 16):
        return CARD
    dialled = written[0] in "+(" or len(re.findall(r"\d+", written)) > 2 or _ABOUT_PHONES.search(before)
    return PHONE if 7 <= len(digits) <= 15 and dialled and not re.fullmatch(r"\d{3}-\d\d-\d{4}", written) else NUMBER
