"""Conversations in the native format."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from rejoinder.corpus.dialogue import USER, Dialogue


def as_lines(dialogues: Sequence[Dialogue]) -> Iterator[str]:
    """A customer with several conversations gets a number, and so still counts once when nothing else tells them."""
    counts = Counter(dialogue.thread for dialogue in dialogues if dialogue.thread)
    returning = (thread for thread, count in counts.items() if count > 1)
    numbers = {thread: str(number) for number, thread in enumerate(returning, start=1)}
    return (as_line(dialogue, numbers.get(dialogue.thread)) for dialogue in dialogues)


def as_line(dialogue: Dialogue, customer_id: str | None = None) -> str:
    """For turns that have speakers."""
    messages = [
        {"role": t.speaker, "content": t.text} | ({} if t.learn or t.speaker == USER else {"weight": 0})
        for t in dialogue.turns
    ]
    references = {"references": dialogue.references} if dialogue.references else {}
    customer = {"customer_id": customer_id} if customer_id else {}
    return json.dumps({"messages": messages} | references | customer, ensure_ascii=False) + "\n"
