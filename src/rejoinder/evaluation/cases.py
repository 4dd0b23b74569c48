"""Contexts with their right replies, and other systems' answers to them."""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue
from rejoinder.dialogues.speakers import EVERYONE, assign_roles
from rejoinder.errors import RejoinderError
from rejoinder.readers.records import json_records
from rejoinder.readers.text import read_text

_Item = TypeVar("_Item")


def make_cases(dialogues: Sequence[Dialogue], repliers: Sequence[str], limit: int) -> list[Dialogue]:
    """A dialogue with references is one case; any other gives a case per reply. Past the limit, a fixed sample."""
    sided = [assign_roles(dialogue, repliers) for dialogue in dialogues]
    places = [
        (dialogue, index)
        for dialogue in sided
        for index in ([len(dialogue.turns)] if dialogue.references and dialogue.turns else dialogue.reply_indices())
    ]
    return [
        _case(dialogue, index, repliers)
        for dialogue, index in fixed_sample(places, limit if limit > 0 else len(places))
    ]


def fixed_sample(items: Sequence[_Item], size: int) -> list[_Item]:
    """The same every time, and in the items' order."""
    return [items[index] for index in sorted(random.Random(0).sample(range(len(items)), min(size, len(items))))]


def _case(dialogue: Dialogue, index: int, repliers: Sequence[str]) -> Dialogue:
    context = Dialogue(dialogue.turns[:index], dialogue.references or (dialogue.turns[index].text,), dialogue.people)
    # Where both sides are learned, the one who replies is the assistant whichever side that was.
    return assign_roles(context, repliers) if EVERYONE in repliers else context


def write_cases(cases: Sequence[Dialogue], repliers: Sequence[str], path: Path) -> None:
    roles = {USER: ASSISTANT, ASSISTANT: USER} if USER in repliers else {USER: USER, ASSISTANT: ASSISTANT}
    lines = (
        {"messages": [{"role": roles[t.speaker], "content": t.text} for t in case.turns], "references": case.references}
        for case in cases
    )
    try:
        with path.open("x", encoding="utf-8") as file:
            file.writelines(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
    except FileExistsError:
        raise RejoinderError(f"{path} already exists. Choose another name for the contexts.") from None


def read_answers(path: Path, expected: int, n: int) -> list[list[str]]:
    """The lines that `reply --json` prints."""
    answers = []
    for place, record in json_records(read_text(path), path):
        replies = record.get("replies") if isinstance(record, dict) else None
        if not isinstance(replies, list) or not all(
            isinstance(r, dict) and type(r.get("text")) is str for r in replies
        ):
            raise RejoinderError(f'{place}: expected {{"replies": [{{"text": ...}}, ...]}}.')
        answers.append([reply["text"] for reply in replies[:n]])
    if len(answers) != expected:
        raise RejoinderError(
            f"{path} has {len(answers)} answers for {expected} contexts. --write-contexts lists those to answer."
        )
    return answers
