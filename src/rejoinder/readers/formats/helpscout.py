"""Help Scout's conversations with their threads."""

from rejoinder.dialogues.dialogue import ASSISTANT, NOTICE, PRIVATE, USER, Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Customer, Record, message, read_each, ticket
from rejoinder.readers.timeline import Message

NAME = "Help Scout"
_SIDES = {"customer": USER, "user": ASSISTANT}
_SPOKEN_TYPES = ("customer", "message", "reply", "chat", "beaconchat")


def recognises(record: Record) -> bool:
    return isinstance(record.get("_embedded"), dict) and "threads" in record["_embedded"]


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    def read(thread: Record) -> Message | str:
        if thread["type"] == "note" or thread.get("state", "published") != "published":
            return PRIVATE
        if thread["type"] not in _SPOKEN_TYPES:
            return NOTICE
        author = thread["createdBy"]
        name = f"{author.get('first') or ''} {author.get('last') or ''}"
        return message(place, _SIDES[author["type"]], thread.get("body"), thread.get("createdAt"), name)

    messages = read_each(record["_embedded"]["threads"][::-1], read, place, intake)  # the newest is first
    return ticket(messages, intake, record.get("subject"), Customer.of(record.get("primaryCustomer")))
