"""A thread of Facebook Messenger or Instagram."""

import re

from rejoinder.dialogues.dialogue import MEDIA, NOTICE, Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Record, chat_dialogues, first_message, make_message, read_messages
from rejoinder.readers.timeline import Message

NAME = "Messenger"
_ACTIVITY = (
    r"(?:sent (?:an attachment|a (?:photo|video|link|sticker|GIF|voice message|live location))|(?:un|)sent a message"
    r"|(?:named|left|created) the group.*|(?:added|removed) .{1,80} (?:to|from) the group"
    r"|(?:changed|set|cleared) (?:the|your|his|her|their) (?:own )?(?:group photo|chat theme|theme|nickname|emoji).*"
    r"|missed (?:your|a) (?:video )?call.*|(?:started|joined) (?:a|the) (?:video )?(?:call|chat)|pinned a message)\."
    r"|reacted \S{1,12} to your message ?"
)
_NOTICE = re.compile(
    rf"(\S+)(?: \S+){{0,3}}? (?:{_ACTIVITY})"
    r"|(?:You are now connected on Messenger|The (?:video )?(?:call|chat) ended)\.?"
)
_NOTICE_TYPES = ("Call", "Subscribe", "Unsubscribe")


def recognises(record: Record) -> bool:
    first = first_message(record)
    return isinstance(first, dict) and "sender_name" in first and "role" not in first


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    def read(entry: Record) -> Message | str:
        sender = _fix_encoding(entry["sender_name"])
        text = _fix_encoding(entry.get("content") or "")
        if entry.get("is_unsent") or not text:
            return MEDIA
        if _is_notice(text, sender) or "call_duration" in entry or entry.get("type") in _NOTICE_TYPES:
            return NOTICE
        return make_message(place, sender, text, entry["timestamp_ms"])

    oldest_first = record["messages"][::-1]
    return chat_dialogues(read_messages(oldest_first, read, place, intake), intake, ids={})


def _is_notice(text: str, sender: str) -> bool:
    """Whether the text is worded as the app's notices are, and is about its sender or nobody."""
    notice = _NOTICE.fullmatch(text)
    if not notice:
        return False
    actor = notice[1]
    return actor in (None, "You") or sender.startswith(actor)


def _fix_encoding(text: str) -> str:
    """The export escapes each byte of UTF-8 as a character of its own."""
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:  # A tool has fixed it already.
        return text
