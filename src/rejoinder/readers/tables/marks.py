"""What the other cells of a table's row say of it: that it is a note, a bot's message or an activity line."""

import re
import sys
from collections.abc import Callable
from operator import itemgetter

from rejoinder.cleaning.notes import is_note_speaker, names_a_note
from rejoinder.dialogues.dialogue import PRIVATE
from rejoinder.readers.flags import why_dropped
from rejoinder.readers.grid import plain
from rejoinder.readers.intake import Intake
from rejoinder.readers.tables.columns import MESSAGES, Columns
from rejoinder.readers.tables.identities import Identities

_LABEL = re.compile(r"\D{4,30}")  # a cell that could say "note"
_CACHE_SIZE = 4096


class Marks:
    """Judges rows by their flags. Few rows differ in those, so each combination is judged once."""

    def __init__(self, columns: Columns, identities: Identities, intake: Intake, place: Callable[[int], str]) -> None:
        self._names = columns.header.cells
        self._intake = intake
        self._place = place
        known = {*columns.header.columns.values(), *identities.customer_columns, *identities.writer_columns}
        self._unknown_columns = [index for index in range(len(self._names)) if index not in known]
        # A column that is just called "Type" gives the ticket's topic, unless it changes within a conversation.
        self._topic_columns = []
        if columns.layout == MESSAGES and "type" not in intake.columns:
            self._topic_columns = [index for index in columns.flags if plain(self._names[index]) == "type"]
        self._flag_columns = [index for index in columns.flags if index not in self._topic_columns]
        self._asks_about_types = columns.has_message_rows  # The unknown type of a whole exchange is a topic too.
        self._get_flags = itemgetter(*columns.flags, -1)  # The last cell is empty, and `itemgetter` needs one index.
        self._reasons: dict[object, str | None] = {}
        self._first_topics: dict[tuple[int, int], str] = {}  # by column and thread
        self._known_types: set[str] = set()

    def hints(self, cells: list[str]) -> list[int]:
        """The columns of unknown meaning in which the row says "note", "internal" or the like."""
        return [
            index for index in self._unknown_columns if _LABEL.fullmatch(cells[index]) and is_note_speaker(cells[index])
        ]

    def why_dropped(self, line: int, cells: list[str], hints: list[int], thread: int = 0) -> str | None:
        if hints and any(names_a_note(cells[index]) for index in hints):
            return PRIVATE
        flags = self._get_flags(cells)
        if flags not in self._reasons:
            if len(self._reasons) > _CACHE_SIZE:
                self._reasons.clear()
            self._reasons[flags] = self._judge(cells, self._place(line))
        for index in self._topic_columns:
            first = self._first_topics.setdefault((index, thread), sys.intern(cells[index]))
            if first != cells[index]:
                self._check_type(index, cells[index], line)
                self._check_type(index, first, line)
        return self._reasons[flags]

    def _judge(self, cells: list[str], place: str) -> str | None:
        # Columns are tried singly first, since two may have one name, and a clear mark makes any question needless.
        for index in (*self._flag_columns, *self._topic_columns):
            if reason := why_dropped({self._names[index]: cells[index]}, place, self._intake, ask=False):
                return reason
        fields = {self._names[index]: cells[index] for index in self._flag_columns}
        return why_dropped(fields, place, self._intake, ask=self._asks_about_types)

    def _check_type(self, index: int, value: str, line: int) -> None:
        """Raise an error that asks about the value, unless it is a known type of message."""
        if value not in self._known_types:
            why_dropped({self._names[index]: value}, self._place(line), self._intake)
            self._known_types.add(value)
