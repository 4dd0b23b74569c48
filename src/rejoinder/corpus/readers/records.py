"""JSON and JSON Lines: finding the records, and the reader for each by its keys."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.readers import helpdesk, messages, telegram, transcripts
from rejoinder.corpus.readers.intake import Intake
from rejoinder.corpus.readers.text import UnknownFormatError, numbered_lines
from rejoinder.errors import RejoinderError

NAME = "JSON"
_READERS = (telegram, helpdesk, transcripts, messages)
_WRAPPERS = ("tickets", "chats", "list", "data", "results", "conversations", "dialogues")


def recognises(text: str, intake: Intake) -> bool:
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


def parse(text: str, path: Path, intake: Intake) -> list[Dialogue]:
    records = list(json_records(text, path))
    if records and all(_is_a_message(record) for _, record in records):
        records = [(str(path), {"messages": [record for _, record in records]})]  # one conversation's messages
    return _dialogues(records, path, intake, is_alone=len(records) == 1)


def parse_block(text: str, path: Path, intake: Intake, first_line: int) -> list[Dialogue]:
    return _dialogues(_by_line(text, path, first_line), path, intake, is_alone=False)


def _dialogues(records: Iterable[tuple[str, Any]], path: Path, intake: Intake, is_alone: bool) -> list[Dialogue]:
    dialogues: list[Dialogue] = []
    for place, record in (inner for entry in records for inner in _unwrapped(*entry)):
        if not (reader := _reader_of(record)):
            problem = UnknownFormatError if is_alone and not dialogues else RejoinderError
            raise problem(f'{place}: expected an object with a "messages" list, or another known kind of record.')
        try:
            dialogues += reader.parse(record, place, intake)
        except (KeyError, TypeError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else "a value is of the wrong type"
            raise RejoinderError(f"{place}: not a whole record of {reader.NAME}: {cause}.") from None
        intake.files[str(path)] = reader.NAME
    return dialogues


def _reader_of(record: Any) -> Any:
    return next((reader for reader in _READERS if isinstance(record, dict) and reader.recognises(record)), None)


def _unwrapped(place: str, record: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Exports often put their list of records under a key or two."""
    if isinstance(record, list):
        yield place, {"messages": record}
    elif depth > 2 or _reader_of(record) or not isinstance(record, dict) or not record.keys() & _WRAPPERS:
        yield place, record
    elif isinstance(inner := record[next(key for key in _WRAPPERS if key in record)], list):
        users = {"users": helpdesk.by_id(record["users"])} if isinstance(record.get("users"), list) else {}
        for number, entry in enumerate(inner, start=1):
            yield f"{place}, entry {number}", users | entry if isinstance(entry, dict) else entry
    else:
        yield from _unwrapped(place, inner, depth + 1)
