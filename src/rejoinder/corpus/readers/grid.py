"""Rows under a header in separated text, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from rejoinder.corpus.dialogue import tidy
from rejoinder.errors import RejoinderError

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # lines
_SAMPLED_ROWS = 200


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]
    columns: dict[str, int]


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def find_header(text: str, names: Mapping[str, str], layouts: Sequence[Sequence[str]]) -> Header | None:
    """The first line that comes nearest to having all the columns of a layout, if it has at least two.

    `names` lists what each column may be called, the most telling first, as `plain` gives them.
    """
    found = []
    for number, line in enumerate(text[:100_000].split("\n")[:_HEADER_WITHIN], start=1):
        for separator in _SEPARATORS:
            written = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            cells = [plain(cell) for cell in written]
            columns = {
                column: cells.index(present[0])
                for column, possible in names.items()
                if (present := [name for name in possible.split() if name in cells])
            }
            nearness = max((columns.keys() >= set(layout), len(columns.keys() & layout)) for layout in layouts)
            found.append((nearness, Header(number, separator, written, columns)))
    (_, named), header = max(found, key=lambda entry: entry[0])
    return header if named >= 2 else None


def first_cells(text: str, header: Header) -> list[list[str]]:
    """For each column, its filled cells in the first rows."""
    lines = text[:100_000].split("\n")[header.line : -1 if len(text) > 100_000 else None]
    found = islice(csv.reader(lines, delimiter=header.separator, skipinitialspace=True), _SAMPLED_ROWS)
    whole = [row for row in found if len(row) == len(header.cells) and row != header.cells]
    return [[cell.strip() for cell in column if cell.strip()] for column in zip(*whole, strict=True)]


def rows(text: str, path: Path, header: Header) -> list[tuple[str, dict[str, str]]]:
    """Each row's place and its cells in the header's columns. Empty rows and repeats of the header are skipped."""
    lines = io.StringIO(text).readlines()[header.line - 1 :]
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    found, place, width = [], f"{path}, line {header.line}", len(header.cells)
    try:
        names = next(reader)
        place = f"{path}, line {header.line + reader.line_num}"
        for cells in reader:
            if cells != names and any(cell.strip() for cell in cells):
                if len(cells) <= max(header.columns.values()) or "".join(cells[width:]).strip():
                    raise RejoinderError(
                        f"{place}: {len(cells)} cells where the header has {width}. "
                        f"Is the row cut off, or a text with {header.separator!r} in it not quoted?"
                    )
                found.append((place, {column: tidy(cells[index]) for column, index in header.columns.items()}))
            place = f"{path}, line {header.line + reader.line_num}"
    except csv.Error as error:
        raise RejoinderError(f"{place}: not a valid CSV row ({error}). Is a quote left open?") from None
    return found
