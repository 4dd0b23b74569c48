"""Google's contact centre conversations."""

import re

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Customer, Record, make_message, read_messages, ticket_dialogues
from rejoinder.readers.timeline import Message

NAME = "Google contact centre"


def recognises(record: Record) -> bool:
    return isinstance(record.get("entries"), list) and "messages" not in record


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    def read(entry: Record) -> Message:
        return make_message(place, entry["role"], entry.get("text"))

    entries = record["entries"]
    # The microseconds may count from the start of the call, so they order the entries but are not read as a date.
    if all(re.fullmatch(r"\d{1,20}", str(entry.get("start_timestamp_usec"))) for entry in entries):
        entries = sorted(entries, key=lambda entry: int(entry["start_timestamp_usec"]))
    return ticket_dialogues(read_messages(entries, read, place, intake), intake, subject=None, customer=Customer())
