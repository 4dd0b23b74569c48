"""The text of a file, compressed or not."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, Self

import chardet

from rejoinder.errors import RejoinderError

MAX_BYTES = 2**30
MAX_LINE_LENGTH = 2**27
HEAD_CHARACTERS = 100_000  # A format is told from so much of a file's beginning.
_READ_BYTES = 2**20
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_WESTERN = "cp1252"
_CANDIDATES = [
    *_UNICODE,
    *"cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258 cp874 cp932 cp949".split(),
    *"gb18030 big5 koi8-r mac-roman cp850".split(),
]
_SAMPLE_BLOCK_BYTES = 4096
_SAMPLE_BLOCKS = 48
_UTF8_AS_WESTERN = re.compile(rb"\xc3[\x80-\xbf]|\xe2\x80")  # shown as "Ã©" and "â€™"
_UNDECODED = re.compile("[\udc80-\udcff]")


class UnknownFormatError(RejoinderError):
    """The file is not damaged, but of no kind that holds conversations. In a folder, it is skipped."""


@dataclass(frozen=True)
class Source:
    """A file, a member of a zip file or a sheet. It can be read several times, and is never held unless asked for."""

    name: Path  # for error messages
    opener: Callable[[], IO[bytes]]
    encoding: str | None = None  # as the user named it, for text that is not Unicode
    first_line: int | None = None  # set if this is one block of a long file of JSON Lines

    @classmethod
    def of_file(cls, path: Path, encoding: str | None = None) -> Self:
        suffix = path.suffix.lower()
        source = cls(path, partial(_OPENERS.get(suffix, open), path, "rb"), encoding)
        if not path.is_file():  # A pipe can be read only once.
            return cls.of_bytes(path, source.data(), encoding)
        if suffix in _OPENERS:  # Unpack it once, so that a file beyond the limit is refused before it is parsed.
            with source.opened() as file:
                while file.read(_READ_BYTES):
                    check_size(file.tell(), path)
        return source

    @classmethod
    def of_bytes(cls, name: Path, data: bytes, encoding: str | None = None, first_line: int | None = None) -> Self:
        return cls(name, partial(io.BytesIO, data), encoding, first_line)

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as file:
                yield file
        except EOFError:
            raise RejoinderError(f"{self.name}: the compressed file is cut off.") from None
        except (OSError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
            raise RejoinderError(f"{self.name}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None

    def data(self) -> bytes:
        data = io.BytesIO()
        with self.opened() as file:
            while block := file.read(_READ_BYTES):
                data.write(block)
                check_size(data.tell(), self.name)
        return data.getvalue()

    def text(self) -> str:
        return self._start(MAX_BYTES)

    def head(self) -> str:
        """The beginning of the text. It ends with a whole line, unless the first line is too long for that."""
        text = self._start(HEAD_CHARACTERS)
        if len(text) <= HEAD_CHARACTERS:
            return text
        end = text.rfind("\n", 0, HEAD_CHARACTERS) + 1
        return text[: end or HEAD_CHARACTERS]

    def _start(self, characters: int) -> str:
        """Whole lines, up to the first that passes so many characters."""
        lines = []
        size = 0
        for line in self.lines():
            lines.append(line)
            size += len(line)
            if size > characters:
                check_size(size, self.name)
                break
        if not any(map(str.strip, lines)):
            raise UnknownFormatError(f"{self.name}: the file is empty.")
        return "".join(lines)

    def lines(self) -> Iterator[str]:
        """The decoded lines, with every kind of line ending turned into `\\n`."""
        codec = self._codec
        first = self.first_line or 1
        with self.opened() as file, io.TextIOWrapper(file, codec, errors="surrogateescape") as text:
            read_line = partial(text.readline, MAX_LINE_LENGTH + 1)
            try:
                for number, line in enumerate(iter(read_line, ""), start=first):
                    if len(line) > MAX_LINE_LENGTH:
                        limit = MAX_LINE_LENGTH // 2**20
                        raise RejoinderError(f"{self.name}: a line of more than {limit} MiB, which is the limit.")
                    if not line.isascii() and _UNDECODED.search(line):
                        raise self._undecodable(f"{self.name}, line {number}")
                    # Files that were joined each bring their own byte-order mark.
                    yield line.removeprefix("\ufeff").replace("\0", "")
            except UnicodeError:
                raise self._undecodable(str(self.name)) from None

    def _undecodable(self, place: str) -> RejoinderError:
        return RejoinderError(
            f"{place}: a character is cut off, or is not {self._codec}. "
            "The file is damaged, or needs another --encoding."
        )

    @cached_property
    def _codec(self) -> str:
        """Unicode and Windows-1252 are detected. Others must be named, since they are easily taken for one another."""
        sample = self._non_ascii_sample()
        detected = None
        if sample:
            detected = chardet.detect(sample, include_encodings=_CANDIDATES, compat_names=False)["encoding"]
        if detected in _UNICODE:
            return detected
        if self.encoding:
            return self.encoding
        if detected is None:
            if b"\0" in sample:
                raise RejoinderError(f"{self.name}: a binary file, or text whose --encoding must be named.")
            return "utf-8"
        if detected != _WESTERN:
            raise RejoinderError(
                f"{self.name}: the text is not UTF-8, and looks like {detected}. "
                f"Save it as UTF-8, or name its encoding, as in --encoding {detected}."
            )
        if _UTF8_AS_WESTERN.search(sample):  # This is damaged UTF-8, which `lines` refuses at the damaged line.
            return "utf-8"
        return _WESTERN

    def _non_ascii_sample(self) -> bytes:
        """The first blocks that are not plain ASCII, wherever in the file they are."""
        with self.opened() as file:
            blocks = iter(partial(file.read, _SAMPLE_BLOCK_BYTES), b"")
            non_ascii = (block for block in blocks if not block.isascii() or b"\0" in block)
            sample = b"".join(islice(non_ascii, _SAMPLE_BLOCKS))
        if self.encoding and len(sample) < _SAMPLE_BLOCK_BYTES * _SAMPLE_BLOCKS:
            sample += b"\n\n"  # Otherwise an accent at the file's very end passes for the start of a UTF-8 character.
        return sample


def read_text(path: Path, encoding: str | None = None) -> str:
    return Source.of_file(path, encoding).text()


def check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise RejoinderError(f"{path}: more than {MAX_BYTES // 2**20} MiB of text, the limit for one file.")


def numbered_lines(text: str, path: Path, first_line: int = 1) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place as an error message gives it."""
    for number, line in enumerate(text.split("\n"), start=first_line):
        if line.strip():
            yield f"{path}, line {number}", line
