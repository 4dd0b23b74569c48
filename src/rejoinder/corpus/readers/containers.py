"""Folders, zip files and workbooks, as the texts that they hold."""

import csv
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePath
from typing import NamedTuple

from rejoinder.corpus.readers.blocks import blocks, is_long_json_lines
from rejoinder.corpus.readers.text import check_size, decode, read_bytes
from rejoinder.errors import RejoinderError

_SUFFIXES = {".txt", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx", ".srt", ".vtt"}
_PACKED = {".zip", ".gz", ".bz2", ".xz"}
_WORKBOOK = "xl/workbook.xml"
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_MOST_COLUMNS = 1000


class Source(NamedTuple):
    name: Path  # for messages
    text: Callable[[], str]
    first_line: int | None = None  # if it is one block of a long file of JSON Lines


def sources(path: Path) -> Iterator[Source]:
    files = sorted(path.rglob("*")) if path.is_dir() else []
    readable = (f for f in files if f.is_file() and _may_hold_text(f.relative_to(path), _SUFFIXES | _PACKED))
    for file in readable if path.is_dir() else [path]:
        if file.is_file() and is_long_json_lines(file):  # a pipe can be read only once
            yield from (Source(file, partial(decode, block, file, line), line) for line, block in blocks(file))
        else:
            yield from _in_file(read_bytes(file), file)


def _may_hold_text(name: PurePath, suffixes: set[str]) -> bool:
    return name.suffix.lower() in suffixes and not any(part.startswith((".", "~$", "__MACOSX")) for part in name.parts)


def _in_file(data: bytes, path: Path) -> Iterator[Source]:
    if data.startswith(_OLD_WORKBOOK):
        raise RejoinderError(f"{path}: an old or password-protected workbook. Save it as .xlsx or CSV.")
    if not data.startswith(b"PK\x03\x04"):
        yield Source(path, partial(decode, data, path))
        return
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        is_workbook = _WORKBOOK in archive.namelist()
        members = [
            m for m in archive.infolist() if is_workbook or _may_hold_text(PurePath(m.filename), _SUFFIXES - {".xlsx"})
        ]
        check_size(sum(member.file_size for member in members), path)  # zipfile never unpacks more than is declared
        if is_workbook:
            yield from _sheets(data, path)
            return
        for member in sorted(members, key=lambda member: member.filename):
            name = path / member.filename.lstrip("/")
            yield Source(name, partial(decode, archive.read(member), name))
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise RejoinderError(f"{path}: a damaged or encrypted zip file ({error}).") from None


def _sheets(data: bytes, path: Path) -> list[Source]:
    """Each visible sheet as CSV, with the values that its formulas last had."""
    import openpyxl  # slow to import, and `inspect` must start quickly

    found: list[Source] = []
    try:
        sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
        for sheet in (sheet for sheet in sheets if sheet.sheet_state == "visible"):
            sheet.reset_dimensions()  # some programs declare them wrongly
            rows = [row[:_MOST_COLUMNS] for row in sheet.iter_rows(values_only=True)]
            width, text = max(map(len, rows), default=0), io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(
                [*row, *[""] * (width - len(row))] if row else [] for row in rows
            )
            found.append(Source(path / sheet.title if len(sheets) > 1 else path, text.getvalue))
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise RejoinderError(f"{path}: a damaged workbook ({str(error)[:200]}).") from None
    return found
