"""A chat as plain text with a speaker before each message, as Intercom and Zendesk let one download it."""

import re

from rejoinder.cleaning.pasted import is_transcript
from rejoinder.dialogues.dialogue import NOBODY, Dialogue, Turn
from rejoinder.readers.intake import Intake
from rejoinder.readers.text import Source

NAME = "chat transcript"
_NEXT_CHAT = re.compile(r"\n(?=Conversation with .*\nStarted on |Chat started)")


def recognises(head: str, intake: Intake) -> bool:
    return is_transcript(_NEXT_CHAT.split(head.lstrip(), maxsplit=1)[0])


def parse(source: Source, intake: Intake) -> list[Dialogue]:
    """Each chat as a single turn, which cleaning splits."""
    chats = _NEXT_CHAT.split(source.text().lstrip())
    return [Dialogue((Turn(NOBODY, chat),)) for chat in chats if is_transcript(chat)]
