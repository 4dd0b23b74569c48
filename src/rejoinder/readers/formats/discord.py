"""A channel as DiscordChatExporter writes it in JSON."""

from rejoinder.dialogues.dialogue import AUTOMATIC, MEDIA, NOTICE, Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Record, as_text, chat, message, read_each
from rejoinder.readers.timeline import Message

NAME = "Discord"


def recognises(record: Record) -> bool:
    return record.keys() >= {"guild", "channel", "messages"}


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    def read(entry: Record) -> Message | str:
        author = entry["author"]
        if entry["type"] not in ("Default", "Reply"):
            return NOTICE
        if author.get("isBot") or not entry["content"]:
            return AUTOMATIC if author.get("isBot") else MEDIA
        ids[as_text(author["name"])] = as_text(author.get("id"))
        return message(place, author["name"], entry["content"], entry["timestamp"], author.get("nickname"))

    ids: dict[str, str] = {}
    return chat(read_each(record["messages"], read, place, intake), intake, ids)
