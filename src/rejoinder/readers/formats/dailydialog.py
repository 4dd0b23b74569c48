"""DailyDialog: a conversation a line, `__eou__` after each turn, no speakers."""

from rejoinder.dialogues.dialogue import NOBODY, Dialogue, Turn
from rejoinder.errors import RejoinderError
from rejoinder.readers.intake import Intake
from rejoinder.readers.text import Source, numbered_lines
from rejoinder.text.words import detokenise

NAME = "DailyDialog"
_END_OF_TURN = "__eou__"


def recognises(head: str, intake: Intake) -> bool:
    return _END_OF_TURN in head


def parse(source: Source, intake: Intake) -> list[Dialogue]:
    lines = list(numbered_lines(source.text(), source.name))
    # Some corpora leave the marker off the last turn of every line. Among closed lines, an open one is damaged.
    closed_lines = sum(line.rstrip().endswith(_END_OF_TURN) for _, line in lines)
    must_be_closed = 2 * closed_lines >= len(lines)
    dialogues = []
    for place, line in lines:
        texts = line.split(_END_OF_TURN)
        if len(texts) == 1 or (must_be_closed and texts[-1].strip()):
            raise RejoinderError(f"{place}: the line does not end with {_END_OF_TURN}. Is it cut off?")
        dialogues.append(Dialogue(tuple(Turn(NOBODY, detokenise(text)) for text in texts if text.strip())))
    return dialogues
