"""Conversations in the native format."""

import json

from rejoinder.corpus.dialogue import USER, Dialogue


def as_line(dialogue: Dialogue) -> str:
    """For turns that have speakers."""
    messages = [
        {"role": t.speaker, "content": t.text} | ({} if t.learn or t.speaker == USER else {"weight": 0})
        for t in dialogue.turns
    ]
    references = {"references": dialogue.references} if dialogue.references else {}
    return json.dumps({"messages": messages} | references, ensure_ascii=False) + "\n"
