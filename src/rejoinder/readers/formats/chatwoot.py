"""Chatwoot's messages: pages from its API, conversations that hold them, or a webhook's events."""

from pathlib import Path

from rejoinder.dialogues.dialogue import ASSISTANT, AUTOMATIC, MEDIA, USER, Dialogue
from rejoinder.readers.flags import why_dropped
from rejoinder.readers.threads import (
    Customer,
    Gatherer,
    Record,
    first_message,
    make_message,
    nested,
    read_messages,
    ticket_dialogues,
)
from rejoinder.readers.timeline import Message

_INCOMING = (0, "0", "incoming")
_OUTGOING = (1, "1", "outgoing")
_SIDES = dict.fromkeys(_INCOMING, USER) | dict.fromkeys(_OUTGOING, ASSISTANT)


class Chatwoot(Gatherer):
    NAME = "Chatwoot"

    @staticmethod
    def recognises(record: Record) -> bool:
        return _is_message(first_message(record) or record)

    def add(self, record: Record, path: Path, place: str) -> None:
        if _is_message(record):
            key = record.get("conversation_id") or nested(record, "conversation", "id") or path
            self.gather(key, record.get("id"), record, place)
            return
        for entry in record["messages"]:
            self.gather(entry.get("conversation_id") or record.get("id") or place, entry.get("id"), entry, place)

    def read_thread(self, key: str, entries: list[Record], place: str) -> list[Dialogue]:
        # An automation has no sender, but that shows only in an export that keeps senders.
        keeps_senders = any("type" in (entry.get("sender") or {}) or entry.get("sender_type") for entry in entries)
        default_sender_type = "" if keeps_senders else "user"

        def read(entry: Record) -> Message | str:
            flags = {name: entry.get(name) for name in ("private", "message_type")}
            if reason := why_dropped(flags, place, self.intake):
                return reason
            side = _SIDES[entry["message_type"]]
            sender = entry.get("sender") or {}
            sender_type = str(sender.get("type") or entry.get("sender_type") or default_sender_type)
            attributes = entry.get("content_attributes") or {}
            if side == ASSISTANT and (sender_type.lower() != "user" or attributes.get("automation_rule_id")):
                return AUTOMATIC  # Chatwoot calls a human agent a user.
            if attributes.get("deleted") or not entry["content"]:
                return MEDIA
            return make_message(place, side, entry["content"], entry.get("created_at"), sender.get("name"))

        if all(isinstance(entry.get("id"), int) for entry in entries):
            entries = sorted(entries, key=lambda entry: entry["id"])
        first_incoming = next((entry for entry in entries if entry.get("message_type") in _INCOMING), {})
        subject = nested(first_incoming, "content_attributes", "email", "subject")
        messages = read_messages(entries, read, place, self.intake)
        return ticket_dialogues(messages, self.intake, subject, Customer.of(first_incoming.get("sender")))


def _is_message(record: object) -> bool:
    return isinstance(record, dict) and record.keys() >= {"message_type", "content"} and "role" not in record
