"""The rows of a table whose columns are known."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import itemgetter

from rejoinder.dialogues.dialogue import ASSISTANT, USER, tidy
from rejoinder.readers import grid
from rejoinder.readers.intake import Intake
from rejoinder.readers.tables.columns import Columns
from rejoinder.readers.tables.identities import Identities
from rejoinder.readers.tables.marks import Marks
from rejoinder.readers.text import Source

tidy_name = lru_cache(4096)(tidy)  # Names recur from row to row.


class Rows:
    """The rows that can be read. Each ends with an empty cell, which stands for every column that the table lacks."""

    def __init__(self, source: Source, columns: Columns, intake: Intake) -> None:
        self.columns = columns
        self.identities = Identities(columns)
        self.marks = Marks(columns, self.identities, intake, self.place)
        self._source = source
        self._intake = intake
        self._name = str(source.name)
        self._skipped = 0
        self._first_problem = ""

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells. Too many skipped rows are an error at the end."""
        total = 0
        for line, cells, problem in grid.stream(self._source.lines(), self.columns.header):
            total += 1
            if problem:
                self.skip(line, problem)
            else:
                cells.append("")
                yield line, cells
        if self._skipped:
            self._intake.skip_rows(self._skipped, total, self._first_problem)

    def skip(self, line: int, problem: str) -> None:
        self._skipped += 1
        if not self._first_problem:
            self._first_problem = f"{self.place(line)}: {problem}"

    def place(self, line: int) -> str:
        return f"{self._name}, line {line}"

    def getter(self, *roles: str) -> itemgetter:
        """A function that picks the cells with these roles from a row."""
        return itemgetter(*(self.columns.header.columns.get(role, -1) for role in roles))


def named_people(customers_and_agents: Iterable[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    """The distinct names in some rows' customer and agent cells, each with its side."""
    people = []
    for customer, agent in dict.fromkeys(customers_and_agents):
        people += [(tidy_name(customer), USER), (tidy_name(agent), ASSISTANT)]
    return tuple(dict.fromkeys((name, side) for name, side in people if name))
