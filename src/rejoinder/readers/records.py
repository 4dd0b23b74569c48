"""JSON and JSON Lines: finding the records, and the reader for each by its keys."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.errors import RejoinderError
from rejoinder.readers import messages
from rejoinder.readers.formats import (
    alpaca,
    discord,
    google,
    helpscout,
    intercom,
    messenger,
    telegram,
    transcripts,
    zendesk,
)
from rejoinder.readers.formats.chatwoot import Chatwoot
from rejoinder.readers.formats.freshdesk import Freshdesk
from rejoinder.readers.formats.slack import Slack
from rejoinder.readers.intake import Intake
from rejoinder.readers.text import UnknownFormatError, numbered_lines
from rejoinder.readers.threads import WRONG_SHAPE, Gatherer, OddRecordError, skip_odd, wrong_shape

_GATHERERS: tuple[type[Gatherer], ...] = (Chatwoot, Slack, Freshdesk, zendesk.Events)
# Many formats have a list called `messages` or an `id`, so those with the most telling keys come first.
_READERS: tuple[Any, ...] = (
    *(discord, telegram, messenger, Chatwoot, Slack, zendesk, intercom, Freshdesk, helpscout, google),
    *(transcripts, messages, alpaca, zendesk.Events),
)
_WRAPPERS = (
    *("tickets", "ticket_events", "audits", "chats", "list", "data", "payload", "results"),
    *("conversations", "dialogues", "ticket", "users", "members"),
)
_THREAD_KEYS = ("conversation_id", "ticket_id", "chat_id", "thread_id", "session_id", "dialogue_id")


def recognises(text: str) -> bool:
    return re.match(r'\s*(\{|\[\s*[\[{"\]])', text) is not None


def json_records(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    """A value on each line, or the entries of one array, or one value over many lines."""
    if _is_one_value(text):
        whole = _decode(text, str(path), "file")
        entries = enumerate(whole, start=1) if isinstance(whole, list) else ()
        yield from ((f"{path}, entry {n}", entry) for n, entry in entries) if entries else [(str(path), whole)]
    else:
        yield from _by_line(text, path, 1)


def _by_line(text: str, path: Path, first_line: int) -> Iterator[tuple[str, Any]]:
    return ((place, _decode(line, place, "line")) for place, line in numbered_lines(text, path, first_line))


def is_a_whole_record(line: bytes) -> bool:
    try:
        return bool(_reader_of(record := json.loads(line.decode("utf-8-sig")))) and not _is_a_message(record)
    except (ValueError, RecursionError):
        return False


def _is_a_message(record: Any) -> bool:
    return isinstance(record, dict) and record.keys() >= {"role", "content"}


def _is_one_value(text: str) -> bool:
    first, second, *_ = [line[0].rstrip() for line in islice(re.finditer(r"(?m)^[^\S\n]*\S.*", text), 2)] + [""]
    opening = first.lstrip()
    if second.startswith(opening[0]) and opening != "[":
        return False
    return opening.startswith("[") or bool(second and not first.endswith("}"))


def _decode(text: str, place: str, unit: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        where = f", line {error.lineno}" if unit == "file" and isinstance(error, json.JSONDecodeError) else ""
        cause = getattr(error, "msg", error)
        raise RejoinderError(f"{place}{where}: not one whole JSON value ({cause}). Is the {unit} cut off?") from None
    except RecursionError:
        raise RejoinderError(f"{place}: the JSON is nested too deeply.") from None


class RecordReader:
    """Reads the JSON files of one run. Some exports are whole only at the end, and come from `gathered`."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._gatherers = {kind: kind(intake) for kind in _GATHERERS}
        self.records_gathered = 0

    def parse(self, text: str, path: Path) -> list[Dialogue]:
        return self._read(_with_messages_joined(json_records(text, path), path), path, is_whole_file=True)

    def parse_block(self, text: str, path: Path, first_line: int) -> list[Dialogue]:
        return self._read(_by_line(text, path, first_line), path, is_whole_file=False)

    def gathered(self) -> Iterator[Dialogue]:
        return (dialogue for gatherer in self._gatherers.values() for dialogue in gatherer.dialogues())

    def _read(self, records: Iterable[tuple[str, Any]], path: Path, is_whole_file: bool) -> list[Dialogue]:
        """An odd record is skipped and counted. If most are odd, the file is being misread."""
        dialogues, problems = list[Dialogue](), list[str]()
        total = unknown = 0
        for place, record in (inner for entry in records for inner in _unwrapped(*entry)):
            total += 1
            if not (reader := _reader_of(record)):
                unknown += 1
                problems.append(f'{place}: expected an object with a "messages" list, or another known kind of record.')
                continue
            try:
                if reader in self._gatherers:
                    self._gatherers[reader].add(record, path, place)
                    self.records_gathered += 1
                else:
                    dialogues += reader.parse(record, place, self._intake)
            except OddRecordError as error:
                problems.append(str(error))
            except WRONG_SHAPE as fault:
                problems.append(wrong_shape(place, reader.NAME, fault))
            else:
                self._intake.files.setdefault(str(path), reader.NAME)
        if 2 * len(problems) > total and (is_whole_file or len(problems) > 1):
            raise (UnknownFormatError if unknown == total and is_whole_file else RejoinderError)(problems[0])
        for problem in problems:
            skip_odd(problem, self._intake)
        return dialogues


def _with_messages_joined(records: Iterable[tuple[str, Any]], path: Path) -> Iterator[tuple[str, Any]]:
    """Records that are single messages are one conversation, or one for each id that they give."""
    threads = defaultdict[str, list[Any]](list)
    for place, record in records:
        if _is_a_message(record):
            threads[next((f", {key} {record[key]}" for key in _THREAD_KEYS if key in record), "")].append(record)
        else:
            yield place, record
    yield from ((f"{path}{thread}", {"messages": listed}) for thread, listed in threads.items())


def _reader_of(record: Any) -> Any:
    return next((reader for reader in _READERS if isinstance(record, dict) and reader.recognises(record)), None)


def _unwrapped(place: str, record: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Exports often put their list of records under a key or two."""
    if isinstance(record, list):
        is_a_page = bool(record) and _reader_of(record[0]) in _GATHERERS
        yield from ((place, entry) for entry in record) if is_a_page else [(place, {"messages": record})]
    elif depth > 2 or not isinstance(record, dict) or not record.keys() & _WRAPPERS or _reader_of(record):
        yield place, record
    elif isinstance(inner := record[next(key for key in _WRAPPERS if key in record)], list):
        users = {"users": zendesk.by_id(record["users"])} if isinstance(record.get("users"), list) else {}
        for number, entry in enumerate(inner, start=1):
            yield f"{place}, entry {number}", users | entry if isinstance(entry, dict) else entry
    else:
        yield from _unwrapped(place, inner, depth + 1)
