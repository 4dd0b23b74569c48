"""Chatwoot's messages: pages from its API, conversations that hold them, or a webhook's events."""

from pathlib import Path

from rejoinder.dialogues.dialogue import ASSISTANT, AUTOMATIC, MEDIA, USER, Dialogue
from rejoinder.readers.flags import why_dropped
from rejoinder.readers.threads import Customer, Gatherer, Record, message, read_each, ticket
from rejoinder.readers.timeline import Message

_SIDES = {0: USER, "0": USER, "incoming": USER, 1: ASSISTANT, "1": ASSISTANT, "outgoing": ASSISTANT}


class Chatwoot(Gatherer):
    NAME = "Chatwoot"

    @staticmethod
    def recognises(record: Record) -> bool:
        listed = record.get("messages")
        return _is_message(listed[0] if isinstance(listed, list) and listed else record)

    def add(self, record: Record, path: Path, place: str) -> None:
        if _is_message(record):
            key = record.get("conversation_id") or (record.get("conversation") or {}).get("id") or path
            self.gather(key, record.get("id"), record, place)
            return
        for entry in record["messages"]:
            self.gather(entry.get("conversation_id") or record.get("id") or place, entry.get("id"), entry, place)

    def read_thread(self, key: str, entries: list[Record], place: str) -> list[Dialogue]:
        def read(entry: Record) -> Message | str:
            flags = {name: entry.get(name) for name in ("private", "message_type")}
            if reason := why_dropped(flags, place, self.intake):
                return reason
            side = _SIDES[entry["message_type"]]
            sender = entry.get("sender") or {}
            kind = str(sender.get("type") or entry.get("sender_type") or ("" if names_senders else "user"))
            attributes = entry.get("content_attributes") or {}
            if side == ASSISTANT and (kind.lower() != "user" or attributes.get("automation_rule_id")):
                return AUTOMATIC
            if attributes.get("deleted") or not entry["content"]:
                return MEDIA
            return message(place, side, entry["content"], entry.get("created_at"), sender.get("name"))

        # An automation has no sender, which tells only in an export that keeps senders.
        names_senders = any("type" in (entry.get("sender") or {}) or entry.get("sender_type") for entry in entries)
        if all(isinstance(entry.get("id"), int) for entry in entries):
            entries = sorted(entries, key=lambda entry: entry["id"])
        incoming = next((entry for entry in entries if entry.get("message_type") in (0, "0", "incoming")), {})
        subject = ((incoming.get("content_attributes") or {}).get("email") or {}).get("subject")
        return ticket(
            read_each(entries, read, place, self.intake), self.intake, subject, Customer.of(incoming.get("sender"))
        )


def _is_message(record: object) -> bool:
    return isinstance(record, dict) and record.keys() >= {"message_type", "content"} and "role" not in record
