"""Rows under a header in separated text, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rejoinder.errors import RejoinderError
from rejoinder.readers.text import HEAD_CHARACTERS

_MAX_CELL_CHARACTERS = 2**24  # A mail may hold its pictures.
_MAX_HEADER_LINE = 30
_SAMPLED_ROWS = 200
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]
    columns: dict[str, int]  # the index of each column that was found, by its role


class Row(NamedTuple):
    line: int
    cells: list[str]
    problem: str = ""  # why it cannot be read


def plain(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def possible_headers(text: str, names: Mapping[str, str]) -> Iterator[Header]:
    """Each of the first lines, with each separator, as if it were the header.

    `names` lists what the column of each role may be called: `plain` names between spaces, the best first.
    """
    names_by_role = {role: listed.split() for role, listed in names.items()}
    lines = text[:HEAD_CHARACTERS].split("\n", _MAX_HEADER_LINE)[:_MAX_HEADER_LINE]
    for number, line in enumerate(lines, start=1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            yield Header(number, separator, cells, _match_columns(cells, names_by_role))


def _match_columns(cells: list[str], names_by_role: Mapping[str, list[str]]) -> dict[str, int]:
    indices: dict[str, int] = {}
    for index, cell in enumerate(cells):
        indices.setdefault(plain(cell), index)
    columns = {}
    for role, names in names_by_role.items():
        for name in names:
            if name in indices:
                columns[role] = indices[name]
                break
    return columns


def find_header(text: str, names: Mapping[str, str], layouts: Sequence[Sequence[str]]) -> Header | None:
    """The first line that comes nearest to having all the columns of a layout, if it has them all or at least two."""

    def nearness(header: Header) -> tuple[bool, int]:
        roles = header.columns.keys()
        return max((roles >= set(layout), len(roles & layout)) for layout in layouts)

    header = max(possible_headers(text, names), key=nearness)
    is_complete, column_count = nearness(header)
    return header if is_complete or column_count >= 2 else None


def first_cells(head: str, header: Header) -> list[list[str]]:
    """For each column, its cells in the first rows."""
    sample = [row.cells for row in islice(stream(io.StringIO(head), header), _SAMPLED_ROWS) if not row.problem]
    return [[cells[index].strip() for cells in sample] for index in range(len(header.cells))]


def stream(lines: Iterable[str], header: Header) -> Iterator[Row]:
    """The rows below a header, except empty ones and repeats of it. A row without a problem has every column."""
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    from_header = islice(lines, header.line - 1, None)
    reader = csv.reader(from_header, delimiter=header.separator, skipinitialspace=True, strict=True)
    width = len(header.cells)
    last_needed = max(header.columns.values(), default=width - 1)
    header_cells = None
    while True:
        line = header.line + reader.line_num
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:  # The reader may have swallowed all rows up to the next quote.
            for number in range(line, header.line + reader.line_num):
                yield Row(number, [], f"not a valid CSV row ({error}). Is a quote left open?")
            continue
        if not header_cells:
            header_cells = cells
        if cells == header_cells or not "".join(cells).strip():
            continue
        if len(cells) == width:
            yield Row(line, cells)
        elif len(cells) > last_needed and not "".join(cells[width:]).strip():
            yield Row(line, (cells + [""] * width)[:width])
        else:
            cause = f"Is the row cut off, or a text with {header.separator!r} in it not quoted?"
            yield Row(line, [], f"{len(cells)} cells where the header has {width}. {cause}")


def rows(text: str, path: Path, header: Header) -> list[tuple[str, dict[str, str]]]:
    """Each row's place and its cells by role. This is for small tables, where a row that cannot be read is an error."""
    table = []
    for line, cells, problem in stream(io.StringIO(text), header):
        place = f"{path}, line {line}"
        if problem:
            raise RejoinderError(f"{place}: {problem}")
        table.append((place, {role: cells[index] for role, index in header.columns.items()}))
    return table
