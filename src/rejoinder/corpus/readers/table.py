"""A table with a message a row, or with a context and its reply a row."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rejoinder.corpus.dialogue import ASSISTANT, USER, Dialogue, Turn
from rejoinder.corpus.readers import grid
from rejoinder.corpus.readers.flags import is_flag, why_dropped
from rejoinder.corpus.readers.intake import Intake
from rejoinder.corpus.readers.timeline import Message, as_dialogue, conversations
from rejoinder.corpus.readers.times import is_a_moment, is_only_a_clock
from rejoinder.errors import RejoinderError

NAME = "table"
# Names without case, spaces or punctuation, the most telling first.
_COLUMN_NAMES = {
    "conversation": "conversationid conversation dialogueid dialogid dialogue dialog convid convoid chatid ticketid "
    "ticketnumber ticketno ticket caseid casenumber case threadid thread sessionid session chat",
    "speaker": "role speakerrole senderrole authorrole sendertype authortype speaker sender author from direction who "
    "sentby sendername authorname speakername authorid senderid user username",
    "text": "text content message utterance body messagetext messagebody messagecontent plainbody commentbody comment",
    "name": "sendername authorname speakername fromname fullname displayname username name author sender speaker from",
    "customer": "customername requestername contactname clientname requester customer",
    "agent": "agentname assigneename assignee agent",
    "turn": "turn turnid turnindex turnnumber",
    "time": "sentat messagetime senton timestamp createdat datetime createdon created time sent senttime timesent",
    "date": "date day sentdate datesent messagedate",
    "private": "",  # these three are found by `flags`, unless they are named
    "public": "",
    "type": "",
    "context": "context prompt customermessage question input query request description src source customer user",
    "reply": "reply response agentreply agentresponse completion answer output tgt target agent assistant",
}
_BY_MESSAGE, _BY_PAIR = ("conversation", "speaker", "text"), ("context", "reply")
_NONE = "none"
_TURN_SEPARATOR = " [SEP] "

_Rows = list[tuple[str, dict[str, str]]]


def _header(text: str, intake: Intake) -> grid.Header | None:
    if unknown := intake.columns.keys() - _COLUMN_NAMES.keys():
        raise RejoinderError(f"--column: there is no {min(unknown)!r}. Choose from {', '.join(_COLUMN_NAMES)}.")
    own = {column: "" if name == _NONE else grid.plain(name) for column, name in intake.columns.items()}
    own |= {"date": ""} if own.get("time") == "" else {}
    return grid.find_header(text, _COLUMN_NAMES | own, _layouts(intake))


def _layouts(intake: Intake) -> list[tuple[str, ...]]:
    by_message = _BY_MESSAGE[intake.columns.get("conversation") == _NONE :]
    return [_BY_PAIR] if intake.columns.keys() & _BY_PAIR else [by_message, _BY_PAIR]


def recognises(text: str, intake: Intake) -> bool:
    return _header(text, intake) is not None


def opens_with_header(text: str, intake: Intake) -> bool:
    """Whether it is surely a table, though its rows may look like another format's lines."""
    header = _header(text, intake)
    return header is not None and all(len(cell) < 60 and not cell.strip()[:1].isdigit() for cell in header.cells)


def parse(text: str, path: Path, intake: Intake) -> list[Dialogue]:
    header, layouts = _header(text, intake), _layouts(intake)
    assert header is not None
    columns = header.columns
    # Beside a column of messages, `customer` and `agent` are people and not a pair of texts.
    just_people = "text" in columns and columns.get("reply", -1) == columns.get("agent")
    layout = next((each for each in layouts[: 2 - just_people] if columns.keys() >= set(each)), layouts[0])
    named = [column for column, name in intake.columns.items() if name != _NONE]
    if missing := [column for column in (*named, *layout) if column not in columns]:
        endless = ", or --column conversation=none if it is all one chat" * (missing[0] == "conversation")
        raise RejoinderError(
            f"{path}, line {header.line}: no {missing[0]} column among {', '.join(header.cells)[:300]}. "
            f"Pass --column {missing[0]}=NAME{endless}."
        )
    if layout != _BY_PAIR and not (columns.keys() | intake.columns.keys()) & {"turn", "time", "date"}:
        columns = columns | _time_by_content(text, header, intake)
    texts = {columns[column] for column in layout}
    kept = {
        column: index for column, index in columns.items() if column not in ("customer", "agent") or index not in texts
    }
    off = {column for column, name in intake.columns.items() if name == _NONE}
    flags = {cell: index for index, cell in enumerate(header.cells) if is_flag(cell) and grid.plain(cell) not in off}
    rows = []
    for place, row in grid.rows(text, path, replace(header, columns=flags | kept)):
        if reason := why_dropped({key: row[key] for key in (*flags, "private", "public", "type") if key in row}, place):
            intake.dropped[reason] += 1
        else:
            rows.append((place, row))
    return _pairs(rows, intake) if layout == _BY_PAIR else _messages(rows, layout, intake)


def _time_by_content(text: str, header: grid.Header, intake: Intake) -> dict[str, int]:
    """Of the columns of dates with clocks, the one that varies most. The others would be about the whole ticket."""
    variety = {
        index: len(set(cells))
        for index, cells in enumerate(grid.first_cells(text, header))
        if cells and index not in header.columns.values() and all(map(is_a_moment, cells))
    }
    best = [index for index, count in variety.items() if count == max(variety.values())]
    names = " or ".join(repr(header.cells[index]) for index in best)
    if len(best) == 1:
        intake.notes.add(f"Messages are ordered by the column {names}.")
        return {"time": best[0]}
    if best:
        intake.notes.add(f"Messages are taken in the order of the file. To order them by {names}: --column time=NAME.")
    return {}


def _pairs(rows: _Rows, intake: Intake) -> list[Dialogue]:
    whole = [row for _, row in rows if row["context"] and row["reply"]]
    intake.dropped["row without a context or a reply"] += len(rows) - len(whole)
    dialogues = []
    for row in whole:
        earlier = row["context"].split(_TURN_SEPARATOR)
        turns = [Turn((ASSISTANT, USER)[(len(earlier) - i) % 2], text, learn=False) for i, text in enumerate(earlier)]
        thread = row.get("conversation") or row.get("customer", "")
        dialogues.append(Dialogue((*turns, Turn(ASSISTANT, row["reply"])), people=_people([row]), thread=thread))
    return dialogues


def _messages(rows: _Rows, layout: tuple[str, ...], intake: Intake) -> list[Dialogue]:
    threads = defaultdict[str, _Rows](list)
    contacts = any(row["speaker"].casefold() == "contact" for _, row in rows)  # Chatwoot's agents are its users
    for place, row in rows:
        if not row["text"]:
            continue
        if blank := [column for column in layout if not row[column]]:
            raise RejoinderError(f"{place}: the message has no {blank[0]}.")
        speaker = ASSISTANT if contacts and row["speaker"].casefold() == USER else row["speaker"]
        threads[row.get("conversation", "")].append((place, row | {"speaker": speaker}))
    endless = "conversation" not in layout
    with suppress(KeyError, ValueError):
        numbered = [sorted(own, key=lambda entry: float(entry[1]["turn"])) for own in threads.values()]
        if not endless:
            return [_with_people(as_dialogue([_message(*entry) for entry in own]), own) for own in numbered]
    found = conversations([[_message(*entry) for entry in own] for own in threads.values()], intake, endless, sort=True)
    return found if endless else list(map(_with_people, found, threads.values()))


def _message(place: str, row: dict[str, str]) -> Message:
    """A clock without a date cannot order a conversation that passes midnight, so the file's order stands."""
    time, date = row.get("time", ""), row.get("date", "")
    if is_only_a_clock(time, beside_a_date=bool(date)):
        time = date and f"{date.removesuffix(' 00:00:00')} {time}"
    return Message(place, row["speaker"], row["text"], time or date, row.get("name", ""))


def _with_people(dialogue: Dialogue, rows: _Rows) -> Dialogue:
    return Dialogue(dialogue.turns, people=_people([row for _, row in rows]), thread=rows[0][1].get("customer", ""))


def _people(rows: list[dict[str, str]]) -> tuple[tuple[str, str], ...]:
    sides = {"customer": USER, "agent": ASSISTANT}
    return tuple({(row[column], side): None for row in rows for column, side in sides.items() if row.get(column)})
