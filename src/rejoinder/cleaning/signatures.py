"""Signatures. mail-parser-reply supplies the sign-offs and "Sent from" lines of its languages.

It would remove all that follows a "Thanks," or a dash. Here only lines that look like a signature go.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from mailparser_reply.constants import MAIL_LANGUAGES

from rejoinder.cleaning.disclaimers import is_personal
from rejoinder.cleaning.markup import toggles_code_block
from rejoinder.privacy.names import FIRST_NAMES

_MAX_SHORT_SIGN_OFF_CHARACTERS = 5
_MAX_LINE_CHARACTERS = 100  # of a sign-off or a "Sent from" line


def _library_pattern(key: str) -> str:
    """mail-parser-reply's patterns of one kind, in all its languages, as alternatives."""
    patterns: list[str] = []
    for language in MAIL_LANGUAGES.values():
        entry = language.get(key) or []
        patterns += entry.split("|") if isinstance(entry, str) else entry
    return "|".join(pattern.rstrip(",，.*") for pattern in patterns if not pattern.startswith("/"))


_SIGN_OFF = re.compile(
    r"(?:(?:(?:many )?thanks|danke|merci|gracias|grazie)(?: and| und| et| y| e| &|,) )?"
    rf"(?:{_library_pattern('signatures')}|(?:with )?(?:best|kind|kindest|warm|warmest) "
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
    rf"(?:{_library_pattern('sent_from')}|sent (?:from|via|with)|envoyé de|enviado d[oe]"
    r"|von meinem(?=.* gesendet)|отправлено с"
    r"|\w+(?= outlook (?:for|für|pour|para|per|voor) )|diese nachricht wurde von meinem(?: \S+){1,3})"
    r"(?: [^\s,?!]+){1,6}(?:[,.] ?(?:please|sorry|excuse)\b.{0,50})?",
    re.I,
)
_NOT_IN_A_FOOTER = re.compile(r"\b(?:but|and|it|yesterday|today|not|to)\b")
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
_TEAM_OR_BLANK = re.compile(r"(?i)\b(?:team|support|service|care|the|your)\b|[\[{]")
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


class _Line(NamedTuple):
    """A line that may open a signature, with what is around it. Blank lines are not counted."""

    written: str  # with its white space
    above: str
    following: list[str]  # the next few
    is_set_off: bool  # by a blank line


def may_hold(line: str) -> bool:
    """A message of one line has no signature, but may end in a phone's footer."""
    return "ent from" in line


def without_signature(passages: Sequence[str], previous_message: str) -> tuple[str, list[str]]:
    """The passages of one message as one text, and the lines of its signature."""
    kept: list[str] = []
    signature: list[str] = []
    for passage in passages:
        lines = _lines(_without_device(passage))
        start = _signature_start(lines, bool(kept), previous_message)
        texts = [line.written for line in lines]
        kept += texts[:start]
        if start < len(texts):
            signature += texts[start:]
            kept += _afterthoughts(texts[start + 1 :], is_delimited=_is_delimiter(texts[start]))
    return "\n".join(kept), signature


def email_addresses(signature: list[str]) -> list[str]:
    """The addresses in a signature, by which a customer who comes back is known."""
    return [word.strip("<>()[],;.") for line in signature for word in line.split() if "@" in word[1:] and "." in word]


def signer(signature: list[str]) -> str:
    """The name of the person who signed. It is empty if nobody or a team did."""
    for line in signature[:3]:
        sign_off = _SIGN_OFF.fullmatch(line.strip()[:_MAX_LINE_CHARACTERS])
        after_sign_off = (sign_off["rest"] or "") if sign_off else line
        name = _name_part(after_sign_off)
        if _is_name(name):
            is_a_person = len(name.split()) <= 3 and not _TEAM_OR_BLANK.search(name)
            return name if is_a_person else ""
    return ""


def _without_device(passage: str) -> str:
    """Remove a phone's footer, which has a line of its own or follows the last sentence."""
    before, separator, device = passage.rpartition(" Sent from my ")
    if separator and before.endswith((".", "?", "!")) and _is_device_line(f"Sent from my {device}"):
        return before
    return "\n".join(line for line in passage.split("\n") if not _is_device_line(line.strip()))


def _is_device_line(line: str) -> bool:
    line = _LINK_TARGET.sub("", line)
    is_footer = len(line) <= _MAX_LINE_CHARACTERS and _SENT_FROM.fullmatch(line) and _DEVICE.search(line)
    return bool(is_footer) and not _NOT_IN_A_FOOTER.search(line)


def _lines(passage: str) -> list[_Line]:
    written = passage.split("\n")
    numbers = [number for number, line in enumerate(written) if line.strip()]
    texts = [written[number].strip() for number in numbers]
    return [
        _Line(
            written[number],
            above=texts[index - 1] if index > 0 else ".",  # The first line counts as following a full stop.
            following=texts[index + 1 : index + 5],
            is_set_off=number > 0 and not written[number - 1].strip(),
        )
        for index, number in enumerate(numbers)
    ]


def _signature_start(lines: list[_Line], has_body: bool, previous_message: str) -> int:
    """The index of the signature's first line, or the number of lines if there is none.

    Only what follows a body is a signature: "Thanks,\\nSam" alone is a message.
    """
    in_code = False
    for index, line in enumerate(lines):
        text = line.written.strip()
        if toggles_code_block(text):
            in_code = not in_code
        if has_body and not in_code and len(text) <= _MAX_LINE_CHARACTERS and _opens_signature(line, previous_message):
            return index
        has_body = has_body or not _GREETING.fullmatch(text)
    return len(lines)


def _opens_signature(line: _Line, previous_message: str) -> bool:
    written, above, following, is_set_off = line
    text = written.strip()
    if _is_delimiter(written):
        return True
    if re.fullmatch(r"[-_]{2,}|—", text):
        if not following or _SIGN_OFF.fullmatch(following[0]):
            return True
        return _is_name(following[0]) and (text == "--" or _has_details(following))
    if sign_off := _SIGN_OFF.fullmatch(text):
        return _signs_off(sign_off, above, following)
    body_has_ended = above.endswith((".", "!", "?")) or (is_set_off and not above.endswith(":"))
    if not body_has_ended:
        return False
    if _ANY_SIGN_OFF.fullmatch(text) and not _GREETING.fullmatch(text):
        return bool(following) and _is_name(following[0]) and (_is_person(following[0]) or _has_details(following))
    return _is_business_card(text, following) or _is_bare_signature(line, previous_message)


def _is_delimiter(written: str) -> bool:
    """Whether a line is mail's standard mark for a signature, with its trailing space."""
    return written.lstrip() == "-- "


def _signs_off(sign_off: re.Match[str], above: str, following: list[str]) -> bool:
    """Whether a line with the words of a sign-off is meant as one."""
    line = sign_off[0]
    mark = sign_off["mark"]
    name = sign_off["rest"]
    name_follows = bool(following) and _is_name(following[0])
    is_thanks = _THANKS.search(line) is not None and "regards" not in line.lower()
    if name:
        if is_thanks:  # "Thanks, Sam" may as well be said to Sam.
            return mark == "," and " " in name and _is_person(name)
        return _is_name(name) if mark == "," else _is_person(name)
    if len(line) <= _MAX_SHORT_SIGN_OFF_CHARACTERS and not mark and not above.endswith((".", "!")):
        return _has_details(following[1:])  # "LG" and "Best" may be items of a list.
    if is_thanks:
        return name_follows and (mark in ("", ",", "，") or _has_details(following[1:]))
    return name_follows or not following or (len(following[0].split()) <= 3 and not _is_sentence(following[0]))


def _is_bare_signature(line: _Line, previous_message: str) -> bool:
    """Whether a line is a name without a sign-off, perhaps with contact details below, and not the message's topic."""
    written, above, following, is_set_off = line
    text = written.strip()
    others = [below for below in following if not _PHONE.fullmatch(below) and not _has_details([below])]
    if others and (others == following or not all(map(_is_name, others))):
        return False
    if dashed := _DASHED.fullmatch(text):
        may_be_listed = dashed["dash"] == "- " or above.startswith(dashed["dash"])
        return _is_person(dashed["name"]) if may_be_listed else _is_name(dashed["name"])
    is_announced = _POINTS_TO_A_NAME.search(above) or (above.endswith("?") and not following)
    stands_out = is_set_off or (" " not in text and not following)  # A book's title or an addressee does not.
    return stands_out and _is_person(text) and not is_announced and not _ASKS_WHO.search(previous_message)


def _is_business_card(line: str, following: list[str]) -> bool:
    """Whether the lines give a name, a job or a firm, and a way to reach them."""
    if " " not in line or not following or not _is_name(line):
        return False
    card = list(takewhile(lambda text: not _is_sentence(text), [line, *following]))
    is_at_work = any(_JOB.search(text) or _FIRM.search(text) for text in card)
    return is_at_work and len(card) > 2 and any(map(_CONTACT.search, card[1:]))


def _has_details(lines: list[str]) -> bool:
    """Whether any line gives a job or a way to reach somebody."""
    return any((_CONTACT.search(line) or _JOB.search(line)) and not _is_sentence(line) for line in lines)


def _is_name(line: str) -> bool:
    """Whether a line is the name of a person or a team, perhaps with a job after it."""
    name = _name_part(line)
    words = name.split()
    if not 0 < len(words) <= 5 or _NOT_A_NAME.match(words[0]):
        return False
    if _is_sentence(line) or re.search(r"[\d?!:;=()]", name):
        return False
    return all(map(_may_be_in_a_name, words))


def _may_be_in_a_name(word: str) -> bool:
    is_capitalised = word[0].isalpha() and not word[0].islower()  # This also passes scripts without case.
    is_a_blank = word[0] in "[{"
    return is_capitalised or is_a_blank or word.lower() in _PARTICLES


def _is_person(line: str) -> bool:
    """Whether a line is nothing but a name, and begins with a common first name."""
    return _is_name(line) and "," not in line and _name_part(line).split()[0].casefold() in FIRST_NAMES


def _name_part(line: str) -> str:
    """The line without decoration, degrees before the name, or whatever follows the name after a separator."""
    name = line.strip(" *_-–—~")
    if degrees := _DEGREES.match(name):
        name = name[degrees.end() :]
    return re.split(r",| [|–(-]", name, maxsplit=1)[0]


def _is_sentence(line: str) -> bool:
    return line.endswith((".", "!", "?", "。", "？")) and sum(word.islower() for word in line.split()) >= 2


def _afterthoughts(lines: list[str], is_delimited: bool) -> list[str]:
    """What a person still says below the signature. Below the standard delimiter, only a postscript counts."""
    kept = []
    is_wrapped = False
    for line in map(str.strip, lines):
        if is_wrapped or _POSTSCRIPT.match(line) or (not is_delimited and _is_afterthought(line)):
            kept.append(line)
            is_wrapped = len(line) > 50 and not line.endswith((".", "!", "?"))
    return kept


def _is_afterthought(line: str) -> bool:
    if _ADVERTISEMENT.search(line):
        return False
    if is_personal(line):
        return True
    says_something = _is_sentence(line) or len(line.split()) > 12 or _REFERENCE.match(line) is not None
    return says_something and not _CONTACT.search(line)
