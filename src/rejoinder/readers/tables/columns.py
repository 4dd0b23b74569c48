"""Which column of a table holds what, by its name, by its first cells, or by the user's word."""

from dataclasses import dataclass, replace
from pathlib import Path

from rejoinder.cleaning.pasted import is_transcript
from rejoinder.errors import RejoinderError
from rejoinder.readers import grid
from rejoinder.readers.flags import SPOKEN, is_flag, truth
from rejoinder.readers.intake import Intake
from rejoinder.readers.times import as_number, is_a_moment

# Names without case, spaces or punctuation, the most telling first.
_NAMES = {
    "conversation": "conversationid conversation dialogueid dialogid dialogue dialog convid convoid chatid ticketid "
    "ticketnumber ticketno ticket caseid casenumber case threadid thread sessionid session chat",
    "speaker": "role speakerrole senderrole authorrole sendertype authortype speaker sender author from direction who "
    "sentby sendername authorname speakername authorid senderid user username userid messagetype",
    "text": "text content message utterance body messagetext messagebody messagecontent plainbody commentbody "
    "bodytext comment",
    "name": "sendername authorname speakername fromname fullname displayname username name author sender speaker from",
    "customer": "customername requestername contactname clientname visitorname requester customer",
    "agent": "agentname assigneename assignee agent",
    "subject": "subject ticketsubject emailsubject conversationsubject tickettitle betreff objet sujet asunto oggetto "
    "assunto onderwerp title",
    "turn": "turn turnid turnindex turnnumber",
    "time": "sentat messagetime senton timestamp createdat datetime createdon created time sent senttime timesent",
    "date": "date day sentdate datesent messagedate",
    "id": "messageid tweetid commentid postid msgid statusid utteranceid id",
    "parent": "inresponsetotweetid inreplytotweetid inreplytostatusid inreplytomessageid inreplytoid inreplyto "
    "inresponsetoid inresponseto replytomessageid replytomsgid replytoid replyto repliesto parentmessageid "
    "parentcommentid parentpostid parentid parent",
    "inbound": "inbound isinbound incoming isincoming fromcustomer isfromcustomer iscustomer",
    "outbound": "outbound isoutbound outgoing isoutgoing fromagent isfromagent isagent isstaff isfromme fromme",
    "private": "",  # these three are found by `flags`, unless they are named
    "public": "",
    "type": "",
    "context": "context prompt customermessage question input query request instruction description body message text "
    "src source customer user",
    "instruction": "instruction",
    "reply": "reply response agentreply agentresponse completion answer output tgt target agent assistant",
    "transcript": "transcript chattranscript conversationtranscript calltranscript transcription chatlog chathistory "
    "transkript verlauf chatverlauf transcripción transcrição trascrizione",
}
_NONE = "none"
LONGEST_NAME = 60
_TITLE_LINES, _TRIED_CELLS = 3, 20
DIRECTIONS = f"{_NAMES['inbound']} {_NAMES['outbound']}".split()

# Layouts, by the columns that they need.
MESSAGES, LINKED, ONE_CHAT = (
    ("conversation", "speaker", "text"),
    ("id", "parent", "speaker", "text"),
    ("speaker", "text"),
)
PAIRS, TRANSCRIPTS = ("context", "reply"), ("transcript",)
_OF_ANY_LAYOUT = ("conversation", "customer", "agent", "subject")
_OF_MESSAGES = ("name", "turn", "time", "date", "inbound", "outbound")


@dataclass(frozen=True)
class Columns:
    header: grid.Header  # with the columns that are read, by their roles
    layout: tuple[str, ...]
    flags: list[int]  # those that may mark a note, a bot or an activity line
    sample: list[list[str]]  # each column's first cells

    def name(self, role: str) -> str:
        return grid.plain(self.header.cells[self.header.columns[role]]) if role in self.header.columns else ""


def find_header(head: str, intake: Intake) -> grid.Header | None:
    if unknown := intake.columns.keys() - {*_NAMES, SPOKEN}:
        raise RejoinderError(f"--column: there is no {min(unknown)!r}. Choose from {', '.join(_NAMES)}, {SPOKEN}.")
    own = {role: "" if name == _NONE else grid.plain(name) for role, name in intake.columns.items() if role != SPOKEN}
    if own.get("time") == "":
        own["date"] = ""
    names = _NAMES | own
    if not own.get("speaker"):  # a column that says which way a message went will do
        names["speaker"] = " ".join([names["speaker"], *DIRECTIONS])
    layouts = _layouts(intake)
    header = grid.find_header(head, names, [each for each in layouts if each != TRANSCRIPTS] or layouts)
    if (header and _layout(header, intake)) or TRANSCRIPTS not in layouts:
        return header
    return _header_of_transcripts(head, names) or header


def _header_of_transcripts(head: str, names: dict[str, str]) -> grid.Header | None:
    """A column of any name whose cells are mostly transcripts."""
    for header in grid.headers(head, names):
        if header.line > _TITLE_LINES + 1 or not header.cells or max(map(len, header.cells)) > LONGEST_NAME:
            continue
        for index, column in enumerate(grid.first_cells(head, header)):
            cells = list(filter(None, column))[:_TRIED_CELLS]
            is_named = index == header.columns.get("transcript")
            found = sum((is_named and "\n" in cell) or is_transcript(cell, is_named) for cell in cells)
            if 2 * found > len(cells):
                return replace(header, columns=header.columns | {"transcript": index})
    return None


def _layouts(intake: Intake) -> list[tuple[str, ...]]:
    named = {role for role, name in intake.columns.items() if name != _NONE}
    if named & set(PAIRS):
        return [PAIRS]
    if "transcript" in named:
        return [TRANSCRIPTS]
    if "parent" in named:
        return [LINKED]
    if intake.columns.get("conversation") == _NONE:
        return [ONE_CHAT, PAIRS]
    return [MESSAGES, LINKED, PAIRS, TRANSCRIPTS]


def _layout(header: grid.Header, intake: Intake) -> tuple[str, ...] | None:
    found = header.columns
    # Beside a column of messages, `agent` is a person and not the reply.
    just_people = "text" in found and "reply" not in intake.columns and found.get("reply", -1) == found.get("agent")
    possible = (layout for layout in _layouts(intake) if not (layout == PAIRS and just_people))
    return next((layout for layout in possible if found.keys() >= set(layout)), None)


def find_columns(head: str, path: Path, intake: Intake) -> Columns:
    header = find_header(head, intake)
    assert header is not None
    layout = _layout(header, intake) or _layouts(intake)[0]
    named = [role for role, name in intake.columns.items() if name != _NONE and role != SPOKEN]
    if missing := [role for role in (*named, *layout) if role not in header.columns]:
        endless = ", or --column conversation=none if it is all one chat" if missing[0] == "conversation" else ""
        raise RejoinderError(
            f"{path}, line {header.line}: no {missing[0]} column among {', '.join(header.cells)[:300]}. "
            f"Pass --column {missing[0]}=NAME{endless}."
        )
    sample = grid.first_cells(head, header)
    roles = {role: header.columns[role] for role in layout}
    optional = (
        *_OF_ANY_LAYOUT,
        *(_OF_MESSAGES if "speaker" in layout else ("instruction",) if layout == PAIRS else ()),
    )
    texts = {index for role, index in roles.items() if role != "speaker"}
    for role in optional:
        index = header.columns.get(role)
        if index is not None and index not in texts and _fits(role, list(filter(None, sample[index])), intake):
            roles[role] = index
    if "speaker" in layout and not (roles.keys() | intake.columns.keys()) & {"turn", "time", "date"}:
        roles |= _time_by_content(header, sample, intake)
    marked = {header.columns[role] for role in ("private", "public", "type") if role in named}
    flags = [
        index
        for index, cell in enumerate(header.cells)
        if index in marked or (is_flag(cell) and (index not in roles.values() or grid.plain(cell) == "messagetype"))
    ]
    needed = roles | {f"flag {index}": index for index in flags}
    return Columns(replace(header, columns=needed), layout, flags, sample)


def _fits(role: str, cells: list[str], intake: Intake) -> bool:
    """Whether a column holds what its name promises."""
    if role == "turn":
        return 2 * sum(as_number(cell) is not None for cell in cells) > len(cells)
    if role in ("inbound", "outbound"):
        return bool(cells) and all(truth(cell) is not None for cell in cells)
    if role == "instruction":  # one that never changes is a system prompt
        return "context" not in intake.columns and (len(cells) < 3 or len(set(cells)) > 1)
    return True


def _time_by_content(header: grid.Header, sample: list[list[str]], intake: Intake) -> dict[str, int]:
    """Of the columns of dates with clocks, the one that varies most. The others would be about the whole ticket."""
    variety = {
        index: len(set(cells) - {""})
        for index, cells in enumerate(sample)
        if any(cells) and index not in header.columns.values() and all(map(is_a_moment, filter(None, cells)))
    }
    best = [index for index, count in variety.items() if count == max(variety.values())]
    names = " or ".join(repr(header.cells[index]) for index in best)
    if len(best) == 1:
        intake.notes.add(f"Messages are ordered by the column {names}.")
        return {"time": best[0]}
    if best:
        intake.notes.add(f"Messages are taken in the order of the file. To order them by {names}: --column time=NAME.")
    return {}
