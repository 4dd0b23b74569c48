"""A CSV with a message a row, and columns for the conversation, the speaker and the text."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from rejoinder.corpus.dialogue import Dialogue, Turn, tidy
from rejoinder.errors import RejoinderError

# Names without case, spaces or punctuation, the most telling first.
_COLUMN_NAMES = {
    "conversation": "conversationid conversation dialogueid dialogid dialogue dialog convid chatid ticketid ticket "
    "threadid thread sessionid session chat",
    "speaker": "role speaker sender author from",
    "text": "text content message utterance body",
    "turn": "turn turnid turnindex turnnumber",
    "time": "timestamp createdat sentat datetime time date",
    "private": "private isprivate internal isinternal",
    "public": "public ispublic",
}
_REQUIRED = ("conversation", "speaker", "text")
_ORDERS: list[tuple[str, Callable[[str], Any]]] = [("turn", float), ("time", datetime.fromisoformat), ("time", float)]
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # lines
_YES, _NO = {"true", "yes", "y", "1", "1.0"}, {"false", "no", "n", "0", "0.0"}


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    width: int
    columns: dict[str, int]


def _find_header(text: str) -> _Header | None:
    """The first line that names the most of the required columns, if at least two."""
    found = []
    for number, line in enumerate(text[:100_000].split("\n")[:_HEADER_WITHIN], start=1):
        for separator in _SEPARATORS:
            written = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            cells = [re.sub(r"[\W_]", "", cell.casefold()) for cell in written]
            columns = {
                column: cells.index(present[0])
                for column, names in _COLUMN_NAMES.items()
                if (present := [name for name in names.split() if name in cells])
            }
            found.append((len(columns.keys() & _REQUIRED), _Header(number, separator, len(cells), columns)))
    named, header = max(found, key=lambda entry: entry[0])
    return header if named >= 2 else None


def recognises(text: str) -> bool:
    return _find_header(text) is not None


def parse(text: str, path: Path) -> list[Dialogue]:
    header = _find_header(text)
    assert header is not None
    if missing := [column for column in _REQUIRED if column not in header.columns]:
        names = ", ".join(_COLUMN_NAMES[missing[0]].split()[:4])
        raise RejoinderError(f"{path}, line {header.line}: no {missing[0]} column. Name it one of: {names}.")
    conversations = defaultdict(list)
    for place, row in _rows(text, path, header):
        if not row["text"] or _is_private(row, place):
            continue
        if blank := [column for column in _REQUIRED if not row[column]]:
            raise RejoinderError(f"{place}: the message has no {blank[0]}.")
        conversations[row["conversation"]].append(row)
    return [Dialogue(tuple(Turn(r["speaker"], r["text"]) for r in _in_order(rows))) for rows in conversations.values()]


def _rows(text: str, path: Path, header: _Header) -> list[tuple[str, dict[str, str]]]:
    lines = io.StringIO(text).readlines()[header.line - 1 :]
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    rows, place = [], f"{path}, line {header.line}"
    try:
        names = next(reader)
        place = f"{path}, line {header.line + reader.line_num}"
        for cells in reader:
            if cells != names and any(cell.strip() for cell in cells):
                if len(cells) <= max(header.columns.values()) or "".join(cells[header.width :]).strip():
                    raise RejoinderError(
                        f"{place}: {len(cells)} cells where the header has {header.width}. "
                        f"Is the row cut off, or a text with {header.separator!r} in it not quoted?"
                    )
                rows.append((place, {column: tidy(cells[index]) for column, index in header.columns.items()}))
            place = f"{path}, line {header.line + reader.line_num}"
    except csv.Error as error:
        raise RejoinderError(f"{place}: not a valid CSV row ({error}). Is a quote left open?") from None
    return rows


def _is_private(row: dict[str, str], place: str) -> bool:
    private, public = (row.get(column, "").casefold() for column in ("private", "public"))
    if unclear := {private, public} - _YES - _NO - {""}:
        raise RejoinderError(f"{place}: {min(unclear)!r} does not say whether this is private. Use true or false.")
    return private in _YES or public in _NO


def _in_order(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """By turn number or time where every row has one, else as in the file."""
    for column, parse_key in _ORDERS:
        with suppress(KeyError, ValueError, TypeError):
            return sorted(rows, key=lambda row: parse_key(row[column]))
    return rows
