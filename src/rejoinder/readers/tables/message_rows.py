"""A table with one message in each row."""

from array import array
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from rejoinder.dialogues.dialogue import ASSISTANT, AUTOMATIC, PRIVATE, USER, Dialogue, Turn, tidy
from rejoinder.dialogues.speakers import is_spoken, side_of
from rejoinder.dialogues.spool import Spool
from rejoinder.readers.flags import parse_bool
from rejoinder.readers.intake import Intake
from rejoinder.readers.tables.chains import ReplyChains
from rejoinder.readers.tables.columns import DIRECTIONS, LINKED, MESSAGES, ONE_CHAT
from rejoinder.readers.tables.identities import identity_key
from rejoinder.readers.tables.rows import Rows, named_people
from rejoinder.readers.timeline import Message, Timeline
from rejoinder.readers.times import is_only_a_clock

_CHATWOOT_SIDES = {"0": USER, "1": ASSISTANT}


class _StoredRow(NamedTuple):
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
    hints: list[int]  # as `Marks.hints` gives them


class MessageTable:
    """Rows of different conversations may be interleaved, so all wait on disk until the last has been read."""

    def __init__(self, rows: Rows, intake: Intake) -> None:
        self._rows = rows
        self._intake = intake
        self._layout = rows.columns.layout
        self._stored = Spool[tuple]()  # It holds each `_StoredRow` as a plain tuple, which is the fastest to pickle.
        self._threads = array("q")  # the number of each stored row's conversation
        self._timeline = Timeline(intake, endless=self._layout == ONE_CHAT, sort=True)
        self._chains = ReplyChains()
        self._has_contacts = False  # Chatwoot calls its customers contacts, and its agents users.
        self._role_labels: set[str] = set()

    def conversations(self) -> Iterator[Dialogue]:
        self._store_rows()
        conversations = self._timeline.conversations(np.array(self._threads), self._message_at)
        if self._layout == LINKED and self._threads:
            conversations = self._chains.conversations(by_time=chain.from_iterable(conversations))
        thread = self._rows.place(1) if self._layout == ONE_CHAT else ""
        for indices in conversations:
            rows = [_StoredRow._make(self._stored[index]) for index in indices]
            yield self._dialogue(self._without_notes(rows), thread)

    def _store_rows(self) -> None:
        """Make the one pass over the file. It is a single loop, since it runs for millions of rows."""
        rows = self._rows
        identities = rows.identities
        marks = rows.marks
        get_message = rows.getter("conversation", "speaker", "name", "text")
        get_direction = rows.getter("inbound", "outbound")
        get_times = rows.getter("turn", "time", "date")
        get_details = rows.getter("subject", "customer", "agent")
        get_subject = rows.getter("subject")
        get_links = rows.getter("id", "parent")
        speaker_column = rows.columns.name("speaker")
        is_linked = self._layout == LINKED
        has_tickets = self._layout == MESSAGES
        is_numbered = has_tickets and "turn" in rows.columns.header.columns
        thread_numbers: dict[str, int] = {}
        writer_counts = Counter[str]()
        for line, cells in self._intake.track(rows, "Reading rows", None):
            ticket, writer, name, text = get_message(cells)
            ticket = ticket.strip().removesuffix(".0")  # A spreadsheet may have saved 7 as 7.0.
            thread = thread_numbers.setdefault(ticket, len(thread_numbers)) if has_tickets else 0
            speaker, name, writer_id = _author(writer, name, get_direction(cells), speaker_column)
            if speaker in ("Contact", "contact", "CONTACT"):
                self._has_contacts = True
            index = None
            hints = marks.hints(cells)
            if reason := marks.why_dropped(line, cells, hints, thread):
                self._intake.dropped[reason] += 1
            elif not text.strip() and not (speaker and ticket and get_subject(cells).strip()):
                pass  # An empty message is kept only for its subject, which may be all that it says.
            elif not speaker and speaker_column == "sendertype":  # Chatwoot's automations have no sender.
                self._intake.dropped[AUTOMATIC] += 1
            elif not speaker:
                rows.skip(line, "the message has no speaker.")
            elif has_tickets and not ticket:
                rows.skip(line, "the message has no conversation.")
            else:
                turn, time, date = get_times(cells)
                time = turn.strip() if is_numbered else _timestamp(time.strip(), date.strip())
                writer_ids = identities.writer(cells) if identities.has_writers else []
                if writer_id:
                    writer_ids.append(writer_id)
                    writer_counts[writer_id] += 1
                subject, customer, agent = get_details(cells)
                customer_ids = identities.customer(cells)
                index = len(self._threads)
                self._stored.append(
                    (line, speaker, text, time, name, subject, customer, agent, customer_ids, writer_ids, hints)
                )
                self._threads.append(thread)
                self._timeline.add(time)
            if is_linked:
                own_id, parent_id = get_links(cells)
                self._chains.add(own_id, parent_id, writer, index)
        self._role_labels = _role_labels(writer_counts)

    def _message_at(self, index: int) -> Message:
        row = _StoredRow._make(self._stored[index])
        return Message(self._rows.place(row.line), row.speaker, row.text, row.time)

    def _without_notes(self, rows: list[_StoredRow]) -> list[_StoredRow]:
        """Drop the rows that hint at a note. A hint in every row is about the ticket, as "private" may be."""
        if not any(row.hints for row in rows):
            return rows
        shared = set(rows[0].hints).intersection(*(row.hints for row in rows))
        kept = [row for row in rows if shared.issuperset(row.hints)]
        self._intake.dropped[PRIVATE] += len(rows) - len(kept)
        return kept

    def _dialogue(self, rows: list[_StoredRow], thread: str) -> Dialogue:
        turns = []
        customer_ids = []
        speaker_ids = []
        for row in rows:
            speaker = ASSISTANT if self._has_contacts and row.speaker.casefold() == USER else row.speaker
            turns.append(Turn(speaker, row.text, name=row.name))
            customer_ids += row.customer_ids
            if row.writer_ids:
                writer_ids = [writer_id for writer_id in row.writer_ids if writer_id not in self._role_labels]
                side = side_of(speaker)
                if side == USER:
                    customer_ids += writer_ids
                elif side is None:  # `assign_roles` will tell whether these are the customer's.
                    speaker_ids += [(writer_id, speaker) for writer_id in writer_ids]
        return Dialogue(
            tuple(turns),
            people=named_people([(row.customer, row.agent) for row in rows if row.customer or row.agent]),
            thread=thread,
            customer_ids=tuple(dict.fromkeys(customer_ids)),
            speaker_ids=tuple(dict.fromkeys(speaker_ids)),
            subject=next((tidy(row.subject) for row in rows if row.subject.strip()), ""),
        )


@lru_cache(4096)
def _author(writer: str, name: str, direction: tuple[str, str], speaker_column: str) -> tuple[str, str, str]:
    """A row's speaker, their name, and their id if the speaker's cell is one. A direction settles a person's side."""
    speaker = tidy(writer)
    if speaker_column == "messagetype":
        speaker = _CHATWOOT_SIDES.get(speaker, speaker)
    is_a_direction = speaker_column in DIRECTIONS
    is_a_person = not is_a_direction and side_of(speaker) is None and is_spoken(Turn(speaker, "text"))
    writer_id = identity_key(speaker, speaker_column) if is_a_person else ""
    if is_a_person or is_a_direction:
        is_inbound, is_outbound = map(parse_bool, direction)
        if is_inbound is not None:
            speaker = USER if is_inbound else ASSISTANT
        elif is_outbound is not None:
            speaker = ASSISTANT if is_outbound else USER
    return speaker, tidy(name), writer_id


def _role_labels(writer_counts: Counter[str]) -> set[str]:
    """The speakers that are roles and not people, such as "Kunde": single words with over a quarter of the rows."""
    total = writer_counts.total()
    return {name for name, count in writer_counts.items() if name.isalpha() and 4 * count > total}


def _timestamp(time: str, date: str) -> str:
    """A row's time and date as one text.

    A clock without a date is left out, since it cannot order a conversation that passes midnight.
    """
    if time and is_only_a_clock(time, beside_a_date=bool(date)):
        return f"{date.removesuffix(' 00:00:00')} {time}" if date else ""
    return time or date
