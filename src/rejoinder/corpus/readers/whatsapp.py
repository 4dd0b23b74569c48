"""A WhatsApp export: one endless chat, with a date, a time and a name before each message."""

import re
from pathlib import Path

from rejoinder.corpus.dialogue import MEDIA, NOTICE, Dialogue, tidy
from rejoinder.corpus.readers.intake import Intake
from rejoinder.corpus.readers.text import numbered_lines
from rejoinder.corpus.readers.timeline import Message, conversations

NAME = "WhatsApp"
_MARKS = "\u200e\u200f\u202a\u202c\ufeff"
_HALF_DAY = r"(?:[ap]\.?\s?m\.?|[上下]午|晚上|凌晨|오[전후]|午[前後]|[صم])"
_TIME = (
    rf"\d{{1,4}}[-/.]\s?\d{{1,2}}[-/.]\s?\d{{1,4}}[.,،]?\s(?:[^\W\d]{{1,6}}\.?\s)?{_HALF_DAY}?\s?"
    rf"\d{{1,2}}[:.]\d{{2}}(?:[:.]\d{{2}})?(?:\s?{_HALF_DAY})?"
)
_HEADER = re.compile(rf"\s*(?:\[({_TIME})\]:?(?:\s-)?|({_TIME})(?:\s[-–]|:|(?<=:\d\d:\d\d)))\s(.*)", re.IGNORECASE)
_SAID = re.compile(r'([^:"“]{1,80}):\s?(.*)')
_EDITED = re.compile(r"\s*<This message was edited>$")
_WITHOUT_MARKS = str.maketrans("", "", _MARKS)


def recognises(text: str, intake: Intake) -> bool:
    return any(_HEADER.match(line) for line in text[:5000].translate(_WITHOUT_MARKS).lstrip().split("\n")[:5])


def parse(text: str, path: Path, intake: Intake) -> list[Dialogue]:
    entries: list[tuple[str, str, bool, list[str]]] = []
    for place, line in numbered_lines(text, path):
        if header := _HEADER.match(line.translate(_WITHOUT_MARKS)):
            # An iPhone puts a direction mark before what it, and not a person, wrote.
            entries.append((place, header[1] or header[2], ": \u200e" in line, [header[3]]))
        elif entries:
            entries[-1][3].append(line.translate(_WITHOUT_MARKS))
    messages = []
    for place, time, by_phone, (first, *rest) in entries:
        said = _SAID.fullmatch(first)
        if not said or by_phone or re.fullmatch(r"<[^<>]+>|null", said[2].strip()):
            intake.dropped[MEDIA if said else NOTICE] += 1
        else:
            body = _EDITED.sub("", tidy("\n".join([said[2], *rest])))
            messages.append(Message(place, tidy(said[1]).lstrip("~ "), body, time))
    return conversations([messages], intake, endless=True, sort=False)
