"""Telegram Desktop's result.json, for one chat or for all."""

from rejoinder.dialogues.dialogue import AUTOMATIC, MEDIA, NOTICE, Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Record, as_text, chat, message, read_each
from rejoinder.readers.timeline import Message

NAME = "Telegram"


def recognises(record: Record) -> bool:
    listed = record.get("messages")
    return isinstance(listed, list) and any(
        isinstance(entry, dict)
        and "role" not in entry
        and (entry.keys() >= {"type", "date"} or entry.get("type") == "unsupported")
        for entry in listed[:10]
    )


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    def read(entry: Record) -> Message | str:
        text = "".join(part if isinstance(part, str) else part["text"] for part in entry.get("text") or "")
        if entry["type"].strip().casefold() != "message":
            return NOTICE
        if "forwarded_from" in entry:
            return "forwarded message"
        if "via_bot" in entry or not text.strip():
            return AUTOMATIC if text else MEDIA
        speaker = as_text(entry.get("from") or entry["from_id"])
        ids[speaker] = as_text(entry.get("from_id"))
        return message(place, speaker, text, entry.get("date_unixtime") or entry["date"])

    ids: dict[str, str] = {}
    return chat(read_each(record["messages"], read, place, intake), intake, ids)
