"""Conversations in the native format."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rejoinder.corpus.dialogue import ASSISTANT, USER, Dialogue


def as_lines(dialogues: Sequence[Dialogue]) -> Iterator[str]:
    """A customer with several conversations gets a number, and so still counts once when nothing else tells them."""
    counts = Counter(dialogue.thread for dialogue in dialogues if dialogue.thread)
    returning = (thread for thread, count in counts.items() if count > 1)
    numbers = {thread: str(number) for number, thread in enumerate(returning, start=1)}
    return (as_line(_opened_by_user(dialogue), numbers.get(dialogue.thread)) for dialogue in dialogues)


def _opened_by_user(dialogue: Dialogue) -> Dialogue:
    """Where both sides are learned and so have no roles, the one that speaks first is written as the user."""
    turns = dialogue.turns
    has_no_roles = any(turn.learn and turn.speaker == USER for turn in turns) and not dialogue.references
    if not has_no_roles or turns[0].speaker == USER:
        return dialogue
    return replace(dialogue, turns=tuple(replace(t, speaker=ASSISTANT if t.speaker == USER else USER) for t in turns))


def as_line(dialogue: Dialogue, customer_id: str | None = None) -> str:
    """For turns that have speakers."""
    messages = [
        {"role": t.speaker, "content": t.text} | ({} if t.learn or t.speaker == USER else {"weight": 0})
        for t in dialogue.turns
    ]
    references = {"references": dialogue.references} if dialogue.references else {}
    customer = {"customer_id": customer_id} if customer_id else {}
    return json.dumps({"messages": messages} | references | customer, ensure_ascii=False) + "\n"
