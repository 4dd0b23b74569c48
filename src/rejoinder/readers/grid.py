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
from rejoinder.readers.text import HEAD

LONGEST_CELL = 2**24  # characters. A mail may hold its pictures
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # lines
_SAMPLED_ROWS = 200


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]
    columns: dict[str, int]


class Row(NamedTuple):
    line: int
    cells: list[str]
    problem: str = ""  # why it cannot be read


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def headers(text: str, names: Mapping[str, str]) -> Iterator[Header]:
    """Each of the first lines, with each separator, as if it were the header.

    `names` lists what each column may be called, the most telling first, as `plain` gives them.
    """
    listed = {column: possible.split() for column, possible in names.items()}
    for number, line in enumerate(text[:HEAD].split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN], start=1):
        for separator in _SEPARATORS:
            written = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            places = {plain(cell): index for index, cell in reversed(list(enumerate(written)))}
            columns = {
                column: places[present[0]]
                for column, possible in listed.items()
                if (present := [name for name in possible if name in places])
            }
            yield Header(number, separator, written, columns)


def find_header(text: str, names: Mapping[str, str], layouts: Sequence[Sequence[str]]) -> Header | None:
    """The first line that comes nearest to having all the columns of a layout, if it has them or at least two."""

    def nearness(header: Header) -> tuple[bool, int]:
        return max((header.columns.keys() >= set(layout), len(header.columns.keys() & layout)) for layout in layouts)

    header = max(headers(text, names), key=nearness)
    is_whole, named = nearness(header)
    return header if is_whole or named >= 2 else None


def first_cells(head: str, header: Header) -> list[list[str]]:
    """For each column, its cells in the first rows."""
    whole = [row.cells for row in islice(stream(io.StringIO(head), header), _SAMPLED_ROWS) if not row.problem]
    return [[cells[index].strip() for cells in whole] for index in range(len(header.cells))]


def stream(lines: Iterable[str], header: Header) -> Iterator[Row]:
    """Empty rows and repeats of the header are skipped. A row without a problem has every column."""
    csv.field_size_limit(LONGEST_CELL)
    below = islice(lines, header.line - 1, None)
    reader = csv.reader(below, delimiter=header.separator, skipinitialspace=True, strict=True)
    width = len(header.cells)
    last_needed = max(header.columns.values(), default=len(header.cells) - 1)
    names = None
    while True:
        line = header.line + reader.line_num
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:  # which may have swallowed the rows up to the next quote
            problem = f"not a valid CSV row ({error}). Is a quote left open?"
            yield from (Row(number, [], problem) for number in range(line, header.line + reader.line_num))
            continue
        names = names or cells
        if cells == names or not "".join(cells).strip():
            continue
        if len(cells) == width:
            yield Row(line, cells)
        elif len(cells) > last_needed and not "".join(cells[width:]).strip():
            yield Row(line, (cells + [""] * width)[:width])
        else:
            cause = f"Is the row cut off, or a text with {header.separator!r} in it not quoted?"
            yield Row(line, [], f"{len(cells)} cells where the header has {width}. {cause}")


def rows(text: str, path: Path, header: Header) -> list[tuple[str, dict[str, str]]]:
    """Each row's place and its cells in the header's columns, for a small table in which every row matters."""
    found = []
    for line, cells, problem in stream(io.StringIO(text), header):
        if problem:
            raise RejoinderError(f"{path}, line {line}: {problem}")
        found.append((f"{path}, line {line}", {name: cells[index] for name, index in header.columns.items()}))
    return found
