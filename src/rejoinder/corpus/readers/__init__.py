"""A module per file format. The format is told from the content, so a file's name does not matter."""

from collections.abc import Sequence
from pathlib import Path

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.readers import dailydialog, messages, parlai, table
from rejoinder.corpus.readers.text import read_text
from rejoinder.errors import RejoinderError


def read_dialogues(paths: Sequence[Path]) -> list[Dialogue]:
    if not paths:
        raise RejoinderError("No data file was given.")
    return [dialogue for path in paths for dialogue in _read_file(path)]


def _read_file(path: Path) -> list[Dialogue]:
    text = read_text(path)
    for reader in (messages, parlai, table, dailydialog):
        if reader.recognises(text):
            if dialogues := reader.parse(text, path):
                return dialogues
            raise RejoinderError(f"{path}: the file holds no messages.")
    raise RejoinderError(
        f'{path}, line 1: not a known format. Expected JSON Lines of {{"messages": [...]}}, a CSV with columns for '
        "the conversation, the speaker and the text, or DailyDialog's lines with __eou__ after each turn."
    )
