"""STAR (Mosig et al. 2020) as its authors publish it: a file of events for each dialogue."""

from collections.abc import Iterable
from pathlib import Path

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
                    turns = (
                        Turn(speaker, tidy(event["Text"]))
                        for event in record["Events"]
                        if (speaker := _SPOKEN.get((event["Agent"], event["Action"])))
                    )
                    numbered[int(record["DialogueID"])] = Dialogue(tuple(turns))
            except (KeyError, TypeError, ValueError, AttributeError):
                raise RejoinderError(f'{place}: expected one of STAR\'s dialogues, with its "Events".') from None
    return [numbered[number] for number in sorted(numbered)]
