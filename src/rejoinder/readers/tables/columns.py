"""Which column of a table holds what, by its name, by its first cells, or by the user's word."""

from dataclasses import dataclass, replace
from pathlib import Path

from rejoinder.cleaning.pasted import is_transcript
from rejoinder.errors import RejoinderError
from rejoinder.readers import grid
from rejoinder.readers.flags import SPOKEN, is_flag, parse_bool
from rejoinder.readers.intake import Intake
from rejoinder.readers.times import as_number, is_date_with_clock

# What the column of each role may be called, without case, spaces or punctuation. The best name is first.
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
    "private": "",  # These three are found by `flags`, unless the user names them.
    "public": "",
    "type": "",
    "context": "context prompt customermessage question input query request instruction description body message text "
    "src source customer user",
    "instruction": "instruction",
    "reply": "reply response agentreply agentresponse completion answer output tgt target agent assistant",
    "transcript": "transcript chattranscript conversationtranscript calltranscript transcription chatlog chathistory "
    "transkript verlauf chatverlauf transcripción transcrição trascrizione",
}
DIRECTIONS = _NAMES["inbound"].split() + _NAMES["outbound"].split()
_NONE = "none"  # `--column ROLE=none` says that no column has the role.

MAX_NAME_LENGTH = 60
_MAX_TITLE_LINES = 3  # above a header that is told only by the transcripts below it
_SAMPLED_TRANSCRIPTS = 20

# A layout is the roles that its table must have.
Layout = tuple[str, ...]
MESSAGES = ("conversation", "speaker", "text")
LINKED = ("id", "parent", "speaker", "text")
ONE_CHAT = ("speaker", "text")
PAIRS = ("context", "reply")
TRANSCRIPTS = ("transcript",)
_OPTIONAL_IN_ANY = ("conversation", "customer", "agent", "subject")
_OPTIONAL_BESIDE_A_SPEAKER = ("name", "turn", "time", "date", "inbound", "outbound")


@dataclass(frozen=True)
class Columns:
    header: grid.Header  # with only the columns that are read
    layout: Layout
    flags: list[int]  # the columns that may mark a note, a bot or an activity line
    sample: list[list[str]]  # each column's first cells

    @property
    def has_message_rows(self) -> bool:
        return "speaker" in self.layout

    def name(self, role: str) -> str:
        """The `grid.plain` name of the column with a role. It is empty if there is none."""
        index = self.header.columns.get(role)
        return "" if index is None else grid.plain(self.header.cells[index])


def find_header(head: str, intake: Intake) -> grid.Header | None:
    """The line that is most like a header, which may still lack a column."""
    names = _column_names(intake)
    layouts = _possible_layouts(intake)
    told_by_names = [layout for layout in layouts if layout != TRANSCRIPTS]
    header = grid.find_header(head, names, told_by_names or layouts)
    if (header and _complete_layout(header, intake)) or TRANSCRIPTS not in layouts:
        return header
    return _header_of_transcripts(head, names) or header


def find_columns(head: str, path: Path, intake: Intake) -> Columns:
    """The layout and the columns of a table in which `find_header` finds a header."""
    header = find_header(head, intake)
    assert header is not None
    layout = _complete_layout(header, intake) or _possible_layouts(intake)[0]
    named = _named_roles(intake)
    for role in (*named, *layout):
        if role not in header.columns:
            alternative = ", or --column conversation=none if it is all one chat" if role == "conversation" else ""
            raise RejoinderError(
                f"{path}, line {header.line}: no {role} column among {', '.join(header.cells)[:300]}. "
                f"Pass --column {role}=NAME{alternative}."
            )
    sample = grid.first_cells(head, header)
    roles = _roles(header, layout, sample, intake)
    named_flags = {header.columns[role] for role in ("private", "public", "type") if role in named}
    flags = []
    for index, name in enumerate(header.cells):
        # Chatwoot's `message_type` gives the speaker, and also marks activity lines.
        is_free = index not in roles.values() or grid.plain(name) == "messagetype"
        if index in named_flags or (is_free and is_flag(name)):
            flags.append(index)
    needed = roles | {f"flag {index}": index for index in flags}
    return Columns(replace(header, columns=needed), layout, flags, sample)


def _column_names(intake: Intake) -> dict[str, str]:
    """`_NAMES`, overruled by the user's `--column` options."""
    if unknown := intake.columns.keys() - {*_NAMES, SPOKEN}:
        raise RejoinderError(f"--column: there is no {min(unknown)!r}. Choose from {', '.join(_NAMES)}, {SPOKEN}.")
    chosen = {}
    for role, name in intake.columns.items():
        if role != SPOKEN:
            chosen[role] = "" if name == _NONE else grid.plain(name)
    if chosen.get("time") == "":
        chosen["date"] = ""
    names = _NAMES | chosen
    if not chosen.get("speaker"):  # A column that says which way a message went will do.
        names["speaker"] = " ".join([names["speaker"], *DIRECTIONS])
    return names


def _named_roles(intake: Intake) -> list[str]:
    """The roles for which the user has named a column."""
    return [role for role, name in intake.columns.items() if name != _NONE and role != SPOKEN]


def _possible_layouts(intake: Intake) -> list[Layout]:
    named = _named_roles(intake)
    if "context" in named or "reply" in named:
        return [PAIRS]
    if "transcript" in named:
        return [TRANSCRIPTS]
    if "parent" in named:
        return [LINKED]
    if intake.columns.get("conversation") == _NONE:
        return [ONE_CHAT, PAIRS]
    return [MESSAGES, LINKED, PAIRS, TRANSCRIPTS]


def _complete_layout(header: grid.Header, intake: Intake) -> Layout | None:
    """The first possible layout of which the header has every column."""
    roles = header.columns
    # Beside a column of messages, `agent` is a person and not the reply.
    reply_is_a_name = "text" in roles and "reply" not in intake.columns and roles.get("reply") == roles.get("agent")
    for layout in _possible_layouts(intake):
        if roles.keys() >= set(layout) and not (layout == PAIRS and reply_is_a_name):
            return layout
    return None


def _header_of_transcripts(head: str, names: dict[str, str]) -> grid.Header | None:
    """A header with a column, of any name, whose cells are mostly transcripts."""
    for header in grid.possible_headers(head, names):
        if header.line > _MAX_TITLE_LINES + 1 or not header.cells or max(map(len, header.cells)) > MAX_NAME_LENGTH:
            continue
        for index, column in enumerate(grid.first_cells(head, header)):
            cells = [cell for cell in column if cell][:_SAMPLED_TRANSCRIPTS]
            is_named = index == header.columns.get("transcript")
            transcripts = sum((is_named and "\n" in cell) or is_transcript(cell, is_named) for cell in cells)
            if 2 * transcripts > len(cells):
                return replace(header, columns=header.columns | {"transcript": index})
    return None


def _roles(header: grid.Header, layout: Layout, sample: list[list[str]], intake: Intake) -> dict[str, int]:
    """The columns that the layout needs, and the optional ones that hold what their names promise."""
    roles = {role: header.columns[role] for role in layout}
    optional = list(_OPTIONAL_IN_ANY)
    if "speaker" in layout:
        optional += _OPTIONAL_BESIDE_A_SPEAKER
    elif layout == PAIRS:
        optional.append("instruction")
    taken = {index for role, index in roles.items() if role != "speaker"}  # The speaker's column may serve twice.
    for role in optional:
        index = header.columns.get(role)
        if index is not None and index not in taken and _fits(role, sample[index], intake):
            roles[role] = index
    has_order = any(role in roles or role in intake.columns for role in ("turn", "time", "date"))
    if "speaker" in layout and not has_order:
        time = _time_column_by_content(header, sample, intake)
        if time is not None:
            roles["time"] = time
    return roles


def _fits(role: str, column: list[str], intake: Intake) -> bool:
    """Whether a column holds what its name promises."""
    cells = [cell for cell in column if cell]
    if role == "turn":
        return 2 * sum(as_number(cell) is not None for cell in cells) > len(cells)
    if role in ("inbound", "outbound"):
        return bool(cells) and all(parse_bool(cell) is not None for cell in cells)
    if role == "instruction":  # One that never changes is a system prompt.
        return "context" not in intake.columns and (len(cells) < 3 or len(set(cells)) > 1)
    return True


def _time_column_by_content(header: grid.Header, sample: list[list[str]], intake: Intake) -> int | None:
    """Of the columns of dates with clocks, the one that varies most. The others would be about the whole ticket."""
    distinct_counts = {}
    for index, column in enumerate(sample):
        cells = [cell for cell in column if cell]
        if cells and index not in header.columns.values() and all(map(is_date_with_clock, cells)):
            distinct_counts[index] = len(set(cells))
    if not distinct_counts:
        return None
    max_count = max(distinct_counts.values())
    best = [index for index, count in distinct_counts.items() if count == max_count]
    names = " or ".join(repr(header.cells[index]) for index in best)
    if len(best) > 1:
        intake.notes.add(f"Messages are taken in the order of the file. To order them by {names}: --column time=NAME.")
        return None
    intake.notes.add(f"Messages are ordered by the column {names}.")
    return best[0]
