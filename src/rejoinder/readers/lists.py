"""Lists that a team keeps in a text file, an entry a line: values to keep, words to block, approved replies."""

import re
from pathlib import Path

from rejoinder.dialogues.dialogue import tidy
from rejoinder.readers.text import UnknownFormatError, read_text

_BREAK = " \\n "  # stands for a line break inside an entry


def read_entries(path: Path) -> list[str]:
    """The distinct entries of a list, tidied."""
    try:
        text = read_text(path)
    except UnknownFormatError:  # The file is empty.
        return []
    tidied = (tidy(entry) for entry in split_entries(text))
    return list(dict.fromkeys(entry for entry in tidied if entry))


def split_entries(text: str) -> list[str]:
    """Every line as it is, but with the line breaks inside it restored."""
    return [re.sub(r"(?<= )\\n(?= )", "\n", line) for line in text.split("\n")]


def as_entry(text: str) -> str:
    """A text as one line of a list."""
    return text.replace("\n", _BREAK) + "\n"
