"""A channel as DiscordChatExporter writes it in JSON."""

from rejoinder.dialogues.dialogue import AUTOMATIC, MEDIA, NOTICE, Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Record, as_text, chat_dialogues, make_message, read_messages
from rejoinder.readers.timeline import Message

NAME = "Discord"


def recognises(record: Record) -> bool:
    return record.keys() >= {"guild", "channel", "messages"}


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    ids: dict[str, str] = {}

    def read(entry: Record) -> Message | str:
        author = entry["author"]
        if entry["type"] not in ("Default", "Reply"):
            return NOTICE
        if author.get("isBot"):
            return AUTOMATIC
        if not entry["content"]:
            return MEDIA
        ids[as_text(author["name"])] = as_text(author.get("id"))
        return make_message(place, author["name"], entry["content"], entry["timestamp"], author.get("nickname"))

    return chat_dialogues(read_messages(record["messages"], read, place, intake), intake, ids)
