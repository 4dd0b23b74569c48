"""Lists of speakers and texts under other keys than ours: ShareGPT, ParlAI's JSON Lines and the like."""

from typing import Any

from rejoinder.corpus.dialogue import ASSISTANT, NOBODY, USER, Dialogue, Turn, tidy
from rejoinder.corpus.readers.flags import why_dropped
from rejoinder.corpus.readers.intake import Intake
from rejoinder.corpus.readers.messages import content_text

NAME = "ShareGPT or a like transcript"
_LISTS = ("conversations", "conversation", "turns", "dialog", "dialogue", "utterances", "original")
_SPEAKERS, _TEXTS = ("from", "role", "speaker", "sender", "author", "id"), ("value", "content", "text", "utterance")
_ROLES = {"human": USER, "observation": "tool", "function_call": "tool"} | dict.fromkeys(
    ("gpt", "chatgpt", "model"), ASSISTANT
)


def _entries(record: dict[str, Any]) -> list[Any] | None:
    found = next((record[key] for key in _LISTS if isinstance(record.get(key), list)), None)
    if found and isinstance(found[0], list) and isinstance(found[0][:1] and found[0][0], dict):  # ParlAI's exchanges
        return [entry for exchange in found for entry in exchange]
    return found


def recognises(record: dict[str, Any]) -> bool:
    entries = _entries(record)
    if entries is None or "messages" in record:
        return False
    return not entries or not isinstance(entries[0], dict) or bool(entries[0].keys() & _TEXTS)


def parse(record: dict[str, Any], place: str, intake: Intake) -> list[Dialogue]:
    turns = []
    for entry in _entries(record) or ():
        if reason := isinstance(entry, dict) and why_dropped(entry, place):
            intake.dropped[reason] += 1
        else:
            turns.append(_turn(entry))
    return [Dialogue(tuple(turns))]


def _turn(entry: Any) -> Turn:
    if not isinstance(entry, dict):  # a text alone, or a speaker and a text
        entry = dict(zip(("from", "value"), (NOBODY, entry) if isinstance(entry, str) else entry, strict=False))
    speaker, text = (entry[next((key for key in keys if key in entry), keys[0])] for keys in (_SPEAKERS, _TEXTS))
    if (said := content_text(text)) is None:
        raise TypeError
    name = tidy(str(speaker))
    return Turn(_ROLES.get(name.casefold(), name), said, entry.get("weight") != 0, tidy(str(entry.get("name") or "")))
