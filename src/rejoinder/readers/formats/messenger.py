"""A thread of Facebook Messenger or Instagram."""

import re

from rejoinder.dialogues.dialogue import MEDIA, NOTICE, Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Record, chat, message, read_each
from rejoinder.readers.timeline import Message

NAME = "Messenger"
_DEED = (
    r"(?:sent (?:an attachment|a (?:photo|video|link|sticker|GIF|voice message|live location))|(?:un|)sent a message"
    r"|(?:named|left|created) the group.*|(?:added|removed) .{1,80} (?:to|from) the group"
    r"|(?:changed|set|cleared) (?:the|your|his|her|their) (?:own )?(?:group photo|chat theme|theme|nickname|emoji).*"
    r"|missed (?:your|a) (?:video )?call.*|(?:started|joined) (?:a|the) (?:video )?(?:call|chat)|pinned a message)\."
    r"|reacted \S{1,12} to your message ?"
)
_NOTICE = re.compile(
    rf"(\S+)(?: \S+){{0,3}}? (?:{_DEED})|(?:You are now connected on Messenger|The (?:video )?(?:call|chat) ended)\.?"
)


def recognises(record: Record) -> bool:
    listed = record.get("messages")
    return isinstance(listed, list) and any(
        isinstance(m, dict) and "sender_name" in m and "role" not in m for m in listed[:1]
    )


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    def read(entry: Record) -> Message | str:
        sender, text = _mended(entry["sender_name"]), _mended(entry.get("content") or "")
        if entry.get("is_unsent") or not text:
            return MEDIA
        notice = _NOTICE.fullmatch(text)
        is_worded_as_one = notice and (notice[1] in (None, "You") or sender.startswith(notice[1]))
        if is_worded_as_one or "call_duration" in entry or entry.get("type") in ("Call", "Subscribe", "Unsubscribe"):
            return NOTICE
        return message(place, sender, text, entry["timestamp_ms"])

    return chat(read_each(record["messages"][::-1], read, place, intake), intake, {})  # the newest is first


def _mended(text: str) -> str:
    """The export escapes each byte of UTF-8 as a character of its own."""
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:  # a tool has mended it already
        return text
