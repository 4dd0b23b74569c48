"""Freshdesk's tickets and their conversations, together or fetched apart."""

from pathlib import Path

from rejoinder.cleaning.markup import from_html
from rejoinder.dialogues.dialogue import ASSISTANT, PRIVATE, USER, Dialogue
from rejoinder.readers.flags import parse_bool, why_dropped
from rejoinder.readers.threads import Customer, Gatherer, Record, make_message, read_messages, ticket_dialogues
from rejoinder.readers.timeline import Message

# Values of `source`.
_FORWARDED_MESSAGE = 8
_OUTBOUND_TICKET = 10


class Freshdesk(Gatherer):
    NAME = "Freshdesk"

    @staticmethod
    def recognises(record: Record) -> bool:
        replies = record.get("conversations")
        has_replies = isinstance(replies, list) and bool(replies) and _is_reply(replies[0])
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
        ticket = next((entry for entry in entries if not entry.keys() & {"body", "body_text"}), {})

        def read(entry: Record) -> Message | str:
            if entry is ticket:
                side = ASSISTANT if ticket.get("source") == _OUTBOUND_TICKET else USER
                return make_message(place, side, _body(ticket, "description"), ticket.get("created_at") or 0)
            if entry.get("source") == _FORWARDED_MESSAGE:
                return PRIVATE
            if reason := why_dropped(entry, place, self.intake):
                return reason
            side = USER if parse_bool(str(entry["incoming"])) else ASSISTANT
            return make_message(place, side, _body(entry, "body"), entry.get("created_at"))

        entries = sorted(entries, key=lambda entry: entry is not ticket)  # The ticket's description comes first.
        sender = next((entry.get("user_id") for entry in entries if entry.get("incoming") is True), None)
        customer = Customer.of(ticket.get("requester"), ticket.get("requester_id") or sender, ticket.get("email"))
        messages = read_messages(entries, read, place, self.intake)
        return ticket_dialogues(messages, self.intake, ticket.get("subject"), customer)


def _is_reply(record: object) -> bool:
    return isinstance(record, dict) and "incoming" in record and bool(record.keys() & {"body", "body_text"})


def _body(entry: Record, key: str) -> str:
    """Prefer the HTML, since the plain text has lost the line breaks by which quotes and signatures are told."""
    if entry.get(key):
        return from_html(entry[key])
    return entry.get(f"{key}_text") or ""
