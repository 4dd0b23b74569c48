"""Lists of speakers and texts under other keys than ours, as in ShareGPT, and transcripts that are one text."""

from typing import Any

from rejoinder.cleaning.pasted import TRANSCRIPT, is_transcript
from rejoinder.dialogues.dialogue import ASSISTANT, NOBODY, NOT_SAID, USER, Dialogue, Turn
from rejoinder.readers.flags import why_dropped
from rejoinder.readers.intake import Intake
from rejoinder.readers.messages import content_text, described, is_machine
from rejoinder.readers.threads import Record, as_text

NAME = "ShareGPT or a like transcript"
_LISTS = ("conversations", "conversation", "turns", "dialog", "dialogue", "utterances", "original", "transcript")
_SPEAKERS, _TEXTS = ("from", "role", "speaker", "sender", "author", "id"), ("value", "content", "text", "utterance")
_ROLES = {"human": USER, "gpt": ASSISTANT, "chatgpt": ASSISTANT, "model": ASSISTANT}


def _entries(record: Record) -> list[Any] | None:
    found = next((record[key] for key in _LISTS if isinstance(record.get(key), list)), None)
    if found is None:  # cleaning splits a transcript
        if isinstance(record.get("transcript"), str):
            return [[TRANSCRIPT, record["transcript"]]]
        texts = (record[key] for key in (*_LISTS, "text") if isinstance(record.get(key), str))
        return [text for text in texts if is_transcript(text)][:1] or None
    if found and isinstance(found[0], list) and isinstance(found[0][:1] and found[0][0], dict):  # ParlAI's exchanges
        return [entry for exchange in found for entry in exchange]
    return found


def recognises(record: Record) -> bool:
    if "messages" in record or (entries := _entries(record)) is None:
        return False
    return not entries or not isinstance(entries[0], dict) or bool(entries[0].keys() & _TEXTS)


def parse(record: Record, place: str, intake: Intake) -> list[Dialogue]:
    turns = []
    for entry in map(_as_fields, _entries(record) or ()):
        speaker = entry[next((key for key in _SPEAKERS if key in entry), "from")]
        if reason := NOT_SAID if is_machine(speaker, entry) else why_dropped(entry, place, intake):
            intake.dropped[reason] += 1
            continue
        said = content_text(entry[next((key for key in _TEXTS if key in entry), "value")])
        if said is None:
            raise TypeError
        role = _ROLES.get(as_text(speaker).casefold(), as_text(speaker))
        turns.append(Turn(role, said, entry.get("weight") != 0, as_text(entry.get("name") or "")))
    return [described(turns, [record])]


def _as_fields(entry: Any) -> Record:
    """An entry may also be a text alone, or a speaker and a text."""
    if isinstance(entry, dict):
        return entry
    return dict(zip(("from", "value"), (NOBODY, entry) if isinstance(entry, str) else entry, strict=False))
