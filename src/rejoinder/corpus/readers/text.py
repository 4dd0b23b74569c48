"""The text of a file, compressed or not."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import charset_normalizer

from rejoinder.errors import RejoinderError

MOST_BYTES = 2**30
LONGEST_LINE = 2**27
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class UnknownFormatError(RejoinderError):
    """The file is not damaged, but of no kind that holds conversations. In a folder, it is skipped."""


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _OPENERS


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file
    except EOFError:
        raise RejoinderError(f"{path}: the compressed file is cut off.") from None
    except (OSError, lzma.LZMAError, zlib.error) as error:
        raise RejoinderError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def read_bytes(path: Path) -> bytes:
    data = bytearray()
    with opened(path) as file:
        while len(data) <= MOST_BYTES and (block := file.read(2**20)):
            data += block
    check_size(len(data), path)
    return bytes(data)


def check_size(size: int, path: Path) -> None:
    if size > MOST_BYTES:
        raise RejoinderError(f"{path}: more than {MOST_BYTES // 2**20} MiB of text, the limit for one file.")


def decode(data: bytes, path: Path, first_line: int = 1) -> str:
    """With every line ending as `\\n`."""
    block = LONGEST_LINE // 2
    for start in range(0, len(data) - LONGEST_LINE, block):
        if all(data.find(ending, start, start + LONGEST_LINE) < 0 for ending in (b"\n", b"\r")):
            raise RejoinderError(f"{path}: a line of more than {LONGEST_LINE // 2**20} MiB, which is the limit.")
    possible = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    decoded = min(possible, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if decoded is None or decoded.encoding == "cp1252":
        _refuse_damaged_utf8(data, path, first_line)
    if decoded is None or "\0" in (text := str(decoded)):
        raise RejoinderError(f"{path}: a binary file, or text in an encoding other than UTF-8, UTF-16 or Windows-1252.")
    if not text.strip():
        raise UnknownFormatError(f"{path}: the file is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _refuse_damaged_utf8(data: bytes, path: Path, first_line: int) -> None:
    """One stray byte makes a UTF-8 file pass for Windows-1252, which would garble all its other accents."""
    text = data.decode(errors="replace")
    beyond_ascii = len(text) - len(text.encode("ascii", errors="ignore"))
    if 0 < 2 * text.count("\ufffd") <= beyond_ascii:
        line = text.count("\n", 0, text.index("\ufffd")) + first_line
        raise RejoinderError(f"{path}, line {line}: a character is cut off, or is not UTF-8 like the rest of the file.")


def numbered_lines(text: str, path: Path, first_line: int = 1) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place as an error message gives it."""
    for number, line in enumerate(text.split("\n"), start=first_line):
        if line.strip():
            yield f"{path}, line {number}", line
