"""A WhatsApp export: one endless chat, with a date, a time and a name before each message."""

import re
from typing import NamedTuple

from rejoinder.dialogues.dialogue import MEDIA, NOTICE, Dialogue, tidy
from rejoinder.readers.intake import Intake
from rejoinder.readers.text import Source, numbered_lines
from rejoinder.readers.threads import chat_dialogues
from rejoinder.readers.timeline import Message

NAME = "WhatsApp"
_MARK = "\u200e"  # An iPhone puts this before text that the app wrote, and not a person.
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
# The stamp is in brackets, before a dash, or before a colon. The last group is the rest of the line.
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
_SPEAKER_AND_TEXT = re.compile(rf'({_NAME}):(?:\s|$)(.*)|([^:"“]{{1,80}}):(.*)')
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


class _Entry(NamedTuple):
    """A message or a notice."""

    place: str
    stamp: str
    after_stamp: str  # the rest of the first line
    lines: list[str]  # as they are in the file


def recognises(head: str, intake: Intake) -> bool:
    first_lines = head[:5000].translate(_WITHOUT_MARKS).lstrip().split("\n")[:5]
    return any(_HEADER.match(line) for line in first_lines)


def parse(source: Source, intake: Intake) -> list[Dialogue]:
    messages = []
    for entry in _entries(source):
        match = _SPEAKER_AND_TEXT.fullmatch(entry.after_stamp)
        if not match:
            intake.dropped[NOTICE] += 1
            continue
        text = _typed_text(entry.lines, first_words=match[2] or match[4] or "")
        if not text:
            intake.dropped[MEDIA] += 1
            continue
        speaker = tidy(match[1] or match[3]).lstrip("~ ")
        messages.append(Message(entry.place, speaker, text, _plain_time(entry.stamp)))
    return chat_dialogues(messages, intake, ids={}, sort=False)


def _entries(source: Source) -> list[_Entry]:
    entries: list[_Entry] = []
    for place, line in numbered_lines(source.text(), source.name):
        if header := _HEADER.match(line.translate(_WITHOUT_MARKS)):
            stamp = header[1] or header[2] or header[3]
            entries.append(_Entry(place, stamp, header[4], [line]))
        elif entries:
            entries[-1].lines.append(line)
    return entries


def _typed_text(lines: list[str], first_words: str) -> str:
    """What a person typed in a message. `first_words` is its first line without the stamp and the speaker."""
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
    """The stamp with its date first, its year in the Common Era, and a clock of 24 hours."""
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
            hours = hours + 12 if 6 <= hours < 12 else hours % 12
        elif _AFTERNOON.search(words):
            hours = hours % 12 + 12
    date = re.sub(r"25\d\d", lambda year: str(int(year[0]) - _BUDDHIST_YEARS), date)
    return f"{date} {hours}:{':'.join(rest)}"
