"""Folders, zip files, workbooks and long files of JSON Lines, as the texts that they hold."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import IO

from rejoinder.dialogues.spool import Spool
from rejoinder.errors import RejoinderError
from rejoinder.readers.records import is_a_whole_record
from rejoinder.readers.text import MAX_LINE_LENGTH, Source, check_size

BLOCK_BYTES = 2**21  # A longer file of JSON Lines is read a block at a time, so that it need not fit in memory.
_MAX_COLUMNS = 1000

_TEXT_SUFFIXES = {".txt", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".srt", ".vtt", ".eml", ".mbox"}
_PACKED_SUFFIXES = {".xlsx", ".zip", ".gz", ".bz2", ".xz"}  # These are read from a folder, but not from a zip file.
_WORKBOOK_MEMBER = "xl/workbook.xml"
_ZIP_SIGNATURE = b"PK\x03\x04"
_OLD_WORKBOOK_SIGNATURE = b"\xd0\xcf\x11\xe0"
_ZIP_ERRORS = (zipfile.BadZipFile, RuntimeError, ValueError)


def sources(path: Path, encoding: str | None = None) -> Iterator[Source]:
    """Every text at a path, in the order of their names."""
    files = [path]
    if path.is_dir():
        suffixes = _TEXT_SUFFIXES | _PACKED_SUFFIXES
        files = [f for f in sorted(path.rglob("*")) if f.is_file() and _may_hold_text(f.relative_to(path), suffixes)]
    for file in files:
        yield from _unpacked(Source.of_file(file, encoding))


def is_long_json_lines(source: Source) -> bool:
    with source.opened() as file:
        first_line = file.readline(BLOCK_BYTES)
        following = file.read(BLOCK_BYTES)
    return len(following) == BLOCK_BYTES and is_a_whole_record(first_line)


def _may_hold_text(name: PurePath, suffixes: set[str]) -> bool:
    is_hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in name.parts)
    return name.suffix.lower() in suffixes and not is_hidden


def _unpacked(source: Source) -> Iterable[Source]:
    with source.opened() as file:
        signature = file.read(len(_ZIP_SIGNATURE))
    if signature == _OLD_WORKBOOK_SIGNATURE:
        raise RejoinderError(f"{source.name}: an old or password-protected workbook. Save it as .xlsx or CSV.")
    if signature == _ZIP_SIGNATURE:
        return _unzipped(source)
    if is_long_json_lines(source):
        return _blocks(source)
    return [source]


def _blocks(source: Source) -> Iterator[Source]:
    """The source in blocks of whole lines."""
    with source.opened() as file:
        first_line = 1
        while block := file.read(BLOCK_BYTES) + file.readline(MAX_LINE_LENGTH + 1):
            if block.strip():
                yield Source.of_bytes(source.name, block, source.encoding, first_line)
            first_line += block.count(b"\n")


def _unzipped(source: Source) -> list[Source]:
    data = source.data()
    path = source.name
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except _ZIP_ERRORS as error:
        raise _damaged_zip_error(path, error) from None
    is_workbook = _WORKBOOK_MEMBER in archive.namelist()
    members = archive.infolist()
    if not is_workbook:
        members = [member for member in members if _may_hold_text(PurePath(member.filename), _TEXT_SUFFIXES)]
    check_size(sum(member.file_size for member in members), path)  # zipfile never unpacks more than is declared.
    if is_workbook:
        return _sheets(data, path)
    return [
        Source(path / member.filename.lstrip("/"), partial(_open_member, archive, member, path), source.encoding)
        for member in sorted(members, key=lambda member: member.filename)
    ]


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> IO[bytes]:
    try:
        return archive.open(member)
    except _ZIP_ERRORS as error:
        raise _damaged_zip_error(path, error) from None


def _damaged_zip_error(path: Path, cause: Exception) -> RejoinderError:
    return RejoinderError(f"{path}: a damaged or encrypted zip file ({cause}).")


def _sheets(data: bytes, path: Path) -> list[Source]:
    """Each visible sheet as CSV, with the values that its formulas last had."""
    import openpyxl  # It is slow to import, and `inspect` must start quickly.

    tables = []
    try:
        sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
        for sheet in sheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # Some programs declare them wrongly.
            rows = Spool(row[:_MAX_COLUMNS] for row in sheet.iter_rows(values_only=True))
            name = path / sheet.title if len(sheets) > 1 else path
            tables.append(Source.of_bytes(name, _as_csv(rows)))
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise RejoinderError(f"{path}: a damaged workbook ({str(error)[:200]}).") from None
    return tables


def _as_csv(rows: Sequence[Sequence[object]]) -> bytes:
    """A sheet's rows, padded to one width unless they are empty."""
    from openpyxl.utils.escape import unescape

    width = max(map(len, rows), default=0)
    content = io.BytesIO()
    text = io.TextIOWrapper(content, "utf-8-sig", errors="replace", newline="", write_through=True)
    writer = csv.writer(text)
    for row in rows:
        # A workbook spells a carriage return as `_x000D_`, and other control characters likewise.
        cells = [unescape(cell).replace("\0", "") if isinstance(cell, str) else cell for cell in row]
        if cells:
            cells += [""] * (width - len(cells))
        writer.writerow(cells)
    return content.getvalue()
