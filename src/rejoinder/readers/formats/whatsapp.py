"""A WhatsApp export: one endless chat, with a date, a time and a name before each message."""

import re
from pathlib import Path

from rejoinder.dialogues.dialogue import MEDIA, NOTICE, Dialogue, tidy
from rejoinder.readers.intake import Intake
from rejoinder.readers.text import numbered_lines
from rejoinder.readers.threads import with_ids
from rejoinder.readers.timeline import Message, conversations

NAME = "WhatsApp"
_MARK = "\u200e"  # an iPhone puts it before what it, and not a person, wrote
_WITHOUT_MARKS = str.maketrans("", "", f"{_MARK}\u200f\u202a\u202c\u2066\u2068\u2069\ufeff")

# A stamp is a date and a clock in either order. Words of any language may name the era and the part of the day.
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = (
    r"\d{1,4}[-/.年]\s?\d{1,2}[-/.月]\s?\d{1,4}"
    rf"|{_MONTH}\s\d{{1,2}}(?:,?\s\d{{4}})?|\d{{1,2}}\s{_MONTH}(?:,?\s\d{{4}})?"
)
_CLOCK = r"\d{1,2}(?:[:.]|\s?h\s?)\d{2}(?:[:.]\d{2})?"
_WORDS = r"[^\d\[\]:–-]{0,22}?"
_STAMP = rf"(?:{_DATE})(?!\d){_WORDS}{_CLOCK}{_WORDS}|{_WORDS}{_CLOCK}{_WORDS}\s(?:{_DATE})"
_HEADER = re.compile(
    rf"\s*(?:\[({_STAMP})\]:?(?:\s-)?|(?=\d|{_MONTH})({_STAMP})\s[-–]"
    rf"|((?:{_DATE})\.?,?\s{_CLOCK}(?:\s?[ap]\.?\s?m\.?)?)(?::|(?<=:\d\d:\d\d)))\s(.*)",
    re.IGNORECASE,
)
_PARTS = re.compile(rf"(?P<date>{_DATE})(?![\d:])|(?P<clock>{_CLOCK})", re.IGNORECASE)
_AFTERNOON = re.compile(
    r"\bp\.?\s?m\b|noon|evening|nachm|abend|mittags|tarde|soir|midi|sera|pomeriggio|\b(?:ös|ch|ptg|odp|ip|em)\b|μ\.?\s?μ"
    r"|下午|中午|傍晚|晚上|오후|午後|م|вечера|дня|शाम|दोपहर"
)
_MORNING = re.compile(
    r"\ba\.?\s?m\b|morning|midnight|vorm|morgens|mañana|manhã|madrugada|matin|mattin|\b(?:öö|sa|pg|dop|ap|fm)\b|π\.?\s?μ"
    r"|上午|凌晨|清晨|早上|오전|午前|ص|утра|सुबह"
)
_NIGHT = re.compile(r"night|nachts|noche|noite|nuit|notte|ночи|रात")
_BUDDHIST_YEARS = 543

_NAME = r'(?:[^"“]|"[^"]{0,40}"|“[^”]{0,40}”){1,80}?'
_SAID = re.compile(rf'({_NAME}):(?:\s|$)(.*)|([^:"“]{{1,80}}):(.*)')
_EDITED = re.compile(
    rf"{_MARK}<[^<>]{{1,60}}>$"
    r"|<[^<>]{0,40}(?:was edited|bearbeitet|se editó|editad[ao]|modifié"
    r"|modificato|bewerkt|изменено|düzenlendi)[^<>]{0,20}>$",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(r"\.\w{2,5}(?: •.*)?$")
_BY_THE_APP = re.compile(
    r"<[^<>]+>|null|live location shared|Live-Standort (?:wird )?geteilt|ubicación en tiempo real compartida"
    r"|(?:Waiting for this message|Warte auf diese Nachricht|Esperando (?:este|el) mensaje|En attente de ce message"
    r"|Aguardando (?:esta )?mensagem|In attesa del messaggio)(?:\..{0,80})?"
    r"|\w{1,15} ?: https://(?:maps\.google\.com/\?q=|foursquare\.com/v/)\S+"
    r"|(?:POLL|UMFRAGE|ENCUESTA|SONDAGE|ENQUETE|SONDAGGIO|PEILING|ОПРОС) ?:|EVENT: .*"
    r"|(?:You received a view once|View once) (?:message|photo|video|voice message).*"
    r"|(?:Missed )?(?:[Vv]oice|[Vv]ideo) call[.,] (?:\d+ (?:sec|min|hr)|No answer|Tap to call back).*"
)


def recognises(text: str, intake: Intake) -> bool:
    return any(_HEADER.match(line) for line in text[:5000].translate(_WITHOUT_MARKS).lstrip().split("\n")[:5])


def parse(text: str, path: Path, intake: Intake) -> list[Dialogue]:
    entries: list[tuple[str, re.Match[str], list[str]]] = []
    for place, line in numbered_lines(text, path):
        if header := _HEADER.match(line.translate(_WITHOUT_MARKS)):
            entries.append((place, header, [line]))
        elif entries:
            entries[-1][2].append(line)
    messages = []
    for place, header, lines in entries:
        if not (said := _SAID.fullmatch(header[4])):
            intake.dropped[NOTICE] += 1
        elif body := _written(lines, first_words=said[2] or said[4] or ""):
            speaker = tidy(said[1] or said[3]).lstrip("~ ")
            messages.append(Message(place, speaker, body, _plain_time(header[1] or header[2] or header[3])))
        else:
            intake.dropped[MEDIA] += 1
    return [with_ids(dialogue, {}) for dialogue in conversations([messages], intake, endless=True, sort=False)]


def _written(lines: list[str], first_words: str) -> str:
    """What a person wrote in a message, given its lines as they are in the file, and the first without its header."""
    if f": {_MARK}" in lines[0] or _BY_THE_APP.fullmatch(first_words.strip()):
        return ""
    text = "\n".join([first_words, *lines[1:]]).translate(_WITHOUT_MARKS).rstrip()
    if edited := _EDITED.search(lines[-1].rstrip()):
        return text.removesuffix(edited[0].translate(_WITHOUT_MARKS))
    if lines[0].startswith(_MARK) and f" {_MARK}" in lines[-1]:  # an attachment, after its caption or its name
        attachment = lines[-1].partition(f" {_MARK}")[2].translate(_WITHOUT_MARKS).rstrip()
        caption = text.removesuffix(attachment).rstrip()
        return "" if _FILE_NAME.search(caption) else caption
    return text


def _plain_time(stamp: str) -> str:
    """The date first, in our era, and a clock of 24 hours."""
    parts = list(_PARTS.finditer(stamp))
    date = next((part["date"] for part in parts if part["date"]), "")
    clock = next((part["clock"] for part in parts if part["clock"]), "")
    if not date or not clock:
        return stamp
    hour, *rest = re.findall(r"\d+", clock)
    hours = int(hour)
    words = _PARTS.sub(" ", stamp).casefold()
    if hours <= 12:
        if _MORNING.search(words):
            hours %= 12
        elif _NIGHT.search(words):
            hours = hours % 12 + (12 if 6 <= hours < 12 else 0)
        elif _AFTERNOON.search(words):
            hours = hours % 12 + 12
    date = re.sub(r"25\d\d", lambda year: str(int(year[0]) - _BUDDHIST_YEARS), date)
    return f"{date} {hours}:{':'.join(rest)}"
