"""JSON and JSON Lines: finding the records, and the reader for each by its keys."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, starmap
from pathlib import Path
from typing import Any, Literal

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
from rejoinder.readers.threads import SHAPE_ERRORS, Gatherer, MalformedRecordError, describe_shape_error, first_key

_GATHERERS: tuple[type[Gatherer], ...] = (Chatwoot, Slack, Freshdesk, zendesk.Events)
# Many formats have a list called `messages` or an `id`, so those with the most distinctive keys are tried first.
_READERS: tuple[Any, ...] = (
    discord,
    telegram,
    messenger,
    Chatwoot,
    Slack,
    zendesk,
    intercom,
    Freshdesk,
    helpscout,
    google,
    transcripts,
    messages,
    alpaca,
    zendesk.Events,
)
# Exports often put their list of records under one or two of these keys.
_WRAPPERS = (
    "tickets ticket_events audits chats list data payload results conversations dialogues ticket users members"
).split()
_MAX_WRAPPER_DEPTH = 2
_THREAD_KEYS = ("conversation_id", "ticket_id", "chat_id", "thread_id", "session_id", "dialogue_id")


def recognises(head: str) -> bool:
    return re.match(r'\s*(\{|\[\s*[\[{"\]])', head) is not None


def json_records(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    """Each record with its place: a value on each line, or the entries of one array, or one value over many lines."""
    if not _is_one_value(text):
        yield from _line_records(text, path, first_line=1)
        return
    value = _decode(text, str(path), "file")
    if isinstance(value, list):
        for number, entry in enumerate(value, start=1):
            yield f"{path}, entry {number}", entry
    else:
        yield str(path), value


def is_a_whole_record(line: bytes) -> bool:
    """Whether a line is a record of a known format, and not one message of a conversation that spans many lines."""
    try:
        record = json.loads(line.decode("utf-8-sig"))
        return _reader_of(record) is not None and not _is_a_message(record)
    except (ValueError, RecursionError):
        return False


class RecordReader:
    """Reads the JSON files of one run. Some exports are whole only at the end, and come from `gathered`."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._gatherers = {kind: kind(intake) for kind in _GATHERERS}
        self.records_gathered = 0

    def parse(self, text: str, path: Path) -> list[Dialogue]:
        return self._read(_with_messages_joined(json_records(text, path), path), path, is_whole_file=True)

    def parse_block(self, text: str, path: Path, first_line: int) -> list[Dialogue]:
        return self._read(_line_records(text, path, first_line), path, is_whole_file=False)

    def gathered(self) -> Iterator[Dialogue]:
        for gatherer in self._gatherers.values():
            yield from gatherer.dialogues()

    def _read(self, records: Iterable[tuple[str, Any]], path: Path, is_whole_file: bool) -> list[Dialogue]:
        """A malformed record is skipped and counted. If most are malformed, the file is being misread."""
        dialogues: list[Dialogue] = []
        problems: list[str] = []
        total = 0
        unknown = 0
        for place, record in chain.from_iterable(starmap(_unwrapped, records)):
            total += 1
            reader = _reader_of(record)
            if reader is None:
                unknown += 1
                problems.append(f'{place}: expected an object with a "messages" list, or another known kind of record.')
                continue
            try:
                if reader in self._gatherers:
                    self._gatherers[reader].add(record, path, place)
                    self.records_gathered += 1
                else:
                    dialogues += reader.parse(record, place, self._intake)
            except MalformedRecordError as error:
                problems.append(str(error))
            except SHAPE_ERRORS as error:
                problems.append(describe_shape_error(place, reader.NAME, error))
            else:
                self._intake.files.setdefault(str(path), reader.NAME)
        if 2 * len(problems) > total and (is_whole_file or len(problems) > 1):
            if unknown == total and is_whole_file:
                raise UnknownFormatError(problems[0])
            raise RejoinderError(problems[0])
        for problem in problems:
            self._intake.skip_record(problem)
        return dialogues


def _is_one_value(text: str) -> bool:
    """Whether the text is a single JSON value and not JSON Lines, going by its first two lines that are not blank."""
    lines = (match[0].rstrip() for match in re.finditer(r"(?m)^[^\S\n]*\S.*", text))
    first = next(lines, "").lstrip()
    second = next(lines, "")
    if second.startswith(first[:1]) and first != "[":
        return False
    return first.startswith("[") or (second != "" and not first.endswith("}"))


def _line_records(text: str, path: Path, first_line: int) -> Iterator[tuple[str, Any]]:
    for place, line in numbered_lines(text, path, first_line):
        yield place, _decode(line, place, "line")


def _decode(text: str, place: str, unit: Literal["file", "line"]) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        if unit == "file" and isinstance(error, json.JSONDecodeError):
            place = f"{place}, line {error.lineno}"
        cause = getattr(error, "msg", error)
        raise RejoinderError(f"{place}: not one whole JSON value ({cause}). Is the {unit} cut off?") from None
    except RecursionError:
        raise RejoinderError(f"{place}: the JSON is nested too deeply.") from None


def _is_a_message(record: Any) -> bool:
    return isinstance(record, dict) and record.keys() >= {"role", "content"}


def _with_messages_joined(records: Iterable[tuple[str, Any]], path: Path) -> Iterator[tuple[str, Any]]:
    """Join the records that are single messages into one conversation, or into one for each id that they give."""
    by_place = defaultdict[str, list[Any]](list)
    for place, record in records:
        if _is_a_message(record):
            key = first_key(record, _THREAD_KEYS)
            thread_place = f"{path}, {key} {record[key]}" if key else str(path)
            by_place[thread_place].append(record)
        else:
            yield place, record
    for place, thread in by_place.items():
        yield place, {"messages": thread}


def _reader_of(record: Any) -> Any:
    """The module or the `Gatherer` class that reads a record, or None."""
    if isinstance(record, dict):
        for reader in _READERS:
            if reader.recognises(record):
                return reader
    return None


def _unwrapped(place: str, record: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The records in a value, which may be a page of them, a bare list of messages, or a wrapper around a list."""
    if isinstance(record, list):
        is_a_page = bool(record) and _reader_of(record[0]) in _GATHERERS
        if is_a_page:
            for entry in record:
                yield place, entry
        else:
            yield place, {"messages": record}
        return
    wrapper = first_key(record, _WRAPPERS) if isinstance(record, dict) else None
    if wrapper is None or depth > _MAX_WRAPPER_DEPTH or _reader_of(record):
        yield place, record
    elif isinstance(record[wrapper], list):
        # Zendesk lists its users once for a whole page. Each entry is given them.
        users = {"users": zendesk.by_id(record["users"])} if isinstance(record.get("users"), list) else {}
        for number, entry in enumerate(record[wrapper], start=1):
            yield f"{place}, entry {number}", users | entry if isinstance(entry, dict) else entry
    else:
        yield from _unwrapped(place, record[wrapper], depth + 1)
