"""Help Scout's conversations with their threads."""

from rejoinder.dialogues.dialogue import ASSISTANT, NOTICE, PRIVATE, USER, Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Customer, Record, make_message, read_messages, ticket_dialogues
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
        return make_message(place, _SIDES[author["type"]], thread.get("body"), thread.get("createdAt"), name)

    oldest_first = record["_embedded"]["threads"][::-1]
    messages = read_messages(oldest_first, read, place, intake)
    return ticket_dialogues(messages, intake, record.get("subject"), Customer.of(record.get("primaryCustomer")))
