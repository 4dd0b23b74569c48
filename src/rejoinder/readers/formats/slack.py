"""A Slack export: a folder for each channel with a file for each day, and users.json for the names."""

import html
import re
from pathlib import Path

from rejoinder.dialogues.dialogue import AUTOMATIC, NOTICE, Dialogue
from rejoinder.readers.intake import Intake
from rejoinder.readers.threads import Gatherer, Record, chat_dialogues, first_message, make_message, read_messages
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
        return _is_message(first_message(record) or record) or _is_user(record)

    def add(self, record: Record, path: Path, place: str) -> None:
        if _is_user(record):
            self._names[record["id"]] = _name(record | (record.get("profile") or {})) or _name(record)
            if record.get("is_bot"):
                self._bots.add(record["id"])
            return
        channel = path.parent if _DAY.match(path.name) else path
        for entry in record.get("messages") or [record]:
            name = _name(entry.get("user_profile") or {}) if "user" in entry else ""
            if name:
                self._names.setdefault(entry["user"], name)
            self.gather((channel, entry.get("thread_ts")), entry.get("ts"), entry, place)

    def read_thread(self, key: str, entries: list[Record], place: str) -> list[Dialogue]:
        ids: dict[str, str] = {}

        def read(entry: Record) -> Message | str:
            if entry.get("bot_id") or entry.get("user") in self._bots or entry.get("subtype") == "bot_message":
                return AUTOMATIC
            if entry.get("subtype") not in _SPOKEN_SUBTYPES:
                return NOTICE
            speaker = self._names.get(entry["user"]) or entry["user"]
            ids[speaker] = str(entry["user"])
            text = html.unescape(_MARKUP.sub(self._as_shown, entry["text"]))
            return make_message(place, speaker, text, entry["ts"])

        messages = read_messages(entries, read, place, self.intake)
        return chat_dialogues(messages, self.intake, ids, endless=not entries[0].get("thread_ts"))

    def _as_shown(self, markup: re.Match[str]) -> str:
        """A mention, a channel or a link as Slack displays it."""
        target, label = markup.groups()
        if target[0] in "@!":
            name = self._names.get(target[1:]) or (label or target[1:]).lstrip("@")
            return f"@{name}"
        if target[0] == "#":
            return f"#{label or target[1:]}"
        return label or target.removeprefix("mailto:")


def _is_message(record: object) -> bool:
    if not isinstance(record, dict) or "role" in record:
        return False
    return "ts" in record and ("text" in record or "subtype" in record)


def _is_user(record: Record) -> bool:
    is_described = bool(record.keys() & {"profile", "real_name", "name"})
    return is_described and re.fullmatch(r"[UW][A-Z\d]+", str(record.get("id"))) is not None


def _name(profile: Record) -> str:
    return str(profile.get("real_name") or profile.get("display_name") or profile.get("name") or "")
