"""A table with a message, a context and its reply, or a whole transcript in each row. It is never held in memory."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from rejoinder.cleaning.pasted import TRANSCRIPT
from rejoinder.dialogues.dialogue import ASSISTANT, AUTOMATIC, PRIVATE, USER, Dialogue, Turn, tidy
from rejoinder.dialogues.speakers import is_spoken, side_of
from rejoinder.dialogues.spool import Spool
from rejoinder.readers import grid
from rejoinder.readers.flags import truth
from rejoinder.readers.intake import Intake
from rejoinder.readers.tables.chains import Chains
from rejoinder.readers.tables.columns import (
    DIRECTIONS,
    LINKED,
    LONGEST_NAME,
    MESSAGES,
    ONE_CHAT,
    PAIRS,
    Columns,
    find_columns,
    find_header,
)
from rejoinder.readers.tables.identities import Identities, key
from rejoinder.readers.tables.marks import Marks
from rejoinder.readers.text import Source
from rejoinder.readers.timeline import Message, Timeline
from rejoinder.readers.times import is_only_a_clock

NAME = "table"
_TURN_SEPARATOR = " [SEP] "
_CHATWOOT_SIDES = {"0": USER, "1": ASSISTANT}
_REMEMBERED = 4096

_tidy_name = lru_cache(_REMEMBERED)(tidy)


def recognises(head: str, intake: Intake) -> bool:
    return find_header(head, intake) is not None


def opens_with_header(head: str, intake: Intake) -> bool:
    """Whether it is surely a table, though its rows may look like another format's lines."""
    header = find_header(head, intake)
    return header is not None and all(
        len(cell) < LONGEST_NAME and not cell.strip()[:1].isdigit() for cell in header.cells
    )


def parse(source: Source, intake: Intake) -> Iterator[Dialogue]:
    columns = find_columns(source.head(), source.name, intake)
    rows = _Rows(source, columns, intake)
    return _Messages(rows, intake).conversations() if "speaker" in columns.layout else _one_a_row(rows, intake)


class _Rows:
    """The rows that can be read. Each ends with an empty cell, which stands for every column that the table lacks."""

    def __init__(self, source: Source, columns: Columns, intake: Intake) -> None:
        self.columns = columns
        self.identities = Identities(columns)
        self.marks = Marks(columns, self.identities, intake, self.place)
        self._source = source
        self._intake = intake
        self._name = str(source.name)
        self._odd = 0
        self._first_problem = ""

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        count = 0
        for line, cells, problem in grid.stream(self._source.lines(), self.columns.header):
            count += 1
            if problem:
                self.skip(line, problem)
            else:
                cells.append("")
                yield line, cells
        if self._odd:
            self._intake.skip_odd(self._odd, count, self._first_problem)

    def skip(self, line: int, problem: str) -> None:
        self._odd += 1
        self._first_problem = self._first_problem or f"{self.place(line)}: {problem}"

    def place(self, line: int) -> str:
        return f"{self._name}, line {line}"

    def getter(self, *roles: str) -> itemgetter:
        return itemgetter(*(self.columns.header.columns.get(role, -1) for role in roles))


def _one_a_row(rows: _Rows, intake: Intake) -> Iterator[Dialogue]:
    marks, identities = rows.marks, rows.identities
    texts = rows.getter("instruction", "context", "reply", "transcript")
    details = rows.getter("conversation", "subject", "customer", "agent")
    for line, cells in rows:
        if reason := marks.why_dropped(line, cells, marks.hints(cells)):
            intake.dropped[reason] += 1
            continue
        instruction, context, reply, transcript = map(str.strip, texts(cells))
        context = f"{instruction}\n{context}".strip()
        if not (transcript or (context and reply)):
            lacking = "a context or a reply" if rows.columns.layout == PAIRS else "a transcript"
            intake.dropped[f"row without {lacking}"] += 1
            continue
        ticket, subject, customer, agent = map(_tidy_name, details(cells))
        yield Dialogue(
            (Turn(TRANSCRIPT, transcript),) if transcript else _pair(context, reply),
            people=_people([(customer, agent)]),
            thread=ticket,
            customer_ids=tuple(dict.fromkeys(identities.customer(cells) + identities.writer(cells))),
            subject=subject,
        )


def _pair(context: str, reply: str) -> tuple[Turn, ...]:
    earlier = context.split(_TURN_SEPARATOR)
    turns = [Turn((ASSISTANT, USER)[(len(earlier) - i) % 2], text, learn=False) for i, text in enumerate(earlier)]
    return (*turns, Turn(ASSISTANT, reply))


def _people(pairs: Sequence[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    """From each row's customer and agent."""
    named = (each for customer, agent in dict.fromkeys(pairs) for each in ((customer, USER), (agent, ASSISTANT)))
    return tuple(dict.fromkeys(each for each in named if each[0]))


class _Stored(NamedTuple):
    line: int
    speaker: str
    text: str
    time: str
    name: str
    subject: str
    customer: str
    agent: str
    customer_ids: list[str]
    writer_ids: list[str]
    hints: list[int]


class _Messages:
    """Rows of different conversations may be interleaved, so all wait on disk until the last has been read."""

    def __init__(self, rows: _Rows, intake: Intake) -> None:
        self._rows = rows
        self._intake = intake
        self._layout = rows.columns.layout
        self._stored = Spool[tuple]()  # plain tuples, which are the fastest to pickle
        self._timeline = Timeline(intake, endless=self._layout == ONE_CHAT, sort=True)
        self._threads = array("q")
        self._chains = Chains()
        self._has_contacts = False  # as Chatwoot has, whose agents are its users
        self._labels: set[str] = set()

    def conversations(self) -> Iterator[Dialogue]:
        self._store()
        runs = self._timeline.runs(np.array(self._threads), self._message)
        if self._layout == LINKED and self._threads:
            runs = self._chains.runs(index for run in runs for index in run)
        chat = self._rows.place(1) if self._layout == ONE_CHAT else ""
        for run in runs:
            yield self._dialogue(self._without_notes([_Stored._make(self._stored[index]) for index in run]), chat)

    def _without_notes(self, rows: list[_Stored]) -> list[_Stored]:
        """A hint that every row of a conversation has is about the ticket, as in a private customer's."""
        if not any(row.hints for row in rows):
            return rows
        shared = set(rows[0].hints).intersection(*(row.hints for row in rows))
        kept = [row for row in rows if shared.issuperset(row.hints)]
        self._intake.dropped[PRIVATE] += len(rows) - len(kept)
        return kept

    def _store(self) -> None:
        rows = self._rows
        identities = self._rows.identities
        marks = self._rows.marks
        said = rows.getter("conversation", "speaker", "name", "text")
        direction, when = rows.getter("inbound", "outbound"), rows.getter("turn", "time", "date")
        details, links = rows.getter("subject", "customer", "agent"), rows.getter("id", "parent")
        subject_of = rows.getter("subject")
        speaker_column = rows.columns.name("speaker")
        is_linked = self._layout == LINKED
        is_numbered = self._layout == MESSAGES and "turn" in rows.columns.header.columns
        numbers = dict[str, int]()
        speakers = Counter[str]()
        for line, cells in self._intake.track(rows, "Reading rows", None):
            ticket, writer, name, text = said(cells)
            ticket = ticket.strip().removesuffix(".0")
            thread = numbers.setdefault(ticket, len(numbers)) if self._layout == MESSAGES else 0
            speaker, name, writer_id = _who(writer, name, direction(cells), speaker_column)
            self._has_contacts |= speaker in ("Contact", "contact", "CONTACT")
            number = None
            hints = marks.hints(cells)
            if reason := marks.why_dropped(line, cells, hints, thread):
                self._intake.dropped[reason] += 1
            elif not text.strip() and not (speaker and ticket and subject_of(cells).strip()):
                pass  # but a subject may be all that a message says
            elif not speaker and speaker_column == "sendertype":  # Chatwoot's automations have no sender
                self._intake.dropped[AUTOMATIC] += 1
            elif not speaker or (not ticket and self._layout == MESSAGES):
                rows.skip(line, f"the message has no {'conversation' if speaker else 'speaker'}.")
            else:
                turn, time, date = when(cells)
                time = turn.strip() if is_numbered else _moment(time.strip(), date.strip())
                writer_ids = identities.writer(cells) if identities.has_writers else []
                if writer_id:
                    writer_ids.append(writer_id)
                    speakers[writer_id] += 1
                number = len(self._threads)
                self._stored.append(
                    (line, speaker, text, time, name, *details(cells), identities.customer(cells), writer_ids, hints)
                )
                self._threads.append(thread)
                self._timeline.add(time)
            if is_linked:
                own_id, parent_id = links(cells)
                self._chains.add(own_id, parent_id, writer, number)
        self._labels = _labels(speakers)

    def _message(self, index: int) -> Message:
        row = _Stored._make(self._stored[index])
        return Message(self._rows.place(row.line), row.speaker, row.text, row.time)

    def _dialogue(self, rows: list[_Stored], chat: str) -> Dialogue:
        turns = []
        customer_ids = []
        speaker_ids = []
        for row in rows:
            speaker = ASSISTANT if self._has_contacts and row.speaker.casefold() == USER else row.speaker
            turns.append(Turn(speaker, row.text, name=row.name))
            customer_ids += row.customer_ids
            if row.writer_ids:
                own = [each for each in row.writer_ids if each not in self._labels]
                if side_of(speaker) == USER:
                    customer_ids += own
                elif side_of(speaker) is None:
                    speaker_ids += [(each, speaker) for each in own]
        return Dialogue(
            tuple(turns),
            people=_people(
                [(_tidy_name(row.customer), _tidy_name(row.agent)) for row in rows if row.customer or row.agent]
            ),
            thread=chat,
            customer_ids=tuple(dict.fromkeys(customer_ids)),
            speaker_ids=tuple(dict.fromkeys(speaker_ids)),
            subject=next((tidy(row.subject) for row in rows if row.subject.strip()), ""),
        )


@lru_cache(_REMEMBERED)
def _who(writer: str, name: str, direction: tuple[str, str], column: str) -> tuple[str, str, str]:
    """A row's speaker, their name, and their id if the speaker's cell is one. A direction settles a person's side."""
    speaker, name = tidy(writer), tidy(name)
    if column == "messagetype":
        speaker = _CHATWOOT_SIDES.get(speaker, speaker)
    inbound, outbound = map(truth, direction)
    is_the_direction = column in DIRECTIONS
    is_a_person = not is_the_direction and side_of(speaker) is None and is_spoken(Turn(speaker, "text"))
    own_id = key(speaker, column) if is_a_person else ""
    if (is_a_person or is_the_direction) and (inbound, outbound) != (None, None):
        is_ours = outbound if inbound is None else not inbound
        return ASSISTANT if is_ours else USER, name, own_id
    return speaker, name, own_id


def _labels(speakers: Counter[str]) -> set[str]:
    """Speakers such as "Kunde" and "Mitarbeiter", who are roles and not people: a few single words that say it all."""
    total = speakers.total()
    return {name for name, count in speakers.most_common(4) if name.isalpha() and 4 * count > total}


def _moment(time: str, date: str) -> str:
    """A clock without a date cannot order a conversation that passes midnight, so the file's order stands."""
    if time and is_only_a_clock(time, beside_a_date=bool(date)):
        time = date and f"{date.removesuffix(' 00:00:00')} {time}"
    return time or date
