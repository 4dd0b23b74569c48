"""Alpaca's instruction, input and output, with LLaMA-Factory's history of earlier exchanges."""

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn
from rejoinder.readers.flags import why_dropped
from rejoinder.readers.intake import Intake
from rejoinder.readers.messages import dialogue_with_metadata
from rejoinder.readers.threads import Record

NAME = "Alpaca"


def recognises(record: Record) -> bool:
    return "instruction" in record and bool(record.keys() & {"output", "response"})


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    if reason := why_dropped(record, place, intake, ask=False):
        intake.dropped[reason] += 1
        return []
    request = "\n".join(filter(None, (record["instruction"], record.get("input"))))
    reply = record.get("output", record.get("response"))
    history = record.get("history") or ()
    turns = []
    for exchange in (*history, [request, reply]):
        if not isinstance(exchange, list) or len(exchange) != 2 or not all(isinstance(text, str) for text in exchange):
            raise TypeError
        turns += [Turn(USER, exchange[0], learn=False), Turn(ASSISTANT, exchange[1])]
    return [dialogue_with_metadata(turns, [record])]
