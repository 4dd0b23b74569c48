"""A long file of JSON Lines, read a block of lines at a time, so that it need not fit in memory."""

from collections.abc import Iterator
from pathlib import Path

from rejoinder.corpus.readers.records import is_a_whole_record
from rejoinder.corpus.readers.text import LONGEST_LINE, check_size, is_compressed, opened

BLOCK_BYTES = 2**21


def is_long_json_lines(path: Path) -> bool:
    with opened(path) as file:
        first, others = file.readline(BLOCK_BYTES), file.read(BLOCK_BYTES)
    return len(others) == BLOCK_BYTES and is_a_whole_record(first)


def blocks(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each with the number of its first line. Only a compressed file has a limit, checked before any is given."""
    with opened(path) as file:
        while is_compressed(path) and file.read(BLOCK_BYTES):
            check_size(file.tell(), path)
    with opened(path) as file:
        number = 1
        while block := file.read(BLOCK_BYTES) + file.readline(LONGEST_LINE + 1):
            if block.strip():
                yield number, block
            number += block.count(b"\n")
