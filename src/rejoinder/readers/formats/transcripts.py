"""Lists of speakers and texts under other keys than ours, as in ShareGPT, and transcripts that are one text."""

from typing import Any

from rejoinder.cleaning.pasted import TRANSCRIPT, is_transcript
from rejoinder.dialogues.dialogue import ASSISTANT, NOBODY, USER, Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.messages import as_turn, content_text, dialogue_with_metadata, why_message_dropped
from rejoinder.readers.threads import Record, as_text, first_key

NAME = "ShareGPT or a like transcript"
_LIST_KEYS = ("conversations", "conversation", "turns", "dialog", "dialogue", "utterances", "original", "transcript")
_SPEAKER_KEYS = ("from", "role", "speaker", "sender", "author", "id")
_TEXT_KEYS = ("value", "content", "text", "utterance")
_ROLES = {"human": USER, "gpt": ASSISTANT, "chatgpt": ASSISTANT, "model": ASSISTANT}


def recognises(record: Record) -> bool:
    if "messages" in record:
        return False
    entries = _entries(record)
    if entries is None:
        return False
    return not entries or not isinstance(entries[0], dict) or bool(entries[0].keys() & _TEXT_KEYS)


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    turns = []
    for entry in _entries(record) or ():
        fields = _as_fields(entry)
        # Where a key is missing, the KeyError names ShareGPT's.
        speaker = fields[first_key(fields, _SPEAKER_KEYS) or "from"]
        if reason := why_message_dropped(speaker, fields, place, intake):
            intake.dropped[reason] += 1
            continue
        text = content_text(fields[first_key(fields, _TEXT_KEYS) or "value"])
        if text is None:
            raise TypeError
        speaker = as_text(speaker)
        turns.append(as_turn(_ROLES.get(speaker.casefold(), speaker), text, fields))
    return [dialogue_with_metadata(turns, [record])]


def _entries(record: Record) -> list[Any] | None:
    """The record's list of messages, or None. A transcript is a single entry, which cleaning splits."""
    for key in _LIST_KEYS:
        if isinstance(record.get(key), list):
            return _flattened(record[key])
    if isinstance(record.get("transcript"), str):
        return [[TRANSCRIPT, record["transcript"]]]
    for key in (*_LIST_KEYS, "text"):
        if isinstance(record.get(key), str) and is_transcript(record[key]):
            return [record[key]]
    return None


def _flattened(entries: list[Any]) -> list[Any]:
    """ParlAI groups its messages into exchanges."""
    match entries:
        case [[dict(), *_], *_]:
            return [entry for exchange in entries for entry in exchange]
    return entries


def _as_fields(entry: Any) -> Record:
    """An entry may be an object, a text alone, or a pair of a speaker and a text."""
    if isinstance(entry, dict):
        return entry
    if isinstance(entry, str):
        return {"from": NOBODY, "value": entry}
    return dict(zip(("from", "value"), entry, strict=False))
