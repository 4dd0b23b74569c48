"""What the other cells of a table's row say of it: that it is a note, a bot's message or an activity line."""

import re
import sys
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter

from rejoinder.cleaning.notes import is_note_speaker, names_a_note
from rejoinder.dialogues.dialogue import PRIVATE
from rejoinder.readers.flags import why_dropped
from rejoinder.readers.grid import plain
from rejoinder.readers.intake import Intake
from rejoinder.readers.tables.columns import MESSAGES, Columns
from rejoinder.readers.tables.identities import Identities

_LABEL = re.compile(r"\D{4,30}")  # a cell that could say "note"
_REMEMBERED = 4096

_hints_at_a_note = lru_cache(_REMEMBERED)(is_note_speaker)


class Marks:
    """Few rows differ in their flags, so each combination is judged once."""

    def __init__(self, columns: Columns, identities: Identities, intake: Intake, place: Callable[[int], str]) -> None:
        self._names = columns.header.cells
        self._intake = intake
        self._place = place
        known = {*columns.header.columns.values(), *identities.of_customer, *identities.of_writer}
        self._unknown = [index for index in range(len(self._names)) if index not in known]
        # A bare "Type" is the ticket's, unless it changes within a conversation. So is any type of a whole exchange.
        is_bare = columns.layout == MESSAGES and "type" not in intake.columns
        self._topics = [index for index in columns.flags if is_bare and plain(self._names[index]) == "type"]
        self._flags = [index for index in columns.flags if index not in self._topics]
        self._asks = "speaker" in columns.layout
        self._flag_cells = itemgetter(*columns.flags, -1)
        self._reasons: dict[object, str | None] = {}
        self._first_topics: dict[tuple[int, int], str] = {}
        self._known_topics: set[str] = set()

    def hints(self, cells: list[str]) -> list[int]:
        """The columns of unknown meaning in which the row says "note", "internal" or the like."""
        return [index for index in self._unknown if _LABEL.fullmatch(cells[index]) and _hints_at_a_note(cells[index])]

    def why_dropped(self, line: int, cells: list[str], hints: list[int], thread: int = 0) -> str | None:
        if hints and any(names_a_note(cells[index]) for index in hints):
            return PRIVATE
        if (flags := self._flag_cells(cells)) not in self._reasons:
            if len(self._reasons) > _REMEMBERED:
                self._reasons.clear()
            self._reasons[flags] = self._judge(cells, self._place(line))
        for index in self._topics:
            first = self._first_topics.setdefault((index, thread), sys.intern(cells[index]))
            if first != cells[index]:
                self._ask_about(index, first, cells[index], line)
        return self._reasons[flags]

    def _judge(self, cells: list[str], place: str) -> str | None:
        """One by one first, since two columns may have one name and a plain mark makes any question needless."""
        for index in (*self._flags, *self._topics):
            if reason := why_dropped({self._names[index]: cells[index]}, place, self._intake, ask=False):
                return reason
        fields = {self._names[index]: cells[index] for index in self._flags}
        return why_dropped(fields, place, self._intake, self._asks)

    def _ask_about(self, index: int, first: str, other: str, line: int) -> None:
        """It raises the question if either is unknown."""
        for value in (other, first):
            if value not in self._known_topics:
                why_dropped({self._names[index]: value}, self._place(line), self._intake)
                self._known_topics.add(value)
