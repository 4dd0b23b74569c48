"""Telegram Desktop's result.json, for one chat or for all."""

from rejoinder.dialogues.dialogue import AUTOMATIC, MEDIA, NOTICE, Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Record, as_text, chat_dialogues, make_message, read_messages
from rejoinder.readers.timeline import Message

NAME = "Telegram"


def recognises(record: Record) -> bool:
    messages = record.get("messages")
    return isinstance(messages, list) and any(map(_is_message, messages[:10]))


def _is_message(entry: object) -> bool:
    if not isinstance(entry, dict) or "role" in entry:
        return False
    return entry.keys() >= {"type", "date"} or entry.get("type") == "unsupported"


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    ids: dict[str, str] = {}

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
        return make_message(place, speaker, text, entry.get("date_unixtime") or entry["date"])

    return chat_dialogues(read_messages(record["messages"], read, place, intake), intake, ids)
