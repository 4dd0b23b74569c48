"""DailyDialog: a conversation a line, `__eou__` after each turn, no speakers."""

from pathlib import Path

from rejoinder.dialogues.dialogue import NOBODY, Dialogue, Turn
from rejoinder.errors import RejoinderError
from rejoinder.readers.intake import Intake
from rejoinder.readers.text import numbered_lines
from rejoinder.text.words import detokenise

NAME = "DailyDialog"
_END_OF_TURN = "__eou__"


def recognises(text: str, intake: Intake) -> bool:
    return _END_OF_TURN in text


def parse(text: str, path: Path, intake: Intake) -> list[Dialogue]:
    lines = list(numbered_lines(text, path))
    closed = sum(line.rstrip().endswith(_END_OF_TURN) for _, line in lines)
    dialogues = []
    for place, line in lines:
        *turns, rest = line.split(_END_OF_TURN)
        # Some corpora leave the marker off the last turn of every line; among closed lines, an open one is damaged.
        if not turns or (rest.strip() and 2 * closed >= len(lines)):
            raise RejoinderError(f"{place}: the line does not end with {_END_OF_TURN}. Is it cut off?")
        dialogues.append(Dialogue(tuple(Turn(NOBODY, detokenise(turn)) for turn in [*turns, rest] if turn.strip())))
    return dialogues
