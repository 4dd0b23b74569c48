"""A Slack export: a folder for each channel with a file for each day, and users.json for the names."""

import html
import re
from pathlib import Path

from rejoinder.dialogues.dialogue import AUTOMATIC, NOTICE, Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Gatherer, Record, chat, message, read_each
from rejoinder.readers.timeline import Message

_SPOKEN_SUBTYPES = (None, "thread_broadcast", "file_share", "me_message")
_MARKUP = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Slack(Gatherer):
    NAME = "Slack"

    def __init__(self, intake: Intake) -> None:
        super().__init__(intake)
        self._names: dict[str, str] = {}
        self._bots = {"USLACKBOT"}

    @staticmethod
    def recognises(record: Record) -> bool:
        listed = record.get("messages")
        return _is_message(listed[0] if isinstance(listed, list) and listed else record) or _is_user(record)

    def add(self, record: Record, path: Path, place: str) -> None:
        if _is_user(record):
            self._names[record["id"]] = _name(record | (record.get("profile") or {})) or _name(record)
            if record.get("is_bot"):
                self._bots.add(record["id"])
            return
        channel = path.parent if _DAY.match(path.name) else path
        for entry in record.get("messages") or [record]:
            if "user" in entry and (name := _name(entry.get("user_profile") or {})):
                self._names.setdefault(entry["user"], name)
            self.gather((channel, entry.get("thread_ts")), entry.get("ts"), entry, place)

    def read_thread(self, key: str, entries: list[Record], place: str) -> list[Dialogue]:
        def read(entry: Record) -> Message | str:
            if entry.get("bot_id") or entry.get("user") in self._bots or entry.get("subtype") == "bot_message":
                return AUTOMATIC
            if entry.get("subtype") not in _SPOKEN_SUBTYPES:
                return NOTICE
            speaker = self._names.get(entry["user"]) or entry["user"]
            ids[speaker] = str(entry["user"])
            return message(place, speaker, html.unescape(_MARKUP.sub(self._shown, entry["text"])), entry["ts"])

        ids: dict[str, str] = {}
        messages = read_each(entries, read, place, self.intake)
        return chat(messages, self.intake, ids, endless=not entries[0].get("thread_ts"))

    def _shown(self, markup: re.Match[str]) -> str:
        target, label = markup.groups()
        if target[0] in "@!":
            return f"@{self._names.get(target[1:]) or (label or target[1:]).lstrip('@')}"
        return f"#{label or target[1:]}" if target[0] == "#" else label or target.removeprefix("mailto:")


def _is_message(record: object) -> bool:
    return (
        isinstance(record, dict)
        and "ts" in record
        and "role" not in record
        and bool(record.keys() & {"text", "subtype"})
    )


def _is_user(record: Record) -> bool:
    is_described = bool(record.keys() & {"profile", "real_name", "name"})
    return is_described and re.fullmatch(r"[UW][A-Z\d]+", str(record.get("id"))) is not None


def _name(profile: Record) -> str:
    return str(profile.get("real_name") or profile.get("display_name") or profile.get("name") or "")
