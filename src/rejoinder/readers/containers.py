"""Folders, zip files and workbooks, as the texts that they hold."""

import csv
import io
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePath
from typing import IO

from rejoinder.dialogues.spool import Spool
from rejoinder.errors import RejoinderError
from rejoinder.readers.blocks import blocks, is_long_json_lines
from rejoinder.readers.text import Source, check_size

_SUFFIXES = {".txt", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx", ".srt", ".vtt", ".eml", ".mbox"}
_PACKED = {".zip", ".gz", ".bz2", ".xz"}
_WORKBOOK = "xl/workbook.xml"
_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MAX_COLUMNS = 1000


def sources(path: Path, encoding: str | None = None) -> Iterator[Source]:
    files = sorted(path.rglob("*")) if path.is_dir() else []
    readable = (f for f in files if f.is_file() and _may_hold_text(f.relative_to(path), _SUFFIXES | _PACKED))
    for file in readable if path.is_dir() else [path]:
        yield from _within(Source.of_file(file, encoding))


def _may_hold_text(name: PurePath, suffixes: set[str]) -> bool:
    return name.suffix.lower() in suffixes and not any(part.startswith((".", "~$", "__MACOSX")) for part in name.parts)


def _within(source: Source) -> Iterator[Source]:
    with source.opened() as file:
        signature = file.read(len(_ZIP))
    if signature == _OLD_WORKBOOK:
        raise RejoinderError(f"{source.name}: an old or password-protected workbook. Save it as .xlsx or CSV.")
    if signature == _ZIP:
        yield from _unzipped(source)
    elif is_long_json_lines(source):
        yield from blocks(source)
    else:
        yield source


def _unzipped(source: Source) -> list[Source]:
    data = source.data()
    path = source.name
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except (zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise RejoinderError(f"{path}: a damaged or encrypted zip file ({error}).") from None
    is_workbook = _WORKBOOK in archive.namelist()
    members = [
        m for m in archive.infolist() if is_workbook or _may_hold_text(PurePath(m.filename), _SUFFIXES - {".xlsx"})
    ]
    check_size(sum(member.file_size for member in members), path)  # zipfile never unpacks more than is declared
    if is_workbook:
        return _sheets(data, path)
    return [
        Source(path / member.filename.lstrip("/"), partial(_open_member, archive, member, path), source.encoding)
        for member in sorted(members, key=lambda member: member.filename)
    ]


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> IO[bytes]:
    try:
        return archive.open(member)
    except (zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise RejoinderError(f"{path}: a damaged or encrypted zip file ({error}).") from None


def _sheets(data: bytes, path: Path) -> list[Source]:
    """Each visible sheet as CSV, with the values that its formulas last had."""
    import openpyxl  # slow to import, and `inspect` must start quickly
    from openpyxl.utils.escape import unescape

    found: list[Source] = []
    try:
        sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
        for sheet in (sheet for sheet in sheets if sheet.sheet_state == "visible"):
            sheet.reset_dimensions()  # some programs declare them wrongly
            rows = Spool(row[:_MAX_COLUMNS] for row in sheet.iter_rows(values_only=True))
            width = max(map(len, rows), default=0)
            content = io.BytesIO()
            text = io.TextIOWrapper(content, "utf-8-sig", errors="replace", newline="", write_through=True)
            writer = csv.writer(text)
            for row in rows:
                # A workbook spells a carriage return as `_x000D_`, and other control characters likewise.
                cells = [unescape(cell).replace("\0", "") if isinstance(cell, str) else cell for cell in row]
                writer.writerow([*cells, *[""] * (width - len(row))] if row else [])
            found.append(Source.of_bytes(path / sheet.title if len(sheets) > 1 else path, content.getvalue()))
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise RejoinderError(f"{path}: a damaged workbook ({str(error)[:200]}).") from None
    return found
