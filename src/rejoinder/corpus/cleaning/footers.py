"""Signatures and disclaimers. mail-parser-reply supplies the sign-offs and "Sent from" lines of its languages.

It would remove all that follows a "Thanks," or a "Warning:". Here only lines that look like a footer go.
"""

import re
from collections.abc import Sequence

from mailparser_reply.constants import MAIL_LANGUAGES

_LONGEST_LINE = 100  # characters of a sign-off or a "Sent from" line
_SHORTEST_DISCLAIMER = 60


def _known(key: str) -> str:
    found = (language.get(key) or [] for language in MAIL_LANGUAGES.values())
    patterns = (pattern for entry in found for pattern in (entry.split("|") if isinstance(entry, str) else entry))
    return "|".join(pattern.rstrip(",，.*") for pattern in patterns if not pattern.startswith("/"))


_SIGN_OFF = re.compile(
    rf"(?:(?:many )?thanks(?: and| &|,) )?(?:{_known('signatures')}|(?:with )?(?:best|kind|kindest|warm|warmest) "
    r"(?:regards|wishes)|(?:yours )?(?:sincerely|faithfully|truly)(?: yours)?|yours|cheers|warmly|br|rgds|many thanks"
    r"|thanks (?:again|in advance)|(?:mit )?(?:freundliche|herzliche|beste|schöne)n? gr(?:ü|ue)(?:ß|ss)en?|mfg|lg|vg"
    r"|danke|vielen dank|bien (?:cordialement|à vous)|merci|saludos cordiales|distinti saluti|saluti|grazie"
    r"|atenciosamente|cumprimentos|obrigad[oa]|(?:met )?vriendelijke groet(?:en)?|groet(?:en|jes)?|с уважением)"
    r"\s?(?P<mark>[,，.!]?)(?:\s+(?P<rest>.+))?",
    re.I,
)
_THANKS = re.compile(r"(?i)thank|cheers|best\W*$|dank|merci|gracias|grazie|obrigad|tak|děkuj|bonne|감사|고맙|谢谢")
_DEVICE = re.compile(
    r"(?i)\b(?:i(?:phone|pad|os)|android|samsung|galaxy|huawei|xiaomi|pixel|blackberry|outlook|yahoo|gmail|aol"
    r"|proton ?mail|mail for|(?:smart)?phone|mobile|tablet|handy)\b"
)
_SENT_FROM = re.compile(
    rf"(?:{_known('sent_from')}|sent (?:from|via|with)|envoyé de|enviado d[oe]|von meinem(?=.* gesendet)|отправлено с)"
    r"(?: [^\s,?!]+){1,6}(?:\s?<http\S+>)?",
    re.I,
)
_GREETING = re.compile(r"(?i)(?:hi|hello|hey|dear|hallo|bonjour|hola|ciao)\b[^.?!]{0,30}[,!]?")
_PARTICLES = {
    "de",
    "van",
    "von",
    "der",
    "den",
    "da",
    "di",
    "la",
    "le",
    "the",
    "your",
    "from",
    "at",
    "team",
    "|",
    "-",
    "&",
}
_NOT_A_NAME = re.compile(r"(?i)(?:bye|goodbye|ok|okay|yes|no|sure|done|great|thanks?|sorry|please|hello|hi|i)\b")
_JOB = re.compile(
    r"(?i)\b(?:manager|director|engineer|specialist|officer|consultant|advis[oe]r|representative|assistant|head of"
    r"|ceo|cto|founder|customer (?:care|service|support|success)|support (?:team|agent)|kundenservice|service client)\b"
)
_CONTACT = re.compile(r"(?i)\w@\w|www\.|https?:|\+\d|\b(?:tel|phone|mobile|fax)\b|\|")
_POSTSCRIPT = re.compile(r"(?i)p\.? ?(?:p\.? ?)?s\b|(?:btw|also|edit|update|nb)\b")
_PERSONAL = re.compile(r"\b(?:I|[Mm]y|[Ii]ch|[Mm]eine?|[Jj]e)\b")
_REFERENCE = re.compile(
    r"(?i)(?:order|invoice|ref\w*|booking|account|customer|ticket|bestell\w*|commande|pedido)\b.{0,15}\d{3}"
)
_ADVERTISEMENT = re.compile(
    r"(?i)follow us|visit (?:us|our)|registered (?:in|office)|unsubscribe|rights reserved|rate (?:our|my|this)"
    r"|how did we do|help cent|opening hours|\b(?:ltd|inc|llc|gmbh|plc)\b"
)

_MAIL = r"(?:e-?mail|message|communication|transmission|nachricht|courriel|mensaje|correo|messaggio|mensagem|bericht)"
_DISCLAIMER_OPENS = re.compile(
    r"(?:^|(?<=[.!?] ))[*\[ ]{0,4}(?:(?:confidentiality|legal|privacy|important)?(?: ?(?:notice|note))?:\s{1,3}"
    r"|(?:disclaimer|caution|warning|external|confidential|hinweis|avis|aviso(?: legal)?)\W{1,4})?"
    rf"(?:(?:this|diese|ce|cet|este|esta|questo|questa|dit|deze|le présent|il presente) (?:electronic )?{_MAIL}"
    r"|the (?:information|contents?) (?:contained |transmitted )?(?:in|of|is)|if you (?:are not the|have received this)"
    r"|any (?:views|opinions|unauthori[sz]ed)|(?:wenn|sollten) sie nicht der|la información contenida"
    r"|le informazioni contenute|de informatie (?:in|verzonden))",
    re.I | re.M,
)
_LEGAL_WORDS = (
    "confiden|vertraulich|riservat|vertrouwelijk",
    "privileged|rechtlich geschützt",
    "intended (?:only|solely|recipient|exclusively|for the)|addressee|adressat|empfänger|destinat|geadresseerde",
    "in error|by mistake|irrtümlich|par erreur|por error|per errore|por engano|abusievelijk",
    "notify the sender|absender|expéditeur|remitente|mittente|remetente|afzender",
    "prohibit|not permitted|unauthori[sz]ed|nicht gestattet|interdit|vietat|proibid",
    "disclos|dissemina|weitergabe|divulga",
    "liabilit|viruses|those of the author|necessarily re",
    "originated (?:from )?outside|external sender",
    "not click (?:on )?(?:any )?links|open attachments",
)
_LEGAL = re.compile("|".join(f"({words})" for words in _LEGAL_WORDS), re.I)
_LEGAL_TITLE = re.compile(r"(?i)\W*(?:(?:confidentiality|legal) (?:notice|note|statement)|disclaimer)\W*")
_PRINTING = re.compile(r"(?i)\W*(?:p )?(?:please )?(?:consider the environment|think) before (?:you )?print.{0,40}")
_SENTENCE = re.compile(r"(?<=[.!?])(?=\s)")
_SUBJECT_WORDS = ("mail", "mess", "mens", "communication", "transmi", "nachricht", "courriel", "correo", "bericht")
_CUES = (*_SUBJECT_WORDS, "recipient", "information")


def may_hold(line: str) -> bool:
    """A message of one line has no signature, but may end in a disclaimer or a phone's footer."""
    return "ent from" in line or (len(line) >= _SHORTEST_DISCLAIMER and _may_disclaim(line))


def without_footers(passages: Sequence[str]) -> tuple[str, str]:
    """The passages of one message as one text, and the name in its signature."""
    kept: list[str] = []
    signer = ""
    for passage in passages:
        if _may_disclaim(passage):
            passage = "\n\n".join(map(_without_disclaimer, re.split(r"\n\s*\n", passage)))
        lines = [line for line in _without_device(passage).split("\n") if line.strip()]
        start = _signature_start(lines, has_body=bool(kept))
        kept += lines[:start]
        if start < len(lines):
            signer = signer or _signer(lines[start:])
            kept += _afterthoughts(lines[start + 1 :], is_marked=lines[start].lstrip() == "-- ")
    return "\n".join(kept), signer


def _may_disclaim(text: str) -> bool:
    lowered = text.lower()
    return any(cue in lowered for cue in _CUES)


def _without_disclaimer(paragraph: str) -> str:
    """From its opening words to the last sentence in legal wording, if there are two kinds of such wording."""
    opening = _DISCLAIMER_OPENS.search(paragraph)
    if opening and len({match.lastindex for match in _LEGAL.finditer(paragraph, opening.start())}) >= 2:
        sentences = _SENTENCE.split(paragraph[opening.start() :])
        legal = [index for index, text in enumerate(sentences) if _LEGAL.search(text) and not _is_personal(text)]
        if legal and not _is_personal(sentences[0]):
            own = [text for text in sentences[: legal[-1]] if _is_personal(text)]
            after = sentences[legal[-1] + 1 :]
            is_banner = "outside" in sentences[0] or "external" in sentences[0].lower()
            own += [text for text in after if is_banner or text[0] == "\n" or _is_personal(text)]
            paragraph = paragraph[: opening.start()] + "".join(own)
    lines = paragraph.split("\n")
    return "\n".join(
        line
        for line in lines
        if not _PRINTING.fullmatch(line) and not (len(lines) > 1 and _LEGAL_TITLE.fullmatch(line))
    )


def _is_personal(text: str) -> bool:
    return "?" in text.replace("/?", "") or _PERSONAL.search(text) is not None


def _without_device(passage: str) -> str:
    before, found, device = passage.rpartition(" Sent from my ")
    if found and before.endswith((".", "?", "!")) and _is_device_line(f"Sent from my {device}"):
        return before
    return "\n".join(line for line in passage.split("\n") if not _is_device_line(line.strip()))


def _is_device_line(line: str) -> bool:
    is_footer = len(line) <= _LONGEST_LINE and _SENT_FROM.fullmatch(line) and _DEVICE.search(line)
    return bool(is_footer) and not re.search(r"\b(?:but|and|it|yesterday|today|not|to)\b", line)


def _signature_start(lines: list[str], has_body: bool) -> int:
    """Only what follows a body is a signature: "Thanks,\\nSam" alone is a message."""
    in_code = False
    for index, raw in enumerate(lines):
        line = raw.strip()
        in_code ^= line.count("```") % 2 == 1
        if has_body and not in_code and len(line) <= _LONGEST_LINE and _opens_signature(lines, index):
            return index
        has_body = has_body or not _GREETING.fullmatch(line)
    return len(lines)


def _opens_signature(lines: list[str], index: int) -> bool:
    line = lines[index].strip()
    following = [text.strip() for text in lines[index + 1 : index + 4]]
    is_named = bool(following) and _is_name(following[0])
    if line in ("--", "__", "—") or re.fullmatch(r"[-_]{3,}", line):
        is_signed = bool(following) and _SIGN_OFF.fullmatch(following[0]) is not None
        has_details = any(_CONTACT.search(text) or _JOB.search(text) for text in following)
        return (
            lines[index].lstrip() == "-- " or not following or is_signed or (is_named and (line == "--" or has_details))
        )
    if sign_off := _SIGN_OFF.fullmatch(line):
        is_thanks = _THANKS.search(line) is not None and "regards" not in line.lower()
        if sign_off["rest"]:
            return not is_thanks and sign_off["mark"] == "," and _is_name(sign_off["rest"])
        if not is_thanks:
            return is_named or not following or (sign_off["mark"] == "," and len(following[0].split()) <= 3)
        return is_named and (sign_off["mark"] in ",，" or (len(following) > 1 and _has_details(following[1:])))
    is_led_up_to = index > 0 and lines[index - 1].rstrip().endswith(":")
    is_card = (
        len(following) > 1 and _JOB.search(following[0]) and _is_name(following[0]) and _has_details(following[1:])
    )
    return bool(is_card) and " " in line and _is_name(line) and not is_led_up_to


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


def _first_part(line: str) -> str:
    return re.split(r",| [|–(-]", line.strip(" *_-~"), maxsplit=1)[0]


def _is_sentence(line: str) -> bool:
    return line.endswith((".", "!", "?", "。", "？")) and sum(word.islower() for word in line.split()) >= 2


def _signer(signature: list[str]) -> str:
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
        is_said = _is_sentence(line) or _is_personal(line) or len(line.split()) > 12
        is_own = not is_marked and (is_said or _REFERENCE.match(line)) and not _ADVERTISEMENT.search(line)
        if carries_on or _POSTSCRIPT.match(line) or (is_own and (_is_personal(line) or not _CONTACT.search(line))):
            kept.append(line)
            carries_on = len(line) > 50 and not line.endswith((".", "!", "?"))  # a wrapped line
    return kept
