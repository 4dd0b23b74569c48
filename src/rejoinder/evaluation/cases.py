"""Cases, which are contexts with their right replies, and the files by which another system answers them."""

import json
import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue
from rejoinder.dialogues.speakers import EVERYONE, assign_roles
from rejoinder.errors import RejoinderError
from rejoinder.readers.records import json_records
from rejoinder.readers.text import read_text

_Item = TypeVar("_Item")


def make_cases(dialogues: Sequence[Dialogue], repliers: Sequence[str], limit: int) -> list[Dialogue]:
    """A dialogue with references is one case, and any other gives a case for each reply.

    If there are more than `limit`, a fixed sample is taken. A limit of 0 keeps them all.
    """
    places = []
    for dialogue in dialogues:
        with_roles = assign_roles(dialogue, repliers)
        if with_roles.references and with_roles.turns:
            places.append((with_roles, len(with_roles.turns)))
        else:
            places += [(with_roles, index) for index in with_roles.reply_indices()]
    if limit > 0:
        places = fixed_sample(places, limit)
    return [_case(dialogue, index, repliers) for dialogue, index in places]


def _case(dialogue: Dialogue, index: int, repliers: Sequence[str]) -> Dialogue:
    references = dialogue.references or (dialogue.turns[index].text,)
    case = Dialogue(dialogue.turns[:index], references, dialogue.people)
    # Where both sides are learned, the one who replies is the assistant whichever side that was.
    return assign_roles(case, repliers) if EVERYONE in repliers else case


def fixed_sample(items: Sequence[_Item], size: int) -> list[_Item]:
    """A random sample that is the same every time, in the items' order."""
    indices = random.Random(0).sample(range(len(items)), min(size, len(items)))
    return [items[index] for index in sorted(indices)]


def evenly_spaced(items: Sequence[_Item], max_size: int) -> list[_Item]:
    return list(items[:: math.ceil(len(items) / max_size)])


def conversation_numbers(cases: Sequence[Dialogue]) -> np.ndarray:
    """The conversation that each case is from. Its turns are easy or hard together, so it is the unit of sampling.

    Cases are of one conversation while each carries on the one before, which also holds in a file of contexts.
    """
    starts_anew = []
    previous: list[str] = []
    for case in cases:
        texts = [turn.text for turn in case.turns]
        carries_on = 0 < len(previous) < len(texts) and texts[: len(previous)] == previous
        starts_anew.append(not carries_on)
        previous = texts
    return np.cumsum(starts_anew)


def write_cases(cases: Sequence[Dialogue], repliers: Sequence[str], path: Path) -> None:
    """Write a new file of JSON Lines, in which the side that replies is the assistant."""
    roles = {USER: ASSISTANT, ASSISTANT: USER} if USER in repliers else {USER: USER, ASSISTANT: ASSISTANT}
    try:
        with path.open("x", encoding="utf-8") as file:
            for case in cases:
                messages = [{"role": roles[turn.speaker], "content": turn.text} for turn in case.turns]
                file.write(json.dumps({"messages": messages, "references": case.references}, ensure_ascii=False) + "\n")
    except FileExistsError:
        raise RejoinderError(f"{path} already exists. Choose another name for the contexts.") from None


def read_answers(path: Path, expected: int, n: int) -> list[list[str]]:
    """The first n replies from each of the lines that `reply --json` prints."""
    answers = []
    for place, record in json_records(read_text(path), path):
        replies = record.get("replies") if isinstance(record, dict) else None
        if not isinstance(replies, list) or not all(map(_has_text, replies)):
            raise RejoinderError(f'{place}: expected {{"replies": [{{"text": ...}}, ...]}}.')
        answers.append([reply["text"] for reply in replies[:n]])
    if len(answers) != expected:
        raise RejoinderError(
            f"{path} has {len(answers)} answers for {expected} contexts. --write-contexts lists those to answer."
        )
    return answers


def _has_text(reply: object) -> bool:
    return isinstance(reply, dict) and type(reply.get("text")) is str
