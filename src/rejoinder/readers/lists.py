"""Lists that a team keeps in a text file, an entry a line: values to keep, words to block, approved replies."""

import re
from pathlib import Path

from rejoinder.dialogues.dialogue import tidy
from rejoinder.readers.text import UnknownFormatError, read_text

_BREAK = " \\n "  # stands for a line break inside an entry


def read_entries(path: Path) -> list[str]:
    try:
        return entries(read_text(path))
    except UnknownFormatError:  # an empty list
        return []


def entries(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(tidy, untidied_entries(text)))))


def untidied_entries(text: str) -> list[str]:
    return [re.sub(r"(?<= )\\n(?= )", "\n", line) for line in text.split("\n")]


def as_entry(text: str) -> str:
    return text.replace("\n", _BREAK) + "\n"
