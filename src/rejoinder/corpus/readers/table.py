"""A table with a message a row, or with a context and its reply a row."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from rejoinder.corpus.dialogue import ASSISTANT, USER, Dialogue, Turn
from rejoinder.corpus.readers import grid
from rejoinder.corpus.readers.intake import AUTOMATIC, NOTICE, PRIVATE, Intake
from rejoinder.corpus.readers.timeline import Message, as_dialogue, conversations
from rejoinder.corpus.readers.times import is_only_a_clock
from rejoinder.errors import RejoinderError

NAME = "table"
# Names without case, spaces or punctuation, the most telling first.
_COLUMN_NAMES = {
    "conversation": "conversationid conversation dialogueid dialogid dialogue dialog convid convoid chatid ticketid "
    "ticketnumber ticketno ticket caseid casenumber case threadid thread sessionid session chat",
    "speaker": "role speakerrole senderrole authorrole sendertype authortype speaker sender author from direction who "
    "sentby sendername authorname speakername authorid senderid user username",
    "text": "text content message utterance body messagetext messagebody messagecontent plainbody commentbody comment",
    "name": "name sendername authorname speakername fromname fullname displayname author sender speaker from",
    "customer": "customername requestername contactname clientname requester",
    "agent": "agentname assigneename assignee",
    "turn": "turn turnid turnindex turnnumber",
    "time": "timestamp createdat sentat datetime created sent senton createdon messagetime time",
    "date": "date day",
    "private": "private isprivate internal isinternal internalnote privatenote isnote",
    "public": "public ispublic",
    "kind": "messagetype visibility commenttype type kind",
    "context": "context prompt question input query src source customermessage customer user request",
    "reply": "reply response completion answer output tgt target agentreply agentresponse agent assistant",
}
_BY_MESSAGE, _BY_PAIR = ("conversation", "speaker", "text"), ("context", "reply")
_NONE = "none"
_YES = {"true", "yes", "y", "1", "1.0", "x", "wahr", "ja", "vrai", "oui", "verdadero", "sí"}
_NO = {"false", "no", "n", "0", "0.0", "falsch", "nein", "faux", "non", "falso"}
_KINDS = {
    **dict.fromkeys(["note", "internal", "private", "internalnote", "privatenote", "internalcomment"], PRIVATE),
    **dict.fromkeys(["bot", "template", "automated", "automatic", "automation", "autoreply", "trigger"], AUTOMATIC),
    **dict.fromkeys(["activity", "event", "system", "action", "status", "assignment"], NOTICE),
}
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


def parse(text: str, path: Path, intake: Intake) -> list[Dialogue]:
    header, layouts = _header(text, intake), _layouts(intake)
    assert header is not None
    layout = next((layout for layout in layouts if header.columns.keys() >= set(layout)), layouts[0])
    named = [column for column, name in intake.columns.items() if name != _NONE]
    if missing := [column for column in (*named, *layout) if column not in header.columns]:
        endless = ", or --column conversation=none if it is all one chat" * (missing[0] == "conversation")
        raise RejoinderError(
            f"{path}, line {header.line}: no {missing[0]} column among {', '.join(header.cells)[:300]}. "
            f"Pass --column {missing[0]}=NAME{endless}."
        )
    rows = _public(grid.rows(text, path, header), intake)
    return _pairs(rows, intake) if layout == _BY_PAIR else _messages(rows, layout, intake)


def _public(rows: _Rows, intake: Intake) -> _Rows:
    kept = []
    for place, row in rows:
        private, public = (row.get(column, "").casefold() for column in ("private", "public"))
        if unclear := {private, public} - _YES - _NO - {""}:
            raise RejoinderError(f"{place}: {min(unclear)!r} does not say whether this is private. Use true or false.")
        if reason := PRIVATE if private in _YES or public in _NO else _KINDS.get(grid.plain(row.get("kind", ""))):
            intake.dropped[reason] += 1
        else:
            kept.append((place, row))
    return kept


def _pairs(rows: _Rows, intake: Intake) -> list[Dialogue]:
    whole = [row for _, row in rows if row["context"] and row["reply"]]
    intake.dropped["row without a context or a reply"] += len(rows) - len(whole)
    dialogues = []
    for row in whole:
        earlier = row["context"].split(_TURN_SEPARATOR)
        turns = [Turn((ASSISTANT, USER)[(len(earlier) - i) % 2], text, learn=False) for i, text in enumerate(earlier)]
        dialogues.append(Dialogue((*turns, Turn(ASSISTANT, row["reply"])), people=_people([row])))
    return dialogues


def _messages(rows: _Rows, layout: tuple[str, ...], intake: Intake) -> list[Dialogue]:
    threads = defaultdict[str, _Rows](list)
    for place, row in rows:
        if not row["text"]:
            continue
        if blank := [column for column in layout if not row[column]]:
            raise RejoinderError(f"{place}: the message has no {blank[0]}.")
        threads[row.get("conversation", "").casefold()].append((place, row))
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
    if is_only_a_clock(time):
        time = date and f"{date.removesuffix(' 00:00:00')} {time}"
    return Message(place, row["speaker"], row["text"], time or date, row.get("name", ""))


def _with_people(dialogue: Dialogue, rows: _Rows) -> Dialogue:
    return Dialogue(dialogue.turns, people=_people([row for _, row in rows]))


def _people(rows: list[dict[str, str]]) -> tuple[tuple[str, str], ...]:
    sides = {"customer": USER, "agent": ASSISTANT}
    return tuple({(row[column], side): None for row in rows for column, side in sides.items() if row.get(column)})
