"""Google's contact centre conversations."""

import re

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Customer, Record, message, read_each, ticket

NAME = "Google contact centre"


def recognises(record: Record) -> bool:
    return isinstance(record.get("entries"), list) and "messages" not in record


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    """Its microseconds may count from the start of the call, so they are not read as a date."""
    entries = record["entries"]
    if all(re.fullmatch(r"\d{1,20}", str(entry.get("start_timestamp_usec"))) for entry in entries):
        entries = sorted(entries, key=lambda entry: int(entry["start_timestamp_usec"]))
    messages = read_each(entries, lambda entry: message(place, entry["role"], entry.get("text")), place, intake)
    return ticket(messages, intake, None, Customer())
