"""A CSV with a message a row, and columns for the conversation, the speaker and the text."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from rejoinder.corpus.dialogue import Dialogue, Turn
from rejoinder.corpus.readers import grid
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
_YES, _NO = {"true", "yes", "y", "1", "1.0"}, {"false", "no", "n", "0", "0.0"}


def recognises(text: str) -> bool:
    return grid.find_header(text, _COLUMN_NAMES, [_REQUIRED]) is not None


def parse(text: str, path: Path) -> list[Dialogue]:
    header = grid.find_header(text, _COLUMN_NAMES, [_REQUIRED])
    assert header is not None
    if missing := [column for column in _REQUIRED if column not in header.columns]:
        names = ", ".join(_COLUMN_NAMES[missing[0]].split()[:4])
        raise RejoinderError(f"{path}, line {header.line}: no {missing[0]} column. Name it one of: {names}.")
    conversations = defaultdict(list)
    for place, row in grid.rows(text, path, header):
        if not row["text"] or _is_private(row, place):
            continue
        if blank := [column for column in _REQUIRED if not row[column]]:
            raise RejoinderError(f"{place}: the message has no {blank[0]}.")
        conversations[row["conversation"]].append(row)
    return [Dialogue(tuple(Turn(r["speaker"], r["text"]) for r in _in_order(rows))) for rows in conversations.values()]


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
