"""Telegram Desktop's result.json, for one chat or for all."""

from typing import Any

from rejoinder.corpus.dialogue import AUTOMATIC, MEDIA, NOTICE, Dialogue, tidy
from rejoinder.corpus.readers.intake import Intake
from rejoinder.corpus.readers.timeline import Message, conversations

NAME = "Telegram"


def recognises(record: dict[str, Any]) -> bool:
    messages = record.get("messages")
    first = messages[0] if isinstance(messages, list) and messages else None
    return isinstance(first, dict) and first.keys() >= {"type", "date"} and "role" not in first


def parse(record: dict[str, Any], place: str, intake: Intake) -> list[Dialogue]:
    messages = []
    for message in record["messages"]:
        parts = message.get("text") or ""
        text = tidy("".join(part if isinstance(part, str) else part["text"] for part in parts))
        if message["type"].strip().casefold() != "message":
            intake.dropped[NOTICE] += 1
        elif "forwarded_from" in message:
            intake.dropped["forwarded message"] += 1
        elif "via_bot" in message or not text:
            intake.dropped[AUTOMATIC if text else MEDIA] += 1
        else:
            speaker, time = message.get("from") or message["from_id"], message.get("date_unixtime") or message["date"]
            messages.append(Message(place, tidy(str(speaker)), text, str(time)))
    return conversations([messages], intake, endless=True, sort=True)
