"""A long file of JSON Lines, read a block of lines at a time, so that it need not fit in memory."""

from collections.abc import Iterator

from rejoinder.readers.records import is_a_whole_record
from rejoinder.readers.text import LONGEST_LINE, Source

BLOCK_BYTES = 2**21


def is_long_json_lines(source: Source) -> bool:
    with source.opened() as file:
        first, others = file.readline(BLOCK_BYTES), file.read(BLOCK_BYTES)
    return len(others) == BLOCK_BYTES and is_a_whole_record(first)


def blocks(source: Source) -> Iterator[Source]:
    with source.opened() as file:
        number = 1
        while block := file.read(BLOCK_BYTES) + file.readline(LONGEST_LINE + 1):
            if block.strip():
                yield Source.of_bytes(source.name, block, source.encoding, first_line=number)
            number += block.count(b"\n")
