"""Freshdesk's tickets and their conversations, together or fetched apart."""

from pathlib import Path

from rejoinder.cleaning.markup import from_html
from rejoinder.dialogues.dialogue import ASSISTANT, PRIVATE, USER, Dialogue
from rejoinder.readers.flags import truth, why_dropped
from rejoinder.readers.threads import Customer, Gatherer, Record, message, read_each, ticket
from rejoinder.readers.timeline import Message

_FORWARDED, _OUTBOUND = 8, 10  # values of `source`, for a message and for a ticket


class Freshdesk(Gatherer):
    NAME = "Freshdesk"

    @staticmethod
    def recognises(record: Record) -> bool:
        listed = record.get("conversations")
        has_replies = isinstance(listed, list) and any(map(_is_reply, listed[:1]))
        return has_replies or "description_text" in record or _is_reply(record)

    def add(self, record: Record, path: Path, place: str) -> None:
        if _is_reply(record):
            self.gather(record.get("ticket_id", path), record.get("id"), record, place)
            return
        key = record.get("id", place)
        self.gather(key, "ticket", record, place)
        for reply in record.get("conversations") or ():
            self.gather(key, reply.get("id"), reply, place)

    def read_thread(self, key: str, entries: list[Record], place: str) -> list[Dialogue]:
        def read(entry: Record) -> Message | str:
            if entry is about:
                side = ASSISTANT if about.get("source") == _OUTBOUND else USER
                return message(place, side, _body(about, "description"), about.get("created_at") or 0)
            if reason := PRIVATE if entry.get("source") == _FORWARDED else why_dropped(entry, place, self.intake):
                return reason
            side = USER if truth(str(entry["incoming"])) else ASSISTANT
            return message(place, side, _body(entry, "body"), entry.get("created_at"))

        about = next((entry for entry in entries if not entry.keys() & {"body", "body_text"}), {})
        entries = sorted(entries, key=lambda entry: entry is not about)
        sender = next((entry.get("user_id") for entry in entries if entry.get("incoming") is True), None)
        customer = Customer.of(about.get("requester"), about.get("requester_id") or sender, about.get("email"))
        return ticket(read_each(entries, read, place, self.intake), self.intake, about.get("subject"), customer)


def _is_reply(record: object) -> bool:
    return isinstance(record, dict) and "incoming" in record and bool(record.keys() & {"body", "body_text"})


def _body(entry: Record, key: str) -> str:
    """The HTML comes first, since the text has lost the line breaks by which quotes and signatures are told."""
    return from_html(entry[key]) if entry.get(key) else entry.get(f"{key}_text") or ""
