"""Signatures. mail-parser-reply supplies the sign-offs and "Sent from" lines of its languages.

It would remove all that follows a "Thanks," or a dash. Here only lines that look like a signature go.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from mailparser_reply.constants import MAIL_LANGUAGES

from rejoinder.cleaning.disclaimers import is_personal
from rejoinder.privacy.names import FIRST_NAMES

_SHORT_SIGN_OFF = 5  # characters
_LONGEST_LINE = 100  # characters of a sign-off or a "Sent from" line


def _known(key: str) -> str:
    found = (language.get(key) or [] for language in MAIL_LANGUAGES.values())
    patterns = (pattern for entry in found for pattern in (entry.split("|") if isinstance(entry, str) else entry))
    return "|".join(pattern.rstrip(",，.*") for pattern in patterns if not pattern.startswith("/"))


_SIGN_OFF = re.compile(
    r"(?:(?:(?:many )?thanks|danke|merci|gracias|grazie)(?: and| und| et| y| e| &|,) )?"
    rf"(?:{_known('signatures')}|(?:with )?(?:best|kind|kindest|warm|warmest) "
    r"(?:regards|wishes)|(?:yours )?(?:sincerely|faithfully|truly)(?: yours)?|yours|cheers|warmly|br|rgds|many thanks"
    r"|thanks (?:again|in advance)|(?:mit )?(?:freundliche|herzliche|beste|schöne)n? gr(?:ü|ue)(?:ß|ss)en?|mfg|lg|vg"
    r"|danke|vielen dank|bien (?:cordialement|à vous)|merci|saludos cordiales|distinti saluti|saluti|grazie"
    r"|atenciosamente|cumprimentos|obrigad[oa]|(?:met )?vriendelijke groet(?:en)?|groet(?:en|jes)?|с уважением"
    r"|thx|mvg|cdlt|abraços?)(?: (?:aus|from) \w+| ?/ ?\w+(?: \w+){0,3})?"
    r"\s?(?P<mark>[,，.!]?)(?:\s+(?P<rest>.+))?",
    re.I,
)
_THANKS = re.compile(r"(?i)thank|thx|cheers|best\W*$|dank|merci|gracias|grazie|obrigad|tak|děkuj|bonne|감사|고맙|谢谢")
_DEVICE = re.compile(
    r"(?i)\b(?:i(?:phone|pad|os)|android|samsung|galaxy|huawei|xiaomi|pixel|blackberry|outlook|yahoo|gmail|aol"
    r"|proton ?mail|mail for|(?:smart)?phone|mobile|tablet|handy)\b"
)
_SENT_FROM = re.compile(
    rf"(?:{_known('sent_from')}|sent (?:from|via|with)|envoyé de|enviado d[oe]|von meinem(?=.* gesendet)|отправлено с"
    r"|\w+(?= outlook (?:for|für|pour|para|per|voor) )|diese nachricht wurde von meinem(?: \S+){1,3})"
    r"(?: [^\s,?!]+){1,6}(?:[,.] ?(?:please|sorry|excuse)\b.{0,50})?",
    re.I,
)
_LINK_TARGET = re.compile(r"\s?<http[^\s<>]{1,200}>")
_DASHED = re.compile(r"(?P<dash>- |[-–—~]{1,2} ?)(?P<name>\w.*)")
_ANY_SIGN_OFF = re.compile(r"[^\W\d]+(?: [a-zß-ÿ]+){0,3},")  # in any language, as "Take care," is
_POINTS_TO_A_NAME = re.compile(
    r"(?i)\b(?:th(?:is|ese)|here|following|below|names?|details|contact|sure|yes|ok(?:ay)?)\b"
)
_ASKS_WHO = re.compile(r"(?i)\b(?:who|namen?|details|nom|nombre|nome|naam)\b")
_DEGREES = re.compile(r"(?:(?:[iI]\. ?[AV]|Dr|Prof|Dipl|-?Ing)\. ?)+")
_GREETING = re.compile(r"(?i)(?:hi|hello|hey|dear|hallo|bonjour|hola|ciao)\b[^.?!]{0,30}[,!]?")
_PARTICLES = frozenset("de van von der den da di la le the your from at team | - &".split())
_NOT_A_NAME = re.compile(r"(?i)(?:bye|goodbye|ok|okay|yes|no|sure|done|great|thanks?|sorry|please|hello|hi|i)\b")
_JOB = re.compile(
    r"(?i)\b(?:manager|director|engineer|specialist|officer|consultant|advis[oe]r|representative|assistant|head of"
    r"|ceo|cto|founder|customer (?:care|service|support|success)|support (?:team|agent)|kundenservice|service client)\b"
)
_FIRM = re.compile(r"(?i)\b(?:ltd|inc|llc|gmbh|plc|stores?|company|group)\b|www\.")
_CONTACT = re.compile(r"(?i)\w@\w|www\.|https?:|\+\d|\b(?:tel|phone|mobile|fax)\b|\|")
_PHONE = re.compile(r"[\d ()+./-]{7,25}")
_POSTSCRIPT = re.compile(r"(?i)p\.? ?(?:p\.? ?)?s\b|(?:btw|also|edit|update|nb)\b")
_REFERENCE = re.compile(
    r"(?i)(?:order|invoice|ref\w*|booking|account|customer|ticket|bestell\w*|commande|pedido)\b.{0,15}\d{3}"
)
_ADVERTISEMENT = re.compile(
    r"(?i)follow us|visit (?:us|our)|registered (?:in|office)|unsubscribe|rights reserved|rate (?:our|my|this)"
    r"|how did we do|help cent|opening hours|\b(?:ltd|inc|llc|gmbh|plc)\b"
)


def may_hold(line: str) -> bool:
    """A message of one line has no signature, but may end in a phone's footer."""
    return "ent from" in line


def without_signature(passages: Sequence[str], asked: str) -> tuple[str, list[str]]:
    """The passages of one message as one text, and the lines of its signature. `asked` is the message before."""
    kept: list[str] = []
    signature: list[str] = []
    for passage in passages:
        placed = _lines(_without_device(passage))
        lines = [line.written for line in placed]
        start = _signature_start(placed, has_body=bool(kept), asked=asked)
        kept += lines[:start]
        if start < len(lines):
            signature += lines[start:]
            kept += _afterthoughts(lines[start + 1 :], is_marked=lines[start].lstrip() == "-- ")
    return "\n".join(kept), signature


def _without_device(passage: str) -> str:
    before, found, device = passage.rpartition(" Sent from my ")
    if found and before.endswith((".", "?", "!")) and _is_device_line(f"Sent from my {device}"):
        return before
    return "\n".join(line for line in passage.split("\n") if not _is_device_line(line.strip()))


def _is_device_line(line: str) -> bool:
    line = _LINK_TARGET.sub("", line)
    is_footer = len(line) <= _LONGEST_LINE and _SENT_FROM.fullmatch(line) and _DEVICE.search(line)
    return bool(is_footer) and not re.search(r"\b(?:but|and|it|yesterday|today|not|to)\b", line)


class _Line(NamedTuple):
    """One that may open a signature, with what is around it."""

    written: str
    above: str
    following: list[str]
    is_set_off: bool  # by a blank line


def _lines(passage: str) -> list[_Line]:
    """Without the blank ones."""
    written = passage.split("\n")
    places = [place for place, line in enumerate(written) if line.strip()]
    texts = [written[place].strip() for place in places]
    return [
        _Line(
            written[place],
            above=texts[index - 1] if index else ".",
            following=texts[index + 1 : index + 5],
            is_set_off=place > 0 and not written[place - 1].strip(),
        )
        for index, place in enumerate(places)
    ]


def _signature_start(lines: list[_Line], has_body: bool, asked: str) -> int:
    """Only what follows a body is a signature: "Thanks,\\nSam" alone is a message."""
    in_code = False
    for index, line in enumerate(lines):
        text = line.written.strip()
        in_code ^= text.count("```") % 2 == 1
        if has_body and not in_code and len(text) <= _LONGEST_LINE and _opens_signature(line, asked):
            return index
        has_body = has_body or not _GREETING.fullmatch(text)
    return len(lines)


def _opens_signature(line: _Line, asked: str) -> bool:
    written, above, following, is_set_off = line
    text = written.strip()
    if written.lstrip() == "-- ":
        return True
    if re.fullmatch(r"[-_]{2,}|—", text):
        if not following or _SIGN_OFF.fullmatch(following[0]):
            return True
        return _is_name(following[0]) and (text == "--" or _has_details(following))
    if sign_off := _SIGN_OFF.fullmatch(text):
        return _signs_off(sign_off, above, following)
    if not above.endswith((".", "!", "?")) and (not is_set_off or above.endswith(":")):
        return False
    if _ANY_SIGN_OFF.fullmatch(text) and not _GREETING.fullmatch(text):
        return bool(following) and _is_name(following[0]) and (_is_person(following[0]) or _has_details(following))
    return _is_card(text, following) or _is_signed(line, asked)


def _signs_off(sign_off: re.Match[str], above: str, following: list[str]) -> bool:
    line, mark = sign_off[0], sign_off["mark"]
    is_named = bool(following) and _is_name(following[0])
    is_thanks = _THANKS.search(line) is not None and "regards" not in line.lower()
    if name := sign_off["rest"]:
        if is_thanks:  # "Thanks, Sam" may as well be said to Sam
            return mark == "," and " " in name and _is_person(name)
        return _is_name(name) if mark == "," else _is_person(name)
    if len(line) <= _SHORT_SIGN_OFF and not mark and not above.endswith((".", "!")):
        return _has_details(following[1:])  # "LG" and "Best" may be items of a list
    if is_thanks:
        return is_named and (mark in ("", ",", "，") or _has_details(following[1:]))
    return is_named or not following or (len(following[0].split()) <= 3 and not _is_sentence(following[0]))


def _is_signed(line: _Line, asked: str) -> bool:
    """A name with no sign-off, perhaps with a way to reach them below, unless it is what the message is about."""
    written, above, following, is_set_off = line
    others = [text for text in following if not _PHONE.fullmatch(text) and not _has_details([text])]
    if others and (others == following or not all(map(_is_name, others))):
        return False
    if dashed := _DASHED.fullmatch(written.strip()):
        may_be_listed = dashed["dash"] == "- " or above.startswith(dashed["dash"])
        return _is_person(dashed["name"]) if may_be_listed else _is_name(dashed["name"])
    is_announced = _POINTS_TO_A_NAME.search(above) or (above.endswith("?") and not following)
    stands_out = is_set_off or (" " not in written.strip() and not following)  # unlike a book's title or an addressee
    return stands_out and _is_person(written.strip()) and not is_announced and not _ASKS_WHO.search(asked)


def _is_card(line: str, following: list[str]) -> bool:
    """A name, a job or a firm, and how to reach them."""
    if " " not in line or not following or not _is_name(line):
        return False
    card = list(takewhile(lambda text: not _is_sentence(text), [line, *following]))
    is_at_work = any(_JOB.search(text) or _FIRM.search(text) for text in card)
    return is_at_work and len(card) > 2 and any(map(_CONTACT.search, card[1:]))


def _has_details(lines: list[str]) -> bool:
    return any((_CONTACT.search(line) or _JOB.search(line)) and not _is_sentence(line) for line in lines)


def _is_name(line: str) -> bool:
    """Of a person or a team, perhaps with a job after it."""
    words = _first_part(line).split()
    if (
        not 0 < len(words) <= 5
        or _NOT_A_NAME.match(words[0])
        or _is_sentence(line)
        or re.search(r"[\d?!:;=()]", " ".join(words))
    ):
        return False
    return all(
        word.lower() in _PARTICLES or (word[0].isalpha() and not word[0].islower()) or word[0] in "[{" for word in words
    )


def _is_person(line: str) -> bool:
    """Nothing but a name, which begins with a common first name."""
    return _is_name(line) and "," not in line and _first_part(line).split()[0].casefold() in FIRST_NAMES


def _first_part(line: str) -> str:
    name = line.strip(" *_-–—~")
    if degrees := _DEGREES.match(name):
        name = name[degrees.end() :]
    return re.split(r",| [|–(-]", name, maxsplit=1)[0]


def _is_sentence(line: str) -> bool:
    return line.endswith((".", "!", "?", "。", "？")) and sum(word.islower() for word in line.split()) >= 2


def contacts(signature: list[str]) -> list[str]:
    """Its e-mail addresses, by which a customer who comes back is known."""
    return [word.strip("<>()[],;.") for line in signature for word in line.split() if "@" in word[1:] and "." in word]


def signer(signature: list[str]) -> str:
    for line in signature[:3]:
        sign_off = _SIGN_OFF.fullmatch(line.strip()[:_LONGEST_LINE])
        name = _first_part((sign_off["rest"] or "") if sign_off else line)
        if _is_name(name):
            is_person = len(name.split()) <= 3 and not re.search(
                r"(?i)\b(?:team|support|service|care|the|your)\b|[\[{]", name
            )
            return name if is_person else ""
    return ""


def _afterthoughts(lines: list[str], is_marked: bool) -> list[str]:
    """What a person still says below the signature."""
    kept = []
    carries_on = False
    for line in map(str.strip, lines):
        is_said = _is_sentence(line) or is_personal(line) or len(line.split()) > 12
        is_own = not is_marked and (is_said or _REFERENCE.match(line)) and not _ADVERTISEMENT.search(line)
        if carries_on or _POSTSCRIPT.match(line) or (is_own and (is_personal(line) or not _CONTACT.search(line))):
            kept.append(line)
            carries_on = len(line) > 50 and not line.endswith((".", "!", "?"))  # a wrapped line
    return kept
