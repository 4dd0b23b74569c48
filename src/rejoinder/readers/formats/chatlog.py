"""A chat as plain text with a speaker before each message, as Intercom and Zendesk let one download it."""

import re
from pathlib import Path

from rejoinder.cleaning.pasted import is_transcript
from rejoinder.dialogues.dialogue import NOBODY, Dialogue, Turn
from rejoinder.readers.intake import Intake

NAME = "chat transcript"
_NEXT_CHAT = re.compile(r"\n(?=Conversation with .*\nStarted on |Chat started)")


def recognises(text: str, intake: Intake) -> bool:
    return is_transcript(_NEXT_CHAT.split(text.lstrip(), maxsplit=1)[0])


def parse(text: str, path: Path, intake: Intake) -> list[Dialogue]:
    """Cleaning splits each into its turns."""
    return [Dialogue((Turn(NOBODY, chat),)) for chat in _NEXT_CHAT.split(text.lstrip()) if is_transcript(chat)]
