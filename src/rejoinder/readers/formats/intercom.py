"""Intercom's conversations, as its API gives them."""

from rejoinder.dialogues.dialogue import ASSISTANT, AUTOMATIC, MEDIA, NOTICE, PRIVATE, USER, Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Customer, Record, make_message, read_messages, ticket_dialogues
from rejoinder.readers.timeline import Message

NAME = "Intercom"
_SIDES = {"user": USER, "lead": USER, "contact": USER, "admin": ASSISTANT, "team": ASSISTANT}
_SPOKEN_PARTS = ("comment", "assignment", "open", "close")  # The last three may carry a reply.


def recognises(record: Record) -> bool:
    return "conversation_parts" in record or (record.get("type") == "conversation" and "source" in record)


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    def read(part: Record) -> Message | str:
        author = part["author"]
        kind = part["part_type"]
        if "note" in kind:
            return PRIVATE
        if kind not in _SPOKEN_PARTS or not part.get("body"):
            return NOTICE
        if author["type"] not in _SIDES or author.get("from_ai_agent") or part.get("delivered_as") == "automated":
            return AUTOMATIC
        if part.get("redacted"):
            return MEDIA
        return make_message(place, _SIDES[author["type"]], part["body"], part.get("created_at"), author.get("name"))

    opening = record.get("source") or record.get("conversation_message") or {}
    parts = record.get("conversation_parts") or []
    if isinstance(parts, dict):
        parts = parts["conversation_parts"]
    if opening:
        parts = [opening | {"part_type": "comment", "created_at": record.get("created_at") or 0}, *parts]
    authors = (part.get("author") or {} for part in parts if isinstance(part, dict))
    contact = next((author for author in authors if _SIDES.get(author.get("type", "")) == USER), None)
    messages = read_messages(parts, read, place, intake)
    return ticket_dialogues(messages, intake, opening.get("subject"), Customer.of(contact))
