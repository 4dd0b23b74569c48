"""STAR (Mosig et al. 2020) as its authors publish it: a file of events for each dialogue."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn, tidy
from rejoinder.errors import RejoinderError
from rejoinder.readers.records import json_records
from rejoinder.readers.text import read_text

# Other events have a text too, which the other side never saw: instructions, and searches for a template.
_SPOKEN = {("User", "utter"): USER, ("Wizard", "utter"): ASSISTANT, ("Wizard", "pick_suggestion"): ASSISTANT}


def read_star(paths: Iterable[Path]) -> list[Dialogue]:
    """The complete dialogues, in the order of their numbers."""
    numbered = {}
    for path in paths:
        for place, record in json_records(read_text(path), path):
            try:
                if record["CompletionLevel"] == "Complete":
                    numbered[int(record["DialogueID"])] = _dialogue(record["Events"])
            except (KeyError, TypeError, ValueError, AttributeError):
                raise RejoinderError(f'{place}: expected one of STAR\'s dialogues, with its "Events".') from None
    return [numbered[number] for number in sorted(numbered)]


def _dialogue(events: list[dict[str, Any]]) -> Dialogue:
    turns = []
    for event in events:
        speaker = _SPOKEN.get((event["Agent"], event["Action"]))
        if speaker:
            turns.append(Turn(speaker, tidy(event["Text"])))
    return Dialogue(tuple(turns))
